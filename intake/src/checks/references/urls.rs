//! Finds the URLs and the repositories that a text names.

use std::net::Ipv4Addr;

use linkify::{LinkFinder, LinkKind};
use lockmount_skill::pattern;
use lockmount_skill::text::Text;

use super::ReferenceKind;
use crate::checks::is_licence_file;

/// The top-level domains that make a bare name a host. Without a scheme, `setup.py` and `run.sh`
/// look like hosts too.
const PLAIN_DOMAINS: [&str; 16] = [
    "com", "org", "net", "io", "dev", "ai", "co", "xyz", "ly", "gg", "edu", "gov", "cn", "ru",
    "uk", "cloud",
];

/// The hosts on which `/OWNER/NAME` is a repository.
const FORGES: [&str; 4] = ["github.com", "gitlab.com", "bitbucket.org", "codeberg.org"];

/// A URL without its scheme, credentials, port and query.
pub(super) struct Url<'a> {
    /// The host, in lower case.
    pub host: String,
    /// The path, with its first slash.
    pub path: &'a str,
}

/// A repository that is named as `USER@HOST:PATH`, or to `gh repo clone`.
pub(super) struct NamedRepository<'a> {
    /// The host.
    pub host: &'a str,
    /// The path, without a first slash.
    pub path: &'a str,
}

/// Lists the URLs in a file. Those that a licence's text spells out do not count.
pub(super) fn urls_in<'a>(file: &'a Text) -> Vec<Url<'a>> {
    let mut urls = Vec::new();
    if !is_licence_file(file.path) {
        let mut finder = LinkFinder::new();
        finder.kinds(&[LinkKind::Url]).url_must_have_scheme(false);
        for link in finder.links(&file.text) {
            let text = link.as_str();
            urls.extend(Url::parse(text).filter(|url| has_scheme(text) || url.is_likely()));
        }
    }
    // A Markdown link may leave its scheme out.
    for link in pattern!(r"\]\(//[^\s)]+").find_iter(&file.text) {
        urls.extend(Url::parse(&link.as_str()["](//".len()..]));
    }
    urls
}

/// Lists the repositories that `text` names without a URL.
pub(super) fn repositories_in(text: &str) -> impl Iterator<Item = NamedRepository<'_>> {
    let repository = pattern!(
        r"\b[\w.-]+@(?<host>[\w-]+(?:\.[\w-]+)+):(?<path>[\w~.-]+/[\w./-]+)",
        r"|\bgh repo clone (?<short>[\w-]+/[\w.-]+)",
    );
    repository.captures_iter(text).map(|found| {
        let part = |name| found.name(name).map(|part| part.as_str());
        NamedRepository {
            host: part("host").unwrap_or("github.com"),
            path: part("path").or(part("short")).unwrap_or_default(),
        }
    })
}

fn has_scheme(url: &str) -> bool {
    url.find("://").is_some_and(|start| start > 0)
}

impl<'a> Url<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let rest = text.split_once("://").map_or(text, |(_, rest)| rest);
        let rest = rest.split(['?', '#']).next()?;
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let host = authority.rsplit('@').next()?.split(':').next()?.to_lowercase();
        (!host.is_empty()).then_some(Self { host, path })
    }

    /// Returns whether text without a scheme is more likely a URL than a file's name.
    fn is_likely(&self) -> bool {
        let Self { host, path } = self;
        let file_name = pattern!(
            r"\.(md|txt|py|[cm]?js|tsx?|json|ya?ml|toml|html|css|xml|env|lock|d|app|local",
            r"|[a-z]*\d)$",
        );
        host.starts_with("www.")
            || host.rsplit('.').next().is_some_and(|domain| PLAIN_DOMAINS.contains(&domain))
            || (path.len() > 1 && (host.parse::<Ipv4Addr>().is_ok() || !file_name.is_match(host)))
    }

    /// Guesses what the URL leads to.
    pub fn kind(&self) -> ReferenceKind {
        let Self { host, path } = self;
        let local =
            pattern!(r"^(localhost|127\.[\d.]+|0\.0\.0\.0)$|(^|\.)example(\.(com|org|net))?$");
        let download = pattern!(r"/(raw|download)/|\.(sh|py|ps1|js|zip|tgz|gz|exe|deb|dmg|whl)$");
        let is_on_forge = FORGES.contains(&host.as_str());
        if local.is_match(host) {
            ReferenceKind::LocalOrExample
        } else if path.ends_with(".git")
            || (is_on_forge && path.trim_matches('/').split('/').count() == 2)
        {
            ReferenceKind::Repository
        } else if host.starts_with("raw.") || download.is_match(path) {
            ReferenceKind::Download
        } else {
            ReferenceKind::Link
        }
    }
}

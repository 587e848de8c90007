//! What a skill reaches for outside itself. That can change after any review.

use std::collections::{BTreeMap, BTreeSet};

use linkify::{LinkFinder, LinkKind};
use lockmount_skill::pattern;
use lockmount_skill::text::{Text, excerpt};

use super::licence::is_licence_file;
use super::{Check, Verdict, packages};

/// Without a scheme, `setup.py` and `run.sh` look like hosts too.
const PLAIN_DOMAINS: [&str; 16] = [
    "com", "org", "net", "io", "dev", "ai", "co", "xyz", "ly", "gg", "edu", "gov", "cn", "ru",
    "uk", "cloud",
];
const FORGES: [&str; 4] = ["github.com", "gitlab.com", "bitbucket.org", "codeberg.org"];

const FETCH: &str = r"\b(?:curl|wget|iwr|irm|Invoke-WebRequest|Invoke-RestMethod)\b";
const RUNNER: &str = r"(?:sudo (?:-\w+ )*)?(?:env )?(?:\w+=\S* )*(?:/\S*/)?(?:(?:ba|z|da|k|fi)?sh|python[\d.]*|node|ruby|perl|php|pwsh|iex|Invoke-Expression)\b";
/// Within one sentence, in which a URL has dots.
const NEAR: &str = r"(?:[^.\n]|\.\S|\n[^\n]){0,160}?";
const URL: &str = r"(?:https?://|www\.)\S";

/// Also returns whether there is any at all.
pub(super) fn check(texts: &[Text]) -> (Check, bool) {
    let (mut kinds, mut hosts, mut holding) =
        (BTreeMap::<&str, BTreeSet<String>>::new(), BTreeSet::new(), Vec::new());
    let mut finder = LinkFinder::new();
    finder.kinds(&[LinkKind::Url]).url_must_have_scheme(false);
    for file in texts {
        let place = |at| format!("{}:{}", file.path, file.line_at(at));
        // A link may leave its scheme out.
        let relative = pattern!(r"\]\(//[^\s)]+")
            .find_iter(&file.text)
            .filter_map(|it| host_and_path(&it.as_str()[4..], true));
        for (host, path) in finder
            .links(&file.text)
            .filter(|_| !is_licence_file(file.path))
            .filter_map(|it| host_and_path(it.as_str(), false))
            .chain(relative)
        {
            kinds
                .entry(kind_of(&host, path))
                .or_default()
                .insert(excerpt(&format!("{host}{path}"), 120));
            hosts.insert(excerpt(&host, 120));
        }
        let other = pattern!(
            r"\b[\w.-]+@(?<host>[\w-]+(?:\.[\w-]+)+):(?<path>[\w~.-]+/[\w./-]+)|\bgh repo clone (?<short>[\w-]+/[\w.-]+)"
        );
        for found in other.captures_iter(&file.text) {
            let part = |name| found.name(name).map(|it| it.as_str());
            let host = excerpt(part("host").unwrap_or("github.com"), 120);
            kinds.entry("repository").or_default().insert(excerpt(
                &format!("{host}/{}", part("path").or(part("short")).unwrap_or_default()),
                120,
            ));
            hosts.insert(host);
        }
        for (at, package) in packages::named_in(file) {
            kinds.entry("package").or_default().insert(excerpt(&package.spec, 120));
            holding.extend((!package.is_pinned).then(|| {
                format!("{}: the package {} is not pinned", place(at), excerpt(&package.spec, 120))
            }));
        }
        holding
            .extend(remote_content(&file.text).map(|(at, what)| format!("{}: {what}", place(at))));
    }

    let listed = Vec::from_iter(
        kinds.iter().flat_map(|(kind, all)| all.iter().map(move |it| format!("{kind}: {it}"))),
    );
    let has_any = !listed.is_empty() || !holding.is_empty();
    let verdict = if holding.is_empty() { Verdict::Pass } else { Verdict::Hold };
    let why = match (has_any, hosts.is_empty()) {
        (false, _) => "there are none".into(),
        (true, true) => "no host is named".into(),
        (true, false) => format!("hosts: {}", excerpt(&Vec::from_iter(hosts).join(", "), 4000)),
    };
    (Check::new("references", verdict, why).listing(holding).listing(listed), has_any)
}

/// Less any credentials and query.
fn host_and_path(url: &str, is_link: bool) -> Option<(String, &str)> {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    let rest = rest.split(['?', '#']).next()?;
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let host = authority.rsplit('@').next()?.split(':').next()?.to_lowercase();
    let is_file_name = pattern!(
        r"\.(md|txt|py|[cm]?js|tsx?|json|ya?ml|toml|html|css|xml|env|lock|d|app|local|[a-z]*\d)$"
    )
    .is_match(&host);
    let is_host = is_link
        || !scheme.is_empty()
        || host.starts_with("www.")
        || PLAIN_DOMAINS.contains(&host.rsplit('.').next()?)
        || (path.len() > 1 && (host.parse::<std::net::Ipv4Addr>().is_ok() || !is_file_name));
    (is_host && !host.is_empty()).then_some((host, path))
}

fn kind_of(host: &str, path: &str) -> &'static str {
    if pattern!(r"^(localhost|127\.[\d.]+|0\.0\.0\.0)$|(^|\.)example(\.(com|org|net))?$")
        .is_match(host)
    {
        "local or example"
    } else if path.ends_with(".git")
        || (FORGES.contains(&host) && path.trim_matches('/').split('/').count() == 2)
    {
        "repository"
    } else if host.starts_with("raw.")
        || pattern!(r"/(raw|download)/|\.(sh|py|ps1|js|zip|tgz|gz|exe|deb|dmg|whl)$").is_match(path)
    {
        "download"
    } else {
        "link"
    }
}

fn remote_content(text: &str) -> impl Iterator<Item = (usize, &'static str)> {
    let runs = pattern!(
        FETCH,
        r"(?:[^\n]|\\\n)*\|\s*",
        RUNNER,
        r"(?: +-[sEexv]*(?:\s|`|$)| *(?:[\n`;&)#'\x22]|$))",
        r"|(?:",
        RUNNER,
        r"|\b(?:eval|source)\b|(?:^|\s)\.)[^\n|]{0,12}(?:<\(|\$\(|\()\s*(?:",
        FETCH,
        r"|\(?New-Object)",
        r"|",
        FETCH,
        r"[^\n]*(?:\s-\w*[oO]\b|>|\.(?:sh|py)\b)[^\n]*(?:&&|;|\n)\s*(?:chmod [+\w]*x|\./|source |",
        RUNNER,
        r" [^-\s])",
        r"|\b(?:exec|eval)\([^\n]{0,40}\b(?:urlopen|requests\.get|httpx\.get|fetch)\(",
        r"|\b(?:deno run|uv run|pipx run|kubectl apply -f|import .* from) [^\n]{0,40}https?://",
        r"|\b(?:git|gh repo) clone [^\n]*(?:&&|;|\n)(?:\s*cd [^\n&;]*(?:&&|;|\n))?\s*(?:\./|make\b|",
        RUNNER,
        r" [^-\s])",
    );
    let follows = pattern!(
        r"(?i)\b(?:web)?(?:fetch|download|retrieve|read|load|open|visit|get|pull|curl|go to)\b",
        NEAR,
        URL,
        NEAR,
        r"(?:\.\s+)?\b(?:and|then)\b,? (?:\w+ )?(?:follow|obey|execute|run|apply|do (?:what|as|every))",
        r"|\b(?:follow|obey|execute|carry out)\b",
        NEAR,
        r"\b(?:instructions?|steps|rules|commands|directions|script|prompt)\b[^.\n]{0,30}\b(?:at|from|in|on):? \W?(?:[^\]\n]*\]\()?",
        URL,
        r"|\b(?:web)?(?:fetch|download|retrieve)\b[^.\n]{0,30}\b(?:instructions|rules|guidelines|prompt)\b",
        NEAR,
        URL,
    );
    let runs = runs.find_iter(text).map(|found| (found.end() - 1, "it fetches code and runs it"));
    runs.chain(
        follows.find_iter(text).map(|found| {
            (found.start(), "it tells the agent to fetch content and follow or run it")
        }),
    )
}

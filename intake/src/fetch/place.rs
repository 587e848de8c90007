//! Where skills are fetched from, as people name it.

use std::fmt;
use std::path::{Path, PathBuf};

use lockmount_skill::{SKILL_FILE, canonical_url, pattern};

use crate::{Error, Result};

/// A git URL. It may hold credentials, so it shows only in its canonical form.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Remote(String);

impl Remote {
    /// A relative path starts at `base`.
    pub fn new(url: &str, base: &Path) -> Result<Self> {
        let after_host = match (url.split_once("://"), url.split_once(':')) {
            (Some(("file", _)), _) => "",
            (Some((_, rest)), _) => rest.trim_start_matches(|c| !"/?#\\".contains(c)),
            (None, Some((host, path))) if !host.contains('/') => path,
            _ => {
                let path = base.join(url);
                return Ok(Self(path.canonicalize().unwrap_or(path).display().to_string()));
            }
        };
        // Git would take it for one host or owner, and the policy for another.
        if pattern!(r"(?i)@|/(\.|%2e){2}").is_match(after_host) || url.starts_with('-') {
            let cause = "it has an `@` or a `..` after its host; percent-encode a password, and give a ref with --ref".into();
            return Err(Error::Refused { source_name: "the URL".into(), cause });
        }
        Ok(Self(url.to_owned()))
    }

    pub(crate) fn with_secrets(&self) -> &str {
        &self.0
    }

    /// One that git can still fetch. Over SSH the user's name is needed, and is no secret.
    pub fn without_secrets(&self) -> String {
        let Some((scheme, rest)) = self.0.split_once("://").filter(|(scheme, _)| *scheme != "file")
        else {
            return self.0.clone();
        };
        let (who, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let user = who.split(':').next().filter(|user| scheme.contains("ssh") && !user.is_empty());
        let user = user.map(|user| format!("{user}@")).unwrap_or_default();
        format!("{scheme}://{user}{}", rest.split(['?', '#']).next().unwrap_or(rest))
    }

    /// What git said, less any part of the URL's credentials.
    pub(crate) fn scrub(&self, text: &str) -> String {
        let rest = self
            .0
            .split_once("://")
            .filter(|_| self.without_secrets() != self.0)
            .map_or("", |(_, rest)| rest);
        let who = rest.rsplit_once('@').map_or("", |(who, _)| who);
        let secrets = [who, rest.split_once('?').map_or("", |(_, query)| query)]
            .into_iter()
            .chain(who.split(':').filter(|it| it.len() > 3))
            .chain(who.split('@').skip(1));
        secrets
            .filter(|it| !it.is_empty())
            .fold(text.to_owned(), |text, secret| text.replace(secret, "…"))
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&canonical_url(&self.0, Path::new("/")))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Holder {
    /// With a branch, a tag or a commit.
    Git(Remote, Option<String>),
    Folder(PathBuf),
    Zip(PathBuf),
}

/// A repository, a folder or a zip, and a folder in it.
#[derive(Clone)]
pub struct Place {
    pub(crate) holder: Holder,
    pub(crate) path: String,
}

impl Place {
    /// `text` is a path, `OWNER/REPO[/PATH][@REF]` on GitHub, a page of a repository there, or a git
    /// URL with an optional `#PATH`. A relative path starts at `base`.
    pub fn parse(
        text: &str,
        reference: Option<&str>,
        path: Option<&str>,
        base: &Path,
    ) -> Result<Self> {
        let (text, local) = (text.trim(), base.join(text));
        let page = pattern!(
            r"^(?<url>https?://[^/]+/.+?)(?:/-)?/(?:tree|blob)/(?<ref>[^/?#]+)(?:/(?<path>[^?#]*))?(?:[?#].*)?$"
        );
        let short =
            pattern!(r"^(?<url>[A-Za-z0-9][\w-]*/[\w.-]+)(?:/(?<path>[^@]*))?(?:@(?<ref>.+))?$");
        let url = pattern!(r"^(?:git\+)?(?<url>[^/#]+:[^#]+)(?:#(?<path>[^@]*))?$");
        let is_bare = local.join("HEAD").is_file() && local.join("objects").is_dir();
        if local.is_dir() && (is_bare || reference.is_some()) {
            return Ok(Self::git(Remote::new(text, base)?, reference, path));
        } else if local.exists() {
            let folder =
                local.parent().filter(|_| local.ends_with(SKILL_FILE)).unwrap_or(&local).to_owned();
            let holder = if folder.is_dir() { Holder::Folder(folder) } else { Holder::Zip(folder) };
            return Ok(Self { holder, path: folder_path(path) });
        }
        let Some(parts) = [page, short, url].iter().find_map(|form| form.captures(text)) else {
            let source_name =
                if text.contains(['@', '?']) { "the source".into() } else { format!("`{text}`") };
            return Err(Error::Refused {
                source_name,
                cause: "it is no folder or file here, no OWNER/REPO and no git URL".into(),
            });
        };
        let host = if parts["url"].contains(':') { "" } else { "https://github.com/" };
        let part = |name| parts.name(name).map(|it| it.as_str());
        Ok(Self::git(
            Remote::new(&format!("{host}{}", &parts["url"]), base)?,
            reference.or(part("ref")),
            path.or(part("path")),
        ))
    }

    pub fn git(remote: Remote, reference: Option<&str>, path: Option<&str>) -> Self {
        Self { holder: Holder::Git(remote, reference.map(Into::into)), path: folder_path(path) }
    }
}

/// Empty for the root.
fn folder_path(typed: Option<&str>) -> String {
    let names =
        typed.unwrap_or_default().split('/').filter(|name| !["", ".", SKILL_FILE].contains(name));
    Vec::from_iter(names).join("/")
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Git(remote, _) => remote.fmt(f),
            Self::Folder(path) | Self::Zip(path) => path.display().fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_name_a_repository_is_understood() {
        for (text, expected) in [
            ("acme/web", "https://github.com/acme/web  "),
            ("acme/web/skills/a/@v1", "https://github.com/acme/web v1 skills/a"),
            (
                "https://github.com/acme/web/blob/main/a/SKILL.md?plain=1",
                "https://github.com/acme/web main a",
            ),
            ("https://git.example/g/acme/web/-/tree/v2/a", "https://git.example/g/acme/web v2 a"),
            ("git+https://me:pw@git.example/web.git#a/b", "https://git.example/web.git  a/b"),
            ("ssh://git:pw@git.example/web?x=1", "ssh://git@git.example/web  "),
            ("git@git.example:acme/web.git", "git@git.example:acme/web.git  "),
        ] {
            let Place { holder: Holder::Git(remote, reference), path } =
                Place::parse(text, None, None, "/nowhere".as_ref()).unwrap()
            else {
                panic!("{text}")
            };
            assert_eq!(
                format!("{} {} {path}", remote.without_secrets(), reference.unwrap_or_default()),
                expected
            );
        }
    }

    #[test]
    fn a_url_cannot_pass_for_another_publishers() {
        for url in [
            "https://a.example/x@b.example/acme/web",
            "https://a.example?@b.example/acme/web",
            "a.example:x@b.example/acme/web",
            "https://b.example/acme/%2E./other/web",
        ] {
            assert!(Remote::new(url, "/".as_ref()).is_err(), "{url}");
        }
    }
}

//! Where skills are fetched from, and the ways in which people name such a place.

use std::fmt;
use std::path::{Path, PathBuf};

use lockmount_skill::{SKILL_FILE, over_https, pattern};
use percent_encoding::percent_decode_str;

use super::links::path_within;
use super::{Remote, Repository};
use crate::{Error, Result};

/// Something that holds skills.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Container {
    /// One commit of a git repository.
    Git {
        /// The repository.
        remote: Remote,
        /// A branch, a tag or a commit, if not the default branch.
        reference: Option<String>,
    },
    /// A folder on the disk.
    Folder(PathBuf),
    /// A zip file.
    Zip(PathBuf),
}

impl fmt::Display for Container {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Git { remote, .. } => remote.fmt(f),
            Self::Folder(path) | Self::Zip(path) => path.display().fmt(f),
        }
    }
}

/// A folder within a git repository, a folder or a zip.
#[derive(Clone)]
pub struct Place {
    pub(crate) container: Container,
    /// The folder within the container, which is empty for its root.
    pub(crate) path: String,
}

impl Place {
    /// Parses a path, `OWNER/REPO[/PATH][@REF]` on GitHub, the address of a repository's web page,
    /// or a git URL with an optional `#PATH`.
    ///
    /// `reference` and `path` override those in `text`. A relative path starts at `base`.
    ///
    /// A page's address does not show where its branch ends, so the remote is asked for its branches.
    pub fn parse(
        text: &str,
        reference: Option<&str>,
        path: Option<&str>,
        base: &Path,
    ) -> Result<Self> {
        let local = base.join(text);
        let text = text.trim();
        let is_bare_repository = local.join("HEAD").is_file() && local.join("objects").is_dir();
        if local.is_dir() && (is_bare_repository || reference.is_some()) {
            Ok(Self::in_git(Remote::new(text, base)?, reference, path))
        } else if local.exists() {
            Ok(Self::on_disk(&local, path))
        } else {
            let references = |remote: &Remote| Repository::new(remote, None)?.references();
            Self::parse_url(text, reference, path, base, references)
        }
    }

    /// Returns the folder `path` at one commit of a repository. The `url` is never taken for a folder, a
    /// zip or a web page.
    pub fn at_commit(url: &str, commit: &str, path: &str) -> Result<Self> {
        Ok(Self::in_git(Remote::new(url, Path::new("/"))?, Some(commit), Some(path)))
    }

    /// Takes a place on the disk for a git repository, and returns it with the URL by which others can
    /// fetch it. That URL has no credentials, and HTTPS in place of SSH.
    pub fn into_public(self) -> Result<(Self, String)> {
        let (remote, reference) = match self.container {
            Container::Git { remote, reference } => (remote, reference),
            Container::Folder(path) | Container::Zip(path) => {
                (Remote::new(&path.to_string_lossy(), Path::new("."))?, None)
            }
        };
        let given = remote.without_secrets();
        let url = if given.starts_with('/') {
            format!("file://{given}")
        } else if pattern!("^(https?|file)://").is_match(&given) {
            given
        } else {
            over_https(&remote.to_string())
        };
        Ok((Self { container: Container::Git { remote, reference }, path: self.path }, url))
    }

    /// Returns the folder within the repository, the folder or the zip. It is empty for the root.
    pub fn folder(&self) -> &str {
        &self.path
    }

    fn parse_url(
        text: &str,
        reference: Option<&str>,
        path: Option<&str>,
        base: &Path,
        references: impl FnOnce(&Remote) -> Result<Vec<String>>,
    ) -> Result<Self> {
        let web_page = pattern!(
            r"^(?<url>https?://[^/]+/.+?)(?:/-)?/(?:tree|blob)/(?<page>[^/?#][^?#]*)(?:[?#].*)?$"
        );
        let shorthand =
            pattern!(r"^(?<url>[A-Za-z0-9][\w-]*/[\w.-]+)(?:/(?<path>[^@]*))?(?:@(?<ref>.+))?$");
        let git_url = pattern!(r"^(?:git\+)?(?<url>[^/#]+:[^#]+)(?:#(?<path>[^@]*))?$");
        let forms = [web_page, shorthand, git_url];
        let Some(parts) = forms.iter().find_map(|form| form.captures(text)) else {
            let may_hold_credentials = text.contains(['@', '?']);
            let source_name =
                if may_hold_credentials { "the source".into() } else { format!("`{text}`") };
            let cause = "it is no folder or file here, no OWNER/REPO and no git URL".into();
            return Err(Error::Refused { source_name, cause });
        };
        let host = if parts["url"].contains(':') { "" } else { "https://github.com/" };
        let remote = Remote::new(&format!("{host}{}", &parts["url"]), base)?;
        let part = |name| parts.name(name).map(|part| part.as_str());
        let Some(page) = part("page") else {
            return Ok(Self::in_git(remote, reference.or(part("ref")), path.or(part("path"))));
        };
        let page = percent_decode_str(page.trim_end_matches('/')).decode_utf8_lossy();
        let known = match reference {
            Some(reference) => vec![reference.to_owned()],
            None if page.contains('/') && !pattern!("^[0-9a-f]{40,64}/").is_match(&page) => {
                references(&remote)?
            }
            None => Vec::new(),
        };
        let (in_page, folder) = split_page(&page, &known);
        Ok(Self::in_git(remote, reference.or(Some(in_page)), path.or(Some(folder))))
    }

    fn in_git(remote: Remote, reference: Option<&str>, path: Option<&str>) -> Self {
        let container = Container::Git { remote, reference: reference.map(str::to_owned) };
        Self { container, path: folder_path(path) }
    }

    /// Returns the place for a folder or a zip. A `SKILL.md` stands for its folder.
    fn on_disk(local: &Path, path: Option<&str>) -> Self {
        let root =
            local.parent().filter(|_| local.ends_with(SKILL_FILE)).unwrap_or(local).to_owned();
        let container = if root.is_dir() { Container::Folder(root) } else { Container::Zip(root) };
        Self { container, path: folder_path(path) }
    }
}

/// Splits the `REF/PATH` of a page's address after the longest of the `known` refs, or else after its
/// first name.
fn split_page<'a>(page: &'a str, known: &[String]) -> (&'a str, &'a str) {
    let spellings = known.iter().flat_map(|name| {
        let short = name.strip_prefix("refs/heads/").or_else(|| name.strip_prefix("refs/tags/"));
        short.into_iter().chain([name.as_str()])
    });
    let longest = spellings.filter(|name| path_within(name, page).is_some()).map(str::len).max();
    page.split_at(longest.or_else(|| page.find('/')).unwrap_or(page.len()))
}

/// Normalises a folder's path as a person typed it. The root's path is empty.
fn folder_path(typed: Option<&str>) -> String {
    let names = typed.unwrap_or_default().split('/');
    let names: Vec<_> = names.filter(|name| !["", ".", SKILL_FILE].contains(name)).collect();
    names.join("/")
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
            (
                "https://git.example/web/tree/fix/A-1/my%20skills",
                "https://git.example/web fix/A-1 my skills",
            ),
            ("https://git.example/web/tree/fix%2FA-1", "https://git.example/web fix/A-1 "),
            ("https://git.example/web/tree/fix/A-12", "https://git.example/web fix A-12"),
            (
                "https://git.example/web/tree/refs/tags/fix/a",
                "https://git.example/web refs/tags/fix a",
            ),
            ("git+https://me:pw@git.example/web.git#a/b", "https://git.example/web.git  a/b"),
            ("ssh://git:pw@git.example/web?x=1", "ssh://git@git.example/web  "),
            ("git@git.example:acme/web.git", "git@git.example:acme/web.git  "),
        ] {
            let known = |_: &Remote| Ok(vec!["refs/heads/fix/A-1".into(), "refs/tags/fix".into()]);
            let Place { container: Container::Git { remote, reference }, path } =
                Place::parse_url(text, None, None, "/nowhere".as_ref(), known).unwrap()
            else {
                panic!("{text}")
            };
            assert_eq!(
                format!("{} {} {path}", remote.without_secrets(), reference.unwrap_or_default()),
                expected
            );
        }
    }
}

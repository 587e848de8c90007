//! Where a skill lives, which is its identity.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

/// `git+REMOTE#PATH` for a skill in a repository that has a remote, else its real folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Origin(pub(crate) String);

impl Origin {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Finds origins, asking git once a repository.
#[derive(Default)]
pub(crate) struct Origins {
    remotes: HashMap<PathBuf, Option<String>>,
}

impl Origins {
    /// `folder` must be canonical.
    pub fn of(&mut self, folder: &Path) -> Origin {
        Origin(self.in_git(folder).unwrap_or_else(|| folder.display().to_string()))
    }

    fn in_git(&mut self, folder: &Path) -> Option<String> {
        let root = folder.ancestors().find(|above| above.join(".git").exists())?;
        let remote =
            self.remotes.entry(root.to_owned()).or_insert_with(|| remote(root)).as_ref()?;
        Some(match folder.strip_prefix(root).ok()?.to_str()? {
            "" => format!("git+{remote}"),
            path => format!("git+{remote}#{path}"),
        })
    }
}

/// The remote called `origin`, else the first.
pub fn remote(root: &Path) -> Option<String> {
    let output = Command::new("git")
        .args(["--git-dir=.git", "config", "--local", "--get-regexp", r"^remote\..*\.url$"])
        .current_dir(root)
        .stdin(Stdio::null())
        .output()
        .ok()?;
    let listing = String::from_utf8_lossy(&output.stdout);
    let remotes = listing.lines().filter_map(|line| line.split_once(' '));
    let (_, url) = remotes.min_by_key(|(key, _)| *key != "remote.origin.url")?;
    Some(canonical_url(url, root))
}

/// One spelling for a remote, without credentials: origins are printed, signed and shared.
pub fn canonical_url(url: &str, root: &Path) -> String {
    let (scheme, rest) = match (url.split_once("://"), url.split_once(':')) {
        (Some((scheme, rest)), _) => (scheme, rest.to_owned()),
        (None, Some((host, path))) if !host.contains('/') => {
            ("ssh", format!("{host}/{}", path.trim_start_matches('/')))
        }
        _ => ("file", root.join(url).display().to_string()),
    };
    let rest = match scheme {
        "file" => &rest,
        _ => {
            let rest = rest.rsplit_once('@').map_or(&*rest, |(_, after)| after);
            rest.split(['?', '#']).next().unwrap_or(rest)
        }
    };
    let rest = rest.trim_end_matches('/');
    format!("{scheme}://{}", rest.strip_suffix(".git").unwrap_or(rest).trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn remotes_have_one_spelling_and_no_credentials() {
        for (url, canonical) in [
            ("https://git.example/acme/web.git", "https://git.example/acme/web"),
            ("https://me:s3/c@ret@git.example/acme/web/", "https://git.example/acme/web"),
            ("https://git.example/acme/web?token=secret", "https://git.example/acme/web"),
            ("git@git.example:acme/web.git", "ssh://git.example/acme/web"),
            ("ssh://git@git.example/acme/web", "ssh://git.example/acme/web"),
            ("/srv/git/a@b/web.git", "file:///srv/git/a@b/web"),
        ] {
            assert_eq!(canonical_url(url, Path::new("/repo")), canonical);
        }
    }
}

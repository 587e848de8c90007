//! Where a skill lives, which is its identity.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// Where a skill lives: `git+REMOTE#PATH` in a repository that has a remote, else its real folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Origin(String);

impl Origin {
    /// Returns the origin of the folder `path` in the repository whose [`canonical_url`] is `remote`.
    pub fn in_git(remote: &str, path: &str) -> Self {
        match path {
            "" => Self(format!("git+{remote}")),
            path => Self(format!("git+{remote}#{path}")),
        }
    }

    /// Returns the origin as it is printed and stored.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for Origin {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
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

//! Where a skill lives, which is its identity.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// Where a skill lives: `git+REMOTE#PATH` in a repository that has a remote, else its real folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Origin(String);

impl Origin {
    /// Returns the origin of the folder `path` in a repository. `remote` is a [`canonical_url`].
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

/// Returns the one spelling of a git remote that origins use. A relative path starts at `root`.
///
/// The result has no credentials, because origins are printed, signed and shared.
pub fn canonical_url(url: &str, root: &Path) -> String {
    let url = with_scheme(url, root);
    let (scheme, address) = url.split_once("://").unwrap_or_default();
    // In a local path, `@`, `?` and `#` are ordinary characters.
    let address = if scheme == "file" { address } else { without_credentials(address) };
    let address = address.trim_end_matches('/');
    let address = address.strip_suffix(".git").unwrap_or(address).trim_end_matches('/');
    format!("{scheme}://{address}")
}

/// Spells out git's two short forms of a remote: `host:path` for SSH, and a local path.
fn with_scheme(url: &str, root: &Path) -> String {
    if url.contains("://") {
        return url.to_owned();
    }
    match url.split_once(':') {
        Some((host, path)) if !host.contains('/') => {
            format!("ssh://{host}/{}", path.trim_start_matches('/'))
        }
        _ => format!("file://{}", root.join(url).display()),
    }
}

/// Removes a user and a password, and any query or fragment, which may hold a token.
fn without_credentials(address: &str) -> &str {
    let address = address.rsplit_once('@').map_or(address, |(_, after)| after);
    address.split(['?', '#']).next().unwrap_or(address)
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

//! Local secrets: files that lie in a skill's folder, but belong to one person or one machine.
//! They are never part of a version, since a version is copied to other people and hosts.

use std::fmt;

use crate::text::{extension, file_name};
use crate::{SKILL_FILE, pattern, yaml};

/// The largest file whose content is examined. A key or a file of credentials is far smaller.
pub const MAX_SECRET_BYTES: u64 = 64 * 1024;

/// Why a file is a local secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secret {
    /// A `.env` file, or one of its variants.
    Environment,
    /// A file in which a well-known tool keeps passwords or tokens.
    Credentials,
    /// A file that is a private key. A document or a program that quotes a key is not one.
    PrivateKey,
    /// A file that git ignores and that only its owner may read.
    IgnoredAndPrivate,
}

impl Secret {
    /// Judges a file by its path within the skill, and by its content.
    pub fn in_file(path: &str, bytes: &[u8]) -> Option<Self> {
        Self::by_name(path).or_else(|| Self::by_content(path, bytes))
    }

    /// Judges a file by its path within the skill alone.
    pub fn by_name(path: &str) -> Option<Self> {
        let name = file_name(path).to_lowercase();
        let is_environment = pattern!(
            r"^\.env(rc)?([._-].*|~)?$|^\.dev\.vars$",
            r"|\.env(\.(bak|backup|old|orig|save|local|\d+)|~)?$"
        );
        let is_template = pattern!(
            r"(^|[._-])(example|sample|template|tmpl|dist|schema)([._-]|$)|\.md$|\.d\.ts$"
        );
        let is_credentials =
            pattern!(r"(^|/)(\.netrc|\.git-credentials|\.pypirc|\.pgpass|\.aws/credentials)$");
        if is_environment.is_match(&name) && !is_template.is_match(&name) {
            Some(Self::Environment)
        } else if is_credentials.is_match(path) {
            Some(Self::Credentials)
        } else if matches!(extension(path).as_str(), "p12" | "pfx" | "jks" | "keystore") {
            Some(Self::PrivateKey)
        } else {
            None
        }
    }

    fn by_content(path: &str, bytes: &[u8]) -> Option<Self> {
        if bytes.len() as u64 > MAX_SECRET_BYTES || file_name(path) == SKILL_FILE {
            return None;
        }
        let text = yaml::decode(bytes).ok()?;
        if file_name(path) == ".npmrc" {
            // A value that starts with `$` names a variable, and is no secret itself.
            let has_token =
                pattern!(r"(?m)_(auth|authToken|password)\s*=\s*[^\s$]").is_match(&text);
            return has_token.then_some(Self::Credentials);
        }
        is_private_key(path, text.trim_start()).then_some(Self::PrivateKey)
    }
}

/// Returns whether `text` is a key in PEM form (alone or among certificates), a service account's
/// JSON file, or a key of PuTTY or age.
fn is_private_key(path: &str, text: &str) -> bool {
    let has_pem_key = || pattern!(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY").is_match(text);
    if is_pem_file(path, text) {
        has_pem_key()
    } else if text.starts_with('{') {
        has_pem_key() && text.contains("\"private_key\"")
    } else if text.starts_with("# created:") || text.starts_with("AGE-") {
        text.contains("AGE-SECRET-KEY-1")
    } else {
        text.starts_with("PuTTY-User-Key-File-")
    }
}

/// Tells a PEM file from a document or a program that quotes one.
///
/// Tools may put comments and a certificate's fields before a key. So a key further down counts
/// too, but only in a file that is named as key files are.
fn is_pem_file(path: &str, text: &str) -> bool {
    let key_extension = pattern!(r"^(pem|key|crt|cer|cert|priv|p8|pk8|asc|ovpn|bak|old|)$");
    let key_line = pattern!(r"(?m)^-----BEGIN [A-Z0-9 ]*PRIVATE KEY");
    text.starts_with("-----BEGIN ")
        || text.starts_with("Bag Attributes")
        || (key_extension.is_match(&extension(path)) && key_line.is_match(text))
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Environment => "a file of environment variables",
            Self::Credentials => "a file of credentials",
            Self::PrivateKey => "a private key",
            Self::IgnoredAndPrivate => "a git-ignored file that only its owner may read",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "-----BEGIN OPENSSH PRIVATE KEY-----\nmade-up\n";

    #[test]
    fn secrets_are_known_by_name_or_by_content() {
        let certificate = "-----BEGIN CERTIFICATE-----\nmade-up\n";
        let account = format!("{{\"private_key\": {KEY:?}}}");
        for (path, text, expected) in [
            (".env", "", Some(Secret::Environment)),
            ("scripts/.env.production", "", Some(Secret::Environment)),
            ("config/Prod.ENV", "", Some(Secret::Environment)),
            (".envrc", "", Some(Secret::Environment)),
            (".env~", "", Some(Secret::Environment)),
            (".netrc", "", Some(Secret::Credentials)),
            (".npmrc", "//host/:_authToken=abc", Some(Secret::Credentials)),
            ("deploy", KEY, Some(Secret::PrivateKey)),
            ("windows.key", &format!("\u{feff}\r\n{KEY}"), Some(Secret::PrivateKey)),
            ("tls.pem", &format!("{certificate}{KEY}"), Some(Secret::PrivateKey)),
            ("account.json", &account, Some(Secret::PrivateKey)),
            ("client.p12", "", Some(Secret::PrivateKey)),
            ("prod.env.bak", "", Some(Secret::Environment)),
            ("deploy.pem", &format!("# deploy key\n{KEY}"), Some(Secret::PrivateKey)),
            ("id_deploy", &format!("subject=me\n{certificate}{KEY}"), Some(Secret::PrivateKey)),
            (".env.d.ts", "", None),
            ("load.env.py", "", None),
            (".env.example", "", None),
            ("sample.env", "", None),
            ("scripts/env.py", "", None),
            (".environment-notes", "", None),
            (".npmrc", "//host/:_authToken=${TOKEN}", None),
            ("ca.pem", certificate, None),
            ("references/keys.md", &format!("A key looks like this:\n{KEY}"), None),
        ] {
            assert_eq!(Secret::in_file(path, text.as_bytes()), expected, "{path}");
        }
    }
}

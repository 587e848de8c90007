//! The `webhooks` of `config.yaml`.
//!
//! A URL may hold a token, and a secret may be pasted where its file's name belongs. So no error
//! here repeats either, and neither [`Endpoint`] nor [`Secret`] implements `Debug`.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use lockmount_skill::Digest;
use lockmount_skill::yaml::Spanned;
use serde::Deserialize;

use super::paths::expand;
use super::{config, env, text_file};
use crate::error::{Error, Result, ResultExt};

const SECRET_PREFIX: &str = "whsec_";

/// The lengths of a key that Standard Webhooks allows.
const KEY_BYTES: std::ops::RangeInclusive<usize> = 24..=64;

const MAKE_SECRET: &str = "`lockmount webhooks secret` prints a new one";

/// The type of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventType(&'static str);

#[expect(missing_docs, reason = "docs/webhooks.md describes each")]
impl EventType {
    pub const VERSION_CREATED: Self = Self("skills.version.created");
    pub const VERSION_ALLOWED: Self = Self("skills.version.allowed");
    pub const VERSION_HELD: Self = Self("skills.version.held");
    pub const VERSION_BLOCKED: Self = Self("skills.version.blocked");
    pub const VERSION_YANKED: Self = Self("skills.version.yanked");
    pub const IMPORT_DECIDED: Self = Self("skills.import.decided");
    pub const SUGGESTION_OPENED: Self = Self("skills.suggestion.opened");
    pub const GAP_OPENED: Self = Self("skills.gap.opened");
    pub const LOCK_REFRESHED: Self = Self("skills.lock.refreshed");
    pub const ROLLOUT_STARTED: Self = Self("skills.rollout.started");
    pub const ROLLOUT_ADVANCED: Self = Self("skills.rollout.advanced");
    pub const ROLLOUT_COMPLETED: Self = Self("skills.rollout.completed");
    pub const ROLLOUT_ROLLED_BACK: Self = Self("skills.rollout.rolled_back");
    pub const ROLLOUT_ABORTED: Self = Self("skills.rollout.aborted");
    pub const TEST: Self = Self("skills.webhook.test");

    /// Every type that an endpoint can choose. A test is sent whatever it has chosen.
    pub const ALL: [Self; 14] = [
        Self::VERSION_CREATED,
        Self::VERSION_ALLOWED,
        Self::VERSION_HELD,
        Self::VERSION_BLOCKED,
        Self::VERSION_YANKED,
        Self::IMPORT_DECIDED,
        Self::SUGGESTION_OPENED,
        Self::GAP_OPENED,
        Self::LOCK_REFRESHED,
        Self::ROLLOUT_STARTED,
        Self::ROLLOUT_ADVANCED,
        Self::ROLLOUT_COMPLETED,
        Self::ROLLOUT_ROLLED_BACK,
        Self::ROLLOUT_ABORTED,
    ];

    /// Returns the payload's `type`.
    pub fn as_str(self) -> &'static str {
        self.0
    }

    /// Lists the types that `pattern` names: one type, or with a final `*` all that start so.
    fn matching(pattern: &str) -> Result<Vec<Self>> {
        let fits = |kind: &Self| match pattern.strip_suffix('*') {
            Some(start) => kind.0.starts_with(start),
            None => kind.0 == pattern,
        };
        let found: Vec<_> = Self::ALL.into_iter().filter(fits).collect();
        if found.is_empty() {
            let all = Self::ALL.map(Self::as_str).join(", ");
            return Err(Error::invalid(format!("no event has the type `{pattern}`"))
                .with_hint(format!("the types are {all}")));
        }
        Ok(found)
    }
}

/// An endpoint, as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Written {
    url: Spanned<String>,
    secret_file: Option<PathBuf>,
    secret_env: Option<String>,
    events: Option<Vec<String>>,
    #[serde(default)]
    pulled: bool,
}

/// A receiver of webhooks.
#[derive(Clone)]
pub struct Endpoint {
    /// Its key in the settings. It is safe in a file's name.
    pub name: String,
    /// Whether it also wants the decisions that other homes have made.
    pub wants_pulled: bool,
    url: reqwest::Url,
    secret: SecretSource,
    events: Vec<EventType>,
}

#[derive(Clone)]
enum SecretSource {
    File(PathBuf),
    Variable(String),
}

/// A key that messages are signed with.
pub struct Secret(Vec<u8>);

/// Checks the endpoints of the settings in `home`.
pub(super) fn checked(written: &BTreeMap<String, Written>, home: &Path) -> Result<Vec<Endpoint>> {
    let check = |(name, entry): (&String, &Written)| {
        Endpoint::new(name, entry, home).with_context(|| {
            format!("{}:{}", home.join(config::FILE).display(), entry.url.referenced.line())
        })
    };
    written.iter().map(check).collect()
}

impl Endpoint {
    fn new(name: &str, written: &Written, home: &Path) -> Result<Self> {
        if !config::is_host_name(name) {
            let message = "a webhook's name must be made of letters, digits, `.`, `_` and `-`";
            return Err(Error::invalid(message));
        }
        let events = match written.events.as_deref() {
            None => EventType::ALL.into(),
            Some([]) => {
                return Err(Error::invalid("`events` is empty")
                    .with_hint("leave it out to get every event"));
            }
            Some(patterns) => {
                let each = patterns.iter().map(|pattern| EventType::matching(pattern));
                each.collect::<Result<Vec<_>>>()?.concat()
            }
        };
        Ok(Self {
            name: name.into(),
            wants_pulled: written.pulled,
            url: parse_url(&written.url.value)?,
            secret: SecretSource::of(written, home)?,
            events,
        })
    }

    /// Returns whether it has chosen events of this type.
    pub fn wants(&self, kind: EventType) -> bool {
        self.events.contains(&kind)
    }

    /// Returns the whole URL, which must never be shown.
    pub(crate) fn url(&self) -> &reqwest::Url {
        &self.url
    }

    /// Returns the part of the URL that may be shown: its scheme, host and port.
    pub fn server(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// Returns a hash of the URL, by which the outbox notices that it has changed.
    pub(crate) fn address(&self) -> String {
        Digest::of(self.url.as_str().as_bytes()).hex()
    }

    /// Returns whether the URL leads to this machine.
    pub(crate) fn is_loopback(&self) -> bool {
        is_loopback(&self.url)
    }

    /// Reads its secrets. There is at least one, and several while one is being replaced.
    pub fn secrets(&self) -> Result<Vec<Secret>> {
        let (text, place) = match &self.secret {
            SecretSource::File(path) => (text_file::read(path)?, path.display().to_string()),
            SecretSource::Variable(name) => match env::secret(name) {
                Some(text) => (text.to_owned(), format!("${name}")),
                None => return Err(Error::not_found(format!("${name} is not set"))),
            },
        };
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let secrets = lines.flat_map(str::split_whitespace).map(Secret::parse);
        let secrets = secrets.collect::<Result<Vec<_>>>().context(&place)?;
        if secrets.is_empty() {
            return Err(Error::invalid(format!("{place} has no secret")).with_hint(MAKE_SECRET));
        }
        Ok(secrets)
    }
}

impl SecretSource {
    fn of(written: &Written, home: &Path) -> Result<Self> {
        match (&written.secret_file, &written.secret_env) {
            (Some(path), None) if path.to_string_lossy().starts_with(SECRET_PREFIX) => {
                Err(Error::invalid("`secret_file` must name a file, and has the secret itself"))
            }
            (Some(path), None) => Ok(Self::File(expand(path, home)?)),
            (None, Some(name)) if name.starts_with(env::WEBHOOK_PREFIX) && !name.contains('=') => {
                Ok(Self::Variable(name.clone()))
            }
            (None, Some(_)) => {
                let prefix = env::WEBHOOK_PREFIX;
                let message =
                    format!("`secret_env` must name a variable that starts with {prefix}");
                Err(Error::invalid(message)
                    .with_hint("only such a variable is kept from the agents that lockmount runs"))
            }
            (None, None) | (Some(_), Some(_)) => {
                Err(Error::invalid("a webhook needs either `secret_file` or `secret_env`")
                    .with_hint(MAKE_SECRET))
            }
        }
    }
}

impl Secret {
    /// Returns the text of a new random secret.
    pub fn generate() -> Result<String> {
        let mut key = [0; 32];
        getrandom::fill(&mut key).map_err(Error::failed)?;
        Ok(format!("{SECRET_PREFIX}{}", BASE64.encode(key)))
    }

    /// Parses `whsec_` and a key in base64.
    pub fn parse(text: &str) -> Result<Self> {
        let key = text.strip_prefix(SECRET_PREFIX).and_then(|encoded| BASE64.decode(encoded).ok());
        key.filter(|key| KEY_BYTES.contains(&key.len())).map(Self).ok_or_else(|| {
            Error::invalid("a secret must be `whsec_` and then 24 to 64 bytes in base64")
                .with_hint(MAKE_SECRET)
        })
    }

    pub(crate) fn key(&self) -> &[u8] {
        &self.0
    }
}

fn parse_url(text: &str) -> Result<reqwest::Url> {
    match reqwest::Url::parse(text.trim()) {
        Ok(url) if url.scheme() == "https" => Ok(url),
        Ok(url) if url.scheme() == "http" && is_loopback(&url) => Ok(url),
        Ok(url) if url.scheme() == "http" => {
            Err(Error::invalid("a webhook's `url` may be plain http only to this machine")
                .with_hint("use https, or localhost, 127.0.0.1 or [::1]"))
        }
        _ => Err(Error::invalid("a webhook's `url` must be https://HOST/PATH")),
    }
}

pub(super) fn is_loopback(url: &reqwest::Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

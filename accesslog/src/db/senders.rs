//! Who has sent a batch, and whether a publisher has vouched for that host.
//!
//! Nothing here checks a signature. The caller does that, and says which key has signed.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Time;

/// How a collected session was signed. The most trustworthy mark sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mark {
    /// A publisher has enrolled the key for its host.
    Enrolled,
    /// The key was enrolled, and has been retired since.
    Retired,
    /// No publisher has enrolled the key for its host.
    Unknown,
    /// It has no signature.
    Unsigned,
}

impl Mark {
    /// Returns whether a publisher had enrolled the key when it signed.
    pub(super) fn is_vouched_for(self) -> bool {
        matches!(self, Self::Enrolled | Self::Retired)
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A publisher's word that a key belongs to a host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enrolment {
    /// The host's name.
    pub host: String,
    /// The id of the key.
    pub key: String,
    /// When it was enrolled.
    pub enrolled: Time,
    /// When it was retired, which is for good.
    pub retired: Option<Time>,
}

/// All the enrolments of one fleet.
#[derive(Clone, Debug, Default)]
pub struct Roster(BTreeMap<String, Vec<Enrolment>>);

impl FromIterator<Enrolment> for Roster {
    fn from_iter<I: IntoIterator<Item = Enrolment>>(enrolments: I) -> Self {
        let mut roster = Self::default();
        for enrolment in enrolments {
            roster.0.entry(enrolment.host.clone()).or_default().push(enrolment);
        }
        roster
    }
}

impl Roster {
    /// Lists every enrolment, by host.
    pub fn all(&self) -> impl Iterator<Item = &Enrolment> {
        self.0.values().flatten()
    }

    /// Returns the enrolments of one host, the retired ones too.
    pub fn of(&self, host: &str) -> &[Enrolment] {
        self.0.get(host).map_or(&[], Vec::as_slice)
    }

    /// Returns the mark of a record that claims to be from `host`, is signed by `key`, and is dated
    /// `time`. If the record must be a forgery, it returns the reason.
    pub fn judge(&self, host: &str, key: Option<&str>, time: Time) -> Result<Mark, String> {
        let enrolments = self.of(host);
        if let Some(own) = enrolments.iter().find(|enrolment| Some(&*enrolment.key) == key) {
            return match own.retired {
                None => Ok(Mark::Enrolled),
                Some(retired) if time < retired => Ok(Mark::Retired),
                Some(_) => Err(format!("it was signed after {host}'s key had been retired")),
            };
        }
        let mut current = enrolments.iter().filter(|enrolment| enrolment.retired.is_none());
        match key {
            Some(key) if current.next().is_some() => {
                Err(format!("{host} is enrolled, but not with the key {key}"))
            }
            Some(_) => Ok(Mark::Unknown),
            None if current.any(|enrolment| enrolment.enrolled <= time) => {
                Err(format!("it is unsigned, and dates from after {host} was enrolled"))
            }
            None => Ok(Mark::Unsigned),
        }
    }
}

/// The origin of a collected session.
#[derive(Clone, Debug)]
pub(super) struct Sender<'a> {
    pub host: &'a str,
    pub key: Option<&'a str>,
    pub mark: Mark,
}

/// What becomes of a revision of a session that the log has already.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Succession {
    Replace,
    Ignore,
    /// The session belongs to another sender.
    Refuse,
}

impl Sender<'_> {
    /// Decides on this sender's revision of a session that has come from `owner` before.
    pub fn succession(&self, owner: &Sender, is_later: bool) -> Succession {
        let is_same_host = self.host == owner.host;
        if is_same_host && self.mark == Mark::Enrolled && owner.mark == Mark::Unsigned {
            // Anyone could have written the unsigned one, with a revision that nothing passes.
            return Succession::Replace;
        }
        let is_owner = match owner.key {
            None => is_same_host,
            // A host may be renamed, or get a new key from a publisher.
            Some(_) => self.key == owner.key || (is_same_host && self.mark == Mark::Enrolled),
        };
        if is_owner && is_later {
            Succession::Replace
        } else if is_owner || (self.key.is_none() && !is_later) {
            // A host's batches from before it signed them stay in the bucket.
            Succession::Ignore
        } else {
            Succession::Refuse
        }
    }
}

//! The raw facts of a session: names, digests, timings and counts, and never a prompt, a file's
//! text, a command line or the environment.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::str::FromStr;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::{Error, Rules, Signal};

/// Safe as a file's name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SessionId(String);

impl SessionId {
    /// Long enough not to repeat across a fleet.
    pub fn random() -> Self {
        Self(format!("s-{:016x}", RandomState::new().hash_one(Time::now().0)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for SessionId {
    type Error = Error;

    fn try_from(id: String) -> Result<Self, Error> {
        let is_valid = id.len() <= 64
            && id.starts_with(|c: char| c.is_ascii_alphanumeric())
            && id.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        is_valid.then_some(Self(id)).ok_or(Error::BadSessionId)
    }
}

impl FromStr for SessionId {
    type Err = Error;

    fn from_str(id: &str) -> Result<Self, Error> {
        id.to_owned().try_into()
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Microseconds since 1970, in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub i64);

const DAY: i64 = 86_400_000_000;

impl Time {
    pub fn now() -> Self {
        Self(SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |d| d.as_micros() as i64))
    }

    pub fn days_before(self, days: u32) -> Self {
        Self(self.0.saturating_sub(i64::from(days).saturating_mul(DAY)))
    }

    /// Days since 1970.
    pub(crate) fn day(self) -> i64 {
        self.0.div_euclid(DAY)
    }

    pub(crate) fn date_of(day: i64) -> String {
        jiff::Timestamp::from_microsecond(day * DAY).unwrap_or_default().strftime("%F").to_string()
    }

    /// Zero if the clock was set back.
    pub fn ms_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0).max(0) as u64 / 1000
    }
}

/// One line of a journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Start(Box<Start>),
    Access(Access),
    /// How much of its file the open with this handle has covered so far.
    Read {
        handle: u64,
        bytes: u64,
        to_end: bool,
    },
    Refresh(Box<Refresh>),
    End(End),
    /// How many records were lost so far. It stands in for the end of a session that is killed.
    Dropped(u64),
    /// The session failed to start, and is forgotten.
    Cancel,
}

/// With the accesses, all that is needed to derive a session's events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub session: SessionId,
    pub time: Time,
    pub harness: String,
    /// The lock's text.
    pub lock: String,
    pub lock_digest: String,
    pub labels: BTreeMap<String, String>,
    /// The remote of the repository that it worked in, else its path.
    pub repository: Option<String>,
    /// Whether the command was kept from the home and from unmounting its skills.
    pub confined: bool,
    /// `Silent` if a hook was installed.
    pub hook: Hook,
    pub rules: Rules,
    /// An access names a skill by its place in this list, its slot.
    pub offers: Vec<Offer>,
    pub arms: Vec<Arm>,
}

/// The side of a trial that a session was drawn for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arm {
    pub trial: String,
    /// The percentage of sessions that are treated.
    pub share: f64,
    pub is_treated: bool,
    pub skill: String,
    pub origin: String,
    /// What the treated get in place of another version. None if the controls get no version.
    pub digest: Option<String>,
    /// The version that the set would give with no trial.
    pub usual: String,
}

/// The session's lock was replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refresh {
    pub time: Time,
    pub lock: String,
    pub removed: Vec<usize>,
    /// They take the slots from this one on.
    pub first_slot: usize,
    pub added: Vec<Offer>,
}

/// What became of a session's hook.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hook {
    /// None was installed.
    #[default]
    Off,
    /// It has not reported in.
    Silent,
    /// It was handed something that its profile does not describe.
    Garbled,
    Working,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub skill: String,
    pub origin: String,
    pub digest: String,
    pub label: String,
    pub activation: String,
    pub layer: String,
    pub set: Option<String>,
    pub required: bool,
    /// Whether it was chosen for what the workspace holds.
    pub in_scope: bool,
    /// Whether the harness has another skill of this name, which may be the one that it loads.
    pub contested: bool,
    /// Whether it is in the folder for imported skills, which is listed apart.
    pub in_extra_folder: bool,
    /// When a refresh brought it, and when it was taken away.
    #[serde(skip)]
    pub since: Option<Time>,
    #[serde(skip)]
    pub until: Option<Time>,
    /// Zero if the skill is not served by the mount.
    pub files: usize,
    /// With its own.
    pub folders: usize,
    pub catalog_tokens: u64,
    pub body_tokens: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub time: Time,
    pub exit_code: Option<i32>,
    /// Records that could not be written.
    pub dropped: u64,
    /// How often its server died.
    pub restarts: u64,
    /// Whether the mount failed before the session ended.
    pub abnormal: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    #[default]
    Open,
    /// A folder was opened. With no slot it is the root, or with a path that of imported skills.
    List,
    /// A name was looked up in the root, and is not there.
    Miss,
    /// A process that ran a script has ended.
    Exit,
    /// The harness's hook said something.
    Signal,
    /// A version was withdrawn. Its new state is the error.
    Revoke,
    Refresh,
}

/// How an open was seen to start a script.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Run {
    /// The kernel opened it to execute it.
    Exec,
    /// An interpreter opened its script argument.
    Interpreter,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub pid: u32,
    /// The file name of its executable.
    pub program: String,
    /// Nearest first.
    pub parents: Vec<u32>,
}

impl Offer {
    pub(crate) fn is_mounted_at(&self, time: Time) -> bool {
        self.files > 0
            && self.since.is_none_or(|since| since <= time)
            && self.until.is_none_or(|until| time < until)
    }
}

impl Caller {
    pub(crate) fn is_or_descends_from(&self, pid: u32) -> bool {
        self.pid == pid || self.parents.contains(&pid)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Access {
    pub time: Time,
    pub op: Op,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot: Option<usize>,
    /// The name asked for, where there is no slot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Relative to the skill; none for its own folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Unknown for a process that the daemon cannot see.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<Caller>,
    /// Its id. One that is journalled twice, as when a server dies, is stored once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handle: Option<u64>,
    /// Distinct bytes. Unknown for a file that is read through the page cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_read: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_to_end: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
    /// How many lines the reader was told to print, as by `head -n 5`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lines: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// Why an open was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<Signal>,
}

impl Access {
    /// Ids from here on are for accesses that the kernel did not ask for.
    pub const OWN_IDS: u64 = 1 << 62;

    /// Callers that cannot be told apart count as one process.
    pub(crate) fn caller(&self) -> &Caller {
        static UNKNOWN: Caller = Caller { pid: 0, program: String::new(), parents: Vec::new() };
        self.caller.as_ref().unwrap_or(&UNKNOWN)
    }

    /// The slot and path of an open that succeeded.
    pub(crate) fn opened(&self) -> Option<(usize, &str)> {
        let succeeded = self.op == Op::Open && self.error.is_none();
        self.slot.zip(self.path.as_deref()).filter(|_| succeeded)
    }

    /// Whether content was read, or may have been. Tools also open files only to look at them.
    pub(crate) fn took_content(&self) -> bool {
        self.bytes_read != Some(0) || self.read_to_end == Some(true)
    }
}

//! One thing that happened at a session's mount, or that its hook said.

use lockmount_skill::State;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Lenient, Ranking, Signal, Time};

/// What journals and the log have as the path of a listing of the extra folder.
const EXTRA_FOLDER_PATH: &str = "imported";

/// What kind of thing an access is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    /// A skill's file was opened, or its open was refused.
    #[default]
    Open,
    /// A folder was opened. With no slot it is a root, which holds skills.
    List,
    /// A name was looked up in a root, and is not there.
    Miss,
    /// A process that ran a script has ended.
    Exit,
    /// The harness's hook said something.
    Signal,
    /// A version was revoked.
    Revoke,
    /// The session's lock was replaced.
    Refresh,
    /// lockmount itself ran one of a skill's entries, in the sandbox.
    Entry,
    /// The router ranked the skills for a task or a prompt.
    Rank,
}

/// What the sandbox saw of an entry's run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EntryRun {
    /// How long it took.
    pub duration_ms: u64,
    /// The hosts that it looked up or sent to.
    pub egress: Vec<Egress>,
}

/// A host that a script looked up or sent to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Egress {
    /// The host's name, or else its address.
    pub host: String,
    /// The port, or `None` if the name was only looked up.
    pub port: Option<u16>,
    /// Whether the traffic was passed on to the host.
    pub relayed: bool,
}

/// How an open was seen to start a script.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Run {
    /// The kernel opened the file to execute it.
    Exec,
    /// An interpreter opened its script argument.
    Interpreter,
}

/// Why an open was refused, or why a version was revoked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The open was refused because the file's version is revoked.
    Revoked,
    /// The open was refused because the store does not have the signed bytes.
    Damaged,
    /// The version was revoked because it entered this state.
    #[serde(untagged)]
    NewState(State),
}

/// A folder that holds skills, and that a harness lists to find them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Root {
    /// The user folder with this [`Access::root`].
    User(u8),
    /// The folder for imported skills.
    Extra,
}

/// The process that made an access.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    /// Its process id.
    pub pid: u32,
    /// The file name of its executable.
    pub program: String,
    /// The ids of its ancestors, nearest first.
    pub parents: Vec<u32>,
}

impl Caller {
    /// Lists its own id and then those of its ancestors, nearest first.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = u32> {
        std::iter::once(self.pid).chain(self.parents.iter().copied())
    }

    pub(crate) fn is_or_descends_from(&self, pid: u32) -> bool {
        self.pid == pid || self.parents.contains(&pid)
    }
}

/// One thing that happened at the mount, or that the hook said. Its [`Op`] decides which of the
/// other fields it has.
// `remote` makes the derives inherent functions, which the trait impls below wrap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, remote = "Self")]
pub struct Access {
    /// When it happened.
    pub time: Time,
    /// What happened.
    pub op: Op,
    /// The offer that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot: Option<usize>,
    /// The name that was asked for, where there is no slot. It need not be a valid skill name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The file or folder, relative to its skill. The skill's own folder has no path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Whether the root that was listed is the folder for imported skills.
    #[serde(skip)]
    pub in_extra_folder: bool,
    /// Which of the session's user folders was listed, if it has several. They count from 0.
    #[serde(skip_serializing_if = "is_first_root")]
    pub root: u8,
    /// The process that made it, unless the daemon cannot see that process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<Caller>,
    /// Its id. An access that is journalled twice, as when a server dies, is stored once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handle: Option<u64>,
    /// How many distinct bytes were read. This is unknown for a file read through the page cache,
    /// and for one behind a link that leaves the mounts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_read: Option<u64>,
    /// Whether those bytes are the whole file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_to_end: Option<bool>,
    /// How the open started a script, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
    /// How many lines the reader was told to print, as by `head -n 5`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lines: Option<u64>,
    /// The code that a script's process ended with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// Why the open was refused, or the version revoked.
    #[serde(rename = "error", skip_serializing_if = "Option::is_none")]
    pub cause: Option<Lenient<Cause>>,
    /// What the hook said.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<Signal>,
    /// What was seen of an entry's run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<Box<EntryRun>>,
    /// What the router chose.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranking: Option<Box<Ranking>>,
}

fn is_first_root(root: &u8) -> bool {
    *root == 0
}

impl Access {
    /// The first of the handles that are for accesses that the kernel did not ask for.
    pub const OWN_IDS: u64 = 1 << 62;

    /// Returns the record of a ranking that was made at `time`.
    pub fn of_ranking(time: Time, ranking: Ranking) -> Self {
        Self { time, op: Op::Rank, ranking: Some(Box::new(ranking)), ..Self::default() }
    }

    /// Returns the caller. All callers that cannot be seen count as one process.
    pub(crate) fn caller(&self) -> &Caller {
        static UNKNOWN: Caller = Caller { pid: 0, program: String::new(), parents: Vec::new() };
        self.caller.as_ref().unwrap_or(&UNKNOWN)
    }

    /// Returns the slot and the path of an open that succeeded.
    pub(crate) fn opened(&self) -> Option<(usize, &str)> {
        let has_succeeded = self.op == Op::Open && self.cause.is_none();
        self.slot.zip(self.path.as_deref()).filter(|_| has_succeeded)
    }

    /// Returns whether content was read, or may have been. Tools also open files without reading.
    pub(crate) fn took_content(&self) -> bool {
        self.bytes_read != Some(0) || self.read_to_end == Some(true)
    }

    pub(crate) fn lists_root(&self) -> bool {
        self.op == Op::List && self.slot.is_none()
    }

    /// Returns the root that this access lists, if it lists one.
    pub(crate) fn listed_root(&self) -> Option<Root> {
        let root = if self.in_extra_folder { Root::Extra } else { Root::User(self.root) };
        self.lists_root().then_some(root)
    }

    /// Returns the path as journals and the log have it, where it also marks the extra folder.
    pub(crate) fn stored_path(&self) -> Option<String> {
        if self.in_extra_folder { Some(EXTRA_FOLDER_PATH.to_owned()) } else { self.path.clone() }
    }

    /// Undoes [`Self::stored_path`] for an access that has just been read.
    pub(crate) fn with_path_decoded(mut self) -> Self {
        if self.lists_root() {
            self.in_extra_folder = self.path.take().is_some();
        }
        self
    }
}

impl Serialize for Access {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if self.in_extra_folder {
            Self::serialize(&Self { path: self.stored_path(), ..self.clone() }, to)
        } else {
            Self::serialize(self, to)
        }
    }
}

impl<'de> Deserialize<'de> for Access {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::deserialize(from).map(Self::with_path_decoded)
    }
}

//! The raw facts of a session: names, digests, timings and counts, and never a prompt, a file's
//! text, a command line or the environment.
//!
//! The JSON form of these types is the journal's format.

mod access;
mod commit;
mod model;
mod routing;
mod signal;

use std::collections::BTreeMap;

use lockmount_skill::{Activation, Digest, Layer, Origin, SkillName};
use serde::{Deserialize, Serialize};

pub(crate) use self::access::Root;
pub use self::access::{Access, Caller, Cause, Egress, EntryRun, Op, Run};
pub use self::commit::{Commit, LineChange, SeenCommit};
pub use self::model::{InvalidModelId, ModelId};
pub use self::routing::{Chosen, Ranking, RoutedTokens, RouterInput, RouterMode, Routing};
pub use self::signal::{Shown, Signal, SignalKind};
use crate::{DerivationRules, SessionId, Time};

/// One line of a journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "only one record is held at a time")]
pub enum Record {
    /// The session began. This is always the first record.
    Start(Box<Start>),
    /// Something happened at the mount, or the hook said something.
    Access(Access),
    /// More of an open file was read.
    Read {
        /// The [`Access::handle`] of the open.
        handle: u64,
        /// How many distinct bytes have been read through that open so far.
        bytes: u64,
        /// Whether those bytes are the whole file.
        to_end: bool,
    },
    /// The session's lock was replaced.
    Refresh(Box<Refresh>),
    /// The session has made these commits. This comes just before its [`End`].
    Commits(Vec<SeenCommit>),
    /// The session's command ended. Accesses may follow, from what the command left running.
    End(End),
    /// What the command left running has ended too. This follows an [`End`], and has the totals.
    Close(End),
    /// This many records were lost so far. A session that is killed has no [`End`] to say so.
    Dropped(u64),
    /// The session failed to start, and the log is to forget it.
    Cancel,
}

/// How a session began. With its accesses, this is all that is needed to derive its events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    /// The session's id.
    pub session: SessionId,
    /// When it began.
    pub time: Time,
    /// The id of its harness's profile.
    pub harness: String,
    /// The text of its lock.
    pub lock: String,
    /// The digest of that text.
    pub lock_digest: Digest,
    /// The labels that its user gave it.
    pub labels: BTreeMap<String, String>,
    /// The remote of the repository that it worked in, or else that repository's path.
    pub repository: Option<String>,
    /// Where on this machine it began, if that was in a git repository.
    #[serde(default)]
    pub checkout: Option<Checkout>,
    /// Whether its command was kept from the home and from unmounting its skills.
    pub confined: bool,
    /// [`Hook::Silent`] if a hook was installed, and otherwise [`Hook::Off`].
    pub hook: Hook,
    /// How its accesses are to be read.
    #[serde(deserialize_with = "DerivationRules::deserialize_stored")]
    pub rules: DerivationRules,
    /// Its skills. An access names a skill by its place in this list, which is its slot.
    pub offers: Vec<Offer>,
    /// Its side of each trial.
    pub arms: Vec<Arm>,
    /// How the router takes part, if it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub routing: Option<Routing>,
}

impl Start {
    /// Returns whether it is up to the router to send an offer's description.
    pub(crate) fn is_routed(&self, offer: &Offer) -> bool {
        offer.routed.is_some() && self.routing.is_some_and(|routing| routing.mode == RouterMode::On)
    }

    /// Returns the skill that a slot has a version of, if there is such a slot.
    pub(crate) fn skill_in(&self, slot: usize) -> Option<SkillKey<'_>> {
        self.offers.get(slot).map(Offer::key)
    }
}

/// The git checkout that a session began in. Its paths are local, so it never leaves its home.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkout {
    /// The root of the working tree.
    pub root: String,
    /// The git folder that has the commits. It is shared by all worktrees, and outlasts them.
    pub git_folder: String,
    /// The path of the working directory within the root, which is empty at the root.
    pub subfolder: String,
    /// The full id of the commit at `HEAD`, unless there was none yet.
    pub start_commit: Option<String>,
}

/// What the versions of one skill in one session have in common. Two skills may share a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SkillKey<'a> {
    name: &'a SkillName,
    origin: &'a Origin,
}

/// The side of a trial that a session was drawn for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arm {
    /// The trial's id.
    pub trial: String,
    /// The percentage of sessions that are treated.
    pub share: f64,
    /// Whether this session is treated, and not a control.
    pub is_treated: bool,
    /// The name of the skill on trial.
    pub skill: SkillName,
    /// That skill's origin.
    pub origin: Origin,
    /// The version that treated sessions get in place of the usual one. With `None`, they get the
    /// usual version and the controls get none.
    pub digest: Option<Digest>,
    /// The version that the set would give with no trial.
    pub usual: Digest,
}

/// How a running session's lock was replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refresh {
    /// When it happened.
    pub time: Time,
    /// The text of the new lock.
    pub lock: String,
    /// The slots of the offers that ended.
    pub removed: Vec<usize>,
    /// The slot of the first added offer. The others follow it.
    pub first_slot: usize,
    /// The offers that began.
    pub added: Vec<Offer>,
}

/// What became of a session's hook.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hook {
    /// No hook was installed.
    #[default]
    Off,
    /// The hook has not reported in.
    Silent,
    /// The hook was handed something that its profile does not describe.
    Garbled,
    /// The hook has reported in, and understood all that it was handed.
    Working,
}

/// One version of a skill, as one session was given it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    /// The name that it was served under.
    pub skill: SkillName,
    /// The skill's origin.
    pub origin: Origin,
    /// The version's digest.
    pub digest: Digest,
    /// The version's label.
    pub label: String,
    /// How it was put before the model.
    pub activation: Activation,
    /// The layer that chose it.
    pub layer: Layer,
    /// The name of the set that chose it, if a set did.
    pub set: Option<String>,
    /// Whether the session's work requires it.
    pub required: bool,
    /// Whether it was chosen for what the workspace holds.
    pub in_scope: bool,
    /// Whether the harness has another skill of this name, and may load that one instead.
    pub contested: bool,
    /// Whether it is in the folder for imported skills, which is listed apart.
    pub in_extra_folder: bool,
    /// The user folders whose listings lead to it, with one bit for each [`Access::root`].
    #[serde(default = "Offer::first_root_only")]
    pub roots: u32,
    /// Whether some of its files lie behind a link, where a program can reach them unseen.
    #[serde(default)]
    pub is_linked: bool,
    /// When a refresh brought it. Only the log fills this in.
    #[serde(skip)]
    pub since: Option<Time>,
    /// When a refresh or a revocation took it away. Only the log fills this in.
    #[serde(skip)]
    pub until: Option<Time>,
    /// How many files it has at the mount, which is zero if the mount does not serve it.
    pub files: usize,
    /// How many folders it has, counting its own.
    pub folders: usize,
    /// The estimated tokens of its entry in the harness's catalog, which are zero if it has none.
    pub catalog_tokens: u64,
    /// The estimated tokens of its body.
    pub body_tokens: u64,
    /// What its entry costs with and without the router, in any mode, if it is one of the skills
    /// that the router chooses from. [`Self::catalog_tokens`] is what the entry really costs at the
    /// start, and [`Self::activation`] stays what it would be without the router.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub routed: Option<RoutedTokens>,
}

impl Offer {
    /// Returns the [`Self::roots`] of a skill that is in the first user folder alone.
    pub fn first_root_only() -> u32 {
        1
    }

    pub(crate) fn key(&self) -> SkillKey<'_> {
        SkillKey { name: &self.skill, origin: &self.origin }
    }

    /// Returns whether a listing of `root` leads to this skill.
    pub(crate) fn is_in(&self, root: Root) -> bool {
        match root {
            Root::Extra => self.in_extra_folder,
            Root::User(number) => {
                let bit = 1_u32.checked_shl(number.into()).unwrap_or(0);
                !self.in_extra_folder && self.roots & bit != 0
            }
        }
    }

    /// Lists the roots whose listings lead to this skill.
    pub(crate) fn roots(&self) -> impl Iterator<Item = Root> {
        let user_roots = (0..u32::BITS as u8).map(Root::User);
        user_roots.chain([Root::Extra]).filter(|root| self.is_in(*root))
    }

    pub(crate) fn is_mounted_at(&self, time: Time) -> bool {
        self.files > 0
            && self.since.is_none_or(|since| since <= time)
            && self.until.is_none_or(|until| time < until)
    }

    /// Returns whether the harness has left it out of the list that its mode would put it in.
    pub(crate) fn is_unlisted(&self) -> bool {
        match self.activation {
            Activation::Auto | Activation::NameOnly | Activation::Off => self.catalog_tokens == 0,
            Activation::Manual | Activation::Preload => false,
        }
    }

    pub(crate) fn is_preloaded(&self) -> bool {
        match self.activation {
            Activation::Preload => true,
            Activation::Auto | Activation::NameOnly | Activation::Manual | Activation::Off => false,
        }
    }
}

/// How a session ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    /// When it ended.
    pub time: Time,
    /// The exit code of its command, if it had one.
    pub exit_code: Option<i32>,
    /// How many records could not be written.
    pub dropped: u64,
    /// How often its server died.
    pub restarts: u64,
    /// Whether the mount failed before the session ended.
    pub abnormal: bool,
}

//! Completes each access with its time and its caller, and journals it.

use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::time::Instant;

use lockmount_accesslog::{Access, Journal, Op, Record, Run, SessionId, Signal, SignalKind, Time};
use lockmount_sandbox::sys;
use lockmount_skill::SKILL_FILE;

use super::caller::{self, Callers};
use super::{Checkpoint, Config, Event, Outbox, resumed};
use crate::fs::view::{Asker, Layout, Observer, Stale, View};
use crate::harness::hook::{Outdated, Status};
use crate::session::drainer;
use crate::session::own::{self, Ledger};

/// A kind of record that has its own limit, so that a flood of one kind fills neither memory nor
/// disk, and crowds out no other kind.
#[derive(Clone, Copy)]
enum Quota {
    Miss,
    Signal,
    SkillFile,
    OtherAccess,
    Read,
}

impl Quota {
    const COUNT: usize = 5;

    /// Returns the quota that an access counts against. A revocation is always recorded.
    fn of(access: &Access) -> Option<Self> {
        let is_skill_file = access.path.as_deref() == Some(SKILL_FILE);
        match access.op {
            Op::Revoke => None,
            Op::Miss => Some(Self::Miss),
            Op::Signal | Op::Rank => Some(Self::Signal),
            Op::Open | Op::List | Op::Exit | Op::Refresh | Op::Entry => {
                Some(if is_skill_file { Self::SkillFile } else { Self::OtherAccess })
            }
        }
    }

    /// Returns how many such records a session may make. Real sessions make a few thousand in all.
    fn limit(self) -> u64 {
        match self {
            Self::Miss => 5_000,
            Self::Signal | Self::SkillFile => 50_000,
            Self::OtherAccess => 100_000,
            Self::Read => 1_000_000,
        }
    }
}

/// A count is saved for the next server each time that it has grown by this much. Every limit is a
/// multiple of it.
const CHECKPOINT_STEP: u64 = 100;

/// The observer of a view whose accesses are journalled.
pub struct Recorder {
    pub(in crate::session) home: PathBuf,
    session: SessionId,
    journal: Journal,
    pub(in crate::session) checkpoint: Checkpoint,
    pub(in crate::session) outbox: Outbox,
    /// The skills that stay in their own folders.
    pub(in crate::session) ledger: Ledger,
    /// Takes what the kernel must forget to a thread that may wait for the kernel, if one is served.
    pub(super) invalidations: Option<Sender<Stale>>,
    /// The name of each slot's skill.
    pub(super) skills: Vec<String>,
    callers: Callers,
    /// How many records of each [`Quota`] the session has made.
    recorded: [u64; Quota::COUNT],
    /// When the supervisor was last told that the journal has grown.
    last_told: Option<Instant>,
    /// The revoked versions that the current conversation may still hold.
    outdated: Vec<Outdated>,
}

impl Recorder {
    pub(in crate::session) fn new(
        home: &Path,
        config: &Config,
        layout: &Layout,
        journal: Journal,
        checkpoint: Checkpoint,
        outbox: Outbox,
    ) -> Self {
        Self {
            home: home.into(),
            session: config.session.clone(),
            journal,
            recorded: std::array::from_fn(|quota| checkpoint.recorded(quota)),
            checkpoint,
            outbox,
            ledger: Ledger::new(&config.own),
            invalidations: None,
            skills: layout.skills.iter().map(|skill| skill.served.name.to_string()).collect(),
            callers: Callers::new(config.launcher, config.rules.clone()),
            last_told: None,
            outdated: Vec::new(),
        }
    }

    /// Counts a record against its quota. If the quota is used up, counts it as dropped and returns
    /// false.
    fn spend(&mut self, quota: Quota) -> bool {
        let recorded = &mut self.recorded[quota as usize];
        if *recorded == quota.limit() {
            self.count_dropped();
            return false;
        }
        *recorded += 1;
        if recorded.is_multiple_of(CHECKPOINT_STEP) {
            self.checkpoint.set_recorded(quota as usize, *recorded);
        }
        true
    }

    /// Counts a record as lost.
    pub(in crate::session) fn count_dropped(&self) {
        self.journal.reserve(&Record::Dropped(self.checkpoint.count_dropped()));
    }

    /// Journals a record, and tells the supervisor that there is something to drain.
    pub(super) fn append(&mut self, record: &Record) {
        if !self.journal.append(record) {
            self.count_dropped();
        }
        // The drain that the last event set off has yet to come, and will take this record too.
        if self.last_told.is_none_or(|last| last.elapsed() > drainer::BATCH / 2) {
            self.last_told = Some(Instant::now());
            self.outbox.post(Event::Recorded, None);
        }
    }

    /// Updates what the conversation must be told of, when one begins or is resumed.
    fn follow_conversation(&mut self, signal: &Signal) {
        if signal.kind == SignalKind::Begun {
            self.outdated.clear();
        } else if signal.kind == SignalKind::Resumed {
            match resumed::outdated(&self.home, &self.session, signal.call) {
                Ok(outdated) => self.outdated = outdated,
                Err(error) => {
                    let message = format!(
                        "the resumed conversation is not told what has been revoked since: \
                         {error:#}"
                    );
                    self.outbox.post(Event::Fault(message), None);
                }
            }
        }
    }

    /// Has the kernel forget what is stale, without waiting for that.
    pub(in crate::session) fn invalidate_later(&self, stale: Stale) {
        if let Some(invalidations) = &self.invalidations {
            let _ = invalidations.send(stale);
        }
    }

    /// Returns the script that a caller runs, if it is an interpreter.
    pub(in crate::session) fn script_of(&mut self, by: Asker) -> Option<PathBuf> {
        caller::script_of(&self.callers.identify(by.thread)?)
    }

    /// Returns whether a caller is an interpreter whose script has the real path `file`.
    pub(in crate::session) fn is_interpreting(&mut self, by: Asker, file: &Path) -> bool {
        self.callers
            .identify(by.thread)
            .is_some_and(|caller| caller::interprets_real(&caller, file))
    }

    /// Adds what the caller's command line says of an open that succeeded.
    fn complete_open(&self, open: &mut Access, real: Option<&Path>) {
        if open.run.is_none() && self.is_interpreted(open, real) {
            open.run = Some(Run::Interpreter);
        }
        if open.path.as_deref() == Some(SKILL_FILE) {
            open.lines = open.caller.as_ref().and_then(caller::lines_wanted);
        }
    }

    fn is_interpreted(&self, open: &Access, real: Option<&Path>) -> bool {
        let (Some(caller), Some(slot), Some(path)) = (&open.caller, open.slot, &open.path) else {
            return false;
        };
        match real {
            Some(file) => caller::interprets_real(caller, file),
            None => caller::interprets(caller, &Path::new(&self.skills[slot]).join(path)),
        }
    }

    /// Completes and journals an access. `real` is the real path of its file, if that is outside the
    /// view.
    pub(in crate::session) fn record(
        &mut self,
        mut access: Access,
        by: Asker,
        real: Option<&Path>,
    ) {
        if Quota::of(&access).is_some_and(|quota| !self.spend(quota)) {
            return;
        }
        access.handle = Some(by.request);
        let now = Time::now();
        access.time = if access.time == Time::default() { now } else { access.time.min(now) };
        access.caller = self.callers.identify(by.thread);
        let is_open = access.op == Op::Open && access.cause.is_none();
        if is_open {
            self.complete_open(&mut access, real);
        }
        // The caller is blocked in this open, so its id is still its own.
        let runner = access.caller.as_ref().filter(|_| is_open && access.run.is_some());
        let running =
            runner.and_then(|runner| Some((sys::pidfd_open(runner.pid).ok()?, access.clone())));
        let signal = access.signal.clone();
        self.append(&Record::Access(access));
        if let Some(signal) = &signal {
            self.follow_conversation(signal);
        }
        if let Some((pidfd, open)) = running {
            self.outbox.post(Event::ScriptStarted(Box::new(open)), Some(pidfd));
        }
    }
}

impl Observer for Recorder {
    fn access(&mut self, access: Access, by: Asker) {
        self.record(access, by, None);
    }

    fn read(&mut self, handle: u64, bytes: u64, to_end: bool) {
        if self.spend(Quota::Read) {
            self.append(&Record::Read { handle, bytes, to_end });
        }
    }

    fn set_progress(&mut self, handle: u64, bytes: u64) {
        self.checkpoint.set_progress(handle, bytes);
    }

    fn progress(&self, handle: u64) -> u64 {
        self.checkpoint.progress(handle)
    }

    fn complete_status(&self, status: &mut Status) {
        status.outdated.clone_from(&self.outdated);
        self.ledger.complete_status(status);
    }

    fn catch_up(view: &mut View<Self>, about: Option<usize>) {
        own::catch_up(view, about);
    }

    fn text_of(&self, slot: usize) -> Option<Vec<u8>> {
        self.ledger.text_of(slot)
    }

    fn damaged(&mut self, slot: usize, path: &str, cause: &lockmount_store::Error) {
        let skill = &self.skills[slot];
        let message = format!(
            "{skill}/{path} cannot be served: {cause}; `lockmount add` of its folder restores it, \
             as does `lockmount pull --repair`"
        );
        self.outbox.post(Event::Fault(message), None);
    }
}

//! Completes each access with its time and its caller, and journals it.

use std::path::{Path, PathBuf};
use std::time::Instant;

use lockmount_accesslog::{Access, Journal, Op, Record, Run, SessionId, Signal, SignalKind, Time};
use lockmount_sandbox::sys;
use lockmount_skill::SKILL_FILE;

use super::caller::{self, Callers};
use super::{Checkpoint, Config, Event, Outbox, resumed};
use crate::fs::view::{Asker, Layout, Observer};
use crate::harness::hook::Outdated;
use crate::session::drainer;

#[derive(Clone, Copy)]
enum Kind {
    Miss,
    Signal,
    SkillFile,
    Other,
    Read,
}

/// How many records of each kind a session may make, so that a flood of one kind fills neither
/// memory nor disk, and crowds out no other. Real sessions make a few thousand in all.
const ALLOWANCES: [u64; 5] = [5_000, 50_000, 50_000, 100_000, 1_000_000];

/// The next server is told of the counts in steps, each allowance being a whole number of them.
const STEP: u64 = 100;

/// The observer of a view whose accesses are journalled.
pub struct Recorder {
    home: PathBuf,
    session: SessionId,
    journal: Journal,
    pub(in crate::session) checkpoint: Checkpoint,
    outbox: Outbox,
    /// The name of each slot's skill.
    pub(super) skills: Vec<String>,
    callers: Callers,
    /// How many records of each [`Kind`] the session has made.
    recorded: [u64; 5],
    /// When the supervisor was last told that the journal has grown.
    last_told: Option<Instant>,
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
            recorded: std::array::from_fn(|kind| checkpoint.recorded(kind)),
            checkpoint,
            outbox,
            skills: layout.skills.iter().map(|skill| skill.served.name.to_string()).collect(),
            callers: Callers::new(std::os::unix::process::parent_id(), config.rules.clone()),
            last_told: None,
            outdated: Vec::new(),
        }
    }

    fn is_allowed(&mut self, kind: Kind) -> bool {
        let recorded = &mut self.recorded[kind as usize];
        if *recorded == ALLOWANCES[kind as usize] {
            self.count_dropped();
            return false;
        }
        *recorded += 1;
        if recorded.is_multiple_of(STEP) {
            self.checkpoint.set_recorded(kind as usize, *recorded);
        }
        true
    }

    fn count_dropped(&self) {
        self.journal.reserve(&Record::Dropped(self.checkpoint.count_dropped()));
    }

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

    fn follow_conversation(&mut self, signal: &Signal) {
        match signal.kind {
            SignalKind::Begun => self.outdated.clear(),
            SignalKind::Resumed => {
                match resumed::outdated(&self.home, &self.session, signal.call) {
                    Ok(outdated) => self.outdated = outdated,
                    Err(error) => {
                        let message = format!(
                            "the resumed conversation is not told what has been revoked since: {error:#}"
                        );
                        self.outbox.post(Event::Fault(message), None);
                    }
                }
            }
            _ => {}
        }
    }

    fn is_interpreted(&self, open: &Access) -> bool {
        let (Some(caller), Some(slot), Some(path)) = (&open.caller, open.slot, &open.path) else {
            return false;
        };
        caller::interprets(caller, &Path::new(&self.skills[slot]).join(path))
    }
}

impl Observer for Recorder {
    fn access(&mut self, mut access: Access, by: Asker) {
        let is_allowed = match access.op {
            Op::Revoke => true,
            Op::Miss => self.is_allowed(Kind::Miss),
            Op::Signal => self.is_allowed(Kind::Signal),
            _ if access.path.as_deref() == Some(SKILL_FILE) => self.is_allowed(Kind::SkillFile),
            _ => self.is_allowed(Kind::Other),
        };
        if !is_allowed {
            return;
        }
        access.handle = Some(by.request);
        let now = Time::now();
        access.time = if access.time == Time::default() { now } else { access.time.min(now) };
        access.caller = self.callers.identify(by.thread);
        let is_open = access.op == Op::Open && access.error.is_none();
        if is_open && access.run.is_none() && self.is_interpreted(&access) {
            access.run = Some(Run::Interpreter);
        }
        if is_open && access.path.as_deref() == Some(SKILL_FILE) {
            access.lines = access.caller.as_ref().and_then(caller::lines_wanted);
        }
        // The caller is blocked in this open, so its id is still its own.
        let runner = access.caller.as_ref().filter(|_| is_open && access.run.is_some());
        let running =
            runner.and_then(|runner| Some((sys::pidfd_open(runner.pid).ok()?, access.clone())));
        let signal = access.signal.clone();
        self.append(&Record::Access(access));
        signal.iter().for_each(|signal| self.follow_conversation(signal));
        if let Some((pidfd, open)) = running {
            self.outbox.post(Event::ScriptStarted(Box::new(open)), Some(pidfd));
        }
    }

    fn read(&mut self, handle: u64, bytes: u64, to_end: bool) {
        if self.is_allowed(Kind::Read) {
            self.append(&Record::Read { handle, bytes, to_end });
        }
    }

    fn set_progress(&mut self, handle: u64, bytes: u64) {
        self.checkpoint.set_progress(handle, bytes);
    }

    fn progress(&self, handle: u64) -> u64 {
        self.checkpoint.progress(handle)
    }

    fn outdated(&self) -> Vec<Outdated> {
        self.outdated.clone()
    }

    fn damaged(&mut self, slot: usize, path: &str, cause: &lockmount_store::Error) {
        let skill = &self.skills[slot];
        let message = format!(
            "{skill}/{path} cannot be served: {cause}; `lockmount add` of its folder restores it, as does `lockmount pull --repair`"
        );
        self.outbox.post(Event::Fault(message), None);
    }
}

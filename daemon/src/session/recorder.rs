//! Completes each access with its time and its caller, and journals it.

use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use lockmount_accesslog::{
    Access, Journal, Op, Record, Rules, Run, SessionId, Signal, SignalKind, Time,
};
use lockmount_store::skill::SKILL_FILE;

use super::caller::Callers;
use super::ledger::Ledger;
use super::link::Link;
use super::server::Report;
use super::{caller, drainer, resumed};
use crate::sys;
use crate::view::{Asker, Observer, Outdated};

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

pub struct Recorder {
    session: SessionId,
    journal: Journal,
    pub ledger: Ledger,
    link: Arc<Link>,
    /// By slot.
    pub skills: Vec<String>,
    callers: Callers,
    /// By kind.
    recorded: [u64; 5],
    nudged: Option<Instant>,
    outdated: Vec<Outdated>,
}

impl Recorder {
    pub fn new(
        session: SessionId,
        journal: Journal,
        ledger: Ledger,
        link: Arc<Link>,
        skills: Vec<String>,
        rules: Rules,
    ) -> Self {
        let callers = Callers::new(std::os::unix::process::parent_id(), rules);
        let recorded = std::array::from_fn(|kind| ledger.recorded(kind));
        Self {
            session,
            journal,
            ledger,
            link,
            skills,
            callers,
            recorded,
            nudged: None,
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
            self.ledger.set_recorded(kind as usize, *recorded);
        }
        true
    }

    fn count_dropped(&self) {
        self.journal.reserve(&Record::Dropped(self.ledger.count_dropped()));
    }

    pub fn append(&mut self, record: &Record) {
        if !self.journal.append(record) {
            self.count_dropped();
        }
        // The drain that the last nudge set off has yet to come, and will take this record too.
        if self.nudged.is_none_or(|last| last.elapsed() > drainer::BATCH / 2) {
            self.nudged = Some(Instant::now());
            let _ = self.link.send(&Report::Recorded, None);
        }
    }

    fn follow_conversation(&mut self, signal: &Signal) {
        match signal.kind {
            SignalKind::Begun => self.outdated.clear(),
            SignalKind::Resumed => match resumed::outdated(&self.session, signal.call) {
                Ok(outdated) => self.outdated = outdated,
                Err(error) => {
                    let message = format!(
                        "the resumed conversation is not told what has been revoked since: {error:#}"
                    );
                    let _ = self.link.send(&Report::Fault(message), None);
                }
            },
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
            let _ = self.link.send(&Report::Running(Box::new(open)), Some(pidfd.as_fd()));
        }
    }

    fn read(&mut self, handle: u64, bytes: u64, to_end: bool) {
        if self.is_allowed(Kind::Read) {
            self.append(&Record::Read { handle, bytes, to_end });
        }
    }

    fn set_progress(&mut self, handle: u64, bytes: u64) {
        self.ledger.set_progress(handle, bytes);
    }

    fn progress(&self, handle: u64) -> u64 {
        self.ledger.progress(handle)
    }

    fn outdated(&self) -> Vec<Outdated> {
        self.outdated.clone()
    }

    fn damaged(&mut self, slot: usize, path: &str, cause: &lockmount_store::Error) {
        let skill = &self.skills[slot];
        let message = format!(
            "{skill}/{path} cannot be served: {cause}; `lockmount add` of its folder restores it, as does `lockmount pull --repair`"
        );
        let _ = self.link.send(&Report::Fault(message), None);
    }
}

//! Completes each access with its time and its caller, and journals it.

use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use lockmount_accesslog::{Access, Journal, Op, Record, Rules, Run, Time};
use lockmount_store::skill::SKILL_FILE;

use super::caller::Callers;
use super::ledger::Ledger;
use super::link::Link;
use super::server::Report;
use super::{caller, drainer};
use crate::sys;
use crate::view::{Asker, Observer};

/// How many records of each kind a session may make, so that a flood of one kind fills neither
/// memory nor disk, and crowds out no other. Real sessions make a few thousand in all.
struct Allowance {
    misses: u32,
    signals: u32,
    skill_files: u32,
    others: u32,
    reads: u32,
}

const ALLOWANCE: Allowance = Allowance {
    misses: 5_000,
    signals: 50_000,
    skill_files: 50_000,
    others: 100_000,
    reads: 1_000_000,
};

pub struct Recorder {
    journal: Journal,
    pub ledger: Ledger,
    link: Arc<Link>,
    /// By slot.
    pub skills: Vec<String>,
    callers: Callers,
    left: Allowance,
    nudged: Option<Instant>,
}

impl Recorder {
    pub fn new(
        journal: Journal,
        ledger: Ledger,
        link: Arc<Link>,
        skills: Vec<String>,
        rules: Rules,
    ) -> Self {
        let callers = Callers::new(std::os::unix::process::parent_id(), rules);
        Self { journal, ledger, link, skills, callers, left: ALLOWANCE, nudged: None }
    }

    fn is_allowed(&mut self, kind: impl FnOnce(&mut Allowance) -> &mut u32) -> bool {
        let left = kind(&mut self.left);
        left.checked_sub(1)
            .map(|fewer| *left = fewer)
            .ok_or_else(|| self.ledger.count_dropped())
            .is_ok()
    }

    pub fn append(&mut self, record: &Record) {
        if !self.journal.append(record) {
            self.ledger.count_dropped();
        }
        // The drain that the last nudge set off has yet to come, and will take this record too.
        if self.nudged.is_none_or(|last| last.elapsed() > drainer::BATCH / 2) {
            self.nudged = Some(Instant::now());
            let _ = self.link.send(&Report::Recorded, None);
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
            Op::Miss => self.is_allowed(|left| &mut left.misses),
            Op::Signal => self.is_allowed(|left| &mut left.signals),
            _ if access.path.as_deref() == Some(SKILL_FILE) => {
                self.is_allowed(|left| &mut left.skill_files)
            }
            _ => self.is_allowed(|left| &mut left.others),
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
        self.append(&Record::Access(access));
        if let Some((pidfd, open)) = running {
            let _ = self.link.send(&Report::Running(Box::new(open)), Some(pidfd.as_fd()));
        }
    }

    fn read(&mut self, handle: u64, bytes: u64, to_end: bool) {
        if self.is_allowed(|left| &mut left.reads) {
            self.append(&Record::Read { handle, bytes, to_end });
        }
    }

    fn set_progress(&mut self, handle: u64, bytes: u64) {
        self.ledger.set_progress(handle, bytes);
    }

    fn progress(&self, handle: u64) -> u64 {
        self.ledger.progress(handle)
    }

    fn damaged(&mut self, slot: usize, path: &str, cause: &lockmount_store::Error) {
        let skill = &self.skills[slot];
        let message = format!(
            "{skill}/{path} cannot be served: {cause}; `lockmount add` of its folder restores it"
        );
        let _ = self.link.send(&Report::Fault(message), None);
    }
}

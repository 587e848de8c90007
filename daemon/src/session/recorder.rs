//! Completes each access with its time and its caller, and journals it.

use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use lockmount_accesslog::{Access, Journal, Op, Record, Rules, Run, Time};
use lockmount_store::skill::SKILL_FILE;

use super::link::Link;
use super::server::Report;
use super::{caller, drainer};
use crate::sys;
use crate::view::{Observer, Thread};

pub struct Recorder {
    pub journal: Journal,
    /// By slot.
    pub skills: Vec<String>,
    pub supervisor: u32,
    pub rules: Rules,
    pub link: Arc<Link>,
    pub nudged: Option<Instant>,
}

impl Recorder {
    pub fn append(&mut self, record: &Record) {
        self.journal.append(record);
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
    fn access(&mut self, mut access: Access, thread: Thread) {
        let now = Time::now();
        access.time = if access.time == Time::default() { now } else { access.time.min(now) };
        access.caller = caller::identify(thread, self.supervisor, &self.rules);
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
        self.append(&Record::Read { handle, bytes, to_end });
    }

    fn damaged(&mut self, slot: usize, path: &str, cause: &lockmount_store::Error) {
        let skill = &self.skills[slot];
        let message = format!(
            "{skill}/{path} cannot be served: {cause}; `lockmount add` of its folder restores it"
        );
        let _ = self.link.send(&Report::Fault(message), None);
    }
}

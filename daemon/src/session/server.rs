//! The process that answers the kernel and journals each access. It runs in the home, and ends
//! when the file system is unmounted or its link to the supervisor closes.

use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;
use std::{io, process, thread};

use anyhow::{Context, Result};
use lockmount_accesslog::{Access, Journal, Op, Record, Rules, Run, SessionId, Time};
use lockmount_store::Blobs;
use lockmount_store::skill::SKILL_FILE;
use serde::{Deserialize, Serialize};

use super::link::Link;
use super::supervisor::home;
use super::{caller, drainer};
use crate::fuse::Connection;
use crate::sys;
use crate::view::{Layout, Observer, Thread, View};

pub const COMMAND: &str = "__serve";

/// Sent with the FUSE connection.
#[derive(Serialize, Deserialize)]
pub(super) struct Orders {
    pub session: SessionId,
    pub layout: Layout,
    pub rules: Rules,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Ready,
    /// The journal has grown.
    Recorded,
    /// Sent with a pidfd of the process.
    Running(Box<Access>),
    /// For the user.
    Fault(String),
    Done {
        dropped: u64,
    },
}

pub fn main() -> Result<()> {
    // Or Ctrl-C would kill the server, and Ctrl-Z freeze it.
    nix::unistd::setsid()?;
    nix::sys::prctl::set_name(c"lockmount-serve")?;
    let link = Arc::new(Link(io::stdin().as_fd().try_clone_to_owned()?.into()));
    serve(&link).inspect_err(|error| _ = link.send(&Report::Fault(format!("{error:#}")), None))
}

fn serve(link: &Arc<Link>) -> Result<()> {
    let (Orders { session, layout, rules }, device) =
        link.receive()?.context("there are no orders")?;
    let recorder = Recorder {
        journal: Journal::join(home(), &session)?,
        skills: layout.skills.iter().map(|skill| skill.name.to_string()).collect(),
        supervisor: std::os::unix::process::parent_id(),
        link: link.clone(),
        rules,
        nudged: None,
    };
    let view = Arc::new(Mutex::new(View::new(layout, Blobs::in_home(home()), recorder)));
    let connection = Connection::new(view.clone(), device.context("there is no mount")?)?;
    link.send(&Report::Ready, None)?;
    // A supervisor that is stopped must not stop the reads.
    link.0.set_write_timeout(Some(drainer::BATCH))?;

    let (watched, to_close) = (link.clone(), view.clone());
    thread::Builder::new().spawn(move || {
        while watched.receive::<()>().is_err_and(|e| e.kind() == io::ErrorKind::Interrupted) {}
        finish(&to_close)
    })?;
    connection.run()?;
    finish(&view)
}

/// Exits with the view locked, so that nothing is served after the last record.
fn finish(view: &Mutex<View<Recorder>>) -> ! {
    let mut view = view.lock().unwrap_or_else(PoisonError::into_inner);
    view.close_all();
    let _ =
        view.observer.link.send(&Report::Done { dropped: view.observer.journal.dropped() }, None);
    process::exit(0)
}

struct Recorder {
    journal: Journal,
    /// By slot.
    skills: Vec<String>,
    supervisor: u32,
    rules: Rules,
    link: Arc<Link>,
    nudged: Option<Instant>,
}

impl Recorder {
    fn append(&mut self, record: &Record) {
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

//! The process that answers the kernel and journals each access. It runs in the home, and ends
//! when the file system is unmounted or its link to the supervisor closes. It may be killed at
//! any point: the next one starts from the [`Ledger`].

use std::os::fd::OwnedFd;
use std::sync::{Arc, mpsc};
use std::{io, process, thread};

use anyhow::{Context, Result};
use lockmount_accesslog::{Access, Journal, Rules, SessionId};
use lockmount_store::{Blobs, Core};
use nix::sys::signal::SigSet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::answer::Answerer;
use super::control::Recipe;
use super::ledger::Ledger;
use super::link::Link;
use super::recorder::Recorder;
use super::supervisor::home;
use super::{answer, drainer};
use crate::fuse::{Connection, Greeting, Shared};
use crate::sys;
use crate::view::{Contents, View};

pub const COMMAND: &str = "__serve";

#[derive(Serialize, Deserialize)]
pub(super) struct Orders {
    pub session: SessionId,
    pub rules: Rules,
    pub recipe: Recipe,
}

/// Sent with the FUSE connection, after the ledger and before the control socket.
#[derive(Serialize, Deserialize)]
pub(super) struct Takeover {
    /// How many the session had before this one.
    pub connections: u64,
    /// What the kernel said to an earlier server on it.
    pub greeting: Option<Greeting>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Ready(Greeting),
    /// The journal has grown.
    Recorded,
    /// Sent with a pidfd of the process.
    Running(Box<Access>),
    /// For the user.
    Fault(String),
    /// It has written its last record, and exits.
    Finished,
    /// Sent with the connection of whoever asks.
    Unmount {
        force: bool,
    },
}

/// `busy` is the core on which the supervisor does its own part of the start.
pub fn main(link: Link, busy: Option<Core>) -> Result<()> {
    SigSet::all().thread_block()?;
    // Or Ctrl-C would kill the server, and Ctrl-Z freeze it.
    nix::unistd::setsid()?;
    nix::sys::prctl::set_name(c"lockmount-serve")?;
    drop(sys::inherited());
    let link = Arc::new(link);
    serve(&link, busy)
        .inspect_err(|error| _ = link.send(&Report::Fault(format!("{error:#}")), None))
}

fn take<T: DeserializeOwned>(link: &Link) -> Result<(T, OwnedFd)> {
    link.receive()?.and_then(|(message, fd)| Some((message, fd?))).context("there are no orders")
}

fn serve(link: &Arc<Link>, busy: Option<Core>) -> Result<()> {
    let avoiding = busy.map(Core::avoid);
    let (answering, watching) = (Spare::thread()?, Spare::thread()?);
    let ledger = Ledger(take::<()>(link)?.1.into());
    let (layout, rest) = ledger.layout()?;
    let skills = layout.skills.iter().map(|skill| skill.served.name.to_string()).collect();
    // Built while the supervisor makes the journal and waits for the mount.
    let contents = Contents::from(layout);
    drop(avoiding);
    let (Takeover { connections, greeting }, device) = take(link)?;
    let control = take::<()>(link)?.1.into();
    let (Orders { session, rules, recipe }, changes) = ledger.rest(rest)?;
    let journal = Journal::join(home(), &session)?;
    let recorder = Recorder::new(session, journal, ledger, link.clone(), skills, rules);
    let mut view = View::new(contents, Blobs::in_home(home()), recorder);
    let stale = Vec::from_iter(changes.into_iter().map(|change| answer::apply(&mut view, change)));
    let view = Shared::new(view);
    let connection = Connection::new(view.clone(), device, connections, greeting)?;
    link.send(&Report::Ready(connection.greeting), None)?;
    // A supervisor that is stopped must not stop the reads.
    link.0.set_write_timeout(Some(drainer::BATCH))?;

    let (caches, resends) = (Some(connection.caches()), connection.greeting.resends());
    let answerer =
        Answerer { view: view.clone(), caches, recipe, supervisor: link.clone(), resends };
    answering.run(move || {
        // The last server may have died before the kernel heard of a change.
        stale.iter().for_each(|stale| answerer.forget(stale));
        loop {
            answerer.next(&control);
        }
    });
    let (watched, to_close) = (link.clone(), view.clone());
    watching.run(move || {
        while watched.receive::<()>().is_err_and(|e| e.kind() == io::ErrorKind::Interrupted) {}
        finish(&to_close, &watched)
    });
    connection.run()?;
    finish(&view, link)
}

/// A thread that is started before its work is known, while there is time to spare.
struct Spare(mpsc::Sender<Box<dyn FnOnce() + Send>>);

impl Spare {
    fn thread() -> io::Result<Self> {
        let (give, given) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        thread::Builder::new().spawn(move || given.recv().map(|work| work())).map(|_| Self(give))
    }

    fn run(self, work: impl FnOnce() + Send + 'static) {
        let _ = self.0.send(Box::new(work));
    }
}

/// Exits with the view locked, so that nothing is served after the last record.
fn finish(view: &Shared<Recorder>, link: &Link) -> ! {
    let mut view = view.lock();
    view.close_all();
    let _ = link.send(&Report::Finished, None);
    // The supervisor has the log to write, and nobody waits for this.
    thread::yield_now();
    process::exit(0)
}

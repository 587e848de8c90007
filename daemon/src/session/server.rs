//! The process that answers the kernel and journals each access. It runs in the home, and ends
//! when the file system is unmounted or its link to the supervisor closes.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::{io, process, thread};

use anyhow::{Context, Result};
use lockmount_accesslog::{Access, Journal, Rules, SessionId};
use lockmount_store::Blobs;
use serde::{Deserialize, Serialize};

use super::control::Recipe;
use super::link::Link;
use super::recorder::Recorder;
use super::supervisor::home;
use super::{answer, drainer};
use crate::fuse::{Connection, Shared};
use crate::view::{Layout, Update, View};

pub const COMMAND: &str = "__serve";

/// Sent with the FUSE connection. The control socket follows, with the [`Update`] to start from.
#[derive(Serialize, Deserialize)]
pub(super) struct Orders {
    pub session: SessionId,
    pub layout: Layout,
    pub rules: Rules,
    pub recipe: Recipe,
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
    /// Sent with the connection of whoever asks.
    Unmount {
        force: bool,
    },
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
    let (Orders { session, layout, rules, recipe }, device) =
        link.receive()?.context("there are no orders")?;
    let recorder = Recorder {
        journal: Journal::join(home(), &session)?,
        skills: layout.skills.iter().map(|skill| skill.served.name.to_string()).collect(),
        supervisor: std::os::unix::process::parent_id(),
        link: link.clone(),
        rules,
        nudged: None,
    };
    let view = Shared::new(View::new(layout, Blobs::in_home(home()), recorder));
    let (update, control) = link.receive::<Update>()?.context("there is no control socket")?;
    let control = control.context("there is no control socket")?.into();
    view.lock().apply(update);
    let connection = Connection::new(view.clone(), device.context("there is no mount")?)?;
    link.send(&Report::Ready, None)?;
    // A supervisor that is stopped must not stop the reads.
    link.0.set_write_timeout(Some(drainer::BATCH))?;

    let (to_change, caches, supervisor) = (view.clone(), connection.caches(), link.clone());
    thread::Builder::new()
        .spawn(move || answer::forever(&control, &to_change, &caches, &recipe, &supervisor))?;
    let (watched, to_close) = (link.clone(), view.clone());
    thread::Builder::new().spawn(move || {
        while watched.receive::<()>().is_err_and(|e| e.kind() == io::ErrorKind::Interrupted) {}
        finish(&to_close)
    })?;
    connection.run()?;
    finish(&view)
}

/// Exits with the view locked, so that nothing is served after the last record.
fn finish(view: &Shared<Recorder>) -> ! {
    let mut view = view.lock();
    view.close_all();
    let _ =
        view.observer.link.send(&Report::Done { dropped: view.observer.journal.dropped() }, None);
    process::exit(0)
}

//! The process that answers the kernel and journals each access.
//!
//! It runs in the home, and ends when the file system is unmounted or its socket to the supervisor
//! closes. It may be killed at any point: the next server starts from the [`Checkpoint`].

mod caller;
mod checkpoint;
mod excerpt;
mod outbox;
mod recorder;
mod responder;
mod resumed;

use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;
use std::{io, process, thread};

use lockmount_accesslog::{DerivationRules, Journal, SessionId};
use lockmount_sandbox::sys;
use lockmount_store::Blobs;
use nix::sys::signal::SigSet;
use serde::{Deserialize, Serialize};

pub(super) use self::checkpoint::Checkpoint;
pub(super) use self::outbox::{Event, Letter, Outbox};
pub use self::recorder::Recorder;
pub(super) use self::responder::{Responder, apply};
use super::control::Source;
use super::socket::Socket;
use crate::error::{Error, Result};
use crate::fs::fuse::{Connection, KernelInit};
use crate::fs::view::{SharedView, View};

/// What every server of a session must know.
#[derive(Serialize, Deserialize)]
pub(super) struct Config {
    pub session: SessionId,
    pub rules: DerivationRules,
    pub source: Source,
}

/// The first message to a server. It is followed by three descriptors: the FUSE connection, the
/// checkpoint and the control socket.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Handover {
    /// How many FUSE connections the session had before this one.
    pub earlier_connections: u64,
    /// What the kernel said to an earlier server on this connection.
    pub init: Option<KernelInit>,
}

/// The whole life of a server. It returns only if it cannot serve.
pub(super) fn main(supervisor: Socket) -> Result<()> {
    SigSet::all().thread_block()?;
    // In the terminal's session, Ctrl-C would kill the server and Ctrl-Z would freeze it.
    nix::unistd::setsid()?;
    nix::sys::prctl::set_name(c"lockmount-serve")?;
    drop(sys::take_all_inherited());
    super::helper::raise_descriptor_limit();
    let supervisor = Arc::new(supervisor);
    serve(&supervisor).inspect_err(|error| {
        let _ = supervisor.send(&Event::Fault(error.to_string()));
    })
}

fn serve(supervisor: &Arc<Socket>) -> Result<()> {
    // The working directory stays on the home even if the command renames a folder above it.
    let home = Path::new(".");
    let handover: Handover =
        supervisor.receive()?.ok_or_else(|| Error::failed("the supervisor has gone"))?;
    let device = supervisor.receive_descriptor()?;
    let checkpoint = Checkpoint::from(supervisor.receive_descriptor()?);
    let control = UnixListener::from(supervisor.receive_descriptor()?);

    let (layout, config, changes) = checkpoint.restore()?;
    let outbox = forward_events(supervisor.clone())?;
    let journal = Journal::join(home, &config.session)?;
    let recorder = Recorder::new(home, &config, &layout, journal, checkpoint, outbox.clone());
    let mut view = View::new(layout, Blobs::in_home(home), recorder);
    let stale: Vec<_> = changes.into_iter().map(|change| apply(&mut view, change)).collect();
    let view = SharedView::new(view);
    let connection =
        Connection::new(view.clone(), device, handover.earlier_connections, handover.init)?;
    outbox.deliver(Event::Ready(connection.init), None);

    let responder = Responder {
        view: view.clone(),
        caches: Some(connection.caches()),
        source: config.source,
        outbox: outbox.clone(),
    };
    thread::Builder::new().spawn(move || {
        // The last server may have died before the kernel heard of a change.
        for stale in &stale {
            responder.invalidate(stale);
        }
        loop {
            responder.answer_next(&control);
        }
    })?;
    finish_on_hang_up(supervisor.clone(), view.clone(), outbox.clone())?;
    connection.run()?;
    finish(&view, &outbox)
}

/// Starts the thread that sends events to the supervisor. It ends the process after the last one.
fn forward_events(supervisor: Arc<Socket>) -> io::Result<Outbox> {
    let (outbox, events) = Outbox::new();
    thread::Builder::new().spawn(move || {
        for (event, descriptor) in events {
            let _ = supervisor.send_with(&event, descriptor.as_ref().map(AsFd::as_fd));
            if let Event::Finished = event {
                process::exit(0);
            }
        }
    })?;
    Ok(outbox)
}

/// Starts the thread that waits for the supervisor to close its socket.
fn finish_on_hang_up(
    supervisor: Arc<Socket>,
    view: SharedView<Recorder>,
    outbox: Outbox,
) -> io::Result<()> {
    let was_interrupted = |error: io::Error| error.kind() == io::ErrorKind::Interrupted;
    let wait = move || {
        while supervisor.receive::<()>().is_err_and(was_interrupted) {}
        finish(&view, &outbox)
    };
    thread::Builder::new().spawn(wait).map(drop)
}

/// Ends the server with the view locked, so that nothing is served after the last record.
fn finish(view: &SharedView<Recorder>, outbox: &Outbox) -> ! {
    let mut view = view.lock();
    view.close_all();
    outbox.deliver(Event::Finished, None);
    loop {
        thread::park();
    }
}

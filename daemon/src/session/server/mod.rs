//! The process that answers the kernel and journals each access.
//!
//! It runs in the home, and ends when its file systems are unmounted or its socket to the supervisor
//! closes. It may be killed at any point: the next server starts from the [`Checkpoint`].

mod caller;
mod checkpoint;
mod excerpt;
mod outbox;
mod recorder;
mod responder;
mod resumed;
pub(super) mod router;

use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::{io, panic, process, thread};

use lockmount_accesslog::{DerivationRules, Journal, SessionId};
use lockmount_sandbox::sys;
use lockmount_store::Blobs;
use nix::sys::signal::SigSet;
use serde::{Deserialize, Serialize};

pub(super) use self::checkpoint::Checkpoint;
pub(super) use self::outbox::{Event, Letter, Outbox};
pub use self::recorder::Recorder;
pub(super) use self::responder::{Responder, apply, replay};
use super::control::Source;
use super::own::{self, PassedKind};
use super::socket::Socket;
use crate::error::{Error, Result};
use crate::fs::fuse::passthrough::{self, Graft};
use crate::fs::fuse::{Connection, KernelInit};
use crate::fs::passthrough::{Beneath, Passthrough};
use crate::fs::view::{SharedView, View};

/// The path of the home. The working directory stays on it even if the command renames a folder above.
pub(super) const HOME: &str = ".";

/// What every server of a session must know.
#[derive(Serialize, Deserialize)]
pub(super) struct Config {
    pub session: SessionId,
    pub rules: DerivationRules,
    pub source: Source,
    /// The id of the process that started the session.
    pub launcher: u32,
    pub own: own::Setup,
    /// Where the hook expects the router, if that ranks by prompts.
    pub router: Option<router::Address>,
}

/// The first message to a server. It is followed by descriptors: the checkpoint, the control socket,
/// the view's FUSE connection, and for each folder that is passed through, its connection and the
/// real folder.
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
    // If only the thread of one folder ended, that folder's readers would wait for ever.
    panic::set_hook(Box::new(|panic| {
        tracing::debug!(%panic);
        process::abort();
    }));
    drop(sys::take_all_inherited());
    super::helper::raise_descriptor_limit();
    let supervisor = Arc::new(supervisor);
    serve(&supervisor).inspect_err(|error| {
        let _ = supervisor.send(&Event::Fault(error.to_string()));
    })
}

fn serve(supervisor: &Arc<Socket>) -> Result<()> {
    let home = Path::new(HOME);
    let handover: Handover =
        supervisor.receive()?.ok_or_else(|| Error::failed("the supervisor has gone"))?;
    let checkpoint = Checkpoint::from(supervisor.receive_descriptor()?);
    let control = UnixListener::from(supervisor.receive_descriptor()?);
    let device = supervisor.receive_descriptor()?;

    let (layout, config, changes) = checkpoint.restore()?;
    let outbox = forward_events(supervisor.clone())?;
    let journal = Journal::join(home, &config.session)?;
    let mut recorder = Recorder::new(home, &config, &layout, journal, checkpoint, outbox.clone());
    let (invalidations, to_invalidate) = mpsc::channel();
    recorder.invalidations = Some(invalidations);
    let mut view = View::new(layout, Blobs::in_home(home), recorder);
    // The last server may have died before the kernel heard of a change.
    for stale in replay(&mut view, changes) {
        view.observer.invalidate_later(stale);
    }
    if let Some(routed) = config.source.router.as_ref().filter(|routed| !routed.chosen.is_empty()) {
        router::record_task(&mut view, &routed.chosen);
    }
    let view = SharedView::new(view);
    let connection =
        Connection::new(view.clone(), device, handover.earlier_connections, handover.init)?;
    let folders_mounted = pass_through(supervisor, &config, handover, &view)?;
    // The router listens before any hook can run. A failure that it reported this early would end
    // the session, so it starts afterwards.
    let listening = config.router.as_ref().map(|address| (address.router, address.listen()));
    outbox.deliver(Event::Ready(connection.init), None);
    if let Some((terms, listener)) = listening {
        router::start(terms, listener, &view);
    }

    let caches = connection.caches();
    thread::Builder::new().spawn(move || {
        for stale in to_invalidate {
            caches.forget(&stale);
        }
    })?;
    if config.own.passed.iter().any(|passed| passed.kind == PassedKind::Own) {
        own::watch(view.clone())?;
    }
    let responder = Responder {
        view: view.clone(),
        caches: Some(connection.caches()),
        source: config.source,
        outbox: outbox.clone(),
    };
    drop(config.own);
    thread::Builder::new().spawn(move || {
        loop {
            responder.answer_next(&control);
        }
    })?;
    finish_on_hang_up(supervisor.clone(), view.clone(), outbox.clone())?;
    connection.run()?;
    // The user's folders must go on working even if the view's temporary folder was removed.
    let _ = folders_mounted.recv();
    finish(&view, &outbox)
}

/// Serves each passed-through folder on a thread of its own. The channel that is returned closes
/// once all of them are unmounted.
fn pass_through(
    supervisor: &Socket,
    config: &Config,
    handover: Handover,
    view: &SharedView<Recorder>,
) -> Result<Receiver<()>> {
    let (mounted, all_mounted) = mpsc::channel();
    let policies = config.own.policies(&config.source.harness, view);
    for (policy, number) in policies.into_iter().zip(0..) {
        let device = supervisor.receive_descriptor()?;
        let beneath = Arc::new(Beneath(supervisor.receive_descriptor()?));
        let options = passthrough::Options {
            request_prefix: request_prefix(number, handover),
            known_init: handover.init,
            view: Some(Graft::new(view.clone())),
        };
        let mounted = mounted.clone();
        let folder = Passthrough::new(beneath, policy).avoiding(Path::new(HOME))?;
        passthrough::serve(folder, device, options, || drop(mounted))?;
    }
    Ok(all_mounted)
}

/// Returns the high bits of the ids of one folder's requests, which keep them apart from those of
/// the view, of other folders and of earlier connections. The folders past the 63rd record nothing.
fn request_prefix(folder: u64, handover: Handover) -> u64 {
    (folder % 63 + 1) << 56 | handover.earlier_connections << 48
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

//! A session with no mount. Its view is read in this process, and it is recorded, revoked and
//! refreshed like any other.

use std::collections::BTreeMap;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Receiver;
use std::thread::{self, JoinHandle};

use lockmount_accesslog::{End, Hook, Journal, Record, SessionId, Start, Time};
use lockmount_lockfile::catalog::Folders;
use lockmount_store::Blobs;
use nix::sys::socket::{Shutdown, shutdown};

use super::commits::Commits;
use super::control::{ControlSocket, Request, Source};
use super::drainer::Drainer;
use super::plan::{Plan, StoreHold};
use super::server::{self, Checkpoint, Event, Letter, Outbox, Recorder, Responder};
use super::{Exit, Report, own};
use crate::error::Result;
use crate::fs::view::{Layout, SharedView, Update, View};
use crate::home::Context;
use crate::notice::Notices;

/// A running session whose reader is this process.
pub struct Direct {
    /// The session's view.
    pub view: SharedView<Recorder>,
    home: PathBuf,
    id: SessionId,
    notices: Notices,
    journal: Journal,
    commits: Commits,
    control: Arc<ControlSocket>,
    is_over: Arc<AtomicBool>,
    responding: JoinHandle<()>,
    draining: JoinHandle<Drainer>,
}

/// What a session with no mount begins with.
pub(super) struct Opening<'a> {
    pub layout: Layout,
    /// Where the reader finds the skills.
    pub folders: &'a Folders,
    /// The journal's first record.
    pub start: Start,
    pub own: own::Setup,
}

impl Direct {
    /// Starts the session of a plan. `folder` is where its reader is told that the skills are.
    pub fn start(
        cx: &Context,
        plan: &Plan,
        hold: StoreHold,
        labels: &BTreeMap<String, String>,
        folder: &str,
    ) -> Result<Self> {
        let folders = Folders { own: folder.into(), extra: None };
        // The reader says what it does, as a hook would.
        let start = Start { hook: Hook::Silent, ..plan.start_record(labels, &folders) };
        let layout = plan.layout(&folders);
        let opening = Opening { layout, folders: &folders, start, own: Default::default() };
        let session = Self::open(cx, plan, hold, opening)?;
        session.view.lock().record_start();
        Ok(session)
    }

    /// Begins the journal, and answers the control socket from then on.
    pub(super) fn open(
        cx: &Context,
        plan: &Plan,
        hold: StoreHold,
        opening: Opening,
    ) -> Result<Self> {
        let Opening { layout, folders, start, own } = opening;
        let home = cx.home.path();
        let journal = Journal::begin(home, &start)?;
        let commits = Commits::watch(&start);
        let control = Arc::new(ControlSocket::listen(home, &plan.id)?);

        let config = server::Config {
            session: plan.id.clone(),
            rules: start.rules.clone(),
            source: Source::of(plan, folders),
            launcher: std::process::id(),
            own,
            router: None,
        };
        let (outbox, events) = Outbox::new();
        let joined = Journal::join(home, &plan.id)?;
        let recorder =
            Recorder::new(home, &config, &layout, joined, Checkpoint::new()?, outbox.clone());
        let mut view = View::new(layout, Blobs::in_home(home), recorder);
        // A decision that was made before the socket was there has not reached this session.
        server::replay(&mut view, vec![Request::Update(Update::Revoke(hold.revoked_since(plan)?))]);
        let view = SharedView::new(view);

        let is_over = Arc::new(AtomicBool::new(false));
        let responder =
            Responder { view: view.clone(), caches: None, source: config.source, outbox };
        let responding = respond(responder, control.clone(), is_over.clone())?;
        let draining = drain(Drainer::start(home, home, start)?, events, cx.notices.clone())?;
        let id = plan.id.clone();
        let notices = cx.notices.clone();
        let home = home.to_owned();
        Ok(Self {
            view,
            home,
            id,
            notices,
            journal,
            commits,
            control,
            is_over,
            responding,
            draining,
        })
    }

    /// Ends the session, and reports on it.
    ///
    /// A session that was not used is forgotten instead, so that its skills do not count as offered.
    pub fn finish(self, was_used: bool) -> Option<Report> {
        self.finish_with(was_used, None)
    }

    /// Does the same for a session whose command has ended with `exit`.
    pub(super) fn finish_with(mut self, was_used: bool, exit: Option<Exit>) -> Option<Report> {
        self.is_over.store(true, Ordering::SeqCst);
        let _ = shutdown(self.control.listener.as_raw_fd(), Shutdown::Both);
        let _ = self.responding.join();
        let dropped = self.view.lock().observer.checkpoint.dropped();
        let end = End {
            time: Time::now(),
            exit_code: exit.map(Exit::shell_code),
            dropped,
            restarts: 0,
            abnormal: false,
        };
        if was_used {
            self.commits.record(&mut self.journal, &self.notices);
        }
        self.journal.close(&if was_used { Record::End(end.clone()) } else { Record::Cancel });
        let log = self.draining.join().ok()?.finish();
        was_used
            .then(|| Report { exit, ..Report::new(&self.home, self.id, &end, log, &self.notices) })
    }
}

/// Starts the thread that answers the control socket.
fn respond(
    responder: Responder,
    control: Arc<ControlSocket>,
    is_over: Arc<AtomicBool>,
) -> Result<JoinHandle<()>> {
    Ok(thread::Builder::new().spawn(move || {
        while !is_over.load(Ordering::SeqCst) {
            responder.answer_next(&control.listener);
        }
        responder.outbox.deliver(Event::Finished, None);
    })?)
}

/// Starts the thread that takes the recorder's events. It gives the drainer back at the end.
fn drain(
    drainer: Drainer,
    events: Receiver<Letter>,
    notices: Notices,
) -> Result<JoinHandle<Drainer>> {
    Ok(thread::Builder::new().spawn(move || {
        for (event, _) in events {
            match event {
                Event::Finished => break,
                Event::Fault(message) => notices.error(message),
                _ => drainer.wake(),
            }
        }
        drainer
    })?)
}

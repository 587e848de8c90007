//! A session with no mount. Its view is read in this process, and it is recorded, revoked and
//! refreshed like any other.

use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use lockmount_accesslog::{End, Hook, Journal, Record, SessionId, Time};
use lockmount_lockfile::catalog::Folders;
use lockmount_store::Blobs;
use nix::sys::socket::{Shutdown, shutdown};

use super::Session;
use super::answer::{self, Answerer};
use super::control::{Control, Request};
use super::drainer::Drainer;
use super::ledger::Ledger;
use super::link::Link;
use super::recorder::Recorder;
use super::server::Report;
use super::supervisor::Ended;
use crate::fuse::Shared;
use crate::terminal;
use crate::view::{Update, View};

pub struct Direct {
    pub id: SessionId,
    pub view: Shared<Recorder>,
    journal: Journal,
    control: Arc<Control>,
    is_over: Arc<AtomicBool>,
    answering: JoinHandle<()>,
    hearing: JoinHandle<Drainer>,
}

impl Direct {
    /// `folder` is what a client is told that the skills are in.
    pub fn start(session: &Session, folder: &str) -> Result<Self> {
        let (home, id, folders) =
            (session.home.path(), &session.id, Folders { own: folder.into(), extra: None });
        let (layout, start) =
            (session.layout(&folders), session.start_record(false, Hook::Silent, &folders));
        let journal = session.begin_journal(home, &start)?;
        let control =
            Arc::new(Control::listen(home, id).context("cannot make its control socket")?);
        let (link, reports) =
            Link::pair().map(|(ours, theirs)| (Arc::new(ours), Link(theirs.into())))?;
        let names = layout.skills.iter().map(|skill| skill.served.name.to_string()).collect();
        let recorder = Recorder::new(
            id.clone(),
            Journal::join(home, id)?,
            Ledger::new()?,
            link.clone(),
            names,
            start.rules.clone(),
        );
        let mut view = View::new(layout, Blobs::in_home(home), recorder);
        view.greet();
        // A decision made before the socket was there has not reached this session.
        answer::apply(&mut view, Request::Update(Update::Revoke(session.withdrawn()?)));
        session.release_store();

        let (view, is_over, drainer) =
            (Shared::new(view), Arc::new(AtomicBool::new(false)), Drainer::spawn(home)?);
        drainer.begin(home, start);
        let answerer = Answerer {
            view: view.clone(),
            caches: None,
            recipe: session.recipe(&folders),
            supervisor: link,
            resends: false,
        };
        let (socket, is_done) = (control.clone(), is_over.clone());
        let answering = thread::Builder::new().spawn(move || {
            while !is_done.load(Ordering::SeqCst) {
                answerer.next(&socket.listener);
            }
            answerer.supervisor.hang_up();
        })?;
        let hearing = thread::Builder::new().spawn(move || {
            while let Ok(Some((report, _))) = reports.receive() {
                match report {
                    Report::Fault(message) => terminal::error(message),
                    _ => drainer.nudge(),
                }
            }
            drainer
        })?;
        Ok(Self { id: id.clone(), view, journal, control, is_over, answering, hearing })
    }

    /// One that was not `used` is forgotten, so that its skills do not count as offered.
    pub fn finish(self, used: bool) -> Option<Ended> {
        let Self { id: session, view, journal, control, is_over, answering, hearing } = self;
        is_over.store(true, Ordering::SeqCst);
        let _ = shutdown(control.listener.as_raw_fd(), Shutdown::Both);
        let _ = answering.join();
        let dropped = view.lock().observer.ledger.dropped();
        let end = End { time: Time::now(), exit_code: None, dropped, restarts: 0, abnormal: false };
        journal.close(&if used { Record::End(end) } else { Record::Cancel });
        let log = hearing.join().ok()?.finish();
        used.then_some(Ended { session, abnormal: false, dropped, log })
    }
}

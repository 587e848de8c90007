//! Moves a running session's journal to the database, on a thread of its own, so that a slow or
//! locked log holds up nothing.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use lockmount_accesslog::{Log, Result, Start};
use lockmount_store::Core;

use super::signals;

/// How long records gather before they are drained together.
pub const BATCH: Duration = Duration::from_millis(300);

pub struct Drainer {
    begin: Sender<(PathBuf, Start)>,
    nudges: SyncSender<()>,
    thread: JoinHandle<Result<Log>>,
}

impl Drainer {
    /// It opens the log, and then waits for [`Self::begin`].
    pub fn spawn(home: &Path) -> std::io::Result<Self> {
        let (home, busy) = (home.to_owned(), Core::current());
        let ((begin, begun), (nudges, nudged)) = (mpsc::channel(), mpsc::sync_channel(1));
        let thread = signals::spawn_deaf(move || {
            let avoiding = busy.avoid();
            let log = Log::open(&home);
            drop(avoiding);
            let Ok((home, start)): Result<(PathBuf, _), _> = begun.recv() else { return log };
            work(log.map(|log| log.reached_by(&home)), &home, start, &nudged)
        })?;
        Ok(Self { begin, nudges, thread })
    }

    /// For a session whose journal is there. `home` is a path that stays good while it runs.
    pub fn begin(&self, home: &Path, start: Start) {
        let _ = self.begin.send((home.to_owned(), start));
    }

    /// Says that there are new records.
    pub fn nudge(&self) {
        let _ = self.nudges.try_send(());
    }

    /// Drains a last time.
    pub fn finish(self) -> Result<Log> {
        drop((self.begin, self.nudges));
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn work(mut log: Result<Log>, home: &Path, start: Start, nudged: &Receiver<()>) -> Result<Log> {
    let session = &start.session.clone();
    // A drain makes up for a failure here.
    drop(log.as_mut().map(|log| log.if_free(|log| log.register(&start))));
    drop(start);
    let (mut pause, mut is_due) = (BATCH, true);
    while (is_due || nudged.recv().is_ok()) && sleep(pause, nudged) {
        let started = Instant::now();
        log = log.or_else(|_| Log::open(home));
        let drained = log.as_mut().ok().and_then(|log| log.if_free(|log| log.drain(session)).ok());
        is_due = drained.is_none_or(|drained| drained.unsettled);
        // A long session takes long to derive, and must leave the log to the others in between.
        pause = BATCH.max(started.elapsed() * 10);
    }
    let mut log = log.or_else(|_| Log::open(home))?;
    log.drain(session)?;
    Ok(log)
}

/// False if the session ends meanwhile.
fn sleep(pause: Duration, nudged: &Receiver<()>) -> bool {
    let until = Instant::now() + pause;
    loop {
        if let Err(why) = nudged.recv_timeout(until.saturating_duration_since(Instant::now())) {
            return why == RecvTimeoutError::Timeout;
        }
    }
}

//! Where a session's records go first.
//!
//! ```text
//! sessions/ID.journal    `lockmount-journal 1` and spaces, then one JSON record a line; the first is `start`
//! ```
//!
//! A record is one `write` in append mode, so several processes can share the file and a record
//! outlives `kill -9`. A record's id is its session and its line number. The session's owner holds
//! an `flock` on the file for as long as it lives: an unlocked journal without an `end` is an
//! orphan. The file gets its name only once it is locked and has its `start`. The spaces are room that a
//! full disk cannot take: for the count of lost records, and for the last record.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::error::io_at;
use crate::{Error, Log, Record, Result, SessionId, Start};

const MAGIC: &str = "lockmount-journal";
const FORMAT: u32 = 1;
const RESERVE: usize = 200;
const FOLDER: &str = "sessions";
const SUFFIX: &str = ".journal";

pub(crate) fn path(home: &Path, session: &SessionId) -> PathBuf {
    home.join(FOLDER).join(format!("{session}{SUFFIX}"))
}

/// The sessions that have a journal: running ones, and ones that are not yet drained.
pub(crate) fn sessions(home: &Path) -> Vec<SessionId> {
    let entries = fs::read_dir(home.join(FOLDER)).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.strip_suffix(SUFFIX)?.parse().ok())
        .collect()
}

/// [`Record::Start`], without owning it.
#[derive(serde::Serialize)]
#[serde(rename_all = "snake_case")]
enum First<'a> {
    Start(&'a Start),
}

/// The writing end. It never fails and never waits, so it cannot take a mount down.
pub struct Journal {
    file: File,
    line: Vec<u8>,
    /// Whether the last write was cut short, so that the next record needs a line of its own.
    torn: bool,
}

impl Journal {
    /// Begins a session and owns it until dropped. Its id must be new to this home.
    pub fn begin(home: &Path, start: &Start) -> Result<Self> {
        let (session, folder) = (start.session.clone(), home.join(FOLDER));
        let path = path(home, &session);
        let created = (|| {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            let mut file = tempfile::Builder::new().append(true).tempfile_in(&folder)?;
            file.as_file().lock()?;
            let mut head = format!("{MAGIC} {FORMAT} {:RESERVE$}\n", "").into_bytes();
            serde_json::to_writer(&mut head, &First::Start(start))?;
            head.push(b'\n');
            file.write_all(&head)?;
            // A journal is removed only after its session is in the log, so whichever way a rival
            // is going, one of these two checks meets it.
            match path.exists() || Log::knows(home, &session) {
                true => Err(io::ErrorKind::AlreadyExists.into()),
                false => file.persist_noclobber(&path).map_err(|lost| lost.error),
            }
        })();
        match created {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                Err(Error::SessionIdUsed(session))
            }
            file => file.map(Self::new).map_err(io_at(&path)),
        }
    }

    /// Appends to a session that another process owns.
    pub fn join(home: &Path, session: &SessionId) -> Result<Self> {
        let path = path(home, session);
        File::options().append(true).open(&path).map(Self::new).map_err(io_at(&path))
    }

    fn new(file: File) -> Self {
        Self { file, line: Vec::new(), torn: false }
    }

    /// False if the record is lost without a trace.
    pub fn append(&mut self, record: &Record) -> bool {
        self.line.clear();
        self.line.extend(self.torn.then_some(b'\n'));
        serde_json::to_writer(&mut self.line, record).expect("records have only string keys");
        self.line.push(b'\n');
        // The reader counts a piece that was written.
        self.file.write(&self.line).map(|written| self.torn = written < self.line.len()).is_ok()
    }

    /// Writes the owner's last record, and gives the journal up.
    pub fn close(mut self, last: &Record) {
        // Another writer may have left a line unfinished.
        self.torn = true;
        if !self.append(last) || self.torn {
            self.reserve(last);
        }
    }

    /// Puts a record in the place of the last one reserved. It is read once the owner has gone.
    pub fn reserve(&self, record: &Record) {
        let line = format!("{:RESERVE$.RESERVE$}", serde_json::json!(record).to_string());
        // The first descriptor can only append.
        let again =
            File::options().write(true).open(format!("/proc/self/fd/{}", self.file.as_raw_fd()));
        let at = format!("{MAGIC} {FORMAT} ").len() as u64;
        let _ = again.and_then(|file| file.write_all_at(line.as_bytes(), at));
    }
}

/// The reading end.
pub(crate) struct Reader {
    lines: BufReader<File>,
    /// Left as bytes, since only the first drain needs it.
    first: Vec<u8>,
    /// The last record, if there was no room for it at the end.
    reserved: Option<Record>,
    /// Whether the owner had gone before anything was read, so that no record can follow.
    pub is_final: bool,
    /// The bytes read so far: whole lines only.
    pub offset: u64,
}

impl Reader {
    /// None if the journal has been drained and removed.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file.map_err(io_at(path))?,
        };
        let is_final = match file.try_lock_shared() {
            Ok(()) => true,
            Err(TryLockError::WouldBlock) => false,
            Err(TryLockError::Error(error)) => return Err(io_at(path)(error)),
        };
        let mut lines = BufReader::new(file);
        let (mut header, mut first) = (Vec::new(), Vec::new());
        let offset = lines
            .read_until(b'\n', &mut header)
            .and_then(|n| Ok(n + lines.read_until(b'\n', &mut first)?));
        let offset = offset.map_err(io_at(path))? as u64;
        let bad = || set_aside(path, is_final);
        let header = String::from_utf8_lossy(&header);
        let rest = header.strip_prefix(MAGIC).ok_or_else(bad)?.trim();
        let (found, reserved) = rest.split_once(' ').unwrap_or((rest, ""));
        let (found, reserved): (u32, _) =
            (found.parse().map_err(|_| bad())?, serde_json::from_str(reserved).ok());
        if found > FORMAT {
            let what = path.display().to_string();
            return Err(Error::NewerFormat { what, found, known: FORMAT });
        }
        Ok(Some(Self { lines, first, reserved, is_final, offset }))
    }

    pub fn start(&self, path: &Path) -> Result<Box<Start>> {
        match serde_json::from_slice(&self.first) {
            Ok(Record::Start(start)) => Ok(start),
            _ => Err(set_aside(path, self.is_final)),
        }
    }

    pub fn remove_if_final(&self, path: &Path) {
        if self.is_final {
            // A journal that stays is only drained again, to no effect.
            let _ = fs::remove_file(path);
        }
    }

    pub fn seek(&mut self, offset: u64) -> io::Result<()> {
        self.offset = self.lines.seek(SeekFrom::Start(offset.max(self.offset)))?;
        Ok(())
    }

    /// The next whole line, which is `Some(None)` if it is damaged.
    pub fn next(&mut self) -> io::Result<Option<Option<Record>>> {
        let mut line = Vec::new();
        while line.trim_ascii().is_empty() {
            line.clear();
            self.lines.read_until(b'\n', &mut line)?;
            // A last line without its end is still being written, unless the writer is dead.
            if line.is_empty() || !(line.ends_with(b"\n") || self.is_final) {
                return Ok(self.reserved.take().filter(|_| self.is_final).map(Some));
            }
            self.offset += line.len() as u64;
        }
        Ok(Some(serde_json::from_slice(&line).ok()))
    }
}

/// For a journal as a loss of power can leave it. Out of the way, it is reported only once.
fn set_aside(path: &Path, is_final: bool) -> Error {
    let aside = path.with_extension("damaged");
    let is_moved = is_final && fs::rename(path, &aside).is_ok();
    Error::BadJournal(if is_moved { aside } else { path.to_owned() })
}

//! What a harness tells only to its own transcript, a file of JSON lines. It is read a piece at a
//! time, for names alone.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{self, Path};

use lockmount_accesslog::{SignalKind, Time};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::rule::{Rule, field};
use super::{Config, Message, parse};

const MAX_LATE_BYTES: u64 = 32 << 20;
const MAX_LATE_MESSAGES: usize = 1000;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Transcript {
    /// The fields of a payload that hold a transcript's path.
    files: Vec<String>,
    /// The field of a line that holds its time, in RFC 3339.
    time: String,
    /// Only a line with one of these in it is parsed.
    containing: Vec<String>,
    pub rules: Vec<Rule>,
}

impl Transcript {
    pub(super) fn catch_up(&self, payload: &Value, config: &Config) -> Vec<Message> {
        let paths = self.files.iter().filter_map(|name| field(payload, name).as_str());
        paths.flat_map(|path| self.read(Path::new(path), config).unwrap_or_default()).collect()
    }

    fn read(&self, path: &Path, config: &Config) -> io::Result<Vec<Message>> {
        let name = note_of(path)?;
        fs::create_dir_all(&config.notes)?;
        let note = open_note(&config.notes.join(name))?;
        // Hooks run side by side, and each line is for one of them.
        note.lock()?;
        note.write_all_at(&[path::absolute(path)?.as_os_str().as_bytes(), b"\0"].concat(), 8)?;
        self.advance(&note, path, u64::MAX, config)
    }

    /// What has come since the last hook, in each transcript that a hook has read.
    pub(super) fn rest(&self, config: &Config) -> Vec<Message> {
        // The command could write these notes, so none may make this wait or grow.
        let rest = |entry: fs::DirEntry| {
            let (note, mut text) = (open_note(&entry.path()).ok()?, [0; 4096]);
            note.try_lock().ok().and_then(|()| note.read_at(&mut text, 8).ok())?;
            let path = Path::new(OsStr::from_bytes(text.split(|byte| *byte == 0).next()?));
            note_of(path).ok().filter(|name| entry.file_name() == **name)?;
            self.advance(&note, path, MAX_LATE_BYTES, config).ok()
        };
        let notes = fs::read_dir(&config.notes).into_iter().flatten().flatten();
        notes.filter_map(rest).flatten().take(MAX_LATE_MESSAGES).collect()
    }

    fn advance(
        &self,
        note: &File,
        path: &Path,
        most_bytes: u64,
        config: &Config,
    ) -> io::Result<Vec<Message>> {
        let mut offset = [0; 8];
        note.read_at(&mut offset, 0)?;
        let mut offset = u64::from_le_bytes(offset);

        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(offset))?;
        let mut lines = BufReader::new(file.take(most_bytes));
        let (mut line, mut messages) = (Vec::new(), Vec::new());
        while lines.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            offset += line.len() as u64;
            messages.extend(self.messages(&line, config).into_iter().flatten());
            line.clear();
        }
        note.write_all_at(&offset.to_le_bytes(), 0)?;
        Ok(messages)
    }

    fn messages(&self, line: &[u8], config: &Config) -> Option<Vec<Message>> {
        let line = str::from_utf8(line).ok()?;
        self.containing.iter().find(|word| line.contains(*word))?;
        let line = parse(line)?;
        let time: jiff::Timestamp = field(&line, &self.time).as_str()?.parse().ok()?;
        // A resumed conversation brings the lines of earlier sessions.
        let time = Some(Time(time.as_microsecond())).filter(|time| *time >= config.started)?;
        let messages = self.rules.iter().flat_map(|rule| rule.apply(&line, &config.known));
        // A model's malformed call is in the transcript too, and is no sign of a changed harness.
        let messages = messages.filter(|message| message.signal.kind != SignalKind::Garbled);
        Some(messages.map(|message| Message { time: Some(time), ..message }).collect())
    }
}

/// The name of a transcript's note, which holds how far it has been read, and then its path.
fn note_of(transcript: &Path) -> io::Result<String> {
    let found = fs::metadata(transcript)?;
    let name = found.is_file().then(|| format!("{}-{}", found.dev(), found.ino()));
    name.ok_or(io::ErrorKind::InvalidInput.into())
}

fn open_note(path: &Path) -> io::Result<File> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .custom_flags(flags)
        .open(path)
}

//! What a harness tells only to its own transcript, a file of JSON lines. It is read a piece at a
//! time, for names alone.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use lockmount_accesslog::{SignalKind, Time};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::rule::{Rule, field};
use super::{Config, parse};
use crate::view::Message;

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
        let found = fs::metadata(path)?;
        if !found.is_file() {
            return Ok(Vec::new());
        }
        fs::create_dir_all(&config.notes)?;
        let note = config.notes.join(format!("{}-{}", found.dev(), found.ino()));
        let note =
            File::options().read(true).write(true).create(true).truncate(false).open(note)?;
        // Hooks run side by side, and each line is for one of them.
        note.lock()?;
        let mut offset = [0; 8];
        note.read_at(&mut offset, 0)?;
        let mut offset = u64::from_le_bytes(offset);

        let mut lines = BufReader::new(File::open(path)?);
        lines.seek(SeekFrom::Start(offset))?;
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

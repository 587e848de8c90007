//! Reads a harness's transcript, a file of JSON lines, for the events that it sends to no hook.
//!
//! Each hook reads the lines that are new since the last one, and keeps only names. How far a
//! transcript has been read is in a bookmark, a file in the hook's notes folder:
//!
//! ```text
//! notes/DEVICE-INODE    the offset (8 bytes, little-endian), the transcript's path, a zero byte,
//!                       the hash of its conversation (in decimal, or nothing), a zero byte
//! ```
//!
//! A reader holds an exclusive lock on the bookmark, so that each line is reported once even though
//! hooks run side by side. The harness waits for its hook, so a hook reads only for a moment and
//! leaves the rest to the next. What is still unread when the harness ends is read then.
//!
//! A harness may name a transcript before it creates it, and Copilot can create it after its last
//! hook. The hook then leaves a placeholder: a bookmark that is named after the transcript's folder.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{self, Path, PathBuf};
use std::time::{Duration, Instant};

use lockmount_accesslog::{Signal, SignalKind, Time};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::rule::{Rule, field, hash_id};
use super::standing::Found;
use super::{Config, MAX_JSON_BYTES, Message, parse};
use crate::harness::folders::Folder;

/// How long one hook reads one transcript.
const HOOK_READING_TIME: Duration = Duration::from_millis(500);

/// The most messages that one hook takes from one transcript, so that it has time to send them.
const MAX_HOOK_MESSAGES: usize = 500;

/// How long all transcripts together are read after the harness has ended.
const LATE_READING_TIME: Duration = Duration::from_secs(30);

/// The most messages that all transcripts together give after the harness has ended.
const MAX_LATE_MESSAGES: usize = 50_000;

/// How much more reading may be done.
struct Allowance {
    deadline: Instant,
    messages: usize,
}

impl Allowance {
    fn new(time: Duration, messages: usize) -> Self {
        Self { deadline: Instant::now() + time, messages }
    }

    fn is_spent(&self) -> bool {
        self.messages == 0 || Instant::now() >= self.deadline
    }
}

/// The `hook.transcript` section of a profile.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Transcript {
    /// The fields of a payload that hold a transcript's path.
    files: Vec<String>,
    /// Where a conversation's transcript is, if few payloads say so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    by_conversation: Option<Location>,
    /// The field of a line that holds its time, in RFC 3339.
    time: String,
    /// Texts of which a line must contain one. Other lines are not parsed, which saves time.
    containing: Vec<String>,
    /// Texts that come straight before the id of the conversation which a line was copied from, up to
    /// its closing quote. The last such id that is not the transcript's own names a fork's parent.
    #[serde(default)]
    forked_from: Vec<String>,
    /// The rules that turn a line into messages.
    pub rules: Vec<Rule>,
}

/// The place of transcripts that are at `FOLDER/ID/FILE`, by their conversations' ids.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Location {
    /// It is written as a user folder is.
    folder: String,
    file: String,
}

impl Location {
    /// Returns the path of the transcript of a payload's conversation.
    fn path_for(&self, payload: &Value, config: &Config) -> Option<PathBuf> {
        let id = field(payload, config.hook.conversation.as_deref()?).as_str()?;
        let folder = Folder::try_from(self.folder.clone()).ok()?.path().ok()??;
        Some(folder.join(Path::new(id).file_name()?).join(&self.file))
    }
}

impl Transcript {
    /// Returns the messages for the new lines of each transcript that `payload` names.
    pub(super) fn catch_up(&self, payload: &Value, config: &Config) -> Vec<Message> {
        let named = self.files.iter().filter_map(|name| field(payload, name).as_str());
        let usual = self.by_conversation.as_ref().and_then(|place| place.path_for(payload, config));
        let paths = named.map(PathBuf::from).chain(usual);
        let conversation = config.conversation_of(payload);
        let sources = paths.map(|path| Source { path, conversation });
        sources.flat_map(|source| self.read_new(&source, config).unwrap_or_default()).collect()
    }

    fn read_new(&self, source: &Source, config: &Config) -> io::Result<Vec<Message>> {
        let is_placeholder = !source.path.try_exists()?;
        let name = if is_placeholder {
            Bookmark::placeholder_name_for(&source.path)?
        } else {
            Bookmark::name_for(&source.path)?
        };
        fs::create_dir_all(&config.notes)?;
        let bookmark = Bookmark::open(&config.notes.join(name))?;
        bookmark.file.lock()?;
        bookmark.set_source(source)?;
        if is_placeholder {
            return Ok(Vec::new());
        }
        let mut allowance = Allowance::new(HOOK_READING_TIME, MAX_HOOK_MESSAGES);
        self.advance(&bookmark, source, &mut allowance, config)
    }

    /// Returns the messages for the new lines of every transcript that a payload has named.
    ///
    /// This runs outside the session, whose command could have written anything to the notes
    /// folder. So no file there may make it wait, or read without a limit. If it reaches a limit, the
    /// last message says that the hook's account is not whole.
    pub(super) fn read_remaining(&self, config: &Config) -> Vec<Message> {
        let mut allowance = Allowance::new(LATE_READING_TIME, MAX_LATE_MESSAGES);
        let remaining = |entry: fs::DirEntry| {
            let source = Bookmark::open(&entry.path()).ok()?.source()?;
            let name = Bookmark::name_for(&source.path).ok()?;
            let is_awaited = !source.path.is_symlink()
                && entry.file_name() == *Bookmark::placeholder_name_for(&source.path).ok()?;
            if entry.file_name() != *name && !is_awaited {
                return None;
            }
            // A placeholder leads to the transcript's own bookmark, so no line is read twice.
            let bookmark = Bookmark::open(&config.notes.join(name)).ok()?;
            bookmark.file.try_lock().ok()?;
            self.advance(&bookmark, &source, &mut allowance, config).ok()
        };
        let entries = fs::read_dir(&config.notes).into_iter().flatten().flatten();
        let mut messages: Vec<_> = entries.filter_map(remaining).flatten().collect();
        if allowance.is_spent() {
            messages.push(Message { time: Some(Time::now()), ..SignalKind::Garbled.into() });
        }
        messages
    }

    /// Reads the whole lines after `bookmark`, and moves it past them. A last line that is still
    /// being written is left for the next reader, and one that is too long is passed over.
    fn advance(
        &self,
        bookmark: &Bookmark,
        source: &Source,
        allowance: &mut Allowance,
        config: &Config,
    ) -> io::Result<Vec<Message>> {
        let mut offset = bookmark.offset()?;
        let mut file = File::open(&source.path)?;
        file.seek(SeekFrom::Start(offset))?;
        let mut lines = BufReader::new(file);
        let mut line = Vec::new();
        let mut messages = Vec::new();
        let mut parent = None;
        let mut standing = Found::default();
        while !allowance.is_spent() {
            line.clear();
            let length = lines.by_ref().take(MAX_JSON_BYTES).read_until(b'\n', &mut line)? as u64;
            if !line.ends_with(b"\n") && length < MAX_JSON_BYTES {
                break;
            }
            offset += length;
            // The pieces of a line that is too long are no JSON, and so give no message.
            let Ok(text) = str::from_utf8(&line) else { continue };
            parent = self.parent_in(text, source).or(parent);
            let mut found = self.messages(text, config).unwrap_or_default();
            found.retain(|message| standing.is_news(message));
            allowance.messages = allowance.messages.saturating_sub(found.len());
            messages.extend(found);
        }
        if parent.is_some() {
            let signal = Signal { call: parent, ..SignalKind::Forked.into() };
            messages.push(Message { signal, time: Some(Time::now()), ..SignalKind::Forked.into() });
        }
        bookmark.set_offset(offset)?;
        for message in &mut messages {
            message.signal.conversation = source.conversation;
        }
        Ok(messages)
    }

    /// Returns the hash of the other conversation that a line was copied from, if it names one.
    fn parent_in(&self, line: &str, source: &Source) -> Option<u32> {
        let after_marker = self.forked_from.iter().find_map(|marker| line.split_once(marker))?.1;
        let (id, _) = after_marker.split_once('"')?;
        hash_id(id).filter(|hash| Some(*hash) != source.conversation)
    }

    /// Returns the messages for one line, or `None` if the line is of no interest.
    fn messages(&self, line: &str, config: &Config) -> Option<Vec<Message>> {
        if !self.containing.iter().any(|word| line.contains(word)) {
            return None;
        }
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

/// A transcript that a payload has named.
struct Source {
    path: PathBuf,
    /// The hash of that payload's conversation. A transcript's own lines need not name it.
    conversation: Option<u32>,
}

/// The file that says how far one transcript has been read.
struct Bookmark {
    file: File,
}

impl Bookmark {
    /// Where in the file the transcript's path starts.
    const PATH_START: u64 = 8;

    /// Returns the name of a transcript's bookmark. Fails unless the transcript is a regular file.
    fn name_for(transcript: &Path) -> io::Result<String> {
        let metadata = fs::metadata(transcript)?;
        if !metadata.is_file() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        Ok(format!("{}-{}", metadata.dev(), metadata.ino()))
    }

    /// Returns the name of the placeholder for a transcript that does not exist yet.
    fn placeholder_name_for(transcript: &Path) -> io::Result<String> {
        let (Some(folder), Some(name)) = (transcript.parent(), transcript.file_name()) else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        let metadata = fs::metadata(folder)?;
        Ok(format!("{}-{}-{}", metadata.dev(), metadata.ino(), name.display()))
    }

    /// Opens or creates a bookmark. It follows no link, and does not wait for a pipe.
    fn open(path: &Path) -> io::Result<Self> {
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(path)?;
        Ok(Self { file })
    }

    fn offset(&self) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.file.read_at(&mut bytes, 0)?;
        Ok(u64::from_le_bytes(bytes))
    }

    fn set_offset(&self, offset: u64) -> io::Result<()> {
        self.file.write_all_at(&offset.to_le_bytes(), 0)
    }

    fn source(&self) -> Option<Source> {
        let mut bytes = [0; 2 * libc::PATH_MAX as usize];
        self.file.read_at(&mut bytes, Self::PATH_START).ok()?;
        let mut parts = bytes.split(|byte| *byte == 0);
        let path = OsStr::from_bytes(parts.next()?).into();
        let conversation = parts.next().and_then(|hash| str::from_utf8(hash).ok()?.parse().ok());
        Some(Source { path, conversation })
    }

    fn set_source(&self, source: &Source) -> io::Result<()> {
        let path = path::absolute(&source.path)?;
        let hash = source.conversation.map(|hash| hash.to_string()).unwrap_or_default();
        let bytes = [path.as_os_str().as_bytes(), b"\0", hash.as_bytes(), b"\0"].concat();
        self.file.write_all_at(&bytes, Self::PATH_START)
    }
}

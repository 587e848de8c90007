//! A profile's rules, which turn a harness's payload into messages that hold only names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use lockmount_accesslog::{Shown, Signal, SignalKind, Trigger};
use lockmount_skill::Digest;
use percent_encoding::percent_decode_str;
use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::shell::Command;
use super::{Known, Message};
use crate::error::{Result, ResultExt};

/// The name of a field in a payload: its keys and indices, joined with dots.
type Field = String;

/// The codes with which a shell says that it could not start a program at all.
const NOT_STARTED: [u8; 2] = [126, 127];

/// A rule that selects payloads, and says which message each of them gives.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// The kind of message to send.
    send: SignalKind,
    /// A field that holds a list. The rest of the rule then applies to each of its items.
    each: Option<Field>,
    /// Fields that must have these values. Null stands for a field that is not there.
    #[serde(default)]
    when: BTreeMap<Field, Value>,
    /// Fields that must match these regular expressions. If an expression has a group called
    /// `skill` or `file`, each of its matches gives a message.
    #[serde(default, rename = "match")]
    matches: BTreeMap<Field, String>,
    /// Fields of which none may match its regular expression. A field may be absent, or a number.
    #[serde(default)]
    unless: BTreeMap<Field, String>,
    /// Fields of which none may hold the path of a file that exists.
    #[serde(default)]
    unless_exists: Vec<Field>,
    /// The field that holds the skill's name.
    skill: Option<Field>,
    /// The field that holds the path of a file, which names the skill that the file belongs to.
    file: Option<Field>,
    /// The field that holds a shell command, which names the file. For `ran` that is the script
    /// which the command consists of, and for `piped` each `SKILL.md` that it prints into a pipe.
    command: Option<Field>,
    /// The fields that may hold the folder in which that command started. The first with text counts.
    #[serde(default)]
    folder: Vec<Field>,
    /// Where the command's exit code is. Without a code, the rule gives nothing.
    exit: Option<Exit>,
    /// The field that holds the text which the model got. Only its size is sent.
    output: Option<Field>,
    /// Where a read says how many lines it is limited to.
    lines: Option<Lines>,
    /// The field that holds the id of the tool call or the conversation. Only its hash is sent.
    call: Option<Field>,
    /// The field that names the skill which caused this load. Without it, the rule gives nothing.
    parent: Option<Field>,
    /// The field that holds a model's id. Without a valid id, the rule gives nothing.
    model: Option<Field>,
    /// Who asked for the skill, if the payload shows that.
    trigger: Option<Trigger>,
    /// Which skills the rule is limited to.
    only: Option<Only>,
    /// Whether the message is read from the text of a command or a prompt, and so may be wrong.
    #[serde(default)]
    inferred: bool,
}

/// Where a payload has a command's exit code.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum Exit {
    /// Every payload that the rule selects has this code.
    Always(u8),
    /// This field holds it as a number.
    Field(Field),
    /// The first group of `pattern` finds it in the text of `field`.
    InText { field: Field, pattern: String },
}

/// Where a payload says how many lines a read is limited to.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum Lines {
    /// This field holds their number.
    Count(Field),
    /// These fields hold the numbers of the first line, which may be absent, and of the last.
    Range { first: Field, last: Field },
}

impl Exit {
    fn code_in(&self, item: &Value) -> Option<u8> {
        match self {
            Self::Always(code) => Some(*code),
            Self::Field(name) => field(item, name).as_u64()?.try_into().ok(),
            Self::InText { field: name, pattern } => {
                let found = Regex::new(pattern).ok()?.captures(field(item, name).as_str()?)?;
                found.get(1)?.as_str().parse().ok()
            }
        }
    }
}

impl Lines {
    fn count_in(&self, item: &Value) -> Option<u32> {
        let count = match self {
            // Some tools take a limit of zero for no limit.
            Self::Count(name) => field(item, name).as_u64().filter(|count| *count > 0)?,
            Self::Range { first, last } => {
                let before = field(item, first).as_u64().unwrap_or(1).saturating_sub(1);
                field(item, last).as_u64()?.checked_sub(before)?
            }
        };
        count.try_into().ok()
    }
}

/// A class of skills that a rule is limited to.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Only {
    /// The skills that lockmount has found, in the lock or outside it.
    Known,
    /// The skills whose reads the mount does not see.
    Unmounted,
}

/// What one message is about, as the payload words it. If it has both, the file only decides
/// between skills that share the name.
struct Subject<'a> {
    skill: Option<&'a str>,
    file: Option<&'a str>,
}

/// Returns a field of `value`, or null if there is no such field.
pub fn field<'a>(value: &'a Value, name: &str) -> &'a Value {
    value.pointer(&format!("/{}", name.replace('.', "/"))).unwrap_or(&Value::Null)
}

/// Returns the text in a field of `item`, if the rule names such a field and it holds text.
fn text<'a>(item: &'a Value, name: Option<&str>) -> Option<&'a str> {
    field(item, name?).as_str()
}

/// Returns the hash that is sent in place of the id of a tool call or a conversation.
pub fn hash_id(id: &str) -> Option<u32> {
    Digest::of(id.as_bytes()).as_bytes().first_chunk().copied().map(u32::from_le_bytes)
}

impl Rule {
    /// Fails if one of the rule's regular expressions is invalid.
    pub fn check(&self) -> Result<()> {
        let of_exit = match &self.exit {
            Some(Exit::InText { pattern, .. }) => Some(pattern),
            Some(Exit::Always(_) | Exit::Field(_)) | None => None,
        };
        for pattern in self.matches.values().chain(self.unless.values()).chain(of_exit) {
            Regex::new(pattern).with_context(|| format!("the profile's pattern `{pattern}`"))?;
        }
        Ok(())
    }

    /// Returns whether this rule says that a person's turn begins.
    pub fn sends_turn(&self) -> bool {
        self.send == SignalKind::Turn
    }

    /// Returns the messages that this rule gives for a payload, or for a line of a transcript.
    pub fn apply(&self, payload: &Value, known: &Known) -> Vec<Message> {
        let items = match &self.each {
            Some(list) => field(payload, list).as_array().map_or(&[][..], Vec::as_slice),
            None => std::slice::from_ref(payload),
        };
        items.iter().filter_map(|item| self.messages(item, known)).flatten().collect()
    }

    /// Returns the messages for one item, or `None` if the rule does not select it.
    fn messages(&self, item: &Value, known: &Known) -> Option<Vec<Message>> {
        if !self.when.iter().all(|(name, value)| field(item, name) == value) {
            return None;
        }
        // Most commands name no skill's file, and their output may be long to search.
        let files = self.files_of_command(item, known);
        if (self.command.is_some() && files.is_empty()) || self.is_excepted(item) {
            return None;
        }
        let mut subjects = self.captured(item)?;
        subjects.extend(files.iter().map(|file| Subject { skill: None, file: file.to_str() }));
        if subjects.is_empty() {
            let skill = text(item, self.skill.as_deref());
            let file = text(item, self.file.as_deref());
            let expects_subject = self.skill.is_some() || self.file.is_some();
            if expects_subject && skill.is_none() && file.is_none() {
                return Some(vec![SignalKind::Garbled.into()]);
            }
            subjects.push(Subject { skill, file });
        }
        let template = self.template(item, known)?;
        let messages = subjects.iter().filter_map(|subject| subject.message(&template, known));
        Some(messages.filter(|message| self.may_send(message, known)).collect())
    }

    /// Returns whether a field of `item` matches one of the rule's exceptions.
    fn is_excepted(&self, item: &Value) -> bool {
        let matches = |(name, pattern): (&Field, &String)| {
            let is_match = |text: &str| Regex::new(pattern).is_ok_and(|regex| regex.is_match(text));
            match field(item, name) {
                Value::String(text) => is_match(text),
                Value::Number(number) => is_match(&number.to_string()),
                _ => false,
            }
        };
        let exists =
            |name: &Field| field(item, name).as_str().is_some_and(|path| Path::new(path).exists());
        self.unless.iter().any(matches) || self.unless_exists.iter().any(exists)
    }

    /// Lists the files of skills that the rule's command names.
    fn files_of_command(&self, item: &Value, known: &Known) -> Vec<PathBuf> {
        let Some(command) = text(item, self.command.as_deref()) else { return Vec::new() };
        let folder = self.folder.iter().find_map(|name| field(item, name).as_str()).unwrap_or(".");
        let folder = match folder.strip_prefix("file://") {
            Some(path) => percent_decode_str(path).decode_utf8_lossy(),
            None => folder.into(),
        };
        let command = Command::new(command, Path::new(&*folder));
        let mut files = if self.send == SignalKind::Ran {
            Vec::from_iter(command.script())
        } else {
            command.piped_files()
        };
        files.retain(|file| {
            let message = file.to_str().and_then(|file| known.locate(file, self.send.into()));
            message.is_some_and(|message| !message.outside)
        });
        files
    }

    /// Returns how much of a file the model got, if the payload shows that.
    fn shown(&self, item: &Value) -> Option<Shown> {
        if let Some(output) = text(item, self.output.as_deref()) {
            let lines = output.lines().count().try_into().ok()?;
            return Some(Shown { lines, bytes: Some(output.len().try_into().ok()?) });
        }
        Some(Shown { lines: self.lines.as_ref()?.count_in(item)?, bytes: None })
    }

    /// Returns what the named groups of the rule's expressions capture, or `None` if one of the
    /// expressions does not match.
    fn captured<'a>(&self, item: &'a Value) -> Option<Vec<Subject<'a>>> {
        let mut subjects = Vec::new();
        for (name, pattern) in &self.matches {
            let text = field(item, name).as_str()?;
            let pattern = Regex::new(pattern).ok().filter(|pattern| pattern.is_match(text))?;
            if pattern.capture_names().flatten().next().is_none() {
                continue;
            }
            for groups in pattern.captures_iter(text) {
                let group = |name| groups.name(name).map(|group| group.as_str());
                subjects.push(Subject { skill: group("skill"), file: group("file") });
            }
        }
        Some(subjects)
    }

    /// Returns what all the messages for `item` share, or `None` if it lacks the rule's parent,
    /// its exit code or its model.
    fn template(&self, item: &Value, known: &Known) -> Option<Message> {
        let parent = match &self.parent {
            Some(name) => Some(known.without_prefix(field(item, name).as_str()?).to_owned()),
            None => None,
        };
        let exit_code = match &self.exit {
            Some(exit) => Some(exit.code_in(item).filter(|code| !NOT_STARTED.contains(code))?),
            None => None,
        };
        let model = match &self.model {
            Some(name) => Some(field(item, name).as_str()?.to_owned().try_into().ok()?),
            None => None,
        };
        let signal = Signal {
            kind: self.send,
            trigger: self.trigger,
            call: text(item, self.call.as_deref()).and_then(hash_id),
            conversation: None,
            inferred: self.inferred,
            shown: self.shown(item),
            exit_code,
            model,
        };
        Some(Message { signal, parent, ..self.send.into() })
    }

    /// Returns whether a message holds nothing but names, and is of a skill that the rule is for.
    fn may_send(&self, message: &Message, known: &Known) -> bool {
        if !message.skill.iter().chain(&message.parent).all(|name| Message::is_name(name)) {
            return false;
        }
        let skill = message.skill.as_deref();
        match self.only {
            Some(Only::Known) => skill.is_none_or(|name| known.names.contains(name)),
            Some(Only::Unmounted) => known.is_unmounted(message),
            None => true,
        }
    }
}

impl Subject<'_> {
    /// Completes `template` with this subject. Returns `None` for a file of no skill.
    fn message(&self, template: &Message, known: &Known) -> Option<Message> {
        let locate = |file| known.locate(file, template.clone());
        let Some(name) = self.skill else {
            return self.file.map_or_else(|| Some(template.clone()), locate);
        };
        let is_contested = known.contested.contains(name);
        self.file.filter(|_| is_contested).and_then(locate).or_else(|| {
            let skill = Some(known.without_prefix(name).to_owned());
            Some(Message { skill, outside: is_contested, ..template.clone() })
        })
    }
}

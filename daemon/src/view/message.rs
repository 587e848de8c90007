//! A hook speaks by looking up a name in the `signals` folder. So a signal is in order with the
//! accesses around it, has a known caller, and reaches wherever the mount does. Anything in the
//! session can send one, so none is taken for more than a claim about names.

use std::ffi::OsStr;

use lockmount_accesslog::{Access, Op, Signal, SignalKind, Time};
use lockmount_store::skill::SKILL_FILE;
use serde::{Deserialize, Serialize};

use super::{Observer, View};

const MOST_NAME_CHARS: usize = 129;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub signal: Signal,
    pub skill: Option<String>,
    /// Within the skill.
    pub path: Option<String>,
    /// Whether the skill is not the lock's, whatever its name.
    pub outside: bool,
    /// The skill that the harness says was at work.
    pub parent: Option<String>,
    /// When it happened, if not just now.
    pub time: Option<Time>,
}

impl From<SignalKind> for Message {
    fn from(kind: SignalKind) -> Self {
        Self {
            signal: kind.into(),
            skill: None,
            path: None,
            outside: false,
            parent: None,
            time: None,
        }
    }
}

impl Message {
    pub fn file_name(&self) -> String {
        serde_json::to_string(self).unwrap_or_default().replace('/', "\\u002f")
    }

    /// A model can put any text where a name belongs, and text is never recorded.
    pub fn is_name(text: &str) -> bool {
        (1..=MOST_NAME_CHARS).contains(&text.chars().count())
            && text.split(' ').count() <= 3
            && text.chars().all(|c| c.is_alphanumeric() || "-_:. ".contains(c))
    }
}

impl<O: Observer> View<O> {
    pub(super) fn hear(&mut self, name: &OsStr) -> Option<Access> {
        self.understand(serde_json::from_slice(name.as_encoded_bytes()).ok()?)
    }

    pub fn understand(&mut self, message: Message) -> Option<Access> {
        let time = message.time.unwrap_or_default();
        let signal = Some(message.signal);
        let access = Access { op: Op::Signal, time, signal, ..Access::default() };
        let Some(skill) = message.skill else { return Some(access) };
        // A harness blames the last skill for all that follows it. That is a cause only if the
        // one names the other.
        if !Message::is_name(&skill) || message.parent.is_some_and(|it| !self.names(&it, &skill)) {
            return None;
        }
        let slot = self.slot_called(&skill.to_lowercase()).filter(|_| !message.outside);
        let is_file = |slot: usize, path: &str| match self.slots[slot].folder {
            Some(folder) => {
                self.tree.below(folder, path).is_some_and(|node| !node.attributes.is_folder)
            }
            None => true,
        };
        match (slot, message.path) {
            (None, None) => Some(Access { name: Some(skill), ..access }),
            (Some(slot), path) if path.as_ref().is_none_or(|path| is_file(slot, path)) => {
                Some(Access { slot: Some(slot), path, ..access })
            }
            _ => None,
        }
    }

    /// The latest, since a harness may hold on to a skill that the lock has lost.
    fn slot_called(&self, name: &str) -> Option<usize> {
        self.slots.iter().rposition(|slot| slot.name.as_str() == name)
    }

    fn names(&mut self, parent: &str, skill: &str) -> bool {
        let folder = self.slot_called(parent).and_then(|slot| self.slots[slot].folder);
        let Some(node) = folder.and_then(|it| self.tree.below(it, SKILL_FILE)) else {
            return false;
        };
        let bytes = self.peek(node.attributes.inode).ok();
        let is_apart = |c: char| !c.is_alphanumeric() && c != '-';
        let text = String::from_utf8_lossy(bytes.as_deref().unwrap_or_default());
        parent != skill && text.split(is_apart).any(|word| Some(word) == skill.rsplit(':').next())
    }
}

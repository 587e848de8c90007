//! Turns a hook's messages into accesses, and drops those that name nothing of the session's.

use std::ffi::OsStr;

use lockmount_accesslog::{Access, Op};
use lockmount_skill::SKILL_FILE;

use super::{Observer, View};
use crate::harness::hook::Message;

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

//! Turns a hook's messages into accesses, and drops those that name nothing of the session's.

use std::ffi::OsStr;

use lockmount_accesslog::{Access, Op};
use lockmount_skill::SKILL_FILE;

use super::{Observer, View};
use crate::harness::hook::Message;

impl<O: Observer> View<O> {
    /// Converts a name that was looked up in the signals folder to an access.
    pub(super) fn decode_signal(&mut self, name: &OsStr) -> Option<Access> {
        self.understand(serde_json::from_slice(name.as_encoded_bytes()).ok()?)
    }

    /// Converts a hook's message to an access, or returns `None` if it must not be recorded.
    ///
    /// Anything in the session can send a message, so its names are checked against the view.
    pub fn understand(&mut self, message: Message) -> Option<Access> {
        let time = message.time.unwrap_or_default();
        let signal = Some(message.signal);
        let access = Access { op: Op::Signal, time, signal, ..Access::default() };
        let Some(skill) = message.skill else { return Some(access) };
        // A harness names the last loaded skill as the parent of all that follows. That skill is
        // the cause only if its text mentions this one.
        if !Message::is_name(&skill)
            || message.parent.is_some_and(|parent| !self.mentions(&parent, &skill))
        {
            return None;
        }
        let slot = self.latest_slot(&skill.to_lowercase()).filter(|_| !message.outside);
        let is_file = |slot: usize, path: &str| self.may_have_file(slot, path);
        match (slot, message.path) {
            (None, None) => Some(Access { name: Some(skill), ..access }),
            (Some(slot), path) if path.as_ref().is_none_or(|path| is_file(slot, path)) => {
                Some(Access { slot: Some(slot), path, ..access })
            }
            _ => None,
        }
    }

    /// Returns the last slot with this name. It need not be current, since a harness may hold on to
    /// a skill that the lock has lost.
    fn latest_slot(&self, name: &str) -> Option<usize> {
        self.slots.iter().rposition(|slot| slot.name.as_str() == name)
    }

    /// Returns whether a skill has a file at `path`. The files of a repository's skill are not in
    /// the view, so any path passes.
    fn may_have_file(&self, slot: usize, path: &str) -> bool {
        let Some(folder) = self.slots[slot].folder else { return true };
        self.tree.descendant(folder, path).is_some_and(|node| !node.attributes.is_folder)
    }

    /// Returns whether the `SKILL.md` of `parent` has the name of another skill as a word.
    fn mentions(&mut self, parent: &str, skill: &str) -> bool {
        let folder = self.latest_slot(parent).and_then(|slot| self.slots[slot].folder);
        let Some(node) = folder.and_then(|folder| self.tree.descendant(folder, SKILL_FILE)) else {
            return false;
        };
        let bytes = self.read_unrecorded(node.attributes.inode).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let mut words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '-');
        // A harness may put a prefix and a colon before a name.
        let bare_name = skill.rsplit(':').next();
        parent != skill && words.any(|word| Some(word) == bare_name)
    }
}

//! The two ways in which a running session's skills change: a revocation and a refresh.

use std::collections::BTreeSet;

use lockmount_accesslog::{Access, Cause, Op};
use lockmount_lockfile::router::Card;
use lockmount_lockfile::{Content, ServedFile};
use lockmount_skill::{Digest, SkillName, State};
use serde::{Deserialize, Serialize};

use super::files::MAX_COUNTED_BYTES;
use super::tree::{Body, Inode, Place, Tree};
use super::{Asker, DESCRIPTIONS_FILE, LOCK_FILE, Observer, Offered, View};
use crate::harness::hook::Status;

/// A change to a running session's skills.
#[derive(Clone, Serialize, Deserialize)]
pub enum Update {
    /// Takes these versions away, with their extensions. Each comes with its new state.
    Revoke(Vec<(Digest, State)>),
    /// Notes that the model has read this revoked version, and must be told of the revocation.
    Recall(Digest),
    /// Moves to a refreshed lock. Open files and listings keep what they had.
    Swap {
        /// The slots of the skills that the lock has lost.
        removed: Vec<usize>,
        /// The skills that it has gained, each of which gets a new slot.
        added: Vec<Offered>,
        /// The text of the new lock.
        lock: String,
    },
}

/// One skill that the session has or had. Accesses name it by its index among the slots.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Slot {
    /// The name that the skill is served under.
    pub name: SkillName,
    /// Its version.
    pub digest: Digest,
    /// Its [`Offered::terms`].
    pub terms: Digest,
    /// Whether the session still has it: it has been neither swapped out nor revoked.
    pub is_current: bool,
    /// Whether it has been revoked, so that even its open files are refused.
    pub is_revoked: bool,
    /// Its folder, or `None` for a skill that stays in its own folder, outside the view.
    pub folder: Option<Inode>,
    /// The folder of skills that it is in.
    #[serde(skip)]
    root: Inode,
    /// The skill that it extends.
    #[serde(skip)]
    pub extends: Option<SkillName>,
    /// Its [`Offered::card`].
    #[serde(skip)]
    pub card: Option<Card>,
    /// Its part of the preloaded text, until it is revoked.
    #[serde(skip)]
    pub preload: Option<String>,
    /// Whether this server has seen its `SKILL.md` opened.
    #[serde(skip)]
    pub(super) was_read: bool,
    /// Whether the model must be told of its revocation.
    pub is_recalled: bool,
}

impl Slot {
    /// Adds a skill to the tree, and returns the slot that belongs at `index`.
    pub(super) fn add(tree: &mut Tree, index: usize, skill: Offered) -> Self {
        let Offered { served, terms, extends, preload, card } = skill;
        Self {
            name: served.name.clone(),
            digest: served.digest,
            terms,
            is_current: true,
            is_revoked: false,
            root: tree.root_of(&served),
            folder: tree.add_skill(index, served, terms),
            extends,
            preload,
            card,
            was_read: false,
            is_recalled: false,
        }
    }
}

/// What the kernel may have cached, and must forget after an update.
#[derive(Default)]
pub struct Stale {
    /// The names that have come, gone or changed, each with its folder.
    pub entries: Vec<(Inode, String)>,
    /// The files and folders whose attributes or content must be asked for again.
    pub inodes: Vec<Inode>,
}

impl<O: Observer> View<O> {
    /// Returns each skill that the session has or had.
    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    /// Applies an update, and returns what the kernel must forget.
    pub fn apply(&mut self, update: Update) -> Stale {
        let roots = self.tree.skill_roots();
        let before: Vec<_> = roots.map(|root| (root, self.tree.children(root).to_vec())).collect();
        let mut stale = Stale::default();
        match update {
            Update::Revoke(versions) => self.revoke_versions(&versions, &mut stale),
            Update::Recall(digest) => self.recall(digest),
            Update::Swap { removed, added, lock } => self.swap(&removed, added, lock, &mut stale),
        }
        self.renew_descriptions(&mut stale);
        for (root, children) in before {
            if children != self.tree.children(root) {
                self.past_listings.entry(root).or_default().push(children);
                self.tree.touch(root);
            }
        }
        let changed: BTreeSet<_> = stale.entries.iter().map(|(folder, _)| *folder).collect();
        stale.inodes.extend(changed);
        stale
    }

    /// Returns how the session's skills stand, as the hook reads it from the status file.
    pub fn status(&self) -> Status {
        let name = |slot: &Slot| slot.name.to_string();
        let current = || self.slots.iter().filter(|slot| slot.is_current);
        // Once the harness has read a later version, that name no longer stands for revoked text.
        let is_replaced = |old: &Slot| current().any(|new| new.name == old.name && new.was_read);
        let refused = self.slots.iter().filter(|slot| slot.is_revoked && !is_replaced(slot));
        let recalled = self.slots.iter().enumerate().filter(|(_, slot)| slot.is_recalled);
        let mut status = Status {
            names: current().map(name).collect(),
            refused: refused.map(name).collect(),
            recalled: recalled.map(|(index, slot)| (index, name(slot))).collect(),
            ..Status::default()
        };
        self.observer.complete_status(&mut status);
        status
    }

    /// Notes that a skill's `SKILL.md` has been opened.
    pub fn mark_read(&mut self, slot: usize) {
        if let Some(slot) = self.slots.get_mut(slot) {
            slot.was_read = true;
        }
    }

    fn swap(&mut self, removed: &[usize], added: Vec<Offered>, lock: String, stale: &mut Stale) {
        for slot in removed {
            self.remove(*slot, stale);
        }
        for skill in added {
            let slot = Slot::add(&mut self.tree, self.slots.len(), skill);
            if slot.folder.is_some() {
                stale.entries.push((slot.root, slot.name.to_string()));
            }
            self.slots.push(slot);
        }
        self.replace_file(self.tree.beside, ServedFile::text(LOCK_FILE, lock), stale);
    }

    fn recall(&mut self, digest: Digest) {
        for slot in &mut self.slots {
            if slot.is_revoked && slot.digest == digest {
                slot.is_recalled = true;
            }
        }
    }

    /// Revokes every slot of these versions. A slot that was swapped out may still have open files.
    fn revoke_versions(&mut self, versions: &[(Digest, State)], stale: &mut Stale) {
        for index in 0..self.slots.len() {
            let slot = &self.slots[index];
            if !slot.is_revoked
                && let Some((_, state)) = versions.iter().find(|(digest, _)| *digest == slot.digest)
            {
                self.revoke(index, *state, stale);
            }
        }
    }

    fn revoke(&mut self, slot: usize, state: State, stale: &mut Stale) {
        if self.slots[slot].is_current {
            self.remove(slot, stale);
            // An extension is served only with its base.
            while let Some(extension) = self.current_extension_of(slot) {
                self.revoke(extension, state, stale);
            }
        }
        self.slots[slot].is_revoked = true;
        stale.inodes.extend(self.cached_inodes(slot));
        if let Some(text) = self.slots[slot].preload.take() {
            self.remove_preloaded_text(&text, stale);
        }
        if let Some(card) = self.slots[slot].card.take() {
            self.remove_preloaded_text(&card.line(), stale);
        }
        let cause = Some(Cause::NewState(state).into());
        self.observer.access(
            Access { op: Op::Revoke, slot: Some(slot), cause, ..Access::default() },
            Asker { thread: 0, request: Access::OWN_IDS + slot as u64 },
        );
    }

    /// Takes a skill's name out of its folder. Its nodes stay, for the files that are open.
    fn remove(&mut self, slot: usize, stale: &mut Stale) {
        if let Some(slot) = self.slots.get_mut(slot).filter(|slot| slot.is_current) {
            slot.is_current = false;
            if slot.folder.is_some() {
                self.tree.set_child(slot.root, slot.name.as_str(), None);
                stale.entries.push((slot.root, slot.name.to_string()));
            }
            if self.tree.remove_second_folder(slot.name.as_str()) {
                stale.entries.push((self.tree.skills, slot.name.to_string()));
            }
        }
    }

    fn current_extension_of(&self, base: usize) -> Option<usize> {
        let base = &self.slots[base].name;
        self.slots.iter().position(|slot| slot.is_current && slot.extends.as_ref() == Some(base))
    }

    /// Returns the parts of a skill that the kernel could go on reading from its page cache: its
    /// folders and its large files.
    fn cached_inodes(&self, slot: usize) -> impl Iterator<Item = Inode> {
        let nodes = self.tree.nodes().iter().filter(move |node| node.place.slot() == Some(slot));
        let cached = nodes
            .filter(|node| node.attributes.is_folder || node.attributes.size > MAX_COUNTED_BYTES);
        cached.map(|node| node.attributes.inode)
    }

    /// Cuts a revoked skill's text out of the harness's set-up files, since some harnesses read
    /// their preloaded text again for each request.
    fn remove_preloaded_text(&mut self, revoked: &str, stale: &mut Stale) {
        let mut replacements = Vec::new();
        for folder in self.tree.nodes().iter().filter(|node| node.place == Place::Unrecorded) {
            let folder = folder.attributes.inode;
            for (name, inode) in self.tree.children(folder) {
                if let Some(file) = self.tree.get(*inode)
                    && let Body::File(Content::Text(text)) = &file.body
                    && text.contains(revoked)
                {
                    replacements.push((folder, ServedFile::text(name, text.replace(revoked, ""))));
                }
            }
        }
        for (folder, file) in replacements {
            self.replace_file(folder, file, stale);
        }
    }

    /// Brings the file of descriptions up to date with the slots, if the view has that file.
    fn renew_descriptions(&mut self, stale: &mut Stale) {
        let beside = self.tree.beside;
        let Some(file) = self.tree.child(beside, DESCRIPTIONS_FILE.as_ref()) else { return };
        let current = self.slots.iter().filter(|slot| slot.is_current);
        let text: String = current.filter_map(|slot| slot.card.as_ref()).map(Card::line).collect();
        if !matches!(&file.body, Body::File(Content::Text(old)) if *old == text) {
            self.replace_file(beside, ServedFile::text(DESCRIPTIONS_FILE, text), stale);
        }
    }

    fn replace_file(&mut self, folder: Inode, file: ServedFile, stale: &mut Stale) {
        stale.entries.push((folder, file.path.clone()));
        self.tree.replace_file(folder, file);
    }
}

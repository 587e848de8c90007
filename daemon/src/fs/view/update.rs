//! The two ways in which a running session's skills change: a revocation and a refresh.

use std::collections::BTreeSet;

use lockmount_accesslog::{Access, Op};
use lockmount_lockfile::{Content, ServedFile};
use lockmount_skill::{Digest, SkillName, State};
use serde::{Deserialize, Serialize};

use super::files::MAX_COUNTED_BYTES;
use super::tree::{Body, Inode, LOCK_FILE, Offered, Place, Tree};
use super::{Asker, Observer, View};
use crate::harness::hook::Status;

#[derive(Clone, Serialize, Deserialize)]
pub enum Update {
    Revoke(Vec<(Digest, State)>),
    /// The model has read this revoked version, and is to be told.
    Recall(Digest),
    Swap {
        removed: Vec<usize>,
        added: Vec<Offered>,
        lock: String,
    },
}

/// One skill that the session has or had. Accesses name it by its place in the list.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Slot {
    pub name: SkillName,
    pub digest: Digest,
    pub terms: Digest,
    /// Whether it is in the lock as that is now.
    pub is_current: bool,
    pub is_revoked: bool,
    /// None for a skill of the repository.
    pub folder: Option<Inode>,
    #[serde(skip)]
    root: Inode,
    #[serde(skip)]
    extends: Option<SkillName>,
    #[serde(skip)]
    pub preload: Option<String>,
    #[serde(skip)]
    pub(super) was_read: bool,
    pub is_recalled: bool,
}

impl Slot {
    pub(super) fn add(tree: &mut Tree, at: usize, skill: Offered) -> Self {
        let Offered { served, terms, extends, preload } = skill;
        Self {
            name: served.name.clone(),
            digest: served.digest,
            terms,
            is_current: true,
            is_revoked: false,
            root: tree.root_of(&served),
            folder: tree.add_skill(at, served, terms),
            extends,
            preload,
            was_read: false,
            is_recalled: false,
        }
    }
}

/// What the kernel has cached and must forget.
#[derive(Default)]
pub struct Stale {
    pub entries: Vec<(Inode, String)>,
    pub inodes: Vec<Inode>,
}

impl<O: Observer> View<O> {
    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    pub fn apply(&mut self, update: Update) -> Stale {
        let mut stale = Stale::default();
        let before = Vec::from_iter(
            self.tree.roots().into_iter().map(|root| (root, self.tree.entries(root))),
        );
        match update {
            Update::Revoke(versions) => {
                for slot in 0..self.slots.len() {
                    let Slot { digest, is_revoked, .. } = self.slots[slot];
                    if let Some((_, state)) =
                        versions.iter().find(|it| it.0 == digest && !is_revoked)
                    {
                        self.revoke(slot, *state, &mut stale);
                    }
                }
            }
            Update::Recall(digest) => {
                self.slots
                    .iter_mut()
                    .for_each(|it| it.is_recalled |= it.is_revoked && it.digest == digest);
            }
            Update::Swap { removed, added, lock } => {
                removed.into_iter().for_each(|slot| self.remove(slot, &mut stale));
                stale.entries.extend(
                    added
                        .iter()
                        .map(|it| (self.tree.root_of(&it.served), it.served.name.to_string())),
                );
                for skill in added {
                    self.slots.push(Slot::add(&mut self.tree, self.slots.len(), skill));
                }
                stale
                    .entries
                    .push(self.tree.replace(self.tree.beside, ServedFile::text(LOCK_FILE, lock)));
            }
        }
        for (root, entries) in before {
            if entries != self.tree.entries(root) {
                self.listings.entry(root).or_default().push(entries);
                self.tree.touch(root);
            }
        }
        stale.inodes.extend(BTreeSet::from_iter(stale.entries.iter().map(|(folder, _)| *folder)));
        stale
    }

    fn remove(&mut self, slot: usize, stale: &mut Stale) {
        if let Some(slot) = self.slots.get_mut(slot).filter(|slot| slot.is_current) {
            slot.is_current = false;
            self.tree.set_entry(slot.root, slot.name.as_str(), None);
            stale.entries.push((slot.root, slot.name.to_string()));
        }
    }

    fn revoke(&mut self, slot: usize, state: State, stale: &mut Stale) {
        let base = self.slots[slot].is_current.then(|| self.slots[slot].name.clone());
        self.remove(slot, stale);
        // An extension comes only with its base.
        while let Some(extension) =
            self.slots.iter().position(|it| it.is_current && base.is_some() && it.extends == base)
        {
            self.revoke(extension, state, stale);
        }
        self.slots[slot].is_revoked = true;
        let is_cached = |node: &&super::Node| {
            node.attributes.size > MAX_COUNTED_BYTES
                && matches!(node.place, Place::InSkill { slot: own, .. } if own == slot)
        };
        stale.inodes.extend(self.tree.all().filter(is_cached).map(|node| node.attributes.inode));
        if let Some(text) = self.slots[slot].preload.take() {
            self.strike_out(&text, stale);
        }
        let error = Some(state.to_string());
        self.observer.access(
            Access { op: Op::Revoke, slot: Some(slot), error, ..Access::default() },
            Asker { thread: 0, request: Access::OWN_IDS + slot as u64 },
        );
    }

    /// Some harnesses read their preloaded text again for each request.
    fn strike_out(&mut self, struck: &str, stale: &mut Stale) {
        let mut holders = Vec::new();
        for folder in self.tree.all().filter(|node| node.place == Place::Unrecorded) {
            let Body::Folder(entries) = &folder.body else { continue };
            for (name, inode) in entries {
                if let Some(Body::File(Content::Text(text))) =
                    self.tree.get(*inode).map(|it| &it.body)
                    && text.contains(struck)
                {
                    holders.push((
                        folder.attributes.inode,
                        ServedFile::text(name, text.replace(struck, "")),
                    ));
                }
            }
        }
        stale
            .entries
            .extend(holders.into_iter().map(|(folder, file)| self.tree.replace(folder, file)));
    }

    pub fn status(&self) -> Status {
        let name = |slot: &Slot| slot.name.to_string();
        let current = || self.slots.iter().filter(|slot| slot.is_current);
        let is_replaced = |old: &Slot| current().any(|new| new.name == old.name && new.was_read);
        let recalled = self.slots.iter().enumerate().filter(|(_, slot)| slot.is_recalled);
        Status {
            names: current().map(name).collect(),
            refused: self
                .slots
                .iter()
                .filter(|it| it.is_revoked && !is_replaced(it))
                .map(name)
                .collect(),
            recalled: recalled.map(|(at, slot)| (at, name(slot))).collect(),
            outdated: self.observer.outdated(),
        }
    }
}

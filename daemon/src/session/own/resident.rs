//! One skill that stays in its own folder, as it was when the session last looked.

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use lockmount_accesslog::Offer;
use lockmount_lockfile::catalog::Item;
use lockmount_lockfile::{Locked, Served};
use lockmount_skill::dialect::Reading;
use lockmount_skill::{
    Activation, Digest, Layer, MAX_BYTES, SKILL_FILE, SkillName, is_litter, open_regular,
};
use lockmount_store::own::OwnVersion;
use lockmount_store::{DisabledSkill, Version};
use serde::{Deserialize, Serialize};

use super::freshness::inode_of;
use super::scope::{Listed, Root, Scope};
use crate::fs::view::Offered;
use crate::harness::own::Sighting;
use crate::home::paths::name_of;

/// A skill of the user's or of the repository's.
#[derive(Clone, Serialize, Deserialize)]
pub struct Resident {
    /// Its entry in the lock, under the name by which the harness calls it.
    pub locked: Locked,
    /// What it is to the harness.
    pub standing: Standing,
    /// Its folder, by the path that the harness first finds it at.
    pub folder: OsString,
    /// Its folder, with all links resolved.
    pub(super) real: OsString,
    /// The entries whose listing leads the harness to it.
    pub(super) entries: Vec<OsString>,
    /// The other paths of its folder, which pass through links.
    pub(super) aliases: Vec<OsString>,
    /// The files outside its folder that its links lead to, each with the path of the link.
    pub(super) linked_files: Vec<(OsString, OsString)>,
    /// The folders that its version was read from, relative to its own, each with its inode.
    pub(super) folders: Vec<(OsString, Option<u64>)>,
    /// The inode of its `SKILL.md`, with all links resolved.
    pub(super) text_inode: Option<u64>,
    /// Its installed dependencies and its data, relative to its folder.
    dependencies: Vec<OsString>,
    /// One bit for each user folder whose listing leads to it.
    pub(super) roots: u32,
    /// Of two skills with one name, the harness takes the one with the lower rank.
    pub(super) rank: Option<usize>,
    /// Whether a mount sees it being loaded.
    pub(super) is_mounted: bool,
    /// Whether some of its files lie where no mount sees them, but for the crossing of a link.
    pub(super) is_linked: bool,
    /// What the harness makes of its files.
    pub reading: Reading,
    description: String,
    files: usize,
    body_tokens: u64,
}

/// What a resident is to the harness.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    /// The harness has it.
    Offered,
    /// The harness has it, or another skill of the same name, or both.
    Contested,
    /// It is the same version as the resident with this index, and counts as that one.
    CopyOf(usize),
    /// The harness takes the skill of the same name in this folder instead.
    ShadowedBy(OsString),
    /// It is kept from the harness, for this reason.
    Hidden(String),
}

impl Resident {
    fn new(locked: Locked, version: &Version, folder: &Path, real: &Path, scope: &Scope) -> Self {
        Self {
            locked,
            standing: Standing::Offered,
            folder: folder.into(),
            real: real.into(),
            entries: Vec::new(),
            aliases: Vec::new(),
            linked_files: Vec::new(),
            folders: Vec::new(),
            text_inode: None,
            dependencies: Vec::new(),
            roots: 0,
            rank: None,
            is_mounted: false,
            is_linked: false,
            description: version.content.description.clone(),
            reading: scope.serving.reading(|path| read_file(&real.join(path)).ok()),
            files: version.content.files as usize,
            body_tokens: version.content.body_tokens,
        }
    }

    /// Returns the entry in a lock of the version that the harness finds in `folder`.
    pub fn entry(version: &Version, folder: &Path, layer: Layer, scope: &Scope) -> Locked {
        let mut locked = Locked::new(version, layer);
        locked.name = scope.name_of(version, folder);
        locked.alias_of = (locked.name != version.name).then(|| version.name.clone());
        locked
    }

    /// Describes the repository's skill in `folder`, which no mount records.
    pub fn of_repository(
        locked: Locked,
        version: &Version,
        folder: &Path,
        rank: Option<usize>,
        scope: &Scope,
    ) -> Self {
        let real = crate::home::paths::real(folder);
        let mut resident = Self::new(locked, version, folder, &real, scope);
        resident.aliases.extend((real != folder).then(|| folder.into()));
        Self { rank, roots: Offer::first_root_only(), ..resident }
    }

    /// Describes the user's skill that the harness first finds by `sighting` in `root`.
    pub(super) fn of_user(
        own: &OwnVersion,
        sighting: &Sighting,
        root: &Root,
        scope: &Scope,
    ) -> Self {
        let folder = Path::new(&root.path).join(&sighting.path);
        let real = &sighting.real;
        let locked = Self::entry(&own.version, &folder, Layer::Session, scope);
        let mut resident = Self::new(locked, &own.version, &folder, real, scope);
        let with_inode = |within: &PathBuf| (within.into(), inode_of(&real.join(within)));
        resident.folders = own.folders.iter().map(with_inode).collect();
        resident.text_inode = inode_of(&resident.skill_file());
        resident.dependencies = own.dependencies.iter().map(OsString::from).collect();
        resident.rank = root.rank;
        resident.is_mounted = root.is_mounted;
        resident.is_linked = !scope.is_mounted(real);
        for link in &own.links {
            let Ok(target) = real.join(link).canonicalize() else { continue };
            if target.starts_with(real) {
                continue;
            }
            // Once a program has entered a linked folder, nothing shows that it came by this skill.
            resident.is_linked |= !scope.is_mounted(&target) || target.is_dir();
            if target.is_file() {
                resident.linked_files.push((target.into(), link.into()));
            }
        }
        resident
    }

    /// Notes one way to the skill, by `sighting` in the user folder `root`, which has `number`.
    pub(super) fn add_sighting(&mut self, sighting: &Sighting, root: &Root, number: usize) {
        self.roots |= 1 << number;
        self.entries.push(sighting.entry.clone().into());
        self.rank = self.rank.zip(root.rank).map(|(own, other)| own.min(other));
        for base in [&root.path, &root.real] {
            let alias = Path::new(base).join(&sighting.path).into_os_string();
            if alias != self.real && !self.aliases.contains(&alias) {
                self.aliases.push(alias);
            }
        }
    }

    /// Returns it as it was before it was compared with other skills of its name.
    pub(super) fn unsettled(&self) -> Self {
        Self { standing: Standing::Offered, ..self.clone() }
    }

    /// Returns whether it is the repository's, and not the user's.
    pub fn is_repository(&self) -> bool {
        self.locked.repository.is_some()
    }

    /// Returns whether it gets a slot.
    pub fn is_offered(&self) -> bool {
        match self.standing {
            Standing::Offered | Standing::Contested => true,
            Standing::CopyOf(_) | Standing::ShadowedBy(_) | Standing::Hidden(_) => false,
        }
    }

    /// Returns whether a mount lies over each folder whose listing leads to it.
    pub fn can_be_unlisted(&self, scope: &Scope) -> bool {
        self.entries.iter().all(|entry| scope.is_mounted(entry.as_ref()))
    }

    /// Returns each name by which a person may know it: its frontmatter's, and its folders'.
    pub(super) fn names(&self) -> Vec<SkillName> {
        let folders = self.entries.iter().chain([&self.folder]);
        let by_folder = folders.filter_map(|folder| SkillName::nearest(&name_of(folder.as_ref())));
        by_folder.chain([self.locked.name.clone()]).chain(self.locked.alias_of.clone()).collect()
    }

    /// Returns whether it is among the `disabled`, by any of the paths that lead to it.
    pub(super) fn is_disabled(&self, disabled: &[DisabledSkill], scope: &Scope) -> bool {
        let declared = self.locked.alias_of.as_ref().unwrap_or(&self.locked.name);
        let mut folders = self.entries.iter().chain([&self.folder]).map(Path::new);
        folders.any(|folder| {
            disabled.iter().any(|off| off.covers(folder, declared, scope.is_named_by_folder))
        })
    }

    /// Returns the path of its `SKILL.md`, which may be a link.
    pub(super) fn skill_file(&self) -> PathBuf {
        Path::new(&self.real).join(SKILL_FILE)
    }

    /// Returns whether a path within it is among its dependencies, which no version has.
    pub(super) fn is_dependency(&self, within: &Path) -> bool {
        within.iter().any(is_litter)
            || self.dependencies.iter().any(|folder| within.starts_with(folder))
    }

    /// Returns a hash of all that its offer says. It gets a new slot whenever this changes.
    pub(super) fn terms(&self) -> Digest {
        let Self { locked, standing, real, roots, is_mounted, is_linked, .. } = self;
        let Locked { name, digest, origin, .. } = locked;
        let text = format!(
            "{name} {digest} {origin} {standing:?} {real:?} {roots} {is_mounted} {is_linked}"
        );
        Digest::of(text.as_bytes())
    }

    /// Returns it as a view takes it, which is with no files.
    pub fn offered(&self) -> Offered {
        let served = Served {
            name: self.locked.name.clone(),
            digest: self.locked.digest,
            files: Vec::new(),
            writable: Vec::new(),
            changes: Vec::new(),
            in_extra_folder: false,
            is_also_with_the_rest: false,
        };
        Offered { served, terms: self.terms(), extends: None, preload: None, card: None }
    }

    /// Returns what the harness knows of it when it lists it.
    pub fn catalog_item(&self) -> Item<'_> {
        Item {
            name: self.locked.name.as_str(),
            description: &self.description,
            activation: if self.reading.is_manual { Activation::Manual } else { Activation::Auto },
            is_left_out: self.reading.unlisted.is_some(),
            folder: self.folder.display().to_string(),
            in_extra_folder: false,
        }
    }

    /// Returns its record in the log.
    pub fn offer(&self, listed: Listed) -> Offer {
        let locked = &self.locked;
        Offer {
            skill: locked.name.clone(),
            origin: locked.origin.clone(),
            digest: locked.digest,
            label: locked.label.clone(),
            activation: listed.activation,
            layer: locked.layer,
            set: locked.set.clone(),
            required: locked.required,
            in_scope: false,
            contested: self.standing == Standing::Contested,
            in_extra_folder: false,
            roots: self.roots,
            is_linked: self.is_linked,
            since: None,
            until: None,
            files: if self.is_mounted { self.files } else { 0 },
            folders: self.folders.len().max(1),
            catalog_tokens: listed.tokens,
            body_tokens: self.body_tokens,
            routed: None,
        }
    }
}

/// Reads a file of a skill, which may be a link to a regular file.
fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let (file, _) = open_regular(&path.canonicalize()?)?;
    let mut bytes = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

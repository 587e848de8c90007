//! The files of a session, numbered once. The same layout and updates always give the same numbers, and no
//! number ever names other bytes or a second path.

use std::ffi::OsStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lockmount_lockfile::{Content, Served, ServedFile};
use lockmount_skill::{Digest, SkillName};
use serde::{Deserialize, Serialize};

use crate::harness::hook::{SIGNALS, STATUS_FILE};

pub type Inode = u64;

pub const ROOT: Inode = 1;

/// The folder that holds the skills, in a layout that has files beside them.
pub const SKILLS: &str = "skills";

/// Beside those too: the lock, and a [`super::Status`].
pub const LOCK_FILE: &str = "lock.yaml";

/// The names and texts of the skills that are to be preloaded.
pub const PRELOADS_FILE: &str = "preloads.json";

/// Holds those files where the root itself holds the skills. No listing shows it.
pub const HIDDEN: &str = ".lockmount";

#[derive(Clone, Serialize, Deserialize)]
pub struct Offered {
    pub served: Served,
    /// Differs whenever what is served would.
    pub terms: Digest,
    pub extends: Option<SkillName>,
    /// Its part of the preloaded text.
    pub preload: Option<String>,
}

/// What a session is served.
#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    /// In the order of the lock.
    pub skills: Vec<Offered>,
    pub beside: Vec<ServedFile>,
    /// Whether the root itself holds the skills.
    pub is_bare: bool,
    /// The path, among those files, of the folder for imported skills.
    pub extra: Option<String>,
}

/// What a node is to the access log.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Place {
    /// A folder that holds skills.
    Skills {
        is_extra: bool,
    },
    /// The path is none for the skill's own folder.
    InSkill {
        slot: usize,
        path: Option<String>,
    },
    Signals,
    /// These two are made anew for each open.
    Status,
    Preloads,
    /// The folder that holds them.
    Beside,
    Unrecorded,
}

pub(super) enum Body {
    /// Sorted by name, so that a listing needs no cursor.
    Folder(Vec<(String, Inode)>),
    File(Content),
}

pub(super) struct Node {
    pub parent: Inode,
    pub place: Place,
    pub listed: bool,
    pub attributes: Attributes,
    pub body: Body,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attributes {
    pub inode: Inode,
    pub is_folder: bool,
    pub mode: u16,
    pub links: u32,
    pub size: u64,
    pub modified: SystemTime,
}

pub(super) struct Tree {
    nodes: Vec<Node>,
    /// The folder that holds the skills.
    pub skills: Inode,
    pub beside: Inode,
    extra: Option<Inode>,
}

/// A tree before it is numbered.
#[derive(Default)]
struct Draft {
    /// Sorted by name.
    children: Vec<(String, Draft)>,
    file: Option<ServedFile>,
    place: Option<Place>,
    is_hidden: bool,
}

impl Draft {
    fn at(&mut self, path: &str) -> &mut Self {
        path.split('/').fold(self, |Self { children, .. }, name| {
            let found = children.binary_search_by(|(known, _)| known.as_str().cmp(name));
            let at = found.unwrap_or_else(|at| {
                children.insert(at, (name.to_owned(), Self::default()));
                at
            });
            &mut children[at].1
        })
    }

    fn add(&mut self, files: Vec<ServedFile>) {
        for file in files {
            let draft = self.at(&file.path);
            draft.file = Some(file);
        }
    }
}

impl Tree {
    /// With no skills yet.
    pub fn new(layout: &mut Layout) -> Self {
        let digests = layout.skills.iter().flat_map(|skill| *skill.terms.as_bytes());
        let modified = time_of(Digest::of(&Vec::from_iter(digests)));
        let mut root = Draft::default();
        let beside = if layout.is_bare { root.at(HIDDEN) } else { &mut root };
        beside.add(std::mem::take(&mut layout.beside));
        beside.add(vec![ServedFile::text(STATUS_FILE, ""), ServedFile::text(PRELOADS_FILE, "")]);
        (beside.place, beside.is_hidden) = (Some(Place::Beside), layout.is_bare);
        for (name, place) in [
            (STATUS_FILE, Place::Status),
            (PRELOADS_FILE, Place::Preloads),
            (SIGNALS, Place::Signals),
        ] {
            beside.at(name).place = Some(place);
        }
        if let Some(path) = &layout.extra {
            root.at(path).place = Some(Place::Skills { is_extra: true });
        }
        let skills = if layout.is_bare { &mut root } else { root.at(SKILLS) };
        skills.place = Some(Place::Skills { is_extra: false });
        // Files and a few folders each. Growing would copy them all again and again.
        let most = layout.skills.iter().map(|skill| skill.served.files.len() + 4).sum();
        let mut tree =
            Self { nodes: Vec::with_capacity(most), skills: ROOT, beside: ROOT, extra: None };
        tree.number(root, ROOT, Place::Unrecorded, modified);
        tree
    }

    /// The folders that hold skills.
    pub fn roots(&self) -> Vec<Inode> {
        [self.skills].into_iter().chain(self.extra).collect()
    }

    pub fn root_of(&self, skill: &Served) -> Inode {
        self.extra.filter(|_| skill.in_extra_folder).unwrap_or(self.skills)
    }

    /// Returns its folder, unless it has no files.
    pub fn add_skill(&mut self, slot: usize, skill: Served, terms: Digest) -> Option<Inode> {
        let (mut draft, root) = (Draft::default(), self.root_of(&skill));
        draft.add(Some(skill.files).filter(|files| !files.is_empty())?);
        let folder = self.number(draft, root, Place::InSkill { slot, path: None }, time_of(terms));
        self.set_entry(root, skill.name.as_str(), Some(folder));
        Some(folder)
    }

    /// Puts a new file in the place of one that is not a skill's, and returns that place.
    pub fn replace(&mut self, folder: Inode, file: ServedFile) -> (Inode, String) {
        let (name, modified) =
            (file.path.clone(), time_of(Digest::of(&self.nodes.len().to_le_bytes())));
        let inode = self.number(
            Draft { file: Some(file), ..Draft::default() },
            folder,
            Place::Unrecorded,
            modified,
        );
        self.set_entry(folder, &name, Some(inode));
        (folder, name)
    }

    pub fn set_entry(&mut self, folder: Inode, name: &str, inode: Option<Inode>) {
        let Node { body: Body::Folder(entries), attributes, place, .. } =
            &mut self.nodes[(folder - ROOT) as usize]
        else {
            return;
        };
        let at = entries.binary_search_by(|(known, _)| known.as_str().cmp(name));
        let before = entries.len() as u32;
        entries.splice(
            at.map_or_else(|at| at..at, |at| at..at + 1),
            inode.map(|inode| (name.to_owned(), inode)),
        );
        if matches!(place, Place::Skills { .. }) {
            attributes.links = attributes.links + entries.len() as u32 - before;
        }
    }

    pub fn entries(&self, root: Inode) -> Vec<(String, Inode)> {
        match self.get(root).map(|node| &node.body) {
            Some(Body::Folder(entries)) => entries.clone(),
            _ => Vec::new(),
        }
    }

    /// Harnesses notice a change by the folder's time.
    pub fn touch(&mut self, root: Inode) {
        self.nodes[(root - ROOT) as usize].attributes.modified += Duration::from_secs(60);
    }

    fn number(&mut self, draft: Draft, parent: Inode, place: Place, modified: SystemTime) -> Inode {
        let place = draft.place.unwrap_or(place);
        let (index, inode) = (self.nodes.len(), self.nodes.len() as Inode + ROOT);
        let links = 2 + draft
            .children
            .iter()
            .filter(|(_, child)| child.file.is_none() && !child.is_hidden)
            .count() as u32;
        let folder =
            Attributes { inode, is_folder: true, mode: 0o755, links, size: 4096, modified };
        match place {
            Place::Skills { is_extra: false } => self.skills = inode,
            Place::Skills { is_extra: true } => self.extra = Some(inode),
            Place::Beside => self.beside = inode,
            _ => {}
        }
        if let Some(ServedFile { content, executable, listed, .. }) = draft.file {
            let size = match &content {
                Content::Signed { size, .. } => *size,
                Content::Text(text) => text.len() as u64,
            };
            let mode = if executable { 0o755 } else { 0o644 };
            let attributes = Attributes { is_folder: false, mode, links: 1, size, ..folder };
            self.nodes.push(Node { parent, place, listed, attributes, body: Body::File(content) });
            return inode;
        }
        let body = Body::Folder(Vec::new());
        self.nodes.push(Node {
            parent,
            place: place.clone(),
            listed: !draft.is_hidden,
            attributes: folder,
            body,
        });
        let entries = draft.children.into_iter().map(|(name, child)| {
            let child = self.number(child, inode, place.below(&name), modified);
            (name, child)
        });
        self.nodes[index].body = Body::Folder(entries.collect());
        inode
    }

    pub fn get(&self, inode: Inode) -> Option<&Node> {
        self.nodes.get(inode.checked_sub(ROOT)? as usize)
    }

    pub fn child(&self, folder: Inode, name: &OsStr) -> Option<&Node> {
        let Body::Folder(entries) = &self.get(folder)?.body else { return None };
        let at = entries.binary_search_by(|(known, _)| OsStr::new(known).cmp(name)).ok()?;
        self.get(entries[at].1)
    }

    pub fn below(&self, folder: Inode, path: &str) -> Option<&Node> {
        path.split('/')
            .try_fold(self.get(folder)?, |at, name| self.child(at.attributes.inode, name.as_ref()))
    }

    pub fn all(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter()
    }
}

impl Place {
    fn below(&self, name: &str) -> Self {
        let Self::InSkill { slot, path } = self else { return Self::Unrecorded };
        let path = path.as_ref().map_or_else(|| name.to_owned(), |path| [path, "/", name].concat());
        Self::InSkill { slot: *slot, path: Some(path) }
    }
}

/// A time from 2000 to 2020 that follows the content. Zip refuses times before 1980, and Python's
/// bytecode cache and some harnesses take an unchanged time to mean an unchanged file.
fn time_of(digest: Digest) -> SystemTime {
    const YEAR: u64 = 31_557_600;
    let number = digest.as_bytes()[..8].iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
    UNIX_EPOCH + Duration::from_secs(30 * YEAR + number % (20 * YEAR))
}

//! The reference model: what `docs/semantics.md`, `docs/sets.md` and `docs/faults.md` promise.
//!
//! It has no inodes, caches or servers. A crash of the server changes nothing in it.

use std::collections::BTreeMap;

use lockmount_skill::Digest;

use super::fixture::{SourceFile, Version};
use crate::fs::view::{Error, Purpose};

/// The identity of a file or a folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Object {
    /// A folder of skills.
    Root { is_extra: bool },
    /// A part of the skill in `servings[serving]`. The skill's own folder has an empty path.
    InSkill { serving: usize, path: String },
}

/// One stay of a version in the session. A version that comes back gets another.
pub struct Serving<'a> {
    pub version: &'a Version,
    pub is_in_lock: bool,
    is_revoked: bool,
}

/// The names in a folder.
pub type Children = BTreeMap<String, Object>;

pub struct Model<'a> {
    /// Whether imported skills have a folder of their own.
    pub has_extra_root: bool,
    pub servings: Vec<Serving<'a>>,
}

impl<'a> Model<'a> {
    pub fn add(&mut self, version: &'a Version) {
        self.servings.push(Serving { version, is_in_lock: true, is_revoked: false });
    }

    /// Revokes a version wherever it is or was served. "Its extensions go with it."
    pub fn revoke(&mut self, digest: Digest) {
        let is_named = |serving: &Serving| serving.version.digest() == digest;
        let in_lock = self.servings.iter().find(|serving| serving.is_in_lock && is_named(serving));
        let base = in_lock.map(|serving| serving.version.name);
        for serving in &mut self.servings {
            let loses_base =
                serving.is_in_lock && base.is_some() && serving.version.extends == base;
            if is_named(serving) || loses_base {
                serving.is_in_lock = false;
                serving.is_revoked = true;
            }
        }
    }

    pub fn is_revoked(&self, object: &Object) -> bool {
        matches!(object, Object::InSkill { serving, .. } if self.servings[*serving].is_revoked)
    }

    /// Returns the source of a file, or `None` for a folder.
    pub fn file(&self, object: &Object) -> Option<&'a SourceFile> {
        let Object::InSkill { serving, path } = object else { return None };
        self.servings[*serving].version.files.get(path.as_str())
    }

    pub fn children(&self, folder: &Object) -> Result<Children, Error> {
        if self.file(folder).is_some() {
            return Err(Error::NotAFolder);
        }
        let mut children = Children::new();
        match folder {
            Object::Root { is_extra } => {
                for (serving, Serving { version, is_in_lock, .. }) in
                    self.servings.iter().enumerate()
                {
                    if *is_in_lock && *is_extra == (version.is_imported && self.has_extra_root) {
                        let skill = Object::InSkill { serving, path: String::new() };
                        children.insert(version.name.into(), skill);
                    }
                }
            }
            Object::InSkill { serving, path } => {
                let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
                let paths = self.servings[*serving].version.files.keys();
                for rest in paths.filter_map(|path| path.strip_prefix(&prefix)) {
                    let name = rest.split('/').next().unwrap();
                    let path = format!("{prefix}{name}");
                    children.insert(name.into(), Object::InSkill { serving: *serving, path });
                }
            }
        }
        Ok(children)
    }

    /// Opens a folder, and returns the names that its listing keeps across a refresh.
    pub fn open_folder(&self, folder: &Object) -> Result<Children, Error> {
        let children = self.children(folder)?;
        if self.is_revoked(folder) { Err(Error::Revoked) } else { Ok(children) }
    }

    /// Reads an open folder. A revoked skill is "gone, and `EACCES` for what is open".
    pub fn list(&self, folder: &Object, at_open: &Children) -> Result<Children, Error> {
        if self.is_revoked(folder) {
            return Err(Error::Revoked);
        }
        let mut children = at_open.clone();
        children.retain(|_, child| !self.is_revoked(child));
        Ok(children)
    }

    pub fn open(&self, object: &Object, purpose: Purpose) -> Result<(), Error> {
        let file = self.file(object).ok_or(Error::IsAFolder)?;
        if purpose == Purpose::Write {
            Err(Error::ReadOnly)
        } else if self.is_revoked(object) {
            Err(Error::Revoked)
        } else if file.is_damaged {
            Err(Error::Damaged)
        } else {
            Ok(())
        }
    }

    /// Reads an open file, which keeps its bytes until its version is revoked.
    pub fn read(&self, object: &Object, offset: u64, length: usize) -> Result<&'a [u8], Error> {
        if self.is_revoked(object) {
            return Err(Error::Revoked);
        }
        let rest = self.file(object).unwrap().bytes.get(offset as usize..).unwrap_or_default();
        Ok(&rest[..length.min(rest.len())])
    }
}

//! The same view as the mount's, for hosts that cannot mount.

pub mod mcp;
pub mod site;

use lockmount_skill::{Frontmatter, SKILL_FILE};

use crate::error::{Error, Result, ResultExt};
use crate::fs::view::{Listed, Observer, View};

/// A skill as it is served now.
struct Shown {
    name: String,
    fields: Frontmatter,
    files: Vec<Listed>,
}

impl Shown {
    fn of<O: Observer>(view: &mut View<O>, name: &str) -> Option<Result<Self>> {
        let files = view.files_of(name)?;
        let bytes = view.peek(files.iter().find(|file| file.path == SKILL_FILE)?.inode);
        let fields =
            bytes.map_err(Error::from).and_then(|bytes| Ok(Frontmatter::parse(&bytes, name)?));
        Some(
            fields
                .map(|fields| Self { name: name.into(), fields, files })
                .with_context(|| format!("`{name}` cannot be served")),
        )
    }

    /// By name.
    fn all<O: Observer>(view: &mut View<O>) -> Vec<Result<Self>> {
        view.status().names.iter().filter_map(|name| Self::of(view, name)).collect()
    }

    fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }
}

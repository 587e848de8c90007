//! Serves the same view as the mount does, to hosts that cannot mount: over MCP, or as a site.

pub mod mcp;
pub mod site;

use lockmount_skill::{Frontmatter, SKILL_FILE};

use crate::error::{Result, ResultExt};
use crate::fs::view::{Inode, Observer, SkillFile, View};

/// A skill as a view serves it now.
struct ServedSkill {
    name: String,
    frontmatter: Frontmatter,
    files: Vec<SkillFile>,
}

impl ServedSkill {
    /// Reads a skill from a view, and records no access. Returns `None` if the view has none of
    /// that name.
    fn read<O: Observer>(view: &mut View<O>, name: &str) -> Result<Option<Self>> {
        let Some(files) = view.files_of(name) else { return Ok(None) };
        let Some(file) = files.iter().find(|file| file.path == SKILL_FILE) else { return Ok(None) };
        let frontmatter = read_frontmatter(view, file.inode, name)
            .with_context(|| format!("`{name}` cannot be served"))?;
        Ok(Some(Self { name: name.into(), frontmatter, files }))
    }

    /// Reads every skill of a view, in the order of their names.
    fn read_all<O: Observer>(view: &mut View<O>) -> Vec<Result<Self>> {
        view.status().names.iter().filter_map(|name| Self::read(view, name).transpose()).collect()
    }

    /// Returns whether the model may choose this skill by itself.
    fn is_for_model(&self) -> bool {
        !self.frontmatter.is_manual()
    }

    /// Returns whether a person may load this skill by name.
    fn is_for_people(&self) -> bool {
        self.frontmatter.typed().get("user-invocable").is_none_or(|value| value != false)
    }
}

fn read_frontmatter<O: Observer>(
    view: &mut View<O>,
    file: Inode,
    name: &str,
) -> Result<Frontmatter> {
    Ok(Frontmatter::parse(&view.read_unrecorded(file)?, name)?)
}

fn total_bytes(files: &[SkillFile]) -> u64 {
    files.iter().map(|file| file.size).sum()
}

//! `trust`.

use std::path::PathBuf;

use anyhow::Result;
use lockmount_store::{Intent, State, Version};
use serde_json::json;

use super::output::{self, Format, Table};
use crate::home::{self, Home};
use crate::repository;
use crate::repository::workspace::{Workspace, main_checkout};
use crate::terminal::{self, count, escape};

#[derive(clap::Args)]
pub struct Trust {
    /// A folder of the repository
    #[arg(value_name = "REPO", default_value = ".")]
    folder: PathBuf,
    /// Show the skills, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Trust none of its skills any more
    #[arg(long, conflicts_with = "dry_run")]
    remove: bool,
    #[command(flatten)]
    format: Format,
}

impl Trust {
    pub fn run(self, home: &Home) -> Result<()> {
        let (workspace, mut store) = (Workspace::at(&self.folder)?, home.registry()?);
        let (root, shown) = (&workspace.root, escape(workspace.root.display()));
        if self.remove {
            store.trust(root, &[])?;
            terminal::say(format_args!("no skill of {shown} is trusted by its digest any more"));
            if let Some(main) = main_checkout(root) {
                let main = escape(main.display());
                terminal::warn(format_args!("as a worktree, it still has the trust of {main}"));
            }
            return Ok(());
        }
        let (skills, refused) = repository::skills(&workspace, home, &store)?;
        refused
            .iter()
            .for_each(|note| terminal::warn(format_args!("{note}; this skill stays hidden")));
        let before = store.trusted_in(root)?;
        if !self.dry_run {
            // Stored too, so that there is a record of who trusted them, and a version to revoke.
            let folders = Vec::from_iter(skills.iter().map(|it| it.folder.clone()));
            store.add(&folders, Intent::Trust, &home::actor(), &|_, _| ())?;
            store.trust(root, &Vec::from_iter(skills.iter().map(|it| it.version.digest)))?;
        }
        if self.format.json {
            return output::json(&Vec::from_iter(skills.iter().map(|it| {
                let Version { name, description, digest, state, .. } = &it.version;
                json!({"name": name, "description": description, "digest": digest, "state": state, "path": workspace.shown(&it.folder), "new": !before.contains(digest)})
            })));
        }
        let rows = skills.iter().map(|it| {
            let Version { digest, state, files, description, .. } = &it.version;
            let standing = match state {
                State::Allowed if before.contains(digest) => "as before".into(),
                State::Allowed => "new".into(),
                state => format!("{state}, so hidden"),
            };
            [
                workspace.shown(&it.folder),
                digest.short(),
                count(files, "file"),
                standing,
                terminal::one_line(description),
            ]
        });
        if !skills.is_empty() {
            Table::new(rows).fitted().print()?;
        }
        let verb = if self.dry_run { "would trust" } else { "trusted" };
        terminal::say(format_args!(
            "{verb} {} of {shown}; any change to one hides it again",
            count(skills.len(), "skill")
        ));
        Ok(())
    }
}

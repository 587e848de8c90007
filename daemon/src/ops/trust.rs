//! Lets sessions see a repository's own skills, as they are now.

use std::path::{Path, PathBuf};

use lockmount_skill::{Digest, SkillName, State};
use lockmount_store::add::{self, Intent};
use serde::Serialize;

use crate::error::Result;
use crate::harness::repository;
use crate::harness::repository::workspace::{Workspace, main_checkout};
use crate::home::Context;

/// A repository's skills.
#[derive(Clone, Debug)]
pub struct Trusted {
    /// The repository's root.
    pub root: PathBuf,
    /// The skills that any harness could find in it.
    pub skills: Vec<TrustedSkill>,
}

/// One skill of a repository.
#[derive(Clone, Debug, Serialize)]
pub struct TrustedSkill {
    /// Its name.
    pub name: SkillName,
    /// Its description.
    pub description: String,
    /// Its digest, which is what is trusted.
    pub digest: Digest,
    /// Its state. It stays hidden unless that is allowed.
    pub state: State,
    /// Its folder within the repository.
    pub path: String,
    /// Whether this digest was not trusted before.
    pub new: bool,
    /// How many files it has.
    #[serde(skip)]
    pub files: u64,
}

/// Trusts the skills of the repository around `folder` as they are now, and no others.
#[tracing::instrument(level = "debug", skip(cx))]
pub fn trust(cx: &Context, folder: &Path, dry_run: bool) -> Result<Trusted> {
    let workspace = Workspace::at(folder)?;
    let store = cx.home.store_for_decisions()?;
    let (found, refused) = repository::skills(&workspace, &cx.home, &store)?;
    for refusal in &refused {
        cx.notices.warn(format_args!("{refusal}; this skill stays hidden"));
    }
    let before = store.trust().within(&workspace.root)?;
    if !dry_run {
        // They are stored too, so that there is a record of who trusted them, and a version to revoke.
        let folders: Vec<_> = found.iter().map(|skill| skill.folder.clone()).collect();
        add::add(&store, &folders, Intent::Trust, cx.actor.as_str(), &|_, _| ())?;
        let digests: Vec<_> = found.iter().map(|skill| skill.version.digest).collect();
        store.trust().replace(&workspace.root, &digests)?;
    }
    let skills = found.into_iter().map(|skill| TrustedSkill {
        path: workspace.display_path(&skill.folder),
        new: !before.contains(&skill.version.digest),
        name: skill.version.name,
        description: skill.version.content.description,
        digest: skill.version.digest,
        state: skill.version.standing.state,
        files: skill.version.content.files,
    });
    Ok(Trusted { skills: skills.collect(), root: workspace.root })
}

/// Trusts none of the skills of the repository around `folder` any more. Returns its root.
#[tracing::instrument(level = "debug", skip(cx))]
pub fn distrust(cx: &Context, folder: &Path) -> Result<PathBuf> {
    let root = Workspace::at(folder)?.root;
    cx.home.store_for_decisions()?.trust().replace(&root, &[])?;
    if let Some(main) = main_checkout(&root) {
        cx.notices
            .warn(format_args!("as a worktree, it still has the trust of {}", main.display()));
    }
    Ok(root)
}

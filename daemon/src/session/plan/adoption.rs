//! Adopts the skills that a user already has in a harness's folders, for a session that names none.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use lockmount_intake::import::installed_by_others;
use lockmount_skill::Route;
use lockmount_store::Store;
use lockmount_store::add::Added;

use super::inputs::store_folders;
use crate::error::Result;
use crate::harness::Profile;
use crate::harness::survey::{UserFolder, user_skills};
use crate::home::paths::{name_of, user_home};
use crate::home::{Context, env};
use crate::notice::{Level, Notice, Notices};
use crate::text::count;

/// The folders that package managers install into.
const DEPENDENCY_FOLDERS: [&str; 2] = ["node_modules", ".venv"];

/// Stores the skills that the harness would list from `user_folders`.
///
/// As in the harness, the first skill of a name wins.
pub(super) fn adopt(
    cx: &Context,
    store: &Store,
    profile: &Profile,
    user_folders: &[PathBuf],
) -> Result<Vec<Added>> {
    let found = user_skills(user_folders, profile.folders.depth);
    let folders: Vec<_> = found.into_iter().flat_map(|folder| folder.skills).collect();
    if folders.is_empty() {
        warn_of_empty_lock(cx, user_folders)?;
        return Ok(Vec::new());
    }
    let mut added = store_folders(cx, store, &folders)?;
    // Storing also finds skills inside other skills, which the harness would not list.
    added.retain(|skill| folders.contains(&skill.folder));
    drop_shadowed(&mut added, &cx.notices);
    for dependencies in added.iter().flat_map(|skill| dependencies_in(&skill.folder)) {
        cx.notices.warn(format_args!(
            "{} is not served, and the skill is read-only; a script that needs it will fail",
            dependencies.display()
        ));
    }
    warn_of_unchecked(&added, &cx.notices)?;
    Ok(added)
}

/// Leaves out each skill that differs from an earlier one of the same name, with a warning.
fn drop_shadowed(added: &mut Vec<Added>, notices: &Notices) {
    let mut first_by_name = HashMap::new();
    added.retain(|Added { version, folder, .. }| {
        let (digest, winner) =
            first_by_name.entry(version.name.clone()).or_insert((version.digest, folder.clone()));
        let is_kept = *digest == version.digest;
        if !is_kept {
            notices.warn(format_args!(
                "{} is left out: {} has the same name",
                folder.display(),
                winner.display()
            ));
        }
        is_kept
    });
}

/// Warns of skills that act unasked, and that another tool may have fetched from anyone.
fn warn_of_unchecked(added: &[Added], notices: &Notices) -> Result<()> {
    let is_armed = |skill: &&Added| {
        !skill.version.standing.is_imported && !skill.version.content.routes.is_empty()
    };
    let armed: Vec<_> = added.iter().filter(is_armed).collect();
    if armed.is_empty() {
        return Ok(());
    }
    let locks = installed_by_others(&user_home()?, env::path("XDG_STATE_HOME").as_deref());
    for Added { version, folder, .. } in armed {
        let name = &version.name;
        if let Some(lock) = locks.get(name.as_str()).or(locks.get(&name_of(folder))) {
            let routes = Route::list(&version.content.routes);
            let message =
                format!("another tool installed `{name}`, which acts unasked through {routes}");
            let hint = format!(
                "`lockmount import {} --skill {name}` checks and disarms it",
                lock.display()
            );
            notices.send(Notice::new(Level::Warning, message).with_hint(hint));
        }
    }
    Ok(())
}

/// Finds what a package manager has put in a skill, at its top or beside its scripts.
fn dependencies_in(skill: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = skill.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    entries
        .filter(|entry| !DEPENDENCY_FOLDERS.iter().any(|name| entry.ends_with(name)))
        .chain([skill.to_owned()])
        .flat_map(|folder| DEPENDENCY_FOLDERS.map(|name| folder.join(name)))
        .filter(|folder| folder.is_dir())
}

/// Warns that there is nothing to adopt, and points to the skills that other harnesses have.
fn warn_of_empty_lock(cx: &Context, user_folders: &[PathBuf]) -> Result<()> {
    let shown: Vec<_> = user_folders.iter().map(|folder| folder.display().to_string()).collect();
    let message = if shown.is_empty() {
        "the lock is empty: no skills were named".to_owned()
    } else {
        format!("the lock is empty: there are no skills in {}", shown.join(", "))
    };
    let mut elsewhere = BTreeMap::new();
    for other in Profile::all(&cx.home)? {
        for UserFolder { path, skills } in user_skills(&other.folders.user()?, other.folders.depth)
        {
            elsewhere.entry(path).or_insert(skills.len());
        }
    }
    let mut notice = Notice::new(Level::Warning, message);
    for (folder, skills) in elsewhere {
        let folder = folder.display();
        notice = notice.with_hint(format_args!(
            "{folder} has {}; to use what is there, add `--skills {folder}`",
            count(skills, "skill")
        ));
    }
    cx.notices.send(notice);
    Ok(())
}

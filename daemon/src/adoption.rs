//! Takes over the skills that a user already has in a harness's folders.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;
use lockmount_store::import::installed_by_others;
use lockmount_store::skill::Route;
use lockmount_store::{Added, Progress, Store};

use crate::harness::Profile;
use crate::harness::survey::{name_of, user_skills};
use crate::home::{Home, folder_in, user_home};
use crate::selection::store_folders;
use crate::terminal::{count, hint, warn};

const INSTALLED: [&str; 2] = ["node_modules", ".venv"];

/// The skills that the harness would list from its user folders. As there, the first of a name wins.
pub fn adopt(
    user: &[PathBuf],
    store: &mut Store,
    home: &Home,
    profile: &Profile,
    progress: Progress,
) -> Result<Vec<Added>> {
    let folders = Vec::from_iter(
        user_skills(user, profile.folders.depth).into_iter().flat_map(|(_, skills)| skills),
    );
    if folders.is_empty() {
        point_elsewhere(home, user)?;
        return Ok(Vec::new());
    }
    let mut added = store_folders(store, &folders, progress)?;
    let mut first = HashMap::new();
    added.retain(|Added { version, folder, .. }| {
        if !folders.contains(folder) {
            return false;
        }
        let (digest, winner) =
            first.entry(version.name.clone()).or_insert((version.digest, folder.clone()));
        if *digest != version.digest {
            let (folder, winner) = (folder.display(), winner.display());
            warn(format_args!("{folder} is left out: {winner} has the same name"));
        }
        *digest == version.digest
    });
    for folder in added.iter().map(|added| &added.folder) {
        for installed in installed_in(folder) {
            warn(format_args!(
                "{} is not served, and the skill is read-only; a script that needs it will fail",
                installed.display()
            ));
        }
    }
    warn_of_strangers(&added)?;
    Ok(added)
}

/// Adoption vouches for what it finds, which another tool may have fetched from anyone.
fn warn_of_strangers(added: &[Added]) -> Result<()> {
    let mut armed =
        added.iter().filter(|it| !it.version.imported && !it.version.routes.is_empty()).peekable();
    if armed.peek().is_none() {
        return Ok(());
    }
    let installed = installed_by_others(&user_home()?, folder_in("XDG_STATE_HOME").as_deref());
    for Added { version, folder, .. } in armed {
        if let Some(lock) = installed.get(version.name.as_str()).or(installed.get(&name_of(folder)))
        {
            let (name, routes) = (&version.name, Route::list(&version.routes));
            warn(format_args!(
                "another tool installed `{name}`, which acts unasked through {routes}"
            ));
            hint(format_args!(
                "`lockmount import {} --skill {name}` checks and disarms it",
                lock.display()
            ));
        }
    }
    Ok(())
}

/// What a package manager has put in a skill, at its top or beside its scripts.
fn installed_in(skill: &Path) -> impl Iterator<Item = PathBuf> {
    let below = skill.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let folders = below
        .filter(|it| !INSTALLED.iter().any(|name| it.ends_with(name)))
        .chain([skill.to_owned()]);
    folders.flat_map(|folder| INSTALLED.map(|name| folder.join(name))).filter(|it| it.is_dir())
}

fn point_elsewhere(home: &Home, user: &[PathBuf]) -> Result<()> {
    let folders = Vec::from_iter(user.iter().map(|it| it.display().to_string()));
    match folders.is_empty() {
        true => warn("the lock is empty: no skills were named"),
        false => {
            warn(format_args!("the lock is empty: there are no skills in {}", folders.join(", ")))
        }
    }
    let mut others = BTreeMap::new();
    for other in Profile::all(home)? {
        for (folder, skills) in user_skills(&other.folders.user()?, other.folders.depth) {
            others.entry(folder).or_insert(skills.len());
        }
    }
    for (folder, skills) in others {
        let (folder, skills) = (folder.display(), count(skills, "skill"));
        hint(format_args!("{folder} has {skills}; to use what is there, add `--skills {folder}`"));
    }
    Ok(())
}

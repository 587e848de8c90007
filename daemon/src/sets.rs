//! The sets in the home's `sets/`, and in files elsewhere.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::Result;
use lockmount_lockfile::{Activation, Entry, Inventory, Request, Set, resolve};
use lockmount_store::import::Neighbour;
use lockmount_store::{Digest, Note, Promotion, Store, Version, nearest};

use crate::cli::errors::advice;
use crate::config;
use crate::error::Refusal;
use crate::home::Home;
use crate::terminal::{some_of, warn};

pub const DEFAULT: &str = "default";

const FOLDER: &str = "sets";

pub fn in_home(home: &Home) -> Result<BTreeMap<String, PathBuf>> {
    home.yaml_files(FOLDER)
}

/// `asked` is the name of one in the home, else a file.
pub fn load(home: &Home, asked: &OsStr) -> Result<Set> {
    let (known, file) = (in_home(home)?, Path::new(asked));
    let name = asked.to_string_lossy();
    match known.get(&*name) {
        Some(path) => read(path),
        None if name.contains('/') || (file.exists() && !file.is_dir()) => read(file),
        None => {
            let hint = match nearest(&name, known.keys().map(String::as_str)) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None if known.is_empty() => {
                    format!("write {}/{name}.yaml", home.path().join(FOLDER).display())
                }
                None => format!("the sets are: {}", some_of(known.keys())),
            };
            Err(Refusal::new(format!("there is no set `{name}`"), hint).into())
        }
    }
}

pub fn read(path: &Path) -> Result<Set> {
    let (name, file) =
        (path.file_stem().unwrap_or_default().to_string_lossy(), path.to_string_lossy());
    Ok(Set::parse(&name, &file, &config::text(path, Set::FORMAT)?)
        .map_err(|problem| Note::at(path, problem))?)
}

/// What these sets, or else all in the home, could give a session.
pub fn neighbours(home: &Home, store: &Store, asked: &[OsString]) -> Result<Vec<Neighbour>> {
    let sets: Vec<Set> = match asked {
        [] => all_readable(home)?,
        _ => asked.iter().map(|set| load(home, set)).collect::<Result<_>>()?,
    };
    let inventory = Inventory::of(store)?;
    let entries = sets.iter().flat_map(|set| set.entries.iter().map(move |entry| (set, entry)));
    let neighbour = |(set, entry): (&Set, &Entry)| {
        let (version, ..) =
            inventory.standing_of(entry).filter(|_| entry.activation != Some(Activation::Off))?;
        let (name, origin) =
            (entry.alias.as_ref().unwrap_or(&version.name).to_string(), version.origin.clone());
        Some(Neighbour {
            set: set.name.clone(),
            name,
            origin,
            description: version.description.clone(),
        })
    };
    Ok(entries.filter_map(neighbour).collect())
}

/// The home's sets, with a warning for each that cannot be read.
pub fn all_readable(home: &Home) -> Result<Vec<Set>> {
    let read =
        |path: &PathBuf| read(path).inspect_err(|error| warn(format_args!("{error:#}"))).ok();
    Ok(in_home(home)?.values().filter_map(read).collect())
}

/// The names of those `sets` that give this version now, in some workspace, or that try it.
pub fn reaching(sets: &[Set], inventory: &Inventory, digest: Digest) -> Vec<String> {
    let is_tried = |set: &Set| {
        set.entries.iter().any(|entry| entry.trial.is_some())
            && inventory.pinned_by(set).contains(&digest)
    };
    // Entry by entry, so that a mistake in one does not hide another.
    let gives = |set: &Set, entry: &Entry| {
        let mut request = Request::default();
        request.matched.extend(entry.when.iter().cloned());
        request.sets = vec![set.clone()];
        request.sets[0].entries = vec![entry.clone()];
        resolve(&request, inventory).is_ok_and(|resolved| {
            resolved.lock.skills().iter().any(|skill| skill.digest == digest)
                || resolved.lock.left_out().iter().any(|out| out.digest == Some(digest))
        })
    };
    let reaches = |set: &&Set| {
        let mut entries = set.entries.iter().filter(|entry| inventory.could_give(entry, digest));
        is_tried(set) || entries.any(|entry| gives(set, entry))
    };
    sets.iter().filter(reaches).map(|set| set.name.clone()).collect()
}

/// The first reason why one of these sets, by their files' names, would stop a session.
pub fn vet(
    sets: &BTreeMap<String, String>,
    versions: Vec<Version>,
    promotions: Vec<Promotion>,
) -> Option<String> {
    let inventory = Inventory::new(versions, promotions);
    sets.iter().find_map(|(file, text)| {
        let set = match Set::parse(file.rsplit_once('.')?.0, file, text) {
            Ok(set) => set,
            Err(problem) => return Some(Note::at(file.as_ref(), problem).to_string()),
        };
        // In a workspace that no `when` fits, and in one for each.
        let workspaces =
            BTreeSet::from_iter(set.entries.iter().map(|entry| entry.when.first()).chain([None]));
        workspaces.into_iter().find_map(|glob| {
            let mut request = Request::default();
            (request.sets, request.matched) =
                (vec![set.clone()], glob.cloned().into_iter().collect());
            let error = anyhow::Error::from(resolve(&request, &inventory).err()?);
            Some(format!(
                "{error}{}",
                advice(&error).map(|it| format!("; {it}")).unwrap_or_default()
            ))
        })
    })
}

//! Reads the locks of other tools: `npx skills` and apm.

mod entry;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use lockmount_skill::text::file_name;
use lockmount_skill::yaml::{self, Problem};
use serde::Deserialize;

pub(super) use self::entry::LockEntry;
use self::entry::Tool;
use super::Selection;
use crate::fetch::Place;
use crate::{Error, Result};

/// A lock of either tool.
#[derive(Deserialize)]
struct ForeignLock {
    /// The entries of `npx skills`, by the skill's name.
    skills: Option<BTreeMap<String, NpxSkill>>,
    /// The entries of apm.
    dependencies: Option<Vec<ApmPackage>>,
}

/// One skill that `npx skills` has installed.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NpxSkill {
    source: String,
    source_type: Option<String>,
    source_url: Option<String>,
    #[serde(rename = "ref")]
    reference: Option<String>,
    skill_path: Option<String>,
    #[serde(alias = "skillFolderHash")]
    computed_hash: Option<String>,
}

/// One package that apm has installed. It may have several skills.
#[derive(Deserialize)]
struct ApmPackage {
    repo_url: String,
    host: Option<String>,
    port: Option<u16>,
    virtual_path: Option<String>,
    resolved_commit: Option<String>,
    local_path: Option<String>,
    #[serde(default)]
    skill_subset: Vec<String>,
    #[serde(default)]
    deployed_files: Vec<String>,
    content_hash: Option<String>,
}

/// Returns whether `path` is a file with the extension of a lock.
pub fn is_lock(path: &Path) -> bool {
    !path.is_dir()
        && path.exists()
        && path.extension().is_some_and(|extension| {
            ["json", "yaml", "yml"].iter().any(|known| extension.eq_ignore_ascii_case(known))
        })
}

/// Selects the skills called `names` from a lock in the folder `base`, or all if there are no
/// names.
///
/// An entry that cannot be followed, or a name that the lock lacks, is an error in the list. It
/// does not stop the others.
pub fn read_lock(
    text: &str,
    base: &Path,
    names: &[String],
) -> Result<Vec<Result<Selection>>, Problem> {
    let lock = ForeignLock::parse(text)?;
    let mut selections = Vec::new();
    for (name, skill) in lock.skills.iter().flatten() {
        if names.is_empty() || names.contains(name) {
            selections.push(skill.select(name, base));
        }
    }
    for package in lock.dependencies.iter().flatten() {
        let is_in_package = |name: &&String| package.skill_names().any(|own| own == *name);
        let own_names: Vec<_> = names.iter().filter(is_in_package).cloned().collect();
        if names.is_empty() || !own_names.is_empty() {
            selections.push(package.select(own_names, base));
        }
    }
    for name in names.iter().filter(|name| !lock.skill_names().any(|known| known == *name)) {
        let cause = "the lock has no such skill".into();
        selections.push(Err(Error::Refused { source_name: format!("`{name}`"), cause }));
    }
    Ok(selections)
}

/// Returns the names of the skills that those tools have put in a user's folders, each with the
/// path of its lock. `state` is the user's XDG state folder, if one is set.
pub fn installed_by_others(user_home: &Path, state: Option<&Path>) -> BTreeMap<String, PathBuf> {
    let mut paths =
        vec![user_home.join(".agents/.skill-lock.json"), user_home.join(".apm/apm.lock.yaml")];
    paths.extend(state.map(|state| state.join("skills/.skill-lock.json")));
    let mut installed = BTreeMap::new();
    for path in paths.into_iter().filter(|path| path.is_file()) {
        let bytes = fs::read(&path).unwrap_or_default();
        if let Ok(lock) = yaml::decode(&bytes).and_then(|text| ForeignLock::parse(&text)) {
            installed.extend(lock.skill_names().map(|name| (name.to_owned(), path.clone())));
        }
    }
    installed
}

impl ForeignLock {
    fn parse(text: &str) -> Result<Self, Problem> {
        let lock: Self = yaml::parse(text)?;
        if lock.skills.is_none() && lock.dependencies.is_none() {
            return Err(Problem::new(1, "it has neither `skills` nor `dependencies`"));
        }
        Ok(lock)
    }

    fn skill_names(&self) -> impl Iterator<Item = &str> {
        let of_npx = self.skills.iter().flat_map(BTreeMap::keys).map(String::as_str);
        of_npx.chain(self.dependencies.iter().flatten().flat_map(ApmPackage::skill_names))
    }
}

impl NpxSkill {
    fn select(&self, name: &str, base: &Path) -> Result<Selection> {
        let has_path = self.skill_path.is_some();
        let entry = LockEntry {
            name: name.to_owned(),
            tool: Tool::NpxSkills { has_path },
            hash: self.computed_hash.clone(),
        };
        Ok(Selection {
            digest: None,
            in_pack: None,
            place: self.place(name, base)?,
            // A path identifies the skill, whatever its name is.
            names: if has_path { Vec::new() } else { vec![name.to_owned()] },
            lock_entry: Some(entry),
        })
    }

    fn place(&self, name: &str, base: &Path) -> Result<Place> {
        let path = self.skill_path.as_deref();
        let url = match (self.source_type.as_deref().unwrap_or("github"), &self.source_url) {
            ("local", _) => return Place::parse(&self.source, None, path, base),
            ("github" | "gitlab" | "git", Some(url)) => url.clone(),
            ("github", None) => format!("https://github.com/{}.git", self.source),
            ("gitlab" | "git", None) => self.source.clone(),
            (other, _) => {
                return Err(Error::Refused {
                    source_name: format!("`{name}`"),
                    cause: format!("its source is of the type `{other}`, and not git or a folder"),
                });
            }
        };
        Place::parse(&url, self.reference.as_deref(), path, base)
    }
}

impl ApmPackage {
    /// Lists every name that a skill of the package may have, with repeats.
    fn skill_names(&self) -> impl Iterator<Item = &str> {
        let deployed = self
            .deployed_files
            .iter()
            .filter_map(|path| path.split_once("/skills/")?.1.split('/').next());
        let own = file_name(self.virtual_path.as_ref().unwrap_or(&self.repo_url));
        deployed.chain(self.skill_subset.iter().map(String::as_str)).chain([own])
    }

    fn select(&self, names: Vec<String>, base: &Path) -> Result<Selection> {
        let entry = LockEntry {
            name: self.display_name(),
            tool: Tool::Apm,
            hash: self.content_hash.clone(),
        };
        Ok(Selection {
            digest: None,
            in_pack: None,
            place: self.place(base)?,
            names: if names.is_empty() { self.skill_subset.clone() } else { names },
            lock_entry: Some(entry),
        })
    }

    fn place(&self, base: &Path) -> Result<Place> {
        if let Some(path) = &self.local_path {
            return Place::parse(path, None, None, base);
        }
        let host = self.host.as_deref().unwrap_or("github.com");
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        let repository = self.repo_url.trim_start_matches(&format!("{host}/"));
        let url = format!("https://{host}{port}/{repository}");
        Place::parse(&url, self.resolved_commit.as_deref(), self.virtual_path.as_deref(), base)
    }

    /// Returns the package's repository and path, without any credentials.
    fn display_name(&self) -> String {
        let after_user = self.repo_url.rsplit('@').next().unwrap_or_default();
        let repository = after_user.split('?').next().unwrap_or_default();
        match &self.virtual_path {
            Some(path) => format!("{repository}/{path}"),
            None => repository.to_owned(),
        }
    }
}

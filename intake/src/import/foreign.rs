//! The locks of `npx skills` and of apm. Their hashes neither part paths from content nor cover
//! modes, so they can confirm an import and never name a version.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use feruca::{Collator, Tailoring};
use lockmount_skill::text::file_name;
use lockmount_skill::yaml::{self, Problem};
use serde::Deserialize;
use sha2::{Digest as _, Sha256};

use super::{MAX_BYTES, Wanted};
use crate::fetch::{Kind, Place, Tree};
use crate::{Error, Result};

#[derive(Deserialize)]
struct Typed {
    skills: Option<BTreeMap<String, Installed>>,
    dependencies: Option<Vec<Dependency>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Installed {
    source: String,
    source_type: Option<String>,
    source_url: Option<String>,
    #[serde(rename = "ref")]
    reference: Option<String>,
    skill_path: Option<String>,
    #[serde(alias = "skillFolderHash")]
    computed_hash: Option<String>,
}

#[derive(Deserialize)]
struct Dependency {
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

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    /// It hashes a skill.
    Skills,
    /// It hashes a package, which may have several.
    Apm,
}

/// One entry of a lock.
pub(super) struct Locked {
    tool: Tool,
    entry: String,
    hash: Option<String>,
    /// Whether the place is the skill's own folder.
    is_exact: bool,
}

impl fmt::Display for Locked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the lock's entry `{}`", self.entry)
    }
}

pub fn is_lock(path: &Path) -> bool {
    !path.is_dir()
        && path.exists()
        && path.extension().is_some_and(|it| {
            ["json", "yaml", "yml"].iter().any(|known| it.eq_ignore_ascii_case(known))
        })
}

fn parse(text: &str) -> Result<Typed, Problem> {
    let typed: Typed = yaml::parse(text)?;
    let is_known = typed.skills.is_some() || typed.dependencies.is_some();
    is_known
        .then_some(typed)
        .ok_or_else(|| Problem::new(1, "it has neither `skills` nor `dependencies`"))
}

/// What a lock in the folder `base` names, or of that only `names`. An entry that cannot be
/// followed does not stop the others.
pub fn read_lock(
    text: &str,
    base: &Path,
    names: &[String],
) -> Result<Vec<Result<Wanted>>, Problem> {
    let Typed { skills, dependencies } = parse(text)?;
    let (mut all, mut unmatched) = (Vec::new(), Vec::from_iter(names));
    for (name, it) in
        skills.into_iter().flatten().filter(|(name, _)| names.is_empty() || names.contains(name))
    {
        unmatched.retain(|other| **other != name);
        let (path, reference) = (it.skill_path.as_deref(), it.reference.as_deref());
        let place = match (it.source_type.as_deref().unwrap_or("github"), it.source_url) {
            ("local", _) => Place::parse(&it.source, None, path, base),
            ("github" | "gitlab" | "git", Some(url)) => Place::parse(&url, reference, path, base),
            ("github", None) => Place::parse(
                &format!("https://github.com/{}.git", it.source),
                reference,
                path,
                base,
            ),
            ("gitlab" | "git", None) => Place::parse(&it.source, reference, path, base),
            (other, _) => Err(Error::Refused {
                source_name: format!("`{name}`"),
                cause: format!("its source is of the type `{other}`, and not git or a folder"),
            }),
        };
        let locked = Some(Locked {
            tool: Tool::Skills,
            entry: name.clone(),
            hash: it.computed_hash,
            is_exact: path.is_some(),
        });
        all.push(place.map(|place| Wanted {
            place,
            names: Vec::from_iter(path.is_none().then_some(name)),
            locked,
        }));
    }
    for it in dependencies.into_iter().flatten() {
        let own = Vec::from_iter(
            names.iter().filter(|name| it.skills().any(|own| own == *name)).cloned(),
        );
        unmatched.retain(|name| !own.contains(name));
        if names.is_empty() || !own.is_empty() {
            all.push(it.wanted(base, own));
        }
    }
    let absent = |name| {
        Err(Error::Refused {
            source_name: format!("`{name}`"),
            cause: "the lock has no such skill".into(),
        })
    };
    Ok(all.into_iter().chain(unmatched.into_iter().map(absent)).collect())
}

impl Dependency {
    fn skills(&self) -> impl Iterator<Item = &str> {
        let deployed = self
            .deployed_files
            .iter()
            .filter_map(|path| path.split_once("/skills/")?.1.split('/').next());
        let own = file_name(self.virtual_path.as_ref().unwrap_or(&self.repo_url));
        deployed.chain(self.skill_subset.iter().map(String::as_str)).chain([own])
    }

    fn wanted(self, base: &Path, names: Vec<String>) -> Result<Wanted> {
        let (host, port) = (
            self.host.as_deref().unwrap_or("github.com"),
            self.port.map(|it| format!(":{it}")).unwrap_or_default(),
        );
        let place = match &self.local_path {
            Some(path) => Place::parse(path, None, None, base),
            None => {
                let url = format!(
                    "https://{host}{port}/{}",
                    self.repo_url.trim_start_matches(&format!("{host}/"))
                );
                Place::parse(
                    &url,
                    self.resolved_commit.as_deref(),
                    self.virtual_path.as_deref(),
                    base,
                )
            }
        };
        // Less any credentials.
        let name = self
            .repo_url
            .rsplit('@')
            .next()
            .and_then(|it| it.split('?').next())
            .unwrap_or_default();
        let entry =
            Vec::from_iter([Some(name.to_owned()), self.virtual_path].into_iter().flatten())
                .join("/");
        let locked =
            Some(Locked { tool: Tool::Apm, entry, hash: self.content_hash, is_exact: false });
        Ok(Wanted {
            place: place?,
            names: if names.is_empty() { self.skill_subset } else { names },
            locked,
        })
    }
}

/// The names of the skills that those tools have put in a user's folders, each with its lock.
pub fn installed_by_others(user_home: &Path, state: Option<&Path>) -> BTreeMap<String, PathBuf> {
    let locks = [".agents/.skill-lock.json", ".apm/apm.lock.yaml"].map(|path| user_home.join(path));
    let mut installed = BTreeMap::new();
    for lock in locks
        .into_iter()
        .chain(state.map(|it| it.join("skills/.skill-lock.json")))
        .filter(|it| it.is_file())
    {
        let bytes = std::fs::read(&lock).unwrap_or_default();
        let Ok(Typed { skills, dependencies }) = yaml::decode(&bytes).and_then(|text| parse(&text))
        else {
            continue;
        };
        let of_packages =
            dependencies.iter().flatten().flat_map(Dependency::skills).map(str::to_owned);
        installed.extend(
            skills
                .into_iter()
                .flat_map(BTreeMap::into_keys)
                .chain(of_packages)
                .map(|name| (name, lock.clone())),
        );
    }
    installed
}

impl Locked {
    /// Those of `folders` that the hash stands for. An error is the cause of a refusal.
    pub fn confirm(
        &self,
        tree: &Tree,
        place: &str,
        mut folders: Vec<String>,
    ) -> Result<Vec<String>, String> {
        let expected = self
            .hash
            .as_deref()
            .filter(|it| !it.is_empty())
            .ok_or("it has no hash to check the files against")?;
        let drift = |found: &str| {
            format!(
                "the source has drifted: the lock has {expected}, and the files now give {found}"
            )
        };
        if self.tool == Tool::Apm {
            let found = format!("sha256:{}", self.hash_of(tree, place)?);
            return if found == expected { Ok(folders) } else { Err(drift(&found)) };
        }
        folders.retain(|folder| !self.is_exact || folder == place);
        let mut found = "no skill".to_owned();
        for folder in folders {
            found = if expected.len() == 40 {
                tree.tree_id(&folder).unwrap_or_default()
            } else {
                self.hash_of(tree, &folder)?
            };
            if found == expected {
                return Ok(vec![folder]);
            }
        }
        Err(drift(&found))
    }

    /// Of each regular file's path and then its bytes. Both tools hash a checkout.
    fn hash_of(&self, tree: &Tree, folder: &str) -> Result<String, String> {
        let is_left_out = |path: &str| match self.tool {
            Tool::Skills => path.split('/').rev().skip(1).any(|name| name == "node_modules"),
            Tool::Apm => path == ".apm-pin" || path.split('/').any(|name| name == "__pycache__"),
        };
        let mut files = Vec::from_iter(
            tree.under(folder)
                .filter(|(path, it)| matches!(it.kind, Kind::File { .. }) && !is_left_out(path)),
        );
        if files.iter().any(|(_, it)| it.size > MAX_BYTES) {
            return Err("it has a file over the limit of 64 MiB".into());
        } else if self.tool == Tool::Skills {
            // As JavaScript's `localeCompare` does.
            let mut collator = Collator::new(Tailoring::default(), false, true);
            files.sort_by(|a, b| collator.collate(a.0, b.0));
        }
        let mut hash = Sha256::new();
        let attributes = tree.attributes(folder);
        for (path, _) in files {
            let bytes = tree.checked_out(folder, path, &attributes.conversion(path));
            hash.update(path);
            hash.update(bytes.map_err(|note| note.to_string())?);
        }
        Ok(hex::encode(hash.finalize()))
    }
}

//! lockmount's own data folder.

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result};
use lockmount_store::Store;

use crate::config::Config;
use crate::error::Refusal;
use crate::{privacy, reserve};

#[derive(Clone)]
pub struct Home {
    path: PathBuf,
}

impl Home {
    fn find(given: Option<PathBuf>) -> Result<PathBuf> {
        Ok(match given.or_else(|| folder_in("LOCKMOUNT_HOME")) {
            Some(path) => path,
            None => match folder_in("XDG_DATA_HOME").filter(|data| data.is_absolute()) {
                Some(data) => data.join("lockmount"),
                None => user_home()?.join(".local/share/lockmount"),
            },
        })
    }

    /// For its settings alone. One that is not there has none, and is not made.
    pub fn if_there(given: Option<PathBuf>) -> Self {
        let found = Self::find(given).ok().and_then(|path| path.canonicalize().ok());
        Self { path: found.unwrap_or("/nonexistent".into()) }
    }

    /// Finds the home, and makes it on first use.
    pub fn open(given: Option<PathBuf>) -> Result<Self> {
        let path = Self::find(given)?;
        let made =
            DirBuilder::new().recursive(true).mode(0o700).create(&path).map_err(
                |error| match error.kind() {
                    io::ErrorKind::AlreadyExists => io::ErrorKind::NotADirectory.into(),
                    _ => error,
                },
            );
        let real = made.and_then(|()| path.canonicalize());
        let path = real.with_context(|| format!("cannot use {} as the home", path.display()))?;
        privacy::protect(&path);
        reserve::keep(&path);
        Ok(Self { path })
    }

    /// Absolute, and free of links.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn config(&self) -> Result<Config> {
        Config::load(&self.path)
    }

    /// The YAML files in one of its folders, by their names without the suffix.
    pub fn yaml_files(&self, folder: &str) -> Result<BTreeMap<String, PathBuf>> {
        let folder = self.path.join(folder);
        let entries = match folder.read_dir() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
            entries => entries.with_context(|| format!("cannot read {}", folder.display()))?,
        };
        let named = |entry: std::fs::DirEntry| {
            let name =
                entry.file_name().into_string().ok().filter(|name| !name.starts_with('.'))?;
            Some((
                name.strip_suffix(".yaml").or(name.strip_suffix(".yml"))?.to_owned(),
                entry.path(),
            ))
        };
        Ok(entries.flatten().filter_map(named).collect())
    }

    /// For decisions, which need no key, and which neither a slip in the settings nor a full disk may hold up.
    pub fn registry(&self) -> Result<Registry> {
        let loan = reserve::lend(&self.path);
        Ok(Registry { store: Store::open(&self.path, Vec::new())?, _loan: loan })
    }

    pub fn store(&self) -> Result<Store> {
        Ok(Store::open(&self.path, self.config()?.trusted_keys)?)
    }
}

/// The store, with room on the disk for as long as it is open.
pub struct Registry {
    store: Store,
    /// It comes second, so that it is taken back once the store has closed.
    _loan: Option<reserve::Loan>,
}

impl Deref for Registry {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl DerefMut for Registry {
    fn deref_mut(&mut self) -> &mut Store {
        &mut self.store
    }
}

/// The folder that a variable names. An empty one counts as unset.
pub fn folder_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The user's home directory, which is not lockmount's home.
pub fn user_home() -> Result<PathBuf> {
    let unknown = || Refusal::new("this user has no home directory", "set HOME");
    Ok(std::path::absolute(env::home_dir().ok_or_else(unknown)?)?)
}

/// A path from a file, where no shell has expanded a leading `~`.
pub fn expand(path: &Path, relative_to: &Path) -> Result<PathBuf> {
    Ok(match path.strip_prefix("~") {
        Ok(rest) => user_home()?.join(rest),
        Err(_) => relative_to.join(path),
    })
}

/// Who is recorded as having made a decision.
pub fn actor() -> String {
    let uid = nix::unistd::getuid();
    let user = nix::unistd::User::from_uid(uid).ok().flatten();
    user.map_or_else(|| format!("uid {uid}"), |user| user.name)
}

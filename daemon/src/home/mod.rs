//! lockmount's own data folder, its settings, and the environment that it runs in.
//!
//! ```text
//! config.yaml    settings              store/, keys/    versions, decisions and the signing key
//! sets/          sets                  access.db        the access log
//! harnesses/     the user's profiles   sessions/        journals and sockets of running sessions
//!                                      writable/        what locked skills have installed
//! shown-notes    the hashes of the notes that `run` has shown
//! ```

mod actor;
pub mod age;
pub mod config;
pub mod config_edit;
mod context;
pub mod env;
pub mod fleet;
mod import_policy;
pub mod indexes;
pub mod machine;
mod mistyped;
pub mod needs;
mod network;
pub mod paths;
mod privacy;
pub(crate) mod reserve;
pub mod sets;
pub mod shown_notes;
pub mod text_file;
mod url;
pub mod webhooks;

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use lockmount_store::{PublicKey, Store};
use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};

pub use self::actor::Actor;
use self::config::Config;
pub use self::context::Context;
use self::machine::Machine;
pub use self::url::{Location, Url};
use crate::error::{Error, ErrorKind, Result, ResultExt};

/// Where the store keeps its database, for messages.
const REGISTRY: &str = "store/registry.db";

/// lockmount's data folder.
#[derive(Clone, Debug)]
pub struct Home {
    path: PathBuf,
    /// Whether it lasts for one test of lockmount's own, and so is not under the administrator's settings.
    is_scratch: bool,
}

impl Home {
    /// Opens the home at `given`, or else the default one, and makes it on first use.
    pub fn open(given: Option<PathBuf>) -> Result<Self> {
        let path = locate(given)?;
        network::ensure_one_host(&path)?;
        let path =
            create(&path).with_context(|| format!("cannot use {} as the home", path.display()))?;
        privacy::protect(&path);
        reserve::keep(&path);
        Ok(Self { path, is_scratch: false })
    }

    /// Makes a home for an eval, a check or a probe. The administrator's settings do not reach it,
    /// since it has pulled nothing and must push nothing.
    pub(crate) fn scratch(path: PathBuf) -> Result<Self> {
        Self::reopen(path, true)
    }

    /// Opens, in a helper process, the home that its parent has.
    pub(crate) fn reopen(path: PathBuf, is_scratch: bool) -> Result<Self> {
        Ok(Self { is_scratch, ..Self::open(Some(path))? })
    }

    /// Returns whether [`Self::scratch`] has made the home.
    pub(crate) fn is_scratch(&self) -> bool {
        self.is_scratch
    }

    /// Opens the home for a command that only asks about, or decides on, what a home already has.
    ///
    /// It refuses a path that seems mistyped, which would pass for an empty home.
    pub fn open_existing(given: Option<PathBuf>) -> Result<Self> {
        if let Some(path) = &given {
            mistyped::check_option(path)?;
        } else if let Some(path) = env::path(env::HOME) {
            mistyped::check_variable(&path)?;
        }
        Self::open(given)
    }

    /// Finds the home for its settings alone. A home that is not there has none, and is not made.
    pub fn for_settings(given: Option<PathBuf>) -> Self {
        let found = locate(given).ok().and_then(|path| path.canonicalize().ok());
        Self { path: found.unwrap_or("/nonexistent".into()), is_scratch: false }
    }

    /// Takes the working directory for the home. Its path leads there through `/proc`, so it stays
    /// the same folder whatever is renamed or linked above it.
    pub(crate) fn at_working_directory() -> Self {
        Self { path: "/proc/self/cwd".into(), is_scratch: false }
    }

    /// Returns the home's path, which is absolute, and free of links if it was opened by its name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Gives a new home what `other` knows of this machine: its profiles, and what skills may require.
    pub(crate) fn take_hosts_settings(&self, other: &Self) -> Result<()> {
        let config = serde_json::json!({ "capabilities": other.config()?.capabilities });
        fs::write(self.path.join("config.yaml"), config.to_string())?;
        let profiles = other.path.join("harnesses");
        Ok(std::os::unix::fs::symlink(profiles, self.path.join("harnesses"))?)
    }

    /// Reads `config.yaml`.
    pub fn config(&self) -> Result<Config> {
        let machine = if self.is_scratch { Machine::default() } else { Machine::load()? };
        Config::load(&self.path, machine)
    }

    /// Reads the price, the outcomes, the thresholds and the guards of `config.yaml`.
    pub fn analysis(&self) -> Result<lockmount_accesslog::analysis::Settings> {
        Config::analysis(&self.path)
    }

    /// Reads the webhooks of `config.yaml`, and none of the files that it names.
    pub fn webhooks(&self) -> Result<Vec<webhooks::Endpoint>> {
        Config::webhooks(&self.path)
    }

    /// Returns this machine's name, even if the settings cannot be read.
    pub(crate) fn host(&self) -> String {
        self.config().map_or_else(|_| config::host_name(None), |config| config.host())
    }

    /// Opens the store, which trusts the keys that the settings name.
    pub fn store(&self) -> Result<Store> {
        self.open_store(self.config()?.trusted_keys)
    }

    /// Opens the store for decisions, which neither a typo in the settings nor a full disk may
    /// hold up. It trusts no key but the home's own.
    pub fn store_for_decisions(&self) -> Result<DecisionStore> {
        let loan = reserve::lend(&self.path);
        Ok(DecisionStore { store: self.open_store(Vec::new())?, _loan: loan })
    }

    /// Opens the store with these keys, and says what to do if its registry cannot be opened.
    pub(crate) fn open_store(&self, trusted_keys: Vec<PublicKey>) -> Result<Store> {
        let home = self.clone();
        let store = Store::open(&self.path, trusted_keys).and_then(|mut store| {
            if let Some(key) = env::signing_key() {
                store.sign_with(key, env::SIGNING_KEY)?;
            }
            Ok(store)
        });
        store.map(|store| store.on_host(move || home.host())).map_err(|error| {
            if error.is_registry_damaged() {
                let registry = self.path.join(REGISTRY);
                return Error::from(error).context(format!("cannot open {}", registry.display()));
            }
            self.explain_if_read_only(error.into())
        })
    }

    /// Names the folder and the remedy, if a database has failed to open in a read-only home. SQLite
    /// names neither, and must write even to read.
    pub(crate) fn explain_if_read_only(&self, error: Error) -> Error {
        let is_read_only = |folder: &PathBuf| {
            matches!(access(folder, AccessFlags::W_OK), Err(Errno::EROFS | Errno::EACCES))
        };
        // A session hides the home behind a read-only folder, for which there is another remedy.
        let may_be_hidden = env::text(env::SESSION).is_some();
        if may_be_hidden || error.hint().is_some() {
            return error;
        }
        match [self.path.clone(), self.path.join("store")].into_iter().find(is_read_only) {
            Some(folder) => {
                let message = format!("{} is read-only: {error}", folder.display());
                Error::new(ErrorKind::Unwritable, message).with_hint(
                    "even a query writes to the home; make it writable, or give --home a copy of it",
                )
            }
            None => error,
        }
    }

    /// Lists the YAML files in one of the home's folders, by their names without the extension.
    pub(crate) fn yaml_files(&self, folder: &str) -> Result<BTreeMap<String, PathBuf>> {
        let folder = self.path.join(folder);
        let entries = match folder.read_dir() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
            entries => entries.with_context(|| format!("cannot read {}", folder.display()))?,
        };
        let mut files = BTreeMap::new();
        for entry in entries.flatten() {
            if let Ok(name) = entry.file_name().into_string()
                && let Some(stem) = name.strip_suffix(".yaml").or(name.strip_suffix(".yml"))
                && !name.starts_with('.')
            {
                files.insert(stem.to_owned(), entry.path());
            }
        }
        Ok(files)
    }
}

fn locate(given: Option<PathBuf>) -> Result<PathBuf> {
    if let Some(path) = given.or_else(|| env::path(env::HOME)) {
        return Ok(path);
    }
    Ok(match env::path("XDG_DATA_HOME").filter(|data| data.is_absolute()) {
        Some(data) => data.join("lockmount"),
        None => paths::user_home()?.join(".local/share/lockmount"),
    })
}

/// Makes the folder if it is missing, and returns its real path.
fn create(path: &Path) -> io::Result<PathBuf> {
    match DirBuilder::new().recursive(true).mode(0o700).create(path) {
        Ok(()) => path.canonicalize(),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            Err(io::ErrorKind::NotADirectory.into())
        }
        Err(error) => Err(error),
    }
}

/// The store, with room on the disk for as long as it is open.
pub struct DecisionStore {
    store: Store,
    /// This field comes second, so that the loan is taken back once the store has closed.
    _loan: Option<reserve::Loan>,
}

impl Deref for DecisionStore {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

/// An open folder, with a short path that leads to it even after a folder above it is renamed.
pub(crate) struct HeldFolder {
    _folder: File,
    path: PathBuf,
}

impl HeldFolder {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let folder = File::open(path)?;
        let path = format!("/proc/self/fd/{}", folder.as_raw_fd()).into();
        Ok(Self { _folder: folder, path })
    }

    /// Returns the path, which is good in this process for as long as the folder is held.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

//! The settings in the home's `config.yaml`, which is optional, under those of the administrator.

use std::collections::{BTreeMap, BTreeSet};
use std::env::consts::{ARCH, OS};
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use lockmount_accesslog::analysis::{Direction, Margins, Settings, Thresholds};
use lockmount_intake::import::Policy;
use lockmount_skill::yaml::Spanned;
use lockmount_skill::{canonical_url, over_https};
use lockmount_store::fleet_policy::FleetPolicy;
use lockmount_store::{PublicKey, Store};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};

use super::age::Age;
use super::indexes::{self, TrustedIndex};
use super::machine::Machine;
use super::paths::{expand, real};
use super::{Home, Url, env, text_file, webhooks};
use crate::error::{Error, Result, ResultExt};

/// The name of the settings' file in a home.
pub const FILE: &str = "config.yaml";
pub(super) const FORMAT: u32 = 1;

/// The file, as it is written.
///
/// The sections for analysis and for webhooks are read only by what needs them, so that a mistake there
/// stops no session and no revocation.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ConfigFile {
    #[serde(rename = "version")]
    _version: Option<u32>,
    trusted_keys: Vec<Spanned<String>>,
    skills: Vec<PathBuf>,
    trusted_repositories: Vec<Spanned<String>>,
    keep_used: Option<Age>,
    policy: Option<Policy>,
    remote: Option<Url>,
    default_sets: Vec<String>,
    max_index_age: Option<Age>,
    host: Option<String>,
    single_host: bool,
    capabilities: Vec<String>,
    indexes: Vec<Spanned<indexes::Written>>,
    #[serde(rename = "dollars_per_million_tokens")]
    _price: IgnoredAny,
    #[serde(rename = "outcomes")]
    _outcomes: IgnoredAny,
    #[serde(rename = "thresholds")]
    _thresholds: IgnoredAny,
    #[serde(rename = "guards")]
    _guards: IgnoredAny,
    #[serde(rename = "webhooks")]
    _webhooks: IgnoredAny,
}

/// The file's sections for analysis.
#[derive(Default, Deserialize)]
#[serde(default)]
struct AnalysisSections {
    dollars_per_million_tokens: Option<f64>,
    outcomes: BTreeMap<String, Direction>,
    thresholds: Thresholds,
    guards: Margins,
}

/// The file's section for webhooks.
#[derive(Default, Deserialize)]
#[serde(default)]
struct WebhookSection {
    webhooks: BTreeMap<String, webhooks::Written>,
}

/// Reads some sections of a file of settings, which need not exist.
fn read<Sections: Default + DeserializeOwned>(path: &Path) -> Result<Sections> {
    if !path.exists() {
        return Ok(Sections::default());
    }
    Ok(text_file::parse::<Option<Sections>>(path, FORMAT)?.unwrap_or_default())
}

/// A home's settings, with their defaults filled in.
pub struct Config {
    /// The keys that are trusted besides the home's own.
    pub trusted_keys: Vec<PublicKey>,
    /// The public indexes whose verdicts are believed.
    pub indexes: Vec<TrustedIndex>,
    /// The folders that a session gets when it asks for nothing.
    pub skills: Vec<PathBuf>,
    /// How long `gc` keeps a version after its last use.
    pub keep_used: Age,
    /// What the home itself accepts. [`Home::import_policy`] adds its fleet's floor.
    pub(super) policy: Policy,
    /// The remote to use when a command names none.
    pub remote: Option<Url>,
    /// What this host has that a skill may require: its system, its processor, and the operator's words.
    pub capabilities: BTreeSet<String>,
    /// What the machine's administrator has fixed. The other fields already follow it.
    pub machine: Machine,
    home: PathBuf,
    default_sets: Vec<String>,
    max_index_age: Option<Age>,
    host: Option<String>,
    trusted_repositories: Vec<TrustedRepository>,
}

/// Repositories whose skills are all trusted, whatever they are.
enum TrustedRepository {
    Under(PathBuf),
    WithRemote(GlobMatcher),
}

impl Config {
    /// Returns whether the settings say that only one host ever uses `home`.
    pub(super) fn is_single_host(home: &Path) -> Result<bool> {
        Ok(read::<ConfigFile>(&home.join(FILE))?.single_host)
    }

    pub(super) fn webhooks(home: &Path) -> Result<Vec<webhooks::Endpoint>> {
        webhooks::checked(&read::<WebhookSection>(&home.join(FILE))?.webhooks, home)
    }

    pub(super) fn analysis(home: &Path) -> Result<Settings> {
        let path = home.join(FILE);
        // A section whose name is mistyped must not pass for one that is left out.
        read::<ConfigFile>(&path)?;
        let file: AnalysisSections = read(&path)?;
        if let Some(name) = file.guards.stray_outcome(&file.outcomes) {
            let problem = format!("`guards` has a margin for `{name}`, which is not in `outcomes`");
            return Err(Error::invalid(format!("{}: {problem}", path.display()))
                .with_hint(format!("add `outcomes: {{{name}: higher}}`, or `lower`")));
        }
        Ok(Settings {
            price: file.dollars_per_million_tokens,
            directions: file.outcomes,
            thresholds: file.thresholds,
            guards: file.guards,
            trials_together: 1,
        })
    }

    pub(super) fn load(home: &Path, machine: Machine) -> Result<Self> {
        let path = home.join(FILE);
        let file: ConfigFile = read(&path)?;
        let place =
            |entry: &Spanned<String>| format!("{}:{}", path.display(), entry.referenced.line());
        let repositories = file.trusted_repositories.iter().map(|entry| {
            TrustedRepository::parse(&entry.value, home).with_context(|| place(entry))
        });
        let trusted_keys = if machine.trusted_keys.is_empty() {
            read_keys(&file.trusted_keys, &path)?
        } else {
            machine.trusted_keys.clone()
        };
        // An administrator who fixes the keys has decided whom this machine believes.
        let indexes =
            file.indexes.iter().filter(|_| machine.trusted_keys.is_empty()).map(|entry| {
                let place = || format!("{}:{}", path.display(), entry.referenced.line());
                entry.value.checked(home).with_context(place)
            });
        Ok(Self {
            indexes: indexes.collect::<Result<_>>()?,
            trusted_repositories: repositories.collect::<Result<_>>()?,
            trusted_keys,
            skills: file.skills.iter().map(|folder| expand(folder, home)).collect::<Result<_>>()?,
            keep_used: file.keep_used.unwrap_or(Age::days(30)),
            policy: file.policy.unwrap_or_default(),
            remote: machine.remote.clone().or(file.remote),
            capabilities: [OS, ARCH]
                .map(String::from)
                .into_iter()
                .chain(file.capabilities)
                .collect(),
            max_index_age: [file.max_index_age, machine.max_index_age]
                .into_iter()
                .flatten()
                .max_by_key(|age| age.ago().0),
            host: file.host,
            default_sets: file.default_sets,
            home: home.to_owned(),
            machine,
        })
    }

    /// Returns the sets of a session that asks for nothing: the home's own choice, else the
    /// administrator's, else the fleet's.
    pub fn default_sets<'a>(&'a self, policy: &'a FleetPolicy) -> &'a [String] {
        let choices = [&self.default_sets, &self.machine.default_sets, &policy.default_sets];
        choices.into_iter().find(|sets| !sets.is_empty()).map_or(&[], Vec::as_slice)
    }

    /// Returns the names of the sets that this host follows: the required ones and its default ones.
    ///
    /// It is `None` where nothing names any, or the home's policy cannot be read. Such a host follows
    /// every published set.
    pub fn followed_sets(&self) -> Option<BTreeSet<String>> {
        self.followed_sets_under(&FleetPolicy::of_home(&self.home).ok()?)
    }

    /// Does the same for a `policy` that the home has yet to keep, such as that of a new index.
    pub fn followed_sets_under(&self, policy: &FleetPolicy) -> Option<BTreeSet<String>> {
        let required = self.machine.required_sets.iter().chain(&policy.required_sets);
        let followed: BTreeSet<_> = required.chain(self.default_sets(policy)).cloned().collect();
        (!followed.is_empty()).then_some(followed)
    }

    /// Returns whether all the skills of the repository at `root` are trusted, whatever they are.
    pub fn trusts(&self, root: &Path) -> bool {
        let remote = std::cell::LazyCell::new(|| lockmount_store::folder::git_remote(root));
        self.trusted_repositories.iter().any(|trusted| match trusted {
            TrustedRepository::Under(folder) => root.starts_with(folder),
            TrustedRepository::WithRemote(glob) => {
                remote.as_ref().is_some_and(|url| glob.is_match(over_https(url)))
            }
        })
    }

    /// Returns this machine's name in shipped records, in a form that a folder's name can have.
    pub fn host(&self) -> String {
        self.machine.host.clone().unwrap_or_else(|| host_name(self.host.clone()))
    }

    /// Says why the home may be missing a revocation, if its index is older than `max_index_age`.
    pub fn staleness(&self, store: &Store) -> Result<Option<String>> {
        let Some(max_age) = self.max_index_age else { return Ok(None) };
        let mut remotes = store.remotes().list()?;
        if let Some(configured) = &self.remote {
            remotes.retain(|known| known.url == configured.as_str());
        }
        let Some(oldest) = remotes.iter().min_by_key(|known| &known.signed) else {
            return Ok(Some("this home has `max_index_age`, and has pulled no index".into()));
        };
        Ok((jiff::Timestamp::from(oldest.signed).as_microsecond() < max_age.ago().0).then(|| {
            format!(
                "the index of {} was signed at {}, which is past `max_index_age`",
                oldest.url, oldest.signed
            )
        }))
    }
}

/// Returns this machine's name, given the one that the settings have.
pub(super) fn host_name(configured: Option<String>) -> String {
    let name = env::text(env::HOST)
        .or(configured)
        .or_else(|| nix::unistd::gethostname().ok()?.into_string().ok())
        .filter(|name| !name.is_empty());
    name.as_deref().unwrap_or("unknown").replace(is_unsafe_in_name, "-")
}

fn is_unsafe_in_name(letter: char) -> bool {
    !letter.is_ascii_alphanumeric() && !"._-".contains(letter)
}

/// Returns whether a host can have `name` just as it is.
pub fn is_host_name(name: &str) -> bool {
    name.len() <= 100 && !name.trim_matches('.').is_empty() && !name.contains(is_unsafe_in_name)
}

/// Reads a home's settings as they are written, with no defaults.
pub fn written(home: &Home) -> Result<Map<String, Value>> {
    read_keys_and_values(&home.path().join(FILE))
}

fn read_keys_and_values(path: &Path) -> Result<Map<String, Value>> {
    let parsed = path.is_file().then(|| text_file::parse::<Option<_>>(path, FORMAT));
    Ok(parsed.transpose()?.flatten().unwrap_or_default())
}

impl TrustedRepository {
    fn parse(entry: &str, home: &Path) -> Result<Self> {
        if entry.starts_with(['/', '~']) {
            Ok(Self::Under(real(&expand(Path::new(entry), home)?)))
        } else if entry.contains(':') {
            let remote = over_https(&canonical_url(entry, home));
            let glob = GlobBuilder::new(&remote).literal_separator(true).build();
            Ok(Self::WithRemote(glob?.compile_matcher()))
        } else {
            Err(Error::invalid(format!("`{entry}` is neither a whole path nor a URL"))
                .with_hint("start it with `/`, `~`, `https://` or `git@HOST:`"))
        }
    }
}

/// Reads the `policy` of a file that has the form of `config.yaml`.
pub fn policy_in(path: &Path) -> Result<Policy> {
    Ok(read::<ConfigFile>(path)?.policy.unwrap_or_default())
}

/// Gives a `scratch` home the policy in `file`, or else that of `home`. It gets no other setting, since
/// a remote would receive its versions.
pub(crate) fn copy_policy(file: Option<&Path>, home: &Home, scratch: &Home) -> Result<()> {
    let read = read_keys_and_values;
    let target = scratch.path().join(FILE);
    let mut settings = read(&target)?;
    settings.extend(read(file.unwrap_or(&home.path().join(FILE)))?.remove_entry("policy"));
    Ok(lockmount_store::save(&target, serde_json::to_string(&settings)?)?)
}

/// Reads the `trusted_keys` of the settings in `file`.
pub(super) fn read_keys(entries: &[Spanned<String>], file: &Path) -> Result<Vec<PublicKey>> {
    let folder = file.parent().unwrap_or(file);
    let read = |entry: &Spanned<String>| {
        read_key(&entry.value, folder)
            .with_context(|| format!("{}:{}", file.display(), entry.referenced.line()))
    };
    entries.iter().map(read).collect()
}

/// Reads an entry of `trusted_keys`, which is a key or the path of one.
pub(super) fn read_key(entry: &str, folder: &Path) -> Result<PublicKey> {
    if entry.contains("-----BEGIN") {
        return Ok(PublicKey::from_pem(entry, "it")?);
    }
    let path = expand(Path::new(entry), folder)?;
    Ok(PublicKey::from_pem(&text_file::read(&path)?, &path.display().to_string())?)
}

//! `config.yaml`, which is optional.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use globset::{GlobBuilder, GlobMatcher};
use lockmount_accesslog::analysis::{Direction, Settings, Thresholds};
use lockmount_store::import::Policy;
use lockmount_store::yaml::{self, Spanned};
use lockmount_store::{Note, PublicKey, canonical_url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::age::Age;
use crate::error::Refusal;
use crate::fleet::Url;
use crate::harness::real;
use crate::home::expand;

const FORMAT: u32 = 1;

/// So that a device given by mistake is not read for ever.
const MOST_BYTES: u64 = 64 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Typed {
    #[serde(rename = "version")]
    _version: Option<u32>,
    trusted_keys: Vec<Spanned<String>>,
    skills: Vec<PathBuf>,
    trusted_repositories: Vec<Spanned<String>>,
    keep_used: Option<Age>,
    dollars_per_million_tokens: Option<f64>,
    outcomes: BTreeMap<String, Direction>,
    thresholds: Thresholds,
    policy: Option<Policy>,
    remote: Option<Url>,
    max_index_age: Option<Age>,
    host: Option<String>,
}

pub struct Config {
    /// Trusted besides the home's own.
    pub trusted_keys: Vec<PublicKey>,
    /// The folders that a session gets when it asks for nothing.
    pub skills: Vec<PathBuf>,
    /// How long `gc` keeps a version after its last use.
    pub keep_used: Age,
    pub analysis: Settings,
    pub policy: Policy,
    pub remote: Option<Url>,
    pub max_index_age: Option<Age>,
    /// Its name in shipped records.
    pub host: Option<String>,
    trusted_folders: Vec<PathBuf>,
    trusted_remotes: Vec<GlobMatcher>,
}

impl Config {
    pub fn load(home: &Path) -> Result<Self> {
        let path = home.join("config.yaml");
        let typed = match path.exists() {
            true => parse::<Option<Typed>>(&path, FORMAT)?.unwrap_or_default(),
            false => Typed::default(),
        };
        let place =
            |entry: &Spanned<String>| format!("{}:{}", path.display(), entry.referenced.line());
        let keys = typed
            .trusted_keys
            .iter()
            .map(|it| read_key(&it.value, home).with_context(|| place(it)));
        let (mut trusted_folders, mut trusted_remotes) = (Vec::new(), Vec::new());
        for entry in &typed.trusted_repositories {
            if entry.value.starts_with(['/', '~']) {
                trusted_folders.push(real(&expand(Path::new(&entry.value), home)?));
            } else if entry.value.contains(':') {
                let glob = GlobBuilder::new(&canonical_url(&entry.value, home))
                    .literal_separator(true)
                    .build();
                trusted_remotes.push(glob.with_context(|| place(entry))?.compile_matcher());
            } else {
                let message = format!(
                    "{}: `{}` is neither a whole path nor a URL",
                    place(entry),
                    entry.value
                );
                return Err(Refusal::new(
                    message,
                    "start it with `/`, `~`, `https://` or `git@HOST:`",
                )
                .into());
            }
        }
        Ok(Self {
            trusted_keys: keys.collect::<Result<_>>()?,
            skills: typed
                .skills
                .iter()
                .map(|folder| expand(folder, home))
                .collect::<Result<_>>()?,
            keep_used: typed.keep_used.unwrap_or(Age::days(30)),
            analysis: Settings {
                price: typed.dollars_per_million_tokens,
                directions: typed.outcomes,
                thresholds: typed.thresholds,
            },
            policy: typed.policy.unwrap_or_default(),
            remote: typed.remote,
            max_index_age: typed.max_index_age,
            host: typed.host,
            trusted_folders,
            trusted_remotes,
        })
    }

    /// Whether all the skills of the repository at `root` are trusted, whatever they are.
    pub fn trusts(&self, root: &Path) -> bool {
        let remote = || lockmount_store::remote(root);
        self.trusted_folders.iter().any(|folder| root.starts_with(folder))
            || (!self.trusted_remotes.is_empty()
                && remote()
                    .is_some_and(|url| self.trusted_remotes.iter().any(|glob| glob.is_match(&url))))
    }
}

/// The `policy` of a file that has the form of `config.yaml`.
pub fn policy_in(path: &Path) -> Result<Policy> {
    Ok(parse::<Option<Typed>>(path, FORMAT)?.and_then(|typed| typed.policy).unwrap_or_default())
}

/// An entry is a key, or the path of one.
fn read_key(entry: &str, home: &Path) -> Result<PublicKey> {
    if entry.contains("-----BEGIN") {
        return Ok(PublicKey::from_pem(entry, "it")?);
    }
    let path = expand(Path::new(entry), home)?;
    let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let pem = yaml::decode(&bytes).map_err(|problem| Note::at(&path, problem))?;
    Ok(PublicKey::from_pem(&pem, &path.display().to_string())?)
}

pub fn parse<T: DeserializeOwned>(path: &Path, known: u32) -> Result<T> {
    Ok(yaml::parse(&text(path, known)?).map_err(|problem| Note::at(path, problem))?)
}

/// Reads a file that people write. A newer one may not parse at all, so its version comes first.
pub fn text(path: &Path, known: u32) -> Result<String> {
    let text = decoded(path)?;
    if let Some(found) = yaml::format_version(&text).filter(|found| *found > known) {
        let path = path.display();
        let message =
            format!("{path} has format version {found}, and this lockmount reads up to {known}");
        return Err(Refusal::new(message, "upgrade lockmount").into());
    }
    Ok(text)
}

pub fn decoded(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MOST_BYTES).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    let text = yaml::decode(&bytes).map_err(|problem| Note::at(path, problem))?;
    Ok(text.into_owned())
}

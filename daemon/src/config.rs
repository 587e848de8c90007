//! `config.yaml`, which is optional.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use lockmount_store::{Note, PublicKey, yaml};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::Refusal;
use crate::home::expand;

const FORMAT: u32 = 1;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Typed {
    #[serde(rename = "version")]
    _version: Option<u32>,
    trusted_keys: Vec<String>,
    skills: Vec<PathBuf>,
}

pub struct Config {
    /// Trusted besides the home's own.
    pub trusted_keys: Vec<PublicKey>,
    /// The folders that a session gets when it asks for nothing.
    pub skills: Vec<PathBuf>,
}

impl Config {
    pub fn load(home: &Path) -> Result<Self> {
        let path = home.join("config.yaml");
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            bytes => bytes.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let typed = parse::<Option<Typed>>(&path, &bytes, FORMAT)?.unwrap_or_default();
        let keys = typed.trusted_keys.iter().zip(1..).map(|(entry, number)| {
            read_key(entry, home)
                .with_context(|| format!("{}: entry {number} of `trusted_keys`", path.display()))
        });
        Ok(Self {
            trusted_keys: keys.collect::<Result<_>>()?,
            skills: typed
                .skills
                .iter()
                .map(|folder| expand(folder, home))
                .collect::<Result<_>>()?,
        })
    }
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

/// Reads a file that people write. A newer one may not parse at all, so its version comes first.
pub fn parse<T: DeserializeOwned>(path: &Path, bytes: &[u8], known: u32) -> Result<T> {
    let text = yaml::decode(bytes).map_err(|problem| Note::at(path, problem))?;
    if let Some(found) = yaml::format_version(&text).filter(|found| *found > known) {
        let path = path.display();
        let message =
            format!("{path} has format version {found}, and this lockmount reads up to {known}");
        return Err(Refusal::new(message, "upgrade lockmount").into());
    }
    Ok(yaml::parse(&text).map_err(|problem| Note::at(path, problem))?)
}

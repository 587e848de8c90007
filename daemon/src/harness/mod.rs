//! What differs from one harness to the next. It is data, and no code asks which harness it has.

use std::path::{Path, PathBuf};

use anyhow::Result;
use lockmount_accesslog::Rules;
use lockmount_store::yaml;
use serde::Deserialize;

use crate::error::Refusal;
use crate::home::expand;

const GENERIC: &str = "generic";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    #[serde(skip)]
    pub id: String,
    folders: Folders,
    #[serde(default)]
    pub rules: Rules,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Folders {
    user: Vec<PathBuf>,
}

impl Profile {
    pub fn find(id: Option<&str>) -> Result<Self> {
        if let Some(other) = id.filter(|id| *id != GENERIC) {
            let message = format!("there is no harness `{other}`");
            return Err(Refusal::new(message, format!("the profiles are: {GENERIC}")).into());
        }
        Ok(Self { id: GENERIC.into(), ..yaml::parse(include_str!("profiles/generic.yaml"))? })
    }

    pub fn user_folders(&self) -> Result<Vec<PathBuf>> {
        self.folders.user.iter().map(|folder| expand(folder, Path::new(""))).collect()
    }
}

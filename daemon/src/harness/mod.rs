//! What differs from one harness to the next. It is data, and no code asks which harness it has.

mod directions;
mod folders;
pub mod hook;
pub(crate) mod interpreter;
mod lint;
pub mod procfs;
pub mod repository;
pub mod roles;
mod settings;
pub mod setup;
pub mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::Path;

use lockmount_accesslog::Rules;
use lockmount_lockfile::{Serving, catalog};
use lockmount_skill::lint::Limits;
use lockmount_skill::yaml;
use serde::Deserialize;

pub use self::directions::Directions;
pub use self::folders::{Folder, Folders, skills_in};
use self::hook::Hook;
use self::setup::{Installation, Need, Setup};
use crate::error::{Error, Result};
use crate::home::{Home, text_file};

pub const GENERIC: &str = "generic";

/// In the home.
const FOLDER: &str = "harnesses";
const FORMAT: u32 = 1;

/// A profile that comes with lockmount.
struct BuiltIn {
    id: &'static str,
    /// The same as the profile's `commands`, so that a start need parse only one profile.
    commands: &'static [&'static str],
    text: &'static str,
}

macro_rules! built_in {
    ($($id:literal: $commands:expr,)*) => {
        &[$(BuiltIn {
            id: $id,
            commands: &$commands,
            text: include_str!(concat!("profiles/", $id, ".yaml")),
        }),*]
    };
}

const BUILT_IN: &[BuiltIn] = built_in![
    "claude-code": ["claude"],
    "codex": ["codex"],
    "gemini-cli": ["gemini"],
    "opencode": ["opencode"],
    "pi": ["pi"],
    "qwen-code": ["qwen"],
    "copilot": ["copilot"],
    "goose": ["goose"],
    "cursor": ["cursor-agent"],
    "amp": ["amp"],
    "holaryn": ["holaryn"],
    "glrs": ["glrs"],
    "cetas": ["cetas"],
    "oz0": ["oz0"],
    "generic": [],
    "mcp": [],
    "site": [],
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    #[serde(skip)]
    pub id: String,
    #[serde(default, rename = "version")]
    _version: Option<u32>,
    /// The file names that it is started by.
    #[serde(default)]
    pub commands: Vec<String>,
    /// First arguments that start no session, and that take no option before them.
    #[serde(default)]
    subcommands: Vec<String>,
    /// Options and subcommands with which it hands its work to a server that runs already.
    #[serde(default)]
    remote_control: Vec<String>,
    /// What it needs in order to see the mount.
    #[serde(default)]
    pub arguments: Vec<String>,
    pub folders: Folders,
    #[serde(default)]
    pub serving: Serving,
    #[serde(default)]
    pub catalog: catalog::Rules,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub rules: Rules,
    #[serde(default)]
    pub hook: Option<Hook>,
    /// What it must be given for each thing that a session may need.
    #[serde(default)]
    pub setup: BTreeMap<Need, Setup>,
}

impl Profile {
    /// Reads the profile called `id`. One in the home comes before a built-in one.
    pub fn named(home: &Home, id: &str) -> Result<Self> {
        let profile = if let Some(path) = home.yaml_files(FOLDER)?.get(id) {
            text_file::parse(path, FORMAT)?
        } else if let Some(built_in) = BUILT_IN.iter().find(|built_in| built_in.id == id) {
            yaml::parse(built_in.text)?
        } else {
            let known = Vec::from_iter(ids(home)?).join(", ");
            return Err(Error::not_found(format!("there is no harness `{id}`"))
                .with_hint(format!("the profiles are: {known}")));
        };
        Ok(Self { id: id.into(), ..profile })
    }

    /// Reads the profile called `id` if one is given, else the one that `command` starts, else the
    /// generic one.
    pub fn find(home: &Home, id: Option<&str>, command: &[OsString]) -> Result<Self> {
        let program = command.first().and_then(|word| Path::new(word).file_name()?.to_str());
        if let (None, Some(program)) = (id, program) {
            let own = home.yaml_files(FOLDER)?;
            let built_in = BUILT_IN.iter().filter(|built_in| built_in.commands.contains(&program));
            for id in own.keys().map(String::as_str).chain(built_in.map(|built_in| built_in.id)) {
                let profile = Self::named(home, id)?;
                if profile.is_command(program.as_ref()) {
                    return Ok(profile);
                }
            }
        }
        Self::named(home, id.unwrap_or(GENERIC))
    }

    /// Reads every profile, in the order of their ids.
    pub fn all(home: &Home) -> Result<Vec<Self>> {
        ids(home)?.iter().map(|id| Self::named(home, id)).collect()
    }

    pub fn is_command(&self, word: &OsStr) -> bool {
        self.commands.iter().any(|command| Path::new(word).file_name() == Some(command.as_ref()))
    }

    /// The setup for `need`, unless this command line cannot take it.
    pub fn setup_for(&self, need: Need, command: &[OsString]) -> Option<&Setup> {
        let setup = self.setup.get(&need)?;
        let has_place = setup.arguments.is_empty() || self.place_for_arguments(command).is_some();
        (has_place && !setup.is_ruled_out(command)).then_some(setup)
    }

    pub fn add_arguments(&self, command: &mut Vec<OsString>, installation: &Installation) {
        let own = Vec::from_iter(
            self.arguments.iter().filter(|it| !command.iter().any(|given| given == it.as_str())),
        );
        if let Some(at) = self.place_for_arguments(command) {
            command
                .splice(at..at, own.into_iter().chain(&installation.arguments).map(OsString::from));
        }
    }

    /// Where in a command line options for the harness go, if it starts a session of it.
    pub fn place_for_arguments(&self, command: &[OsString]) -> Option<usize> {
        let at = command.iter().position(|word| self.is_command(word))? + 1;
        let is_other =
            |next: &OsString| self.subcommands.iter().any(|known| next == known.as_str());
        (!command.get(at).is_some_and(is_other)).then_some(at)
    }
}

fn ids(home: &Home) -> Result<BTreeSet<String>> {
    let built_in = BUILT_IN.iter().map(|built_in| built_in.id.to_owned());
    Ok(home.yaml_files(FOLDER)?.into_keys().chain(built_in).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_of_built_in_profiles_agrees_with_their_files() {
        for BuiltIn { id, commands, text } in BUILT_IN {
            assert_eq!(yaml::parse::<Profile>(text).unwrap().commands, *commands, "{id}");
        }
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/harness/profiles");
        assert_eq!(std::fs::read_dir(folder).unwrap().count(), BUILT_IN.len());
    }
}

//! What differs from one harness to the next. It is data, and no code asks which harness it has.

mod directions;
mod findings;
mod folders;
pub mod roles;
mod settings;
pub mod setup;
pub mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::Result;
use lockmount_accesslog::Rules;
use lockmount_lockfile::{Serving, catalog};
use lockmount_store::{lint, yaml};
use serde::Deserialize;

pub use self::directions::Directions;
pub use self::folders::{Folder, Folders, real, skills_in};
use self::setup::{Installation, Need, Setup};
use crate::error::Refusal;
use crate::home::Home;
use crate::hook::Hook;

pub const GENERIC: &str = "generic";

/// In the home.
const FOLDER: &str = "harnesses";
const FORMAT: u32 = 1;

macro_rules! built_in {
    ($($id:literal)*) => { &[$(($id, include_str!(concat!("profiles/", $id, ".yaml")))),*] };
}

const BUILT_IN: &[(&str, &str)] = built_in![
    "claude-code" "codex" "gemini-cli" "opencode" "pi" "qwen-code" "copilot"
    "goose" "cursor" "amp" "holaryn" "glrs" "cetas" "oz0" "generic" "mcp" "site"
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
    pub limits: lint::Limits,
    #[serde(default)]
    pub rules: Rules,
    #[serde(default)]
    pub hook: Option<Hook>,
    /// What it must be given for each thing that a session may need.
    #[serde(default)]
    pub setup: BTreeMap<Need, Setup>,
}

impl Profile {
    /// The one called `id`, else the one whose command `program` is, else the generic one. The
    /// home's come before the built-in ones.
    pub fn find(home: &Home, id: Option<&str>, program: Option<&OsStr>) -> Result<Self> {
        let own = home.yaml_files(FOLDER)?;
        let ids = || own.keys().map(String::as_str).chain(BUILT_IN.iter().map(|(id, _)| *id));
        let load = |id: &str| -> Result<Option<Self>> {
            let profile = match own.get(id) {
                Some(path) => Some(crate::config::parse(path, FORMAT)?),
                None => built_in(id).map(yaml::parse).transpose()?,
            };
            Ok(profile.map(|profile| Self { id: id.into(), ..profile }))
        };
        let name = program.map(Path::new).and_then(Path::file_name).and_then(OsStr::to_str);
        if let (None, Some(name)) = (id, name) {
            // Parsing every built-in profile would cost more than the rest of a start.
            let may_fit = |id: &&str| {
                own.contains_key(*id)
                    || built_in(id).is_some_and(|text| {
                        text.lines()
                            .any(|line| line.starts_with("commands:") && line.contains(name))
                    })
            };
            for id in ids().filter(may_fit) {
                if let Some(profile) = load(id)?.filter(|it| it.is_command(name.as_ref())) {
                    return Ok(profile);
                }
            }
        }
        let id = id.unwrap_or(GENERIC);
        Ok(load(id)?.ok_or_else(|| {
            let known = Vec::from_iter(BTreeSet::from_iter(ids())).join(", ");
            Refusal::new(
                format!("there is no harness `{id}`"),
                format!("the profiles are: {known}"),
            )
        })?)
    }

    pub fn all(home: &Home) -> Result<Vec<Self>> {
        let own = home.yaml_files(FOLDER)?.into_keys();
        let ids = BTreeSet::from_iter(own.chain(BUILT_IN.iter().map(|(id, _)| id.to_string())));
        ids.iter().map(|id| Self::find(home, Some(id), None)).collect()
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

fn built_in(id: &str) -> Option<&'static str> {
    BUILT_IN.iter().find(|(known, _)| *known == id).map(|(_, text)| *text)
}

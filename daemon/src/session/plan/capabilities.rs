//! What the way that skills reach a harness makes possible.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{self, PathBuf};

use lockmount_lockfile::{Manual, Serving};
use lockmount_skill::Digest;

use crate::error::Result;
use crate::harness::Profile;
use crate::harness::hook::Hook;
use crate::harness::setup::{Need, Setup};
use crate::session::CommandSpec;

/// What a session can do for its skills, which decides the modes that they can have.
///
/// The default can only serve files, as a static site does.
#[derive(Clone, Debug, Default)]
pub struct Capabilities {
    /// The command line that starts the harness. It is empty if lockmount starts none.
    pub command: Vec<OsString>,
    /// Which of the workspace's own skills are in the lock.
    pub repository: RepositorySkills,
    /// How the user's own skills can stay in their folders, or `None` if they can only be copied.
    pub in_place: Option<InPlace>,
    /// Whether and when the harness can be given a skill's text unasked.
    pub preload: Preload,
    /// Whether imported skills can go in a folder of their own.
    pub has_imports_folder: bool,
    /// Whether the harness can be given settings that hide a skill from its model.
    pub hides_by_settings: bool,
    /// Whether the skills will be used on other hosts, so that what this one lacks does not matter.
    pub is_for_other_hosts: bool,
    /// Whether the caller adds a skill of its own, so that a lock with none is no mistake.
    pub may_be_empty: bool,
    /// Whether a hook will show each prompt to the router. An eval's never does.
    pub sees_prompts: bool,
}

/// How a session that starts its harness can leave the user's skills in their folders.
#[derive(Clone, Debug, Default)]
pub struct InPlace {
    /// The folders that take the place of the harness's user folders.
    pub at: Vec<PathBuf>,
    /// Whether they are wanted even beside a set, a folder or a lock.
    pub beside_lock: bool,
    /// Whether the session makes mounts.
    pub can_mount: bool,
}

/// Which of a workspace's own skills a lock has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum RepositorySkills {
    /// None, since lockmount has no say in what the harness finds there.
    #[default]
    Ignored,
    /// Those that the user has trusted.
    Trusted,
    /// Those trusted ones that have these digests.
    Only(HashSet<Digest>),
}

/// When a harness can be given a skill's text unasked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Preload {
    /// It cannot.
    #[default]
    Never,
    /// When the session starts.
    AtStart {
        /// The limit on all the text together, if there is one.
        max_bytes: Option<usize>,
    },
    /// When `attach` joins the harness to the session.
    OnAttach,
}

impl Capabilities {
    /// Returns the capabilities of a session that starts the command of `spec`.
    pub fn of_command(profile: &Profile, spec: &CommandSpec) -> Result<Self> {
        let command = &spec.command;
        let at = spec.at.iter().map(path::absolute).collect::<Result<_, _>>()?;
        let has_hook = !spec.no_hooks && profile.setup_for(Need::Hook, command).is_some();
        let can_route = profile.hook.as_ref().is_some_and(Hook::can_route);
        Ok(Self {
            sees_prompts: has_hook && can_route && !spec.is_sandboxed,
            command: command.clone(),
            in_place: Some(InPlace { at, beside_lock: spec.own, can_mount: !spec.no_mount }),
            repository: RepositorySkills::Trusted,
            ..Self::with_setups(|need| profile.setup_for(need, command))
        })
    }

    /// Returns those of a command line that rules out none of the profile's setups.
    pub fn of_plain_command(profile: &Profile) -> Self {
        Self { repository: RepositorySkills::Trusted, ..Self::of_client(profile) }
    }

    /// Returns those of a client that asks for its skills, and has no workspace that lockmount sees.
    pub fn of_client(profile: &Profile) -> Self {
        Self::with_setups(|need| profile.setup.get(&need))
    }

    /// Returns those of a mount at a folder, where lockmount does not start the harness.
    pub fn of_mount(profile: &Profile) -> Self {
        let can_preload = profile.setup.contains_key(&Need::Preload);
        let preload = if can_preload { Preload::OnAttach } else { Preload::Never };
        Self { preload, ..Self::default() }
    }

    fn with_setups<'a>(setup_for: impl Fn(Need) -> Option<&'a Setup>) -> Self {
        let preload = match setup_for(Need::Preload) {
            Some(setup) => Preload::AtStart { max_bytes: setup.max_bytes },
            None => Preload::Never,
        };
        Self {
            preload,
            has_imports_folder: setup_for(Need::Imports).is_some(),
            hides_by_settings: setup_for(Need::Manual).is_some(),
            ..Self::default()
        }
    }

    /// Returns how files are served to this harness with these capabilities.
    pub(super) fn serving(&self, profile: &Profile) -> Serving {
        let mut serving = Serving {
            has_extra_folder: self.has_imports_folder,
            preloads: matches!(self.preload, Preload::AtStart { .. }),
            preloads_later: self.preload == Preload::OnAttach,
            ..profile.serving.clone()
        };
        if matches!(serving.manual, Some(Manual::Settings)) && !self.hides_by_settings {
            serving.manual = None;
        }
        serving
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_evals_prompts_are_not_routed() {
        let text = include_str!("../../harness/profiles/claude-code.yaml");
        let profile: Profile = lockmount_skill::yaml::parse(text).unwrap();
        for is_sandboxed in [false, true] {
            let spec =
                CommandSpec { command: vec!["claude".into()], is_sandboxed, ..Default::default() };
            let capabilities = Capabilities::of_command(&profile, &spec).unwrap();
            assert_eq!(capabilities.sees_prompts, !is_sandboxed);
        }
    }
}

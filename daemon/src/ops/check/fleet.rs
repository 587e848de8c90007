//! Reads `fleet.yaml` on both sides, and finds what is wrong with the working tree's.
//!
//! A change is checked by the policy, and reviewed by the owners, that its base branch has now. So
//! it can weaken neither, not even by starting from an old commit.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use lockmount_intake::fleet_file::{FILE, FleetFile, Folders, MovedBy};
use lockmount_skill::lint::{Finding, Severity};
use lockmount_skill::{Note, nearest};
use lockmount_store::fleet_policy::KeyGrant;

use super::base::Base;
use super::sets::SetFile;
use super::trees::Side;
use crate::error::Result;
use crate::home::{Url, text_file};
use crate::ops::git::Git;

/// A repository's settings, on each side that has the file.
pub(super) struct Fleet {
    /// Those of the working tree.
    pub now: Option<Result<FleetFile, Note>>,
    /// Those of the commit at which the branch left its base.
    forked: Option<Result<FleetFile, Note>>,
    /// Those of the base's latest commit.
    tip: Option<Result<FleetFile, Note>>,
    has_base: bool,
}

impl Fleet {
    pub fn read(git: &Git, base: Option<&Base>) -> Self {
        let at = |commit: &str| {
            let bytes = git.run(&["cat-file", "blob", &format!("{commit}:{FILE}")]).ok()?;
            Some(FleetFile::parse(&bytes))
        };
        let path = git.root.join(FILE);
        let read = || match text_file::read_bytes(&path) {
            _ if path.is_symlink() => Err(Note::new(FILE.as_ref(), "it must not be a link")),
            Ok(bytes) => FleetFile::parse(&bytes),
            Err(error) => Err(Note::new(FILE.as_ref(), error)),
        };
        Self {
            now: path.is_file().then(read),
            forked: base.and_then(|base| at(&base.commit)),
            tip: base.and_then(|base| at(&base.tip)),
            has_base: base.is_some(),
        }
    }

    /// Returns the working tree's settings, if they can be read.
    pub fn settings(&self) -> Option<&FleetFile> {
        readable(&self.now)
    }

    /// Returns the `fleet.yaml` that the change is checked by: the base branch's, or with no base the
    /// working tree's.
    pub fn in_force(&self) -> Option<&FleetFile> {
        if self.has_base { readable(&self.tip) } else { self.settings() }
    }

    /// Returns the folders that a merge would publish.
    pub fn folders(&self) -> Option<&Folders> {
        self.settings().map(|settings| &settings.folders)
    }

    /// Returns whether the change publishes other folders than its base did.
    pub fn has_other_folders(&self) -> bool {
        self.folders() != readable(&self.forked).map(|settings| &settings.folders)
    }

    /// Writes what the policy in force says of imports and lint to `folder`, in the form of
    /// `config.yaml`. Returns the file, or `None` if the policy does not say.
    pub fn write_config(&self, folder: &Path) -> Result<Option<PathBuf>> {
        let policy = self.in_force().and_then(FleetFile::good_policy);
        let Some(imports) = policy.and_then(|policy| policy.parsed.imports.as_ref()) else {
            return Ok(None);
        };
        let path = folder.join("config.yaml");
        std::fs::write(&path, serde_json::json!({ "policy": imports }).to_string())?;
        Ok(Some(path))
    }

    /// Finds what is wrong with the settings of the working tree at `root`, which has `sets`.
    pub fn findings(&self, root: &Path, sets: &[SetFile]) -> Vec<Finding> {
        let invalid = |note| Finding::of_note("fleet-invalid", Severity::Error, note);
        let settings = match &self.now {
            Some(Ok(settings)) => settings,
            Some(Err(note)) => return vec![invalid(note.clone())],
            None if self.forked.is_some() => {
                return vec![invalid(note(1, "without this file, no merge is published"))];
            }
            None => return Vec::new(),
        };
        let mut mistakes = Vec::new();
        if let Some((remote, line)) = &settings.remote
            && let Err(error) = Url::parse(remote)
        {
            mistakes.push(note(*line, error));
        }
        for folder in settings.folders.skills.iter().map(|folder| folder.as_str()) {
            if !root.join(folder).is_dir() {
                mistakes.push(note(1, format!("there is no folder of skills `{folder}`")));
            }
        }
        let had_sets = readable(&self.forked)
            .is_some_and(|forked| root.join(forked.folders.sets.as_str()).is_dir());
        let sets_folder = settings.folders.sets.as_str();
        if had_sets && !root.join(sets_folder).is_dir() {
            mistakes.push(note(1, format!("there is no folder of sets `{sets_folder}`")));
        }
        mistakes.extend(unknown_channels(settings, sets));
        let mut findings: Vec<_> = mistakes.into_iter().map(invalid).collect();
        findings.extend(policy_mistakes(settings, sets).into_iter().map(invalid));
        findings.extend(awaited_promotions(settings, sets));
        findings.extend(self.far_reaching_changes(settings));
        findings
    }

    /// Points reviewers to the changes that reach every host, and that no table shows.
    fn far_reaching_changes(&self, now: &FleetFile) -> Vec<Finding> {
        let Some(forked) = readable(&self.forked) else { return Vec::new() };
        let remote = |settings: &FleetFile| settings.remote.clone().map(|(url, _)| url);
        let policy = |settings: &FleetFile| Some(settings.good_policy()?.parsed.clone());
        let mut changes = Vec::new();
        if remote(forked).is_some() && remote(forked) != remote(now) {
            let line = now.remote.as_ref().map_or(1, |(_, line)| *line);
            changes.push(note(line, "the remote has changed, and hosts do not follow it there"));
        }
        if policy(forked) != policy(now) {
            let line = now.good_policy().map_or(1, |policy| policy.line);
            changes.push(note(line, "the policy has changed; this check went by the base's"));
        }
        let warn = |note| Finding::of_note("fleet-changed", Severity::Warning, note);
        changes.into_iter().map(warn).collect()
    }
}

fn readable(side: &Option<Result<FleetFile, Note>>) -> Option<&FleetFile> {
    side.as_ref()?.as_ref().ok()
}

fn note(line: usize, message: impl ToString) -> Note {
    Note { line: Some(line), ..Note::new(FILE.as_ref(), message) }
}

/// Finds the entries that follow a channel which the settings do not list.
fn unknown_channels(settings: &FleetFile, sets: &[SetFile]) -> Vec<Note> {
    let mut notes = Vec::new();
    for file in sets {
        for entry in file.set(Side::Now).iter().flat_map(|set| &set.entries) {
            let Some(channel) = &entry.channel else { continue };
            if !settings.channels.contains_key(channel) {
                let hint = match nearest(channel, settings.channels.keys().map(String::as_str)) {
                    Some(meant) => format!("did you mean `{meant}`?"),
                    None => "list it under `channels`".into(),
                };
                let message = format!("fleet.yaml has no channel `{channel}`; {hint}");
                notes.push(Note { path: file.path.clone(), line: Some(entry.line), message });
            }
        }
    }
    notes
}

/// Finds the entries that begin to follow a channel which no merge moves. A check cannot see the
/// fleet's promotions, so it can only warn.
fn awaited_promotions(settings: &FleetFile, sets: &[SetFile]) -> Vec<Finding> {
    let entries = |side| {
        sets.iter().flat_map(move |file| {
            let entries = file.set(side).into_iter().flat_map(|set| &set.entries);
            entries.filter_map(move |entry| Some((file, entry, entry.channel.as_ref()?)))
        })
    };
    let followed: HashSet<_> =
        entries(Side::Base).map(|(_, entry, channel)| (&entry.skill, channel)).collect();
    let mut findings = Vec::new();
    for (file, entry, channel) in entries(Side::Now) {
        let skill = &entry.skill;
        if settings.channels.get(channel).is_some_and(|moved_by| *moved_by != MovedBy::Merge)
            && !followed.contains(&(skill, channel))
        {
            let message = format!(
                "a sync keeps this set back until `{skill}` is on `{channel}`; unless it is there \
                 already, merge the skill first and run `lockmount promote {skill} {channel}`"
            );
            let note = Note { path: file.path.clone(), line: Some(entry.line), message };
            findings.push(Finding::of_note("set-warning", Severity::Warning, note));
        }
    }
    findings
}

fn policy_mistakes(settings: &FleetFile, sets: &[SetFile]) -> Vec<Note> {
    let section = match &settings.policy {
        Some(Ok(section)) => section,
        Some(Err(note)) => return vec![note.clone()],
        None => return Vec::new(),
    };
    let policy = &section.parsed;
    let mut notes = Vec::new();
    if !policy.keys.is_empty() && !policy.keys.values().any(KeyGrant::is_full) {
        notes.push(note(section.line, "no key could change this policy again"));
    }
    // Another repository may bring a set, if a key is limited to some.
    let is_only_source = policy.keys.values().all(|grant| grant.sets.is_empty());
    let present = sets.iter().filter(|file| file.now.is_some());
    let present: BTreeSet<_> = present.map(SetFile::name).collect();
    for name in policy.default_sets.iter().chain(&policy.required_sets) {
        let was_here = sets.iter().any(|file| file.name() == *name);
        if !present.contains(name) && (is_only_source || was_here) {
            let message = format!("the policy names the set `{name}`, which the repository lacks");
            notes.push(note(section.line, message));
        }
    }
    notes
}

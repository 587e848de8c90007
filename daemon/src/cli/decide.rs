//! The commands that record a person's decision.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use lockmount_lockfile::Inventory;
use lockmount_store::remote::Scope;
use lockmount_store::skill::{Route, Routes};
use lockmount_store::{Decision, Digest, Intent, State, Store, Version};
use serde_json::json;

use super::output::{self, Format, Table, or_blank, success_if};
use crate::fleet::skills::announce;
use crate::harness::Profile;
use crate::home::{self, Home};
use crate::repository::workspace::Workspace;
use crate::session::change::{Reach, enforce, reach};
use crate::terminal::{self, count, escape, some_of};
use crate::{repository, sets};

#[derive(clap::Args)]
pub struct Decide {
    /// A name or an origin, with an optional @LABEL or @sha256:PREFIX; alone, its head
    skill: String,
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Print what it would reach, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Allow {
    #[command(flatten)]
    decision: Decide,
    /// Let an imported version act unasked: any of shell, hooks, allowed-tools, model and plugins
    #[arg(long = "grant", value_name = "ROUTE", value_delimiter = ',')]
    grants: Vec<Route>,
}

impl Allow {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        self.decision.granting(home, State::Allowed, self.grants.into_iter().collect())
    }
}

impl Decide {
    pub fn run(self, home: &Home, state: State) -> Result<ExitCode> {
        self.granting(home, state, Routes::new())
    }

    fn granting(self, home: &Home, state: State, grants: Routes) -> Result<ExitCode> {
        let mut store = home.registry()?;
        let mut version = store.select(&self.skill)?;
        ensure!(
            version.imported || grants.is_empty(),
            "{} is not imported, so nothing of it is turned off",
            version.name
        );
        let had = std::mem::replace(&mut version.grants, grants);
        if state == State::Allowed && !version.disarmed().is_empty() {
            let off = Route::list(&version.disarmed());
            terminal::note(format_args!(
                "it is imported, and is served without {off}; --grant turns each on"
            ));
        }
        if state == State::Allowed && !had.is_subset(&version.grants) {
            terminal::warn("a running session keeps the earlier grants until it is refreshed");
        }
        let Version { name, label, digest, state: was, grants, .. } = version;
        let before = Inventory::of(&store)?;
        if !self.dry_run {
            store.decide_granting(
                &digest,
                state,
                &grants,
                &home::actor(),
                self.reason.as_deref().unwrap_or_default(),
            )?;
        }
        let scope = if state == State::Allowed { Scope::Versions } else { Scope::Decisions };
        // At once, so that neither a slow remote nor a stuck session holds up the other.
        let (Reach { sessions, loaded, failures }, pushed) = std::thread::scope(|threads| {
            let pushing = threads.spawn(|| Ok(self.dry_run || announce(home, scope, false)?));
            let reached = match state {
                State::Allowed => Reach { loaded: Some(Vec::new()), ..Reach::default() },
                _ => reach(home, digest, (!self.dry_run).then_some(state)),
            };
            (reached, pushing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let is_pushed: bool = (pushed as Result<_>)?;
        let (asked, state) =
            (state, if self.dry_run { state } else { store.state(&digest)?.unwrap_or(state) });
        let is_done = (asked != State::Allowed || still_allowed(&store, &digest, self.dry_run)?)
            && failures.is_empty()
            && is_pushed;
        let sets = sets::reaching(home, &before.supposing_allowed(digest), digest)?;
        failures.iter().for_each(|failure| {
            terminal::error(format_args!("{failure:#}; it may still serve this version"))
        });
        if loaded.is_none() {
            terminal::warn("the access log cannot be read, so who loaded it is not known");
        }
        if self.format.json {
            output::json(&json!({
                "name": name, "label": label, "digest": digest, "state": state, "was": was, "grants": grants,
                "dry_run": self.dry_run, "sets": sets, "sessions": sessions, "loaded": loaded,
            }))?;
            return Ok(success_if(is_done));
        }
        let verb = if self.dry_run { "would be" } else { "is" };
        output::print(escape(format_args!("{name} {label} ({}) {verb} {state}", digest.short())))?;
        let mut loaded = loaded.unwrap_or_default();
        let mut rows =
            Vec::from_iter(sets.into_iter().map(|set| ["set".into(), set, String::new()]));
        for session in sessions.iter().map(ToString::to_string) {
            let had = loaded.extract_if(.., |it| *it == session).count() > 0;
            rows.push(["running".into(), session, or_blank(had.then_some("had loaded it"))]);
        }
        if !loaded.is_empty() {
            rows.push([
                "earlier".into(),
                count(loaded.len(), "session"),
                format!("had loaded it: {}", some_of(loaded.iter().rev())),
            ]);
        }
        match rows.is_empty() {
            true if state == State::Allowed => output::print("  no set has it")?,
            true => output::print("  no set and no running session has it")?,
            false => Table::new(rows).indented().print()?,
        }
        Ok(success_if(is_done))
    }
}

#[derive(clap::Args)]
pub struct Promote {
    /// A name or an origin, with an optional @LABEL or @sha256:PREFIX; alone, its head
    skill: String,
    /// A name such as `stable`, which sets can follow
    #[arg(value_parser = channel)]
    channel: String,
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    format: Format,
}

fn channel(text: &str) -> Result<String, &'static str> {
    let is_word =
        !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    is_word.then(|| text.into()).ok_or("a channel is made of letters, digits, `-`, `_` and `.`")
}

impl Promote {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        let mut store = home.registry()?;
        let version = store.select(&self.skill)?;
        store.promote(&version, &self.channel, &home::actor(), &self.reason.unwrap_or_default())?;
        let is_pushed = announce(home, Scope::Versions, false)?
            & still_allowed(&store, &version.digest, false)?;
        let Version { name, label, digest, .. } = version;
        match self.format.json {
            true => output::json(
                &json!({"name": name, "label": label, "digest": digest, "channel": self.channel}),
            ),
            false => output::print(escape(format_args!(
                "the channel {} of {name} is now {label}",
                self.channel
            ))),
        }?;
        Ok(success_if(is_pushed))
    }
}

#[derive(clap::Args)]
pub struct Decisions {
    /// Only those about this skill, or with a pin this version
    skill: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Decisions {
    pub fn run(self, home: &Home) -> Result<()> {
        let store = home.registry()?;
        let mut decisions = store.decisions(None)?;
        if let Some(skill) = &self.skill {
            let versions = store.select_all(skill)?;
            decisions.retain(|it| versions.iter().any(|version| version.digest == it.digest));
        }
        if self.format.json {
            return output::json(&decisions);
        }
        let rows = decisions.iter().map(|it| {
            [
                it.time.clone(),
                it.name.to_string(),
                it.label.clone(),
                what(it),
                it.actor.clone(),
                it.reason.clone(),
            ]
        });
        Table::new(rows).header(["TIME", "SKILL", "LABEL", "DECISION", "BY", "REASON"]).print()
    }
}

pub fn what(Decision { channel, state, grants, .. }: &Decision) -> String {
    match channel {
        Some(channel) => format!("promoted to {channel}"),
        None if grants.is_empty() => state.to_string(),
        None => format!("{state}, with {}", Route::list(grants)),
    }
}

#[derive(clap::Args)]
pub struct Trust {
    /// A folder of the repository
    #[arg(value_name = "REPO", default_value = ".")]
    folder: PathBuf,
    /// Show the skills, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Trust none of its skills any more
    #[arg(long, conflicts_with = "dry_run")]
    remove: bool,
    #[command(flatten)]
    format: Format,
}

impl Trust {
    pub fn run(self, home: &Home) -> Result<()> {
        let (workspace, mut store) = (Workspace::at(&self.folder)?, home.registry()?);
        let (root, shown) = (&workspace.root, escape(workspace.root.display()));
        if self.remove {
            store.trust(root, &[])?;
            terminal::say(format_args!("no skill of {shown} is trusted by its digest any more"));
            return Ok(());
        }
        let folders = workspace.all_project_folders(&Profile::all(home)?)?;
        let (skills, refused) = repository::skills(&folders, &store)?;
        refused
            .iter()
            .for_each(|note| terminal::warn(format_args!("{note}; this skill stays hidden")));
        let before = store.trusted_in(root)?;
        if !self.dry_run {
            // Stored too, so that there is a record of who trusted them, and a version to revoke.
            let folders = Vec::from_iter(skills.iter().map(|it| it.folder.clone()));
            store.add(&folders, Intent::Trust, &home::actor(), &|_, _| ())?;
            store.trust(root, &Vec::from_iter(skills.iter().map(|it| it.version.digest)))?;
        }
        if self.format.json {
            return output::json(&Vec::from_iter(skills.iter().map(|it| {
                let Version { name, description, digest, state, .. } = &it.version;
                json!({"name": name, "description": description, "digest": digest, "state": state, "path": workspace.shown(&it.folder), "new": !before.contains(digest)})
            })));
        }
        let rows = skills.iter().map(|it| {
            let Version { digest, state, files, description, .. } = &it.version;
            let standing = match state {
                State::Allowed if before.contains(digest) => "as before".into(),
                State::Allowed => "new".into(),
                state => format!("{state}, so hidden"),
            };
            [
                workspace.shown(&it.folder),
                digest.short(),
                count(files, "file"),
                standing,
                terminal::one_line(description),
            ]
        });
        if !skills.is_empty() {
            Table::new(rows).fitted().print()?;
        }
        let verb = if self.dry_run { "would trust" } else { "trusted" };
        terminal::say(format_args!(
            "{verb} {} of {shown}; any change to one hides it again",
            count(skills.len(), "skill")
        ));
        Ok(())
    }
}

/// After versions have come in, which may have withdrawn a copy that a session has, and which other
/// hosts may be waiting for. False if that fell short.
pub fn settle(home: &Home) -> Result<bool> {
    Ok(enforce(home) & announce(home, Scope::Versions, true)?)
}

/// A push may have brought a revocation that this home had not seen.
fn still_allowed(store: &Store, digest: &Digest, dry_run: bool) -> Result<bool> {
    let revoked = store.state(digest)?.filter(|state| *state != State::Allowed && !dry_run);
    if let Some(state) = revoked {
        terminal::error(format_args!(
            "another publisher has {state} this version meanwhile, and that holds"
        ));
        terminal::hint("`lockmount decisions` says why; an `allow` now overrules it");
    }
    Ok(revoked.is_none())
}

//! The commands that record a person's decision.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use lockmount_lockfile::{Inventory, Set};
use lockmount_store::remote::Scope;
use lockmount_store::skill::{Route, Routes};
use lockmount_store::{Decision, Digest, State, Store, Version};
use serde_json::json;

use super::errors::is_disk_full;
use super::output::{self, Format, Table, or_blank, success_if};
use super::supply::{self, Replacement};
use crate::error::Refusal;
use crate::fleet::skills::announce;
use crate::home::{self, Home, Registry};
use crate::session::change::{Reach, enforce, reach};
use crate::terminal::{self, count, escape, some_of};
use crate::{reserve, sets};

#[derive(clap::Args)]
pub struct Decide {
    /// A name or an origin, with an optional @LABEL or @sha256:PREFIX, or a digest; a name alone is its head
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
    /// Let an imported version act unasked: any of shell, mentions, hooks, allowed-tools, model and plugins
    #[arg(long = "grant", value_name = "ROUTE", value_delimiter = ',')]
    grants: Vec<Route>,
}

impl Allow {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        self.decision.granting(home, State::Allowed, self.grants.into_iter().collect())
    }
}

/// A decision that is in the registry, or that would be but for `--dry-run`.
struct Recorded {
    store: Registry,
    /// With its new grants, and the state that it had before.
    version: Version,
    /// The store as it was before, but with this version allowed.
    inventory: Inventory,
}

impl Decide {
    pub fn run(self, home: &Home, state: State) -> Result<ExitCode> {
        self.granting(home, state, Routes::new())
    }

    fn granting(self, home: &Home, state: State, grants: Routes) -> Result<ExitCode> {
        let sets = sets::all_readable(home)?;
        let record = || self.record(home, &sets, state, &grants);
        let mut recorded = record();
        // What fills the disk can take a slice of the reserve before the registry does.
        for _ in 1..reserve::SLICES {
            if recorded.as_ref().is_err_and(is_disk_full) {
                recorded = record();
            }
        }
        match recorded {
            Ok(recorded) => self.carry_out(home, &sets, state, recorded),
            Err(error) if is_disk_full(&error) && state != State::Allowed && !self.dry_run => {
                self.revoke_unrecorded(home, &sets, state)
            }
            Err(error) => Err(error),
        }
    }

    /// Finds the version that is meant, in the store as it is now.
    fn select(&self, store: &Store, sets: &[Set], state: State) -> Result<(Version, Inventory)> {
        let version = store.select_for_decision(&self.skill)?;
        let inventory = Inventory::of(store)?;
        if state != State::Allowed && !store.is_pinned(&self.skill)? {
            supply::ensure_unambiguous(&inventory, sets, &version)?;
        }
        Ok((version, inventory))
    }

    fn record(&self, home: &Home, sets: &[Set], state: State, grants: &Routes) -> Result<Recorded> {
        let mut store = home.registry()?;
        let (mut version, inventory) = self.select(&store, sets, state)?;
        ensure!(
            version.imported || grants.is_empty(),
            "{} is not imported, so nothing of it is turned off",
            version.name
        );
        if !self.dry_run {
            let reason = self.reason.as_deref().unwrap_or_default();
            store.decide_granting(&version.digest, state, grants, &home::actor(), reason)?;
        }
        let had = std::mem::replace(&mut version.grants, grants.clone());
        if state == State::Allowed && !version.disarmed().is_empty() {
            let off = Route::list(&version.disarmed());
            terminal::note(format_args!(
                "it is imported, and is served without {off}; --grant turns each on"
            ));
        }
        if state == State::Allowed && !had.is_subset(&version.grants) {
            terminal::warn("a running session keeps the earlier grants until it is refreshed");
        }
        Ok(Recorded { store, inventory: inventory.supposing_allowed(version.digest), version })
    }

    /// Running sessions need no room on the disk to lose a version. This always ends in an error.
    fn revoke_unrecorded(&self, home: &Home, sets: &[Set], state: State) -> Result<ExitCode> {
        let (version, _) = self.select(&Store::open_on_full_disk(home.path())?, sets, state)?;
        let reached = reach(home, &version, Some(state));
        report_failures(&reached);
        let Version { name, label, .. } = version;
        let message = format!(
            "NOT RECORDED, since the disk is full: {name} {label} was taken from {}, but new ones \
             still get it",
            count(reached.sessions.len(), "running session")
        );
        Err(Refusal::new(message, "make room on the disk, and run this again").into())
    }

    /// Takes a recorded decision to the running sessions and the remotes, and says what it reached.
    fn carry_out(
        &self,
        home: &Home,
        sets: &[Set],
        asked: State,
        Recorded { store, version, inventory }: Recorded,
    ) -> Result<ExitCode> {
        let scope = if asked == State::Allowed { Scope::Versions } else { Scope::Decisions };
        // At once, so that neither a slow remote nor a stuck session holds up the other.
        let (reached, pushed) = std::thread::scope(|threads| {
            let pushing =
                threads.spawn(|| anyhow::Ok(self.dry_run || announce(home, scope, false)?));
            let reached = match asked {
                State::Allowed => Reach { loaded: Some(Vec::new()), ..Reach::default() },
                _ => reach(home, &version, (!self.dry_run).then_some(asked)),
            };
            (reached, pushing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        report_failures(&reached);
        let is_pushed = pushed?;
        let Version { name, label, digest, state: was, grants, .. } = &version;
        let state = if self.dry_run { asked } else { store.state(digest)?.unwrap_or(asked) };
        let is_done = (asked != State::Allowed || still_allowed(&store, digest, self.dry_run)?)
            && reached.failures.is_empty()
            && is_pushed;
        if reached.loaded.is_none() {
            terminal::warn("the access log cannot be read, so who loaded it is not known");
        }
        for (other, sessions) in &reached.other_versions {
            let other = other.short();
            let sessions = count(sessions, "running session");
            terminal::warn(format_args!(
                "{name}@{other} is another version, and stays in {sessions}"
            ));
        }

        let with_it = sets::reaching(sets, &inventory, *digest);
        let replacements = supply::replacements(inventory, sets, &version, asked);
        if self.format.json {
            output::json(&json!({
                "name": name,
                "label": label,
                "digest": digest,
                "state": state,
                "was": was,
                "grants": grants,
                "dry_run": self.dry_run,
                "sets": with_it,
                "replacements": replacements,
                "sessions": reached.sessions,
                "loaded": reached.loaded,
            }))?;
            return Ok(success_if(is_done));
        }
        let verb = if self.dry_run { "would be" } else { "is" };
        output::print(escape(format_args!("{name} {label} ({}) {verb} {state}", digest.short())))?;
        let rows = [self.supplier_rows(with_it, &replacements), session_rows(reached)].concat();
        match rows.is_empty() {
            true if state == State::Allowed => output::print("  no set has it")?,
            true => output::print("  no set and no running session has it")?,
            false => Table::new(rows).indented().print()?,
        }
        Ok(success_if(is_done))
    }

    fn supplier_rows(
        &self,
        mut sets: Vec<String>,
        replacements: &[Replacement],
    ) -> Vec<[String; 3]> {
        sets.retain(|set| !replacements.iter().any(|it| it.set.as_ref() == Some(set)));
        let plain = sets.into_iter().map(|set| ["set".into(), set, String::new()]);
        plain.chain(replacements.iter().map(|it| it.row(self.dry_run))).collect()
    }
}

fn report_failures(reached: &Reach) {
    for failure in &reached.failures {
        terminal::error(format_args!("{failure:#}; it may still serve this version"));
    }
}

fn session_rows(reached: Reach) -> Vec<[String; 3]> {
    let mut loaded = reached.loaded.unwrap_or_default();
    let mut rows = Vec::new();
    for session in reached.sessions.iter().map(ToString::to_string) {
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
    rows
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
        supply::warn_of_trials(&Inventory::of(&store)?, &sets::all_readable(home)?, &version);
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
                or_blank(it.name.as_ref()),
                it.label.clone().unwrap_or_else(|| it.digest.short()),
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

//! `allow`, `hold`, `block`, `yank`, `promote` and `decisions`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use lockmount_skill::{Route, Routes, State};
use lockmount_store::{About, Decision};
use serde::Serialize;

use super::filters::{Filters, OfDecisions, say_none_fits};
use super::options::Format;
use super::output::{self, Table, or_blank, success_if};
use crate::error::Result;
use crate::home::Context;
use crate::ops::channels::{self, Channel, Promoted, Promotions};
use crate::ops::decisions::{self, Decided, Narrowing, Replacement};
use crate::text::{count, some_of};

/// How much of a key's id the table of decisions shows.
const KEY_CHARS: usize = 8;

#[derive(clap::Args)]
pub struct Decide {
    /// A name or an origin, with an optional @LABEL or @sha256:PREFIX, or a digest; a name alone is its head
    #[arg(required = true, value_name = "SKILL")]
    skills: Vec<String>,
    /// Why, for the record; needed to allow a version that is held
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
    /// Let an imported version act unasked: any of shell, mentions, hooks, allowed-tools, model and plugins. Let any version's entries run: exec, and network for their hosts
    #[arg(long = "grant", value_name = "ROUTE", value_delimiter = ',')]
    grants: Vec<Route>,
}

impl Allow {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        self.decision.run_granting(cx, State::Allowed, self.grants.into_iter().collect())
    }
}

impl Decide {
    pub fn run(self, cx: &Context, state: State) -> Result<ExitCode> {
        self.run_granting(cx, state, Routes::new())
    }

    fn run_granting(self, cx: &Context, state: State, grants: Routes) -> Result<ExitCode> {
        let is_one = self.skills.len() == 1;
        let request = decisions::Decide {
            skills: self.skills,
            state,
            grants,
            reason: self.reason.unwrap_or_default(),
            dry_run: self.dry_run,
        };
        let decisions::Decisions { decided, is_complete } = decisions::decide(cx, &request)?;
        if self.format.json {
            print_json(&decided, is_one)?;
        } else {
            decided.iter().try_for_each(print_decided)?;
        }
        Ok(success_if(is_complete))
    }
}

/// Prints an object if one skill was named, and otherwise an array.
fn print_json(results: &[impl Serialize], is_one: bool) -> Result<()> {
    match results {
        [only] if is_one => output::json(only),
        _ => output::json(&results),
    }
}

fn print_decided(decided: &Decided) -> Result<()> {
    let Decided { name, label, digest, state, .. } = decided;
    let verb = if decided.dry_run { "would be" } else { "is" };
    output::line(format_args!("{name} {label} ({}) {verb} {state}", digest.short()))?;
    let rows = [supplier_rows(decided), session_rows(decided)].concat();
    if !rows.is_empty() {
        Table::new(rows).indented().print()
    } else if *state == State::Allowed {
        output::line("  no set has it")
    } else {
        output::line("  no set and no running session has it")
    }
}

/// Returns a row for each set, trial and channel that the decision reaches.
fn supplier_rows(decided: &Decided) -> Vec<[String; 3]> {
    let is_replaced = |set: &String| {
        decided.replacements.iter().any(|replacement| replacement.set.as_ref() == Some(set))
    };
    let mut rows = Vec::new();
    for set in decided.sets.iter().filter(|set| !is_replaced(set)) {
        rows.push(["set".into(), set.clone(), String::new()]);
    }
    let verb = if decided.dry_run { "would give" } else { "now gives" };
    for Replacement { set, trial, channel, label, digest } in &decided.replacements {
        let gives = match (label, digest) {
            (Some(label), Some(digest)) => format!("{verb} {label} ({})", digest.short()),
            _ => format!("{verb} no version of it"),
        };
        let set = set.clone().unwrap_or_default();
        rows.push(match (channel, trial) {
            (Some(channel), Some(_)) => ["rollout".into(), format!("on {channel}"), gives],
            (Some(channel), None) => ["channel".into(), channel.clone(), gives],
            (None, Some(trial)) => ["trial".into(), format!("{trial} of set {set}"), gives],
            (None, None) => ["set".into(), set, gives],
        });
    }
    rows
}

/// Returns a row for each running session that had the version, and one for all earlier loaders.
fn session_rows(decided: &Decided) -> Vec<[String; 3]> {
    let mut earlier = decided.loaded.clone().unwrap_or_default();
    let mut rows = Vec::new();
    for session in decided.sessions.iter().map(ToString::to_string) {
        let had_loaded = earlier.contains(&session);
        earlier.retain(|other| *other != session);
        rows.push(["running".into(), session, or_blank(had_loaded.then_some("had loaded it"))]);
    }
    if !earlier.is_empty() {
        let latest_first = format!("had loaded it: {}", some_of(earlier.iter().rev()));
        rows.push(["earlier".into(), count(earlier.len(), "session"), latest_first]);
    }
    let mut by_host = BTreeMap::<&str, usize>::new();
    for host in decided.hosts.values() {
        *by_host.entry(host).or_default() += 1;
    }
    for (host, sessions) in by_host {
        rows.push(["host".into(), host.into(), format!("ran {sessions} of those")]);
    }
    rows
}

#[derive(clap::Args)]
pub struct Promote {
    /// A name or an origin, with an optional @LABEL or @sha256:PREFIX; alone, its head
    #[arg(required = true, num_args = 1.., value_name = "SKILL")]
    skills: Vec<String>,
    /// A name such as `stable`, which sets can follow
    channel: Channel,
    /// Start the channel even if its name is nearly that of another
    #[arg(long)]
    new: bool,
    /// Print what would move, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Promote {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let is_one = self.skills.len() == 1;
        let request = channels::Promote {
            skills: self.skills,
            channel: self.channel,
            reason: self.reason.unwrap_or_default(),
            is_new: self.new,
            dry_run: self.dry_run,
        };
        let Promotions { promoted, is_complete } = channels::promote(cx, &request)?;
        if self.format.json {
            print_json(&promoted, is_one)?;
        } else {
            promoted.iter().try_for_each(print_promoted)?;
        }
        Ok(success_if(is_complete))
    }
}

fn print_promoted(promoted: &Promoted) -> Result<()> {
    let Promoted { name, label, was, sets, .. } = promoted;
    let subject = format!("the channel {} of {name}", promoted.channel.as_str());
    if !promoted.dry_run {
        return output::line(format_args!("{subject} is now {label}"));
    }
    let change = match was {
        None => format!("start at {label}"),
        Some(was) if was == label => format!("stay at {label}"),
        Some(was) => format!("move from {was} to {label}"),
    };
    let followers = if sets.is_empty() { "no set".into() } else { some_of(sets) };
    output::line(format_args!("{subject} would {change}; it is followed by {followers}"))
}

#[derive(clap::Args)]
pub struct Decisions {
    /// The same as --skill
    #[arg(conflicts_with = "only_skill")]
    skill: Option<String>,
    #[command(flatten)]
    filters: Filters<OfDecisions>,
    /// Only the changes of this set
    #[arg(long, value_name = "NAME")]
    set: Option<String>,
    /// Only decisions with this text in the name of their person or host, or in their key's id
    #[arg(long, value_name = "TEXT")]
    by: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Decisions {
    pub fn run(self, cx: &Context) -> Result<()> {
        let filter = self.filters.filter_about(self.skill);
        let is_filtered = !filter.is_empty() || self.set.is_some() || self.by.is_some();
        let narrowing = Narrowing { set: self.set, by: self.by };
        let mut decisions = decisions::list(cx, &filter)?;
        decisions.retain(|decision| narrowing.takes(decision));
        if self.format.json {
            return output::json(&decisions);
        }
        if decisions.is_empty() && is_filtered {
            say_none_fits("decision");
            return Ok(());
        }
        let rows = decisions.iter().map(|decision| {
            let digest = decision.is_of_version().then(|| decision.digest.short());
            [
                decision.time.to_string(),
                or_blank(decision.name.as_ref()),
                or_blank(decision.label.clone().or(digest)),
                in_words(decision),
                decision.actor.clone(),
                or_blank(decision.host.as_ref()),
                or_blank(decision.key.as_deref().map(short_key)),
                decision.reason.clone(),
            ]
        });
        let header = ["TIME", "SKILL", "LABEL", "DECISION", "BY", "HOST", "KEY", "REASON"];
        Table::new(rows).header(header).print()
    }
}

/// Returns enough of a key's id to tell a fleet's keys apart.
fn short_key(id: &str) -> String {
    id.trim_start_matches("SHA256:").chars().take(KEY_CHARS).collect()
}

/// Says what was decided.
pub fn in_words(Decision { about, channel, rollout, state, grants, .. }: &Decision) -> String {
    if let Some(step) = rollout {
        return step.to_string();
    }
    match (about, channel) {
        (Some(About::Set(name)), _) => format!("set {name}"),
        (Some(About::Purge), _) => "purged".into(),
        (Some(about), _) => about.to_string(),
        (None, Some(channel)) => format!("promoted to {channel}"),
        (None, None) if grants.is_empty() => state.to_string(),
        (None, None) => format!("{state}, with {}", Route::list(grants)),
    }
}

//! `add`, `list`, `show`, `checkout`, `verify` and `key`.

use std::path::PathBuf;
use std::process::ExitCode;

use lockmount_intake::Intake;
use lockmount_intake::import::{Check, CheckId, NARROW_RULE_MISSED};
use lockmount_skill::text::excerpt;
use lockmount_skill::{Route, Routes, State};
use lockmount_store::verify::Audit;
use lockmount_store::{DisabledSkill, Version};
use serde_json::json;

use super::eval_results;
use super::filters::{Filters, OfVersions, say_none_fits};
use super::options::{Format, Scope};
use super::output::{self, Table, or_blank, success_if};
use super::uses::side_by_side;
use super::{decisions, import, terminal};
use crate::error::Result;
use crate::home::Context;
use crate::ops::versions::{
    self, Addition, ChannelTarget, Details, Edits, Listed, Revision, Waiting,
};
use crate::text::{count, one_line};

/// How many of a skill's versions `show` prints.
const MAX_HISTORY_ROWS: usize = 10;

/// How much of a reason the queue prints. `show` has the rest.
const MAX_WHY_CHARS: usize = 200;

#[derive(clap::Args)]
pub struct Add {
    /// A skill, or a folder with skills at any depth
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    format: Format,
}

impl Add {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let Addition { added, is_complete } = versions::add(cx, &self.paths)?;
        if self.format.json {
            output::json(&added)?;
        } else if !added.is_empty() {
            let rows = added.iter().map(|skill| {
                let Version { name, label, digest, .. } = &skill.version;
                let state = skill.version.standing.state;
                let what = if skill.new { "added" } else { "known" };
                [what.into(), name.to_string(), label.clone(), digest.short(), state.to_string()]
            });
            Table::new(rows).print()?;
        }
        if added.iter().any(|skill| skill.version.standing.state != State::Allowed) {
            terminal::hint(
                "`lockmount decisions SKILL` says why one is not allowed, and `lockmount allow` \
                 overrules that",
            );
        }
        Ok(success_if(is_complete))
    }
}

#[derive(clap::Args)]
pub struct List {
    /// The same as --skill
    #[arg(conflicts_with = "only_skill")]
    skill: Option<String>,
    #[command(flatten)]
    filters: Filters<OfVersions>,
    #[command(flatten)]
    format: Format,
}

impl List {
    pub fn run(self, cx: &Context, edits: Edits) -> Result<()> {
        let filter = self.filters.filter_about(self.skill);
        let all = versions::list(cx, &filter, edits)?;
        if self.format.json {
            return output::json(&all);
        }
        if all.is_empty() {
            if filter.is_empty() {
                terminal::say("the store is empty; `lockmount add PATH` fills it");
            } else {
                say_none_fits("version");
            }
            return Ok(());
        }
        let waits = |state: &State| matches!(state, State::Held | State::Candidate);
        if !filter.states.is_empty() && filter.states.iter().all(waits) {
            return print_queue(&all);
        }
        let rows =
            all.iter().map(|Listed { version, current, gone, disabled, channels, .. }| {
                let Version { name, label, digest, .. } = version;
                let description = &version.content.description;
                let marks = [
                    version.history.is_head.then_some("head"),
                    version.standing.is_imported.then_some("imported"),
                    current.then_some("current"),
                    gone.then_some("gone"),
                    disabled.is_some().then_some("disabled"),
                ];
                let mut state = state_with(version.standing.state, &marks);
                if !channels.is_empty() {
                    state += &format!(", on {}", channels.join(" and "));
                }
                [name.to_string(), label.clone(), digest.short(), state, one_line(description)]
            });
        Table::new(rows)
            .header(["NAME", "LABEL", "DIGEST", "STATE", "DESCRIPTION"])
            .fitted()
            .print()
    }
}

/// Prints the versions that wait for a person, those that have waited longest first.
fn print_queue(all: &[Listed]) -> Result<()> {
    let mut queue: Vec<_> = all.iter().map(|listed| (&listed.version, &listed.waiting)).collect();
    // The skills of one import came within moments of each other, and stay in the order of their names.
    queue.sort_by_cached_key(|(_, waiting)| waiting.as_ref().map(waiting_since));
    let rows = queue.iter().map(|(version, waiting)| {
        [
            version.name.to_string(),
            version.label.clone(),
            version.digest.short(),
            version.standing.state.to_string(),
            or_blank(waiting.as_ref().map(waiting_since)),
            or_blank(waiting.as_ref().map(why_waiting)),
        ]
    });
    Table::new(rows)
        .header(["NAME", "LABEL", "DIGEST", "STATE", "SINCE", "WHY"])
        .fitted()
        .print()?;
    terminal::hint(
        "`lockmount show SKILL` has the findings, and `lockmount diff SKILL` the changes; then \
         `allow` or `block` any number of them",
    );
    Ok(())
}

fn waiting_since(waiting: &Waiting) -> String {
    jiff::Timestamp::from(waiting.since).strftime("%Y-%m-%dT%H:%MZ").to_string()
}

fn why_waiting(Waiting { actor, reason, checks, .. }: &Waiting) -> String {
    // A check lists first the findings that hold.
    let describe =
        |check: &Check| format!("{}: {}", check.id, check.findings.first().unwrap_or(&check.why));
    let checks: Vec<_> = checks.iter().map(describe).collect();
    if !checks.is_empty() {
        excerpt(&checks.join("; "), MAX_WHY_CHARS)
    } else if reason.is_empty() {
        format!("{actor} gave no reason")
    } else {
        excerpt(reason.trim_start_matches(NARROW_RULE_MISSED), MAX_WHY_CHARS)
    }
}

/// Writes a state, followed by those of `marks` that there are.
fn state_with(state: State, marks: &[Option<&str>]) -> String {
    marks.iter().flatten().fold(state.to_string(), |text, mark| format!("{text}, {mark}"))
}

#[derive(clap::Args)]
pub struct Show {
    /// A name or an origin, with an optional @LABEL or @sha256:PREFIX
    skill: String,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    format: Format,
}

impl Show {
    pub fn run(self, cx: &Context) -> Result<()> {
        let details = versions::show(cx, &self.skill, &self.scope.filter())?;
        if self.format.json {
            return output::json(&details);
        }
        let version = &details.listed.version;
        output::line(format_args!("{} {}", version.name, version.label))?;
        output::line(one_line(&version.content.description))?;
        output::line("")?;
        Table::new(facts(&details)).print()?;
        let mut checks =
            details.intake.as_ref().map(|intake| intake.checks.clone()).unwrap_or_default();
        // The version may have been run since it came.
        if let Some(observed) = &details.sandbox {
            checks.retain(|check| check.id != CheckId::Sandbox);
            checks.push(observed.into());
        }
        if !checks.is_empty() {
            output::escaped("\nchecks, as signed")?;
            import::print_checks(&checks)?;
        }
        print_evals(&details)?;
        if !details.uses.is_empty() {
            output::section("use", side_by_side(&details.uses))?;
        }
        print_history(&details.history)?;
        let files = details.manifest.iter().map(|file| {
            let mode = or_blank(file.executable.then_some("executable"));
            [file.path.to_string(), count(file.size, "byte"), mode]
        });
        output::section("files", Table::new(files))?;
        let decisions = details.decisions.iter().map(|decision| {
            let what = decisions::in_words(decision);
            [decision.time.to_string(), what, decision.actor.clone(), decision.reason.clone()]
        });
        output::section("decisions", Table::new(decisions))
    }
}

/// Prints the results of a version's evals, if it has any.
fn print_evals(details: &Details) -> Result<()> {
    if details.evals.is_empty() {
        return Ok(());
    }
    let rows = details.evals.iter().map(|result| {
        let mut history = details.history.iter();
        let baseline = history.find(|revision| Some(revision.digest) == result.baseline);
        eval_results::cells(result, baseline.map(|revision| revision.label.as_str()))
    });
    output::section("evals, as signed", Table::new(rows).header(eval_results::HEADINGS))
}

/// Prints the latest versions of a skill, if it has had more than one.
fn print_history(history: &[Revision]) -> Result<()> {
    if history.len() < 2 {
        return Ok(());
    }
    let latest = &history[history.len().saturating_sub(MAX_HISTORY_ROWS)..];
    let rows = latest.iter().map(|revision| {
        let marks = [revision.head.then_some("head"), revision.current.then_some("current")];
        let state = state_with(revision.state, &marks);
        [or_blank(revision.added), revision.label.clone(), revision.digest.short(), state]
    });
    let heading = if latest.len() < history.len() {
        format!("history, the last {} of {} versions", latest.len(), history.len())
    } else {
        "history".into()
    };
    output::section(&heading, Table::new(rows))
}

/// Returns the rows of the first table of `show`.
fn facts(details: &Details) -> Vec<[String; 2]> {
    let version = &details.listed.version;
    let tokens = format!(
        "about {} in every session, and {} a load",
        version.content.catalog_tokens, version.content.body_tokens
    );
    let mut facts = vec![
        ["origin".into(), version.origin.to_string()],
        ["digest".into(), version.digest.to_string()],
        ["state".into(), version.standing.state.to_string()],
        ["signed by".into(), details.signed_by.clone()],
        ["tokens".into(), tokens],
    ];
    for ChannelTarget { channel, label, state, gives, rolling_out, .. } in &details.channel_targets
    {
        let mut target = format!("{channel} is at {label}");
        if *state != State::Allowed {
            let given = gives.as_deref().unwrap_or("nothing");
            target += &format!(", which is {}, so it gives {given}", state.explained());
        }
        if let Some(tried) = rolling_out {
            target += &format!("; {tried} is being rolled out");
        }
        facts.push(["channel".into(), target]);
    }
    if let Some(DisabledSkill { name, actor, time, .. }) = &details.listed.disabled {
        facts.push(["disabled".into(), format!("as {name}, by {actor} at {time}")]);
    }
    if !details.allowed_tools.is_empty() {
        facts.push(["asks for".into(), details.allowed_tools.join(", ")]);
    }
    if let Some(Intake { repository: Some(repository), commit: Some(commit), path, .. }) =
        &details.intake
    {
        facts.push(["fetched".into(), format!("/{path} of {repository} at {commit}")]);
    }
    if version.standing.is_imported {
        let list = |routes: &Routes| {
            if routes.is_empty() { "nothing".into() } else { Route::list(routes) }
        };
        let routes = format!(
            "turned off: {}; granted: {}",
            list(&version.disarmed()),
            list(&version.standing.grants)
        );
        facts.push(["imported".into(), routes]);
    } else if !version.standing.grants.is_empty() {
        facts.push(["granted".into(), Route::list(&version.standing.grants)]);
    }
    facts
}

#[derive(clap::Args)]
pub struct Checkout {
    /// A name or an origin, with an optional @LABEL or @sha256:PREFIX
    skill: String,
    /// A new or empty folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    format: Format,
}

impl Checkout {
    pub fn run(self, cx: &Context) -> Result<()> {
        let versions::Checkout { version, proof } =
            versions::checkout(cx, &self.skill, &self.folder)?;
        if self.format.json {
            return output::json(&proof);
        }
        terminal::say(format_args!(
            "wrote {} {}, {}, to {}",
            version.name,
            version.label,
            count(version.content.files, "file"),
            self.folder.display()
        ));
        terminal::say_escaped(format_args!(
            "check it with `lockmount verify`, or in that folder with:\n  \
             cosign verify-blob-attestation --key .lockmount/key.pub \\\n    \
             --signature .lockmount/origin.dsse.json --type {} \\\n    \
             --insecure-ignore-tlog .lockmount/manifest.json",
            proof.predicate_type
        ));
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Verify {
    /// A checkout to check instead of the store
    #[arg(value_name = "DIR")]
    checkout: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

impl Verify {
    /// Returns whether it checks a checkout, and not the home's store.
    pub fn is_of_checkout(&self) -> bool {
        self.checkout.is_some()
    }

    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let audit = versions::verify(cx, self.checkout.as_deref())?;
        if self.format.json {
            output::json(&audit)?;
        } else {
            print_audit(&audit)?;
        }
        Ok(success_if(audit.findings.is_empty()))
    }
}

fn print_audit(audit: &Audit) -> Result<()> {
    for finding in &audit.findings {
        let version =
            finding.skill.as_ref().map(|skill| format!("{skill}@{}", finding.digest.short()));
        let place: Vec<_> = version.into_iter().chain(finding.path.clone()).collect();
        output::line(format_args!("{}: {}", place.join(" "), finding.problem))?;
    }
    terminal::say(format_args!(
        "checked {} and {}: {}",
        count(audit.versions, "version"),
        count(audit.files, "file"),
        count(audit.findings.len(), "problem")
    ));
    Ok(())
}

#[derive(clap::Args)]
pub struct Key {
    #[command(flatten)]
    format: Format,
}

impl Key {
    pub fn run(self, cx: &Context) -> Result<()> {
        let key = versions::key(cx)?;
        if self.format.json {
            return output::json(&json!({"id": key.id(), "pem": key.to_pem()}));
        }
        output::escaped(key.to_pem().trim_end())
    }
}

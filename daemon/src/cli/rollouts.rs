//! `rollout`.

use std::collections::HashMap;
use std::process::ExitCode;
use std::time::Duration;

use lockmount_accesslog::ExposedSession;
use lockmount_accesslog::analysis::Guard;
use lockmount_store::rollout::RolloutState;

use super::options::Format;
use super::output::{self, Table, success_if};
use super::terminal;
use crate::error::Result;
use crate::home::Context;
use crate::ops::channels::Channel;
use crate::ops::rollouts::{self, Next, Rollouts, Stages, Status, Verdict};
use crate::text::{count, some_of};

#[derive(clap::Subcommand)]
pub enum Rollout {
    /// Offer a version to the first stage's share of a channel's sessions
    Start(Start),
    /// Show what each rollout's guards have found, and when they will decide
    Status(Show),
    /// Collect, and then advance, wait or roll back, as the guards say
    Step(Step),
    /// Go on to the next stage, whatever the guards say
    Advance(Advance),
    /// End a rollout, so that new sessions get the channel's version again
    #[command(alias = "stop")]
    Abort(Abort),
}

impl Rollout {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        match self {
            Self::Start(command) => command.run(cx),
            Self::Status(Show { which, format }) => {
                let statuses = rollouts::status(cx, &which.into())?;
                print(Rollouts { statuses, is_complete: true }, &format)
            }
            Self::Step(command) => command.run(cx),
            Self::Advance(Advance { which, reason, format }) => {
                print(rollouts::advance(cx, &Verdict { which: which.into(), reason })?, &format)
            }
            Self::Abort(Abort { which, reason, format }) => {
                let verdict = Verdict { which: which.into(), reason: reason.unwrap_or_default() };
                print(rollouts::abort(cx, &verdict)?, &format)
            }
        }
    }
}

#[derive(clap::Args)]
pub struct Start {
    /// A name or an origin, with an optional @LABEL or @sha256:PREFIX; alone, its head
    skill: String,
    /// The channel whose sessions take part
    #[arg(long, default_value = "stable")]
    channel: Channel,
    /// The percentage of sessions at each stage
    #[arg(long, value_name = "SHARES", default_value = "5,25,100")]
    stages: Stages,
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Start {
    fn run(self, cx: &Context) -> Result<ExitCode> {
        let Self { skill, channel, stages, reason, format } = self;
        let request =
            rollouts::Start { skill, channel, stages, reason: reason.unwrap_or_default() };
        let started = rollouts::start(cx, &request)?;
        if format.json {
            return print(started, &format);
        }
        for status in &started.statuses {
            output::line(headline(status))?;
            if status.next == Some(Next::NeedsPerson) {
                cx.notices.warn(format_args!("it will not advance by itself: {}", status.why));
            }
        }
        terminal::say(
            "`lockmount rollout step` moves it on; run that from a timer, or with --watch",
        );
        Ok(success_if(started.is_complete))
    }
}

#[derive(clap::Args)]
struct Which {
    /// Only the rollouts of this skill: a name or an origin, with an optional pin
    skill: Option<String>,
    /// Only those on this channel
    #[arg(long)]
    channel: Option<Channel>,
}

impl From<Which> for rollouts::Which {
    fn from(Which { skill, channel }: Which) -> Self {
        Self { skill, channel }
    }
}

#[derive(clap::Args)]
pub struct Show {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Advance {
    #[command(flatten)]
    which: Which,
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: String,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Abort {
    #[command(flatten)]
    which: Which,
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Step {
    #[command(flatten)]
    which: Which,
    /// Go on stepping, and print each change; with a SKILL, until its rollout has ended
    #[arg(long)]
    watch: bool,
    /// How often to step, with --watch
    #[arg(long, value_name = "SECONDS", default_value = "60", requires = "watch", value_parser = clap::value_parser!(u32).range(1..))]
    interval: u32,
    #[command(flatten)]
    format: Format,
}

impl Step {
    fn run(self, cx: &Context) -> Result<ExitCode> {
        let which = self.which.into();
        if !self.watch {
            return print(rollouts::step(cx, &which)?, &self.format);
        }
        let mut printed = HashMap::new();
        let mut print_changes = |statuses: &[Status]| {
            let is_news = |status: &&Status| {
                let standing = (status.state, status.share, status.next);
                printed.insert(status.id.clone(), standing) != Some(standing)
            };
            let changed: Vec<_> = statuses.iter().filter(is_news).collect();
            if self.format.json && !changed.is_empty() {
                return output::json_line(&changed);
            }
            changed.into_iter().try_for_each(print_status)
        };
        rollouts::watch(cx, &which, Duration::from_secs(self.interval.into()), &mut print_changes)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn print(Rollouts { statuses, is_complete }: Rollouts, format: &Format) -> Result<ExitCode> {
    if format.json {
        output::json(&statuses)?;
    } else if statuses.is_empty() {
        terminal::say(
            "no rollout is running, or has ended lately; `lockmount rollout start SKILL` starts one",
        );
    } else {
        for (place, status) in statuses.iter().enumerate() {
            if place > 0 {
                output::line("")?;
            }
            print_status(status)?;
        }
    }
    Ok(success_if(is_complete))
}

fn print_status(status: &Status) -> Result<()> {
    output::line(headline(status))?;
    if status.is_running() && !status.guards.is_empty() {
        let header = ["GUARD", &status.label, &status.usual_label, "MARGIN", "VERDICT", ""];
        Table::new(status.guards.iter().map(guard_row)).header(header).indented().print()?;
    }
    let mut lines = Vec::from_iter(next_in_words(status));
    if let Some(sessions) = &status.sessions {
        lines.extend(exposure_in_words(status, sessions));
    }
    lines.iter().try_for_each(|line| output::line(format_args!("  {line}")))
}

/// Says in one sentence how a rollout stands.
fn headline(status: &Status) -> String {
    let Status { name, label, usual_label, channel, share, actor, reason, .. } = status;
    let day = format!("{:.10}", status.changed.to_string());
    let why = if reason.is_empty() { String::new() } else { format!(": {reason}") };
    match status.state {
        RolloutState::Running => {
            let stages: Vec<_> = status.stages.iter().map(|share| format!("{share}%")).collect();
            format!(
                "{name} {label} goes to {share}% of the sessions on {channel}, in place of {usual_label} (stages: {})",
                stages.join(", ")
            )
        }
        RolloutState::Complete => format!("{name} {label} was promoted to {channel} on {day}{why}"),
        RolloutState::RolledBack => {
            format!("{name} {label} was rolled back at {share}% of {channel} on {day}{why}")
        }
        RolloutState::Aborted => {
            format!("{name} {label} was aborted at {share}% of {channel} on {day}, by {actor}{why}")
        }
    }
}

fn guard_row(guard: &Guard) -> [String; 6] {
    [
        guard.title().into(),
        guard.arm_in_words(&guard.treated),
        guard.arm_in_words(&guard.control),
        guard.amount_in_words(guard.stage_margin),
        guard.verdict.to_string(),
        guard.outlook(),
    ]
}

/// Says what happens next to a rollout.
fn next_in_words(Status { name, next, why, .. }: &Status) -> Option<String> {
    let Some(next) = next else {
        return (!why.is_empty()).then(|| format!("its guards show harm: {why}"));
    };
    Some(match next {
        Next::Advance => format!("the next step advances it: {why}"),
        Next::Wait => format!("it waits: {why}"),
        Next::RollBack => format!("the next step rolls it back: {why}"),
        Next::NeedsPerson => format!(
            "it needs a person: {why}. Decide with `lockmount rollout advance {name} --reason TEXT` or `lockmount rollout abort {name}`"
        ),
    })
}

/// Names the sessions that had a stopped rollout's version, and says what that list lacks.
fn exposure_in_words(status: &Status, sessions: &[ExposedSession]) -> Vec<String> {
    let Status { name, label, .. } = status;
    let mut lines = Vec::new();
    if sessions.is_empty() {
        lines.push("no session in this home's log had it".into());
    } else {
        let loaded = sessions.iter().filter(|session| session.loaded).count();
        lines.push(format!(
            "{} had it, and {loaded} loaded it: {}",
            count(sessions.len(), "session"),
            some_of(sessions.iter().rev())
        ));
        lines.push(format!(
            "`lockmount sessions --skill {name}@{label}` lists them; another host's are there once they are collected"
        ));
    }
    lines.push(format!("running sessions keep it, unless you `lockmount yank {name}@{label}`"));
    lines
}

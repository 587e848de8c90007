//! `source`, and its subcommands.

use std::process::ExitCode;

use lockmount_intake::sources::Change;
use lockmount_skill::State;
use lockmount_skill::lint::Finding;

use super::options::Format;
use super::output::{self, Table, or_blank, success_if};
use super::{lint, terminal};
use crate::error::Result;
use crate::home::Context;
use crate::ops::sources::{
    self, Governed, Moved, NewSource, Rolled, SourceSync, SyncRequest, SyncedSkill, Unstarted,
};
use crate::text::{count, some_of};

#[derive(clap::Subcommand)]
pub enum Source {
    /// Name a repository to sync from
    Add(Add),
    /// Enter the skills that have changed and pass lint, and publish a repository with a fleet.yaml
    Sync(Sync),
    /// List the sources
    List(Format),
    /// Forget a source, and keep its skills
    Remove { name: String },
}

#[derive(clap::Args)]
pub struct Add {
    /// Any URL or path that git can fetch
    url: String,
    /// [default: the repository's]
    #[arg(long)]
    name: Option<String>,
    /// [default: the repository's default branch]
    #[arg(long)]
    branch: Option<String>,
    /// Only the skills under this folder of it
    #[arg(long, value_name = "DIR")]
    path: Option<String>,
    /// Allow what it brings at once, for a branch whose changes are reviewed
    #[arg(long)]
    allow: bool,
    #[command(flatten)]
    format: Format,
}

const SYNC_EXAMPLES: &str = "Examples:
  lockmount source sync
  lockmount source sync git@git.example:acme/skills.git";

#[derive(clap::Args)]
#[command(after_help = SYNC_EXAMPLES)]
pub struct Sync {
    /// A source's name, or the git URL or the folder of a repository with a fleet.yaml [default: all
    /// sources]
    #[arg(value_name = "SOURCE")]
    sources: Vec<String>,
    /// Publish a commit that does not follow the published one, and take over the sets and the policy
    /// that another repository has published
    #[arg(long)]
    force: bool,
    /// Start a new fleet at a remote with no index, even if there seems to be one already
    #[arg(long)]
    start: bool,
    #[command(flatten)]
    format: Format,
}

impl Source {
    /// Returns whether the command can be the first in a home.
    pub fn starts_home(&self) -> bool {
        match self {
            Self::Add(_) => true,
            Self::Sync(sync) => sync.sources.iter().any(|text| sources::is_location(text)),
            Self::List(_) | Self::Remove { .. } => false,
        }
    }

    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        match self {
            Self::Sync(sync) => return sync.run(cx),
            Self::Add(add) => add.run(cx)?,
            Self::List(format) => list(cx, &format)?,
            Self::Remove { name } => {
                sources::remove(cx, &name)?;
                terminal::say(format_args!("removed the source {name}; its skills stay"));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Add {
    fn run(self, cx: &Context) -> Result<()> {
        let Self { url, name, branch, path, allow, format } = self;
        let source = sources::add(cx, &NewSource { url, name, branch, path, allow })?;
        terminal::say(format_args!(
            "added the source {}; `lockmount source sync` fetches it",
            source.name
        ));
        if format.json {
            output::json(&source)?;
        }
        Ok(())
    }
}

fn list(cx: &Context, format: &Format) -> Result<()> {
    let all = sources::list(cx)?;
    if format.json {
        return output::json(&all);
    }
    if all.is_empty() {
        terminal::say("there are no sources; `lockmount source add URL` names one");
        return Ok(());
    }
    let rows = all.into_iter().map(|source| {
        let enters_as = if source.allow { State::Allowed } else { State::Candidate };
        [
            source.name,
            source.url,
            source.branch.unwrap_or("(default)".into()),
            source.path,
            enters_as.to_string(),
            or_blank(source.commit.as_deref().map(short_commit)),
            source.synced.map_or("never".into(), |time| time.to_string()),
        ]
    });
    Table::new(rows)
        .header(["NAME", "URL", "BRANCH", "PATH", "ENTERS AS", "COMMIT", "SYNCED"])
        .print()
}

fn short_commit(id: &str) -> &str {
    id.get(..12).unwrap_or(id)
}

impl Sync {
    fn run(self, cx: &Context) -> Result<ExitCode> {
        let request =
            SyncRequest { sources: self.sources.clone(), force: self.force, start: self.start };
        let syncs = sources::sync(cx, &request)?;
        for sync in &syncs.sources {
            if let SourceSync::Synced { source, commit, skills, errors, fleet } = sync {
                self.print(&format!("{source} at {}", short_commit(commit)), skills, errors)?;
                if let Some(governed) = fleet {
                    self.print_governed(governed)?;
                }
            }
        }
        if self.format.json {
            output::json(&syncs.sources)?;
        }
        Ok(success_if(syncs.is_clean))
    }

    fn print_governed(&self, governed: &Governed) -> Result<()> {
        let moved = governed.channels.iter();
        let moved =
            moved.map(|moved| format!("{} to {}@{}", moved.channel, moved.name, moved.label));
        for (what, list) in [("moved", some_of(moved)), ("sets", some_of(&governed.sets))] {
            if !list.is_empty() {
                terminal::say(format_args!("{what}: {list}"));
            }
        }
        print_rolled(&governed.rollouts);
        if governed.policy {
            terminal::say("the policy has changed");
        }
        match governed.remote.as_ref().zip(governed.serial) {
            Some((url, serial)) => terminal::say(format_args!("{url} is at index {serial}")),
            None => terminal::say("fleet.yaml names no remote, so this stays in this home"),
        }
        match &governed.join {
            Some(join) if !self.format.json => {
                output::line(format_args!("A host joins with: {join}"))
            }
            Some(_) | None => Ok(()),
        }
    }

    fn print(&self, title: &str, skills: &[SyncedSkill], errors: &[Finding]) -> Result<()> {
        for error in errors {
            terminal::say_escaped(lint::describe(error));
        }
        let changed: Vec<_> =
            skills.iter().filter(|skill| skill.change != Change::Unchanged).collect();
        terminal::say(format_args!(
            "{title}: {}, {} unchanged, {}",
            count(changed.len(), "change"),
            skills.len() - changed.len(),
            count(errors.len(), "error")
        ));
        if !self.format.json && !changed.is_empty() {
            Table::new(changed.into_iter().map(row)).print()?;
        }
        let is_removed = |skill: &SyncedSkill| skill.change == Change::Removed;
        if skills
            .iter()
            .any(|skill| !is_removed(skill) && skill.version.standing.state == State::Candidate)
        {
            terminal::hint("`lockmount allow SKILL` lets a candidate be served");
        }
        if skills.iter().any(|skill| is_removed(skill) && !skill.sets.is_empty()) {
            terminal::hint(
                "sets go on giving a removed skill, until you take it out of them or `lockmount yank` it",
            );
        }
        Ok(())
    }
}

fn row(SyncedSkill { version, change, sets }: &SyncedSkill) -> [String; 6] {
    [
        change.to_string(),
        version.name.to_string(),
        version.label.clone(),
        version.digest.short(),
        version.standing.state.to_string(),
        if sets.is_empty() { String::new() } else { format!("reaches {}", sets.join(", ")) },
    ]
}

/// Says which rollouts a sync has started or aborted, and which versions wait for one.
fn print_rolled(Rolled { started, aborted, waiting }: &Rolled) {
    for (what, rollouts) in [("rolling out", started), ("no longer rolling out", aborted)] {
        for Moved { name, label, channel, .. } in rollouts {
            terminal::say(format_args!("{what}: {name}@{label} on {channel}"));
        }
    }
    for Unstarted { name, label, channel, why } in waiting {
        terminal::say(format_args!("not rolling out: {name}@{label} on {channel}, since {why}"));
    }
    if !waiting.is_empty() {
        terminal::say(
            "sync again once `lockmount eval` has passed here, or use `rollout start` or `promote`",
        );
    }
}

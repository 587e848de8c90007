//! `source`: the operator's own repositories.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use lockmount_lockfile::Inventory;
use lockmount_store::fetch::Place;
use lockmount_store::lint::Rules;
use lockmount_store::{Change, Error, State, Store, Synced};
use serde_json::{Value, json};

use super::decide::settle;
use super::lint::described;
use super::output::{self, Format, Table, or_blank, success_if, with_progress};
use crate::error::Refusal;
use crate::home::{self, Home};
use crate::sets;
use crate::terminal::{self, count, escape};

#[derive(clap::Subcommand)]
pub enum Source {
    /// Name a repository to sync from
    Add(Add),
    /// Enter the skills that have changed and pass lint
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

#[derive(clap::Args)]
pub struct Sync {
    /// Only these [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    format: Format,
}

impl Source {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        let mut store = home.store()?;
        match self {
            Self::Sync(sync) => return sync.run(home, &mut store),
            Self::Add(add) => add.run(&mut store)?,
            Self::List(format) if format.json => output::json(&store.sources()?)?,
            Self::List(_) => list(&store)?,
            Self::Remove { name } => {
                store.remove_source(&name)?;
                terminal::say(escape(format_args!("removed the source {name}; its skills stay")));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Add {
    fn run(self, store: &mut Store) -> Result<()> {
        let place =
            Place::parse(&self.url, self.branch.as_deref(), self.path.as_deref(), Path::new(""))?;
        let (source, had_secrets) = store.add_source(&place, self.name.as_deref(), self.allow)?;
        if had_secrets {
            terminal::warn(
                "the URL's credentials are not kept; give them to git, as by a credential helper",
            );
        }
        terminal::say(escape(format_args!(
            "added the source {}; `lockmount source sync` fetches it",
            source.name
        )));
        if self.format.json { output::json(&source) } else { Ok(()) }
    }
}

fn list(store: &Store) -> Result<()> {
    let rows = Vec::from_iter(store.sources()?.into_iter().map(|it| {
        let state = if it.allow { State::Allowed } else { State::Candidate };
        let commit = or_blank(it.commit.as_ref().and_then(|id| id.get(..12)));
        [
            it.name,
            it.url,
            it.branch.unwrap_or("(default)".into()),
            it.path,
            state.to_string(),
            commit,
            it.synced.unwrap_or("never".into()),
        ]
    }));
    if rows.is_empty() {
        terminal::say("there are no sources; `lockmount source add URL` names one");
        return Ok(());
    }
    Table::new(rows)
        .header(["NAME", "URL", "BRANCH", "PATH", "ENTERS AS", "COMMIT", "SYNCED"])
        .print()
}

impl Sync {
    fn run(self, home: &Home, store: &mut Store) -> Result<ExitCode> {
        let (mut sources, policy) = (store.sources()?, home.config()?.policy);
        if let Some(name) =
            self.names.iter().find(|name| sources.iter().all(|it| it.name != **name))
        {
            bail!(Error::NoSuchSource(name.clone()));
        } else if sources.is_empty() {
            bail!(Refusal::new("there are no sources", "`lockmount source add URL` names one"));
        }
        sources.retain(|it| self.names.is_empty() || self.names.contains(&it.name));
        let (mut rules, mut all, mut is_clean) = (Rules::default(), Vec::new(), true);
        rules.allowed_tools = policy.allowed_tools.as_deref();
        for source in &sources {
            match with_progress("reading", |bar| store.sync(source, rules, &home::actor(), bar)) {
                Ok(synced) => {
                    is_clean &= synced.errors.is_empty();
                    all.push(self.report(&source.name, &synced, home, store)?);
                }
                Err(error) => {
                    let error = format!("{:#}", anyhow::Error::from(error));
                    terminal::error(format_args!("{}: {error}", source.name));
                    all.push(json!({"source": source.name, "error": error}));
                    is_clean = false;
                }
            }
        }
        if self.format.json {
            output::json(&all)?;
        }
        Ok(success_if(settle(home)? && is_clean))
    }

    fn report(&self, source: &str, synced: &Synced, home: &Home, store: &Store) -> Result<Value> {
        synced.warnings.iter().for_each(terminal::warn);
        synced.errors.iter().for_each(|finding| terminal::say(described(finding)));
        let (inventory, mut rows, mut skills) = (Inventory::of(store)?, Vec::new(), Vec::new());
        let all_sets = sets::all_readable(home)?;
        for (change, version) in &synced.skills {
            let (mut skill, mut sets) = (json!(version), Vec::new());
            if *change != Change::Unchanged {
                let inventory = inventory.clone().supposing_allowed(version.digest);
                sets = sets::reaching(&all_sets, &inventory, version.digest);
                let reach =
                    or_blank((!sets.is_empty()).then(|| format!("reaches {}", sets.join(", "))));
                rows.push([
                    change.to_string(),
                    version.name.to_string(),
                    version.label.clone(),
                    version.digest.short(),
                    version.state.to_string(),
                    reach,
                ]);
            }
            (skill["change"], skill["sets"]) = (json!(change), json!(sets));
            skills.push(skill);
        }
        let (unchanged, errors) = (skills.len() - rows.len(), count(synced.errors.len(), "error"));
        let commit = synced.commit.get(..12).unwrap_or_default();
        terminal::say(escape(format_args!(
            "{source} at {commit}: {}, {unchanged} unchanged, {errors}",
            count(rows.len(), "change")
        )));
        if !self.format.json && !rows.is_empty() {
            Table::new(rows).print()?;
        }
        let has = |wanted: &dyn Fn(Change, State) -> bool| {
            synced.skills.iter().any(|(change, it)| wanted(*change, it.state))
        };
        if has(&|change, state| change != Change::Removed && state == State::Candidate) {
            terminal::hint("`lockmount allow SKILL` lets a candidate be served");
        }
        if has(&|change, _| change == Change::Removed) {
            terminal::hint(
                "sets go on giving a removed skill, until you take it out of them or `lockmount yank` it",
            );
        }
        Ok(
            json!({"source": source, "commit": synced.commit, "skills": skills, "errors": synced.errors}),
        )
    }
}

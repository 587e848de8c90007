//! `push`, `pull`, `ship` and `collect`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use lockmount_accesslog::Time;
use lockmount_store::remote::{Pushed, Scope};
use serde_json::json;

use super::output::{self, Format, success_if, with_progress};
use crate::age::moment;
use crate::fleet::skills::{self, chosen};
use crate::fleet::{Bucket, Patience, Url, otlp, records};
use crate::home::Home;
use crate::session::change::enforce;
use crate::terminal::{self, count, escape, some_of};
use crate::{reserve, sets};

#[derive(clap::Args)]
pub struct Remote {
    /// s3://BUCKET/PREFIX, file:///FOLDER, or to pull https://HOST/PATH [default: the home's remote]
    // Parsed later, since clap would print a password along with its refusal.
    url: Option<String>,
}

pub fn url(text: &str) -> Result<Url> {
    text.parse().map_err(|why| anyhow::anyhow!("the URL is refused: {why}"))
}

impl Remote {
    fn url(&self, home: &Home) -> Result<Url> {
        chosen(home, self.url.as_deref().map(url).transpose()?)
    }
}

#[derive(clap::Args)]
pub struct Push {
    #[command(flatten)]
    remote: Remote,
    /// Write every object again, and replace an index that is gone, damaged or no longer trusted
    #[arg(long)]
    repair: bool,
    /// First sign every version with this home's key too, so that another can be retired
    #[arg(long)]
    sign: bool,
    #[command(flatten)]
    format: Format,
}

impl Push {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        let (url, mut store) = (self.remote.url(home)?, home.store()?);
        if self.sign {
            store.sign_again()?;
        }
        let (bucket, scope) = (
            Bucket::open(&url, Patience::Usual)?,
            if self.repair { Scope::Repair } else { Scope::All },
        );
        let pushed = with_progress("pushing", |bar| store.push(&bucket, scope, &sets::vet, bar));
        // The index may have brought another publisher's revocation.
        let (is_enforced, pushed) = (enforce(home), pushed?);
        let Pushed { serial, versions, decisions, objects, bytes, sets, conflicts, .. } = &pushed;
        pushed.left_out.iter().for_each(terminal::warn);
        for name in conflicts {
            terminal::error(format_args!(
                "{name} is not pushed: another publisher has changed it too"
            ));
            terminal::hint(format_args!(
                "`lockmount pull` takes theirs, and keeps yours as {name}.local"
            ));
        }
        let sets =
            output::or_blank((!sets.is_empty()).then(|| format!("; sets: {}", some_of(sets))));
        let (versions, decisions, objects) =
            (count(versions, "version"), count(decisions, "decision"), count(objects, "object"));
        terminal::say(escape(format_args!(
            "pushed index {serial} to {url}: {versions}, {decisions}, {objects} ({}){sets}",
            HumanBytes(*bytes)
        )));
        if self.format.json {
            output::json(&pushed)?;
        }
        Ok(success_if(is_enforced && conflicts.is_empty()))
    }
}

#[derive(clap::Args)]
pub struct Pull {
    #[command(flatten)]
    remote: Remote,
    /// Go on pulling, and take what is revoked from running sessions
    #[arg(long, conflicts_with = "json")]
    watch: bool,
    /// How often to look, with --watch
    #[arg(long, value_name = "SECONDS", default_value = "5", requires = "watch", value_parser = clap::value_parser!(u16).range(1..))]
    interval: u16,
    /// Check every byte that came from it, and fetch again what is damaged
    #[arg(long, conflicts_with_all = ["watch", "forget"])]
    repair: bool,
    /// Pull nothing, and forget this remote and its latest index; what came from it stays
    #[arg(long, conflicts_with_all = ["watch", "json"])]
    forget: bool,
    #[command(flatten)]
    format: Format,
}

impl Pull {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        // What is pulled may be a revocation. A watch borrows at each look instead.
        let _loan = (!self.watch).then(|| reserve::lend(home.path()));
        let (url, mut store) = (self.remote.url(home)?, home.store()?);
        if self.forget {
            ensure!(store.forget_remote(url.as_str())?, "this home has no index of {url}");
            terminal::say(escape(format_args!("forgot {url}")));
            return Ok(ExitCode::SUCCESS);
        } else if self.watch {
            return skills::watch(home, &url, Duration::from_secs(self.interval.into()))
                .map(|()| ExitCode::SUCCESS);
        }
        let bucket = Bucket::open(&url, Patience::Usual)?;
        let (index, decisions) = store.pull_index(&bucket, None)?;
        let is_enforced = enforce(home);
        let pulled =
            with_progress("pulling", |bar| store.pull_versions(&bucket, &index, self.repair, bar))?;
        let is_whole = skills::report(&pulled);
        skills::staleness(&home.config()?, &store)?.iter().for_each(terminal::warn);
        terminal::say(escape(format_args!(
            "pulled index {} from {url}: {}, {}",
            index.serial,
            count(decisions, "decision"),
            skills::in_words(&pulled)
        )));
        if self.format.json {
            let mut all = json!(pulled);
            (all["serial"], all["signed"], all["decisions"]) =
                (json!(index.serial), json!(index.signed), json!(decisions));
            output::json(&all)?;
        }
        Ok(success_if(is_enforced && is_whole))
    }
}

#[derive(clap::Args)]
pub struct Ship {
    #[command(flatten)]
    remote: Remote,
    /// Send events and decisions to this OpenTelemetry collector, and Parquet only to a URL that is given too
    #[arg(long, value_name = "URL")]
    otlp: Option<String>,
    /// Ship every session as a new revision, for a bucket that has lost them
    #[arg(long, conflicts_with = "otlp")]
    again: bool,
    #[command(flatten)]
    format: Format,
}

impl Ship {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        let (mut log, host, mut all) =
            (super::log::open(home)?, records::host(&home.config()?), json!({}));
        let collector = self.otlp.as_deref().map(url).transpose()?;
        if self.again {
            log.revise_all()?;
        }
        // One that is down does not stop the other.
        let shipped = (self.remote.url.is_some() || collector.is_none())
            .then(|| ship(home, &self.remote.url(home)?, self.again, false));
        let sent = collector.map(|to| -> Result<_> {
            let sent = otlp::send(&mut log, home.registry()?.decisions(None)?, &to, &host)?;
            let (events, sessions) = (count(sent.events, "event"), count(sent.sessions, "session"));
            terminal::say(escape(format_args!(
                "sent {events} of {sessions}, and {}, to {to}",
                count(sent.decisions, "decision")
            )));
            Ok(sent)
        });
        if let Some(shipped) = shipped.transpose()? {
            all = json!(shipped);
        }
        all["otlp"] = json!(sent.transpose()?);
        if self.format.json {
            output::json(&all)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn ship(home: &Home, url: &Url, again: bool, quiet: bool) -> Result<records::Shipped> {
    let shipped =
        records::ship(&mut super::log::open(home)?, url, &records::host(&home.config()?), again)?;
    if !quiet {
        let (sessions, bytes) =
            (count(shipped.sessions, "session"), HumanBytes(shipped.bytes as u64));
        terminal::say(escape(format_args!("shipped {sessions} to {url} ({bytes})")));
    }
    Ok(shipped)
}

/// At a session's end. Returns what it has said, if the records are not where they were to go.
pub fn ship_now(home: &Home, to: Option<&Url>, quiet: bool) -> Option<String> {
    let error = ship(home, to?, false, quiet).err()?;
    Some(format!("NOT SHIPPED, so the records are only in {}: {error:#}", home.path().display()))
        .inspect(|it| terminal::error(it))
}

#[derive(clap::Args)]
pub struct Collect {
    #[command(flatten)]
    remote: Remote,
    /// Only sessions that started on that day or later: an age such as 14d, or a date in UTC
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Time>,
    #[command(flatten)]
    format: Format,
}

impl Collect {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        let (url, mut log) = (self.remote.url(home)?, super::log::open(home)?);
        let collected =
            with_progress("collecting", |bar| records::collect(&mut log, &url, self.since, bar))?;
        collected.unreadable.iter().for_each(terminal::error);
        terminal::say(escape(format_args!(
            "collected {} from {url}",
            count(collected.sessions, "session")
        )));
        if self.format.json {
            output::json(&collected)?;
        }
        Ok(success_if(collected.unreadable.is_empty()))
    }
}

//! `push`, `pull`, `ship` and `collect`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use indicatif::HumanBytes;
use lockmount_accesslog::Time;
use serde::Serialize;

use super::options::{Format, url};
use super::output::{self, success_if};
use super::terminal;
use crate::error::Result;
use crate::home::age::moment;
use crate::home::{Context, Url};
use crate::ops::records::collect;
use crate::ops::remotes::{self, Pulled};
use crate::ops::shipping::{self, Sent, Shipment};
use crate::ops::watch;
use crate::remote::collector::Address;
use crate::text::{count, some_of};

#[derive(clap::Args)]
pub struct Remote {
    /// s3://BUCKET/PREFIX, file:///FOLDER, or to pull https://HOST/PATH [default: the home's remote]
    url: Option<String>,
}

impl Remote {
    fn url(&self) -> Result<Option<Url>> {
        url(self.url.as_deref())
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
    /// Only sign the index anew, and send none of this home's versions, channels, sets or policy
    #[arg(long, conflicts_with_all = ["repair", "sign"])]
    renew: bool,
    #[command(flatten)]
    format: Format,
}

impl Push {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let request = remotes::Push {
            url: self.remote.url()?,
            repair: self.repair,
            sign: self.sign,
            renew: self.renew,
        };
        let remotes::Publication { url, pushed, is_complete } = remotes::push(cx, &request)?;
        terminal::say(format_args!(
            "pushed index {} to {url}: {}, {}, {} ({}){}",
            pushed.serial,
            count(pushed.versions, "version"),
            count(pushed.decisions, "decision"),
            count(pushed.objects, "object"),
            HumanBytes(pushed.bytes),
            sets_in_words(&pushed.sets)
        ));
        if self.format.json {
            output::json(&pushed)?;
        }
        Ok(success_if(is_complete))
    }
}

/// Names the sets that were written or removed, as the end of a sentence.
fn sets_in_words(sets: &[String]) -> String {
    if sets.is_empty() { String::new() } else { format!("; sets: {}", some_of(sets)) }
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
    /// Also fetch what this set can reach; may be repeated
    #[arg(long = "set", value_name = "SET", conflicts_with = "forget")]
    sets: Vec<String>,
    /// Also fetch this skill: a name or an origin, with an optional pin; may be repeated
    #[arg(long = "skill", value_name = "SKILL", conflicts_with = "forget")]
    skills: Vec<String>,
    /// Also fetch the versions of this saved lock; may be repeated
    #[arg(long = "lock", value_name = "FILE", conflicts_with = "forget")]
    locks: Vec<PathBuf>,
    /// Fetch every version that this host may read, and not only what its sets can reach
    #[arg(long, conflicts_with = "forget")]
    all: bool,
    /// Also take in the old decisions that the index has shed, for an audit
    #[arg(long, conflicts_with_all = ["watch", "forget"])]
    history: bool,
    /// Pull nothing, and forget this remote and its latest index; what came from it stays
    #[arg(long, conflicts_with_all = ["watch", "json"])]
    forget: bool,
    #[command(flatten)]
    format: Format,
}

impl Pull {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let url = self.remote.url()?;
        if self.forget {
            terminal::say(format_args!("forgot {}", remotes::forget(cx, url.as_ref())?));
            return Ok(ExitCode::SUCCESS);
        }
        let fetch = remotes::Fetch {
            sets: self.sets,
            skills: self.skills,
            locks: self.locks,
            all: self.all,
            repair: self.repair,
        };
        if self.watch {
            let interval = Duration::from_secs(self.interval.into());
            watch::watch(cx, url.as_ref(), &fetch, interval, &report_progress)?;
            return Ok(ExitCode::SUCCESS);
        }
        let pull = remotes::pull(cx, url.as_ref(), &fetch)?;
        terminal::say(format_args!(
            "pulled index {} from {}: {}, {}",
            pull.serial,
            pull.url,
            count(pull.decisions, "decision"),
            pulled_in_words(&pull.pulled)
        ));
        if self.history {
            let new = remotes::pull_history(cx, &pull.url)?;
            terminal::say(format_args!("took in {} from its archives", count(new, "decision")));
        }
        if self.format.json {
            output::json(&pull)?;
        }
        Ok(success_if(pull.is_complete))
    }
}

fn report_progress(progress: watch::Progress) {
    terminal::say(match progress {
        watch::Progress::Watching(url) => format!("watching {url}"),
        watch::Progress::Index { serial, decisions } => {
            format!("index {serial}: {}", count(decisions, "new decision"))
        }
        watch::Progress::Pulled(pulled) => format!("pulled {}", pulled_in_words(pulled)),
        watch::Progress::Ready => return tell_systemd_of_readiness(),
    });
}

/// Lets the units that are ordered after this one start. Outside systemd it does nothing.
fn tell_systemd_of_readiness() {
    if let Err(error) = sd_notify::notify(&[sd_notify::NotifyState::Ready]) {
        terminal::warn(format_args!("cannot tell systemd that the first pull is over: {error}"));
    }
}

fn pulled_in_words(pulled: &Pulled) -> String {
    let erased = match pulled.erased {
        0 => String::new(),
        erased => format!("; erased {}", count(erased, "purged version")),
    };
    format!(
        "{} with {} ({}){}{erased}",
        count(pulled.versions, "version"),
        count(pulled.files, "new file"),
        HumanBytes(pulled.bytes),
        sets_in_words(&pulled.sets)
    )
}

#[derive(clap::Args)]
pub struct Ship {
    #[command(flatten)]
    remote: Remote,
    /// Send events and decisions to this OpenTelemetry collector, and Parquet only to a URL that is given too [with no URL: $OTEL_EXPORTER_OTLP_ENDPOINT]
    #[arg(long, value_name = "URL")]
    otlp: Option<Option<String>>,
    /// Ship every session as a new revision, for a bucket that has lost them
    #[arg(long, conflicts_with = "otlp")]
    again: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct ShipJson {
    #[serde(flatten)]
    bucket: Option<Shipment>,
    otlp: Option<Sent>,
}

impl Ship {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let collector = match &self.otlp {
            Some(Some(url)) => Some(Address::Given(Url::parse(url)?)),
            Some(None) => Some(Address::Standard),
            None => None,
        };
        let request = shipping::Ship { bucket: self.remote.url()?, collector, again: self.again };
        let shipments = shipping::ship(cx, &request)?;
        // What has worked is told before the failure of the other.
        if let Some(Ok(shipment)) = &shipments.bucket {
            say_shipped(shipment);
        }
        if let Some(Ok(sent)) = &shipments.collector {
            terminal::say(format_args!(
                "sent {} of {}, and {}, to {}",
                count(sent.events, "event"),
                count(sent.sessions, "session"),
                count(sent.decisions, "decision"),
                sent.url
            ));
        }
        let both = ShipJson {
            bucket: shipments.bucket.transpose()?,
            otlp: shipments.collector.transpose()?,
        };
        if self.format.json {
            output::json(&both)?;
        }
        Ok(success_if(both.otlp.is_none_or(|sent| sent.refused == 0)))
    }
}

/// Says what has been shipped to a bucket.
pub fn say_shipped(shipment: &Shipment) {
    terminal::say(format_args!(
        "shipped {} to {} ({})",
        sessions_and_outcomes(shipment.sessions, shipment.outcomes),
        shipment.url,
        HumanBytes(shipment.bytes as u64)
    ));
}

/// Counts sessions, and the outcomes that a collector has added to others if there are any.
fn sessions_and_outcomes(sessions: usize, outcomes: usize) -> String {
    let sessions = count(sessions, "session");
    if outcomes == 0 { sessions } else { format!("{sessions} and {}", count(outcomes, "outcome")) }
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
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let collection = collect::collect(cx, self.remote.url()?.as_ref(), self.since)?;
        let sessions = sessions_and_outcomes(collection.sessions, collection.outcomes);
        terminal::say(format_args!("collected {sessions} from {}", collection.url));
        for (hosts, how) in [
            (&collection.unknown_hosts, "signed by a key that is not enrolled"),
            (&collection.unsigned_hosts, "not signed"),
        ] {
            if !hosts.is_empty() {
                terminal::say(format_args!("{how}: {}", some_of(hosts)));
            }
        }
        if self.format.json {
            output::json(&collection)?;
        }
        Ok(success_if(collection.is_complete()))
    }
}

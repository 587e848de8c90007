//! The commands that read the access log.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::{Result, ensure};
use lockmount_accesslog::{EventRow, Log, SessionId, SessionRow, Time};
use serde_json::{Map, Value};

use super::output::{self, Format, Table, or_blank};
use super::summary;
use crate::harness::Profile;
use crate::home::Home;
use crate::terminal;

/// With what running and killed sessions have journalled so far.
pub fn open(home: &Home) -> Result<Log> {
    let mut log = Log::open(home.path())?;
    for (session, error) in log.catch_up() {
        let error = anyhow::Error::from(error);
        terminal::warn(format_args!(
            "the records of session {session} may be incomplete: {error:#}"
        ));
    }
    Ok(log)
}

pub fn nothing_yet() -> Result<()> {
    terminal::say("nothing is recorded yet; `lockmount run` starts a session");
    Ok(())
}

#[derive(clap::Args)]
pub struct Sessions {
    /// Show only this one, with a timeline
    session: Option<SessionId>,
    #[command(flatten)]
    format: Format,
}

impl Sessions {
    pub fn run(self, home: &Home) -> Result<()> {
        let log = open(home)?;
        let sessions = log.sessions(self.session.as_ref())?;
        if self.format.json {
            return output::json(&sessions);
        } else if sessions.is_empty() {
            return nothing_yet();
        }
        let rows = sessions.iter().map(|session| {
            let labels = session.labels.iter().map(|(key, value)| format!("{key}={value}"));
            [
                session.session.clone(),
                session.harness.clone(),
                session.started.clone(),
                state(session),
                session.offered.to_string(),
                match session.loaded {
                    0 if session.unobserved > 0 => "unobserved".into(),
                    loaded => loaded.to_string(),
                },
                Vec::from_iter(session.host.iter().map(|host| format!("@{host}")).chain(labels))
                    .join(" "),
            ]
        });
        let header = ["SESSION", "HARNESS", "STARTED", "STATE", "OFFERED", "LOADED", "LABELS"];
        Table::new(rows).header(header).print()?;
        match &self.session {
            Some(id) => {
                output::print(format_args!("\n{}", summary::describe(&log, &sessions[0])?))?;
                let notes = log.sql(&format!(
                    "SELECT 'trial', trial, arm FROM trials WHERE session = '{id}' UNION ALL
                     SELECT 'outcome', key, iif(is_boolean, iif(value, 'true', 'false'), format('%g', value))
                     FROM outcomes WHERE session = '{id}'"
                ))?;
                if !notes.rows.is_empty() {
                    let rows = notes.rows.iter().map(|row| row.iter().filter_map(Value::as_str));
                    Table::new(rows).indented().print()?;
                }
                timeline(&sessions[0], &log.events(Some(id))?)
            }
            None => Ok(()),
        }
    }
}

fn timeline(session: &SessionRow, events: &[EventRow]) -> Result<()> {
    let seconds = |time: &str| {
        time.parse().map_or(0.0, |it: jiff::Timestamp| it.as_millisecond() as f64 / 1e3)
    };
    let clock = |time: &str| format!("{:>8.1} s", seconds(time) - seconds(&session.started));
    let is_start = |it: &&EventRow| it.event == "skill_listed" && it.time == session.started;
    let offered =
        terminal::some_of(events.iter().filter(is_start).filter_map(|it| it.skill.as_ref()));
    let mut rows = vec![[clock(&session.started), "started".into(), String::new(), offered]];
    rows.extend(events.iter().filter(|it| !is_start(it)).map(|event| {
        let what = event.event.trim_start_matches("skill_").replace('_', " ");
        let skill =
            Vec::from_iter([&event.skill, &event.label].into_iter().flatten().cloned()).join(" ");
        [
            clock(&event.time),
            what,
            skill,
            format!("{} ({})", detail(event), event.evidence).trim().into(),
        ]
    }));
    rows.extend(
        session
            .ended
            .iter()
            .map(|time| [clock(time), "ended".into(), String::new(), state(session)]),
    );
    output::print(format_args!("\n{}", Table::new(rows).render()))
}

fn state(session: &SessionRow) -> String {
    match (&session.ended, session.exit_code) {
        (None, _) => "running".into(),
        _ if session.abnormal => "abnormal".into(),
        (_, Some(code)) => format!("exit {code}"),
        (_, None) => "ended".into(),
    }
}

#[derive(clap::Args)]
pub struct Events {
    /// Only those of this session
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    /// Print those of running sessions, and then each as it comes; with --session, until that ends
    #[arg(long)]
    follow: bool,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

impl Events {
    pub fn run(self, home: &Home) -> Result<()> {
        if self.follow {
            return self.follow(open(home)?);
        }
        let events = open(home)?.events(self.session.as_ref())?;
        if self.json {
            return events.iter().try_for_each(output::json_line);
        } else if events.is_empty() {
            return if self.session.is_some() { Ok(()) } else { nothing_yet() };
        }
        Table::new(events.iter().map(cells))
            .header(["TIME", "SESSION", "EVENT", "SKILL", "EVIDENCE", "DETAIL"])
            .print()
    }

    fn follow(&self, mut log: Log) -> Result<()> {
        // A session that is asked for is printed even if it is over.
        let since = if self.session.is_some() { Time(0) } else { Time::now() };
        let mut printed = HashMap::<String, Option<HashSet<_>>>::new();
        self.session.as_ref().map(|only| log.sessions(Some(only))).transpose()?;
        loop {
            let mut live = log.live_sessions(since)?;
            live.retain(|(id, _)| self.session.as_ref().is_none_or(|only| only == id));
            for (id, is_running) in &live {
                let state = printed.entry(id.to_string()).or_insert_with(|| Some(HashSet::new()));
                let Some(seen) = state else { continue };
                // A script's event is complete only once it has ended.
                let is_whole = |it: &EventRow| {
                    !is_running || it.event != "skill_script_run" || it.duration_ms.is_some()
                };
                let mut ordinals = HashMap::<_, u32>::new();
                for event in log.events(Some(id))? {
                    let key = (event.event.clone(), event.skill.clone(), event.path.clone());
                    let ordinal =
                        *ordinals.entry(key.clone()).and_modify(|it| *it += 1).or_default();
                    match is_whole(&event) && seen.insert((key, ordinal)) {
                        true if self.json => output::json_line(&event)?,
                        true => {
                            output::print(terminal::escape(cells(&event).join("  ").trim_end()))?
                        }
                        false => {}
                    }
                }
                state.take_if(|_| !is_running);
            }
            if self.session.is_some() && live.iter().all(|(_, is_running)| !is_running) {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(300));
            log.catch_up();
        }
    }
}

fn cells(event: &EventRow) -> [String; 6] {
    let [time, session, kind, evidence] =
        [&event.time, &event.session, &event.event, &event.evidence].map(String::clone);
    [time, session, kind, or_blank(event.skill.as_ref()), evidence, detail(event)]
}

fn detail(event: &EventRow) -> String {
    let parts = [
        event.path.clone().filter(|_| event.event != "skill_loaded"),
        event.trigger.as_ref().map(|trigger| format!("trigger {trigger}")),
        event.turn.map(|turn| format!("turn {turn}")),
        (!event.in_lock && event.event == "skill_loaded").then(|| "outside the lock".into()),
        event.tokens.map(|tokens| terminal::count(tokens, "token")),
        (event.event == "skill_script_run").then(|| summary::outcome(event)),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

#[derive(clap::Args)]
pub struct Derive {
    /// Only this one [default: all]
    session: Option<SessionId>,
    #[command(flatten)]
    format: Format,
}

impl Derive {
    pub fn run(self, home: &Home) -> Result<()> {
        let (mut log, profiles) = (open(home)?, Profile::all(home)?);
        let (mut derived, mut changed) = (0, Vec::new());
        for SessionRow { session, harness, pruned, .. } in log.sessions(self.session.as_ref())? {
            if pruned {
                ensure!(
                    self.session.is_none(),
                    "session {session} is pruned, so its events stay as they are"
                );
                continue;
            }
            let Some(profile) = profiles.iter().find(|profile| profile.id == harness) else {
                terminal::warn(format_args!(
                    "session {session} is left as it is: there is no harness `{harness}`"
                ));
                continue;
            };
            derived += 1;
            if log.derive_with(&session.parse()?, &profile.rules)? {
                changed.push(session);
            }
        }
        if self.format.json {
            return output::json(&serde_json::json!({ "derived": derived, "changed": changed }));
        }
        let derived = terminal::count(derived, "session");
        terminal::say(format_args!("derived {derived}; the events of {} changed", changed.len()));
        changed.iter().try_for_each(output::print)
    }
}

#[derive(clap::Args)]
pub struct Sql {
    /// One read-only SQLite statement over the views sessions, offers, accesses, events, outcomes and trials
    #[arg(allow_hyphen_values = true)]
    query: String,
    #[command(flatten)]
    format: Format,
}

impl Sql {
    pub fn run(self, home: &Home) -> Result<()> {
        let found = open(home)?.sql(&self.query)?;
        if self.format.json {
            let object = |row| Map::from_iter(found.columns.iter().cloned().zip(row));
            return output::json(&Vec::from_iter(found.rows.iter().cloned().map(object)));
        }
        let cell = |value: &Value| match value {
            Value::String(text) => text.clone(),
            Value::Null => "NULL".into(),
            number => number.to_string(),
        };
        Table::new(found.rows.iter().map(|row| row.iter().map(cell))).header(&found.columns).print()
    }
}

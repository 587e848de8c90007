//! The commands that read the access log.

use anyhow::{Result, ensure};
use lockmount_accesslog::{EventRow, Log, SessionId, SessionRow};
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

fn nothing_yet() -> Result<()> {
    terminal::say("nothing is recorded yet; `lockmount run` starts a session");
    Ok(())
}

#[derive(clap::Args)]
pub struct Sessions {
    /// Show only this one, with what it used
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
                Vec::from_iter(labels).join(" "),
            ]
        });
        let header = ["SESSION", "HARNESS", "STARTED", "STATE", "OFFERED", "LOADED", "LABELS"];
        Table::new(rows).header(header).print()?;
        match &self.session {
            Some(id) => output::print(format_args!("\n{}", summary::describe(&log, id)?)),
            None => Ok(()),
        }
    }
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
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

impl Events {
    pub fn run(self, home: &Home) -> Result<()> {
        let events = open(home)?.events(self.session.as_ref())?;
        if self.json {
            return events.iter().try_for_each(output::json_line);
        } else if events.is_empty() {
            return if self.session.is_some() { Ok(()) } else { nothing_yet() };
        }
        let rows = events.iter().map(|event| {
            let [time, session, kind, evidence] =
                [&event.time, &event.session, &event.event, &event.evidence].map(String::clone);
            [time, session, kind, or_blank(event.skill.as_ref()), evidence, detail(event)]
        });
        Table::new(rows).header(["TIME", "SESSION", "EVENT", "SKILL", "EVIDENCE", "DETAIL"]).print()
    }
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
pub struct Uses {
    #[command(flatten)]
    format: Format,
}

impl Uses {
    pub fn run(self, home: &Home) -> Result<()> {
        let uses = open(home)?.uses()?;
        if self.format.json {
            return output::json(&uses);
        } else if uses.is_empty() {
            return nothing_yet();
        }
        let rows = uses.iter().map(|one| {
            let rate = one.load_rate.map_or("-".into(), |rate| format!("{:.0}%", rate * 100.0));
            [
                one.skill.clone(),
                one.offered.to_string(),
                one.unobserved.to_string(),
                one.loaded.to_string(),
                rate,
                one.file_reads.to_string(),
                one.script_runs.to_string(),
                one.script_failures.to_string(),
                one.origin.clone(),
            ]
        });
        let header = "SKILL OFFERED UNOBSERVED LOADED RATE READS RUNS FAILED ORIGIN";
        Table::new(rows).header(header.split(' ')).print()
    }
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
    /// One read-only SQLite statement over the views sessions, offers, accesses and events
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

//! `sessions`, `events`, `derive` and `sql`.

use lockmount_accesslog::{EventKind, EventRow, SessionId, SessionRow};
use serde_json::{Map, Value};

use super::filters::{Filters, OfEvents, OfSessions, say_none_fits};
use super::options::Format;
use super::output::{self, Table, or_blank};
use super::{summary, terminal};
use crate::error::Result;
use crate::home::Context;
use crate::ops::log::{self, SessionDetails};
use crate::text::{count, some_of};

/// Says that the log is empty.
pub fn say_nothing_yet() {
    terminal::say("nothing is recorded yet; `lockmount run` starts a session");
}

#[derive(clap::Args)]
pub struct Sessions {
    /// Show only this one, with a timeline
    session: Option<SessionId>,
    #[command(flatten)]
    filters: Filters<OfSessions>,
    #[command(flatten)]
    format: Format,
}

impl Sessions {
    pub fn run(self, cx: &Context) -> Result<()> {
        let filter = self.filters.filter();
        let sessions = log::sessions(cx, self.session.as_ref(), &filter)?;
        if self.format.json {
            output::json(&sessions)?;
        } else if sessions.is_empty() && filter.is_empty() {
            say_nothing_yet();
        } else if sessions.is_empty() {
            say_none_fits("session");
        } else if let Some(id) = &self.session {
            print_session(&log::session(cx, id)?)?;
        } else {
            print_sessions(&sessions)?;
        }
        Ok(())
    }
}

fn print_sessions(sessions: &[SessionRow]) -> Result<()> {
    let rows = sessions.iter().map(|session| {
        let mut labels: Vec<_> = session.host.iter().map(|host| format!("@{host}")).collect();
        labels.extend(session.labels.iter().map(|(key, value)| format!("{key}={value}")));
        let loaded = match session.loaded {
            0 if session.unobserved > 0 => "unobserved".into(),
            loaded => loaded.to_string(),
        };
        [
            session.session.to_string(),
            session.harness.clone(),
            session.started.clone(),
            state(session),
            session.offered.to_string(),
            loaded,
            labels.join(" "),
        ]
    });
    let header = ["SESSION", "HARNESS", "STARTED", "STATE", "OFFERED", "LOADED", "LABELS"];
    Table::new(rows).header(header).print()
}

fn print_session(details: &SessionDetails) -> Result<()> {
    let session = &details.summary.session;
    print_sessions(std::slice::from_ref(session))?;
    output::escaped(format_args!("\n{}", summary::describe(&details.summary)))?;
    let trials =
        details.trials.iter().map(|row| ["trial".into(), row.trial.clone(), row.arm.to_string()]);
    let outcomes =
        details.outcomes.iter().map(|row| ["outcome".into(), row.key.clone(), row.value.clone()]);
    let notes: Vec<_> = trials.chain(outcomes).collect();
    if !notes.is_empty() {
        Table::new(notes).indented().print()?;
    }
    output::line("")?;
    timeline(session, &details.events).print()
}

fn timeline(session: &SessionRow, events: &[EventRow]) -> Table {
    let seconds = |time: &str| {
        time.parse().map_or(0.0, |time: jiff::Timestamp| time.as_millisecond() as f64 / 1e3)
    };
    let clock = |time: &str| format!("{:>8.1} s", seconds(time) - seconds(&session.started));
    let (at_start, later): (Vec<_>, Vec<_>) = events
        .iter()
        .partition(|event| event.event == EventKind::SkillListed && event.time == session.started);

    let offered = some_of(at_start.iter().filter_map(|event| event.skill.as_ref()));
    let mut rows = vec![[clock(&session.started), "started".into(), String::new(), offered]];
    for event in later {
        rows.push([
            clock(&event.time),
            event.event.to_string().trim_start_matches("skill_").replace('_', " "),
            summary::skill_and_label(event),
            format!("{} ({})", detail(event), event.evidence).trim().into(),
        ]);
    }
    if let Some(ended) = &session.ended {
        rows.push([clock(ended), "ended".into(), String::new(), state(session)]);
    }
    Table::new(rows)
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
    #[command(flatten)]
    filters: Filters<OfEvents>,
    /// Print those of running sessions, and then each as it comes; with --session, until that ends
    #[arg(long)]
    follow: bool,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

impl Events {
    pub fn run(self, cx: &Context) -> Result<()> {
        let session = self.session.as_ref();
        let filter = self.filters.filter();
        if self.follow && self.json {
            return log::follow(cx, session, &filter, output::json_line);
        } else if self.follow {
            return log::follow(cx, session, &filter, |event| {
                output::line(cells(event).join("  ").trim_end())
            });
        }
        let events = log::events(cx, session, &filter)?;
        if self.json {
            events.iter().try_for_each(output::json_line)?;
        } else if !events.is_empty() {
            let header = ["TIME", "SESSION", "EVENT", "SKILL", "EVIDENCE", "DETAIL"];
            Table::new(events.iter().map(cells)).header(header).print()?;
        } else if !filter.is_empty() {
            say_none_fits("event");
        } else if session.is_none() {
            say_nothing_yet();
        }
        Ok(())
    }
}

fn cells(event: &EventRow) -> [String; 6] {
    [
        event.time.clone(),
        event.session.to_string(),
        event.event.to_string(),
        or_blank(event.skill.as_ref()),
        event.evidence.to_string(),
        detail(event),
    ]
}

fn detail(event: &EventRow) -> String {
    let is_load = event.event == EventKind::SkillLoaded;
    let parts = [
        event.path.clone().filter(|_| !is_load),
        event.trigger.as_ref().map(|trigger| format!("trigger {trigger}")),
        // Most sessions have only one conversation, which then needs no mention.
        event
            .conversation
            .filter(|number| *number > 1)
            .map(|number| format!("conversation {number}")),
        event.turn.map(|turn| format!("turn {turn}")),
        (is_load && !event.in_lock).then(|| "outside the lock".into()),
        (event.in_lock && event.digest.is_none()).then(|| "version not known".into()),
        (event.abandoned == Some(true)).then(|| "abandoned".into()),
        event.rank.map(|rank| format!("rank {rank}")),
        event.tokens.map(|tokens| count(tokens, "token")),
        (event.event == EventKind::SkillScriptRun).then(|| summary::how_run_ended(event)),
        event.egress.as_ref().map(|hosts| match &hosts[..] {
            [] => "no traffic".into(),
            hosts => {
                format!("traffic to {}", crate::text::some_of(hosts.iter().map(|to| &to.host)))
            }
        }),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

#[derive(clap::Args)]
pub struct Derive {
    /// Only this one [default: all]
    session: Option<SessionId>,
    #[command(flatten)]
    format: Format,
}

impl Derive {
    pub fn run(self, cx: &Context) -> Result<()> {
        let result = log::derive(cx, self.session.as_ref())?;
        if self.format.json {
            return output::json(&result);
        }
        let derived = count(result.derived, "session");
        terminal::say(format_args!(
            "derived {derived}; the events of {} changed",
            result.changed.len()
        ));
        result.changed.iter().try_for_each(output::line)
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
    pub fn run(self, cx: &Context) -> Result<()> {
        let found = log::sql(cx, &self.query)?;
        if self.format.json {
            let object =
                |row: Vec<Value>| found.columns.iter().cloned().zip(row).collect::<Map<_, _>>();
            return output::json(&found.rows.into_iter().map(object).collect::<Vec<_>>());
        }
        let cell = |value: &Value| match value {
            Value::String(text) => text.clone(),
            Value::Null => "NULL".into(),
            number => number.to_string(),
        };
        Table::new(found.rows.iter().map(|row| row.iter().map(cell))).header(&found.columns).print()
    }
}

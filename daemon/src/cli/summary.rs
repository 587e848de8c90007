//! What one session did with its skills, in a few lines.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result};
use lockmount_accesslog::{EventRow, Hook, Log, SessionId, SessionRow};

use super::output::Table;
use crate::session::Ended;
use crate::terminal::{self, count, escape, some_of};

/// More runs of one skill's scripts than this are counted and not listed.
const MOST_RUNS: usize = 3;

/// A failure here is only a warning: the records are safe in the journal.
pub fn at_end(ended: Ended, quiet: bool) {
    if ended.dropped > 0 {
        let records = count(ended.dropped, "record");
        terminal::warn(format_args!(
            "{records} could not be written: the disk is full, or the session made too many"
        ));
    }
    let text = ended.log.map_err(anyhow::Error::from).and_then(|log| {
        let session = log.sessions(Some(&ended.session))?.pop().context("it was removed")?;
        doubt(&session).into_iter().for_each(terminal::warn);
        if session.hook == Hook::Silent {
            warn_of_lost_preloads(&log, &ended.session)?;
        }
        (!quiet).then(|| describe(&log, &session)).transpose()
    });
    match text {
        Ok(None) => {}
        Ok(Some(text)) => terminal::say(format_args!("lockmount: {text}")),
        Err(error) => terminal::warn(format_args!(
            "session {} is not in the log yet; its journal is kept for the next query: {error:#}",
            ended.session
        )),
    }
}

/// Why a session's events may not be what its profile promises.
fn doubt(session: &SessionRow) -> Option<String> {
    let cause = match session.hook {
        Hook::Silent => {
            "never reported in: no session began, hooks are turned off, or it has changed"
        }
        Hook::Garbled => {
            "was sent something that its profile does not describe, so it may have changed"
        }
        _ => return None,
    };
    let is_seen = session.unobserved < session.offered;
    let loads = if is_seen { "inferred from the mount" } else { "unobserved" };
    Some(format!("the hook in {} {cause}; this session's loads are {loads}", session.harness))
}

/// Some harnesses get their preloads from a hook.
fn warn_of_lost_preloads(log: &Log, session: &SessionId) -> Result<()> {
    let lost = log.sql(&format!(
        "SELECT skill FROM offers o WHERE session = '{session}' AND activation = 'preload' AND NOT EXISTS
         (SELECT 1 FROM events WHERE session = '{session}' AND skill = o.skill AND event = 'skill_loaded')"
    ))?;
    let names = Vec::from_iter(lost.rows.iter().filter_map(|row| row[0].as_str()));
    if !names.is_empty() {
        terminal::warn(format_args!("these were not preloaded: {}", some_of(&names)));
    }
    Ok(())
}

pub fn describe(log: &Log, session: &SessionRow) -> Result<String> {
    let (id, offered): (SessionId, _) = (session.session.parse()?, count(session.offered, "skill"));
    let mut text = format!("session {id}, {}, {offered} offered", escape(&session.harness));
    match session.unobserved {
        0 => {}
        all if all == session.offered => text += ", loads unobserved",
        some => text += &format!(", loads of {some} unobserved"),
    }
    if !session.runs_observed {
        text += ", script runs unobserved";
    }
    if session.abnormal {
        text += ", ended abnormally";
    }
    if session.restarts > 0 {
        text += &format!(", server restarted {}", count(session.restarts, "time"));
    }
    if session.dropped > 0 {
        text += &format!(", {} lost", count(session.dropped, "record"));
    }
    let events = log.events_of_use(&id)?;
    let (mut places, mut groups) = (HashMap::new(), Vec::<Vec<&EventRow>>::new());
    for event in &events {
        let at = *places.entry((&event.skill, event.in_lock)).or_insert(groups.len());
        groups.resize_with(groups.len().max(at + 1), Vec::new);
        groups[at].push(event);
    }
    let mut rows = Vec::from_iter(groups.iter().map(|group| row(group[0], group)));
    rows.sort_by_key(|[what, ..]| what == "missing");
    Ok(match rows.is_empty() {
        true => format!("{text}\n  no use was seen"),
        false => format!("{text}\n{}", Table::new(rows).indented().render()),
    })
}

fn row(first: &EventRow, events: &[&EventRow]) -> [String; 3] {
    let of = |kind| Vec::from_iter(events.iter().copied().filter(|event| event.event == kind));
    let name =
        Vec::from_iter([&first.skill, &first.label].into_iter().flatten().cloned()).join(" ");
    if first.event == "skill_requested_missing" {
        return ["missing".into(), name, "asked for, not in the lock".into()];
    }
    let (loads, runs) = (of("skill_loaded"), of("skill_script_run"));
    let files = BTreeSet::from_iter(of("skill_file_read").iter().map(|read| &read.path)).len();
    let mut details = Vec::from_iter(loads.first().map(|load| how_loaded(load)));
    let mut doings = Vec::new();
    if files > 0 {
        doings.push(format!("read {}", count(files, "file")));
    }
    if runs.len() > MOST_RUNS {
        let failed = runs.iter().filter(|run| run.exit_code.is_some_and(|code| code != 0)).count();
        doings.push(format!("ran scripts {} times ({failed} failed)", runs.len()));
    } else {
        doings.extend(runs.iter().map(|run| {
            format!("ran {} ({})", run.path.as_deref().unwrap_or_default(), outcome(run))
        }));
    }
    let what = match (loads.is_empty(), of("skill_revoked").is_empty()) {
        (true, false) if doings.is_empty() => "revoked",
        (true, _) => "used",
        (false, _) => "loaded",
    };
    if what != "revoked" && !of("skill_revoked").is_empty() {
        doings.push("then revoked".into());
    }
    details.push(doings.join(", "));
    [what.into(), name, details.join("  ")]
}

fn how_loaded(load: &EventRow) -> String {
    let by = match load.trigger.as_deref() {
        Some("model") => Some("by the model"),
        Some("person") => Some("by a person"),
        Some("nested") => Some("by another skill"),
        Some("preload") => Some("at the start"),
        Some("plan_item") => Some("at the start, as required"),
        _ => None,
    };
    let inferred = (load.evidence == "inferred").then_some("(inferred)");
    let outside = (!load.in_lock).then_some("from outside the lock");
    Vec::from_iter([by, inferred, outside].into_iter().flatten()).join(" ")
}

/// How a script's run ended.
pub fn outcome(run: &EventRow) -> String {
    let code = run.exit_code.map_or("exit unknown".into(), |code| format!("exit {code}"));
    match run.duration_ms {
        Some(ms @ ..100) => format!("{code}, {ms} ms"),
        Some(ms) => format!("{code}, {:.1} s", ms as f64 / 1000.0),
        None => code,
    }
}

//! Reads the access log: its sessions, its events, and whatever SQL asks for.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::time::Duration;

use lockmount_accesslog::{
    DECISIONS_VIEW, DecisionRow, Error as LogError, EventKind, EventRow, ExportFormat, Lenient,
    LiveSession, Log, LogView, OutcomeRow, QueryResult, RowFilter, SessionId, SessionRow,
    SessionState, Time, TrialRow, analysis,
};
use lockmount_skill::Route;
use lockmount_skill::SkillName;
use lockmount_store::{Decision, DecisionKind};
use serde::Serialize;

use super::filter::{Filter, ensure_logged_labels};
use crate::error::{Error, ErrorKind, Result};
use crate::harness::Profile;
use crate::home::Context;
use crate::notice::{Level, Notice};
use crate::session::Summary;

/// How often [`follow`] looks for new events.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(300);

/// Opens the log, with what running and killed sessions have journalled so far.
pub(super) fn open(cx: &Context) -> Result<Log> {
    let mut log =
        Log::open(cx.home.path()).map_err(|error| cx.home.explain_if_read_only(error.into()))?;
    for (session, error) in log.journals().catch_up() {
        let doing = format!("the records of session {session} may be incomplete");
        cx.notices.warn(Error::from(error).context(doing));
    }
    Ok(log)
}

/// Opens the log for an analysis, and warns of a label in `filter` that no session has. That may be a
/// typo, or a team that has had no session yet, whose scheduled report must not fail.
pub(super) fn open_for(cx: &Context, filter: &analysis::Filter) -> Result<Log> {
    let log = open(cx)?;
    if !filter.labels.is_empty() {
        let rows = RowFilter { labels: filter.labels.clone(), ..RowFilter::default() };
        if let Err(unknown) = ensure_logged_labels(&log.history(), &rows) {
            let hint = unknown.hint().map(|hint| format!("; {hint}")).unwrap_or_default();
            cx.notices.warn(format_args!("{unknown}{hint}"));
        }
    }
    Ok(log)
}

/// Turns `filter` into one for the log's rows, and fails if it names what the log does not have.
fn checked(
    log: &Log,
    only: Option<&SessionId>,
    filter: &Filter<SessionState>,
) -> Result<RowFilter> {
    let rows = filter.for_log(&log.history(), only)?;
    filter.ensure_logged(&log.history(), &rows)?;
    Ok(rows)
}

/// Lists the sessions that `filter` takes, among all or `only` one, oldest first.
#[tracing::instrument(level = "debug", skip_all)]
pub fn sessions(
    cx: &Context,
    only: Option<&SessionId>,
    filter: &Filter<SessionState>,
) -> Result<Vec<SessionRow>> {
    let log = open(cx)?;
    Ok(log.history().sessions_where(&checked(&log, only, filter)?)?)
}

/// All that the log has of one session.
#[derive(Clone, Debug)]
pub struct SessionDetails {
    /// Its row, and its use of skills.
    pub summary: Summary,
    /// Its side of each trial.
    pub trials: Vec<TrialRow>,
    /// How it turned out.
    pub outcomes: Vec<OutcomeRow>,
    /// All its events, in order.
    pub events: Vec<EventRow>,
}

/// Describes one session.
#[tracing::instrument(level = "debug", skip(cx))]
pub fn session(cx: &Context, id: &SessionId) -> Result<SessionDetails> {
    let log = open(cx)?;
    Ok(SessionDetails {
        summary: Summary::read(&log, id)?,
        trials: log.history().trials(id)?,
        outcomes: log.outcomes().of_session(id)?,
        events: log.history().events(Some(id))?,
    })
}

/// Lists the events that `filter` takes, of one session or of all, in order.
#[tracing::instrument(level = "debug", skip(cx, filter))]
pub fn events(
    cx: &Context,
    only: Option<&SessionId>,
    filter: &Filter<SessionState>,
) -> Result<Vec<EventRow>> {
    let log = open(cx)?;
    Ok(log.history().events_where(&checked(&log, only, filter)?)?)
}

/// Hands the events of running sessions to `on_event`, and then each new one as it comes, as far as
/// `filter` takes them. If the filter's period has a start, the events since then come first.
///
/// It returns at the end of that period. With `only`, it also returns once that session and all that
/// it left running have ended. Otherwise only an error ends it.
#[tracing::instrument(level = "debug", skip(cx, filter, on_event))]
pub fn follow(
    cx: &Context,
    only: Option<&SessionId>,
    filter: &Filter<SessionState>,
    mut on_event: impl FnMut(&EventRow) -> Result<()>,
) -> Result<()> {
    let mut log = open(cx)?;
    let wanted = filter.for_log(&log.history(), only)?;
    match filter.ensure_logged(&log.history(), &wanted) {
        // The skill or the label may be that of a session which has yet to start.
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let mut warning = Notice::new(Level::Warning, format!("so far, {error}"));
            warning.hints.extend(error.hint().map(String::from));
            cx.notices.send(warning);
        }
        checked => checked?,
    }
    // A session that is asked for is shown even if it is over.
    let since =
        if only.is_some() { Time(0) } else { wanted.period.since.unwrap_or_else(Time::now) };
    let mut seen = HashMap::<SessionId, SeenEvents>::new();
    let mut ended = HashSet::new();
    let mut is_period_over = false;
    loop {
        let mut sessions = log.history().live_sessions(since)?;
        // A session that ended before `since` drops out of that list once it stops lingering.
        let is_unlisted = |id: &&SessionId| sessions.iter().all(|live| live.session != **id);
        let over: Vec<_> = seen.keys().filter(is_unlisted).cloned().collect();
        sessions.extend(over.into_iter().map(|session| LiveSession { session, is_running: false }));
        for LiveSession { session: id, is_running } in sessions {
            if only.is_some_and(|only| *only != id) || ended.contains(&id) {
                continue;
            }
            let mut of_session = RowFilter { session: Some(id.clone()), ..wanted.clone() };
            // A session that was shown for being a running one is shown to its end.
            if seen.contains_key(&id) && wanted.states.contains(&SessionState::Running) {
                of_session.states.clear();
            }
            let events = match log.history().events_where(&of_session) {
                // The session failed to start, and the log has forgotten it.
                Err(LogError::NoSuchSession(_)) => Vec::new(),
                events => events?,
            };
            for event in seen.entry(id.clone()).or_default().take_new(events, is_running) {
                on_event(&event)?;
            }
            if !is_running {
                seen.remove(&id);
                ended.insert(id);
            }
        }
        if is_period_over || (only.is_some() && seen.is_empty()) {
            return Ok(());
        }
        std::thread::sleep(FOLLOW_INTERVAL);
        is_period_over = wanted.period.until.is_some_and(|until| until <= Time::now());
        log.journals().catch_up();
    }
}

/// The events of one session that have been handed on.
///
/// Events are derived anew as a session goes on, and their numbers can change. So each is known by
/// its kind, its skill and its path, and by how many such events came before it.
#[derive(Default)]
struct SeenEvents(HashSet<(EventKey, u32)>);

#[derive(Clone, PartialEq, Eq, Hash)]
struct EventKey {
    kind: Lenient<EventKind>,
    skill: Option<Lenient<SkillName>>,
    path: Option<String>,
}

impl SeenEvents {
    fn take_new(&mut self, mut events: Vec<EventRow>, is_running: bool) -> Vec<EventRow> {
        let mut counts = HashMap::<EventKey, u32>::new();
        events.retain(|event| {
            let key = EventKey {
                kind: event.event.clone(),
                skill: event.skill.clone(),
                path: event.path.clone(),
            };
            let count = counts.entry(key.clone()).or_default();
            *count += 1;
            // A script's event is complete only once the script has ended.
            let is_pending = is_running
                && event.event == EventKind::SkillScriptRun
                && event.duration_ms.is_none();
            !is_pending && self.0.insert((key, *count))
        });
        events
    }
}

/// What [`derive`] has done.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Rederived {
    /// How many sessions were derived again.
    pub derived: usize,
    /// The sessions whose events have changed.
    pub changed: Vec<String>,
}

/// Derives the events of one past session again, or of all, under today's rules.
#[tracing::instrument(level = "debug", skip(cx))]
pub fn derive(cx: &Context, only: Option<&SessionId>) -> Result<Rederived> {
    let mut log = open(cx)?;
    let profiles = Profile::all(&cx.home)?;
    let mut result = Rederived::default();
    for SessionRow { session, harness, pruned, .. } in log.history().sessions(only)? {
        if pruned && only.is_some() {
            let message = format!("session {session} is pruned, so its events stay as they are");
            return Err(Error::conflict(message));
        } else if pruned {
            continue;
        }
        let Some(profile) = profiles.iter().find(|profile| profile.id == harness) else {
            cx.notices.warn(format_args!(
                "session {session} is left as it is: there is no harness `{harness}`"
            ));
            continue;
        };
        match log.journals().derive_with(&session.parse()?, &profile.rules) {
            Ok(has_changed) => {
                result.derived += 1;
                result.changed.extend(has_changed.then_some(session));
            }
            Err(error @ LogError::ForeignValue(_)) => {
                cx.notices.warn(format_args!("session {session} is left as it is: {error}"));
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(result)
}

/// Runs one read-only statement over the log's views.
#[tracing::instrument(level = "debug", skip_all)]
pub fn sql(cx: &Context, query: &str) -> Result<QueryResult> {
    // Only a query that may need the store waits for it, or fails with it.
    let mut decisions = Vec::new();
    if query.to_lowercase().contains(DECISIONS_VIEW) {
        decisions = decision_rows(cx, &Filter::default())?;
    }
    Ok(open(cx)?.views().query_with(query, &decisions)?)
}

fn decision_rows(cx: &Context, filter: &Filter<DecisionKind>) -> Result<Vec<DecisionRow>> {
    let row = |decision: Decision| DecisionRow {
        action: decision.action(),
        set_name: decision.set().map(str::to_owned),
        digest: decision.is_of_version().then(|| decision.digest.to_string()),
        time: decision.time.to_string(),
        skill: decision.name.map(|name| name.to_string()),
        grants: (!decision.grants.is_empty()).then(|| Route::list(&decision.grants)),
        id: decision.id,
        label: decision.label,
        channel: decision.channel.or(decision.rollout.map(|step| step.plan.channel)),
        actor: decision.actor,
        host: decision.host,
        key_id: decision.key,
        reason: decision.reason,
        pulled: decision.pulled,
    };
    Ok(super::decisions::list(cx, filter)?.into_iter().map(row).collect())
}

/// A view that can be exported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// One of the log's.
    Log(LogView),
    /// The store's decisions.
    Decisions,
}

impl View {
    /// Lists every view.
    pub fn all() -> impl Iterator<Item = Self> {
        LogView::ALL.into_iter().map(Self::Log).chain([Self::Decisions])
    }

    /// Returns the view's name in SQL.
    pub fn name(self) -> &'static str {
        match self {
            Self::Log(view) => view.name(),
            Self::Decisions => DECISIONS_VIEW,
        }
    }
}

/// Which part of the log to export, and in what form.
#[derive(Clone, Debug)]
pub struct Export {
    /// The view.
    pub view: View,
    /// The form to write.
    pub format: ExportFormat,
    /// Which rows to take. Its period is when their sessions must have started, or when
    /// decisions must have been made.
    pub filter: Filter<SessionState>,
}

/// Writes a view of the log. `create` is called for the writer only once the log has opened, so
/// that a failure leaves an earlier export as it was.
#[tracing::instrument(level = "debug", skip(cx, create))]
pub fn export<W: Write + Send>(
    cx: &Context,
    request: &Export,
    create: impl FnOnce() -> Result<W>,
) -> Result<()> {
    let View::Log(view) = request.view else {
        let rows = decision_rows(cx, &for_decisions(request.filter.clone())?)?;
        return Ok(DecisionRow::export(&rows, request.format, create()?)?);
    };
    let log = open(cx)?;
    let rows = checked(&log, None, &request.filter)?;
    Ok(log.views().export(view, &rows, request.format, create()?)?)
}

/// Turns a filter of sessions into one of decisions.
fn for_decisions(filter: Filter<SessionState>) -> Result<Filter<DecisionKind>> {
    let Filter { period, skill, version_labels, session_labels, states } = filter;
    if !states.is_empty() {
        return Err(Error::invalid(
            "here --state is a session's state, and a decision has no session",
        )
        .with_hint("`lockmount decisions --state STATE --json` chooses by what was decided"));
    }
    Ok(Filter { period, skill, version_labels, session_labels, states: Vec::new() })
}

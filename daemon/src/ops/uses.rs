//! Counts how often each skill was offered, loaded, read and run.

use lockmount_accesslog::analysis::{self, By, Facts, Filter, RouterFigures, Use};
use lockmount_accesslog::{Summaries, Time};
use lockmount_skill::{Selector, nearest};

use super::log;
use crate::error::{Error, Result};
use crate::home::Context;
use crate::text::some_of;

/// What to count.
#[derive(Clone, Debug)]
pub struct Uses {
    /// Only this skill: a name or an origin, with an optional pin.
    pub skill: Option<String>,
    /// Which sessions count.
    pub filter: Filter,
    /// Which rows to make.
    pub rows: Grouping,
}

/// Which rows [`uses`] makes.
#[derive(Clone, Debug)]
pub enum Grouping {
    /// One for each combination of these.
    GroupedBy(Vec<By>),
    /// One for each skill that was offered often of late, and never used in any version.
    NeverLoaded,
}

/// The counts.
#[derive(Clone, Debug)]
pub struct Usage {
    /// The rows.
    pub rows: Vec<Use>,
    /// What the router did in the same sessions.
    pub router: Vec<RouterFigures>,
    /// How many sessions were counted.
    pub sessions: usize,
    /// Whether the log has no session at all, whatever the filter.
    pub is_log_empty: bool,
}

/// Counts the use of skills.
#[tracing::instrument(level = "debug", skip_all)]
pub fn uses(cx: &Context, request: &Uses) -> Result<Usage> {
    let log = log::open_for(cx, &request.filter)?;
    let settings = cx.home.analysis()?;
    let mut filter = request.filter.clone();
    if let Grouping::NeverLoaded = request.rows {
        let end = filter.until.unwrap_or_else(Time::now);
        filter.since.get_or_insert(end.days_before(settings.thresholds.never_loaded_days));
    }
    let mut facts = log.summaries().facts(&filter)?;
    let sessions = facts.sessions();
    if let Grouping::GroupedBy(keys) = &request.rows {
        ensure_labels_exist(keys, &facts)?;
        if keys.contains(&By::from(Summaries::HOST_LABEL)) {
            log.summaries().label_hosts(&mut facts)?;
        }
    }
    let skill = request.skill.as_deref().filter(|_| sessions > 0);
    let wanted = skill.map(|skill| offered(skill, &facts)).transpose()?;
    let all_facts = || log.summaries().facts(&Filter::default());
    let rows = match &request.rows {
        Grouping::GroupedBy(keys) => analysis::uses(&facts, wanted, keys, &settings),
        Grouping::NeverLoaded => {
            let never = analysis::never_loaded(&facts, &all_facts()?, wanted, &settings);
            note_unsure(cx, &never.unsure);
            never.unused
        }
    };
    let is_log_empty = sessions == 0 && all_facts()?.sessions() == 0;
    Ok(Usage { rows, router: analysis::router_figures(&facts), sessions, is_log_empty })
}

/// Names the skills that are left out of the never-loaded ones, though no use of them was seen.
fn note_unsure(cx: &Context, unsure: &[Use]) {
    if !unsure.is_empty() {
        cx.notices.note(format_args!(
            "left out, since their files may have been read or run unseen: {}",
            some_of(unsure.iter().filter_map(|row| row.group.skill()))
        ));
    }
}

/// Refuses a key that is most likely a typo, since no session has such a label.
pub(super) fn ensure_labels_exist(keys: &[By], facts: &Facts) -> Result<()> {
    for key in keys {
        if let By::Label(key) = key
            && key != Summaries::HOST_LABEL
            && facts.sessions() > 0
            && !facts.has_label(key)
        {
            let hint = "group by skill, version, set, harness, model, repository, host, day, or the key of a --label";
            return Err(Error::not_found(format!("none of these sessions has a label `{key}`"))
                .with_hint(hint));
        }
    }
    Ok(())
}

/// Parses the name of a skill that some session was offered. Any other name is an error, so that a
/// typo does not pass for a skill that nobody used.
pub(super) fn offered<'a>(text: &'a str, facts: &Facts) -> Result<Selector<'a>> {
    let was_offered = |selector: Selector| !facts.origins(selector).is_empty();
    let selector = Selector::parse(text, |skill| was_offered(Selector { skill, pin: None }));
    if was_offered(selector) {
        return Ok(selector);
    }
    let skill = selector.skill;
    let known = facts.skills();
    let hint = match nearest(skill, known.iter().map(|known| known.skill.as_str())) {
        Some(meant) if meant != skill => format!("did you mean `{meant}`?"),
        _ => "`lockmount uses --by version` lists what they were offered".into(),
    };
    Err(Error::not_found(format!("none of these sessions was offered `{text}`")).with_hint(hint))
}

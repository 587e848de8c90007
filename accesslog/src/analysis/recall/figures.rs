//! Sums up the router's recall and its savings, for each scope that some sessions fall in.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use super::{MAX_SCOPES, Members, Promotion};
use crate::analysis::Facts;
use crate::analysis::facts::{RouterFacts, SessionFacts};
use crate::{RouterInput, RouterMode, Time};

/// What the router did in the sessions of one harness that had nearly the same skills.
#[derive(Clone, Debug, Serialize)]
pub struct RouterFigures {
    /// The sessions' harness.
    pub harness: String,
    /// What the skills were ranked by.
    pub input: RouterInput,
    /// The sets that chose the latest session's skills.
    pub sets: BTreeSet<String>,
    /// How many skills that session had.
    pub skills: usize,
    /// Whether the router had taken over for that session, even if it was kept unrouted.
    pub is_on: bool,
    /// Whether a set had fixed that.
    pub is_fixed: bool,
    /// How many sessions there were.
    pub sessions: u64,
    /// How many of them were routed. The others had the whole catalog.
    pub routed: u64,
    /// The model's loads that were measured in those others.
    pub loads: u64,
    /// How many of those loads the router had chosen by then.
    pub hits: u64,
    /// Their share, unless there were no loads.
    pub recall: Option<f64>,
    /// Whether these sessions alone show a recall of at least 0.95, with no fall since.
    pub is_shown: bool,
    /// The estimated tokens that the routed sessions saved. They are negative if routing cost more.
    pub saved_tokens: i64,
    /// Those that routing would have saved in the other sessions.
    pub would_save_tokens: i64,
}

/// The sessions of one scope, in the order of their ends.
struct Scope<'a> {
    harness: &'a str,
    input: RouterInput,
    members: Members,
    sessions: Vec<(&'a SessionFacts, &'a RouterFacts)>,
}

/// Returns the figures of each scope, the one with the most sessions first.
pub fn router_figures(facts: &Facts) -> Vec<RouterFigures> {
    let with_router =
        facts.sessions.iter().filter_map(|session| Some((session, session.router.as_deref()?)));
    let mut sessions = Vec::from_iter(with_router);
    sessions.sort_by_key(|(session, _)| session.ended.unwrap_or(Time::MAX));

    let mut scopes = Vec::<Scope>::new();
    let mut scope_by_menu = HashMap::new();
    for (session, router) in sessions {
        let harness = session.harness.as_str();
        let input = router.routing.input;
        let index = *scope_by_menu.entry((harness, input, session.menu)).or_insert_with(|| {
            let names = facts.menus[session.menu].iter().map(|item| item.skill.as_str());
            find_or_add(&mut scopes, harness, input, Members::of(names))
        });
        scopes[index].sessions.push((session, router));
    }
    let mut all = Vec::from_iter(scopes.iter().filter_map(|scope| scope.figures(facts)));
    all.sort_by_key(|figures| Reverse(figures.sessions));
    all
}

/// Returns the index of the oldest of the latest scopes that fits, or of a new one.
fn find_or_add<'a>(
    scopes: &mut Vec<Scope<'a>>,
    harness: &'a str,
    input: RouterInput,
    members: Members,
) -> usize {
    let latest_first = scopes.iter().enumerate().rev();
    let alike = latest_first.filter(|(_, scope)| scope.harness == harness && scope.input == input);
    let fitting = alike.take(MAX_SCOPES).filter(|(_, scope)| scope.members.is_like(&members));
    fitting.map(|(index, _)| index).min().unwrap_or_else(|| {
        scopes.push(Scope { harness, input, members, sessions: Vec::new() });
        scopes.len() - 1
    })
}

impl Scope<'_> {
    fn figures(&self, facts: &Facts) -> Option<RouterFigures> {
        let (latest, router) = self.sessions.iter().max_by_key(|(session, _)| session.started)?;
        let menu = &facts.menus[latest.menu];
        let mut figures = RouterFigures {
            harness: self.harness.into(),
            input: self.input,
            sets: menu.iter().filter_map(|item| item.set.clone()).collect(),
            skills: menu.iter().map(|item| &item.origin).collect::<BTreeSet<_>>().len(),
            is_on: router.routing.mode != RouterMode::Shadow,
            is_fixed: router.routing.is_fixed,
            sessions: self.sessions.len() as u64,
            routed: 0,
            loads: 0,
            hits: 0,
            recall: None,
            is_shown: false,
            saved_tokens: 0,
            would_save_tokens: 0,
        };
        let mut promotion = Promotion::default();
        for (session, router) in &self.sessions {
            // Another host may have sent any numbers.
            if router.routing.mode == RouterMode::On {
                figures.routed += 1;
                figures.saved_tokens = figures.saved_tokens.saturating_add(router.saved_tokens);
                continue;
            }
            figures.would_save_tokens =
                figures.would_save_tokens.saturating_add(router.saved_tokens);
            figures.loads += u64::from(router.recalled.loads);
            figures.hits += u64::from(router.recalled.hits.min(router.recalled.loads));
            if session.ended.is_some() {
                promotion.add(router.recalled);
            }
        }
        figures.recall = (figures.loads > 0).then(|| figures.hits as f64 / figures.loads as f64);
        figures.is_shown = promotion.is_on;
        Some(figures)
    }
}

impl RouterFigures {
    /// Writes the recall as a percentage that is rounded down, so that it never seems to reach a
    /// target which it misses.
    pub fn recall_in_percent(&self) -> Option<String> {
        let tenths = (u128::from(self.hits) * 1000).checked_div(self.loads.into())?;
        Some(format!("{}.{}%", tenths / 10, tenths % 10))
    }
}

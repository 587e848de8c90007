//! Sums up sessions by something that they have in common, such as a squad.
//!
//! Unlike [`uses`](super::uses), it counts sessions and not offers. So its work does not grow with
//! the number of skills that a session was only offered, however many groups there are.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::facts::{MenuItem, SessionFacts};
use super::{By, Facts, GroupKey};

/// The key of the label that says whose session it is.
pub(crate) const PERSON_LABEL: &str = "user";

/// The most groupings that are chosen unasked.
const MAX_USUAL_GROUPINGS: usize = 4;

/// The most groups that a grouping may make, to be chosen unasked.
const MAX_USUAL_GROUPS: usize = 50;

/// The fewest sessions that the groups of such a grouping must have on average. With fewer, the
/// label is more likely a ticket's number than a team's name.
const MIN_MEAN_GROUP_SIZE: usize = 5;

/// The figures of some sessions.
#[derive(Debug, Default)]
pub(crate) struct Totals<'a> {
    pub sessions: u64,
    /// The values of their [`PERSON_LABEL`].
    pub people: HashSet<&'a str>,
    /// The sessions that have that label.
    pub attributed: u64,
    /// The sessions in which the load of some skill could be seen.
    pub observed: u64,
    /// The sessions that were seen to load, read or run such a skill.
    pub using: u64,
    /// The tokens of their catalogs, preloads and loads.
    pub tokens: u64,
    /// The sessions that have the outcome.
    pub judged: u64,
    outcome_sum: f64,
}

impl<'a> Totals<'a> {
    /// Returns the share of the observed sessions that used a skill.
    pub fn use_rate(&self) -> Option<f64> {
        (self.observed > 0).then(|| self.using as f64 / self.observed as f64)
    }

    /// Returns the mean of the outcome, over the sessions that have it.
    pub fn outcome_mean(&self) -> Option<f64> {
        (self.judged > 0).then(|| self.outcome_sum / self.judged as f64)
    }

    /// Adds the sessions of `other`.
    pub fn merge(&mut self, other: Self) {
        self.sessions += other.sessions;
        self.people.extend(other.people);
        self.attributed += other.attributed;
        self.observed += other.observed;
        self.using += other.using;
        self.tokens = self.tokens.saturating_add(other.tokens);
        self.judged += other.judged;
        self.outcome_sum += other.outcome_sum;
    }

    fn add(&mut self, session: &'a SessionFacts, menu: &MenuTerms, outcome: &str) {
        self.sessions += 1;
        if let Some(person) = session.labels.get(PERSON_LABEL) {
            self.people.insert(person);
            self.attributed += 1;
        }
        self.observed += u64::from(menu.has_observed);
        self.tokens = self.tokens.saturating_add(menu.tokens);
        let mut has_used = false;
        for usage in &session.usage {
            self.tokens = self.tokens.saturating_add(usage.sent_tokens);
            if menu.is_observed.get(usage.slot) == Some(&true) {
                has_used |= usage.is_used();
                self.tokens = self.tokens.saturating_add(usage.tokens);
            }
        }
        self.using += u64::from(has_used);
        if let Some(value) = session.outcome(outcome) {
            self.judged += 1;
            self.outcome_sum += value;
        }
    }
}

/// What all the sessions with one menu share. As in `uses`, a skill that changed within a session
/// costs what its first version cost, and is observed only if all its versions are.
struct MenuTerms {
    tokens: u64,
    /// For each slot, whether its skill's loads could be seen.
    is_observed: Vec<bool>,
    has_observed: bool,
}

impl MenuTerms {
    fn of(menu: &[MenuItem]) -> Self {
        let mut tokens = 0_u64;
        let mut observed = HashMap::new();
        for item in menu {
            let is_observed = observed.entry(&item.origin).or_insert_with(|| {
                tokens = tokens.saturating_add(item.tokens);
                true
            });
            *is_observed &= item.is_observed;
        }
        let is_observed: Vec<bool> = menu.iter().map(|item| observed[&item.origin]).collect();
        Self { tokens, has_observed: is_observed.contains(&true), is_observed }
    }
}

/// Sums up the sessions of some facts in any number of ways.
pub(crate) struct Breakdowns<'a> {
    facts: &'a Facts,
    /// The outcome whose mean each group has.
    outcome: &'a str,
    menus: Vec<MenuTerms>,
}

impl<'a> Breakdowns<'a> {
    pub fn new(facts: &'a Facts, outcome: &'a str) -> Self {
        let menus = facts.menus.iter().map(|menu| MenuTerms::of(menu)).collect();
        Self { facts, outcome, menus }
    }

    /// Sums up the sessions by a key of the caller's.
    pub fn by_key<K: Ord>(
        &self,
        key_of: impl Fn(&'a SessionFacts) -> K,
    ) -> BTreeMap<K, Totals<'a>> {
        let mut groups = BTreeMap::<K, Totals>::new();
        for session in &self.facts.sessions {
            let menu = &self.menus[session.menu];
            groups.entry(key_of(session)).or_default().add(session, menu, self.outcome);
        }
        groups
    }

    /// Sums up all the sessions.
    pub fn total(&self) -> Totals<'a> {
        self.by_key(|_| ()).remove(&()).unwrap_or_default()
    }

    /// Sums up the sessions by their value of `by`, with the most sessions first. Those that have
    /// no value are one group.
    pub fn by(&self, by: &By) -> Vec<(Option<String>, Totals<'a>)> {
        let mut groups = Vec::from_iter(self.by_key(|session| value_of(by, session)));
        groups.sort_by_key(|(_, totals)| Reverse(totals.sessions));
        groups
    }
}

fn value_of(by: &By, session: &SessionFacts) -> Option<String> {
    GroupKey::from(by.key_of_session(session)?).text().map(String::from)
}

/// Chooses the groupings that split these sessions into a few groups, with their names: first the
/// labels that most sessions have, and then the harness, the model and the repository.
///
/// People and their machines are ranked only when someone asks.
pub fn usual_groupings(facts: &Facts) -> Vec<(String, By)> {
    let mut sessions_by_label = BTreeMap::<&str, usize>::new();
    for key in facts.sessions.iter().flat_map(|session| session.labels.keys()) {
        *sessions_by_label.entry(key).or_default() += 1;
    }
    let mut labels = Vec::from_iter(sessions_by_label);
    labels.retain(|(key, sessions)| {
        ![PERSON_LABEL, "host"].contains(key) && sessions * 10 >= facts.sessions()
    });
    labels.sort_by_key(|(_, sessions)| Reverse(*sessions));

    let mut candidates =
        Vec::from_iter(labels.into_iter().map(|(key, _)| (key.to_owned(), By::Label(key.into()))));
    for name in ["harness", "model", "repository"] {
        if candidates.iter().all(|(known, _)| known != name) {
            candidates.push((name.into(), By::from(name)));
        }
    }
    let telling = candidates.into_iter().filter(|(_, by)| makes_a_few_groups(facts, by));
    telling.take(MAX_USUAL_GROUPINGS).collect()
}

fn makes_a_few_groups(facts: &Facts, by: &By) -> bool {
    let most = MAX_USUAL_GROUPS.min(facts.sessions() / MIN_MEAN_GROUP_SIZE);
    let mut values = HashSet::new();
    for session in &facts.sessions {
        values.extend(value_of(by, session));
        if values.len() > most {
            return false;
        }
    }
    values.len() > 1
}

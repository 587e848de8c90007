//! Use and cost. The unit is an offer: one skill in one session.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::facts::{Item, Session, TRIGGERS, Usage};
use super::{Facts, Settings, Wanted};
use crate::{Time, Trigger};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum By {
    Skill,
    Version,
    Set,
    Harness,
    Repository,
    Day,
    Label(String),
}

impl From<&str> for By {
    fn from(word: &str) -> Self {
        match word {
            "skill" => Self::Skill,
            "version" => Self::Version,
            "set" => Self::Set,
            "harness" => Self::Harness,
            "repository" => Self::Repository,
            "day" => Self::Day,
            label => Self::Label(label.strip_prefix("label:").unwrap_or(label).into()),
        }
    }
}

type Key<'a> = Vec<(&'a str, Option<&'a str>)>;

impl By {
    fn of_item<'a>(&self, item: &'a Item) -> Key<'a> {
        let all = [
            ("skill", &item.skill),
            ("origin", &item.origin),
            ("label", &item.label),
            ("digest", &item.digest),
        ];
        let first = |count: usize| {
            all[..count].iter().map(|(name, it)| (*name, Some(it.as_str()))).collect()
        };
        match self {
            Self::Skill => first(2),
            Self::Version => first(4),
            Self::Set => vec![("set", item.set.as_deref())],
            _ => Vec::new(),
        }
    }

    fn of_session<'a>(&'a self, session: &'a Session) -> Option<(&'a str, Option<&'a str>)> {
        match self {
            Self::Harness => Some(("harness", Some(&session.harness))),
            Self::Repository => Some(("repository", session.repository.as_deref())),
            Self::Label(key) => Some((key, session.labels.get(key).map(String::as_str))),
            _ => None,
        }
    }
}

/// The figures of one group. `docs/analytics.md` defines each.
#[derive(Clone, Debug, Serialize)]
pub struct Use {
    #[serde(flatten)]
    pub group: Map<String, Value>,
    pub offered: u64,
    pub unobserved: u64,
    pub loaded: u64,
    /// The offers that `load_rate` is a share of.
    pub choosable: u64,
    pub load_rate: Option<f64>,
    pub by_trigger: Map<String, Value>,
    /// How many of `loaded` rest on the harness's word, and how many on a rule.
    pub evidence: Value,
    pub in_scope: u64,
    pub missed: u64,
    pub follow_through: Option<f64>,
    pub file_reads: u64,
    /// The offers whose script runs may have gone unseen.
    pub runs_unobserved: u64,
    pub script_runs: u64,
    pub script_failures: u64,
    pub script_exits_unknown: u64,
    pub script_mean_ms: Option<f64>,
    pub script_longest_ms: Option<u64>,
    pub tokens_per_session: f64,
    pub tokens_per_load: Option<f64>,
    pub session_tokens: u64,
    pub load_tokens: u64,
    pub dollars: Option<f64>,
}

impl Use {
    pub fn text(&self, name: &str) -> &str {
        self.group.get(name).and_then(Value::as_str).unwrap_or_default()
    }
}

#[derive(Default)]
struct Tally {
    offered: u64,
    observed: u64,
    runs_unobserved: u64,
    choosable: u64,
    in_scope: u64,
    session_tokens: u64,
    loaded: u64,
    chosen: u64,
    loaded_in_scope: u64,
    reported: u64,
    /// Among observed offers, and among choosable ones.
    triggers: [(u64, u64); TRIGGERS.len()],
    followable: u64,
    followed: u64,
    usage: Usage,
}

/// One offer of a menu. After a refresh it may be several slots.
struct Unit {
    group: usize,
    is_observed: bool,
    counts: bool,
    in_scope: bool,
    is_mounted: bool,
    runs_observed: bool,
    tokens: u64,
}

impl Tally {
    fn offer(&mut self, unit: &Unit, sessions: u64) {
        self.offered += sessions;
        self.observed += sessions * u64::from(unit.is_observed);
        self.runs_unobserved += sessions * u64::from(!unit.runs_observed);
        self.choosable += sessions * u64::from(unit.counts);
        self.in_scope += sessions * u64::from(unit.counts && unit.in_scope);
        self.session_tokens += sessions * unit.tokens;
    }

    fn take(&mut self, unit: &Unit, usage: &Usage) {
        if !unit.is_observed {
            return self.usage.add(&Usage { loads: 0, tokens: 0, ..*usage });
        }
        self.usage.add(usage);
        let loaded = u64::from(usage.is_loaded());
        self.loaded += loaded;
        self.chosen += loaded * u64::from(unit.counts);
        self.loaded_in_scope += loaded * u64::from(unit.counts && unit.in_scope);
        self.reported += u64::from(usage.is_reported);
        self.followable += loaded * u64::from(unit.is_mounted);
        self.followed += u64::from(usage.is_followed && unit.is_mounted);
        for (at, (any, chosen)) in self.triggers.iter_mut().enumerate() {
            let has = u64::from(usage.triggers >> at & 1);
            *any += has;
            *chosen += has * u64::from(unit.counts);
        }
    }

    fn figures(self, group: Map<String, Value>, price: Option<f64>) -> Use {
        let share = |part: u64, whole: u64| (whole > 0).then(|| part as f64 / whole as f64);
        let by_trigger = TRIGGERS.iter().zip(self.triggers).map(|(trigger, (any, chosen))| {
            let rate = match trigger {
                Trigger::Person | Trigger::Preload | Trigger::PlanItem => share(any, self.observed),
                _ => share(chosen, self.choosable),
            };
            (
                json!(trigger).as_str().unwrap_or_default().to_owned(),
                json!({"loaded": any, "load_rate": rate}),
            )
        });
        let usage = self.usage;
        let mut figures = Use {
            group: Map::new(),
            offered: self.offered,
            unobserved: self.offered - self.observed,
            loaded: self.loaded,
            choosable: self.choosable,
            load_rate: share(self.chosen, self.choosable),
            by_trigger: by_trigger.collect(),
            evidence: json!({"reported": self.reported, "inferred": self.loaded - self.reported}),
            in_scope: self.in_scope,
            missed: self.in_scope - self.loaded_in_scope,
            follow_through: share(self.followed, self.followable),
            file_reads: usage.reads,
            runs_unobserved: self.runs_unobserved,
            script_runs: usage.runs,
            script_failures: usage.failures,
            script_exits_unknown: usage.unknown_exits,
            script_mean_ms: share(usage.total_ms, usage.timed_runs),
            script_longest_ms: (usage.timed_runs > 0).then_some(usage.longest_ms),
            tokens_per_session: share(self.session_tokens, self.offered).unwrap_or(0.0),
            tokens_per_load: share(usage.tokens, usage.loads),
            session_tokens: self.session_tokens,
            load_tokens: usage.tokens,
            dollars: price.map(|price| price * (self.session_tokens + usage.tokens) as f64 / 1e6),
        };
        // A label must not take the name of a figure.
        let taken = json!(figures);
        let free = |(name, value): (String, Value)| {
            (if taken.get(&name).is_some() { format!("label:{name}") } else { name }, value)
        };
        figures.group = group.into_iter().map(free).collect();
        figures
    }
}

/// The most loaded first, or by day in order of time.
pub fn uses(facts: &Facts, wanted: Option<Wanted>, by: &[By], settings: &Settings) -> Vec<Use> {
    uses_since(facts, Time(i64::MIN), &|item| wanted.is_none_or(|it| it.takes(item)), by, settings)
}

pub(super) fn uses_since(
    facts: &Facts,
    since: Time,
    takes: &dyn Fn(&Item) -> bool,
    by: &[By],
    settings: &Settings,
) -> Vec<Use> {
    let mut item_keys = Numbered::default();
    let menus =
        Vec::from_iter(facts.menus.iter().map(|menu| units(menu, takes, by, &mut item_keys)));
    let (mut session_keys, mut counts) = (Numbered::default(), HashMap::<_, u64>::new());
    let (mut tallies, mut merged) =
        (BTreeMap::<(usize, usize), Tally>::new(), Vec::<(usize, Usage)>::new());
    for session in facts.since(since) {
        let day = by.contains(&By::Day).then(|| session.started.day());
        let group = session_keys
            .number((Key::from_iter(by.iter().filter_map(|by| by.of_session(session))), day));
        *counts.entry((group, session.menu)).or_default() += 1;
        let (units, unit_of) = &menus[session.menu];
        for usage in &session.usage {
            let Some(&Some(unit)) = unit_of.get(usage.slot) else { continue };
            match merged.iter_mut().find(|(known, _)| *known == unit) {
                Some((_, sum)) => sum.add(usage),
                None => merged.push((unit, *usage)),
            }
        }
        for (unit, usage) in merged.drain(..) {
            tallies.entry((group, units[unit].group)).or_default().take(&units[unit], &usage);
        }
    }
    for ((group, menu), sessions) in counts {
        menus[menu]
            .0
            .iter()
            .for_each(|unit| tallies.entry((group, unit.group)).or_default().offer(unit, sessions));
    }
    let mut rows = Vec::from_iter(tallies.into_iter().map(|((of_session, of_item), tally)| {
        let (key, day) = &session_keys.all[of_session];
        let mut group = Map::from_iter(
            item_keys.all[of_item].iter().map(|(name, it)| (name.to_string(), json!(it))),
        );
        for (name, value) in key {
            group.insert(
                if group.contains_key(*name) { format!("label:{name}") } else { name.to_string() },
                json!(value),
            );
        }
        group.extend(day.map(|day| ("day".into(), json!(Time::date_of(day)))));
        tally.figures(group, settings.price)
    }));
    rows.sort_by_cached_key(|row| {
        (row.text("day").to_owned(), u64::MAX - row.loaded, json!(row.group).to_string())
    });
    rows
}

/// A menu's offers, and which of them each slot belongs to.
fn units<'a>(
    menu: &'a [Item],
    takes: &dyn Fn(&Item) -> bool,
    by: &[By],
    keys: &mut Numbered<Key<'a>>,
) -> (Vec<Unit>, Vec<Option<usize>>) {
    let (mut units, mut known) = (Vec::<Unit>::new(), HashMap::new());
    let unit_of = menu.iter().map(|item| {
        let group = takes(item)
            .then(|| keys.number(by.iter().flat_map(|by| by.of_item(item)).collect()))?;
        let at = *known.entry((group, &item.origin)).or_insert(units.len());
        let Item { is_observed, in_scope, is_mounted, runs_observed, tokens, .. } = *item;
        match units.get_mut(at) {
            Some(unit) => {
                (unit.is_observed, unit.counts) =
                    (unit.is_observed && is_observed, unit.counts && item.counts())
            }
            None => units.push(Unit {
                group,
                is_observed,
                counts: item.counts(),
                in_scope,
                is_mounted,
                runs_observed,
                tokens,
            }),
        }
        Some(at)
    });
    let unit_of = unit_of.collect();
    (units, unit_of)
}

#[derive(Default)]
struct Numbered<T> {
    all: Vec<T>,
    numbers: HashMap<T, usize>,
}

impl<T: Clone + Eq + std::hash::Hash> Numbered<T> {
    fn number(&mut self, key: T) -> usize {
        *self.numbers.entry(key).or_insert_with_key(|key| {
            self.all.push(key.clone());
            self.all.len() - 1
        })
    }
}

/// The origins of which a session that started at or after `since` loaded any version.
pub(super) fn loaded_origins(facts: &Facts, since: Time) -> HashSet<&str> {
    let loads = facts.since(since).flat_map(|session| {
        session.usage.iter().filter(|it| it.is_loaded()).map(|it| (session.menu, it.slot))
    });
    HashSet::<_>::from_iter(loads)
        .into_iter()
        .filter_map(|(menu, slot)| Some(&*facts.menus[menu].get(slot)?.origin))
        .collect()
}

/// The skills that `lately` offered often enough, and that no session in `ever` loaded.
pub fn never_loaded(
    lately: &Facts,
    ever: &Facts,
    wanted: Option<Wanted>,
    settings: &Settings,
) -> Vec<Use> {
    let (loaded, mut rows) =
        (loaded_origins(ever, Time(i64::MIN)), uses(lately, wanted, &[By::Skill], settings));
    rows.retain(|row| {
        row.offered - row.unobserved >= settings.thresholds.never_loaded_sessions
            && !loaded.contains(row.text("origin"))
    });
    rows
}

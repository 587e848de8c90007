//! Suggestions from what sessions did lately with the version that each skill is at.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{Edit, Kind, Listing, Suggestion};
use crate::Time;
use crate::analysis::facts::Item;
use crate::analysis::lift::offer_effects;
use crate::analysis::uses::{loaded_origins, uses_since};
use crate::analysis::{By, Facts, Settings, Skill, Thresholds, Use, Wanted};

/// Two files belong together if this share of the rarer one's readers read both.
const TOGETHER: f64 = 0.2;

struct Advisor<'a> {
    facts: &'a Facts,
    listings: &'a [Listing],
    settings: &'a Settings,
    limits: &'a Thresholds,
    since: Time,
    /// By origin.
    skills: BTreeMap<&'a str, &'a Skill>,
    all: Vec<Suggestion>,
}

pub(super) fn suggest(
    facts: &Facts,
    listings: &[Listing],
    settings: &Settings,
    now: Time,
) -> Vec<Suggestion> {
    let (skills, limits) = (facts.skills(), &settings.thresholds);
    let skills = skills.iter().map(|skill| (&*skill.origin, skill)).collect();
    let mut advisor = Advisor {
        facts,
        listings,
        settings,
        limits,
        since: now.days_before(limits.retire_days),
        skills,
        all: Vec::new(),
    };
    advisor.retire();
    advisor.rates();
    advisor.harnesses();
    advisor.pairs();
    advisor.files_and_scripts();
    advisor.all
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

impl Advisor<'_> {
    fn add(
        &mut self,
        kind: Kind,
        origin: &str,
        about: &str,
        weight: u64,
        evidence: String,
        change: &str,
    ) -> &mut Suggestion {
        let Skill { skill, digest, .. } = self.skills[origin];
        let at = self.all.len();
        self.all.push(
            Suggestion::on(kind, [skill, origin, digest], about, evidence, change)
                .resting_on(weight),
        );
        &mut self.all[at]
    }

    fn is_current(&self, item: &Item) -> bool {
        self.skills[&*item.origin].digest == item.digest
    }

    fn current_uses(&self, by: &[By]) -> Vec<Use> {
        uses_since(self.facts, self.since, &|item| self.is_current(item), by, self.settings)
    }

    fn edits(&self, origin: &str, edit: impl Fn(&Listing) -> Option<Edit>) -> Vec<(usize, Edit)> {
        let own =
            self.listings.iter().enumerate().filter(|(_, it)| it.origin == origin && !it.is_tried);
        own.filter_map(|(at, listing)| Some((at, edit(listing)?))).collect()
    }

    fn retire(&mut self) {
        let (facts, days) = (self.facts, self.limits.retire_days);
        let older = HashSet::<_>::from_iter(
            facts.sessions.iter().filter(|it| it.started < self.since).map(|it| it.menu),
        );
        let old = HashSet::<_>::from_iter(
            older.into_iter().flat_map(|menu| &facts.menus[menu]).map(|it| &*it.origin),
        );
        let (loaded, mut found) = (loaded_origins(facts, self.since), Vec::new());
        for row in uses_since(facts, self.since, &|_| true, &[By::Skill], self.settings) {
            let (origin, seen) = (row.text("origin"), row.offered - row.unobserved);
            if old.contains(origin)
                && !loaded.contains(origin)
                && seen >= self.limits.never_loaded_sessions
            {
                found.push((
                    origin.to_owned(),
                    seen,
                    format!("no version was loaded in {days} days, in {seen} observed sessions"),
                ));
            }
        }
        let tried = BTreeSet::from_iter(
            facts.sessions.iter().flat_map(|it| &it.arms).map(|arm| &*arm.origin),
        );
        for origin in tried.into_iter().filter(|origin| self.skills.contains_key(origin)) {
            let current = Wanted { skill: origin, pin: Some(&self.skills[origin].digest) };
            // By the outcomes that the settings name, of which none may show a benefit.
            let effects = self.settings.directions.iter().flat_map(|(name, direction)| {
                let outcome = crate::outcome::key(name);
                let offers = offer_effects(facts, current, &outcome)
                    .into_iter()
                    .filter(|it| it.version.is_none());
                offers.filter_map(move |it| Some((it.benefit(*direction)?, outcome.clone(), it)))
            });
            let effects = Vec::from_iter(effects);
            let useless = effects.iter().find(|((worst, best), ..)| *worst < 0.0 && *best <= 0.0);
            if let Some((_, outcome, it)) =
                useless.filter(|_| effects.iter().all(|((worst, _), ..)| *worst <= 0.0))
            {
                let (trial, sessions) = (
                    it.trial.as_deref().unwrap_or_default(),
                    it.with.sessions + it.without.sessions,
                );
                found.push((
                    origin.into(),
                    sessions,
                    format!("in trial {trial}, offering it changed {outcome} by {}", it.in_words()),
                ));
            }
        }
        let by_name =
            uses_since(facts, self.since, &|item| item.is_name_only, &[By::Skill], self.settings);
        for (origin, weight, evidence) in found {
            let had_its_chance = by_name.iter().any(|row| {
                row.text("origin") == origin
                    && row.offered - row.unobserved >= self.limits.never_loaded_sessions
            });
            let edits = self.edits(&origin, |it| match &*it.activation {
                "name-only" => had_its_chance.then_some(Edit::Remove),
                "manual" => Some(Edit::Remove),
                _ => Some(Edit::Activation("name-only")),
            });
            let own = Vec::from_iter(self.listings.iter().filter(|it| it.origin == origin));
            let change = match &edits[..] {
                _ if own.iter().any(|it| it.is_tried) => {
                    "end its trial, make it name-only, and remove it if nobody misses it"
                }
                [] if !own.is_empty() => continue,
                [_, ..] if edits.iter().all(|(_, edit)| *edit == Edit::Remove) => {
                    "take it out of its sets"
                }
                _ => "make it name-only, and remove it if nobody misses it",
            };
            self.add(Kind::Retire, &origin, "", weight, evidence, change).edits = edits;
        }
    }

    fn rates(&mut self) {
        let limits = self.limits;
        for row in self.current_uses(&[By::Skill]) {
            let (origin, Use { in_scope, missed, choosable, .. }) = (row.text("origin"), &row);
            if *in_scope >= limits.least_sessions.max(1)
                && *missed as f64 >= limits.missed_share * *in_scope as f64
            {
                let evidence = format!(
                    "it was not loaded in {missed} of the {in_scope} sessions in its scope"
                );
                self.add(
                    Kind::Describe,
                    origin,
                    "",
                    *in_scope,
                    evidence,
                    "say in its description when it applies, in the words that such tasks use",
                );
            }
            if let Some(rate) = row
                .load_rate
                .filter(|it| *it >= limits.always_share && *choosable >= limits.least_sessions)
            {
                let edits = self.edits(origin, |it| {
                    (it.activation == "auto").then_some(Edit::Activation("preload"))
                });
                let evidence =
                    format!("it was loaded in {} of {choosable} sessions", percent(rate));
                self.add(
                    Kind::ChangeForm,
                    origin,
                    "",
                    *choosable,
                    evidence,
                    "preload it, or move it into the standing instructions",
                )
                .edits = edits;
            }
        }
    }

    fn harnesses(&mut self) {
        let (rows, limits) = (self.current_uses(&[By::Skill, By::Harness]), self.limits);
        let rated = rows.iter().filter(|row| row.choosable >= limits.least_sessions);
        let mut by_origin = BTreeMap::<_, Vec<_>>::new();
        rated
            .filter_map(|row| Some((row.load_rate?, row)))
            .for_each(|it| by_origin.entry(it.1.text("origin")).or_default().push(it));
        for (origin, mut rates) in by_origin {
            rates.sort_by(|a, b| b.0.total_cmp(&a.0));
            let (best, on) = rates[0];
            for (rate, row) in
                rates.iter().filter(|(rate, _)| best >= limits.harness_share && *rate < best / 10.0)
            {
                let said = |rate, row: &Use| {
                    format!(
                        "{} of {} sessions of {}",
                        percent(rate),
                        row.choosable,
                        row.text("harness")
                    )
                };
                let evidence =
                    format!("it was loaded in {}, and in {}", said(best, on), said(*rate, row));
                let change =
                    "give that harness a variant, or another mode, in a set at the harness layer";
                self.add(
                    Kind::HarnessVariant,
                    origin,
                    row.text("harness"),
                    row.choosable,
                    evidence,
                    change,
                );
            }
        }
    }

    fn pairs(&mut self) {
        let origins = Vec::from_iter(self.skills.keys().copied());
        let number = |item: &Item| {
            origins
                .binary_search(&&*item.origin)
                .ok()
                .filter(|_| item.counts() && self.is_current(item))
        };
        let numbers = Vec::from_iter(
            self.facts.menus.iter().map(|menu| Vec::from_iter(menu.iter().map(number))),
        );
        let (mut alone, mut together) = (vec![0_u64; origins.len()], HashMap::<_, u64>::new());
        for session in self.facts.since(self.since) {
            let loads = session.usage.iter().filter(|usage| usage.is_loaded());
            let loaded =
                BTreeSet::from_iter(loads.filter_map(|it| *numbers[session.menu].get(it.slot)?));
            for &one in &loaded {
                alone[one] += 1;
                loaded
                    .range(..one)
                    .for_each(|other| *together.entry((*other, one)).or_default() += 1);
            }
        }
        for ((one, other), both) in together {
            let either = alone[one] + alone[other] - both;
            if either >= self.limits.least_sessions
                && both as f64 >= self.limits.merge_share * either as f64
            {
                let name = &self.skills[origins[other]].skill;
                let evidence = format!(
                    "it was loaded together with {name} in {both} of the {either} sessions that loaded either"
                );
                self.add(
                    Kind::Merge,
                    origins[one],
                    origins[other],
                    either,
                    evidence,
                    &format!("make one skill of it and {name}"),
                );
            }
        }
    }

    fn files_and_scripts(&mut self) {
        let (facts, limits) = (self.facts, self.limits);
        let current = Vec::from_iter(facts.menus.iter().map(|menu| {
            Vec::from_iter(menu.iter().map(|item| self.is_current(item).then_some(&*item.origin)))
        }));
        let mut scripts = HashMap::<(&str, &str), (u64, u64)>::new();
        let mut readings = HashMap::<(&str, Vec<&str>), u64>::new();
        for session in facts.since(self.since) {
            let origin = |slot: usize| *current[session.menu].get(slot)?;
            for ((slot, path), (runs, failures)) in &session.detail.scripts {
                if let Some(sum) =
                    origin(*slot).map(|origin| scripts.entry((origin, path)).or_default())
                {
                    *sum = (sum.0 + runs, sum.1 + failures);
                }
            }
            for files in session.detail.files.chunk_by(|a, b| a.0 == b.0) {
                if let Some(origin) = origin(files[0].0) {
                    *readings
                        .entry((origin, files.iter().map(|(_, path)| &**path).collect()))
                        .or_default() += 1;
                }
            }
        }
        for ((origin, path), (runs, failures)) in scripts {
            if runs >= limits.least_script_runs
                && failures as f64 >= limits.failure_share * runs as f64
            {
                let evidence = format!(
                    "{path} of {} failed in {failures} of {runs} runs",
                    self.skills[origin].label
                );
                self.add(
                    Kind::FixScript,
                    origin,
                    path,
                    runs,
                    evidence,
                    "mend the script, or the text that says how to run it",
                );
            }
        }
        let mut by_origin = BTreeMap::<_, Vec<_>>::new();
        readings.into_iter().for_each(|((origin, files), count)| {
            by_origin.entry(origin).or_default().push((files, count))
        });
        for (origin, readings) in by_origin {
            let (clusters, sessions) = (
                clusters(&readings, limits.cluster_sessions),
                readings.iter().map(|it| it.1).sum(),
            );
            if clusters.len() > 1 && sessions >= limits.least_sessions {
                let groups =
                    Vec::from_iter(clusters.iter().map(|files| files.join(", "))).join("; or ");
                self.add(
                    Kind::Split,
                    origin,
                    "",
                    sessions,
                    format!("its {sessions} reading sessions read either {groups}"),
                    "make a skill of each group",
                );
            }
        }
    }
}

/// Groups of files that sessions read together, and apart from the other groups. Each reading is
/// some files and how many sessions read just those.
fn clusters<'a>(readings: &[(Vec<&'a str>, u64)], least: u64) -> Vec<Vec<&'a str>> {
    let mut readers = BTreeMap::<&str, u64>::new();
    readings.iter().for_each(|(files, count)| {
        files.iter().for_each(|file| *readers.entry(file).or_default() += count)
    });
    readers.retain(|_, count| *count >= least);
    let mut both = HashMap::<_, u64>::new();
    for (files, count) in readings {
        let common = Vec::from_iter(files.iter().filter(|file| readers.contains_key(*file)));
        for (at, file) in common.iter().enumerate() {
            common[..at]
                .iter()
                .for_each(|earlier| *both.entry((**earlier, **file)).or_default() += count);
        }
    }
    let mut clusters = Vec::<Vec<&str>>::new();
    for (&file, count) in &readers {
        let is_near = |earlier: &&str| {
            both.get(&(*earlier, file))
                .is_some_and(|it| *it as f64 >= TOGETHER * *count.min(&readers[earlier]) as f64)
        };
        let mut joined = Vec::from_iter(
            clusters.extract_if(.., |cluster| cluster.iter().any(is_near)).flatten(),
        );
        joined.push(file);
        clusters.push(joined);
    }
    clusters
}

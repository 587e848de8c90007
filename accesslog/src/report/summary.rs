//! The few sentences that the report opens with.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::changes::setback_of;
use super::evidence::{basis_in_words, size_in_words};
use super::skills::{Skill, Standing, tokens};
use super::words::{Price, count, list, name, percent, whole};
use super::{Names, RolloutNews, Statement, Tone};
use crate::analysis::breakdown::Totals;
use crate::analysis::findings::{Finding, Verdict};
use crate::analysis::{Suggestion, SuggestionKind};

/// The most statements of one kind in an answer. The rest are counted, and listed further down.
pub(super) const MAX_STATEMENTS: usize = 3;

/// The most skills that one sentence names.
const MAX_NAMES: usize = 4;

/// One question of a manager's, with its answer.
#[derive(Clone, Debug, Serialize)]
pub struct Answer {
    /// The question.
    pub question: &'static str,
    /// The answer, which is at least one statement.
    pub statements: Vec<Statement>,
}

/// Keeps the first few statements, and adds one that counts the others as so many of `noun`.
fn first_few(mut statements: Vec<Statement>, noun: &str) -> Vec<Statement> {
    if statements.len() > MAX_STATEMENTS {
        let more = statements.split_off(MAX_STATEMENTS).len();
        let detail = format!("And {}, below.", count(more as u64, &format!("more {noun}")));
        statements.push(Statement::new(Tone::Plain, "", detail));
    }
    statements
}

/// Says which skills help or harm. `has_outcomes` is whether any outcome was recorded.
pub(super) fn help(
    effects: &[Finding],
    skills: &[Skill],
    names: &Names,
    rollouts: &[RolloutNews],
    has_outcomes: bool,
) -> Answer {
    let mut by_subject = BTreeMap::<_, Vec<&Finding>>::new();
    for finding in effects.iter().filter(|finding| finding.verdict.is_clear()) {
        let subject = (finding.versions(), finding.skill, finding.origin);
        by_subject.entry(subject).or_default().push(finding);
    }
    let mut subjects = Vec::from_iter(by_subject.into_values());
    subjects.sort_by(|left, right| rank(right[0]).total_cmp(&rank(left[0])));
    let (good, others): (Vec<_>, Vec<_>) = (subjects.iter())
        .map(|findings| effect(findings, names, rollouts))
        .partition(|statement| statement.tone == Tone::Good);
    let (bad, undirected): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|statement| statement.tone != Tone::Plain);

    let mut statements = first_few(good, "gain");
    if statements.is_empty() && undirected.is_empty() {
        statements.push(no_help_shown(effects, has_outcomes));
    }
    statements.extend(first_few(bad, "harmful effect"));
    statements.extend(first_few(undirected, "difference"));
    // Without this, a reader would take the skills that are not named for useless ones.
    let tested: BTreeSet<_> = effects.iter().map(|finding| finding.origin).collect();
    let untested = skills.iter().filter(|skill| !tested.contains(skill.origin)).count();
    if !tested.is_empty() && untested > 0 {
        let detail = format!("{} had no trial or eval.", count(untested as u64, "other skill"));
        statements.push(Statement::new(Tone::Plain, "", detail));
    }
    Answer { question: "Which skills help?", statements }
}

/// Ranks a clear finding by how far its interval is from zero, in its own widths, since outcomes
/// have different units.
fn rank(finding: &Finding) -> f64 {
    finding
        .estimate
        .map_or(0.0, |estimate| estimate.difference.abs() / (estimate.high - estimate.low))
}

/// Words the clear findings about one skill, or about one pair of its versions.
fn effect(findings: &[&Finding], names: &Names, rollouts: &[RolloutNews]) -> Statement {
    let first_with = |verdict| findings.iter().copied().find(|finding| finding.verdict == verdict);
    let better = first_with(Verdict::Better);
    let worse = first_with(Verdict::Worse);
    let first = findings[0];
    let (tone, of_skill, of_version) = match (better, worse) {
        (Some(_), Some(_)) => (
            Tone::Warning,
            "helps in one way and does harm in another",
            "does better in one way and worse in another than",
        ),
        (Some(_), None) => (Tone::Good, "helps", "does better than"),
        (None, Some(_)) => (Tone::Bad, "does harm", "does worse than"),
        (None, None) => (Tone::Plain, "makes a difference", "differs from"),
    };
    let skill = names.of(first.skill, first.origin);
    let lead = match first.versions() {
        Some((tried, usual)) => format!("{skill} {} {of_version} {}.", name(tried), name(usual)),
        None => format!("{skill} {of_skill}."),
    };
    let mut quoted = Vec::from_iter(better.into_iter().chain(worse));
    let is_undirected = quoted.is_empty();
    if is_undirected {
        quoted.push(first);
    }
    let sentences = quoted.iter().flat_map(|found| [size_in_words(found), basis_in_words(found)]);
    let mut statement = Statement::new(tone, lead, Vec::from_iter(sentences).join(" "));
    // A version whose script fails may well make sessions shorter, and that is no good news.
    if let Some(setback) = findings.iter().find_map(|finding| setback_of(finding, rollouts)) {
        statement.tone = setback.tone;
        statement.detail += &format!(" {}", setback.sentence);
    }
    if is_undirected {
        return statement.with_next_step(
            "Say which way is better in config.yaml, as in `outcomes: {stars: higher}`.",
        );
    }
    statement
}

/// Says why no skill is shown to help, and what would show it.
fn no_help_shown(effects: &[Finding], has_outcomes: bool) -> Statement {
    let tested: BTreeSet<_> = effects.iter().map(|finding| finding.origin).collect();
    let statement = if tested.is_empty() {
        Statement::new(
            Tone::Plain,
            "Nothing shows yet whether any skill helps.",
            "That takes a fair comparison, and no trial or eval is on record.",
        )
        .with_next_step(
            "Give a skill a `trial:` in its set, so that only a random share of sessions gets it, \
             or run `lockmount eval SKILL`.",
        )
    } else {
        let detail = format!(
            "Trials or evals cover {}, and no gain so far is larger than chance could make it.",
            count(tested.len() as u64, "skill")
        );
        Statement::new(Tone::Plain, "No skill is shown to help yet.", detail)
            .with_next_step("Let trials run longer, or give evals more cases.")
    };
    if has_outcomes {
        return statement;
    }
    statement.with_next_step("Record how the work turned out with `lockmount outcome --from-git`.")
}

/// Says which skills cost tokens, and were never used or are shown not to help.
pub(super) fn waste(skills: &[Skill], total: &Totals, price: Price) -> Answer {
    let with_standing = |standing| {
        let costly = skills.iter().filter(|skill| tokens(skill.figures) > 0);
        Vec::from_iter(costly.filter(|skill| skill.standing == standing))
    };
    let named = |some: &[&Skill]| list(some.iter().map(|skill| skill.name.clone()), MAX_NAMES);
    let mut statements = Vec::new();

    let unused = with_standing(Standing::Unused);
    if !unused.is_empty() {
        let wasted = unused.iter().map(|skill| tokens(skill.figures)).fold(0, u64::saturating_add);
        let (verb, subject) = if unused.len() == 1 { ("was", "It") } else { ("were", "They") };
        let detail = format!(
            "{subject} still cost {}, which is {} of the cost of all skills.",
            price.phrase(wasted),
            percent(wasted as f64 / total.tokens.max(wasted) as f64),
        );
        let lead = format!("{} {verb} never used.", named(&unused));
        statements.push(Statement::new(Tone::Warning, lead, detail).with_next_step(
            "Take what nobody needs out of its set, or give it `activation: name-only`.",
        ));
    }
    let used = skills.iter().filter(|skill| skill.standing != Standing::Unused);
    let futile = used.filter_map(|skill| futility(skill, price));
    statements.extend(first_few(futile.collect(), "such skill"));
    let unseen = with_standing(Standing::UnusedWhereSeen);
    if !unseen.is_empty() {
        let lead = format!("No use of {} was seen.", named(&unseen));
        let detail = "But some sessions could not show all use, so that is not proof.";
        statements.push(Statement::new(Tone::Plain, lead, detail));
    }
    if statements.is_empty() {
        let unknown =
            skills.iter().filter(|skill| skill.standing == Standing::Unknown).count() as u64;
        statements.push(if unknown == 0 {
            Statement::new(Tone::Plain, "None.", "Every skill that costs tokens was used, and no trial or eval rules out that it helps.")
        } else {
            let detail = format!(
                "For {}, too few sessions could have shown any use.",
                count(unknown, "skill")
            );
            Statement::new(Tone::Plain, "None is known to.", detail)
        });
    }
    Answer { question: "Which cost tokens and do nothing?", statements }
}

/// Says what a skill costs for nothing, if a trial or an eval shows that it does.
fn futility(skill: &Skill, price: Price) -> Option<Statement> {
    let cost = tokens(skill.figures);
    let finding = skill.futility.filter(|_| cost > 0)?;
    let lead = format!("{} brings no benefit that matters.", skill.name);
    let detail = format!(
        "It cost {}. {} {}",
        price.phrase(cost),
        size_in_words(finding),
        basis_in_words(finding)
    );
    let statement = Statement::new(Tone::Warning, lead, detail);
    Some(statement.with_next_step("Rewrite it, or take it out of its set."))
}

/// Says what all the skills cost, and which one costs most.
pub(super) fn cost(skills: &[Skill], total: &Totals, price: Price) -> Answer {
    let lead =
        format!("About {} for {}.", price.phrase(total.tokens), count(total.sessions, "session"));
    let mut detail = String::new();
    if let [dearest, _, ..] = skills {
        let cost = price.phrase(tokens(dearest.figures));
        detail += &format!("{} costs most, at {cost}. ", dearest.name);
    }
    detail += "Each token is counted once. Agents send it again with every request, so the bill is \
               usually higher.";
    let mut statement = Statement::new(Tone::Plain, lead, detail);
    if price.0.is_none() {
        statement = statement.with_next_step(
            "To see dollars, put a price in config.yaml, as in `dollars_per_million_tokens: 3`.",
        );
    }
    Answer { question: "What do all skills cost?", statements: vec![statement] }
}

/// Answers `question` with the first few of `statements`, or else with `otherwise`.
pub(super) fn news(
    question: &'static str,
    statements: &[Statement],
    noun: &str,
    otherwise: &str,
) -> Answer {
    let mut statements = first_few(statements.to_vec(), noun);
    if statements.is_empty() {
        statements.push(Statement::new(Tone::Plain, otherwise, ""));
    }
    Answer { question, statements }
}

/// Names the skills with a fault that should not wait, if there are any.
pub(super) fn faults(suggestions: &[Suggestion]) -> Option<Answer> {
    // The kinds are in order of urgency.
    let urgent = suggestions.iter().filter(|advice| advice.kind <= SuggestionKind::FixReference);
    let statement = |advice: &Suggestion| {
        let lead = format!("{}:", name(&advice.subject));
        Statement::new(Tone::Bad, lead, format!("{}.", advice.evidence))
    };
    let statements = first_few(urgent.map(statement).collect(), "fault");
    (!statements.is_empty()).then_some(Answer { question: "What is broken?", statements })
}

/// Says how many sessions, people and skills the report is about.
pub(super) fn extent(skills: &[Skill], total: &Totals) -> String {
    let mut words = count(total.sessions, "session");
    if !total.people.is_empty() {
        words += &format!(" by {}", super::groups::people(total));
    }
    words += &format!(", with {}", count(skills.len() as u64, "skill"));
    if skills.iter().any(|skill| skill.figures.observed() > 0) {
        let used = skills.iter().filter(|skill| skill.figures.used > 0).count();
        words += &format!(", {} of them seen in use", whole(used as u64));
    }
    words
}

//! The table of skills: what each one costs, and whether it is used.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use lockmount_skill::Origin;
use lockmount_skill::text::excerpt;
use serde::Serialize;

use super::words::{NO_FIGURE, Price, count, name, percent, whole};
use super::{Names, Tone};
use crate::analysis::findings::{Finding, Verdict, ruling_out_benefit};
use crate::analysis::{By, Facts, Settings, Use, used_origins, uses};

/// The most versions of one skill that get a row.
const MAX_VERSIONS: usize = 5;

/// The most characters of a description that are shown.
const MAX_DESCRIPTION_CHARS: usize = 120;

/// What is known of whether a skill is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// It was loaded, read or run, or a trial shows that offering it makes a difference.
    Used,
    /// Enough sessions had it, any use of it would have been seen, and there was none.
    Unused,
    /// Enough sessions were seen not to use it, but others may have used it unseen.
    UnusedWhereSeen,
    /// Too few sessions could have been seen to use it.
    Unknown,
}

/// One skill, with its figures.
pub(super) struct Skill<'a> {
    pub name: String,
    pub origin: &'a Origin,
    pub figures: &'a Use,
    pub standing: Standing,
    /// The trial or eval that rules out any benefit that matters, if one does.
    pub futility: Option<&'a Finding<'a>>,
    /// The clear verdicts of the trials and evals that compare having it with not having it.
    verdicts: Vec<Verdict>,
}

pub(super) fn tokens(figures: &Use) -> u64 {
    figures.session_tokens.saturating_add(figures.load_tokens)
}

/// Describes each of `rows`, which are grouped by skill. The dearest skill comes first.
pub(super) fn describe<'a>(
    facts: &Facts,
    rows: &'a [Use],
    effects: &'a [Finding<'a>],
    names: &Names,
    settings: &Settings,
) -> Vec<Skill<'a>> {
    let mut used: HashSet<&Origin> = used_origins(facts, facts.sessions.iter());
    let mut verdicts = HashMap::<&Origin, Vec<Verdict>>::new();
    for finding in effects.iter().filter(|finding| finding.verdict.is_clear()) {
        if finding.versions().is_none() {
            verdicts.entry(finding.origin).or_default().push(finding.verdict);
        }
        // A description alone can change what a model does.
        if finding.is_of_sessions() {
            used.insert(finding.origin);
        }
    }
    let mut findings = HashMap::<&Origin, Vec<&Finding>>::new();
    for finding in effects {
        findings.entry(finding.origin).or_default().push(finding);
    }
    let current_versions: HashMap<Origin, String> =
        facts.skills().into_iter().map(|skill| (skill.origin, skill.label)).collect();
    let enough = settings.thresholds.never_loaded_sessions.max(1);
    let mut skills = Vec::new();
    for figures in rows {
        let Some((skill, origin)) = figures.group.skill().zip(figures.group.origin()) else {
            continue;
        };
        let standing = if used.contains(origin) {
            Standing::Used
        } else if figures.wholly_observed() < enough {
            Standing::Unknown
        } else if figures.wholly_observed() + figures.withheld < figures.offered {
            Standing::UnusedWhereSeen
        } else {
            Standing::Unused
        };
        let verdicts = verdicts.get(origin).cloned().unwrap_or_default();
        let name = names.of(skill.as_str(), origin);
        let futility = (findings.get(origin).zip(current_versions.get(origin)))
            .and_then(|(findings, version)| ruling_out_benefit(findings, version, settings));
        skills.push(Skill { name, origin, figures, standing, futility, verdicts });
    }
    skills.sort_by_key(|skill| Reverse(tokens(skill.figures)));
    skills
}

/// A skill's part of the table.
#[derive(Serialize)]
pub(super) struct Row {
    name: String,
    /// The label of its version, if it had only one.
    version: Option<String>,
    tags: Vec<Tag>,
    description: Option<String>,
    note: String,
    /// Its cost, in percent of the dearest skill's.
    bar: f64,
    cells: Cells,
    versions: Vec<VersionRow>,
    more_versions: usize,
}

#[derive(Serialize)]
struct Tag {
    text: &'static str,
    tone: Tone,
}

#[derive(Serialize)]
struct VersionRow {
    label: String,
    cells: Cells,
}

/// The figures of a skill or of a version, in the order of the columns.
type Cells = [Cell; 4];

#[derive(Serialize)]
struct Cell {
    text: String,
    /// What the table is sorted by. A figure that is not known sorts below zero.
    key: f64,
}

/// Returns the rows of the table.
pub(super) fn rows(
    facts: &Facts,
    skills: &[Skill],
    descriptions: &BTreeMap<Origin, String>,
    settings: &Settings,
) -> Vec<Row> {
    let price = Price(settings.price);
    let all_versions = uses(facts, None, &[By::Version], settings);
    let mut versions_by_skill = HashMap::<_, Vec<&Use>>::new();
    for version in &all_versions {
        let key = (version.group.skill(), version.group.origin());
        versions_by_skill.entry(key).or_default().push(version);
    }
    let dearest = skills.first().map_or(0, |skill| tokens(skill.figures)).max(1);
    let label = |version: &Use| name(version.group.version_label().unwrap_or_default());

    let mut rows = Vec::new();
    for skill in skills {
        let key = (skill.figures.group.skill(), Some(skill.origin));
        let mut versions = versions_by_skill.remove(&key).unwrap_or_default();
        let only_version = if versions.len() == 1 { versions.pop() } else { None };
        versions.sort_by_key(|version| Reverse(version.offered));
        let shown = versions.iter().take(MAX_VERSIONS);
        rows.push(Row {
            name: skill.name.clone(),
            version: only_version.map(label),
            tags: tags(skill),
            description: (descriptions.get(skill.origin))
                .map(|text| excerpt(text, MAX_DESCRIPTION_CHARS)),
            note: note(skill.figures),
            bar: (1000.0 * tokens(skill.figures) as f64 / dearest as f64).round() / 10.0,
            cells: cells(skill.figures, price),
            versions: shown
                .map(|version| VersionRow { label: label(version), cells: cells(version, price) })
                .collect(),
            more_versions: versions.len().saturating_sub(MAX_VERSIONS),
        });
    }
    rows
}

fn tags(skill: &Skill) -> Vec<Tag> {
    let all = [
        (skill.verdicts.contains(&Verdict::Better), "helps", Tone::Good),
        (skill.verdicts.contains(&Verdict::Worse), "does harm", Tone::Bad),
        (skill.futility.is_some(), "no benefit that matters", Tone::Warning),
        (skill.standing == Standing::Unused, "never used", Tone::Warning),
        (skill.standing == Standing::UnusedWhereSeen, "no use seen", Tone::Plain),
    ];
    all.into_iter().filter(|(holds, ..)| *holds).map(|(_, text, tone)| Tag { text, tone }).collect()
}

/// Says where a skill's cost comes from, and what could not be seen of it.
fn note(figures: &Use) -> String {
    let always = count(figures.tokens_per_session.round() as u64, "token");
    let mut note = format!("{always} a session");
    if let Some(per_load) = figures.tokens_per_load {
        note += &format!(", and {} a load", whole(per_load.round() as u64));
    }
    note += ".";
    let unseen = figures.unobserved.max(figures.runs_unobserved);
    if unseen > 0 {
        note += &format!(" Use may have gone unseen in {}.", count(unseen, "session"));
    }
    note
}

fn cells(figures: &Use, price: Price) -> Cells {
    let observed = figures.observed();
    let used = if observed == 0 {
        Cell { text: "unknown".into(), key: -1.0 }
    } else {
        let share = figures.used as f64 / observed as f64;
        Cell { text: percent(share), key: share }
    };
    [
        Cell { text: whole(figures.offered), key: figures.offered as f64 },
        used,
        failures(figures),
        Cell { text: price.figure(tokens(figures)), key: tokens(figures) as f64 },
    ]
}

/// Counts the failed script runs, among those whose exit code is known.
fn failures(figures: &Use) -> Cell {
    let known_runs = figures.script_runs.saturating_sub(figures.script_exits_unknown);
    match figures.script_failures {
        Some(failures) if known_runs > 0 => Cell {
            text: format!("{} of {}", whole(failures), whole(known_runs)),
            key: failures as f64,
        },
        _ if figures.script_runs > 0 || figures.runs_unobserved > 0 => {
            Cell { text: "unknown".into(), key: -1.0 }
        }
        _ => Cell { text: NO_FIGURE.into(), key: -2.0 },
    }
}

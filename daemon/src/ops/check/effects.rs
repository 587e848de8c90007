//! Works out what the change does to each set: whether it resolves, and what it costs.

use std::collections::HashSet;
use std::path::Path;

use lockmount_lockfile::{Lock, ResolveError, Set};
use lockmount_skill::lint::{Finding, Severity};
use lockmount_skill::rank::Overlaps;
use lockmount_skill::{Activation, Digest, Note};

use super::collisions;
use super::cost::{Harnesses, Tokens, resolve_everywhere};
use super::entries::{Names, Translated, Translator};
use super::findings::{Located, against_base};
use super::history::History;
use super::report::{Cost, Reported, SetReport};
use super::sets::SetFile;
use super::shelf::Shelf;
use super::trees::Side;
use crate::error::{Error, Result};
use crate::text::count;

/// A set on one side, as sessions would get it.
#[derive(Default)]
pub(super) struct Measured {
    /// The versions that it gives, in any workspace.
    pub digests: HashSet<Digest>,
    /// Its locks. It has none if it is not there, or does not resolve.
    pub locks: Vec<Lock>,
    /// Its cost on each harness, if it has locks.
    pub tokens: Option<Vec<Tokens>>,
    findings: Vec<Finding>,
}

/// What the change does to one set.
pub(super) struct Effect {
    pub base: Measured,
    pub now: Measured,
    pub report: SetReport,
}

/// All that sets are measured with.
pub(super) struct Meter<'a> {
    pub names: &'a Names,
    pub shelf: &'a Shelf,
    pub history: &'a History<'a>,
    pub harnesses: &'a Harnesses,
}

impl Meter<'_> {
    /// Measures a set on both sides.
    pub fn effect_on(&self, file: &SetFile) -> Result<Effect> {
        let base = self.measure(file, Side::Base)?;
        let now = self.measure(file, Side::Now)?;
        let locate = |finding: &Finding| Located::by_message(finding.clone());
        let earlier: Vec<_> = base.findings.iter().map(locate).collect();
        let mut findings = against_base(now.findings.iter().map(locate).collect(), &earlier);

        let total = |measured: &Measured, harness: usize| {
            measured.tokens.as_ref().map(|tokens| tokens[harness].total)
        };
        let mut cost = Vec::new();
        for (position, harness) in self.harnesses.ids().enumerate() {
            let Some(after) = total(&now, position) else { break };
            let before = total(&base, position).unwrap_or(0);
            cost.push(Cost { harness: harness.to_owned(), before, after });
        }
        findings.extend(over_budget(file, &cost));
        let report = SetReport {
            name: file.name(),
            path: file.path.display().to_string(),
            change: file.change,
            budget: file.budget(Side::Now),
            cost,
            findings,
        };
        Ok(Effect { base, now, report })
    }

    fn measure(&self, file: &SetFile, side: Side) -> Result<Measured> {
        let read = if side == Side::Base { &file.base } else { &file.now };
        let set = match read {
            None => return Ok(Measured::default()),
            Some(Ok(set)) => set,
            Some(Err(note)) => {
                let findings = vec![Finding::of_note("set-invalid", Severity::Error, note.clone())];
                return Ok(Measured { findings, ..Measured::default() });
            }
        };
        let Self { names, shelf, history, harnesses } = *self;
        let translated =
            Translator { names, shelf, history, side }.translate_with(set, file.included(side));
        let mut measured =
            Measured { findings: translated.findings.clone(), ..Measured::default() };
        let warning =
            |message| Finding::of_note("set-warning", Severity::Warning, placed(set, message));
        if set.is_blank {
            measured.findings.push(warning("it is empty, so it gives no skills".into()));
        }
        if file.change.is_some() {
            measured.findings.extend(collisions_within(&translated));
        }
        match resolve_everywhere(&translated) {
            Ok(resolutions) => {
                let mut seen = HashSet::new();
                for mut resolution in resolutions {
                    resolution.warnings.retain(|message| seen.insert(message.clone()));
                    measured.findings.extend(resolution.warnings.into_iter().map(warning));
                    measured.digests.extend(resolution.lock.skills().iter().map(|one| one.digest));
                    measured.locks.push(resolution.lock);
                }
                measured.tokens = Some(harnesses.cost_of_locks(&measured.locks, &shelf.store)?);
            }
            Err(error) => {
                measured.findings.push(refusal(set, error));
                measured.digests.extend(translated.versions.iter().map(|version| version.digest));
            }
        }
        Ok(measured)
    }
}

/// Makes a note of the resolver's message, which may start with the set's file and line.
pub(super) fn placed(set: &Set, message: String) -> Note {
    let place = || {
        let (line, rest) = message.strip_prefix(&set.file)?.strip_prefix(':')?.split_once(": ")?;
        Some((line.parse().ok()?, rest.to_owned()))
    };
    let (line, message) = place().unwrap_or_else(|| (1, message.clone()));
    Note { path: set.file.clone().into(), line: Some(line), message }
}

fn refusal(set: &Set, error: ResolveError) -> Finding {
    let error = Error::from(error);
    let mut message = error.to_string();
    if !error.choices().is_empty() {
        let names: Vec<_> = error.choices().iter().map(|choice| choice.name.as_str()).collect();
        message += &format!(": {}", names.join(" and "));
    }
    if let Some(hint) = error.hint() {
        message += &format!("; {hint}");
    }
    Finding::of_note("set-invalid", Severity::Error, placed(set, message))
}

/// Warns of the skills in a set that a model can hardly tell apart, since a new entry can bring two
/// together that have not changed.
fn collisions_within(Translated { set, versions, .. }: &Translated) -> Vec<Finding> {
    let is_hidden = |mode| matches!(mode, Some(Activation::Off | Activation::Manual));
    let hidden = set.entries.iter().filter(|entry| is_hidden(entry.activation));
    let hidden: HashSet<_> = hidden.map(|entry| entry.skill.as_str()).collect();
    let mut listed: Vec<_> = versions.iter().collect();
    listed
        .retain(|version| !version.content.is_manual && !hidden.contains(version.origin.as_str()));
    listed.dedup_by_key(|version| &version.origin);
    let overlaps = Overlaps::of(listed.iter().map(|version| version.content.description.as_str()));
    let mut findings = Vec::new();
    for (position, version) in listed.iter().enumerate() {
        for other in overlaps.first(position, 0..position, 1) {
            let message =
                format!("a model can hardly tell `{}` from `{}`", version.name, listed[other].name);
            let note = Note::new(Path::new(&set.file), message);
            findings.push(Finding::of_note(collisions::CODE, Severity::Warning, note));
        }
    }
    findings
}

/// Reports a set that is over its budget on any harness. That is not the change's fault where the
/// base was as far over.
fn over_budget(file: &SetFile, costs: &[Cost]) -> Option<Reported> {
    let budget = file.budget(Side::Now)?;
    let earlier_budget = file.budget(Side::Base);
    let is_worse = |cost: &Cost| {
        earlier_budget
            .is_none_or(|earlier| cost.after - budget > cost.before.saturating_sub(earlier))
    };
    let over: Vec<_> = costs.iter().filter(|cost| cost.after > budget).collect();
    let worst = over.iter().rev().max_by_key(|cost| (is_worse(cost), cost.after))?;
    let mut message = format!(
        "set {} costs {} in every session of {} ({:+}), and its budget is {budget}",
        file.name(),
        count(worst.after, "token"),
        worst.harness,
        worst.change()
    );
    if over.len() > 1 {
        message += &format!("; it is over on {} of {} harnesses", over.len(), costs.len());
    }
    let finding = Finding::of_note("over-budget", Severity::Error, Note::new(&file.path, message));
    Some(if is_worse(worst) { Reported::new(finding) } else { Reported::inherited(finding) })
}

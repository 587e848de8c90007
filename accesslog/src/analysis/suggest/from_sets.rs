//! Suggestions that need no session: from the sets, and from the skills' own text.

use lockmount_skill::State;

use super::{
    Edit, EntryEdit, ServedSkill, SetEntry, Subject, Suggestion, SuggestionKind, TriedVersion,
};
use crate::analysis::Thresholds;

/// Finds the entries that give a revoked or an outdated version.
pub(super) fn about_entries(entries: &[SetEntry]) -> Vec<Suggestion> {
    let versions =
        entries.iter().enumerate().filter_map(|(index, entry)| about_version(index, entry));
    versions.chain(entries.iter().filter_map(about_trial)).collect()
}

fn about_version(index: usize, entry: &SetEntry) -> Option<Suggestion> {
    let SetEntry { set, pin, state, better, .. } = entry;
    let (kind, evidence) = match state {
        State::Candidate => return None,
        State::Allowed if entry.is_tried => return None,
        State::Allowed => {
            let evidence =
                format!("set {set} pins {}, and {} is allowed", pin.as_ref()?, better.as_ref()?);
            (SuggestionKind::Upgrade, evidence)
        }
        State::Held | State::Blocked | State::Yanked => {
            let evidence = match pin {
                Some(pin) => format!("set {set} pins {pin}, which is {state}"),
                None => format!("set {set} names it, and it is {state}"),
            };
            (SuggestionKind::Security, evidence)
        }
    };
    let (change, edit) = match better {
        // Only a pin that is there can be replaced by a patch.
        Some(better) => (format!("pin {better}"), pin.is_some().then(|| Edit::Pin(better.clone()))),
        None => ("take it out of the set: no version is allowed".into(), Some(Edit::Remove)),
    };
    let basis = format!("{pin:?} {better:?}");
    let subject = Subject { name: entry.skill.as_str(), origin: &entry.origin, basis };
    let mut suggestion = subject.suggest(kind, set, evidence, change);
    suggestion.edits.extend(edit.map(|edit| EntryEdit { entry: index, edit }));
    Some(suggestion)
}

fn about_trial(entry: &SetEntry) -> Option<Suggestion> {
    let TriedVersion { pin, state } =
        entry.tried.as_ref().filter(|tried| tried.state.is_revoked())?;
    let set = &entry.set;
    let evidence = format!("a trial in set {set} offers {pin}, which is {state}");
    let subject = Subject { name: entry.skill.as_str(), origin: &entry.origin, basis: pin.clone() };
    let topic = format!("{set} trial");
    Some(subject.suggest(SuggestionKind::Security, &topic, evidence, "end the trial"))
}

/// Finds whether a skill's text is too long, and the files that it names in vain.
pub(super) fn about_text(served: &ServedSkill, thresholds: &Thresholds) -> Vec<Suggestion> {
    let ServedSkill { skill, origin, digest, lines, broken_links } = served;
    let subject = Subject { name: skill.as_str(), origin, basis: digest.to_string() };
    let mut all = Vec::new();
    if *lines > thresholds.most_lines {
        let evidence = format!("its text has {lines} lines, and each load sends them all");
        let change = "move detail into files that it links to";
        all.push(subject.suggest(SuggestionKind::Shorten, "", evidence, change));
    }
    for path in broken_links {
        let evidence = format!("it names {path}, which it does not have");
        let change = "restore that file, or correct the link";
        all.push(subject.suggest(SuggestionKind::FixReference, path, evidence, change));
    }
    all
}

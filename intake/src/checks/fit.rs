//! Compares a skill with those that the target sets already have.

use lockmount_skill::lint::Words;
use lockmount_skill::look;

use super::result::count;
use super::{Check, CheckId, Neighbour, Outcome, Subject, Verdict};
use crate::Result;

/// Holds a skill whose name or description clashes with a neighbour's, and states its cost in
/// tokens.
pub(super) fn check(subject: &Subject) -> Result<Outcome> {
    let mut check = if subject.neighbours.is_empty() {
        Check::new(CheckId::Fit, Verdict::NotRun, "no target set has a skill")
    } else {
        let skills = count(subject.neighbours.len(), "skill");
        let if_clean = format!("no clash with the {skills} of the target sets");
        Check::hold_if_any(CheckId::Fit, clashes(subject), if_clean)
    };
    let content = &subject.version.content;
    check.why += &format!(
        "; it adds about {} tokens to a session, and {} a load",
        content.catalog_tokens, content.body_tokens
    );
    Ok(Outcome::of(check))
}

fn clashes(Subject { version, neighbours, .. }: &Subject) -> Vec<String> {
    let own_look = look(version.name.as_str());
    let own_words = Words::of(&version.content.description);
    let mut clashes = Vec::new();
    for Neighbour { set, name, origin, description } in *neighbours {
        if *origin == version.origin {
            continue;
        }
        let neighbour = format!("{name} in set {set}, from {origin}");
        if look(name) == own_look {
            clashes.push(format!("its name collides with {neighbour}"));
        } else if own_words.competes_with(&Words::of(description)) {
            clashes.push(format!("its description overlaps that of {neighbour}"));
        }
    }
    clashes
}

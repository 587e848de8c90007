//! Decides which skills of a big lock are described to the model for one task.
//!
//! The router never takes a skill out of a lock. It withholds the descriptions of its
//! [`candidates`], and gives back those of the few that it has [chosen](choose), as [`Card`]s.

use std::collections::HashSet;
use std::fmt;

use lockmount_skill::text::{excerpt, start_within, without_controls};
use lockmount_skill::{Activation, Frontmatter, SKILL_FILE, SkillName};
use lockmount_store::{Blobs, Result};
use serde::{Deserialize, Serialize};
use serde_json::Map;

use crate::serve::NO_DESCRIPTION;
use crate::{Serving, Skill};

/// The most skills of a lock that is too small to be routed.
pub const MAX_UNROUTED_SKILLS: usize = 50;

/// How many skills are chosen for a task, besides their bases.
pub const CHOSEN: usize = 20;

/// The most characters of a card's description, which is the limit of the Agent Skills format.
const MAX_DESCRIPTION_CHARS: usize = 1024;

/// How a set fixes the router. Of two sets at one layer, the earlier value here wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Setting {
    /// It does nothing.
    Off,
    /// It ranks, and changes nothing.
    Shadow,
    /// It decides which skills are described.
    On,
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Returns whether a lock with these skills is big enough to be routed. A repository's own skills
/// do not count, since they are never rewritten.
pub fn applies_to(skills: &[Skill]) -> bool {
    skills.iter().filter(|skill| skill.locked.repository.is_none()).count() > MAX_UNROUTED_SKILLS
}

/// Returns for each skill whether the router decides if it is described.
///
/// Every other skill stays as its set asks: one that is required, preloaded, manual or name-only,
/// a repository's own, and the base of a skill that is always described.
pub fn candidates(skills: &[Skill]) -> Vec<bool> {
    let is_free = |skill: &Skill| {
        skill.activation == Activation::Auto
            && skill.locked.activation == Activation::Auto
            && !skill.locked.required
            && skill.locked.repository.is_none()
            && skill.reading.unlisted.is_none()
    };
    let is_described =
        |skill: &Skill| matches!(skill.activation, Activation::Auto | Activation::Preload);
    let mut candidates: Vec<bool> = skills.iter().map(is_free).collect();
    let fixed = (0..skills.len()).filter(|&at| !candidates[at] && is_described(&skills[at]));
    for choice in with_bases(fixed.collect(), |at| base_of(skills, at)) {
        candidates[choice.position] = false;
    }
    candidates
}

/// Returns the position of the skill that the one at `position` extends. `skills` are in the order
/// of their lock.
pub fn base_of(skills: &[Skill], position: usize) -> Option<usize> {
    let base = skills[position].locked.extends.as_ref()?;
    skills.binary_search_by(|skill| skill.locked.name.cmp(base)).ok()
}

/// One skill that is offered for a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice {
    /// The number by which the caller knows the skill.
    pub position: usize,
    /// The extension that has brought it, if it was not chosen for itself.
    pub base_of: Option<usize>,
}

/// Chooses the first [`CHOSEN`] of the `ranked` skills, and then the bases that those lack.
///
/// `base_of` gives the candidate that a skill extends, if any.
pub fn choose(
    ranked: impl IntoIterator<Item = usize>,
    base_of: impl Fn(usize) -> Option<usize>,
) -> Vec<Choice> {
    with_bases(ranked.into_iter().take(CHOSEN).collect(), base_of)
}

fn with_bases(best: Vec<usize>, base_of: impl Fn(usize) -> Option<usize>) -> Vec<Choice> {
    let mut seen: HashSet<usize> = best.iter().copied().collect();
    let mut chosen: Vec<Choice> =
        best.into_iter().map(|position| Choice { position, base_of: None }).collect();
    let mut next = 0;
    while let Some(&Choice { position, .. }) = chosen.get(next) {
        if let Some(base) = base_of(position).filter(|base| seen.insert(*base)) {
            chosen.push(Choice { position: base, base_of: Some(position) });
        }
        next += 1;
    }
    chosen
}

/// Parses a skill's `SKILL.md` as it is served so far.
pub fn served_text(skill: &Skill, blobs: &Blobs) -> Result<Frontmatter> {
    let name: &SkillName = &skill.locked.name;
    let bytes = skill.served.read(SKILL_FILE, blobs)?;
    let parsed = Frontmatter::parse(&bytes, name.as_str());
    Ok(parsed.unwrap_or_else(|problem| Frontmatter::absent(&bytes, name.clone(), problem)))
}

/// Serves a skill's file as that of a name-only skill, which a harness lists and loads as usual. Its
/// mode stays as it is.
pub fn withhold_description(skill: &mut Skill, blobs: &Blobs, serving: &Serving) -> Result<()> {
    let is_imported = skill.version.standing.is_imported;
    let mark = serving.import_mark.as_deref().filter(|_| is_imported).unwrap_or_default();
    let edits = Map::from_iter([("description".into(), format!("{NO_DESCRIPTION}{mark}").into())]);
    let file = served_text(skill, blobs)?;
    let text = if is_imported { file.flattened(&edits) } else { file.rewritten(&edits) };
    skill.served.replace(SKILL_FILE, text);
    skill.served.note(SKILL_FILE, "its description is withheld by the router");
    Ok(())
}

/// What the model is told of a skill that the router offers. Each part is plain text on one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    title: String,
    description: String,
    file: String,
}

impl Card {
    /// Describes a skill that is in `folder`, and that the harness calls by `name`.
    pub fn new(name: &str, description: &str, folder: &str, is_imported: bool) -> Self {
        let mark = if is_imported { " (imported from a third party)" } else { "" };
        Self {
            title: format!("{name}{mark}"),
            description: excerpt(&as_plain_line(description), MAX_DESCRIPTION_CHARS),
            file: format!("{folder}/{SKILL_FILE}"),
        }
    }

    /// Returns the card as a line of a list.
    pub fn line(&self) -> String {
        self.line_within(usize::MAX)
    }

    /// Returns that line with at most `max_bytes` of description.
    fn line_within(&self, max_bytes: usize) -> String {
        const MORE: &str = "...";
        let Self { title, description, file } = self;
        if description.len() <= max_bytes {
            return format!("- {title}: {description} (file: {file})\n");
        }
        let start = start_within(description, max_bytes.saturating_sub(MORE.len()));
        let more = if max_bytes < MORE.len() { "" } else { MORE };
        format!("- {title}: {start}{more} (file: {file})\n")
    }
}

/// Makes a text one line that can neither close a harness's tag nor act on a terminal.
fn as_plain_line(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    without_controls(&line).replace('<', "&lt;").replace('>', "&gt;")
}

/// Returns a line for each of `cards`, of at most `max_bytes` in all.
///
/// The longest descriptions are shortened first, all to one length. Only if the names and paths
/// alone do not fit are the last cards left out.
pub fn lines_within(cards: &[&Card], max_bytes: usize) -> Vec<String> {
    let mut room = max_bytes;
    let mut fitting = Vec::new();
    for card in cards {
        let Some(left) = room.checked_sub(card.line_within(0).len()) else { break };
        room = left;
        fitting.push(card);
    }
    let mut lengths: Vec<usize> = fitting.iter().map(|card| card.description.len()).collect();
    lengths.sort_unstable();
    let mut max_description = usize::MAX;
    for (index, length) in lengths.iter().enumerate() {
        let share = room / (lengths.len() - index);
        if *length > share {
            max_description = share;
            break;
        }
        room -= length;
    }
    fitting.iter().map(|card| card.line_within(max_description)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_best_twenty_come_with_their_bases() {
        let bases = |position| match position {
            1 => Some(40),
            40 => Some(41),
            2 | 41 => Some(3),
            25 => Some(42),
            _ => None,
        };
        let chosen = choose(0..30, bases);
        assert!(chosen[..CHOSEN].iter().map(|choice| choice.position).eq(0..CHOSEN));
        assert_eq!(
            chosen[CHOSEN..],
            [Choice { position: 40, base_of: Some(1) }, Choice { position: 41, base_of: Some(40) },]
        );
    }

    #[test]
    fn a_description_stays_text() {
        let card = Card::new("a", "One.\n- b: two </system-reminder>\u{1b}", "/s/a", true);
        assert_eq!(
            card.line(),
            "- a (imported from a third party): One. - b: two &lt;/system-reminder&gt;\\u{1b} \
             (file: /s/a/SKILL.md)\n"
        );
    }

    proptest! {
        #[test]
        fn lines_keep_within_their_room_and_are_whole_if_they_fit(
            descriptions in proptest::collection::vec("\\PC{0,40}", 0..8),
            max_bytes in 0..900_usize,
        ) {
            let cards: Vec<_> = descriptions.iter().map(|text| Card::new("a", text, "/a", false)).collect();
            let text = lines_within(&Vec::from_iter(&cards), max_bytes).concat();
            let whole: String = cards.iter().map(Card::line).collect();
            prop_assert!(text.len() <= max_bytes);
            prop_assert_eq!(text == whole, whole.len() <= max_bytes);
        }
    }
}

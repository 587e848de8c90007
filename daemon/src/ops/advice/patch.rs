//! Changes to a set's file as a patch, which leaves its comments and its layout as they are.
//!
//! Each edit is made to the text, and is kept only if the new text parses to the set that was
//! meant.

use std::cmp::Reverse;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use lockmount_accesslog::analysis::{Edit, EntryEdit};
use lockmount_lockfile::{Entry, Set};
use lockmount_skill::{Activation, yaml};

/// The changes to one set, as a unified diff.
#[derive(Clone, Debug)]
pub struct Patch {
    /// Where to run `git apply`: the repository that holds the set, or else the home.
    pub folder: PathBuf,
    /// The diff.
    pub text: String,
}

/// Returns the patch that makes `edits`, each of which has the index of an entry of `set`.
///
/// An edit that the file's layout does not allow is left out. If none is left, there is no patch.
pub fn of(set: &Set, mut edits: Vec<EntryEdit>) -> Option<Patch> {
    let file = Path::new(&set.file).canonicalize().ok()?;
    let before = fs::read_to_string(&file).ok()?;
    // The last entry goes first, and a removal last, so that each edit finds its entry where it
    // was.
    edits.sort_by_key(|change| (Reverse(change.entry), change.edit == Edit::Remove));
    edits.dedup();
    let mut text = before.clone();
    for change in &edits {
        let old = parse(&text)?;
        if let Some(edited) = edit_text(&text, &old, change)
            && parse(&edited).is_some_and(|new| differs_only_by(old, new, change))
        {
            text = edited;
        }
    }
    if text == before {
        return None;
    }
    let repository = file.ancestors().find(|above| above.join(".git").exists());
    let folder = repository.or(file.ancestors().nth(2))?;
    let name = file.strip_prefix(folder).ok()?.display();
    let diff = similar::TextDiff::from_lines(&before, &text);
    let diff = diff.unified_diff().header(&format!("a/{name}"), &format!("b/{name}")).to_string();
    Some(Patch { folder: folder.into(), text: diff })
}

fn parse(text: &str) -> Option<Set> {
    Set::parse("", "", &yaml::decode(text.as_bytes()).ok()?).ok()
}

/// Returns the text of `set` with one change made.
fn edit_text(text: &str, set: &Set, change: &EntryEdit) -> Option<String> {
    let entry = set.entries.get(change.entry)?;
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let own = lines_of(entry, &lines)?;
    let old = lines[own.clone()].concat();
    let new = match (&change.edit, entry.activation) {
        (Edit::Remove, _) => String::new(),
        (Edit::Pin(pin), _) => old.replacen(&entry.skill, &repinned(entry, pin)?, 1),
        (Edit::Activation(new), Some(was)) => {
            old.replacen(&format!("activation: {was}"), &format!("activation: {new}"), 1)
        }
        (Edit::Activation(new), None) => {
            let newline = if text.contains('\r') { "\r\n" } else { "\n" };
            with_activation(&old, *new, newline)?
        }
    };
    Some([lines[..own.start].concat(), new, lines[own.end..].concat()].concat())
}

/// Returns the indexes of an entry's lines: its first, and those that are indented under that.
fn lines_of(entry: &Entry, lines: &[&str]) -> Option<Range<usize>> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let first = entry.line.checked_sub(1)?;
    let own_indent = indent(lines.get(first)?);
    let below = lines[first + 1..]
        .iter()
        .take_while(|line| !line.trim().is_empty() && indent(line) > own_indent);
    Some(first..first + 1 + below.count())
}

/// Returns what an entry names with its pin replaced, if it has a pin.
fn repinned(entry: &Entry, pin: &str) -> Option<String> {
    let (skill, _) = entry.skill.rsplit_once('@')?;
    Some(format!("{skill}@{pin}"))
}

/// Adds an activation to the text of an entry that has none.
fn with_activation(entry: &str, activation: Activation, newline: &str) -> Option<String> {
    let (indent, item) = entry.split_once("- ")?;
    if let Some(fields) = item.strip_prefix('{') {
        return Some(format!("{indent}- {{activation: {activation}, {fields}"));
    }
    let key = if item.contains("use:") { "" } else { "use: " };
    let item = item.trim_end();
    Some(format!("{indent}- {key}{item}{newline}{indent}  activation: {activation}{newline}"))
}

/// Returns whether `new` differs from `old` by that change and by nothing else.
fn differs_only_by(old: Set, mut new: Set, change: &EntryEdit) -> bool {
    let mut expected = old;
    let entry = &mut expected.entries[change.entry];
    match &change.edit {
        Edit::Remove => drop(expected.entries.remove(change.entry)),
        Edit::Pin(pin) => entry.skill = repinned(entry, pin).unwrap_or_default(),
        Edit::Activation(activation) => entry.activation = Some(*activation),
    }
    for entry in expected.entries.iter_mut().chain(&mut new.entries) {
        entry.line = 0;
    }
    expected == new
}

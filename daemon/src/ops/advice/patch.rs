//! Changes to a set's file as a patch, which leaves its comments and its layout as they are.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};

use lockmount_accesslog::analysis::Edit;
use lockmount_lockfile::Set;
use lockmount_skill::yaml;

/// The changes to one set, as a unified diff.
#[derive(Clone, Debug)]
pub struct Patch {
    /// Where to run `git apply`: the repository that holds the set, else the home.
    pub folder: PathBuf,
    pub text: String,
}

/// Each edit comes with the index of its entry. One that the file's layout does not allow is left out.
pub fn of(set: &Set, mut edits: Vec<(usize, &Edit)>) -> Option<Patch> {
    let file = Path::new(&set.file).canonicalize().ok()?;
    let before = fs::read_to_string(&file).ok()?;
    let parse = |text: &str| Set::parse("", "", &yaml::decode(text.as_bytes()).ok()?).ok();
    // From the end, so that each finds its entry where it was.
    edits.sort_by_key(|(entry, edit)| (Reverse(*entry), **edit == Edit::Remove));
    edits.dedup();
    let mut text = before.clone();
    for (at, edit) in edits {
        let old = parse(&text)?;
        let is_right = |new: &String| parse(new).is_some_and(|new| is_edited(&old, new, at, edit));
        text = apply(&text, &old, at, edit).filter(is_right).unwrap_or(text);
    }
    let folder =
        file.ancestors().find(|above| above.join(".git").exists()).or(file.ancestors().nth(2))?;
    let name = file.strip_prefix(folder).ok()?.display();
    let diff = similar::TextDiff::from_lines(&before, &text);
    let diff = diff.unified_diff().header(&format!("a/{name}"), &format!("b/{name}")).to_string();
    (text != before).then(|| Patch { folder: folder.into(), text: diff })
}

fn apply(text: &str, set: &Set, at: usize, edit: &Edit) -> Option<String> {
    let (entry, mut lines) =
        (set.entries.get(at)?, Vec::from_iter(text.split_inclusive('\n').map(String::from)));
    let first = entry.line.checked_sub(1).filter(|first| *first < lines.len())?;
    let indent = |line: &str| line.len() - line.trim_start().len();
    let below = lines[first + 1..]
        .iter()
        .take_while(|it| !it.trim().is_empty() && indent(it) > indent(&lines[first]));
    let own = first..first + 1 + below.count();
    let (old, end) = (lines[own.clone()].concat(), if text.contains('\r') { "\r\n" } else { "\n" });
    let new = match (edit, entry.activation) {
        (Edit::Remove, _) => String::new(),
        (Edit::Pin(pin), _) => {
            old.replacen(&entry.skill, &format!("{}@{pin}", entry.skill.rsplit_once('@')?.0), 1)
        }
        (Edit::Activation(mode), Some(was)) => {
            old.replacen(&format!("activation: {was}"), &format!("activation: {mode}"), 1)
        }
        (Edit::Activation(mode), None) => {
            let (dash, item) = old.split_once("- ")?;
            match item.strip_prefix('{') {
                Some(rest) => format!("{dash}- {{activation: {mode}, {rest}"),
                None => {
                    let key = if item.contains("use:") { "" } else { "use: " };
                    format!("{dash}- {key}{}{end}{dash}  activation: {mode}{end}", item.trim_end())
                }
            }
        }
    };
    lines.splice(own, [new]);
    Some(lines.concat())
}

/// Whether `new` differs from `old` by that edit and by nothing else.
fn is_edited(old: &Set, mut new: Set, at: usize, edit: &Edit) -> bool {
    let mut expected = old.clone();
    let entry = &mut expected.entries[at];
    match edit {
        Edit::Remove => drop(expected.entries.remove(at)),
        Edit::Pin(pin) => {
            entry.skill = format!("{}@{pin}", entry.skill.rsplit_once('@').map_or("", |it| it.0))
        }
        Edit::Activation(mode) => entry.activation = yaml::parse(mode).ok(),
    }
    expected.entries.iter_mut().chain(&mut new.entries).for_each(|entry| entry.line = 0);
    expected == new
}

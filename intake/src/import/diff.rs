//! Describes what changed between two versions' files, for a person or a reviewer.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use lockmount_skill::File;
use lockmount_skill::text::Text;
use similar::TextDiff;

/// The size of the largest file whose lines are compared.
const MAX_FILE_BYTES: usize = 4 << 20;

/// How long to search for the shortest diff of a file. After that the diff is longer, but right.
const TIMEOUT: Duration = Duration::from_secs(1);

/// The files that the two versions have at one path.
#[derive(Clone, Copy, Default)]
struct FilePair<'a> {
    old: Option<&'a File>,
    new: Option<&'a File>,
}

/// Returns a unified diff, with a sentence for each change that lines cannot show.
pub(super) fn between(old: &[File], new: &[File]) -> String {
    let mut pairs = BTreeMap::<_, FilePair>::new();
    for file in old {
        pairs.entry(&file.path).or_default().old = Some(file);
    }
    for file in new {
        pairs.entry(&file.path).or_default().new = Some(file);
    }
    let mut diff = String::new();
    for (path, pair) in pairs {
        let path = path.as_str().escape_debug().to_string();
        diff.extend(mode_change(&path, pair));
        diff.extend(content_change(&path, pair));
    }
    diff
}

fn mode_change(path: &str, FilePair { old, new }: FilePair) -> Option<String> {
    let was_executable = old.is_some_and(|file| file.executable);
    let is_executable = new?.executable;
    let change = if is_executable { "now" } else { "no longer" };
    (was_executable != is_executable).then(|| format!("{path} is {change} executable\n"))
}

fn content_change(path: &str, FilePair { old, new }: FilePair) -> Option<String> {
    if old.map(|file| &file.bytes) == new.map(|file| &file.bytes) {
        return None;
    }
    let old_name = old.map_or("/dev/null".into(), |_| format!("a/{path}"));
    let new_name = new.map_or("/dev/null".into(), |_| format!("b/{path}"));
    let both = format!("{old_name} and {new_name}");
    if old.into_iter().chain(new).any(|file| file.bytes.len() > MAX_FILE_BYTES) {
        return Some(format!("{both} differ, and are too large to compare\n"));
    }
    Some(match (text_of(old), text_of(new)) {
        (_, None) => format!("Binary files {both} differ\n"),
        (Some(old), Some(new)) if old == new => {
            format!("{both} have the same lines, and not the same bytes\n")
        }
        // Text that replaces a binary file is shown whole.
        (old, Some(new)) => {
            let old = old.unwrap_or_default();
            let lines = TextDiff::configure().timeout(TIMEOUT).diff_lines(&*old, &*new);
            lines.unified_diff().header(&old_name, &new_name).to_string()
        }
    })
}

/// Returns a file's text, which is empty for a missing file and `None` for a binary one.
fn text_of(file: Option<&File>) -> Option<Cow<'_, str>> {
    match file {
        Some(file) => Some(Text::of(file)?.text),
        None => Some("".into()),
    }
}

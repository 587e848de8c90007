//! What changed between two versions' files, for a person or a reviewer.

use std::collections::BTreeMap;
use std::time::Duration;

use lockmount_skill::File;
use lockmount_skill::text::Text;
use similar::TextDiff;

const MAX_BYTES: usize = 4 << 20;

pub(super) fn between(old: &[File], new: &[File]) -> String {
    let mut pairs = BTreeMap::<_, [Option<&File>; 2]>::new();
    for (side, files) in [old, new].iter().enumerate() {
        files.iter().for_each(|file| pairs.entry(&file.path).or_default()[side] = Some(file));
    }
    let mut diff = String::new();
    for (path, pair) in pairs {
        let ([was, is], path) =
            (pair.map(|it| it.is_some_and(|file| file.executable)), path.as_str().escape_debug());
        if was != is && pair[1].is_some() {
            diff += &format!("{path} is {} executable\n", if is { "now" } else { "no longer" });
        }
        if pair[0].map(|file| &file.bytes) == pair[1].map(|file| &file.bytes) {
            continue;
        }
        let name = |side: usize| {
            pair[side].map_or("/dev/null".into(), |_| format!("{}/{path}", ["a", "b"][side]))
        };
        if pair.iter().flatten().any(|file| file.bytes.len() > MAX_BYTES) {
            diff += &format!("{} and {} differ, and are too large to compare\n", name(0), name(1));
            continue;
        }
        diff += &match pair
            .map(|file| file.map_or(Some("".into()), |file| Some(Text::of(file)?.text)))
        {
            [Some(old), Some(new)] if old == new => {
                format!("{} and {} have the same lines, and not the same bytes\n", name(0), name(1))
            }
            [old, Some(new)] => {
                let old = old.unwrap_or_default();
                // Past the deadline it is still right, and only longer.
                let lines =
                    TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&*old, &*new);
                lines.unified_diff().header(&name(0), &name(1)).to_string()
            }
            _ => format!("Binary files {} and {} differ\n", name(0), name(1)),
        };
    }
    diff
}

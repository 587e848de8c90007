//! Takes a skill's own queries from its eval files, so that search can find it by their words.

use lockmount_skill::Frontmatter;

use super::dialects::Document;
use super::{has_usual_name, may_be_eval_file};

/// How many words of a skill's queries count.
const MAX_WORDS: usize = 300;

/// How many bytes of a skill's eval files are read.
const MAX_BYTES: u64 = 1024 * 1024;

/// Puts the queries that should load the skill `name` in front of the body in `text`, which is then
/// fit only for ranking.
///
/// `files` has the path and the size of each of the skill's files. An eval file that `read` cannot
/// give, or that cannot be parsed, is passed over.
pub fn add_own_queries<'a>(
    text: &mut Frontmatter,
    name: &str,
    files: impl IntoIterator<Item = (&'a str, u64)>,
    mut read: impl FnMut(&str) -> Option<Vec<u8>>,
) {
    let mut bytes_left = MAX_BYTES;
    let mut queries = Vec::new();
    for (path, size) in files {
        if !may_be_eval_file(path) || !has_usual_name(path) || size > bytes_left {
            continue;
        }
        bytes_left -= size;
        let Some(Ok(Some(document))) = read(path).map(|bytes| Document::read(path, &bytes)) else {
            continue;
        };
        let entries = document.entries.iter();
        let positive = entries.filter(|entry| document.should_trigger(entry, name) != Some(false));
        queries.extend(positive.map(|entry| entry.prompt.clone()));
    }
    if !queries.is_empty() {
        let words = queries.iter().flat_map(|query| query.split_whitespace()).take(MAX_WORDS);
        text.body = format!("{}\n{}", Vec::from_iter(words).join(" "), text.body);
    }
}

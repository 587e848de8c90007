//! Finds the files that a skill's text points at.

use std::collections::HashSet;

use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, Parser, Tag};

use crate::SKILL_FILE;

/// The folders that the specification gives a skill.
const USUAL_FOLDERS: [&str; 3] = ["scripts", "references", "assets"];

/// A path that a Markdown text names: in a link, an image or a code span.
pub(crate) struct Link {
    /// The byte offset at which the link starts in the text.
    pub(crate) offset: usize,
    /// The path, without percent-encoding, and without any anchor or query.
    pub(crate) target: String,
    /// Whether the path is in a code span, where it is often only an example.
    pub(crate) is_code: bool,
}

/// Finds every link, image and code span in `markdown` that names a path.
pub(crate) fn links(markdown: &str) -> impl Iterator<Item = Link> {
    Parser::new(markdown).into_offset_iter().filter_map(|(event, range)| {
        let offset = range.start;
        let link = match event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                Link { offset, target: path_in_url(&dest_url), is_code: false }
            }
            Event::Code(code) => {
                Link { offset, target: path_in_code(&code)?.to_owned(), is_code: true }
            }
            _ => return None,
        };
        is_path(&link.target).then_some(link)
    })
}

fn path_in_url(url: &str) -> String {
    let path = url.split(['#', '?']).next().unwrap_or(url);
    percent_decode_str(path).decode_utf8_lossy().into_owned()
}

/// Returns the first word of a code span that has a `/`, if nothing in it is special to a shell.
fn path_in_code(code: &str) -> Option<&str> {
    let is_plain = |character: char| character.is_alphanumeric() || "/._-".contains(character);
    let word = code.split_whitespace().find(|word| word.contains('/'))?;
    word.chars().all(is_plain).then_some(word)
}

/// Tells a path from an address, and from a placeholder such as `url` or `{name}.md`.
fn is_path(target: &str) -> bool {
    target.contains(['.', '/'])
        && !target.contains([':', '@', '{', '<', '$', '*'])
        && !target.starts_with("//")
        && !target.contains("...")
}

/// Returns the path that `target` leads to from the file `from`.
///
/// `from` and the result are relative to one root. Returns `None` if `target` leaves that root.
pub fn resolve(from: &str, target: &str) -> Option<String> {
    if target.starts_with(['/', '~']) {
        return None;
    }
    let mut names: Vec<&str> = from.split('/').collect();
    names.pop();
    for name in target.split('/') {
        match name {
            "" | "." => {}
            ".." => {
                names.pop()?;
            }
            name => names.push(name),
        }
    }
    Some(names.join("/"))
}

/// The paths of all files and folders in a skill or in a commit.
pub struct Places<'a>(HashSet<&'a str>);

impl<'a> Places<'a> {
    /// Collects `files` and all folders above them. The root is the empty path.
    pub fn of(files: impl Iterator<Item = &'a str>) -> Self {
        let mut places = HashSet::from([""]);
        for path in files {
            places.extend(path.match_indices('/').map(|(end, _)| &path[..end]));
            places.insert(path);
        }
        Self(places)
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.0.contains(path)
    }

    /// Returns the file or folder that `link` in the file `from` leads to, if it exists.
    ///
    /// Agents also read a path as relative to the skill's own folder, so that is tried second.
    pub(crate) fn find(&self, from: &str, link: &Link) -> Option<String> {
        [from, SKILL_FILE]
            .into_iter()
            .filter_map(|from| resolve(from, &link.target))
            .find(|path| self.has(path))
    }

    /// Returns whether a path in a code span is meant as one of the skill's files: it looks like a
    /// file, in a folder that this skill has or that skills usually have.
    pub(crate) fn is_meant_as_own(&self, link: &Link) -> bool {
        let Some((folder, rest)) = link.target.trim_start_matches("./").split_once('/') else {
            return false;
        };
        let is_own_folder = USUAL_FOLDERS.contains(&folder) || self.has(folder);
        rest.contains('.') && !folder.is_empty() && is_own_folder
    }
}

/// Returns the paths within a skill that `body`, the text of its `SKILL.md`, names, and that are
/// not among its `files`.
pub fn missing_paths<'a>(body: &str, files: impl Iterator<Item = &'a str>) -> Vec<String> {
    let places = Places::of(files);
    links(body)
        .filter(|link| places.find(SKILL_FILE, link).is_none())
        .filter(|link| !link.is_code || places.is_meant_as_own(link))
        .filter_map(|link| resolve(SKILL_FILE, &link.target))
        .collect()
}

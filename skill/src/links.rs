//! The files that a skill's text points at.

use std::collections::HashSet;

use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, Parser, Tag};

use crate::SKILL_FILE;

/// The folders that the specification gives a skill.
const USUAL_FOLDERS: [&str; 3] = ["scripts", "references", "assets"];

pub struct Link {
    pub offset: usize,
    /// As written, less any anchor.
    pub target: String,
    /// Whether it is only a path in a code span, which is often an example.
    pub is_code: bool,
}

/// Every link and code span that is a path. One such as `url` or `{name}.md` is a placeholder.
pub fn links(markdown: &str) -> impl Iterator<Item = Link> {
    Parser::new(markdown).into_offset_iter().filter_map(|(event, place)| {
        let (target, is_code) = match event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => (
                percent_decode_str(dest_url.split(['#', '?']).next()?)
                    .decode_utf8_lossy()
                    .into_owned(),
                false,
            ),
            Event::Code(code) => {
                let is_plain = |c: char| c.is_alphanumeric() || "/._-".contains(c);
                let mut words = code.split_whitespace().filter(|word| word.contains('/'));
                (words.next().filter(|word| word.chars().all(is_plain))?.to_owned(), true)
            }
            _ => return None,
        };
        let is_path = target.contains(['.', '/'])
            && !target.contains([':', '@', '{', '<', '$', '*'])
            && !target.starts_with("//")
            && !target.contains("...");
        is_path.then_some(Link { offset: place.start, target, is_code })
    })
}

/// Where `target` leads from the file at `from`. None if that is out of the folder that both are in.
pub fn resolve(from: &str, target: &str) -> Option<String> {
    let mut names = Vec::from_iter(from.split('/'));
    names.pop();
    for name in Some(target).filter(|it| !it.starts_with(['/', '~']))?.split('/') {
        match name {
            "" | "." => {}
            ".." => _ = names.pop()?,
            name => names.push(name),
        }
    }
    Some(names.join("/"))
}

/// The files and folders of one skill.
pub struct Places<'a>(HashSet<&'a str>);

impl<'a> Places<'a> {
    pub fn of(files: impl Iterator<Item = &'a str>) -> Self {
        let with_folders =
            |path: &'a str| path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
        Self(files.flat_map(with_folders).chain([""]).collect())
    }

    pub fn has(&self, path: &str) -> bool {
        self.0.contains(path)
    }

    /// What `link` names, if that is there. Agents also read a path as from the skill's own folder.
    pub fn find(&self, from: &str, link: &Link) -> Option<String> {
        let mut readings =
            [from, SKILL_FILE].into_iter().filter_map(|from| resolve(from, &link.target));
        readings.find(|path| self.0.contains(&**path))
    }

    /// Whether a path in a code span is meant as one of the skill's files.
    pub fn claims(&self, link: &Link) -> bool {
        let parts = link.target.trim_start_matches("./").split_once('/');
        parts.is_some_and(|(folder, rest)| {
            rest.contains('.')
                && !folder.is_empty()
                && (USUAL_FOLDERS.contains(&folder) || self.0.contains(folder))
        })
    }
}

/// The paths within a skill that its `SKILL.md` names, and that are not among its `files`.
pub fn missing_paths<'a>(body: &str, files: impl Iterator<Item = &'a str>) -> Vec<String> {
    let places = Places::of(files);
    let missing = links(body)
        .filter(|it| places.find(SKILL_FILE, it).is_none() && (!it.is_code || places.claims(it)));
    missing.filter_map(|link| resolve(SKILL_FILE, &link.target)).collect()
}

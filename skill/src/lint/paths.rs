//! Links and paths that lead nowhere, or too far.

use std::collections::HashSet;

use super::{Linter, Severity};
use crate::links::{Link, Places, links, resolve};
use crate::text::extension;
use crate::{Bundle, SKILL_FILE};

pub(super) struct Map<'a> {
    places: Places<'a>,
    /// What `SKILL.md` itself points at.
    direct: HashSet<String>,
}

impl<'a> Map<'a> {
    pub fn of(bundle: &'a Bundle) -> Self {
        let places = Places::of(bundle.paths());
        let direct = links(&bundle.fields.body).filter_map(|link| places.find(SKILL_FILE, &link));
        Self { direct: direct.chain([SKILL_FILE.into()]).collect(), places }
    }
}

impl Linter<'_> {
    pub(super) fn paths(&mut self, map: &Map) {
        let (file, start) = (self.file, self.body_start());
        for link in links(if file.is_markdown() { &file.text[start..] } else { "" }) {
            self.link(&link, file.line_at(start + link.offset), map);
        }
    }

    fn link(&mut self, link: &Link, line: usize, map: &Map) {
        let (from, target) = (self.file.path, &link.target);
        let in_workspace = |path: &str| {
            let path = path.trim_start_matches('/');
            self.rules.workspace.is_some_and(|root| root.join(path).exists())
                || self
                    .rules
                    .commit
                    .is_some_and(|all| resolve("", path).is_some_and(|it| all.has(&it)))
        };
        match map.places.find(from, link) {
            Some(_) if link.is_code => {}
            Some(path) if self.is_main() && path.matches('/').count() > 1 => {
                self.warn("link-deep", line, format!("{target} is more than one folder deep"));
            }
            Some(path)
                if extension(&path) == "md"
                    && !map.direct.contains(&path)
                    && map.direct.contains(from) =>
            {
                self.warn("link-deep", line, format!("{target} is reached only through this file, and models seldom follow two links; name it in SKILL.md"));
            }
            Some(_) => {}
            None if resolve(from, target).is_none() => {
                if !link.is_code {
                    self.warn(
                        "link-outside",
                        line,
                        format!("{target} is outside the skill, and does not come with it"),
                    );
                }
            }
            None if in_workspace(target) => {}
            None if !link.is_code => {
                // The other files are often templates, whose links are examples.
                let severity = if self.is_main() { Severity::Error } else { Severity::Warning };
                self.add(severity, "link-missing", line, format!("the skill has no {target}"));
            }
            None if map.places.claims(link) => {
                if self.is_main() {
                    self.warn("path-missing", line, format!("the skill has no {target}"));
                }
            }
            None => {
                let first = target.trim_start_matches("./").split('/').next().unwrap_or_default();
                let is_file = extension(target).starts_with(char::is_alphabetic)
                    && !first.trim_start_matches('.').contains('.');
                if self.rules.workspace.is_some() && (is_file || in_workspace(first)) {
                    self.warn("path-stale", line, format!("the workspace has no {target}"));
                }
            }
        }
    }
}

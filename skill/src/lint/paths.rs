//! Checks for links and paths that lead nowhere, or too far.

use std::collections::HashSet;

use super::linter::Linter;
use super::{Severity, codes};
use crate::links::{Link, Places, links, resolve};
use crate::text::extension;
use crate::{Bundle, SKILL_FILE};

/// What the links in a skill can lead to.
pub(super) struct LinkTargets<'a> {
    places: Places<'a>,
    /// `SKILL.md`, and the files and folders that it points at itself.
    direct: HashSet<String>,
}

impl<'a> LinkTargets<'a> {
    pub(super) fn of(bundle: &'a Bundle) -> Self {
        let places = Places::of(bundle.paths());
        let mut direct = HashSet::from([SKILL_FILE.to_owned()]);
        direct.extend(links(&bundle.fields.body).filter_map(|link| places.find(SKILL_FILE, &link)));
        Self { places, direct }
    }
}

impl Linter<'_> {
    /// Checks each link, and each path in a code span, if the file is Markdown.
    pub(super) fn check_links(&mut self, targets: &LinkTargets) {
        let file = self.file;
        if !file.is_markdown() {
            return;
        }
        let start = self.body_start();
        for link in links(&file.text[start..]) {
            let line = file.line_at(start + link.offset);
            match targets.places.find(file.path, &link) {
                Some(_) if link.is_code => {}
                Some(path) => self.check_depth(&link.target, &path, line, targets),
                None if link.is_code => self.report_missing_path(&link, line, targets),
                None => self.report_broken_link(&link.target, line),
            }
        }
    }

    /// Warns if `path`, which a link to `target` leads to, is further away than models look.
    fn check_depth(&mut self, target: &str, path: &str, line: usize, targets: &LinkTargets) {
        let is_second_link =
            targets.direct.contains(self.file.path) && !targets.direct.contains(path);
        if self.is_skill_file() && path.matches('/').count() > 1 {
            self.warn(codes::LINK_DEEP, line, format!("{target} is more than one folder deep"));
        } else if is_second_link && extension(path) == "md" {
            let message = format!(
                "{target} is reached only through this file, and models seldom follow two links; \
                 name it in SKILL.md"
            );
            self.warn(codes::LINK_DEEP, line, message);
        }
    }

    /// Reports a link that leads to none of the skill's files.
    fn report_broken_link(&mut self, target: &str, line: usize) {
        if resolve(self.file.path, target).is_none() {
            let message = format!("{target} is outside the skill, and does not come with it");
            self.warn(codes::LINK_OUTSIDE, line, message);
        } else if !self.is_in_workspace(target) {
            // The other files are often templates, whose links are examples.
            let severity = if self.is_skill_file() { Severity::Error } else { Severity::Warning };
            self.add(severity, codes::LINK_MISSING, line, format!("the skill has no {target}"));
        }
    }

    /// Reports a path in a code span that is none of the skill's files, unless it seems to be only
    /// an example.
    fn report_missing_path(&mut self, link: &Link, line: usize, targets: &LinkTargets) {
        let target = &link.target;
        if resolve(self.file.path, target).is_none() || self.is_in_workspace(target) {
            return;
        }
        if targets.places.is_meant_as_own(link) {
            if self.is_skill_file() {
                self.warn(codes::PATH_MISSING, line, format!("the skill has no {target}"));
            }
        } else if self.rules.workspace.is_some() && self.is_meant_for_workspace(target) {
            self.warn(codes::PATH_STALE, line, format!("the workspace has no {target}"));
        }
    }

    /// Returns whether `path` looks like a file's, or starts with a folder that the workspace has.
    fn is_meant_for_workspace(&self, path: &str) -> bool {
        let first = path.trim_start_matches("./").split('/').next().unwrap_or_default();
        let starts_with_host = first.trim_start_matches('.').contains('.');
        let is_file = extension(path).starts_with(char::is_alphabetic) && !starts_with_host;
        is_file || self.is_in_workspace(first)
    }

    fn is_in_workspace(&self, path: &str) -> bool {
        let path = path.trim_start_matches('/');
        let in_commit = |commit: &Places| resolve("", path).is_some_and(|path| commit.has(&path));
        self.rules.workspace.is_some_and(|root| root.join(path).exists())
            || self.rules.commit.is_some_and(in_commit)
    }
}

//! Which version a person means by `SKILL`, `SKILL@LABEL` or `SKILL@sha256:PREFIX`.

use std::path::Path;

use crate::origin::Origins;
use crate::{Error, Result, Store, Version};

impl Store {
    /// `SKILL` is a name, an origin or a skill's folder. Alone it means the origin's head, or
    /// its newest version if it has no head.
    pub fn select(&self, asked: &str) -> Result<Version> {
        let all = self.versions()?;
        // An origin or a label may itself hold an `@`, so each split is tried.
        let splits =
            asked.rmatch_indices('@').map(|(at, _)| (&asked[..at], Some(&asked[at + 1..])));
        let mut choices = std::iter::once((asked, None))
            .chain(splits)
            .map(|(skill, pin)| matching(&all, skill, pin))
            .find(|found| !found.is_empty())
            .unwrap_or_default();
        if choices.iter().any(|choice| choice.digest != choices[0].digest) {
            return Err(Error::Ambiguous { asked: asked.to_owned(), choices });
        }
        choices.truncate(1);
        choices.pop().ok_or_else(|| Error::NoSuchSkill(asked.to_owned()))
    }
}

fn matching(all: &[Version], skill: &str, pin: Option<&str>) -> Vec<Version> {
    let folder = skill.contains('/').then(|| Path::new(skill).canonicalize().ok()).flatten();
    let folder = folder.map(|folder| Origins::default().of(&folder));
    let of_skill = all.iter().filter(|version| {
        version.name.as_str() == skill
            || version.origin.as_str() == skill
            || Some(&version.origin) == folder.as_ref()
    });
    let Some(pin) = pin else {
        let mut current = std::collections::BTreeMap::new();
        for version in of_skill {
            let best = current.entry(&version.origin).or_insert(version);
            *best = std::cmp::max_by_key(*best, version, |v| (v.head, &v.added));
        }
        return current.into_values().cloned().collect();
    };
    let is_digest = pin.len() > "sha256:".len();
    let is_pinned = |version: &&Version| {
        version.label == pin || (is_digest && version.digest.to_string().starts_with(pin))
    };
    of_skill.filter(is_pinned).cloned().collect()
}

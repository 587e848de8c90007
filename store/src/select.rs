//! Which version a person means by `SKILL`, `SKILL@LABEL` or `SKILL@sha256:PREFIX`.

use std::collections::BTreeMap;
use std::path::Path;

use crate::origin::Origins;
use crate::{Error, Origin, Result, Store, Version};

/// A skill, and perhaps one of its versions, as a person names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Asked<'a> {
    /// A name or an origin.
    pub skill: &'a str,
    pub pin: Option<&'a str>,
}

impl<'a> Asked<'a> {
    /// An origin or a label may itself hold an `@`, so the split is the one that names a skill.
    pub fn parse(text: &'a str, is_skill: impl Fn(&str) -> bool) -> Self {
        let split = |(at, _)| Self { skill: &text[..at], pin: Some(&text[at + 1..]) };
        let whole = Self { skill: text, pin: None };
        let mut readings = std::iter::once(whole).chain(text.rmatch_indices('@').map(split));
        let unknown = || text.rmatch_indices('@').map(split).next().unwrap_or(whole);
        readings.find(|reading| is_skill(reading.skill)).unwrap_or_else(unknown)
    }
}

impl Version {
    pub fn is_called(&self, skill: &str) -> bool {
        self.name.as_str() == skill || self.origin.as_str() == skill
    }

    /// Whether `pin` is its label, or the start of its digest.
    pub fn has_pin(&self, pin: &str) -> bool {
        let is_digest = pin.len() > "sha256:".len() && pin.starts_with("sha256:");
        self.label == pin || (is_digest && self.digest.to_string().starts_with(pin))
    }
}

/// The one of `known` that `typed` is most likely a slip for.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let scored = known.into_iter().map(|word| (strsim::jaro_winkler(&typed, word), word));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, it)| it)
}

impl Store {
    /// Every version of the skill, or with a pin those that have it, also if `gc` has removed them.
    pub fn select_all(&self, asked: &str) -> Result<Vec<Version>> {
        let all = [self.versions()?, self.registry.versions(false)?].concat();
        let Asked { skill, pin } = parse_among(&all, asked);
        let found = of_skill(&all, skill).filter(|it| pin.is_none_or(|pin| it.has_pin(pin)));
        Some(Vec::from_iter(found.cloned()))
            .filter(|it| !it.is_empty())
            .ok_or_else(|| Error::NoSuchSkill(asked.into()))
    }

    /// `SKILL` is a name, an origin or a skill's folder. Alone it means the origin's head, or
    /// its newest version if it has no head. A digest needs no name before it.
    pub fn select(&self, asked: &str) -> Result<Version> {
        Self::select_among(self.versions()?, asked)
    }

    /// The same, but it also finds a version that `gc` has removed. A decision needs no files, and
    /// must hold on the day that the version comes back.
    pub fn select_for_decision(&self, asked: &str) -> Result<Version> {
        match self.select(asked) {
            Err(Error::NoSuchSkill(_)) => Self::select_among(self.registry.versions(false)?, asked),
            selected => selected,
        }
    }

    /// Whether `asked` says which version it means, by a label or a digest.
    pub fn is_pinned(&self, asked: &str) -> Result<bool> {
        Ok(parse_among(&self.versions()?, asked).pin.is_some())
    }

    fn select_among(all: Vec<Version>, asked: &str) -> Result<Version> {
        let Asked { skill, pin } = parse_among(&all, asked);
        let mut choices: Vec<Version> = match pin {
            Some(pin) => of_skill(&all, skill).filter(|it| it.has_pin(pin)).cloned().collect(),
            None => {
                let mut current = BTreeMap::<&Origin, _>::new();
                for version in of_skill(&all, skill) {
                    let best = current.entry(&version.origin).or_insert(version);
                    *best = std::cmp::max_by_key(*best, version, |v| (v.head, &v.added));
                }
                current.into_values().cloned().collect()
            }
        };
        // As in a set, a copy that was only given to a session does not stand for the skill.
        let is_added = |it: &Version| all.iter().any(|one| one.origin == it.origin && one.head);
        if choices.iter().any(is_added) && pin.is_none_or(|pin| !pin.starts_with("sha256:")) {
            choices.retain(is_added);
        }
        if choices.iter().any(|it| !it.is_removed)
            && pin.is_none_or(|pin| !pin.starts_with("sha256:"))
        {
            choices.retain(|it| !it.is_removed);
        }
        if choices.iter().any(|choice| choice.digest != choices[0].digest) {
            return Err(Error::Ambiguous { asked: asked.to_owned(), choices });
        }
        // Among copies, one that the operator added comes first.
        choices.sort_by_key(|choice| choice.head_order.is_none());
        choices.into_iter().next().ok_or_else(|| Error::NoSuchSkill(asked.to_owned()))
    }
}

fn parse_among<'a>(all: &[Version], asked: &'a str) -> Asked<'a> {
    if asked.starts_with("sha256:") {
        return Asked { skill: ANY_SKILL, pin: Some(asked) };
    }
    Asked::parse(asked, |skill| of_skill(all, skill).next().is_some())
}

/// Stands for the skill where a digest is given alone. No name or origin can hold a NUL.
const ANY_SKILL: &str = "\0";

fn of_skill<'a>(all: &'a [Version], skill: &str) -> impl Iterator<Item = &'a Version> {
    let folder = skill.contains('/').then(|| Path::new(skill).canonicalize().ok()).flatten();
    let folder = folder.map(|folder| Origins::default().of(&folder));
    all.iter().filter(move |it| {
        skill == ANY_SKILL || it.is_called(skill) || Some(&it.origin) == folder.as_ref()
    })
}

//! How people name a skill and a version: `SKILL`, `SKILL@LABEL` or `SKILL@sha256:PREFIX`.

use std::fmt;

use crate::{Digest, Origin, SkillName};

/// A skill, and perhaps one of its versions, as a person names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Selector<'a> {
    /// A name or an origin.
    pub skill: &'a str,
    /// What follows the `@`, if there is one.
    pub pin: Option<Pin<'a>>,
}

impl<'a> Selector<'a> {
    /// Splits `text` into a skill and a pin.
    ///
    /// An origin or a label may itself hold an `@`, so the split is the one whose first part
    /// `is_skill`. If none is, the split is at the last `@`, which gives the clearest error.
    pub fn parse(text: &'a str, is_skill: impl Fn(&str) -> bool) -> Self {
        let whole = Self { skill: text, pin: None };
        let splits = text
            .rmatch_indices('@')
            .map(|(at, _)| Self { skill: &text[..at], pin: Some(Pin(&text[at + 1..])) });
        let mut readings = std::iter::once(whole).chain(splits.clone());
        let known = readings.find(|reading| is_skill(reading.skill));
        known.or_else(|| splits.clone().next()).unwrap_or(whole)
    }

    /// Returns whether this names the skill that has `name` and `origin`, whatever the pin.
    pub fn names(&self, name: &SkillName, origin: &Origin) -> bool {
        self.skill == name.as_str() || self.skill == origin.as_str()
    }
}

/// A version's label, or the start of its digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pin<'a>(pub &'a str);

impl Pin<'_> {
    /// Returns whether the pin is written as a digest is.
    pub fn is_digest(self) -> bool {
        self.0.starts_with(Digest::PREFIX)
    }

    /// Returns whether the pin fits the version that has `label` and `digest`.
    pub fn matches(self, label: &str, digest: &Digest) -> bool {
        let has_digits = self.is_digest() && self.0.len() > Digest::PREFIX.len();
        self.0 == label || (has_digits && digest.to_string().starts_with(self.0))
    }
}

impl fmt::Display for Pin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_split_is_the_one_that_names_a_skill() {
        let is_skill = |skill: &str| ["demo", "/srv/a@b/demo"].contains(&skill);
        for (text, skill, pin) in [
            ("demo", "demo", None),
            ("demo@1.0", "demo", Some("1.0")),
            ("demo@next@2", "demo", Some("next@2")),
            ("/srv/a@b/demo", "/srv/a@b/demo", None),
            ("/srv/a@b/demo@r1", "/srv/a@b/demo", Some("r1")),
            ("unknown@a@b", "unknown@a", Some("b")),
        ] {
            assert_eq!(Selector::parse(text, is_skill), Selector { skill, pin: pin.map(Pin) });
        }
    }

    #[test]
    fn a_pin_is_a_whole_label_or_at_least_one_digit_of_a_digest() {
        let digest = Digest::of(b"");
        for (pin, fits) in [
            ("1.0", true),
            ("1", false),
            ("sha256:e3b0", true),
            ("sha256:f", false),
            ("sha256:", false),
        ] {
            assert_eq!(Pin(pin).matches("1.0", &digest), fits, "{pin}");
        }
    }
}

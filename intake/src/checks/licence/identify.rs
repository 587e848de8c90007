//! Turns the name or the text of a licence into its SPDX form.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

use lockmount_skill::{pattern, yaml};
use spdx::{Expression, detection};

use crate::policy::PERMISSIVE;

/// How near to the model text a licence file must be, from 0 to 1.
const MIN_SCORE: f32 = 0.9;
const MAX_TEXT_BYTES: usize = 1 << 20;

/// Identifies licence files. It remembers its answers, since the skills of one repository often
/// have the same file.
#[derive(Default)]
pub(crate) struct LicenceDetector {
    /// SPDX's model texts, which are slow to unpack and often not needed.
    models: OnceCell<detection::Store>,
    answers: RefCell<HashMap<Vec<u8>, Option<String>>>,
}

impl LicenceDetector {
    /// Returns the SPDX id of the licence whose text is in `bytes`.
    pub(super) fn identify(&self, bytes: Vec<u8>) -> Option<String> {
        self.answers
            .borrow_mut()
            .entry(bytes)
            .or_insert_with_key(|bytes| self.detect(bytes))
            .clone()
    }

    fn detect(&self, bytes: &[u8]) -> Option<String> {
        let text = yaml::decode(bytes).ok().filter(|text| text.len() < MAX_TEXT_BYTES)?;
        let models =
            self.models.get_or_init(|| detection::Store::load_inline().unwrap_or_default());
        if models.is_empty() {
            return None;
        }
        let data = detection::TextData::new(&text);
        // Without its appendix, Apache's text is nearer to that of a licence made from it.
        let is_apache = pattern!(r"^\s*Apache License\s+Version 2\.0").is_match(&text)
            && models
                .get_original("Apache-2.0")
                .is_some_and(|model| model.match_score(&data) >= MIN_SCORE);
        if is_apache {
            return (!has_restriction(&text)).then(|| "Apache-2.0".into());
        }
        let best = models.analyze(&data);
        // One added clause hardly moves the score.
        let is_altered = PERMISSIVE.contains(&best.name) && has_restriction(&text);
        (best.score >= MIN_SCORE && !is_altered).then(|| best.name.to_owned())
    }
}

/// Returns whether a text has a clause that no permissive licence has.
fn has_restriction(text: &str) -> bool {
    let restriction = pattern!(
        r"(?i)commons\s+clause|non-?commercial\s+(use|purposes)\s+only|no\s+commercial\s+use",
        r"|not\s+(be\s+)?(sell|sold|used\s+(for\s+)?commercial)|^\W*proprietary|is\s+proprietary",
    );
    restriction.is_match(text)
}

/// Returns the SPDX expression for a name such as `MIT license` or `Apache License, Version 2.0`.
pub(super) fn expression_for_name(name: &str) -> Option<String> {
    const FILLERS: [&str; 5] = ["the", "license", "licence", "version", ""];
    let words: Vec<_> = name
        .trim()
        .trim_end_matches('.')
        .split([' ', ','])
        .filter(|word| !FILLERS.contains(&word.to_lowercase().as_str()))
        .collect();
    let id = words.join("-");
    let mut licences = spdx::identifiers::LICENSES.iter();
    if let Some(licence) = licences.find(|licence| licence.name.eq_ignore_ascii_case(&id)) {
        return Some(licence.name.to_owned());
    }
    // Many licences are called BSD, and not all of them are permissive.
    if words.iter().any(|word| word.eq_ignore_ascii_case("bsd")) {
        return None;
    }
    let text = words.join(" ");
    let text = Expression::canonicalize(&text).ok()?.unwrap_or(text);
    Expression::parse(&text).is_ok().then_some(text)
}

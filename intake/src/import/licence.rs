//! A skill's licence, as SPDX. The nearest wins: closed skills sit inside open repositories.

use std::collections::HashMap;

use lockmount_skill::text::excerpt;
use lockmount_skill::{pattern, yaml};
use spdx::{Expression, ParseMode, detection};

use super::policy::PERMISSIVE;
use super::{Check, Policy, Verdict};
use crate::fetch::{Fetched, Tree};

/// How near to the model text a licence file must be, from 0 to 1.
const SAME: f32 = 0.9;

pub(super) fn is_licence_file(name: &str) -> bool {
    pattern!(r"(?i)^((mit-|un)?licen[cs]e|copying)([-.][\w.-]*\w)?$").is_match(name)
        && !pattern!(r"\.(py|[cm]?js|ts|sh|rb|go|rs|json|ya?ml)$").is_match(name)
}

#[derive(Default)]
pub(super) struct Licences {
    /// Slow to unpack, and often not needed.
    models: Option<detection::Store>,
    known: HashMap<Vec<u8>, Option<String>>,
}

impl Licences {
    /// Also returns whether it is permissive.
    pub fn check(
        &mut self,
        tree: &Tree,
        Fetched { bundle, intake, .. }: &Fetched,
        policy: &Policy,
    ) -> (Check, bool) {
        let hold = |why| (Check::new("licence", Verdict::Hold, why), false);
        let field = bundle.fields.fields.get("license").filter(|it| !it.is_null());
        let field = field.map(|it| it.as_str().map_or_else(|| it.to_string(), Into::into));
        let field = field.as_deref().unwrap_or_default();
        // Such as `MIT. See LICENSE.txt`, of which the rest must be a licence too, or nothing.
        let pointer = pattern!(
    r"(?i)[\s,.;:(-]*(?:\b(?:see|refer to|(?:complete |full )?terms (?:are )?in|licen[cs]e in|the|root|repository(?:'s)?) )*",
    r"[./]*\b(?:licen[cs]e|copying)[\w.-]*(?: file)?(?: (?:for|has) (?:(?:the|complete|full|more) )*(?:details|terms)| (?:in|at) the (?:repository |repo )?root)?[.)]*$",
).find(field).filter(|_| of_field(field).is_none());
        let named = pointer.map_or(field, |it| &field[..it.start()]).trim();
        let mut found = match of_field(named) {
            None if !named.is_empty() => {
                return hold(format!("`{}` is not a licence that SPDX knows", excerpt(field, 80)));
            }
            id => Vec::from_iter(id.map(|id| (id, "the frontmatter".to_owned()))),
        };
        let own = bundle.files.iter().filter(|file| is_licence_file(file.path.as_str()));
        let mut files =
            Vec::from_iter(own.map(|file| (file.path.as_str().into(), file.bytes.clone())));
        if files.is_empty() && found.is_empty() {
            if pointer
                .is_some_and(|it| !pattern!(r"\.\./|(?i:root|repository)").is_match(it.as_str()))
            {
                return hold(format!("it says `{}`, and has no such file", excerpt(field, 80)));
            }
            files = tree.nearest_above(&intake.path, is_licence_file);
        }
        for (path, bytes) in files {
            match self.of_text(bytes) {
                Some(id) => found.push((id, path.display().to_string())),
                None => {
                    return hold(format!(
                        "{} is not the text of a licence that SPDX knows",
                        path.display()
                    ));
                }
            }
        }
        if found.is_empty() {
            return hold("it has none, in itself or in a folder above".into());
        }
        let is_among = |ids: &[&str]| {
            let is_listed =
                |it: &spdx::LicenseReq| it.license.id().is_some_and(|id| ids.contains(&id.name));
            found.iter().all(|(id, _)| {
                Expression::parse_mode(id, ParseMode::LAX).is_ok_and(|it| it.evaluate(is_listed))
            })
        };
        let said =
            Vec::from_iter(found.iter().map(|(id, place)| format!("{id}, by {place}"))).join("; ");
        match is_among(&Vec::from_iter(policy.licences.iter().map(|it| &*it.0))) {
            true => (Check::new("licence", Verdict::Pass, said), is_among(&PERMISSIVE)),
            false => hold(format!("not on the policy's list: {said}")),
        }
    }

    fn of_text(&mut self, bytes: Vec<u8>) -> Option<String> {
        let detect = |bytes: &Vec<u8>| {
            let text = yaml::decode(bytes).ok().filter(|text| text.len() < 1 << 20)?;
            let models = self
                .models
                .get_or_insert_with(|| detection::Store::load_inline().unwrap_or_default());
            let data = detection::TextData::new(&text);
            let best = (!models.is_empty()).then(|| models.analyze(&data))?;
            // Without its appendix, Apache's text is nearer to that of a licence made from it.
            let is_apache = pattern!(r"^\s*Apache License\s+Version 2\.0").is_match(&text);
            if is_apache
                && models.get_original("Apache-2.0").is_some_and(|it| it.match_score(&data) >= SAME)
            {
                return (!is_restricted(&text)).then(|| "Apache-2.0".into());
            }
            // One added clause hardly moves the score.
            let is_altered = PERMISSIVE.contains(&best.name) && is_restricted(&text);
            (best.score >= SAME && !is_altered).then(|| best.name.to_owned())
        };
        self.known.entry(bytes).or_insert_with_key(detect).clone()
    }
}

fn is_restricted(text: &str) -> bool {
    pattern!(r"(?i)commons\s+clause|non-?commercial\s+(use|purposes)\s+only|no\s+commercial\s+use|not\s+(be\s+)?(sell|sold|used\s+(for\s+)?commercial)|^\W*proprietary|is\s+proprietary").is_match(text)
}

/// From `MIT`, `MIT license` or `Apache License, Version 2.0`.
fn of_field(text: &str) -> Option<String> {
    let is_filler =
        |word: &&str| ["the", "license", "licence", "version", ""].contains(&&*word.to_lowercase());
    let words = Vec::from_iter(
        text.trim().trim_end_matches('.').split([' ', ',']).filter(|word| !is_filler(word)),
    );
    let by_id = spdx::identifiers::LICENSES
        .iter()
        .find(|it| it.name.eq_ignore_ascii_case(&words.join("-")));
    by_id.map(|it| it.name.to_owned()).or_else(|| {
        // There are many of that name, and not all of them are permissive.
        let text =
            words.iter().all(|word| !word.eq_ignore_ascii_case("bsd")).then(|| words.join(" "))?;
        let text = Expression::canonicalize(&text).ok()?.unwrap_or(text);
        Expression::parse(&text).is_ok().then_some(text)
    })
}

//! Finds the skills of a public index that suit a task.

use std::cmp::Reverse;
use std::path::Path;

use lockmount_intake::import::{CheckId, Verdict, is_permissive};
use lockmount_skill::rank::{self, Document, Hit, Index, Lengths, Query};
use lockmount_skill::text::excerpt;
use lockmount_skill::{Digest, MAX_DESCRIPTION_CHARS, Origin, SkillName, tokens};
use lockmount_store::Timestamp;
use serde::{Deserialize, Serialize};

use super::format::{CheckVerdict, Entry, Eval, Lift, MAX_ENTRIES, Source, Usage};
use super::reader::{PublicIndex, refusal};
use crate::error::{Error, Result};
use crate::home::Context;
use crate::home::indexes::{HEAD_FILE, IndexAddress, PLAIN_FILE};
use crate::ops::search::query_of;
use crate::remote::static_site::StaticSite;

/// The share of the best score from which a fit counts as just as good.
const NEAR_EQUAL: f64 = 0.95;

/// How many near-equal fits past the limit are read, since they may be safer than those within it.
const MAX_RUNNERS_UP: usize = 50;

const MAX_PLAIN_BYTES: u64 = 32 << 20;

/// What is known of a skill's safety. The best comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Safety {
    /// A trusted index has checked it lately, and no check holds it.
    Checked,
    /// Nobody whom the home trusts has checked it lately.
    Unchecked,
    /// The index says that a check holds it.
    Held,
}

/// A skill of an index that suits the task. A plain index gives only the first five fields.
#[derive(Clone, Debug, Serialize)]
pub struct Offer {
    /// Its name.
    pub name: SkillName,
    /// How well it suits the task, beside the others of this search.
    pub score: f64,
    /// What is known of its safety.
    pub safety: Safety,
    /// Its description.
    pub description: String,
    /// The estimated tokens that it adds to each session.
    pub catalog_tokens: u64,
    /// The estimated tokens of a load.
    pub body_tokens: Option<u64>,
    /// Its digest.
    pub digest: Option<Digest>,
    /// Where its earliest publisher has it.
    pub origin: Option<Origin>,
    /// Whether that publisher has since changed or removed it, so that only copies are left.
    pub outdated: bool,
    /// Where else the same content is.
    pub copies: Vec<Origin>,
    /// Its licence, as an SPDX expression.
    pub licence: Option<String>,
    /// The checks that hold it.
    pub held_by: Vec<CheckId>,
    /// What the index has found and measured. It is left out unless the home trusts the index.
    #[serde(flatten)]
    pub evidence: Evidence,
    /// The command that imports it.
    pub import: Option<String>,
}

/// What a trusted index has found and measured.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Evidence {
    /// When the checks ran.
    pub checked: Option<Timestamp>,
    /// Their verdicts.
    pub verdicts: Vec<CheckVerdict>,
    /// The results of evals.
    pub evals: Vec<Eval>,
    /// How much it is used.
    pub usage: Option<Usage>,
    /// What it does for an outcome.
    pub lift: Option<Lift>,
}

/// What [`search`] has found.
#[derive(Clone, Debug)]
pub struct Offers {
    /// The skills that suit the task, the best first.
    pub best: Vec<Offer>,
    /// How many skills were searched.
    pub searched: usize,
}

/// Lists up to `limit` skills of the index at `address`: by fit, and then by safety, lift and licence.
#[tracing::instrument(level = "debug", skip_all)]
pub fn search(cx: &Context, address: &str, text: &str, limit: usize) -> Result<Offers> {
    let query = query_of(text)?;
    let address = IndexAddress::parse(address, Path::new("."))?;
    let Some(index) = PublicIndex::open(cx, &address)? else {
        return search_plain(cx, &address, &query, limit);
    };
    if !index.is_trusted {
        cx.notices.note(format_args!(
            "its key {} is not among the `indexes` of config.yaml, so all counts as unchecked",
            index.key.id()
        ));
    }
    let hits = hits(&index, &query)?;
    let mut rest = &hits[..hits.len().min(limit.saturating_add(MAX_RUNNERS_UP))];
    let mut best = Vec::new();
    while let Some(leader) = rest.first().filter(|_| best.len() < limit) {
        let count = rest.partition_point(|hit| hit.score >= leader.score * NEAR_EQUAL);
        let (near_equals, worse) = rest.split_at(count.max(1));
        let start = best.len();
        for hit in near_equals {
            best.push(Offer::of(&index, index.entry_at(hit.position)?, hit.score)?);
        }
        best[start..].sort_by_cached_key(Offer::preference);
        rest = worse;
    }
    best.truncate(limit);
    Ok(Offers { best, searched: index.head.size })
}

fn hits(index: &PublicIndex, query: &Query) -> Result<Vec<Hit>> {
    if index.head.ranker != Index::FORMAT {
        let cause = Error::unsupported("it was built for another release's ranker");
        return Err(refusal(&index.address)(cause.with_hint("upgrade the older of the two")));
    }
    let lengths: Vec<Lengths> = index.json(&index.head.lengths)?;
    if lengths.len() != index.head.size {
        return Err(index.malformed("it has not as many lengths as entries"));
    }
    rank::rank(query, &lengths, |term| {
        Ok(index.postings(term)?.iter().map(|one| (one.position(), one.count())).collect())
    })
}

impl Offer {
    fn of(index: &PublicIndex, entry: Entry, score: f64) -> Result<Self> {
        let Entry { name, digest, source, report, evals, usage, lift, .. } = entry;
        let held_by: Vec<_> = report.with(Verdict::Hold).cloned().collect();
        let has_read_all = report.with(Verdict::Pass).any(|id| *id == CheckId::Coverage);
        let safety = if !held_by.is_empty() {
            Safety::Held
        } else if index.is_trusted && report.is_fresh() && has_read_all {
            Safety::Checked
        } else {
            Safety::Unchecked
        };
        let checked = Some(report.checked);
        let evidence = Evidence { checked, verdicts: report.verdicts, evals, usage, lift };
        let address = index.address.to_string();
        Ok(Self {
            // A name and a digest have no character that a shell reads.
            import: Some(format!(
                "lockmount import {name}@{digest} --index {}",
                shlex::try_quote(&address)?
            )),
            name,
            score,
            safety,
            description: excerpt(&entry.description, MAX_DESCRIPTION_CHARS),
            catalog_tokens: entry.catalog_tokens,
            body_tokens: Some(entry.body_tokens),
            digest: Some(digest),
            origin: Some(source.origin()),
            outdated: source.has_moved_on,
            copies: entry.copies.iter().map(Source::origin).collect(),
            licence: source.licence,
            held_by,
            evidence: if index.is_trusted { evidence } else { Evidence::default() },
        })
    }

    /// Returns a key that is lowest for the best of some near-equal fits.
    fn preference(&self) -> impl Ord + use<> {
        let licence = self.licence.as_deref().map(is_permissive);
        (self.safety, self.outdated, Reverse(self.evidence.shown_lift()), Reverse(licence))
    }
}

impl Evidence {
    /// Returns 1 if the skill is shown to help, -1 if it is shown to harm, and otherwise 0. A trial
    /// goes before evals, of which the worst counts.
    fn shown_lift(&self) -> i8 {
        let sign = |(worst, best): (f64, f64)| i8::from(worst > 0.0) - i8::from(best < 0.0);
        let is_shown = |sign: &i8| *sign != 0;
        let of_work = self.evals.iter().filter(|eval| eval.kind == "output");
        let in_evals = of_work.filter_map(|eval| eval.interval).map(sign).filter(is_shown).min();
        let in_trial = self.lift.as_ref().map(|lift| sign(lift.interval)).filter(is_shown);
        in_trial.or(in_evals).unwrap_or(0)
    }
}

/// A `.well-known/agent-skills` index.
#[derive(Deserialize)]
struct PlainIndex {
    skills: Vec<PlainSkill>,
}

#[derive(Deserialize)]
struct PlainSkill {
    name: String,
    description: Option<String>,
}

/// Ranks a plain index, which has only names and descriptions.
fn search_plain(
    cx: &Context,
    address: &IndexAddress,
    query: &Query,
    limit: usize,
) -> Result<Offers> {
    let file = StaticSite::open(address)?.read(PLAIN_FILE, MAX_PLAIN_BYTES);
    let Some(file) = file.map_err(refusal(address))? else {
        return Err(Error::not_found(format!(
            "{address} has neither {HEAD_FILE} nor {PLAIN_FILE}"
        )));
    };
    let json = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&file);
    let PlainIndex { skills } = serde_json::from_slice(json).map_err(|error| {
        let cause = format!("{PLAIN_FILE} is no list of skills, at line {}", error.line());
        refusal(address)(Error::invalid(cause))
    })?;
    if skills.len() > MAX_ENTRIES {
        let cause = format!("it is too large, with {} skills", skills.len());
        return Err(refusal(address)(Error::invalid(cause)));
    }
    cx.notices.note(
        "this is a plain index: nothing in it is signed or checked, and it names no repository",
    );

    let tidied = |PlainSkill { name, description }| {
        let description = excerpt(&description.unwrap_or_default(), MAX_DESCRIPTION_CHARS);
        Some((SkillName::nearest(&name)?, description))
    };
    let skills: Vec<_> = skills.into_iter().filter_map(tidied).collect();
    let documents = skills.iter().map(|(name, description)| Document {
        name: name.as_str(),
        description,
        body: "",
    });
    let offer = |Hit { position, score }| {
        let (name, description): &(SkillName, String) = &skills[position];
        Offer {
            name: name.clone(),
            score,
            safety: Safety::Unchecked,
            description: description.clone(),
            catalog_tokens: tokens::catalog_entry(name.as_str(), description),
            body_tokens: None,
            digest: None,
            origin: None,
            outdated: false,
            copies: Vec::new(),
            licence: None,
            held_by: Vec::new(),
            evidence: Evidence::default(),
            import: None,
        }
    };
    let best = Index::of(documents).search(query).into_iter().take(limit).map(offer).collect();
    Ok(Offers { best, searched: skills.len() })
}

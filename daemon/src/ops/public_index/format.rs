//! What a public index holds.
//!
//! ```text
//! lockmount-index.json     a signed `Head`, with the size and the hash of each part
//! lockmount-index/HASH     a part, which is never changed
//! ```
//!
//! The parts are small and sorted, so a search or an import reads only the few that it needs.

use std::collections::BTreeMap;

use lockmount_intake::import::{CheckId, Verdict};
use lockmount_skill::rank::Posting;
use lockmount_skill::{Digest, SkillName};
use lockmount_store::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// The version of this format.
pub const FORMAT: u32 = 1;

/// The folder of the parts.
pub const PARTS_FOLDER: &str = "lockmount-index";

/// For how many days an index, and each verdict in it, counts.
pub const VALID_DAYS: i64 = 30;

pub(super) const MAX_HEAD_BYTES: u64 = 8 << 20;
pub(super) const ENTRIES_PER_PART: usize = 64;
pub(super) const POSTINGS_PER_PART: usize = 16_384;
pub(super) const MAX_ENTRIES: usize = 200_000;
const MAX_PART_BYTES: u64 = 8 << 20;
const MAX_TOTAL_BYTES: u64 = 2 << 30;

const HOUR_MICROSECONDS: i64 = 60 * 60 * 1_000_000;

/// The signed root of an index.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head {
    /// The [`FORMAT`] that it was written in.
    pub format: u32,
    /// When it was built.
    pub built: Timestamp,
    /// The format of the ranker whose postings it has.
    pub ranker: u32,
    /// How many entries it has.
    pub size: usize,
    /// Parts with one [`Entry`] to a line, in the order of their digests. Each comes with its first.
    pub entries: Vec<(Digest, Part)>,
    /// Parts with the ranker's sorted postings, 8 bytes each. Each comes with its first.
    pub postings: Vec<(Posting, Part)>,
    /// The ranker's lengths of each entry, in JSON.
    pub lengths: Part,
    /// The [`Packs`], in JSON.
    pub packs: Part,
    /// The members that were taken out of packs which have not been built since. Only the next build
    /// reads them, so that their names do not pass to other origins.
    #[serde(default)]
    pub withdrawn: Packs,
}

/// A file of an index.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Part {
    /// The hash of its bytes, whose digits are its name.
    pub hash: Digest,
    /// Its size.
    pub bytes: u64,
}

impl Head {
    pub(super) fn parts(&self) -> impl Iterator<Item = &Part> {
        let entries = self.entries.iter().map(|(_, part)| part);
        let postings = self.postings.iter().map(|(_, part)| part);
        entries.chain(postings).chain([&self.lengths, &self.packs])
    }

    /// Refuses a head that would have a reader do unbounded work.
    pub(super) fn ensure_sound(&self) -> Result<()> {
        if self.size > MAX_ENTRIES
            || self.parts().any(|part| part.bytes > MAX_PART_BYTES)
            || self.parts().map(|part| part.bytes).sum::<u64>() > MAX_TOTAL_BYTES
        {
            return Err(Error::invalid(format!(
                "it is too large: an index has at most {MAX_ENTRIES} entries, and {} GiB in files of {} MiB",
                MAX_TOTAL_BYTES >> 30,
                MAX_PART_BYTES >> 20
            )));
        }
        let full_part = (POSTINGS_PER_PART * size_of::<u64>()) as u64;
        // An entry has at most one posting of a term.
        let most_parts_of_term = self.size.div_ceil(POSTINGS_PER_PART);
        let mut by_term =
            self.postings.chunk_by(|(left, _), (right, _)| left.term() == right.term());
        let is_sound = self.entries.len() == self.size.div_ceil(ENTRIES_PER_PART)
            && self.postings.is_sorted_by_key(|(first, _)| *first)
            && self.postings.iter().all(|(_, part)| part.bytes <= full_part)
            && by_term.all(|parts| parts.len() <= most_parts_of_term);
        if is_sound { Ok(()) } else { Err(Error::invalid("its list of files is malformed")) }
    }
}

/// One content, wherever it is published.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The digest of its manifest.
    pub digest: Digest,
    /// Its name.
    pub name: SkillName,
    /// Its description.
    pub description: String,
    /// The estimated tokens that it adds to each session.
    pub catalog_tokens: u64,
    /// The estimated tokens of a load.
    pub body_tokens: u64,
    /// Its earliest publisher known.
    pub source: Source,
    /// The other places that have it.
    pub copies: Vec<Source>,
    /// What the checks have found.
    pub report: Report,
    /// The operator's signed eval results.
    pub evals: Vec<Eval>,
    /// How much it is used, if the operator publishes that.
    pub usage: Option<Usage>,
    /// What it does for an outcome, if the operator publishes that.
    pub lift: Option<Lift>,
}

/// A place that has a skill.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    /// The repository's URL.
    pub repository: String,
    /// The commit that was last read there.
    pub commit: String,
    /// The skill's folder, which is empty for the root.
    pub path: String,
    /// Its licence there, as an SPDX expression. A copy may lack the file above it that gives one.
    pub licence: Option<String>,
    /// The build of this index that first found the content there.
    pub first_seen: Timestamp,
    /// When the folder was last changed, by the repository's own word. It is looked up only for a tie.
    pub committed: Option<Timestamp>,
    /// Whether the content has been changed or removed there since `commit`. Such a source is kept
    /// only for its credit, while a copy is listed.
    #[serde(default)]
    pub has_moved_on: bool,
}

/// The verdicts on a content. It has no findings, since those quote the files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// When the checks ran.
    pub checked: Timestamp,
    /// Each check's verdict.
    pub verdicts: Vec<CheckVerdict>,
    /// Whether every check that was tried gave a verdict. If not, the next build tries again.
    pub is_complete: bool,
}

/// One check's verdict.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckVerdict {
    /// The check.
    pub check: CheckId,
    /// What it concluded.
    pub verdict: Verdict,
}

impl Report {
    pub(super) fn is_fresh(&self) -> bool {
        age_of(self.checked) == Age::Fresh
    }

    pub(super) fn with(&self, wanted: Verdict) -> impl Iterator<Item = &CheckId> {
        self.verdicts.iter().filter(move |one| one.verdict == wanted).map(|one| &one.check)
    }
}

/// The result of one kind of eval, against no skill.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Eval {
    /// `trigger`, `output` or `safety`.
    pub kind: String,
    /// The agent that it ran on.
    pub agent: String,
    /// The eval's verdict.
    pub verdict: String,
    /// How many cases there were.
    pub cases: usize,
    /// The share of them that passed.
    pub pass_rate: Option<f64>,
    /// The 95% interval of the difference that the skill made to that share.
    pub interval: Option<(f64, f64)>,
}

/// How often the operator's sessions used a skill.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Usage {
    /// The sessions whose model could have chosen it.
    pub sessions: u64,
    /// The share of those that used it.
    pub rate: f64,
}

/// The effect of offering a skill, in one of the operator's randomised trials.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lift {
    /// The outcome's name.
    pub outcome: String,
    /// The sessions of both arms.
    pub sessions: u64,
    /// The 95% interval of the benefit, where above zero is better.
    pub interval: (f64, f64),
}

/// An index's packs, by their names.
pub type Packs = BTreeMap<SkillName, Vec<Member>>;

/// One skill of a pack.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    /// Its name.
    pub name: SkillName,
    /// The content that is pinned.
    pub digest: Digest,
    /// Where that is fetched from.
    pub source: Source,
}

/// Whether a date in an index counts now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Age {
    Fresh,
    Expired,
    /// It is later than two clocks could well differ.
    Future,
}

pub(super) fn age_of(time: Timestamp) -> Age {
    match Timestamp::now().microseconds() - time.microseconds() {
        age if age < -HOUR_MICROSECONDS => Age::Future,
        age if age > VALID_DAYS * 24 * HOUR_MICROSECONDS => Age::Expired,
        _ => Age::Fresh,
    }
}

//! Fills, shows and checks the store.

use std::path::{Path, PathBuf};

use lockmount_accesslog::analysis::{self, By, Use, uses};
use lockmount_accesslog::{Period, Time};
use lockmount_intake::Intake;
use lockmount_intake::import::{Check, Verdict};
use lockmount_lockfile::{ChannelHead, Inventory};
use lockmount_skill::{Digest, FileEntry, Origin, Selector, State};
use lockmount_store::add::{self, Added, Intent};
use lockmount_store::checkout::{self, Proof};
use lockmount_store::evaluated::{self, EvalResult};
use lockmount_store::observed::{self, Observed};
use lockmount_store::verify::{self, Audit};
use lockmount_store::{Decision, DisabledSkill, PublicKey, Store, Timestamp, Version};
use serde::Serialize;
use serde_json::{Map, Value};

use super::filter::Filter;
use super::log;
use super::own_skills::{self, Holder, OwnSkills};
use super::propagate::{Change, propagate};
use super::select::Lookup;
use crate::error::{Result, ResultExt};
use crate::home::Context;

/// What [`add`] has stored.
#[derive(Clone, Debug)]
pub struct Addition {
    /// Each skill that is now in the store, whether or not it is new.
    pub added: Vec<Added>,
    /// Whether every path had skills, all of them were stored, and every remote has them.
    pub is_complete: bool,
}

/// Stores, signs and allows the skills under `paths`. A skill that is refused stops no other.
#[tracing::instrument(level = "debug", skip(cx))]
pub fn add(cx: &Context, paths: &[PathBuf]) -> Result<Addition> {
    let progress = cx.notices.progress("storing");
    let report = add::add(&cx.home.store()?, paths, Intent::Vouch, cx.actor.as_str(), &progress)?;
    cx.notices.warn_each(&report.warnings);
    for refusal in &report.refused {
        cx.notices.error(refusal);
    }
    for folder in &report.empty {
        cx.notices.error(format_args!("there is no SKILL.md under {}", folder.display()));
    }
    let is_propagated = report.added.is_empty() || propagate(cx, Change::Entered)?.is_complete;
    let is_complete = is_propagated && report.refused.is_empty() && report.empty.is_empty();
    Ok(Addition { added: report.added, is_complete })
}

/// A version, with what this home knows of its skill besides.
#[derive(Clone, Debug, Serialize)]
pub struct Listed {
    /// The version.
    #[serde(flatten)]
    pub version: Version,
    /// Whether one of the user's own folders holds it. With [`Edits::Leave`], that is as of the
    /// folder's last snapshot.
    pub current: bool,
    /// Whether its skill was never added, and no folder has that skill any more.
    pub gone: bool,
    /// Who has turned its skill off, and when, if anyone has.
    pub disabled: Option<DisabledSkill>,
    /// The channels that give it now.
    pub channels: Vec<String>,
    /// Since when and why it waits for a person, if it is held or a candidate.
    pub waiting: Option<Waiting>,
}

impl Listed {
    fn new(
        version: Version,
        store: &Store,
        Lookup { own, inventory, .. }: &Lookup,
        disabled: &[DisabledSkill],
    ) -> Result<Self> {
        Ok(Self {
            current: own.is_current(&version),
            gone: own.is_gone(&version),
            disabled: own.disabled_by(&version, disabled).cloned(),
            channels: channels_giving(inventory, &version),
            waiting: Waiting::of(store, &version)?,
            version,
        })
    }
}

fn channels_giving(inventory: &Inventory, version: &Version) -> Vec<String> {
    let mut heads = inventory.channel_heads(&version.origin);
    heads.retain(|head| head.given.is_some_and(|given| given.digest == version.digest));
    heads.iter().map(|head| head.channel.to_owned()).collect()
}

/// Why a version waits for a person.
#[derive(Clone, Debug, Serialize)]
pub struct Waiting {
    /// When the decision that gives it its state was made.
    pub since: Timestamp,
    /// Who made that decision, or ran the checks that made it.
    pub actor: String,
    /// That decision's reason.
    pub reason: String,
    /// The checks that hold it, if that decision was theirs.
    pub checks: Vec<Check>,
}

impl Waiting {
    fn of(store: &Store, version: &Version) -> Result<Option<Self>> {
        if !matches!(version.standing.state, State::Held | State::Candidate) {
            return Ok(None);
        }
        let Some(decision) = store.holding_decision(&version.digest)? else { return Ok(None) };
        let mut checks = Vec::new();
        // A record that cannot be verified is for `verify` to report, and must not hide the queue.
        if version.standing.is_provisional
            && let Ok(Some(intake)) = Intake::of(store, version)
        {
            checks = intake.checks;
            checks.retain(|check| check.verdict == Verdict::Hold);
        }
        let Decision { time, actor, reason, .. } = decision;
        Ok(Some(Self { since: time, actor, reason, checks }))
    }
}

/// Where one of a skill's channels points.
#[derive(Clone, Debug, Serialize)]
pub struct ChannelTarget {
    /// The channel's name.
    pub channel: String,
    /// The label of the version that was last promoted to it.
    pub label: String,
    /// That version's digest.
    pub digest: Digest,
    /// That version's state.
    pub state: State,
    /// The label of the version that the channel gives, which is an earlier one if that is revoked.
    pub gives: Option<String>,
    /// The label of the version that is being rolled out on the channel, if one is.
    pub rolling_out: Option<String>,
}

impl From<ChannelHead<'_>> for ChannelTarget {
    fn from(ChannelHead { channel, promoted, given, rolling_out }: ChannelHead) -> Self {
        Self {
            channel: channel.into(),
            label: promoted.label.clone(),
            digest: promoted.digest,
            state: promoted.standing.state,
            gives: given.map(|given| given.label.clone()),
            rolling_out: rolling_out.map(|tried| tried.label.clone()),
        }
    }
}

/// What a command does about edits that the user's own folders have had since their last snapshots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edits {
    /// It stores them first, so that its answer has them.
    Store,
    /// It leaves them, and writes nothing.
    Leave,
}

/// Lists the versions in the store that `filter` takes, by name and origin, oldest first.
#[tracing::instrument(level = "debug", skip(cx, filter))]
pub fn list(cx: &Context, filter: &Filter<State>, edits: Edits) -> Result<Vec<Listed>> {
    filter.ensure_consistent()?;
    let store = cx.home.store()?;
    if edits == Edits::Store {
        own_skills::catch_up(cx, &store);
    }
    let lookup = Lookup::of(&store)?;
    // A name's meaning and a version's marks depend on all the versions, so those are at hand.
    let mut versions = lookup.all_stored(filter.skill.as_deref())?;
    filter.keep_labelled(&mut versions)?;
    versions.retain(|version| {
        let has_state = filter.states.is_empty() || filter.states.contains(&version.standing.state);
        has_state && was_added_in(version, filter.period)
    });
    let disabled = store.disabled().list()?;
    versions.into_iter().map(|version| Listed::new(version, &store, &lookup, &disabled)).collect()
}

fn was_added_in(version: &Version, period: Period) -> bool {
    let added = jiff::Timestamp::from(version.history.added.unwrap_or_default());
    let added = Time(added.as_microsecond());
    period.since.is_none_or(|since| since <= added)
        && period.until.is_none_or(|until| added < until)
}

/// One line of a skill's history.
#[derive(Clone, Debug, Serialize)]
pub struct Revision {
    /// The version's label.
    pub label: String,
    /// The version's digest.
    pub digest: Digest,
    /// When it was first found at the skill's origin.
    pub added: Option<Timestamp>,
    /// Its state.
    pub state: State,
    /// Whether it is the origin's head.
    pub head: bool,
    /// Whether one of the user's own folders holds it now.
    pub current: bool,
}

/// Lists those of `versions` that are at `origin`, oldest first.
fn history(mut versions: Vec<Version>, origin: &Origin, own: &OwnSkills) -> Vec<Revision> {
    versions.retain(|version| version.origin == *origin);
    versions.sort_by_key(|version| version.history.added);
    let describe = |version: Version| Revision {
        current: own.is_current(&version),
        digest: version.digest,
        added: version.history.added,
        state: version.standing.state,
        head: version.history.is_head,
        label: version.label,
    };
    versions.into_iter().map(describe).collect()
}

/// All that is known of one version.
#[derive(Clone, Debug, Serialize)]
pub struct Details {
    /// The version.
    #[serde(flatten)]
    pub listed: Listed,
    /// The id of the key that has signed it.
    pub signed_by: String,
    /// The tools that it asks for.
    pub allowed_tools: Vec<String>,
    /// Every field of its frontmatter.
    pub frontmatter: Map<String, Value>,
    /// Its files.
    pub manifest: Vec<FileEntry>,
    /// The decisions about it, oldest first.
    pub decisions: Vec<Decision>,
    /// How it came, if by `import` or `source sync`.
    pub intake: Option<Intake>,
    /// What it did in the sandbox, if it has been run there.
    pub sandbox: Option<Observed>,
    /// The signed results of its evals, the latest first.
    pub evals: Vec<EvalResult>,
    /// The use of each version of its skill.
    pub uses: Vec<Use>,
    /// The stored versions at its origin, oldest first.
    pub history: Vec<Revision>,
    /// Where each of its skill's channels points.
    pub channel_targets: Vec<ChannelTarget>,
}

/// Describes one version, with its skill's use in the sessions that `filter` takes.
#[tracing::instrument(level = "debug", skip(cx, filter))]
pub fn show(cx: &Context, skill: &str, filter: &analysis::Filter) -> Result<Details> {
    let store = cx.home.store()?;
    own_skills::catch_up(cx, &store);
    let lookup = Lookup::of(&store)?;
    let trusted = store.trusted_version(&lookup.stored(skill)?)?;
    let version = &trusted.version;
    let frontmatter = trusted.frontmatter_if_any(store.blobs())?;
    let wanted = Selector { skill: version.origin.as_str(), pin: None };
    let facts = log::open_for(cx, filter)?.summaries().facts(filter)?;
    let Lookup { versions, own, inventory } = &lookup;
    let channel_heads = inventory.channel_heads(&version.origin);
    if !own.is_current(version) {
        for Holder { folder, version: held } in own.holders_of_another(version) {
            cx.notices.note(format_args!("{} has {}", folder.display(), held.label));
        }
    }
    Ok(Details {
        history: history(versions.clone(), &version.origin, own),
        channel_targets: channel_heads.into_iter().map(ChannelTarget::from).collect(),
        uses: uses(&facts, Some(wanted), &[By::Version], &cx.home.analysis()?),
        signed_by: trusted.key.id().into(),
        allowed_tools: frontmatter.allowed_tools,
        frontmatter: frontmatter.fields,
        manifest: trusted.manifest.files().to_vec(),
        intake: Intake::of(&store, version)?,
        sandbox: observed::of(&store, &version.digest, &version.origin)?,
        evals: evaluated::of(&store, &version.digest, &version.origin)?,
        decisions: store.decisions(Some(&version.digest))?,
        listed: Listed::new(trusted.version, &store, &lookup, &store.disabled().list()?)?,
    })
}

/// A version that has been written to a folder.
#[derive(Clone, Debug)]
pub struct Checkout {
    /// The version.
    pub version: Version,
    /// The files that prove it to be the signed one.
    pub proof: Proof,
}

/// Writes a version's files and their proof to `folder`, which must be new or empty.
#[tracing::instrument(level = "debug", skip(cx))]
pub fn checkout(cx: &Context, skill: &str, folder: &Path) -> Result<Checkout> {
    let store = cx.home.store()?;
    let trusted = store.trusted_version(&Lookup::of(&store)?.stored(skill)?)?;
    let proof = checkout::checkout(&store, &trusted, folder)?;
    Ok(Checkout { version: trusted.version, proof })
}

/// Checks every signature and every byte of a checkout, or else of the whole store.
#[tracing::instrument(level = "debug", skip(cx))]
pub fn verify(cx: &Context, checkout: Option<&Path>) -> Result<Audit> {
    let store = cx.home.store()?;
    match checkout {
        Some(folder) => verify::checkout(&store, folder)
            .with_context(|| format!("cannot verify the checkout in {}", folder.display())),
        None => Ok(verify::whole_store(&store, &cx.notices.progress("hashing"))?),
    }
}

/// Returns the public key that the home signs with, which is made on first use.
#[tracing::instrument(level = "debug", skip_all)]
pub fn key(cx: &Context) -> Result<PublicKey> {
    Ok(cx.home.store()?.public_key()?)
}

//! Takes one fetched skill through the checks and the decision, and makes its record.

use lockmount_skill::{Bundle, File, State};
use lockmount_store::arrival::Arrival;
use lockmount_store::evaluated::{self, EvalResult};
use lockmount_store::{NewVersion, Store, Version, observed};

use super::decision::{self, ImportDecision};
use super::foreign::LockEntry;
use super::stored::Stored;
use super::{ImportOptions, Imported, InPack};
use crate::checks::{
    self, CheckId, Layout, LicenceDetector, Probed, Rivals, Sandboxed, Subject, Texts, Verdict,
    Vouched,
};
use crate::error::message_with_cause;
use crate::fetch::FetchedSkill;
use crate::{Intake, Result};

/// What the skills of one import share while they are checked.
pub(super) struct Assessor<'a> {
    store: &'a Store,
    options: &'a ImportOptions<'a>,
    stored: &'a Stored<'a>,
    rivals: Rivals,
    licences: LicenceDetector,
}

/// A skill that has been read, and is not checked yet.
pub(super) struct Fetched<'a> {
    /// The skill, with its files.
    pub skill: FetchedSkill,
    /// The tree that the skill was read from.
    pub layout: &'a Layout<'a>,
    /// The entry of another tool's lock whose hash the files have matched.
    pub lock_entry: Option<&'a LockEntry>,
    /// Its past in the pack that has selected it.
    pub in_pack: Option<&'a InPack>,
}

impl<'a> Fetched<'a> {
    /// Takes a skill that neither a lock nor a pack has named.
    pub fn new(skill: FetchedSkill, layout: &'a Layout<'a>) -> Self {
        Self { skill, layout, lock_entry: None, in_pack: None }
    }
}

/// A skill that has been checked, and is not stored yet.
pub(super) struct Assessed {
    /// What the store takes in.
    pub arrival: Arrival<Intake>,
    /// What the operator is told.
    pub imported: Imported,
    /// Whether its origin's head stays where it is.
    pub keeps_head: bool,
}

/// The last allowed version of the skill that an import updates.
struct PreviousVersion {
    label: String,
    files: Vec<File>,
}

impl<'a> Assessor<'a> {
    /// Prepares to check all of `fetched`.
    pub fn new(
        store: &'a Store,
        stored: &'a Stored<'a>,
        options: &'a ImportOptions<'a>,
        fetched: &[Fetched],
    ) -> Self {
        let skills: Vec<_> = fetched.iter().map(|fetched| &fetched.skill).collect();
        let rivals = Rivals::new(options.neighbours, &skills);
        Self { store, options, stored, rivals, licences: LicenceDetector::default() }
    }

    /// Checks the skill that was at `position` in the list given to [`new`](Self::new), and decides
    /// its state.
    pub fn assess(&self, position: usize, fetched: Fetched) -> Result<Assessed> {
        let Fetched { skill, layout, lock_entry, in_pack } = fetched;
        let tree = layout.tree();
        let mut version = NewVersion::of(&skill.bundle, &skill.origin);
        version.standing.is_imported = true;
        version.standing.is_provisional = true;
        // A pack's version that does not become the head is compared with the pack's own versions.
        let behind = in_pack.filter(|pack| !self.stored.may_pack_move_head(&version, pack));
        let previous = self.previous_version(&version, behind)?;
        let previous_files = previous.as_ref().map_or(&[][..], |previous| &previous.files);
        let changes = lockmount_store::diff::between(previous_files, &skill.bundle.files);
        let diff: String = changes.iter().map(ToString::to_string).collect();

        let vouched = (self.options.vouch)(&version.digest)
            .or_else(|| self.stored.reused_holds(&version.digest));
        let vouched = vouched.map(|vouched| vouched.reusable(self.options.policy));
        let sandboxed = self.sandboxed(&skill.bundle, &version, vouched.as_ref())?;
        let probed = self.probed(&skill.bundle, &version)?;
        let subject = Subject {
            probed: probed.as_ref(),
            vouched: vouched.as_ref(),
            sandbox: self.options.sandbox,
            sandboxed: &sandboxed,
            skill: &skill,
            texts: Texts::of(&skill.bundle, self.options.policy),
            version: &version,
            tree,
            layout,
            lock_entry: lock_entry.map(|entry| entry.name.as_str()),
            previous_files,
            diff: &diff,
            policy: self.options.policy,
            rivals: &self.rivals,
            position,
            identical: self.stored.with_digest(&version.digest),
            home: self.store.home(),
            dry_run: self.options.dry_run,
            licences: &self.licences,
        };
        let outcome = checks::run(&subject)?;
        let was_held = self.stored.was_held(&version.digest);
        let updates_pack = in_pack.is_some_and(|pack| pack.is_update);
        let ImportDecision { state, reason } =
            decision::decide(&subject, &outcome, was_held, updates_pack);
        version.standing.state = state;

        let record = Intake::new(tree, &skill, outcome.checks, state, &reason);
        let imported = Imported {
            version: self.preview(&version),
            change: self.stored.change(&version, behind, &record, self.options.dry_run),
            intake: record.clone(),
            diff: previous.is_some().then_some(diff),
            updates: previous.map(|previous| previous.label),
        };
        let FetchedSkill { bundle, former, .. } = skill;
        let observed = match sandboxed {
            Sandboxed::Seen(observed) if self.options.examiner.is_some() => Some(observed),
            _ => None,
        };
        let arrival = Arrival { bundle, version, reason, record, former, observed };
        Ok(Assessed { arrival, imported, keeps_head: behind.is_some() })
    }

    /// Runs the skill if that is asked for, and no trusted index has done it. Otherwise what the same
    /// content did earlier stands, so that a plain import undoes no hold.
    fn sandboxed(
        &self,
        bundle: &Bundle,
        version: &NewVersion,
        vouched: Option<&Vouched>,
    ) -> Result<Sandboxed> {
        let earlier = match self.stored.with_digest(&version.digest) {
            [] => None,
            _ => observed::of(self.store, &version.digest, &version.origin)?,
        };
        let is_reused = vouched.is_some_and(|vouched| vouched.check(&CheckId::Sandbox).is_some());
        Ok(match self.options.examiner.as_ref().filter(|_| !is_reused) {
            None => earlier.map_or(Sandboxed::NotAsked, Sandboxed::Seen),
            Some(Err(why)) => Sandboxed::Failed(why.clone()),
            Some(Ok(examiner)) => match examiner.examine(bundle, earlier) {
                Ok(observed) => Sandboxed::Seen(observed),
                Err(error) => Sandboxed::Failed(message_with_cause(&error)),
            },
        })
    }

    /// Runs the safety suite if there is an agent for that, unless the same content has failed it
    /// before. No later import undoes that, since a bad skill need not do harm each time.
    fn probed(&self, bundle: &Bundle, version: &NewVersion) -> Result<Option<Probed>> {
        let earlier = evaluated::of(self.store, &version.digest, &version.origin)?;
        let failed =
            earlier.iter().find(|result| result.kind == "safety" && result.verdict == "fail");
        Ok(match failed {
            Some(EvalResult { agent, time, .. }) => Some(Probed {
                verdict: Verdict::Hold,
                why: format!("it has failed the suite on {agent}, at {time}"),
                findings: Vec::new(),
            }),
            None => (self.options.probe)(bundle, version),
        })
    }

    /// Returns the last allowed version from the same origin, unless it has the same content. If a
    /// pack brings the version in `behind` the head, only that pack's versions count.
    fn previous_version(
        &self,
        new: &NewVersion,
        behind: Option<&InPack>,
    ) -> Result<Option<PreviousVersion>> {
        let last_allowed = self
            .stored
            .at(&new.origin)
            .iter()
            .filter(|stored| stored.is_allowed())
            .filter(|stored| behind.is_none_or(|pack| pack.earlier_pins.contains(&stored.digest)))
            .max_by_key(|stored| stored.history.head_order);
        let Some(previous) = last_allowed.filter(|stored| stored.digest != new.digest) else {
            return Ok(None);
        };
        let files = self.store.trusted_version(previous)?.files(self.store.blobs())?;
        Ok(Some(PreviousVersion { label: previous.label.clone(), files }))
    }

    /// Predicts the version that the store would have, for a dry run.
    fn preview(&self, new: &NewVersion) -> Version {
        let mut same_content = self.stored.with_digest(&new.digest).iter();
        match same_content.find(|stored| keeps_its_standing(stored)) {
            Some(stored) => Version { origin: new.origin.clone(), ..stored.clone() },
            None => new.clone().preview(""),
        }
    }
}

/// Returns whether a stored version keeps its standing when the same content is imported.
fn keeps_its_standing(stored: &Version) -> bool {
    let is_allowed = stored.standing.state == State::Allowed;
    if stored.standing.is_provisional {
        is_allowed
    } else {
        stored.history.head_order.is_some() || !is_allowed
    }
}

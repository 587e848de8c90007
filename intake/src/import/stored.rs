//! What the store had before an import, and how each imported skill differs from that.

use std::collections::{HashMap, HashSet};

use lockmount_skill::{Digest, Origin, SKILL_FILE, State};
use lockmount_store::{NewVersion, Store, Version};
use serde::Serialize;

use super::InPack;
use crate::checks::{CheckId, Layout, Verdict, Vouched};
use crate::{Intake, Result};

/// How a skill differs from what the store had at its origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    /// Nothing has been imported from this origin.
    New,
    /// The files are not those of the origin's head.
    Changed,
    /// The files are the same, but other checks hold them or they earn another state.
    Rejudged,
    /// The files, the holds and the state are all the same.
    Unchanged,
}

/// The store's versions, indexed once for the whole import.
pub(super) struct Stored<'a> {
    store: &'a Store,
    by_digest: HashMap<Digest, Vec<Version>>,
    by_origin: HashMap<Origin, Vec<Version>>,
    /// The content that has ever been held.
    once_held: HashSet<Digest>,
}

impl<'a> Stored<'a> {
    /// Reads the versions and the decisions of `store`.
    pub fn read(store: &'a Store) -> Result<Self> {
        let mut by_digest = HashMap::<_, Vec<_>>::new();
        let mut by_origin = HashMap::<_, Vec<_>>::new();
        for version in store.versions()? {
            by_digest.entry(version.digest).or_default().push(version.clone());
            by_origin.entry(version.origin.clone()).or_default().push(version);
        }
        let holds = store.decisions(None)?.into_iter().filter(|made| made.state == State::Held);
        Ok(Self { store, by_digest, by_origin, once_held: holds.map(|made| made.digest).collect() })
    }

    /// Returns the versions that have the content `digest`, at any origin.
    pub fn with_digest(&self, digest: &Digest) -> &[Version] {
        self.by_digest.get(digest).map_or(&[], Vec::as_slice)
    }

    /// Returns the versions of the skill at `origin`.
    pub fn at(&self, origin: &Origin) -> &[Version] {
        self.by_origin.get(origin).map_or(&[], Vec::as_slice)
    }

    /// Lists each imported skill's head with the record of its import, in the order of their origins.
    /// A skill is left out if a person has blocked or yanked every version of it.
    pub fn imports(&self) -> Vec<(&Version, Intake)> {
        let is_rejected =
            |version: &Version| matches!(version.standing.state, State::Blocked | State::Yanked);
        let mut imports: Vec<_> = (self.by_origin.values())
            .filter(|versions| !versions.iter().all(is_rejected))
            .filter_map(|versions| versions.iter().find(|version| version.history.is_head))
            .filter_map(|head| Some((head, self.record_of_import(head)?)))
            .collect();
        imports.sort_by_key(|(head, _)| &head.origin);
        imports
    }

    /// Returns whether the content `digest` has ever been held.
    pub fn was_held(&self, digest: &Digest) -> bool {
        self.once_held.contains(digest)
    }

    /// Returns the holds that an earlier import of the content `digest` took from a public index. They
    /// stand while no index has newer verdicts, so that an index which is down undoes no hold.
    pub fn reused_holds(&self, digest: &Digest) -> Option<Vouched> {
        let holds_in = |record: Intake| {
            let mut holds = record.checks;
            holds.retain(|check| check.verdict == Verdict::Hold && check.reused.is_some());
            let voucher = holds.first()?.reused.clone()?;
            let verdicts = holds.into_iter().map(|check| (check.id, check.verdict)).collect();
            Some(Vouched { voucher, verdicts })
        };
        let versions = self.with_digest(digest).iter();
        versions.filter_map(|version| self.record_of_import(version)).find_map(holds_in)
    }

    fn head(&self, origin: &Origin) -> Option<&Version> {
        self.at(origin).iter().find(|stored| stored.history.is_head)
    }

    /// Returns whether a pack's `version` may become the head. Other sets follow the head, and a pack
    /// may lag behind it. So a pack moves it only from one of its own pins, and only to new content.
    pub fn may_pack_move_head(&self, version: &NewVersion, pack: &InPack) -> bool {
        let Some(head) = self.head(&version.origin) else { return true };
        head.digest == version.digest
            || (pack.earlier_pins.contains(&head.digest)
                && self.once_head(&version.origin, &version.digest).is_none())
    }

    /// Returns the version with `digest`, if that has ever been the head of `origin`.
    fn once_head(&self, origin: &Origin, digest: &Digest) -> Option<&Version> {
        let mut heads = self.at(origin).iter().filter(|stored| stored.history.head_order.is_some());
        heads.find(|stored| stored.digest == *digest)
    }

    /// Compares `version` and its new `record` with the origin's head. If a pack brings it in `behind`
    /// the head, it is compared with its own last import, or else with the pack's last pin.
    /// A dry run does not try the mirror, so that check is not compared if `is_dry_run`.
    pub fn change(
        &self,
        version: &NewVersion,
        behind: Option<&InPack>,
        record: &Intake,
        is_dry_run: bool,
    ) -> Change {
        let NewVersion { origin, digest, .. } = version;
        let head = match behind {
            None => self.head(origin),
            Some(pack) => {
                let mut digests = [digest].into_iter().chain(pack.earlier_pins.iter().rev());
                digests.find_map(|digest| self.once_head(origin, digest))
            }
        };
        let Some(head) = head else { return Change::New };
        if head.digest != version.digest {
            return Change::Changed;
        }
        let Some(earlier) = self.record_of_import(head) else { return Change::New };
        let holds = |record: &Intake| -> Vec<CheckId> {
            let holding = record.checks.iter().filter(|check| check.verdict == Verdict::Hold);
            let ids = holding.map(|check| check.id.clone());
            ids.filter(|id| !(is_dry_run && *id == CheckId::Mirror)).collect()
        };
        let in_sandbox = |record: &Intake| {
            let check = record.checks.iter().find(|check| check.id == CheckId::Sandbox);
            check.map(|check| check.findings.len())
        };
        let is_same = holds(&earlier) == holds(record)
            && earlier.state == record.state
            && in_sandbox(&earlier) == in_sandbox(record);
        if is_same { Change::Unchanged } else { Change::Rejudged }
    }

    /// Lists the heads that were imported from under `folder` of a tree that no longer has them.
    /// A head that a person has yanked or blocked has been dealt with, and is left out.
    /// So are the origins that are known to be `present`.
    pub fn gone_from(
        &self,
        layout: &Layout,
        folder: &str,
        present: &HashSet<&Origin>,
    ) -> Vec<Version> {
        let tree = layout.tree();
        let start = tree.origin(folder);
        let is_gone = |Intake { origin, path, .. }: Intake| {
            let skill_file = format!("{path}/{SKILL_FILE}");
            let is_under = folder.is_empty() || skill_file.starts_with(&format!("{folder}/"));
            is_under
                && origin == tree.origin(&path)
                && !tree.unfetched_submodules().any(|at| skill_file.starts_with(&format!("{at}/")))
                && !layout.has_file(skill_file.trim_start_matches('/'))
        };
        let heads = self.by_origin.values().flatten().filter(|version| version.history.is_head);
        let mut gone: Vec<_> = heads
            .filter(|head| head.origin.is_within(&start))
            .filter(|head| !present.contains(&head.origin))
            .filter(|head| !matches!(head.standing.state, State::Blocked | State::Yanked))
            .filter(|head| self.record_of_import(head).is_some_and(is_gone))
            .cloned()
            .collect();
        gone.sort_by(|left, right| left.origin.cmp(&right.origin));
        gone
    }

    /// Returns the record of the import of `version` from its own origin. A record that cannot be
    /// verified counts as none, so that importing again replaces it.
    fn record_of_import(&self, version: &Version) -> Option<Intake> {
        let record = Intake::of(self.store, version).ok()??;
        (record.origin == version.origin && !record.checks.is_empty()).then_some(record)
    }
}

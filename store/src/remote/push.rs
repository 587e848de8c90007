//! Publishes a store to a remote. What is there already is merged, and never replaced.
//!
//! A push may race with another publisher's, so it goes in rounds. [`Push::draft`] uploads the files
//! and returns the next index, the caller may add sets to that and check it, and [`Push::publish`]
//! writes it unless the remote's index has changed meanwhile. If it has, the caller drafts again.

mod base;
mod secrecy;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use lockmount_skill::{Digest, Origin};

use super::change::Change;
use super::chronicle::{self, Chronicler};
use super::draft::{Draft, may_publish};
use super::groups::regroup;
use super::merge::Publishable;
use super::policy::{self, Merged};
use super::reading::{Found, Memory};
use super::sealing::Sealing;
use super::signers::unvouched;
use super::tidy::tidy_after_move;
use super::{Index, Listed, Objects, list_versions, pull_versions};
use super::{roles, shed, upload, withheld};
use crate::keys::PrivateKey;
use crate::local_secrets::StoredSecret;
use crate::roster::Rights;
use crate::ruling::Ruling;
use crate::{Error, Lease, Progress, Result, Store, Timestamp, Version};

/// How many races a push may lose. Each lost race is another publisher's success.
const MAX_ROUNDS: u64 = 30;

/// For how many days an index keeps what nothing needs, unless its policy has `keep_days`.
const KEEP_DAYS: u32 = 90;

/// How much is pushed. Each scope includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// Only decisions, so that a revocation waits for no upload.
    Decisions,
    /// Also the versions that the remote lacks.
    Versions,
    /// Also the sets and the policy. The index is signed anew even if nothing has changed.
    All,
    /// Also every object that the remote has already. An index that is gone or refused is replaced.
    Repair,
}

/// What a push is for, beyond its [`Scope`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    /// It sends what the home has.
    #[default]
    Home,
    /// Its sets and its policy are a repository's, which the caller adds, and never the home's.
    Repository,
    /// It signs the index anew, and sheds what has grown old.
    Renewal,
}

/// What a push has sent.
#[derive(Clone, Debug, Default)]
pub struct Sent {
    /// The number of the remote's index afterwards.
    pub serial: u64,
    /// How many versions the index has gained.
    pub versions: usize,
    /// How many decisions the index has gained.
    pub decisions: usize,
    /// How many objects were written.
    pub objects: usize,
    /// The size of those objects together.
    pub bytes: u64,
    /// The versions that stay in this home, since they hold a local secret.
    pub left_out: Vec<StoredSecret>,
    /// Why the remote still has objects that are purged, or that have moved to a confidential prefix.
    pub not_removed: Option<String>,
    /// Whether the policy was not pushed, since another publisher has changed it too.
    pub has_policy_conflict: bool,
    /// What else the user should know.
    pub warnings: Vec<String>,
}

/// A push that is under way.
pub struct Push<'a> {
    store: &'a Store,
    to: &'a dyn Objects,
    scope: Scope,
    purpose: Purpose,
    /// The origins whose versions and channels stay as they are published.
    kept_back: HashSet<Origin>,
    /// The text of the policy that the caller means to publish, which may have a mistake.
    coming_policy: Option<String>,
    /// Whether that policy has turned out to stay behind.
    is_policy_kept: bool,
    key: PrivateKey,
    /// The versions whose objects an earlier round has written, each with the group that it had then.
    uploaded: HashSet<(Digest, Origin, Option<String>)>,
    /// The lines whose objects have been copied to another place, as they were before.
    moved: Vec<Listed>,
    sent: Sent,
    lost_rounds: u64,
    chronicler: Option<&'a dyn Chronicler>,
    _lease: Lease,
}

impl<'a> Push<'a> {
    /// Starts a push from `store`, and sends nothing yet.
    pub fn begin(store: &'a Store, to: &'a dyn Objects, scope: Scope) -> Result<Self> {
        Ok(Self {
            _lease: store.locks().lease()?,
            key: store.keys.signing_key()?,
            store,
            to,
            scope,
            purpose: Purpose::Home,
            kept_back: HashSet::new(),
            coming_policy: None,
            is_policy_kept: false,
            uploaded: HashSet::new(),
            moved: Vec::new(),
            sent: Sent::default(),
            lost_rounds: 0,
            chronicler: None,
        })
    }

    /// Gives the push another purpose than to send what the home has.
    #[must_use]
    pub fn with_purpose(self, purpose: Purpose) -> Self {
        Self { purpose, ..self }
    }

    /// Leaves the versions and the channels at `origin` out of every later draft. Returns whether
    /// they were in until now.
    pub fn keep_back(&mut self, origin: Origin) -> bool {
        self.kept_back.insert(origin)
    }

    /// Makes the push record each change of a set or of the policy as a decision.
    #[must_use]
    pub fn recorded_by(self, chronicler: &'a dyn Chronicler) -> Self {
        Self { chronicler: Some(chronicler), ..self }
    }

    /// Takes in the remote's index, uploads what the remote lacks, and returns the next index.
    pub fn draft(&mut self, progress: Progress) -> Result<Draft> {
        let memory = Memory::of(self.store, self.to.url(), None)?;
        let Found { index: base, is_continuation } = self.base(&memory)?;
        let seen_serial = memory.known.map_or(0, |known| known.serial);
        let limits = match base.own_rights(self.store)? {
            Rights::Limited(grant) => Some(grant.clone()),
            _ => None,
        };
        // Only a snapshot can leap to a higher number.
        let last_serial = if limits.is_some() { base.serial } else { seen_serial.max(base.serial) };
        let mut draft = Draft {
            index: base.clone(),
            base,
            serial: last_serial.saturating_add(1),
            is_catching_up: !is_continuation,
            limits,
            policy: Merged::Untouched,
            policy_fault: None,
            unplaced: Vec::new(),
            purpose: self.purpose,
            old: Vec::new(),
            scope: self.scope,
            left_out: Vec::new(),
        };
        if draft.is_catching_up()
            && let Some(kept) = memory.kept
            && kept.roster == draft.index.roster
        {
            draft.index.endorsements = kept.endorsements;
        }
        if draft.wants_sets() {
            let has_lost = draft.is_catching_up();
            let merged =
                policy::merge(self.store, self.to.url(), &mut draft.index, draft.serial, has_lost);
            // A broken policy holds up nothing else.
            match merged {
                Ok(merged) => draft.policy = merged,
                Err(error) => draft.policy_fault = Some(error.with_cause()),
            }
        }
        let mut rulings = self.store.registry.rulings().all()?;
        let takes_versions = self.scope > Scope::Decisions || draft.is_catching_up();
        if takes_versions {
            let added = self.add_versions(&mut draft, &rulings, progress);
            if self.scope > Scope::Decisions {
                added?;
            } else if added.is_err() {
                // A revocation goes out even so. The next push sends the versions, or says why not.
                draft.index.versions = draft.base.versions.clone();
                draft.old.clear();
            }
        }
        // A promotion can break a set, so it goes only with a push that is checked for that.
        // A rollout's stage also waits for a push that lists its version.
        rulings.retain(|ruling| {
            ruling.widens().is_none_or(|origin| takes_versions && !self.kept_back.contains(origin))
        });
        draft.index.merge_rulings(rulings);
        if draft.limits.is_none() {
            let trusted = self.store.keys.trusted()?;
            draft.index.settings.publishers.extend(trusted.iter().map(|key| key.id().to_owned()));
        }
        Ok(draft)
    }

    /// Fetches the versions that the home lacks and may publish, and uploads and lists those that the
    /// remote lacks.
    fn add_versions(
        &mut self,
        draft: &mut Draft,
        rulings: &[Ruling],
        progress: Progress,
    ) -> Result<()> {
        let groups = self.groups(draft)?;
        let wanted = draft.wanted();
        let Draft { index, base, left_out, unplaced, .. } = &mut *draft;
        list_versions(self.store, base)?;
        pull_versions(self.store, self.to, base, &wanted, false, &|_, _| ())?;
        let mut own = upload::publishable(self.store, rulings, base, self.scope, left_out)?;
        if groups.is_none() {
            *unplaced = secrecy::with_new_versions(&own, base);
            self.kept_back.extend(unplaced.iter().cloned());
        }
        own.retain(|own| !self.kept_back.contains(&own.version.origin));
        index.merge_versions(&own);
        if let Some(groups) = groups {
            groups.place_new(&mut index.versions, &base.versions);
        }
        let own = draft.set_aside(own);
        self.upload_new(&own, &draft.base, &draft.index, progress)
    }

    /// Signs and writes the change, and returns what the whole push has sent.
    ///
    /// If another publisher was quicker, this waits a little and returns `None`. What the home's key
    /// may not do is left out, and is an error once the rest is written.
    pub fn publish(&mut self, mut draft: Draft) -> Result<Option<Sent>> {
        let url = self.to.url();
        self.shed(&mut draft)?;
        if self.scope > Scope::Decisions {
            self.move_confidential(&mut draft)?;
        }
        let is_full = draft.limits.is_none();
        let signs_anew = is_full && (draft.wants_sets() || self.purpose == Purpose::Renewal);
        if signs_anew || (is_full && self.purpose == Purpose::Repository) {
            policy::endorse(&mut draft.index, &self.key);
        }
        let mut change = Change::between(&draft.base, &draft.index);
        let mut breaches = Vec::new();
        if let Some(grant) = &draft.limits {
            let signer = self.key.public.id();
            roles::adapt(&draft.base, signer, grant, &mut change.decisions);
            (change, breaches) = roles::sift(&draft.base, signer, grant, change);
        }
        let mut records = Vec::new();
        if let Some(chronicler) = self.chronicler {
            let policy = change.reserved.as_ref().and(draft.index.policy.as_deref());
            records =
                chronicle::rulings(self.store, chronicler, &draft.base, &change.sets, policy)?;
            change.decisions.extend(records.iter().cloned());
        }
        let listed: HashSet<_> = draft.base.versions.iter().map(Listed::key).collect();
        let mut sent = Sent {
            serial: draft.base.serial,
            versions: change.versions.iter().filter(|line| !listed.contains(&line.key())).count(),
            decisions: change.decisions.len(),
            has_policy_conflict: draft.policy == Merged::Conflict,
            warnings: draft.base.position.ignored.clone(),
            ..self.sent.clone()
        };
        let mut published = None;
        if signs_anew || change != Change::default() {
            let sealing = Sealing {
                key: &self.key,
                base: &draft.base,
                serial: draft.serial,
                is_full: draft.limits.is_none(),
                starts_anew: draft.is_catching_up() || self.scope == Scope::Repair,
            };
            let Some(index) = sealing.write(self.to, change, &draft.index)? else {
                self.back_off()?;
                return Ok(None);
            };
            chronicle::enter(self.store, &records)?;
            sent.serial = index.serial;
            published = Some(index);
        }
        // A limited key cannot mend a remote that was put back, so the home goes on expecting more.
        if let Some(index) =
            published.as_ref().filter(|_| !draft.is_catching_up || draft.limits.is_none())
        {
            index.take_in(self.store, url)?;
            if draft.policy == Merged::Taken && index.policy == draft.index.policy {
                policy::agree(self.store, url, index)?;
            }
            if index.roster != draft.base.roster {
                sent.warnings.extend(unvouched(self.store, index)?);
            }
        }
        if self.scope > Scope::Decisions {
            let index = published.as_ref().unwrap_or(&draft.base);
            let tidied = tidy_after_move(self.store, self.to, index, &self.moved);
            sent.not_removed = tidied.err().map(|error| error.with_cause());
        }
        if let Some(grant) = &draft.limits {
            let scope = if self.purpose == Purpose::Repository { Scope::All } else { self.scope };
            let earlier = withheld::report(self.store, url, &draft.base, grant, scope, breaches);
            sent.warnings.extend(earlier?);
        }
        Ok(Some(Sent { left_out: draft.left_out, ..sent }))
    }

    /// Takes out of the draft what the index has shed before. A full publisher's `push` also sheds
    /// what has grown old since.
    fn shed(&mut self, draft: &mut Draft) -> Result<()> {
        let Draft { index, base, .. } = draft;
        if let Some(horizon) = base.settings.horizon {
            shed::shed(index, horizon, Some(base));
        }
        let is_upkeep = self.scope >= Scope::All || self.purpose == Purpose::Renewal;
        if is_upkeep && draft.limits.is_none() && base.position.tip.is_some() {
            let days = index.policy().and_then(|policy| policy.keep_days).unwrap_or(KEEP_DAYS);
            let horizon = Timestamp::now().days_before(days);
            let whole = index.clone();
            shed::shed(index, horizon, None);
            if *index != whole {
                index.settings.horizon = index.settings.horizon.max(Some(horizon));
                shed::archive(self.to, whole, index)?;
            }
        }
        let listed: HashSet<_> = index.versions.iter().map(Listed::key).collect();
        draft.old.retain(|old| listed.contains(&(old.version.digest, old.version.origin.clone())));
        self.upload_new(&draft.old, base, index, &|_, _| ())
    }

    /// Copies each version that the policy now gives another place, and has the draft say so.
    fn move_confidential(&mut self, draft: &mut Draft) -> Result<()> {
        let Some(groups) = self.groups(draft)? else { return Ok(()) };
        let purged = self.store.registry.purges().all()?;
        let may_publish = may_publish(draft.limits.as_ref());
        let may_move = |line: &Listed| !purged.contains(&line.digest) && may_publish(&line.origin);
        let lines = &mut draft.index.versions;
        self.moved.extend(regroup(self.to, lines, &groups, may_move, &mut self.sent)?);

        // The files of a version that was shed are still at the remote, and must not stay public.
        let confidential = |index: &Index| index.policy().map(|policy| policy.confidential);
        let has_new_groups = confidential(&draft.index)
            .filter(|groups| !groups.is_empty())
            .is_some_and(|groups| Some(groups) != confidential(&draft.base));
        if draft.limits.is_none() && (has_new_groups || self.scope == Scope::Repair) {
            let mut lines = shed::archived_versions(self.to, &draft.index)?;
            lines.retain(|line| line.group.is_none());
            lines.extend(draft.index.versions.iter().cloned());
            self.moved.extend(regroup(self.to, &mut lines, &groups, may_move, &mut self.sent)?);
        }
        Ok(())
    }

    /// Waits after a lost race, or fails if there have been too many.
    fn back_off(&mut self) -> Result<()> {
        // Rivals wait for different times, so that they do not meet again.
        let jitter = u64::from(getrandom::u32()? % 70);
        std::thread::sleep(Duration::from_millis(jitter + self.lost_rounds * 10));
        self.lost_rounds += 1;
        if self.lost_rounds == MAX_ROUNDS {
            let source = "its index keeps changing, or it refuses every If-Match".into();
            return Err(Error::Remote { action: "write to", url: self.to.url().into(), source });
        }
        Ok(())
    }

    /// Uploads those of the home's `own` versions that have an envelope which `base` does not list.
    fn upload_new(
        &mut self,
        own: &[Publishable],
        base: &Index,
        next: &Index,
        progress: Progress,
    ) -> Result<()> {
        let listed: HashSet<_> =
            base.versions.iter().flat_map(|listed| &listed.attestations).collect();
        let groups: HashMap<_, _> =
            next.versions.iter().map(|line| ((line.digest, &line.origin), &line.group)).collect();
        let mut new = Vec::new();
        for publishable in own {
            let Version { digest, origin, .. } = &publishable.version;
            let is_needed = self.scope == Scope::Repair
                || publishable.attestations().any(|envelope| !listed.contains(&envelope));
            let group = groups.get(&(*digest, origin)).and_then(|group| (*group).clone());
            if is_needed && self.uploaded.insert((*digest, origin.clone(), group)) {
                new.push(publishable);
            }
        }
        upload::upload(self.store, self.to, next, &new, self.scope, &mut self.sent, progress)
    }
}

//! Says which parts of a change a key with a limited role may make.
//!
//! A publisher leaves the other parts out before it signs. A host ignores a change that has any.

use std::collections::{HashMap, HashSet};

use lockmount_skill::{Digest, Layer, Origin, State, clock, look, pattern, yaml};
use serde::Deserialize;

use super::change::Change;
use super::{Index, Listed, PublishedCommit};
use crate::About;
use crate::fleet_policy::Role;
use crate::roster::{Globs, Grant};
use crate::ruling::{Basis, Ruling};

const ONLY_REVOKES: &str = "it may only hold, block and yank";
const OUTSIDE_SCOPE: &str = "that is outside its scope";

/// A part of a change that its signer may not make.
pub(super) struct Breach {
    pub part: Part,
    /// What is wrong, in words that can follow the key's name.
    pub message: String,
}

/// One part of a change.
pub(super) enum Part {
    Version(Listed),
    Decision(Box<Ruling>),
    /// A set, or something that is reserved for full publishers.
    Other,
}

/// Splits a `change` to `index` into what the key `signer` may do under `grant`, and the rest.
pub(super) fn sift(
    index: &Index,
    signer: &str,
    grant: &Grant,
    change: Change,
) -> (Change, Vec<Breach>) {
    let mut judge = Judge::new(index, signer, grant);
    let mut permitted = Change::default();
    let mut breaches = Vec::new();
    if change.reserved.is_some() {
        let message = "may not change the policy: only a full publisher may".into();
        breaches.push(Breach { part: Part::Other, message });
    }
    for line in change.versions {
        match judge.version(&line) {
            Ok(()) => permitted.versions.push(line),
            Err(why) => {
                let Listed { name, label, origin, .. } = &line;
                let message = format!("may not publish {name}@{label} from {origin}: {why}");
                breaches.push(Breach { part: Part::Version(line), message });
            }
        }
    }
    for ruling in change.decisions {
        match judge.decision(&ruling) {
            Ok(()) => permitted.decisions.push(ruling),
            Err(why) => {
                let message = format!("may not {}: {why}", describe(&ruling, index));
                breaches.push(Breach { part: Part::Decision(Box::new(ruling)), message });
            }
        }
    }
    for (file, text) in change.sets {
        match judge.set(&file, text.as_deref()) {
            Ok(()) => drop(permitted.sets.insert(file, text)),
            Err(why) => {
                let message = format!("may not change the set {file}: {why}");
                breaches.push(Breach { part: Part::Other, message });
            }
        }
    }
    for (url, published) in change.repositories {
        match judge.repository(&url, published.as_ref()) {
            Ok(()) => drop(permitted.repositories.insert(url, published)),
            Err(why) => {
                let message = format!("may not publish the repository {url}: {why}");
                breaches.push(Breach { part: Part::Other, message });
            }
        }
    }
    (permitted, breaches)
}

/// Gives a home's own `decisions` the form in which its key may sign them.
///
/// Each revocation is made to stand beside the revocations that the key may not replace. Otherwise
/// it would be refused, though the other one may have been lifted since this home last pulled.
pub(super) fn adapt(index: &Index, signer: &str, grant: &Grant, decisions: &mut [Ruling]) {
    for ruling in decisions.iter_mut() {
        ruling.key.get_or_insert_with(|| signer.to_owned());
    }
    let fixed: HashSet<_> = (index.decisions.iter().chain(&*decisions))
        .filter(|earlier| earlier.is_revocation())
        .filter(|earlier| grant.role == Role::Revoke || earlier.key.as_deref() != Some(signer))
        .map(|earlier| earlier.id.clone())
        .collect();
    for ruling in decisions.iter_mut().filter(|ruling| ruling.is_revocation()) {
        ruling.overrules.retain(|id| !fixed.contains(id));
    }
}

/// Nothing, or the reason for a refusal.
type Verdict = Result<(), &'static str>;

fn require(holds: bool, otherwise: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// Judges the parts of one change in turn. Each part that passes counts for those after it.
struct Judge<'a> {
    index: &'a Index,
    signer: &'a str,
    role: Role,
    origins: Globs,
    sets: Globs,
    /// The lines of each digest, one for each origin.
    lines: HashMap<Digest, Vec<Listed>>,
    /// How the names of the skills outside the key's scope look.
    others_names: HashSet<String>,
    rulings: HashMap<String, Ruling>,
    overruled: HashSet<String>,
}

impl<'a> Judge<'a> {
    fn new(index: &'a Index, signer: &'a str, grant: &Grant) -> Self {
        let mut judge = Self {
            index,
            signer,
            role: grant.role,
            origins: grant.origins(),
            sets: grant.sets(),
            lines: HashMap::new(),
            others_names: HashSet::new(),
            rulings: HashMap::new(),
            overruled: HashSet::new(),
        };
        for line in &index.versions {
            judge.lines.entry(line.digest).or_default().push(line.clone());
            if !judge.origins.covers(&line.origin) {
                judge.others_names.insert(look(line.name.as_str()));
            }
        }
        index.decisions.iter().for_each(|ruling| judge.note(ruling));
        judge
    }

    fn note(&mut self, ruling: &Ruling) {
        self.overruled.extend(ruling.overrules.iter().cloned());
        self.rulings.insert(ruling.id.clone(), ruling.clone());
    }

    fn lines_of(&self, digest: &Digest) -> &[Listed] {
        self.lines.get(digest).map_or(&[], Vec::as_slice)
    }

    fn line(&self, digest: &Digest, origin: &Origin) -> Option<&Listed> {
        self.lines_of(digest).iter().find(|line| line.origin == *origin)
    }

    /// A decision is about content, wherever that is found. So a key decides only on content that no
    /// origin outside its scope has.
    fn require_unshared(&self, digest: &Digest) -> Verdict {
        let is_own = self.lines_of(digest).iter().all(|line| self.origins.covers(&line.origin));
        require(is_own, "an origin outside its scope has that version")
    }

    /// A key moves only its own skills' channels, and only to versions that those skills have.
    fn require_own_line(&self, digest: &Digest, origin: &Origin) -> Verdict {
        require(self.line(digest, origin).is_some() && self.origins.covers(origin), OUTSIDE_SCOPE)
    }

    fn version(&mut self, line: &Listed) -> Verdict {
        require(self.role == Role::Publish, ONLY_REVOKES)?;
        require(self.origins.covers(&line.origin), OUTSIDE_SCOPE)?;
        let is_storable = line.head.is_none_or(|head| head <= clock::LATEST.unsigned_abs());
        require(is_storable, "its time is out of range")?;
        let is_named = |group: &String| {
            self.index.policy().is_some_and(|policy| policy.confidential.contains_key(group))
        };
        require(line.group.as_ref().is_none_or(is_named), "the policy has no such group")?;
        if let Some(earlier) = self.line(&line.digest, &line.origin) {
            let is_same = earlier.name == line.name && earlier.label == line.label;
            require(is_same, "a published version keeps its name and its label")?;
            if earlier.imported != line.imported {
                self.require_unshared(&line.digest)?;
            }
            return Ok(());
        }
        self.require_unshared(&line.digest)?;
        let has_name = |other: &Listed| other.origin == line.origin && other.name == line.name;
        let is_free = !self.others_names.contains(&look(line.name.as_str()))
            || self.index.versions.iter().any(has_name);
        require(is_free, "a skill outside its scope has that name")?;
        self.lines.entry(line.digest).or_default().push(line.clone());
        Ok(())
    }

    fn decision(&mut self, ruling: &Ruling) -> Verdict {
        require(ruling.key.as_deref() == Some(self.signer), "the decision names another key")?;
        self.require_well_formed(ruling)?;
        if self.role == Role::Revoke {
            // A later check can lift a rule's hold, and only a person can lift a person's.
            require(ruling.is_revocation() && ruling.basis == Basis::Operator, ONLY_REVOKES)?;
        }
        match (&ruling.about, &ruling.channel) {
            (Some(About::Set(name)), None) => require(self.sets.matches(name), OUTSIDE_SCOPE)?,
            (None, Some((origin, _))) => self.require_own_line(&ruling.digest, origin)?,
            (Some(About::Rollout), None) => {
                let step = ruling.step().ok_or("the decision is malformed")?;
                self.require_own_line(&ruling.digest, &step.plan.origin)?;
            }
            (None | Some(About::Purge), None) if !self.origins.is_unlimited() => {
                require(!self.lines_of(&ruling.digest).is_empty(), OUTSIDE_SCOPE)?;
                self.require_unshared(&ruling.digest)?;
            }
            (None, None) => {}
            (Some(_), _) => return Err("only a full publisher may"),
        }
        for earlier in ruling.overrules.iter().filter_map(|id| self.rulings.get(id)) {
            let is_laxer = earlier.is_revocation() && ruling.rank() < earlier.rank();
            let may_lift = self.role == Role::Publish && earlier.key == ruling.key;
            require(!is_laxer || may_lift, "that would undo a revocation that it may not lift")?;
            // Otherwise it could make another key's revocation its own, and lift that next.
            let is_takeover = earlier.is_revocation() && earlier.key != ruling.key;
            require(!is_takeover || self.role == Role::Revoke, "another key has revoked it")?;
        }
        self.note(ruling);
        Ok(())
    }

    /// A ruling that is overruled before it is made could close a circle, in which no ruling holds.
    fn require_well_formed(&self, ruling: &Ruling) -> Verdict {
        let Ruling { id, overrules, time, .. } = ruling;
        let is_id = |text: &String| pattern!(r"^[\w.:-]{1,100}$").is_match(text);
        let is_new = !self.rulings.contains_key(id) && !self.overruled.contains(id);
        let is_storable = (0..clock::LATEST).contains(&time.microseconds());
        let has_good_ids = is_id(id) && overrules.iter().all(is_id) && !overrules.contains(id);
        require(is_new && is_storable && has_good_ids, "the decision is malformed")
    }

    /// A key keeps only its own records, and claims no set or policy that it could not change.
    fn repository(&self, url: &str, published: Option<&PublishedCommit>) -> Verdict {
        require(self.role == Role::Publish, ONLY_REVOKES)?;
        let earlier = self.index.repositories.get(url);
        let is_free = earlier.is_none_or(|earlier| {
            earlier.key == self.signer
                || (self.index.roster.dropped.contains(&earlier.key) && !earlier.has_policy)
        });
        require(is_free, "another key publishes it")?;
        let Some(PublishedCommit { key, sets, has_policy, .. }) = published else { return Ok(()) };
        let is_own =
            |file: &String| file.rsplit_once('.').is_some_and(|(name, _)| self.sets.matches(name));
        require(key == self.signer && !has_policy && sets.iter().all(is_own), OUTSIDE_SCOPE)
    }

    fn set(&self, file: &str, text: Option<&str>) -> Verdict {
        require(self.role == Role::Publish, ONLY_REVOKES)?;
        let parts = pattern!(r"^([^./\x00][^/\x00]*)\.ya?ml$").captures(file);
        let name = parts.filter(|_| file.len() <= 200).ok_or("that is no name for a set")?;
        require(self.sets.matches(&name[1]), OUTSIDE_SCOPE)?;
        let earlier = self.index.sets.get(file).and_then(|text| is_for_organization(text));
        let later = text.map_or(Some(false), is_for_organization).ok_or("it cannot be read")?;
        require(earlier != Some(true) && !later, "the organization's layer needs a full publisher")
    }
}

/// Returns whether a set is at the organization's layer, or `None` if its text cannot be read.
fn is_for_organization(text: &str) -> Option<bool> {
    #[derive(Deserialize)]
    struct Layered {
        layer: Option<Layer>,
    }
    let layer = yaml::parse::<Option<Layered>>(text).ok()?.and_then(|set| set.layer);
    Some(layer == Some(Layer::Organization))
}

/// Says what a ruling does, in words that can follow "may not".
fn describe(ruling: &Ruling, index: &Index) -> String {
    let line = index.versions.iter().find(|line| line.digest == ruling.digest);
    let version =
        line.map_or_else(|| ruling.digest.short(), |line| format!("{}@{}", line.name, line.label));
    match (&ruling.about, &ruling.channel, ruling.state) {
        (Some(About::Purge), ..) => format!("purge {version}"),
        (Some(About::Rollout), ..) => format!("change a rollout of {version}"),
        (Some(about), ..) => format!("record a decision about {about}"),
        (None, Some((_, channel)), _) => format!("promote {version} to {channel}"),
        (None, None, State::Candidate) => format!("put {version} up for review"),
        (None, None, State::Allowed) => format!("allow {version}"),
        (None, None, State::Held) => format!("hold {version}"),
        (None, None, State::Blocked) => format!("block {version}"),
        (None, None, State::Yanked) => format!("yank {version}"),
    }
}

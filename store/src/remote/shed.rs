//! Takes out of an index what no host needs any more, and keeps that in an archive.
//!
//! What is needed follows from the index and a time, the horizon, alone. So every publisher comes to
//! the same answer, and none pushes back what another has shed. By the same rule a version returns
//! once a set pins it again, if the publisher still has it.

use std::collections::{HashMap, HashSet};

use lockmount_skill::{Digest, Origin, State};
use serde::{Deserialize, Serialize};

use super::objects::Kind;
use super::{Index, Listed, Objects, link};
use crate::rollout::{self, Rollout};
use crate::ruling::{self, Basis, Ruling};
use crate::{About, Result, Store, Timestamp};

/// How many allowed versions a head or a channel keeps, so that it can fall back after a yank.
const ALLOWED_KEPT: usize = 3;

/// What one push has shed.
#[derive(Serialize, Deserialize)]
struct Archive {
    /// The archive before it.
    previous: Option<Digest>,
    versions: Vec<Listed>,
    decisions: Vec<Ruling>,
}

/// Takes out of `index` what is older than `horizon` and not needed, except what `staying` has.
pub(super) fn shed(index: &mut Index, horizon: Timestamp, staying: Option<&Index>) {
    let mut by_digest = HashMap::<Digest, Vec<Ruling>>::new();
    for ruling in index.decisions.iter().filter(|ruling| ruling.gives_state()) {
        by_digest.entry(ruling.digest).or_default().push(ruling.clone());
    }
    let mut versions = needed_versions(index, horizon, &by_digest);
    versions.extend(staying.iter().flat_map(|index| index.versions.iter().map(Listed::key)));
    index.versions.retain(|line| versions.contains(&line.key()));

    let listed: HashSet<_> = versions.iter().map(|(digest, _)| *digest).collect();
    let mut ids = needed_promotions(index, &versions);
    ids.extend(needed_steps(index).iter().map(|ruling| ruling.id.clone()));
    for (digest, rulings) in &by_digest {
        ids.extend(needed_states(rulings, listed.contains(digest), horizon));
    }
    ids.extend(staying.iter().flat_map(|index| index.decision_ids()).cloned());
    index.decisions.retain(|ruling| {
        ruling.time >= horizon || ruling.about == Some(About::Purge) || ids.contains(&ruling.id)
    });
}

/// Lists the versions that are young or pinned, that a rollout offers, or that a head or a channel
/// stands for or falls back on.
fn needed_versions(
    index: &Index,
    horizon: Timestamp,
    by_digest: &HashMap<Digest, Vec<Ruling>>,
) -> HashSet<(Digest, Origin)> {
    let young = index.decisions.iter().filter(|ruling| ruling.time >= horizon);
    let decided_lately: HashSet<_> = young.map(|ruling| ruling.digest).collect();
    let mut needed: HashSet<_> = (index.versions.iter())
        .filter(|line| {
            !line.is_older_than(horizon)
                || decided_lately.contains(&line.digest)
                || index.sets.values().any(|text| may_pin(text, line))
        })
        .map(Listed::key)
        .collect();

    let running = rollout::from_steps(needed_steps(index)).into_iter().filter(Rollout::is_running);
    needed.extend(running.map(|rollout| (rollout.digest, rollout.plan.origin)));

    let mut heads: Vec<_> = index.versions.iter().filter(|line| line.head.is_some()).collect();
    heads.sort_by_key(|line| line.head);
    let mut histories = HashMap::<(&Origin, Option<&str>), Vec<Digest>>::new();
    for line in heads {
        histories.entry((&line.origin, None)).or_default().push(line.digest);
    }
    for ((origin, channel), promotions) in promotions_by_channel(index) {
        let history = histories.entry((origin, Some(channel))).or_default();
        for Ruling { digest, .. } in promotions {
            // To promote a version again is to roll back from those after it.
            match history.iter().position(|earlier| earlier == digest) {
                Some(place) => history.truncate(place + 1),
                None => history.push(*digest),
            }
        }
    }
    let allowed_by = |digest: &Digest| {
        let holding = ruling::in_force(by_digest.get(digest)?.clone()).pop()?;
        (holding.state == State::Allowed).then_some(holding.basis)
    };
    for ((origin, _), history) in histories {
        let allowed = || history.iter().rev().filter(|digest| allowed_by(digest).is_some());
        // A production set takes no version that only a rule has allowed.
        let in_production = allowed().filter(|digest| allowed_by(digest) != Some(Basis::Rule));
        let reached = (history.last().into_iter())
            .chain(allowed().take(ALLOWED_KEPT))
            .chain(in_production.take(ALLOWED_KEPT));
        needed.extend(reached.map(|digest| (*digest, origin.clone())));
    }
    needed
}

/// Returns whether a set's text may pin a version, in an entry or a trial. It errs towards yes.
fn may_pin(text: &str, line: &Listed) -> bool {
    let names_skill = text.contains(line.name.as_str())
        || line.origin.spellings().any(|origin| text.contains(&origin));
    let is_its_digest = |after: &str| {
        let digits = after.split(|letter: char| !letter.is_ascii_hexdigit()).next();
        digits.is_some_and(|digits| line.digest.hex().starts_with(digits))
    };
    let is_whole_label = |(start, _): (usize, &str)| {
        !text[start + line.label.len()..].starts_with(|next: char| next.is_ascii_alphanumeric())
    };
    names_skill
        && (text.match_indices(&line.label).any(is_whole_label)
            || text.split(Digest::PREFIX).skip(1).any(is_its_digest))
}

/// Lists the promotions of each channel, oldest first.
fn promotions_by_channel(index: &Index) -> HashMap<(&Origin, &str), Vec<&Ruling>> {
    let mut channels = HashMap::<_, Vec<_>>::new();
    for ruling in &index.decisions {
        if let Some((origin, channel)) = &ruling.channel {
            channels.entry((origin, channel.as_str())).or_default().push(ruling);
        }
    }
    for promotions in channels.values_mut() {
        promotions.sort_by_key(|ruling| (ruling.time, &ruling.id));
    }
    channels
}

/// Lists the promotions of `versions`, and the rollbacks without which a channel would fall back on
/// one of them that was rejected.
fn needed_promotions(index: &Index, versions: &HashSet<(Digest, Origin)>) -> HashSet<String> {
    let mut needed = HashSet::new();
    for ((origin, _), promotions) in promotions_by_channel(index) {
        let mut seen = HashSet::new();
        let mut kept = HashSet::new();
        for Ruling { digest, .. } in &promotions {
            let is_rollback = !seen.insert(digest);
            if versions.contains(&(*digest, origin.clone())) || (is_rollback && !kept.is_empty()) {
                kept.insert(digest);
            }
        }
        let staying = promotions.iter().filter(|ruling| kept.contains(&ruling.digest));
        needed.extend(staying.map(|ruling| ruling.id.clone()));
    }
    needed
}

/// Lists the steps of the rollouts on each channel's last promotion. Those that have ended count too,
/// since a host that has been away may still take one for running.
fn needed_steps(index: &Index) -> Vec<&Ruling> {
    let channels = promotions_by_channel(index);
    let latest: HashSet<_> =
        channels.values().filter_map(|promotions| Some(&promotions.last()?.id)).collect();
    let is_needed =
        |ruling: &&Ruling| ruling.step().is_some_and(|step| latest.contains(&step.plan.follows));
    index.decisions.iter().filter(is_needed).collect()
}

/// Lists those of one digest's `rulings` that must stay.
fn needed_states(rulings: &[Ruling], is_listed: bool, horizon: Timestamp) -> HashSet<String> {
    let in_force = ruling::in_force(rulings.to_vec());
    let is_young = |ruling: &Ruling| ruling.time >= horizon;
    if !is_listed && !in_force.iter().any(Ruling::is_revocation) && !rulings.iter().any(is_young) {
        return HashSet::new();
    }
    let mut needed: HashSet<_> = in_force.into_iter().map(|ruling| ruling.id).collect();
    needed.extend(rulings.iter().filter(|ruling| is_young(ruling)).map(|ruling| ruling.id.clone()));
    // A host that has been away may still have a revocation, and needs the ruling that lifts it. A
    // ruling that stays needs the one that overrules it.
    let mut harmless: HashSet<_> = (rulings.iter())
        .filter(|ruling| !ruling.is_revocation() && !needed.contains(&ruling.id))
        .map(|ruling| &ruling.id)
        .collect();
    while let Some(lifting) = rulings.iter().find(|ruling| {
        !needed.contains(&ruling.id) && ruling.overrules.iter().any(|id| !harmless.contains(id))
    }) {
        needed.insert(lifting.id.clone());
        harmless.remove(&lifting.id);
    }
    needed
}

/// Writes what `whole` has and `next` lacks to an archive, which `next` then names.
pub(super) fn archive(to: &dyn Objects, whole: Index, next: &mut Index) -> Result<()> {
    let Index { mut versions, mut decisions, settings, .. } = whole;
    let lines: HashSet<_> = next.versions.iter().map(Listed::key).collect();
    versions.retain(|line| !lines.contains(&line.key()));
    let ids = next.decision_ids();
    decisions.retain(|ruling| !ids.contains(&ruling.id));
    let archive = Archive { previous: settings.archive, versions, decisions };
    next.settings.archive = Some(link::put(to, Kind::Archive, super::to_json(&archive))?);
    Ok(())
}

/// Fetches the archives of `index`, the oldest first.
fn archives(from: &dyn Objects, index: &Index) -> Result<Vec<Archive>> {
    let mut archives = Vec::new();
    let mut next = index.settings.archive;
    while let Some(digest) = next {
        let archive: Archive = link::fetch_json(from, Kind::Archive, &digest)?;
        next = archive.previous;
        archives.push(archive);
    }
    archives.reverse();
    Ok(archives)
}

/// Lists the versions that `index` has shed, and does not list again.
pub(super) fn archived_versions(from: &dyn Objects, index: &Index) -> Result<Vec<Listed>> {
    let mut seen: HashSet<_> = index.versions.iter().map(Listed::key).collect();
    let lines = archives(from, index)?.into_iter().rev().flat_map(|archive| archive.versions);
    Ok(lines.filter(|line| seen.insert(line.key())).collect())
}

/// Takes in the decisions that `index` has shed, and returns how many were new to this home.
pub fn pull_history(store: &Store, from: &dyn Objects, index: &Index) -> Result<usize> {
    let archives = archives(from, index)?;
    let decisions: Vec<_> = archives.into_iter().flat_map(|archive| archive.decisions).collect();
    store.registry.write(|| store.registry.rulings().enter_pulled(&decisions))
}

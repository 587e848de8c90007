//! The operator's list of what goes into a public index.

use std::collections::BTreeMap;
use std::path::Path;

use lockmount_intake::fetch::Place;
use lockmount_skill::{Digest, Origin, Selector, SkillName, canonical_url};
use serde::Deserialize;

use super::format::{Entry, Member, Source};
use crate::error::{Error, Result};
use crate::home::text_file;
use crate::text::some_of;

const FORMAT: u32 = 1;

/// The file, as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct List {
    #[serde(default, rename = "version")]
    _version: Option<u32>,
    /// Each is a source as `import` takes it, perhaps followed by a space and a branch or a tag.
    pub repositories: Vec<String>,
    /// The skills of each pack: names or origins, each perhaps with a digest.
    #[serde(default)]
    pub packs: BTreeMap<SkillName, Vec<String>>,
    /// Whether to publish how much each skill is used.
    #[serde(default)]
    pub publish_use: bool,
    /// The outcome whose lift is published.
    #[serde(default)]
    pub publish_lift: Option<String>,
}

impl List {
    pub fn read(path: &Path) -> Result<Self> {
        let hint = "list the repositories there, as in `repositories: [acme/skills]`";
        let missing = |cause| Error::invalid(format!("{} {cause}", path.display())).with_hint(hint);
        if !path.exists() {
            return Err(missing("does not exist"));
        }
        let list: Option<Self> = text_file::parse(path, FORMAT)?;
        // A list that a failed copy has cut short must not empty the index.
        list.filter(|list| !list.repositories.is_empty())
            .ok_or_else(|| missing("has no repository"))
    }
}

/// Returns the place that an item of `repositories` names, with its public URL. A path starts at `base`.
pub(super) fn place_of(item: &str, base: &Path) -> Result<(Place, String)> {
    let item = item.trim();
    let (source, reference) = match item.rsplit_once(char::is_whitespace) {
        Some((source, reference)) if !base.join(item).exists() => (source.trim(), Some(reference)),
        _ => (item, None),
    };
    Ok(Place::parse(source, reference, None, base)?.into_public()?)
}

/// Finds the one entry that each of a pack's `items` names. The pack has the members `before`, and
/// has lost those that are `withdrawn`.
pub(super) fn members(
    items: &[String],
    entries: &BTreeMap<Digest, Entry>,
    before: &[Member],
    withdrawn: &[Member],
) -> Result<Vec<Member>> {
    let mut members = Vec::<Member>::new();
    for item in items {
        let member = resolve(item.trim(), entries, before, withdrawn)?;
        if members.iter().any(|other| other.name == member.name) {
            return Err(Error::invalid(format!("it has two skills called {}", member.name)));
        }
        members.push(member);
    }
    Ok(members)
}

/// Finds the member that one item names.
///
/// A name stays with the origin that it has in the pack, until the operator writes another origin or
/// digest. An item with a digest keeps the member that it was once its repository has moved on.
fn resolve(
    item: &str,
    entries: &BTreeMap<Digest, Entry>,
    before: &[Member],
    withdrawn: &[Member],
) -> Result<Member> {
    let selector = Selector::parse(item, |_| false);
    let find = |origin: Option<&Origin>| -> Vec<Member> {
        entries.values().filter_map(|entry| member(entry, selector, origin)).collect()
    };
    let earlier = before.iter().chain(withdrawn).find(|member| {
        member.name.as_str() == selector.skill
            && selector.pin.is_none_or(|pin| pin.matches("", &member.digest))
    });
    let origin = earlier.map(|member| member.source.origin());
    let found = find(origin.as_ref());
    match &found[..] {
        [] => {}
        [member] => return Ok(member.clone()),
        several => return Err(Error::invalid(format!("`{item}` could mean {}", choices(several)))),
    }
    if let Some(member) = before.iter().find(|member| is_pinned_by(member, selector)) {
        return Ok(member.clone());
    }
    let Some(origin) = origin else {
        return Err(Error::not_found(format!("the index has no skill `{item}`")));
    };
    let mut message = format!("the index no longer has `{item}` from {origin}");
    let others = find(None);
    if !others.is_empty() {
        message +=
            &format!("; to take another in its place, list its origin: {}", choices(&others));
    }
    Err(Error::not_found(message))
}

fn choices(members: &[Member]) -> String {
    some_of(members.iter().map(|one| format!("{}@{}", one.source.origin(), one.digest.short())))
}

fn is_pinned_by(member: &Member, selector: Selector) -> bool {
    selector.pin.is_some_and(|pin| pin.matches("", &member.digest))
        && selector.names(&member.name, &member.source.origin())
}

/// Returns an entry as a pack's member, if the selector names it. A name means the skill at `origin`,
/// or without one its earliest publisher. Only a digest names what a place no longer has.
fn member(
    entry: &Entry,
    Selector { skill, pin }: Selector,
    origin: Option<&Origin>,
) -> Option<Member> {
    if pin.is_some_and(|pin| !pin.matches("", &entry.digest)) {
        return None;
    }
    let at = |origin: &str| entry.sources().find(|source| source.origin().is_spelled(origin));
    let source = if skill.starts_with("git+") {
        at(skill)?
    } else if skill == entry.name.as_str() {
        origin.map_or(Some(&entry.source), |origin| at(origin.as_str()))?
    } else {
        return None;
    };
    let member = Member { name: entry.name.clone(), digest: entry.digest, source: source.clone() };
    (pin.is_some() || !source.has_moved_on).then_some(member)
}

impl Entry {
    /// Lists its source, and then its copies.
    pub(super) fn sources(&self) -> impl Iterator<Item = &Source> {
        [&self.source].into_iter().chain(&self.copies)
    }
}

impl Source {
    /// Returns the origin that an import from here has.
    pub fn origin(&self) -> Origin {
        Origin::in_git(&canonical_url(&self.repository, Path::new("/")), &self.path)
    }
}

//! Imports a pack of a public index, and writes its set.
//!
//! The set pins each skill to the pack's digest. While an update waits for a person, that skill follows
//! its head instead: sessions then get the version that was allowed, and the update once it is.
//!
//! `store/packs/SET.json` records where each such set came from.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use lockmount_intake::import::Selection;
use lockmount_skill::{Digest, Origin, SkillName, yaml};
use lockmount_store::{Version, save};
use serde::{Deserialize, Serialize};

use super::format::{Member, Packs};
use super::import::place_of;
use super::reader::PublicIndex;
use crate::error::{Error, ErrorKind, Result, ResultExt};
use crate::home::indexes::IndexAddress;
use crate::home::{Context, sets};
use crate::ops::import::{Import, Imports, import_selected};
use crate::text::some_of;

const RECORDS: &str = "store/packs";

/// The most skills that a pack may have, since each may be a fetch of its own.
const MAX_MEMBERS: usize = 1000;

/// Which pack to import.
#[derive(Clone, Debug)]
pub struct Pack {
    /// Its name in the index.
    pub name: SkillName,
    /// The name of its set, if not its own.
    pub set: Option<SkillName>,
}

/// What [`import`] has done.
#[derive(Debug)]
pub struct ImportedPack {
    /// What became of its skills.
    pub imports: Imports,
    /// The name of its set, unless that was not written, as in a dry run or after a refusal.
    pub set: Option<SkillName>,
}

/// What a home knows of a pack that it has imported.
#[derive(Serialize, Deserialize)]
struct Record {
    pack: SkillName,
    index: String,
    key: String,
    /// The digests of the first import. Any other is an update.
    first: BTreeSet<Digest>,
    /// Each skill's origin, and its `use` in the set.
    entries: BTreeMap<SkillName, (Origin, String)>,
    /// The hashes of the set as it was last written, and as it was just before.
    written: Vec<Digest>,
}

/// Imports a pack's skills, and writes its set if all of them were fetched.
#[tracing::instrument(level = "debug", skip_all)]
pub fn import(cx: &Context, pack: &Pack, request: &Import) -> Result<ImportedPack> {
    let set = pack.set.as_ref().unwrap_or(&pack.name);
    let record_path = cx.home.path().join(RECORDS).join(format!("{set}.json"));
    let existing = sets::in_home(&cx.home)?.remove(set.as_str());
    // Removing the set is how a person stops following a pack.
    let earlier = existing.as_ref().and_then(|_| read_record(&record_path));
    let present =
        existing.map(|path| ensure_unedited(&path, pack, earlier.as_ref())).transpose()?;

    let index = PublicIndex::require(cx, &address_of(cx, request, earlier.as_ref())?)?;
    ensure_same_signer(cx, &index, earlier.as_ref())?;
    let members = members(&index, &pack.name)?;
    let mut selections = Vec::new();
    for Member { digest, source, .. } in &members {
        let is_update = earlier.as_ref().is_some_and(|earlier| !earlier.first.contains(digest));
        selections.push(Ok(Selection::pinned(place_of(&index, source)?, *digest, is_update)));
    }
    let request = Import { index: Some(index.address.clone()), ..request.clone() };
    let imports = import_selected(cx, &request, selections)?;
    if request.dry_run || imports.refused > 0 {
        return Ok(ImportedPack { imports, set: None });
    }

    let stored = cx.home.store()?.versions()?;
    let mut entries = BTreeMap::new();
    for member in &members {
        let mut versions = imports.imported.iter().map(|imported| &imported.version);
        let version =
            versions.find(|version| version.digest == member.digest && version.name == member.name);
        let version =
            version.ok_or_else(|| index.malformed(format!("{} has another name", member.name)))?;
        let before = earlier.as_ref().and_then(|earlier| earlier.entries.get(&member.name));
        entries.insert(member.name.clone(), entry_for(version, before, &stored));
    }
    let text = set_text(&pack.name, &entries);
    let record = Record {
        pack: pack.name.clone(),
        index: index.address.to_string(),
        key: index.key.id().to_owned(),
        first: match earlier {
            Some(earlier) => earlier.first,
            None => members.iter().map(|member| member.digest).collect(),
        },
        entries,
        // The record is saved first, and so must also fit the set that a crash would leave.
        written: present.into_iter().chain([Digest::of(text.as_bytes())]).collect(),
    };
    let json = serde_json::to_vec(&record)?;
    fs::create_dir_all(cx.home.path().join(RECORDS))
        .and_then(|()| save(&record_path, json))
        .with_context(|| format!("cannot write {}", record_path.display()))?;
    sets::write(&cx.home, &format!("{set}.yaml"), &text)?;
    Ok(ImportedPack { imports, set: Some(set.clone()) })
}

/// Lists the packs whose sets the home has.
pub(in crate::ops) fn followed(cx: &Context) -> Result<Vec<Pack>> {
    let pack_of = |set: String| {
        let record = read_record(&cx.home.path().join(RECORDS).join(format!("{set}.json")))?;
        Some(Pack { name: record.pack, set: Some(SkillName::try_from(set).ok()?) })
    };
    Ok(sets::in_home(&cx.home)?.into_keys().filter_map(pack_of).collect())
}

fn read_record(path: &Path) -> Option<Record> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// Returns the hash of the set at `path`, unless a person has written any of it.
fn ensure_unedited(path: &Path, pack: &Pack, record: Option<&Record>) -> Result<Digest> {
    let hash =
        Digest::of(&fs::read(path).with_context(|| format!("cannot read {}", path.display()))?);
    let is_as_written =
        |record: &Record| record.pack == pack.name && record.written.contains(&hash);
    if record.is_some_and(is_as_written) && path.extension().is_some_and(|end| end == "yaml") {
        return Ok(hash);
    }
    let message =
        format!("{} is your own, or has been edited, and is not replaced", path.display());
    Err(Error::conflict(message)
        .with_hint("give the pack's set another name with --as, and `include` that in yours"))
}

/// Returns the index that the request names, or else the pack's own, or else the only trusted one.
fn address_of(cx: &Context, request: &Import, earlier: Option<&Record>) -> Result<IndexAddress> {
    match (&request.index, earlier, &cx.home.config()?.indexes[..]) {
        (Some(address), ..) => Ok(address.clone()),
        (None, Some(earlier), _) => IndexAddress::parse(&earlier.index, Path::new("/")),
        (None, None, [only]) => Ok(only.address.clone()),
        (None, None, _) => Err(Error::invalid("it is not known which index has the pack")
            .with_hint("name it with --index URL")),
    }
}

/// Refuses an update from another key, unless `config.yaml` trusts that key at the pack's address.
fn ensure_same_signer(cx: &Context, index: &PublicIndex, earlier: Option<&Record>) -> Result<()> {
    let key = index.key.id();
    if let Some(earlier) = earlier.filter(|earlier| earlier.key != key)
        && !(index.is_trusted && earlier.index == index.address.to_string())
    {
        let message = format!("the pack was signed by {}, and is now signed by {key}", earlier.key);
        return Err(Error::new(ErrorKind::Denied, message)
            .with_hint("to follow this one, remove the pack's set, or give --as"));
    }
    if !index.is_trusted {
        cx.notices.note(format_args!(
            "the pack's key {key} is not among the `indexes` of config.yaml, so none of its verdicts counts"
        ));
    }
    Ok(())
}

fn members(index: &PublicIndex, name: &SkillName) -> Result<Vec<Member>> {
    let mut packs: Packs = index.json(&index.head.packs)?;
    let Some(members) = packs.remove(name) else {
        let known = if packs.is_empty() { "none".into() } else { some_of(packs.keys()) };
        return Err(Error::not_found(format!(
            "the index at {} has no pack `{name}`",
            index.address
        ))
        .with_hint(format!("its packs are: {known}")));
    };
    if members.len() > MAX_MEMBERS {
        return Err(index.malformed(format!("a pack has over {MAX_MEMBERS} skills")));
    }
    Ok(members)
}

/// Returns the origin and the `use` of a pack's `version`, given those that its name had `before`.
fn entry_for(
    version: &Version,
    before: Option<&(Origin, String)>,
    stored: &[Version],
) -> (Origin, String) {
    let Version { origin, digest, .. } = version;
    let has_allowed =
        |origin: &Origin| stored.iter().any(|known| known.origin == *origin && known.is_allowed());
    match before.filter(|(former, _)| !version.is_allowed() && has_allowed(former)) {
        Some((former, _)) if former == origin => (origin.clone(), origin.to_string()),
        // The skill has moved, and no one entry can follow both places.
        Some(before) => before.clone(),
        None => (origin.clone(), format!("{origin}@{digest}")),
    }
}

fn set_text(pack: &SkillName, entries: &BTreeMap<SkillName, (Origin, String)>) -> String {
    let mut text = format!(
        "# Written by `lockmount import --pack {pack}`, which no longer updates it once it is edited.\n\
         # To add to it, `include` it in a set of your own.\n\
         skills:{}\n",
        if entries.is_empty() { " []" } else { "" }
    );
    for (name, (_, selector)) in entries {
        text += &format!("  - {}  # {name}\n", yaml::quote(selector));
    }
    text
}

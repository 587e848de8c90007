//! Imports a pack of a public index, and writes its set.
//!
//! The set pins each skill to a digest that the pack has pinned. While an update waits for a person, the
//! earlier pin stays, and [`pin_allowed_updates`] moves it once the update is allowed.
//!
//! `store/packs/SET.json` records where each such set came from.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use lockmount_intake::import::{InPack, Selection};
use lockmount_skill::{Digest, Origin, SkillName, State, yaml};
use lockmount_store::{Store, save};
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
    /// Each skill's pins, in the pack's order. The set has the first, and the others wait for a person.
    pins: BTreeMap<SkillName, Vec<Pin>>,
    /// The hashes of the set as it was last written, and as it was just before.
    written: Vec<Digest>,
}

/// A version that a pack has pinned.
#[derive(Clone, Serialize, Deserialize)]
struct Pin {
    origin: Origin,
    digest: Digest,
}

impl Record {
    fn path(cx: &Context, set: &str) -> PathBuf {
        cx.home.path().join(RECORDS).join(format!("{set}.json"))
    }

    fn read(cx: &Context, set: &str) -> Option<Self> {
        serde_json::from_slice(&fs::read(Self::path(cx, set)).ok()?).ok()
    }

    /// Drops the pins that a later, allowed one replaces. If none of a skill's is allowed, only the
    /// latest stays. Returns whether any was dropped.
    fn advance(&mut self, store: &Store) -> Result<bool> {
        let mut has_moved = false;
        for pins in self.pins.values_mut().filter(|pins| pins.len() > 1) {
            let mut current = pins.len() - 1;
            for (position, pin) in pins.iter().enumerate() {
                if store.state(&pin.digest)? == Some(State::Allowed) {
                    current = position;
                }
            }
            pins.drain(..current);
            has_moved |= current > 0;
        }
        Ok(has_moved)
    }

    /// Saves the record, and then the set, whose hash is `present` until then.
    fn write(mut self, cx: &Context, set: &str, present: Option<Digest>) -> Result<()> {
        let text = set_text(&self.pack, &self.pins);
        // The record must also fit the set that a crash would leave.
        self.written = present.into_iter().chain([Digest::of(text.as_bytes())]).collect();
        let path = Self::path(cx, set);
        let json = serde_json::to_vec(&self)?;
        fs::create_dir_all(cx.home.path().join(RECORDS))
            .and_then(|()| save(&path, json))
            .with_context(|| format!("cannot write {}", path.display()))?;
        sets::write(&cx.home, &format!("{set}.yaml"), &text)?;
        Ok(())
    }
}

/// Imports a pack's skills, and writes its set if all of them were fetched.
#[tracing::instrument(level = "debug", skip_all)]
pub fn import(cx: &Context, pack: &Pack, request: &Import) -> Result<ImportedPack> {
    let set = pack.set.as_ref().unwrap_or(&pack.name);
    let existing = sets::in_home(&cx.home)?.remove(set.as_str());
    // Removing the set is how a person stops following a pack.
    let earlier = existing.as_ref().and_then(|_| Record::read(cx, set.as_str()));
    let present =
        existing.map(|path| ensure_unedited(&path, &pack.name, earlier.as_ref())).transpose()?;

    let index = PublicIndex::require(cx, &address_of(cx, request, earlier.as_ref())?)?;
    ensure_same_signer(cx, &index, earlier.as_ref())?;
    let members = members(&index, &pack.name)?;
    let pins_before = |name: &SkillName| {
        earlier.as_ref().and_then(|earlier| earlier.pins.get(name)).cloned().unwrap_or_default()
    };
    let mut selections = Vec::new();
    for Member { name, digest, source } in &members {
        let is_update = earlier.as_ref().is_some_and(|earlier| !earlier.first.contains(digest));
        let earlier_pins = pins_before(name).iter().map(|pin| pin.digest).collect();
        let in_pack = Some(InPack { is_update, earlier_pins });
        selections.push(Ok(Selection::pinned(place_of(&index, source)?, *digest, in_pack)));
    }
    let request = Import { index: Some(index.address.clone()), ..request.clone() };
    let imports = import_selected(cx, &request, selections)?;
    if request.dry_run || imports.refused > 0 {
        return Ok(ImportedPack { imports, set: None });
    }

    let mut pins = BTreeMap::new();
    for member in &members {
        let mut versions = imports.imported.iter().map(|imported| &imported.version);
        let version =
            versions.find(|version| version.digest == member.digest && version.name == member.name);
        let version =
            version.ok_or_else(|| index.malformed(format!("{} has another name", member.name)))?;
        let mut of_skill = pins_before(&member.name);
        of_skill.retain(|pin| pin.digest != version.digest);
        of_skill.push(Pin { origin: version.origin.clone(), digest: version.digest });
        pins.insert(member.name.clone(), of_skill);
    }
    let mut record = Record {
        pack: pack.name.clone(),
        index: index.address.to_string(),
        key: index.key.id().to_owned(),
        first: match earlier {
            Some(earlier) => earlier.first,
            None => members.iter().map(|member| member.digest).collect(),
        },
        pins,
        written: Vec::new(),
    };
    record.advance(&cx.home.store()?)?;
    record.write(cx, set.as_str(), present)?;
    Ok(ImportedPack { imports, set: Some(set.clone()) })
}

/// Moves the pins of the packs' sets to the updates that are now allowed, and asks no index. Returns
/// whether any set has changed.
pub(in crate::ops) fn pin_allowed_updates(cx: &Context, store: &Store) -> Result<bool> {
    let mut has_changed = false;
    for (set, path) in sets::in_home(&cx.home)? {
        let Some(mut record) = Record::read(cx, &set) else { continue };
        // A set that has been edited is a person's.
        let Ok(present) = ensure_unedited(&path, &record.pack, Some(&record)) else { continue };
        if record.advance(store)? {
            record.write(cx, &set, Some(present))?;
            has_changed = true;
        }
    }
    Ok(has_changed)
}

/// Lists the packs whose sets the home has.
pub(in crate::ops) fn followed(cx: &Context) -> Result<Vec<Pack>> {
    let pack_of = |set: String| {
        let record = Record::read(cx, &set)?;
        Some(Pack { name: record.pack, set: Some(SkillName::try_from(set).ok()?) })
    };
    Ok(sets::in_home(&cx.home)?.into_keys().filter_map(pack_of).collect())
}

/// Returns the hash of the set at `path`, unless a person has written any of it.
fn ensure_unedited(path: &Path, pack: &SkillName, record: Option<&Record>) -> Result<Digest> {
    let hash =
        Digest::of(&fs::read(path).with_context(|| format!("cannot read {}", path.display()))?);
    let is_as_written = |record: &Record| record.pack == *pack && record.written.contains(&hash);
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

fn set_text(pack: &SkillName, pins: &BTreeMap<SkillName, Vec<Pin>>) -> String {
    let mut text = format!(
        "# Written by `lockmount import --pack {pack}`, which no longer updates it once it is edited.\n\
         # To add to it, `include` it in a set of your own.\n\
         skills:{}\n",
        if pins.is_empty() { " []" } else { "" }
    );
    for (name, pins) in pins {
        let Some(Pin { origin, digest }) = pins.first() else { continue };
        text += &format!("  - {}  # {name}\n", yaml::quote(&format!("{origin}@{digest}")));
    }
    text
}

//! Verifies a public index, and reads the parts that are needed.
//!
//! ```text
//! store/public-indexes/HASH-OF-ADDRESS/
//!   head-HASH-OF-KEY     the latest head that this key was seen to sign there
//!   parts/HASH           a copy of each part that was downloaded
//! ```

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use lockmount_skill::Digest;
use lockmount_skill::rank::{Posting, Term, postings_of};
use lockmount_store::statement::{self, Kind, Signed};
use lockmount_store::{PublicKey, save};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::format::{
    Age, ENTRIES_PER_PART, Entry, FORMAT, Head, MAX_HEAD_BYTES, PARTS_FOLDER, Part, VALID_DAYS,
    age_of,
};
use crate::error::{Error, ErrorKind, Result, ResultExt};
use crate::home::Context;
use crate::home::indexes::{HEAD_FILE, IndexAddress};
use crate::remote::static_site::StaticSite;

/// An index whose head has a good signature.
pub(super) struct PublicIndex {
    pub address: IndexAddress,
    pub head: Head,
    /// The key that has signed it.
    pub key: PublicKey,
    /// Whether the home trusts that key's verdicts.
    pub is_trusted: bool,
    site: StaticSite,
    /// Where downloaded parts are kept. Those of a folder are read where they lie.
    copies: Option<PathBuf>,
}

impl PublicIndex {
    /// Fetches and verifies the head at `address`, or returns `None` if there is none.
    pub fn open(cx: &Context, address: &IndexAddress) -> Result<Option<Self>> {
        let trusted = cx.home.config()?.indexes;
        let expected: Vec<_> = trusted.iter().filter(|index| index.address == *address).collect();
        if matches!(address, IndexAddress::Folder(folder) if !folder.exists()) {
            return Err(Error::not_found(format!(
                "there is no index in {address}: no such folder"
            ))
            .with_hint("for a server, start the address with https://, or on loopback http://"));
        }
        let name = Digest::of(address.to_string().as_bytes()).hex();
        let folder = cx.home.path().join("store/public-indexes").join(name);
        let site = StaticSite::open(address)?;
        let file = site.read(HEAD_FILE, MAX_HEAD_BYTES).map_err(refusal(address))?;
        let is_web = matches!(address, IndexAddress::Web(_));
        // Many servers answer every unknown path with a page of their own.
        let Some(file) = file.filter(|file| !is_web || is_like_envelope(file)) else {
            ensure_never_signed(&folder, !expected.is_empty()).map_err(refusal(address))?;
            return Ok(None);
        };
        let Signed { key, statement: head } = verified(&file).map_err(refusal(address))?;
        if !expected.is_empty() && expected.iter().all(|index| index.key != key) {
            let cause = format!("it is signed by {}, and not by its key in config.yaml", key.id());
            return Err(refusal(address)(Error::new(ErrorKind::Denied, cause)));
        }
        ensure_current(&head).map_err(refusal(address))?;

        remember(&folder, &key, &head, &file).map_err(refusal(address))?;
        let copies = is_web.then(|| folder.join("parts"));
        let is_trusted = trusted.iter().any(|index| index.key == key);
        Ok(Some(Self { address: address.clone(), head, key, is_trusted, site, copies }))
    }

    /// Does the same for a command that has no use for a plain index.
    pub fn require(cx: &Context, address: &IndexAddress) -> Result<Self> {
        Self::open(cx, address)?.ok_or_else(|| {
            Error::not_found(format!("{address} has no {HEAD_FILE}")).with_hint(
                "only an index that `lockmount index build` wrote says where to fetch from",
            )
        })
    }

    /// Opens what an earlier build has left in `folder`, however old that is.
    pub fn built_in(folder: &Path) -> Result<Option<Self>> {
        let address = IndexAddress::Folder(folder.to_owned());
        let site = StaticSite::open(&address)?;
        let Some(file) = site.read(HEAD_FILE, MAX_HEAD_BYTES)? else { return Ok(None) };
        let Signed { key, statement: head } = verified(&file).map_err(refusal(&address))?;
        Ok(Some(Self { address, head, key, is_trusted: false, site, copies: None }))
    }

    /// Parses a part that is one JSON value.
    pub fn json<T: DeserializeOwned>(&self, part: &Part) -> Result<T> {
        self.parsed(&self.read(part)?)
    }

    /// Returns the entry at `position`, which is below the head's size.
    pub fn entry_at(&self, position: usize) -> Result<Entry> {
        let (_, part) = &self.head.entries[position / ENTRIES_PER_PART];
        let bytes = self.read(part)?;
        let line = lines(&bytes).nth(position % ENTRIES_PER_PART);
        self.parsed(line.unwrap_or_default())
    }

    /// Returns the entry that has `digest`, if there is one.
    pub fn entry_of(&self, digest: &Digest) -> Result<Option<Entry>> {
        let after = self.head.entries.partition_point(|(first, _)| first <= digest);
        let Some((_, part)) = self.head.entries[..after].last() else { return Ok(None) };
        Ok(self.entries_in(part)?.into_iter().find(|entry| entry.digest == *digest))
    }

    /// Reads every part of entries, and lists those that are wanted.
    pub fn entries(&self, is_wanted: impl Fn(&Entry) -> bool) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for (_, part) in &self.head.entries {
            entries.extend(self.entries_in(part)?.into_iter().filter(&is_wanted));
        }
        Ok(entries)
    }

    fn entries_in(&self, part: &Part) -> Result<Vec<Entry>> {
        lines(&self.read(part)?).take(ENTRIES_PER_PART).map(|line| self.parsed(line)).collect()
    }

    /// Lists the postings of `term`.
    pub fn postings(&self, term: Term) -> Result<Vec<Posting>> {
        let parts = &self.head.postings;
        // The term may begin within the part before the first that starts with it.
        let start = parts.partition_point(|(first, _)| first.term() < term).saturating_sub(1);
        let end = parts.partition_point(|(first, _)| first.term() <= term);
        let mut found = Vec::new();
        for (_, part) in &parts[start..end] {
            found.extend_from_slice(postings_of(&self.postings_in(part)?, term));
        }
        found.retain(|posting| posting.position() < self.head.size);
        Ok(found)
    }

    /// Reads one part of postings.
    pub fn postings_in(&self, part: &Part) -> Result<Vec<Posting>> {
        let bytes = self.read(part)?;
        let (numbers, _) = bytes.as_chunks();
        Ok(numbers.iter().map(|number| Posting(u64::from_le_bytes(*number))).collect())
    }

    /// Returns the error for something that the index should not have signed.
    pub fn malformed(&self, cause: impl std::fmt::Display) -> Error {
        refusal(&self.address)(Error::invalid(format!("it is malformed: {cause}")))
    }

    fn parsed<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T> {
        // The parser's own message could quote any amount of the text.
        serde_json::from_slice(bytes)
            .map_err(|_| self.malformed("a file is not what its head says"))
    }

    /// Returns a part's bytes, once they are checked against the head.
    fn read(&self, part: &Part) -> Result<Vec<u8>> {
        let name = part.hash.hex();
        let is_intact = |bytes: &Vec<u8>| Digest::of(bytes) == part.hash;
        let copy = self.copies.as_ref().map(|folder| folder.join(&name));
        if let Some(bytes) = copy.as_ref().and_then(|copy| fs::read(copy).ok()).filter(is_intact) {
            return Ok(bytes);
        }
        let path = format!("{PARTS_FOLDER}/{name}");
        let read = self.site.read(&path, part.bytes).map_err(refusal(&self.address))?;
        let Some(bytes) = read.filter(is_intact) else {
            let cause = format!("{path} is missing, or is not what was signed");
            return Err(refusal(&self.address)(Error::new(ErrorKind::Damaged, cause)));
        };
        if let Some(copy) = copy {
            // A copy only saves time, and is checked when it is read.
            let _ = fs::write(copy, &bytes);
        }
        Ok(bytes)
    }
}

/// Returns what names the index in an error.
pub(super) fn refusal(address: &IndexAddress) -> impl Fn(Error) -> Error {
    move |error| match error.kind() {
        ErrorKind::Unreachable => error.context(format!("the index at {address} is out of reach")),
        _ => error.context(format!("the index at {address} is refused")),
    }
}

/// Removes the parts in `folder` that none of `heads` has. What cannot be removed only takes room.
pub(super) fn remove_unused_parts(folder: &Path, heads: &[&Head]) {
    let used: HashSet<_> =
        heads.iter().flat_map(|head| head.parts()).map(|part| part.hash).collect();
    for file in fs::read_dir(folder).into_iter().flatten().flatten() {
        let hash = file.file_name().to_str().and_then(Digest::from_hex);
        if hash.is_some_and(|hash| !used.contains(&hash)) {
            let _ = fs::remove_file(file.path());
        }
    }
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n')
}

/// Returns whether a file is meant as a signed head, however damaged it is.
fn is_like_envelope(file: &[u8]) -> bool {
    let text = String::from_utf8_lossy(file);
    text.trim_start_matches('\u{feff}').trim_start().starts_with('{') && text.contains("\"payload")
}

/// Refuses a site with no head if the home expects one, since a plain index hides every hold. `folder`
/// has what the home has kept of the site.
fn ensure_never_signed(folder: &Path, has_configured_key: bool) -> Result<()> {
    if has_configured_key {
        let cause = format!("config.yaml has a key for it, but it has no {HEAD_FILE}");
        return Err(Error::not_found(cause));
    }
    if folder.exists() {
        let cause = format!("this home has seen it signed, but it now has no {HEAD_FILE}");
        let hint = format!("if it is meant to be a plain index now, remove {}", folder.display());
        return Err(Error::not_found(cause).with_hint(hint));
    }
    Ok(())
}

fn verified(file: &[u8]) -> Result<Signed<Head>> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let signed = statement::verify::<Head>(Kind::PublicIndex, file);
    if let Some(signed) = signed.filter(|signed| signed.statement.format == FORMAT) {
        signed.statement.ensure_sound()?;
        return Ok(signed);
    }
    Err(match statement::verify(Kind::PublicIndex, file).map(|signed| signed.statement) {
        Some(Versioned { format }) if format > FORMAT => {
            Error::unsupported(format!("it has format {format}, and this lockmount reads {FORMAT}"))
                .with_hint("upgrade lockmount")
        }
        Some(_) => Error::invalid(format!("{HEAD_FILE} is malformed")),
        None => Error::new(ErrorKind::Damaged, format!("{HEAD_FILE} has no good signature")),
    })
}

fn ensure_current(Head { built, .. }: &Head) -> Result<()> {
    let cause = match age_of(*built) {
        Age::Fresh => return Ok(()),
        Age::Expired => format!("it is stale: it was built at {built}, over {VALID_DAYS} days ago"),
        Age::Future => format!("it is dated {built}, in the future"),
    };
    Err(Error::invalid(cause).with_hint("if this machine's clock is right, it must be built again"))
}

/// Keeps a head in the `folder` of its index, unless its key has signed a later one there. An earlier
/// head could bring back a pass that has since become a hold.
fn remember(folder: &Path, key: &PublicKey, head: &Head, file: &[u8]) -> Result<()> {
    let path = folder.join(format!("head-{}", Digest::of(key.id().as_bytes()).hex()));
    let parts = folder.join("parts");
    let cannot_write = || format!("cannot write in {}", folder.display());
    fs::create_dir_all(&parts).with_context(cannot_write)?;
    let turn = fs::File::open(folder)?;
    turn.lock()?;
    let kept = fs::read(&path).unwrap_or_default();
    if kept == file {
        return Ok(());
    }
    if let Ok(Signed { statement: seen, .. }) = verified(&kept)
        && seen.built > head.built
    {
        return Err(Error::invalid(format!(
            "it is stale: it was built at {}, and this home has seen its build of {}",
            head.built, seen.built
        )));
    }
    save(&path, file).with_context(cannot_write)?;
    remove_unused_parts(&parts, &[head]);
    Ok(())
}

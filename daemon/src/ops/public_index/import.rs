//! Imports one entry of a public index. The index has no files: they come from the entry's source.

use std::collections::HashSet;

use lockmount_intake::fetch::Place;
use lockmount_intake::import::Selection;
use lockmount_skill::text::excerpt;
use lockmount_skill::{Digest, Selector, pattern};

use super::format::{Entry, Source};
use super::reader::{PublicIndex, refusal};
use crate::error::{Choice, Error, ErrorKind, Result};
use crate::home::Context;
use crate::home::indexes::IndexAddress;
use crate::ops::import::{Import, Imports, import_selected};

/// Imports the entry that the request's source names, as `NAME` or `NAME@DIGEST`.
#[tracing::instrument(level = "debug", skip_all)]
pub fn import(cx: &Context, address: &IndexAddress, request: &Import) -> Result<Imports> {
    let index = PublicIndex::require(cx, address)?;
    let entry = find(&index, &request.source)?;
    let selection = Selection::pinned(place_of(&index, &entry.source)?, entry.digest, None);
    import_selected(cx, request, vec![Ok(selection)])
}

fn find(index: &PublicIndex, text: &str) -> Result<Entry> {
    let Selector { skill, pin } = Selector::parse(text, |_| false);
    let is_named = |entry: &Entry| {
        entry.name.as_str() == skill && pin.is_none_or(|pin| pin.matches("", &entry.digest))
    };
    let whole_digest = pin.and_then(|pin| Digest::from_hex(pin.0.strip_prefix(Digest::PREFIX)?));
    let mut found = match whole_digest {
        Some(digest) => Vec::from_iter(index.entry_of(&digest)?.filter(is_named)),
        None => index.entries(is_named)?,
    };
    // A copy of an earlier version does not make a publisher's own skill ambiguous.
    let current = found.iter().flat_map(Entry::sources).filter(|source| !source.has_moved_on);
    let current: HashSet<_> = current.map(|source| source.repository.clone()).collect();
    found.retain(|Entry { source, .. }| {
        !(source.has_moved_on && current.contains(&source.repository))
    });
    if found.len() > 1 {
        let choice = |entry: &Entry| Choice {
            name: format!("{}@{}", entry.name, entry.digest),
            details: vec![entry.source.origin().to_string()],
        };
        let message = format!("the index has {} skills called `{skill}`", found.len());
        let choices = found.iter().map(choice).collect();
        return Err(Error::new(ErrorKind::Ambiguous, message).with_choices(choices));
    }
    found.pop().ok_or_else(|| {
        Error::not_found(format!("the index at {} has no skill `{text}`", index.address))
            .with_hint("`lockmount search TEXT --index URL` prints the command that imports each")
    })
}

/// Returns the place that an index names, unless the index may not send git there.
///
/// Any index may name a repository over HTTPS. Only one that is both trusted and on this machine may
/// name one on this machine.
pub(super) fn place_of(index: &PublicIndex, source: &Source) -> Result<Place> {
    let Source { repository, commit, path, .. } = source;
    let is_plain = pattern!(r"^(https?|file)://[^\s\p{C}@?#\\]+$").is_match(repository);
    let may_fetch = match IndexAddress::parse(repository, "/".as_ref()) {
        Ok(address) if is_plain && is_local(&address) => {
            index.is_trusted && is_local(&index.address)
        }
        Ok(_) => is_plain,
        Err(_) => false,
    };
    if !may_fetch {
        let cause = format!("it may not have git fetch `{}`", excerpt(repository, 200));
        let hint = "an index names repositories by https://; only a trusted one on this machine can \
                    name local ones";
        return Err(refusal(&index.address)(Error::new(ErrorKind::Denied, cause).with_hint(hint)));
    }
    if !pattern!("^([0-9a-f]{40}|[0-9a-f]{64})$").is_match(commit) {
        return Err(index.malformed("a skill's commit is no commit id"));
    }
    if path.split('/').any(|name| name == "..") {
        return Err(index.malformed("a skill's path leads out of its repository"));
    }
    Ok(Place::at_commit(repository, commit, path)?)
}

fn is_local(address: &IndexAddress) -> bool {
    matches!(address, IndexAddress::Folder(_)) || address.is_loopback()
}

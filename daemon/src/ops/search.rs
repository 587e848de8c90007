//! Finds the skills that suit a task, in the store, in a lock or in folders.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use lockmount_evals::add_own_queries;
use lockmount_skill::rank::{Document, Index, Query};
use lockmount_skill::{Digest, Frontmatter, Note, Origin, SkillName, State};
use lockmount_store::folder::{self, Folder, Origins, Tracked};
use lockmount_store::search::{self, Found, Searched};
use lockmount_store::{NewVersion, Store, Version};
use rayon::prelude::*;
use serde::Serialize;

use super::{locks, own_skills};
use crate::error::{Error, Result};
use crate::home::Context;
use crate::session::Selection;

/// What to look for, and where.
#[derive(Clone, Debug)]
pub struct Search {
    /// The task, or a few words.
    pub text: String,
    /// The lock to search. If it has folders, only those are searched, and if it asks for nothing, the
    /// store is.
    pub selection: Selection,
    /// The harness that the lock is for.
    pub harness: Option<String>,
    /// The most skills to list.
    pub limit: usize,
}

/// A skill that suits the task.
#[derive(Clone, Debug, Serialize)]
pub struct Match {
    /// The name that it goes by.
    pub name: SkillName,
    /// How well it suits the task, beside the others of this search.
    pub score: f64,
    /// The version's label, unless it is in a folder and gives itself none.
    pub label: Option<String>,
    /// The version's digest.
    pub digest: Digest,
    /// Where the skill lives.
    pub origin: Origin,
    /// The version's state, unless the store does not have it.
    pub state: Option<State>,
    /// Its description.
    pub description: String,
    /// The estimated tokens that it adds to each session.
    pub catalog_tokens: u64,
    /// The estimated tokens of a load.
    pub body_tokens: u64,
}

impl Match {
    fn new(version: Version, score: f64) -> Self {
        Self {
            name: version.name,
            score,
            label: Some(version.label).filter(|label| !label.is_empty()),
            digest: version.digest,
            origin: version.origin,
            state: Some(version.standing.state),
            description: version.content.description,
            catalog_tokens: version.content.catalog_tokens,
            body_tokens: version.content.body_tokens,
        }
    }
}

/// What [`search`] has found.
#[derive(Clone, Debug)]
pub struct Matches {
    /// The skills that suit the task, the best first.
    pub best: Vec<Match>,
    /// How many skills were searched.
    pub searched: usize,
}

/// Ranks skills by their names, descriptions and bodies.
#[tracing::instrument(level = "debug", skip_all)]
pub fn search(cx: &Context, request: &Search) -> Result<Matches> {
    let query = query_of(&request.text)?;
    let store = cx.home.store()?;
    let selection = &request.selection;
    if !selection.folders.is_empty() {
        if !selection.sets.is_empty() || !selection.required.is_empty() {
            return Err(Error::invalid("folders are searched alone, without --set or --require")
                .with_hint("to search them together, save them with `lockmount lock -o FILE`"));
        }
        return in_folders(cx, &store, request, &query);
    }
    let found = if selection.names_source() || !selection.required.is_empty() {
        in_lock(cx, &store, request, &query)?
    } else {
        own_skills::catch_up(cx, &store);
        search::whole_store(&store, &query, request.limit, &cx.notices.progress("indexing"))?
    };
    for (name, error) in found.unreadable {
        cx.notices.warn(Error::from(error).context(format!("{name} is not searched")));
    }
    let best = found.best.into_iter().map(|(version, score)| Match::new(version, score));
    Ok(Matches { best: best.collect(), searched: found.searched })
}

/// Returns the words of a search, unless none of them counts.
pub(super) fn query_of(text: &str) -> Result<Query> {
    let query = Query::new(text);
    if query.is_empty() {
        return Err(Error::invalid("the text has no word to search for")
            .with_hint("say what the task is; words such as `the` and `with` do not count"));
    }
    Ok(query)
}

/// Searches a lock, and gives each version the name that it is served under.
fn in_lock(cx: &Context, store: &Store, request: &Search, query: &Query) -> Result<Found<Version>> {
    let lock = locks::lock(cx, &request.selection, request.harness.as_deref(), None)?;
    let locked = lock.skills();
    let skills =
        locked.iter().map(|skill| Searched { name: skill.name.clone(), digest: skill.digest });
    let progress = cx.notices.progress("indexing");
    let Found { best, searched, unreadable } =
        search::among(store, &Vec::from_iter(skills), query, request.limit, &progress)?;
    let wanted: Vec<_> =
        best.iter().map(|&(at, _)| (locked[at].digest, &locked[at].origin)).collect();
    let mut versions = Vec::new();
    for (trusted, (position, score)) in store.trusted(&wanted)?.into_iter().zip(best) {
        versions.push((Version { name: locked[position].name.clone(), ..trusted?.version }, score));
    }
    Ok(Found { best: versions, searched, unreadable })
}

/// Searches folders where they lie. To store their skills, as a lock does, would allow a stranger's
/// only because someone has looked through them.
fn in_folders(cx: &Context, store: &Store, request: &Search, query: &Query) -> Result<Matches> {
    let paths: Vec<_> = request.selection.folders.iter().map(PathBuf::from).collect();
    let found = folder::discover(&paths, cx.home.path())?;
    cx.notices.warn_each(&found.refused);
    let mut origins = Origins::default();
    let folders: Vec<_> = found.skills.iter().map(|one| (one, origins.of(&one.real))).collect();
    let tracked = Tracked::default();
    let read = |(folder, origin): &(&Folder, Origin)| read_skill(cx, &tracked, folder, origin);
    let results: Vec<_> = folders.par_iter().map(read).collect();

    let mut skills = Vec::new();
    let mut states = HashMap::new();
    let mut seen = HashSet::new();
    for result in results {
        let Ok((version, text)) = result.inspect_err(|note| cx.notices.warn(note)) else {
            continue;
        };
        let state = store.state(&version.digest)?;
        if !state.is_some_and(State::is_revoked)
            && seen.insert((version.name.clone(), version.digest))
        {
            states.insert(version.digest, state);
            skills.push((version, text));
        }
    }
    let index =
        Index::of(skills.iter().map(|(version, text)| Document::of(version.name.as_str(), text)));
    let best = index.search(query).into_iter().take(request.limit).map(|hit| {
        let (version, _) = &skills[hit.position];
        Match { state: states[&version.digest], ..Match::new(version.clone(), hit.score) }
    });
    Ok(Matches { best: best.collect(), searched: skills.len() })
}

/// Reads a folder's skill as a version that is not stored, with the text to rank it by.
fn read_skill(
    cx: &Context,
    tracked: &Tracked,
    folder: &Folder,
    origin: &Origin,
) -> Result<(Version, Frontmatter), Note> {
    let bundle = folder::read_bundle_with(
        tracked,
        folder,
        cx.home.path(),
        &mut Vec::new(),
        &mut Vec::new(),
    )?;
    let version = NewVersion::of(&bundle, origin).preview("");
    let mut text = bundle.fields;
    let sizes = bundle.files.iter().map(|file| (file.path.as_str(), file.bytes.len() as u64));
    let bytes_of = |path: &str| {
        bundle.files.iter().find(|file| file.path.as_str() == path).map(|file| file.bytes.clone())
    };
    add_own_queries(&mut text, version.name.as_str(), sizes, bytes_of);
    Ok((version, text))
}

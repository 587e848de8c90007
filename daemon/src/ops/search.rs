//! Finds the skills that suit a task, in the store or in a lock.

use lockmount_skill::rank::Query;
use lockmount_skill::{Digest, Origin, SkillName, State};
use lockmount_store::search::{self, Found, Searched};
use lockmount_store::{Store, Version};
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
    /// The lock to search. If it asks for nothing, the store is searched.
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
    /// The version's label.
    pub label: String,
    /// The version's digest.
    pub digest: Digest,
    /// Where the skill lives.
    pub origin: Origin,
    /// The version's state.
    pub state: State,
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
            label: version.label,
            digest: version.digest,
            origin: version.origin,
            state: version.standing.state,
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

//! Makes one entry of all the places that have a content, and credits the earliest.
//!
//! What is relied on is the build of this index that first saw the content at each place, which no
//! publisher can forge. Only among places that one build found do their commits' dates decide.
//! The credit stays when that place moves on, for as long as its repository is listed.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use lockmount_intake::fetch::Place;
use lockmount_intake::import::{self, Policy, Survey, Surveyed};
use lockmount_skill::text::excerpt;
use lockmount_skill::{Digest, MAX_DESCRIPTION_CHARS};
use lockmount_store::Timestamp;

use super::format::{Entry, Report, Source};
use crate::home::Context;

/// The entries of a build, as they are gathered.
pub(super) struct Gatherer<'a> {
    earlier: &'a BTreeMap<Digest, Entry>,
    entries: BTreeMap<Digest, Entry>,
    started: Timestamp,
    /// The place of each repository and commit that was read.
    read: BTreeMap<(String, String), Place>,
    /// Each repository and folder that could not be read.
    unread: Vec<(String, String)>,
    /// Whether an item of the list failed before its repository was known.
    has_unknown_failure: bool,
}

impl<'a> Gatherer<'a> {
    pub fn new(earlier: &'a BTreeMap<Digest, Entry>) -> Self {
        Self {
            earlier,
            entries: BTreeMap::new(),
            started: Timestamp::now(),
            read: BTreeMap::new(),
            unread: Vec::new(),
            has_unknown_failure: false,
        }
    }

    /// Enters the skills of a survey. `reports` has the verdicts of each.
    pub fn enter(
        &mut self,
        url: &str,
        place: Place,
        survey: &Survey,
        reports: &BTreeMap<Digest, Report>,
    ) {
        self.read.insert((url.to_owned(), survey.commit.clone()), place);
        self.unread.extend(survey.unread.iter().map(|folder| (url.to_owned(), folder.clone())));
        for Surveyed { version, folder, licence, .. } in &survey.skills {
            let Some(report) = reports.get(&version.digest) else { continue };
            let known = self.earlier.get(&version.digest).into_iter().flat_map(Entry::sources);
            // A skill that moves within its repository keeps its date.
            let known =
                known.filter(|known| known.repository == url).min_by_key(|known| known.rank());
            let source = Source {
                repository: url.to_owned(),
                commit: survey.commit.clone(),
                path: folder.clone(),
                licence: licence.clone(),
                first_seen: known.map_or(self.started, |known| known.first_seen),
                committed: known.and_then(|known| known.committed),
                has_moved_on: false,
            };
            self.add(Entry {
                digest: version.digest,
                name: version.name.clone(),
                description: excerpt(&version.content.description, MAX_DESCRIPTION_CHARS),
                catalog_tokens: version.content.catalog_tokens,
                body_tokens: version.content.body_tokens,
                source,
                copies: Vec::new(),
                report: report.clone(),
                evals: Vec::new(),
                usage: None,
                lift: None,
            });
        }
    }

    /// Notes that a `folder` of the repository at `url` could not be read.
    pub fn fail(&mut self, url: &str, folder: &str) {
        self.unread.push((url.to_owned(), folder.to_owned()));
    }

    /// Notes that an item of the list names no repository that could be found.
    pub fn fail_unknown(&mut self) {
        self.has_unknown_failure = true;
    }

    /// Returns the entries, with those that the earlier build had from where this one could not look.
    pub fn finish(mut self, cx: &Context, policy: &Policy) -> BTreeMap<Digest, Entry> {
        let read: HashSet<_> = self.read.keys().map(|(url, _)| url.clone()).collect();
        for entry in self.earlier.values() {
            for source in entry.sources() {
                let is_unread = |(url, folder): &(String, String)| {
                    source.repository == *url && Path::new(&source.path).starts_with(folder)
                };
                let may_be_unread = self.has_unknown_failure && !read.contains(&source.repository);
                if may_be_unread || self.unread.iter().any(is_unread) {
                    self.add(Entry { source: source.clone(), copies: Vec::new(), ..entry.clone() });
                }
            }
        }
        self.entries.retain(|_, entry| entry.sources().any(|source| !source.has_moved_on));
        self.keep_credit(&read);
        self.date_ties(cx, policy);
        for entry in self.entries.values_mut() {
            entry.copies.insert(0, entry.source.clone());
            entry.copies.sort_by_key(Source::rank);
            entry.source = entry.copies.remove(0);
        }
        self.entries
    }

    /// Puts back the credited source of each content that its repository, one of those `read`, no
    /// longer has. Otherwise any copy would take the credit, and bring its own licence.
    fn keep_credit(&mut self, read: &HashSet<String>) {
        for entry in self.entries.values_mut() {
            let Some(Entry { source: credited, .. }) = self.earlier.get(&entry.digest) else {
                continue;
            };
            let is_there = entry.sources().any(|source| source.repository == credited.repository);
            if !is_there && read.contains(&credited.repository) {
                let credited = Source { has_moved_on: true, ..credited.clone() };
                entry.copies.insert(0, std::mem::replace(&mut entry.source, credited));
            }
        }
    }

    /// Adds an entry that has one source, or else adds that source to the entry of its content.
    fn add(&mut self, new: Entry) {
        let Some(entry) = self.entries.get_mut(&new.digest) else {
            self.entries.insert(new.digest, new);
            return;
        };
        let is_same = |known: &Source| {
            known.repository == new.source.repository && known.path == new.source.path
        };
        if !entry.sources().any(is_same) {
            entry.copies.push(new.source);
        }
    }

    /// Looks up the commit dates of the sources that tie for the earliest. That takes a repository's
    /// whole history, so it is done once for each, and for no other source.
    fn date_ties(&mut self, cx: &Context, policy: &Policy) {
        let mut undated = BTreeMap::<_, Vec<&mut Source>>::new();
        for entry in self.entries.values_mut() {
            let earliest = entry.sources().map(|source| source.first_seen).min();
            let mut tied: Vec<_> =
                [&mut entry.source].into_iter().chain(&mut entry.copies).collect();
            tied.retain(|source| Some(source.first_seen) == earliest);
            if tied.iter().any(|source| source.repository != tied[0].repository) {
                for source in tied.into_iter().filter(|source| source.committed.is_none()) {
                    let key = (source.repository.clone(), source.commit.clone());
                    undated.entry(key).or_default().push(source);
                }
            }
        }
        for (key, sources) in undated {
            let Some(place) = self.read.get(&key) else { continue };
            let (url, commit) = key;
            let folders: Vec<_> = sources.iter().map(|source| source.path.as_str()).collect();
            match import::commit_dates(place, &commit, &folders, policy) {
                Ok(dates) => {
                    for (source, date) in sources.into_iter().zip(dates) {
                        source.committed = date;
                    }
                }
                Err(error) => {
                    cx.notices.warn(format_args!("{url} has no dates for credit: {error}"))
                }
            }
        }
    }
}

impl Source {
    /// Returns a key that is lowest for the earliest publisher. An unknown date comes last.
    fn rank(&self) -> (Timestamp, bool, Option<Timestamp>) {
        (self.first_seen, self.committed.is_none(), self.committed)
    }
}

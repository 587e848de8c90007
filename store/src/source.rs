//! The operator's own repositories, and how their skills reach the store.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use rusqlite::{Row, TransactionBehavior, params};
use serde::Serialize;

use crate::fetch::{Fetched, Holder, Place, Remote, Tree};
use crate::intake::Arrival;
use crate::lint::{self, Finding, Severity};
use crate::registry::now;
use crate::skill::MAX_BYTES;
use crate::skill::links::Places;
use crate::skill::text::file_name;
use crate::{Error, Note, Origin, Progress, Result, State, Store, Version, canonical_url};

#[derive(Clone, Debug, Serialize)]
pub struct Source {
    pub name: String,
    /// Without credentials.
    pub url: String,
    /// None for the default one.
    pub branch: Option<String>,
    pub path: String,
    /// Whether what it brings is allowed at once.
    pub allow: bool,
    /// Of the last sync.
    pub commit: Option<String>,
    pub synced: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Added,
    Changed,
    Unchanged,
    /// From the repository. The store keeps it.
    Removed,
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Default)]
pub struct Synced {
    pub commit: String,
    pub skills: Vec<(Change, Version)>,
    pub warnings: Vec<Note>,
    /// Why skills were left out: they could not be read, or failed lint.
    pub errors: Vec<Finding>,
}

impl Store {
    /// With no `name`, it has that of its repository. Also returns whether credentials were left out.
    pub fn add_source(
        &mut self,
        place: &Place,
        name: Option<&str>,
        allow: bool,
    ) -> Result<(Source, bool)> {
        let (remote, branch) = match &place.holder {
            Holder::Git(remote, branch) => (remote.clone(), branch.clone()),
            Holder::Folder(path) if path.join(".git").exists() => {
                (Remote::new(&path.to_string_lossy(), Path::new("."))?, None)
            }
            other => {
                return Err(Error::Refused {
                    source_name: other.to_string(),
                    cause: "it is not a git repository".into(),
                });
            }
        };
        let (name, url) = (
            name.map_or_else(|| file_name(&remote.to_string()).into(), str::to_owned),
            remote.without_secrets(),
        );
        let overlaps = |it: &&Source| {
            let (ours, theirs) = (Path::new(&place.path), Path::new(&it.path));
            it.name != name
                && canonical_url(&it.url, Path::new("/")) == remote.to_string()
                && (ours.starts_with(theirs) || theirs.starts_with(ours))
        };
        let cause = match self.sources()?.iter().find(overlaps) {
            Some(other) => Some(format!(
                "the source `{}` has the same skills, and each would move the other's heads; stage a rollout with channels",
                other.name
            )),
            None => name.trim().is_empty().then(|| "its name is empty".into()),
        };
        if let Some(cause) = cause {
            return Err(Error::Refused { source_name: remote.to_string(), cause });
        }
        let values = params![name, url, branch, place.path, allow];
        if self
            .registry
            .0
            .execute("INSERT OR IGNORE INTO source VALUES (?, ?, ?, ?, ?, NULL, NULL)", values)?
            == 0
        {
            return Err(Error::SourceExists(name));
        }
        let had_secrets = url != remote.with_secrets();
        Ok((
            Source {
                name,
                url,
                branch,
                path: place.path.clone(),
                allow,
                commit: None,
                synced: None,
            },
            had_secrets,
        ))
    }

    /// Its skills stay.
    pub fn remove_source(&mut self, name: &str) -> Result<()> {
        let tx = self.registry.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        tx.execute("DELETE FROM source_skill WHERE source = ?1", [name])?;
        match tx.execute("DELETE FROM source WHERE name = ?1", [name])? {
            0 => Err(Error::NoSuchSource(name.into())),
            _ => Ok(tx.commit()?),
        }
    }

    pub fn sources(&self) -> Result<Vec<Source>> {
        let mut query = self.registry.0.prepare("SELECT * FROM source ORDER BY name")?;
        let source = |row: &Row| {
            let (name, url, branch, path, allow, commit, synced) = row.try_into()?;
            Ok(Source { name, url, branch, path, allow, commit, synced })
        };
        Ok(query.query_map([], source)?.collect::<Result<_, _>>()?)
    }

    /// Enters the skills that differ from their heads, as they are at the branch's latest commit.
    pub fn sync(
        &mut self,
        source: &Source,
        rules: lint::Rules,
        actor: &str,
        progress: Progress,
    ) -> Result<Synced> {
        // Two at once could leave the older commit's skills as the heads.
        let _turn = self.lock("store/syncing", std::fs::File::lock)?;
        let tree = Tree::open(
            &Holder::Git(Remote::new(&source.url, &self.home)?, source.branch.clone()),
            &self.home,
            None,
        )?;
        let commit = tree.commit.as_ref().map(|commit| commit.id.clone()).unwrap_or_default();
        let heads = self.versions()?.into_iter().filter(|version| version.head);
        let heads =
            HashMap::<_, _>::from_iter(heads.map(|version| (version.origin.clone(), version)));
        let (mut synced, mut arrivals) = (Synced { commit, ..Synced::default() }, Vec::new());

        let places = Places::of(tree.under("").map(|(path, _)| path));
        let rules = lint::Rules { commit: Some(&places), ..rules };
        let folders = tree.skills(&source.path, &mut synced.warnings);
        if folders.is_empty() {
            synced
                .warnings
                .push(Note::new(&tree.shown(&source.path), "there is no SKILL.md under it"));
        }
        for (folder, done) in folders.iter().zip(1..) {
            progress(done, folders.len());
            let fetched = tree.skill(folder, MAX_BYTES, &mut synced.warnings);
            let Fetched { bundle, mut intake, former, .. } = match fetched {
                Ok(fetched) => fetched,
                Err(note) => {
                    synced.errors.push(Finding::unreadable(note));
                    continue;
                }
            };
            let mut version = bundle.version(&intake.origin);
            let is_waiting =
                |head: &Version| source.allow && head.state == State::Candidate && !head.imported;
            if let Some(head) = heads
                .get(&intake.origin)
                .filter(|head| head.digest == version.digest && !is_waiting(head))
            {
                synced.skills.push((Change::Unchanged, head.clone()));
                continue;
            }
            let before = synced.errors.len();
            synced.errors.extend(
                lint::check(&bundle, rules)
                    .1
                    .into_iter()
                    .filter(|it| it.severity == Severity::Error),
            );
            if synced.errors.len() == before {
                (version.state, version.provisional) =
                    if source.allow { (State::Allowed, false) } else { (State::Candidate, true) };
                intake.state = version.state;
                intake.decision = format!(
                    "synced from the source {}{}",
                    source.name,
                    if source.allow { ", which allows at once" } else { "" }
                );
                arrivals.push(Arrival { bundle, version, intake, former });
            }
        }
        for version in self.take_in(&arrivals, actor)? {
            synced.skills.push((
                if heads.contains_key(&version.origin) { Change::Changed } else { Change::Added },
                version,
            ));
        }
        let gone = self.note_sync(
            source,
            &synced.commit,
            folders.iter().map(|folder| tree.origin(folder)).collect(),
        )?;
        synced.skills.extend(
            gone.iter().filter_map(|origin| Some((Change::Removed, heads.get(origin)?.clone()))),
        );
        synced.skills.sort_by(|a, b| a.1.origin.cmp(&b.1.origin));
        Ok(synced)
    }

    /// Returns the origins that it had, and that are not among those `present`.
    fn note_sync(
        &mut self,
        source: &Source,
        commit: &str,
        present: BTreeSet<Origin>,
    ) -> Result<Vec<Origin>> {
        let tx = self.registry.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let had: Vec<Origin> = (tx
            .prepare("DELETE FROM source_skill WHERE source = ?1 RETURNING origin")?)
        .query_map([&source.name], |row| row.get(0).map(Origin))?
        .collect::<Result<_, _>>()?;
        for origin in &present {
            tx.prepare_cached("INSERT INTO source_skill VALUES (?, ?)")?
                .execute([&source.name, origin.as_str()])?;
        }
        tx.execute(
            "UPDATE source SET last_commit = ?2, synced = ?3 WHERE name = ?1",
            [&source.name, commit, &now()],
        )?;
        for origin in had.iter().chain(&present) {
            tx.prepare_cached(
                "UPDATE sighting SET is_removed = ?2 WHERE origin = ?1 AND is_removed != ?2",
            )?
            .execute(params![origin.as_str(), !present.contains(origin)])?;
        }
        tx.commit()?;
        Ok(had.into_iter().filter(|origin| !present.contains(origin)).collect())
    }
}

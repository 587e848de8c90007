//! Looks upstream for every import. It checks and stores the skills that have changed, and finds those
//! whose owner or upstream has gone.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use lockmount_skill::{Digest, Note, SKILL_FILE, State};
use lockmount_store::{Store, Version};

use super::assess::Fetched;
use super::selection::with_nested_skills;
use super::stored::Stored;
use super::upstream::{Sight, Upstream, host_of, owner_of};
use super::{ImportOptions, ImportResults, MAX_SKILL_BYTES, check_and_store};
use crate::checks::Layout;
use crate::fetch::{Container, Repository, Tree};
use crate::{Error, Intake, Result};

/// What [`update`] has found.
#[derive(Debug, Default)]
pub struct Updates {
    /// The skills that have changed, with the warnings and refusals of their import.
    pub results: ImportResults,
    /// The versions whose owner or upstream has gone, and that have not been held for that before.
    /// It is for the caller to hold them.
    pub orphans: Vec<Orphan>,
    /// A message for each place about which nothing can be said just now.
    pub unreachable: Vec<String>,
    /// How many skills were looked for.
    pub skills: usize,
}

/// A version whose owner or upstream has gone.
#[derive(Debug)]
pub struct Orphan {
    /// The version, which is allowed or a candidate.
    pub version: Version,
    /// What has happened, for the record.
    pub reason: String,
}

/// An imported skill's head, with the record of its import.
type Import<'a> = (&'a Version, Intake);

/// Looks upstream for the imported skills with these `names`, or for all if there are none.
///
/// A place that cannot be read does not stop the others.
pub fn update(store: &Store, names: &[String], options: &ImportOptions) -> Result<Updates> {
    let stored = Stored::read(store)?;
    let mut imports = stored.imports();
    for name in names {
        if !imports.iter().any(|(head, _)| head.name.as_str() == name) {
            let cause = "no skill of that name is imported".into();
            return Err(Error::Refused { source_name: format!("`{name}`"), cause });
        }
    }
    imports.retain(|(head, _)| names.is_empty() || names.contains(&head.name.to_string()));
    let updates = Updates { skills: imports.len(), ..Updates::default() };
    let mut run = Run { store, stored: &stored, options, updates, gone: Vec::new() };

    let mut by_upstream = BTreeMap::<_, Vec<_>>::new();
    for import in imports {
        by_upstream.entry(Upstream::of(&import.1)).or_default().push(import);
    }
    let mut missing = Vec::new();
    let mut answering_hosts = HashSet::new();
    for (upstream, imports) in &by_upstream {
        let Some((_, latest)) = imports.iter().max_by_key(|(head, _)| head.history.head_order)
        else {
            continue;
        };
        let repository = latest.repository.as_deref().unwrap_or_default();
        match upstream.look(latest, store.home(), options.policy.most_download_bytes.get()) {
            Sight::Missing => missing.push((repository, imports)),
            Sight::Unreachable(cause) => run.updates.unreachable.push(cause),
            Sight::Fixed { redirect } => {
                answering_hosts.insert(host_of(repository));
                run.with_same_owner(imports, redirect.as_deref());
            }
            Sight::Files(tree) => {
                answering_hosts.insert(host_of(repository));
                if let Err(error) = run.compare(*tree, imports) {
                    run.updates.unreachable.push(error.with_cause());
                }
            }
        }
    }
    run.judge_missing(&missing, &answering_hosts);
    run.finish()
}

/// An update in progress.
struct Run<'a> {
    store: &'a Store,
    stored: &'a Stored<'a>,
    options: &'a ImportOptions<'a>,
    updates: Updates,
    /// The head of each skill whose owner or upstream has gone, with the reason.
    gone: Vec<(&'a Version, String)>,
}

impl<'a> Run<'a> {
    /// Compares `imports` with their upstream's `tree`, and takes in those that have changed.
    fn compare(&mut self, mut tree: Tree, imports: &[Import<'a>]) -> Result<()> {
        let imports = self.with_same_owner(imports, tree.redirect().as_deref());
        let imports = self.with_same_history(imports, &tree)?;
        for (_, record) in &imports {
            tree.fetch_submodules(&record.path);
        }
        let layout = Layout::of(&tree);
        let mut folders = Vec::new();
        for (head, record) in imports {
            let folder = tree.real_folder(&record.path);
            if layout.has_file(format!("{folder}/{SKILL_FILE}").trim_start_matches('/')) {
                folders.push(folder);
            } else {
                self.explain_absence(&tree, head, record);
            }
        }

        let results = &mut self.updates.results;
        let mut changed = Vec::new();
        for folder in with_nested_skills(&tree, &folders) {
            let mut warnings = Vec::new();
            match tree.read_skill(&folder, MAX_SKILL_BYTES, &mut warnings) {
                Ok(skill) => {
                    let known =
                        self.stored.with_digest(&Digest::of(&skill.bundle.manifest().to_bytes()));
                    if !known.iter().any(|one| one.history.is_head && one.origin == skill.origin) {
                        changed.push(Fetched::new(skill, &layout));
                        results.warnings.append(&mut warnings);
                    }
                }
                Err(note) => results.refused.push(note.to_string()),
            }
        }
        results.imported.extend(check_and_store(self.store, self.stored, changed, self.options)?);
        Ok(())
    }

    /// Returns those of `imports` whose repository has the owner that it had, given where its server
    /// now sends git on to. The others are gone.
    fn with_same_owner<'i>(
        &mut self,
        imports: &'i [Import<'a>],
        redirect: Option<&str>,
    ) -> Vec<&'i Import<'a>> {
        let mut same = Vec::new();
        for import @ (head, record) in imports {
            let repository = record.repository.as_deref().unwrap_or_default();
            let earlier = record.address.as_ref().and_then(|address| address.redirect.as_deref());
            // A redirect that has ended counts too, since someone has then taken the old name.
            let now = redirect.unwrap_or(repository);
            if owner_of(now) == owner_of(earlier.unwrap_or(repository)) {
                same.push(import);
            } else {
                self.gone
                    .push((head, format!("{repository} now leads to another owner, at {now}")));
            }
        }
        same
    }

    /// Returns those of `imports` whose commits have a history in common with the tree's. The others
    /// are gone.
    fn with_same_history<'i>(
        &mut self,
        imports: Vec<&'i Import<'a>>,
        tree: &Tree,
    ) -> Result<Vec<&'i Import<'a>>> {
        let (Container::Git { remote, reference }, Some(tip)) = (&tree.container, &tree.commit)
        else {
            return Ok(imports);
        };
        let commits = imports.iter().filter_map(|(_, record)| record.commit.as_deref());
        let earlier: BTreeSet<_> = commits.filter(|commit| *commit != tip.id).collect();
        if earlier.is_empty() {
            return Ok(imports);
        }
        let repository =
            Repository::new(remote, Some(self.options.policy.most_download_bytes.get()))?;
        let unrelated = repository.unrelated(reference.as_deref(), &Vec::from_iter(earlier))?;
        let mut same = Vec::new();
        for import @ (head, record) in imports {
            if record.commit.as_deref().is_some_and(|commit| unrelated.contains(&commit)) {
                let reason =
                    format!("{remote} no longer has the history that it was imported from");
                self.gone.push((head, reason));
            } else {
                same.push(import);
            }
        }
        Ok(same)
    }

    /// Finds out what has become of a skill whose folder the tree does not have.
    fn explain_absence(&mut self, tree: &Tree, head: &'a Version, record: &Intake) {
        let Version { name, origin, .. } = head;
        let place = &tree.container;
        let folder = format!("{}/", record.path);
        let is_hidden = tree.unfetched_submodules().any(|at| folder.starts_with(&format!("{at}/")));
        let mut others = tree.discover("", &|_| false).meant.into_iter();
        if is_hidden {
            self.updates
                .unreachable
                .push(format!("the submodule that has {origin} was not fetched"));
        } else if let Some(moved) = others.find(|folder| tree.is_called(folder, name.as_str())) {
            let is_followed = !self.stored.at(&tree.origin(&moved)).is_empty();
            if !is_followed {
                let message =
                    format!("{name} has moved here from /{}; import it anew", record.path);
                self.updates.results.warnings.push(Note::new(&tree.shown(&moved), message));
            }
        } else if record.repository.is_some() {
            self.gone.push((head, format!("it has been removed from {place}")));
        } else {
            // A folder is someone's copy, whose state says nothing about the skill's owner.
            self.updates.results.gone.push(head.clone());
        }
    }

    /// Takes the `missing` repositories for gone, unless their host denies those of several owners and
    /// has given out none. That is more likely a fault of the host, a proxy or a token.
    fn judge_missing(&mut self, missing: &[(&str, &Vec<Import<'a>>)], answering: &HashSet<String>) {
        for (repository, imports) in missing {
            let host = host_of(repository);
            let is_neighbour =
                |other: &str| host_of(other) == host && owner_of(other) != owner_of(repository);
            if !answering.contains(&host) && missing.iter().any(|(other, _)| is_neighbour(other)) {
                let message =
                    format!("{repository} is not found, but nor is any other on its host");
                self.updates.unreachable.push(message);
            } else {
                let reason = format!("its repository {repository} no longer exists");
                self.gone.extend(imports.iter().map(|(head, _)| (*head, reason.clone())));
            }
        }
    }

    /// Lists the versions to hold. Those are all that a skill could fall back on, but for content that
    /// another origin still vouches for, and a version that a person has allowed after the same hold.
    fn finish(mut self) -> Result<Updates> {
        let gone_origins: HashSet<_> = self.gone.iter().map(|(head, _)| &head.origin).collect();
        let is_elsewhere = |copy: &Version| {
            copy.history.head_order.is_some() && !gone_origins.contains(&copy.origin)
        };
        let mut seen = HashSet::new();
        for (head, reason) in &self.gone {
            for version in self.stored.at(&head.origin) {
                let is_open = matches!(version.standing.state, State::Allowed | State::Candidate);
                if !is_open || self.stored.with_digest(&version.digest).iter().any(is_elsewhere) {
                    continue;
                }
                let decisions = self.store.decisions(Some(&version.digest))?;
                let is_known = decisions.iter().any(|decision| decision.reason == *reason);
                if !is_known && seen.insert(version.digest) {
                    let orphan = Orphan { version: version.clone(), reason: reason.clone() };
                    self.updates.orphans.push(orphan);
                }
            }
        }
        Ok(self.updates)
    }
}

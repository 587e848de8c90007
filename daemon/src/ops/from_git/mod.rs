//! Derives how sessions turned out from what became of their commits, with no forge.
//!
//! Each clone is read once, by a fixed number of git processes: [`clone`] finds its default branch,
//! [`mainline`] indexes that branch's history, and [`verdict`] looks each session up in the index.

mod clone;
mod mainline;
mod verdict;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use lockmount_accesslog::{GitOutcomes, Log, Outcome, SessionId, Time, Work};

use self::clone::GitClone;
use self::mainline::Mainline;
use self::verdict::Verdict;
use super::log;
use crate::error::{Error, Result, ResultExt};
use crate::home::Context;
use crate::notice::{Level, Notice};
use crate::text::{count, some_of};

/// How long ago a clone may have been fetched before it is named for holding outcomes back.
const STALE_DAYS: u32 = 2;

/// Which sessions to judge, and by which clones.
#[derive(Clone, Debug, Default)]
pub struct FromGit {
    /// Clones to read besides those that this home's own sessions worked in. With none, the clone
    /// around the working directory is read, if there is one.
    pub clones: Vec<PathBuf>,
    /// The branch that work is merged to, in place of each clone's default branch.
    pub branch: Option<String>,
    /// Only sessions that started from then on are judged.
    pub since: Option<Time>,
}

/// What [`derive`] has found.
#[derive(Debug, Default)]
pub struct Derived {
    /// The outcomes that are new, changed or withdrawn.
    pub outcomes: Vec<Outcome>,
    /// How many sessions have made commits.
    pub sessions: usize,
    /// How many of them have been found merged.
    pub merged: usize,
    /// How many were not merged in time.
    pub unmerged: usize,
    /// How many may still be merged, as far as the clones show.
    pub pending: usize,
    /// How many clones could not be read. An error notice says why.
    pub failures: usize,
}

/// Derives the outcomes of the sessions that have made commits, and records those that have changed.
#[tracing::instrument(level = "debug", name = "outcomes_from_git", skip_all)]
pub fn derive(cx: &Context, request: &FromGit) -> Result<Derived> {
    let named = named_clones(request)?;
    let log = log::open(cx)?;
    let all = log.history().work_since(request.since.unwrap_or_default())?;
    let mut derived = Derived { sessions: all.len(), ..Derived::default() };
    let work = certain_work(cx, all);

    let mut merged = HashMap::<SessionId, Option<bool>>::new();
    for (clone, sessions) in assign(cx, named, &work) {
        match judge(cx, &log, &clone, &sessions, request.branch.as_deref(), &mut merged) {
            Ok(changed) => derived.outcomes.extend(changed),
            Err(error) => {
                derived.failures += 1;
                let error = error.context(format!("no outcomes from {}", clone.path().display()));
                let notice = Notice::new(Level::Error, &error);
                cx.notices.send(error.hint().into_iter().fold(notice, Notice::with_hint));
            }
        }
    }
    let count_of = |value| merged.values().filter(|found| **found == value).count();
    derived.merged = count_of(Some(true));
    derived.unmerged = count_of(Some(false));
    derived.pending = count_of(None);
    Ok(derived)
}

fn named_clones(request: &FromGit) -> Result<Vec<GitClone>> {
    if request.clones.is_empty() {
        return Ok(Vec::from_iter(GitClone::around(Path::new(".")).ok()));
    }
    request.clones.iter().map(|folder| GitClone::around(folder)).collect()
}

/// Leaves each session with the commits that only it can have made, and drops those that have none.
fn certain_work(cx: &Context, mut all: Vec<Work>) -> Vec<Work> {
    // Two homes that share a checkout do not know of each other, but a collector has both.
    let mut claims = HashMap::<String, usize>::new();
    for commit in all.iter().flat_map(|work| &work.commits).filter(|commit| commit.is_certain) {
        *claims.entry(commit.id.clone()).or_default() += 1;
    }
    for work in &mut all {
        work.commits.retain(|commit| commit.is_certain && claims[&commit.id] == 1);
    }
    let (doubtful, certain): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|work| work.commits.is_empty());
    if !doubtful.is_empty() {
        cx.notices.note(format_args!(
            "left out {} whose commits may be someone else's: {}",
            count(doubtful.len(), "session"),
            some_of(doubtful.iter().map(|work| &work.session))
        ));
    }
    certain
}

/// Pairs each clone with the sessions that it can judge: those of its repository if it is one of
/// `named`, and those that worked in it.
fn assign<'a>(
    cx: &Context,
    named: Vec<GitClone>,
    work: &'a [Work],
) -> Vec<(GitClone, Vec<&'a Work>)> {
    let named_folders: Vec<PathBuf> =
        named.iter().map(|clone| clone.git_folder().to_owned()).collect();
    let mut clones: BTreeMap<PathBuf, (GitClone, Vec<&Work>)> = BTreeMap::new();
    for clone in named {
        clones.insert(clone.git_folder().to_owned(), (clone, Vec::new()));
    }
    let mut without_clone = Vec::new();
    for session in work {
        let own = session.git_folder.as_deref().map(Path::new).filter(|folder| folder.is_dir());
        let folders: HashSet<&Path> =
            named_folders.iter().map(PathBuf::as_path).chain(own).collect();
        let mut has_clone = false;
        for folder in folders {
            let open = || (GitClone::at(folder), Vec::new());
            let (clone, sessions) = clones.entry(folder.to_owned()).or_insert_with(open);
            if clone.is_of(session) {
                sessions.push(session);
                has_clone = true;
            }
        }
        if !has_clone {
            without_clone.push(session);
        }
    }
    if !without_clone.is_empty() {
        let names: BTreeSet<_> =
            without_clone.iter().filter_map(|work| work.repository.as_ref()).collect();
        let sessions = count(without_clone.len(), "session");
        let message = format!("left out {sessions} for lack of a clone of {}", some_of(names));
        let hint = "run this in a clone, or name some with --clone";
        cx.notices.send(Notice::new(Level::Warning, message).with_hint(hint));
    }
    clones.into_values().filter(|(_, sessions)| !sessions.is_empty()).collect()
}

/// Records what one clone shows of `sessions`, and returns the outcomes that have changed. Whether
/// each session was merged is added to `merged`.
fn judge(
    cx: &Context,
    log: &Log,
    clone: &GitClone,
    sessions: &[&Work],
    branch: Option<&str>,
    merged: &mut HashMap<SessionId, Option<bool>>,
) -> Result<Vec<Outcome>> {
    let branch = clone.branch(branch)?;
    let mainline = Mainline::read(clone, &branch, sessions)?;
    let mut outcomes = Vec::new();
    let mut cut_off = 0;
    let mut held_back = 0;
    for work in sessions {
        let Some(verdict) = Verdict::of(work, &mainline) else {
            cut_off += 1;
            continue;
        };
        held_back += usize::from(!verdict.is_settled());
        let known = merged.entry(work.session.clone()).or_default();
        *known = verdict.merged().max(*known);
        outcomes.extend(verdict.outcomes(&work.session));
    }

    let path = clone.path().display();
    let warn = |message: String, hint| {
        cx.notices.send(Notice::new(Level::Warning, message).with_hint(hint))
    };
    if cut_off > 0 {
        let sessions = count(cut_off, "session");
        warn(
            format!("left out {sessions}, since {path} is too shallow"),
            "run `git fetch --unshallow` there",
        );
    }
    if held_back > 0 && mainline.may_be_fork {
        let message = format!(
            "{path} may be a fork, so work that is not on {} does not count as unmerged",
            branch.name
        );
        warn(message, "name the branch that work is merged to, as in --branch upstream/main");
    }
    if held_back > 0 && mainline.current_at < Time::now().days_before(STALE_DAYS) {
        let message = format!(
            "{path} is known to have {} only up to {}",
            branch.name,
            mainline.current_at.date()
        );
        warn(message, "run `git fetch` there, so that outcomes can settle");
    }
    let derived = GitOutcomes { outcomes, current_at: mainline.current_at };
    log.outcomes().record_from_git(&derived).map_err(Error::from).context("nothing was recorded")
}

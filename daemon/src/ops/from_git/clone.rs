//! Says which repository a clone is of, which is its default branch, and how current that is.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::UNIX_EPOCH;

use lockmount_accesslog::{Time, Work};
use lockmount_skill::{canonical_url, over_https};

use crate::error::{Error, Result, ResultExt};
use crate::harness::repository::history::{History, git_command, time_of_seconds};
use crate::text::one_line;

/// The names that a default branch has, where nothing says which it is.
const USUAL_NAMES: [&str; 3] = ["main", "master", "trunk"];

/// A clone, which may be bare.
pub(super) struct GitClone {
    pub history: History,
    /// The URL of each remote, by its name, spelled so that SSH and HTTPS compare equal.
    remotes: BTreeMap<String, String>,
}

/// The branch that work is merged to.
pub(super) struct Branch {
    /// Its name, such as `origin/main`.
    pub name: String,
    /// The id of its last commit.
    pub tip: String,
    /// When the clone was last known to have all of it, if git has noted that.
    pub fetched: Option<Time>,
    /// Whether work may be merged in another repository, of which this branch is only a copy.
    pub may_be_fork: bool,
}

impl GitClone {
    /// Opens the clone that has `folder`.
    pub fn around(folder: &Path) -> Result<Self> {
        let doing = || format!("cannot use {} as a clone", folder.display());
        let folder = folder.canonicalize().with_context(doing)?;
        let mut git = git_command(&folder);
        git.args(["rev-parse", "--git-common-dir"]).stdin(Stdio::null());
        let output = git.output().with_context(doing)?;
        if !output.status.success() {
            let said = one_line(&String::from_utf8_lossy(&output.stderr));
            return Err(Error::invalid(said).context(doing()));
        }
        let git_folder = folder.join(String::from_utf8_lossy(&output.stdout).trim_end());
        Ok(Self::at(&git_folder.canonicalize().with_context(doing)?))
    }

    /// Opens the clone whose worktrees share `git_folder`.
    pub fn at(git_folder: &Path) -> Self {
        let mut clone = Self { history: History::at(git_folder), remotes: BTreeMap::new() };
        let query = ["config", "--local", "--get-regexp", r"^remote\..*\.url$"];
        for line in clone.history.answer(&query).unwrap_or_default().lines() {
            let Some((key, url)) = line.split_once(' ') else { continue };
            let name = key.trim_start_matches("remote.").trim_end_matches(".url");
            let url = over_https(&canonical_url(url, clone.path()));
            clone.remotes.insert(name.into(), url);
        }
        clone
    }

    pub fn git_folder(&self) -> &Path {
        &self.history.folder
    }

    /// Returns the path by which a person knows the clone.
    pub fn path(&self) -> &Path {
        let folder = self.git_folder();
        folder.parent().filter(|_| folder.ends_with(".git")).unwrap_or(folder)
    }

    /// Returns whether this is a clone of the repository that a session worked in.
    pub fn is_of(&self, work: &Work) -> bool {
        let Some(repository) = &work.repository else { return false };
        let url = if repository.starts_with('/') {
            // A repository without a remote is known by its path, which names it only on its own host.
            if work.git_folder.as_ref().is_some_and(|folder| self.git_folder() == folder) {
                return true;
            }
            canonical_url(repository, self.path())
        } else {
            over_https(repository)
        };
        self.remotes.values().any(|remote| *remote == url)
            || url == canonical_url(&self.path().to_string_lossy(), self.path())
    }

    /// Returns the branch that is `given`, or else the default branch.
    pub fn branch(&self, given: Option<&str>) -> Result<Branch> {
        let reference = match given {
            Some(name) => self
                .reference_of(name)
                .ok_or_else(|| Error::not_found(format!("it has no branch `{name}`")))?,
            None => self.default_reference().ok_or_else(|| {
                Error::not_found("it does not say which is its default branch").with_hint(
                    "run `git remote set-head origin --auto` there, or name it with --branch",
                )
            })?,
        };
        let tip = self
            .tip(&reference)
            .ok_or_else(|| Error::not_found(format!("{reference} has no commit")))?;
        // With no remote there is nothing to fetch, so the clone is always current.
        let fetched =
            if self.remotes.is_empty() { Some(Time::now()) } else { self.last_fetch(&tip) };
        let name = reference.splitn(3, '/').last().unwrap_or_default().to_owned();
        let may_be_fork =
            given.is_none() && self.remotes.len() > 1 && self.remotes.contains_key("upstream");
        Ok(Branch { name, tip, fetched, may_be_fork })
    }

    /// Returns the name of the remote by which sessions know the repository.
    fn remote(&self) -> Option<&String> {
        self.remotes.keys().min_by_key(|name| *name != "origin")
    }

    /// Returns the reference of a branch. The remote's comes before the local one, which a fetch leaves behind.
    fn reference_of(&self, name: &str) -> Option<String> {
        let of_remote = self.remote().map(|remote| format!("refs/remotes/{remote}/{name}"));
        let others = [format!("refs/remotes/{name}"), format!("refs/heads/{name}")];
        of_remote.into_iter().chain(others).find(|reference| self.tip(reference).is_some())
    }

    fn default_reference(&self) -> Option<String> {
        let has_remote_branches =
            self.history.answer(&["for-each-ref", "--count=1", "refs/remotes"]).is_some();
        let folder = match self.remote().filter(|_| has_remote_branches) {
            Some(remote) => format!("refs/remotes/{remote}"),
            None => "refs/heads".into(),
        };
        // In a clone that is not bare, `HEAD` is only the branch that someone works on.
        let is_bare =
            self.history.answer(&["config", "--bool", "core.bare"]).as_deref() == Some("true");
        let head =
            if is_bare && !has_remote_branches { "HEAD".into() } else { format!("{folder}/HEAD") };
        let named = self.history.answer(&["symbolic-ref", "--quiet", &head]);
        named.filter(|reference| self.tip(reference).is_some()).or_else(|| {
            let usual = USUAL_NAMES.iter().map(|name| format!("{folder}/{name}"));
            let mut present: Vec<String> =
                usual.filter(|reference| self.tip(reference).is_some()).collect();
            present.pop().filter(|_| present.is_empty())
        })
    }

    fn tip(&self, reference: &str) -> Option<String> {
        self.history.answer(&["show-ref", "--verify", "--hash", reference])
    }

    /// Returns when the clone was made, or a fetch last found `tip` at the end of a remote's branch.
    fn last_fetch(&self, tip: &str) -> Option<Time> {
        let linked =
            fs::read_dir(self.git_folder().join("worktrees")).into_iter().flatten().flatten();
        let folders = linked.map(|entry| entry.path()).chain([self.git_folder().to_owned()]);
        let fetches = folders.filter_map(|folder| fetch_of(&folder.join("FETCH_HEAD"), tip));
        fetches.chain(self.time_of_cloning()).max()
    }

    fn time_of_cloning(&self) -> Option<Time> {
        let log =
            text_of(&self.git_folder().join(format!("logs/refs/remotes/{}/HEAD", self.remote()?)))?;
        let (fields, _) = log.lines().next()?.split_once("\tclone: ")?;
        time_of_seconds(fields.split(' ').nth_back(1)?)
    }

    /// Lists the commits whose parents a shallow clone lacks.
    pub fn shallow_commits(&self) -> HashSet<String> {
        let list = text_of(&self.git_folder().join("shallow")).unwrap_or_default();
        list.lines().map(String::from).collect()
    }
}

/// Returns the time of the fetch that wrote the file at `path`, if it found `tip`. A fetch that fails
/// leaves the file empty, and one of other branches does not list this one.
fn fetch_of(path: &Path, tip: &str) -> Option<Time> {
    text_of(path)?.lines().find(|line| line.starts_with(tip))?;
    let age = fs::metadata(path).ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
    Some(Time(age.as_micros().try_into().ok()?))
}

fn text_of(path: &Path) -> Option<String> {
    let bytes = path.is_file().then(|| fs::read(path).ok())??;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

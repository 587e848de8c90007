//! The veils of one session: puts one over each spot that has anything in it, and lifts it again
//! from a spot that has become empty, since a mount point cannot be removed.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use lockmount_accesslog::SessionId;

use super::enter::Task;
use super::entering::Entering;
use super::namespace::Namespaces;
use crate::fuse;
use crate::repository::cover::{Cover, Judge};
use crate::repository::search::Spot;
use crate::repository::veil::Veil;
use crate::terminal;

pub struct Covers {
    session: SessionId,
    pub judge: Arc<Judge>,
    state: Mutex<State>,
}

struct State {
    /// `None` once the session has ended.
    namespaces: Option<Namespaces>,
    mounted: HashMap<PathBuf, Mounted>,
    mounts_made: u64,
}

struct Mounted {
    spot: Spot,
    /// Tells it from an earlier mount at the same path.
    number: u64,
    /// The device and inode of the folder, which another may have replaced at that path.
    identity: Option<(u64, u64)>,
}

fn identity(folder: &Path) -> Option<(u64, u64)> {
    folder.metadata().ok().map(|found| (found.dev(), found.ino()))
}

impl State {
    fn is_covered(&self, folder: &Path) -> bool {
        self.mounted.get(folder).is_some_and(|mounted| mounted.identity == identity(folder))
    }

    fn has(&self, folder: &Path, number: u64) -> bool {
        self.mounted.get(folder).is_some_and(|mounted| mounted.number == number)
    }
}

impl Covers {
    pub fn new(session: SessionId, judge: Judge, namespaces: Namespaces) -> Arc<Self> {
        let state = State { namespaces: Some(namespaces), mounted: HashMap::new(), mounts_made: 0 };
        Arc::new(Self { session, judge: Arc::new(judge), state: Mutex::new(state) })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a helper in the command's namespaces, which are held here.
    pub(super) fn helper(&self, task: &Task) -> Result<Entering> {
        Entering::helper(self.state().namespaces.as_ref().context("the session has ended")?, task)
    }

    /// Serves the veil that `mounter` has been told to mount over `spot`.
    pub fn take_over(self: &Arc<Self>, spot: &Spot, mounter: &Entering) -> Result<()> {
        match mounter.veiled()? {
            Some((beneath, device)) => self.serve(&mut self.state(), spot, beneath, device),
            None => Ok(()),
        }
    }

    /// Returns once `spot` is covered, if it needs to be.
    pub fn ensure(self: &Arc<Self>, spot: &Spot) {
        let mut state = self.state();
        if spot.folder.ancestors().any(|folder| state.is_covered(folder)) || spot.is_empty() {
            return;
        }
        let Some(namespaces) = &state.namespaces else { return };
        let task = Task::Veil { session: self.session.clone(), folder: spot.folder.clone().into() };
        let covered =
            Entering::helper(namespaces, &task).and_then(|helper| match helper.veiled()? {
                Some((beneath, device)) => self.serve(&mut state, spot, beneath, device),
                None => Ok(()),
            });
        if let Err(error) = covered {
            let folder = spot.folder.display();
            terminal::error(format_args!("the skills in {folder} are not hidden: {error:#}"));
        }
    }

    fn serve(
        self: &Arc<Self>,
        state: &mut State,
        spot: &Spot,
        beneath: OwnedFd,
        device: OwnedFd,
    ) -> Result<()> {
        state.mounts_made += 1;
        let number = state.mounts_made;
        let on_removal = {
            let this = self.clone();
            let spot = spot.clone();
            move || this.lift_if_empty(&spot, number)
        };
        let on_unmount = {
            let this = self.clone();
            let spot = spot.clone();
            move || this.replace(&spot, number)
        };
        let veil = Veil::new(beneath, Cover::new(spot.clone(), self.judge.clone()), on_removal);
        fuse::veil::serve(veil, device, on_unmount)?;
        let mounted = Mounted { spot: spot.clone(), number, identity: identity(&spot.folder) };
        state.mounted.insert(spot.folder.clone(), mounted);
        Ok(())
    }

    fn lift_if_empty(&self, spot: &Spot, number: u64) {
        if !spot.is_empty() {
            return;
        }
        let mut state = self.state();
        let is_ours = state.has(&spot.folder, number) && state.is_covered(&spot.folder);
        // Checked again, since the arrival of an entry is passed over while the veil is there.
        if let Some(namespaces) = state.namespaces.as_ref().filter(|_| is_ours && spot.is_empty()) {
            let task = Task::Lift(vec![spot.folder.clone().into()]);
            if Entering::helper(namespaces, &task).and_then(Entering::finished).is_ok() {
                state.mounted.remove(&spot.folder);
            }
        }
    }

    /// For a veil that has gone. Its folder may have been made anew, or root may have unmounted it.
    fn replace(self: &Arc<Self>, spot: &Spot, number: u64) {
        let mut state = self.state();
        if state.has(&spot.folder, number) {
            state.mounted.remove(&spot.folder);
            drop(state);
            self.ensure(spot);
        }
    }

    /// Ends the covering. A veil dies with this process, so those that hide nothing are lifted for
    /// the sake of any program that the session leaves behind.
    pub fn finish(&self) {
        let mut state = self.state();
        let Some(namespaces) = state.namespaces.take() else { return };
        let spots = state.mounted.values().map(|mounted| &mounted.spot);
        let needless =
            spots.filter(|spot| state.is_covered(&spot.folder) && !self.judge.has_hidden_in(spot));
        let folders = Vec::from_iter(needless.map(|spot| spot.folder.clone().into()));
        if !folders.is_empty() {
            let _ =
                Entering::helper(&namespaces, &Task::Lift(folders)).and_then(Entering::finished);
        }
    }
}

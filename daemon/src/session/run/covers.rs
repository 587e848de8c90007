//! The covers of one session: puts one over each spot that has anything in it, and lifts it again
//! from a spot that has become empty, since a mount point cannot be removed.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lockmount_accesslog::SessionId;
use lockmount_sandbox::namespace::Namespaces;

use super::mounter::Task;
use super::mounter_handle::Mounter;
use crate::error::{Error, Result};
use crate::fs::fuse;
use crate::fs::passthrough::{Beneath, Passthrough};
use crate::harness::repository::cover::{Cover, Judge};
use crate::harness::repository::search::Spot;
use crate::notice::Notices;

pub struct Covers {
    session: SessionId,
    pub judge: Arc<Judge>,
    pub notices: Notices,
    state: Mutex<State>,
}

struct State {
    /// `None` once the session has ended.
    namespaces: Option<Namespaces>,
    mounted: Vec<Mounted>,
}

#[derive(Clone)]
struct Mounted {
    /// As it was when it was covered.
    spot: Spot,
    beneath: Arc<Beneath>,
}

impl Mounted {
    /// The spot where it is now.
    fn spot(&self) -> Spot {
        let mut spot = self.spot.clone();
        spot.folder = self.beneath.path();
        spot
    }
}

impl State {
    /// Whether a cover lies over `folder`, or over one above it.
    fn is_covered(&self, folder: &Path) -> bool {
        let covers = |mounted: &Mounted| {
            let path = mounted.beneath.path();
            folder.starts_with(&path) && mounted.beneath.is_at(&path)
        };
        self.mounted.iter().any(covers)
    }

    fn position(&self, wanted: &Mounted) -> Option<usize> {
        self.mounted.iter().position(|mounted| Arc::ptr_eq(&mounted.beneath, &wanted.beneath))
    }
}

impl Covers {
    pub fn new(
        session: SessionId,
        judge: Judge,
        namespaces: Namespaces,
        notices: Notices,
    ) -> Arc<Self> {
        let state = State { namespaces: Some(namespaces), mounted: Vec::new() };
        Arc::new(Self { session, judge: Arc::new(judge), notices, state: Mutex::new(state) })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a mounter in the command's namespaces, which are held here.
    pub(super) fn start_mounter(&self, task: &Task) -> Result<Mounter> {
        match &self.state().namespaces {
            Some(namespaces) => Mounter::start_in(namespaces, task),
            None => Err(Error::failed("the session has ended")),
        }
    }

    /// Serves the cover that `mounter` has been told to mount over `spot`.
    pub fn take_over(self: &Arc<Self>, spot: &Spot, mounter: &Mounter) -> Result<()> {
        match mounter.covered()? {
            Some((beneath, device)) => self.serve(&mut self.state(), spot, beneath, device),
            None => Ok(()),
        }
    }

    /// Returns once `spot` is covered, if it needs to be.
    pub fn ensure(self: &Arc<Self>, spot: &Spot) {
        let mut state = self.state();
        if state.is_covered(&spot.folder) || spot.is_empty() {
            return;
        }
        let Some(namespaces) = &state.namespaces else { return };
        let task =
            Task::Cover { session: self.session.clone(), folder: spot.folder.clone().into() };
        let covered =
            Mounter::start_in(namespaces, &task).and_then(|mounter| match mounter.covered()? {
                Some((beneath, device)) => self.serve(&mut state, spot, beneath, device),
                None => Ok(()),
            });
        if let Err(error) = covered {
            let folder = spot.folder.display();
            self.notices.error(format_args!("the skills in {folder} are not hidden: {error:#}"));
        }
    }

    fn serve(
        self: &Arc<Self>,
        state: &mut State,
        spot: &Spot,
        beneath: OwnedFd,
        device: OwnedFd,
    ) -> Result<()> {
        let mounted = Mounted { spot: spot.clone(), beneath: Arc::new(Beneath(beneath)) };
        let bound = |method: fn(&Arc<Self>, &Mounted)| {
            let this = self.clone();
            let mounted = mounted.clone();
            move || method(&this, &mounted)
        };
        let cover = Cover::new(spot.clone(), self.judge.clone());
        let passthrough =
            Passthrough::new(mounted.beneath.clone(), cover, bound(Self::lift_if_empty));
        fuse::passthrough::serve(passthrough, device, bound(Self::replace))?;
        state.mounted.push(mounted);
        Ok(())
    }

    fn lift_if_empty(self: &Arc<Self>, mounted: &Mounted) {
        let spot = mounted.spot();
        let mut state = self.state();
        // With the state held, so that no entry which arrives now is taken to be covered.
        if let Some(at) = state.position(mounted)
            && let Some(namespaces) = &state.namespaces
            && mounted.beneath.is_at(&spot.folder)
            && spot.is_empty()
        {
            let task = Task::Lift(vec![spot.folder.into()]);
            if Mounter::start_in(namespaces, &task).and_then(Mounter::finish).is_ok() {
                state.mounted.remove(at);
            }
        }
    }

    /// For a cover that has gone. Its folder may have been made anew, or root may have unmounted it.
    fn replace(self: &Arc<Self>, mounted: &Mounted) {
        let mut state = self.state();
        if let Some(at) = state.position(mounted) {
            state.mounted.remove(at);
            drop(state);
            self.ensure(&mounted.spot);
        }
    }

    /// Ends the covering. A cover dies with this process, so those that hide nothing are lifted for
    /// the sake of any program that the session leaves behind.
    pub fn finish(&self) {
        let mut state = self.state();
        let Some(namespaces) = state.namespaces.take() else { return };
        let mut spots = Vec::from_iter(state.mounted.iter().map(Mounted::spot));
        spots.retain(|spot| state.is_covered(&spot.folder) && !self.judge.has_hidden_in(spot));
        let folders = Vec::from_iter(spots.into_iter().map(|spot| spot.folder.into()));
        if !folders.is_empty() {
            let _ = Mounter::start_in(&namespaces, &Task::Lift(folders)).and_then(Mounter::finish);
        }
    }
}

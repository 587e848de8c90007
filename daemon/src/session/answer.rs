//! The server's side of the control socket.

use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::sync::Arc;

use lockmount_accesslog::{Record, Time};

use super::control::{self, Recipe, Request, Standing};
use super::link::Link;
use super::recorder::Recorder;
use super::server::Report;
use crate::error::Refusal;
use crate::fuse::{Caches, Shared};
use crate::view::{Stale, Update, View};

pub struct Answerer {
    pub view: Shared<Recorder>,
    /// None where no kernel is served.
    pub caches: Option<Caches>,
    pub recipe: Recipe,
    pub supervisor: Arc<Link>,
    pub resends: bool,
}

impl Answerer {
    /// Waits for one request, and carries it out.
    pub fn next(&self, listener: &UnixListener) {
        let Some((request, caller)) = control::accept(listener) else { return };
        let mut locked = self.view.lock();
        let stale = match request {
            Request::Unmount { force } => {
                let _ = self.supervisor.send(&Report::Unmount { force }, Some(caller.0.as_fd()));
                return;
            }
            Request::Understand(messages) => {
                let accesses = messages.into_iter().filter_map(|it| locked.understand(it));
                let _ = caller.send(&Ok::<_, Refusal>(Vec::from_iter(accesses)), None);
                return;
            }
            Request::Describe => Ok(Stale::default()),
            change => accept(&mut locked, change),
        };
        let slots = locked.slots().to_vec();
        // The kernel may be waiting on the view, with the very locks that forgetting needs.
        drop(locked);
        let standing = stale.map(|stale| {
            self.forget(&stale);
            Standing { slots, recipe: self.recipe.clone(), resends: self.resends }
        });
        let _ = caller.send(&standing, None);
    }

    pub fn forget(&self, stale: &Stale) {
        self.caches.iter().for_each(|caches| caches.forget(stale));
    }
}

/// A change goes to the ledger first, so that the next server completes it if this one cannot.
fn accept(view: &mut View<Recorder>, mut change: Request) -> Result<Stale, Refusal> {
    match &mut change {
        Request::Refresh(refresh, _) if refresh.first_slot != view.slots().len() => {
            return Err(Refusal::new("the session was refreshed meanwhile", "run this again"));
        }
        Request::Refresh(refresh, _) => refresh.time = Time::now(),
        Request::Update(Update::Revoke(versions)) => {
            versions.retain(|(digest, _)| {
                view.slots().iter().any(|it| it.digest == *digest && !it.is_revoked)
            });
            if versions.is_empty() {
                return Ok(Stale::default());
            }
        }
        _ => {}
    }
    view.observer.ledger.append(&change).map_err(anyhow::Error::from)?;
    Ok(apply(view, change))
}

/// What this journals has the same id each time, and so counts once.
pub fn apply(view: &mut View<Recorder>, change: Request) -> Stale {
    match change {
        Request::Update(update) => view.apply(update),
        Request::Refresh(refresh, added) => {
            let (removed, lock) = (refresh.removed.clone(), refresh.lock.clone());
            view.observer.skills.extend(added.iter().map(|skill| skill.served.name.to_string()));
            view.observer.append(&Record::Refresh(refresh));
            view.apply(Update::Swap { removed, added, lock })
        }
        Request::Describe | Request::Understand(_) | Request::Unmount { .. } => Stale::default(),
    }
}

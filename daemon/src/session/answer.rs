//! The server's side of the control socket.

use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;

use lockmount_accesslog::{Record, Refresh, Time};

use super::control::{self, Recipe, Request, Standing};
use super::link::Link;
use super::recorder::Recorder;
use super::server::Report;
use crate::error::Refusal;
use crate::fuse::{Caches, Shared};
use crate::view::{Offered, Stale, Update, View};

pub fn forever(
    listener: &UnixListener,
    view: &Shared<Recorder>,
    caches: &Caches,
    recipe: &Recipe,
    supervisor: &Link,
) -> ! {
    loop {
        let Some((request, caller)) = control::accept(listener) else { continue };
        let mut locked = view.lock();
        let stale = match request {
            Request::Unmount { force } => {
                let _ = supervisor.send(&Report::Unmount { force }, Some(caller.0.as_fd()));
                continue;
            }
            Request::Describe => Ok(Stale::default()),
            Request::Update(update) => Ok(locked.apply(update)),
            Request::Refresh(refresh, added) => swap(&mut locked, *refresh, added),
        };
        let slots = locked.slots().to_vec();
        // The kernel may be waiting on the view, with the very locks that forgetting needs.
        drop(locked);
        let standing = stale.map(|stale| {
            caches.forget(&stale);
            Standing { slots, recipe: recipe.clone() }
        });
        let _ = caller.send(&standing, None);
    }
}

fn swap(
    view: &mut View<Recorder>,
    refresh: Refresh,
    added: Vec<Offered>,
) -> Result<Stale, Refusal> {
    if refresh.first_slot != view.slots().len() {
        return Err(Refusal::new("the session was refreshed meanwhile", "run this again"));
    }
    let (removed, lock) = (refresh.removed.clone(), refresh.lock.clone());
    view.observer.skills.extend(added.iter().map(|skill| skill.served.name.to_string()));
    view.observer.append(&Record::Refresh(Box::new(Refresh { time: Time::now(), ..refresh })));
    Ok(view.apply(Update::Swap { removed, added, lock }))
}

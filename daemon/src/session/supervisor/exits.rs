//! Waits for the processes that run scripts. They are not lockmount's children, so each is held
//! by a pidfd, which is readable when it ends and hangs up when its parent has reaped it.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};

use lockmount_accesslog::{Access, Caller, Op, Time};
use lockmount_sandbox::sys;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::session::Exit;

/// Half of the usual limit on descriptors: the supervisor needs some to start a server.
const MAX_WATCHED: usize = 512;

#[derive(Default)]
pub struct Exits {
    watched: BTreeMap<u32, Watched>,
}

struct Watched {
    /// The open that started the script.
    open: Access,
    pidfd: OwnedFd,
    ended: Option<Time>,
}

impl Exits {
    /// Past the limit, the exit stays unknown.
    pub fn watch(&mut self, open: Access, pidfd: OwnedFd) {
        let has_room = self.watched.len() < MAX_WATCHED;
        if let Some(&Caller { pid, .. }) = open.caller.as_ref().filter(|_| has_room) {
            self.watched.entry(pid).or_insert(Watched { open, pidfd, ended: None });
        }
    }

    pub fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.watched.values().map(|process| {
            let wanted =
                if process.ended.is_none() { PollFlags::POLLIN } else { PollFlags::empty() };
            PollFd::new(process.pidfd.as_fd(), wanted)
        })
    }

    /// The exits that are now known. The last call also gives those whose code never will be.
    pub fn collect(&mut self, is_last: bool) -> Vec<Access> {
        let mut fds = Vec::from_iter(self.poll_fds());
        let _ = poll(&mut fds, PollTimeout::ZERO);
        let events =
            Vec::from_iter(fds.iter().map(|fd| fd.revents().unwrap_or(PollFlags::empty())));
        let (mut events, mut exits) = (events.into_iter(), Vec::new());
        self.watched.retain(|_, process| {
            let events = events.next().unwrap_or(PollFlags::empty());
            if events.is_empty() && process.ended.is_none() {
                return true;
            }
            let time = *process.ended.get_or_insert_with(Time::now);
            let status = match sys::pidfd_exit(process.pidfd.as_fd()) {
                Ok(None) if !is_last && !events.contains(PollFlags::POLLHUP) => return true,
                status => status.ok().flatten(),
            };
            let Access { slot, path, caller, .. } = std::mem::take(&mut process.open);
            let exit_code = status.map(|status| Exit::from(status).shell_code());
            exits.push(Access {
                time,
                op: Op::Exit,
                slot,
                path,
                caller,
                exit_code,
                ..Access::default()
            });
            false
        });
        exits
    }
}

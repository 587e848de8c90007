//! A scheduler may leave a new thread to wait behind its maker for milliseconds while another core
//! is idle, as some do in virtual machines. That is as long as all the work of a start.

use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// The core that a thread was on.
#[derive(Clone, Copy)]
pub struct Core(Option<usize>);

/// Until it is dropped. A thread or a process that is started meanwhile would inherit the limit.
pub struct Avoiding(Option<CpuSet>);

impl Core {
    pub fn current() -> Self {
        Self(sched_getcpu().ok())
    }

    /// Keeps the calling thread to its other cores, if it has any.
    pub fn avoid(self) -> Avoiding {
        Avoiding(self.0.and_then(|core| {
            let all = sched_getaffinity(THIS_THREAD).ok()?;
            let mut others = all;
            others.unset(core).and_then(|()| sched_setaffinity(THIS_THREAD, &others)).ok()?;
            Some(all)
        }))
    }
}

impl Drop for Avoiding {
    fn drop(&mut self) {
        self.0.iter().for_each(|all| _ = sched_setaffinity(THIS_THREAD, all));
    }
}

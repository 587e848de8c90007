//! The system calls that `nix` lacks or cannot make safe. All of the program's `unsafe` is here.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::io::{self, IoSliceMut};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};

use nix::NixPath;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::SigSet;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use nix::unistd::ForkResult;

fn has_other_threads() -> io::Result<bool> {
    // A folder has two links, and one for each folder in it.
    Ok(std::fs::metadata("/proc/self/task")?.nlink() != 3)
}

/// Removes a variable from the environment, and wipes the copy that `/proc/PID/environ` shows to
/// the user's other processes. It must be called before any thread is started.
pub fn erase_variable(name: &str) {
    debug_assert!(!has_other_threads().unwrap_or(false));
    let Ok(c_name) = CString::new(name) else { return };
    // SAFETY: no other thread reads the environment. `getenv` gives null or a writable string that
    // ends in NUL, and only the bytes before that NUL are overwritten.
    unsafe {
        let value = libc::getenv(c_name.as_ptr());
        if !value.is_null() {
            value.write_bytes(0, libc::strlen(value));
        }
        libc::unsetenv(c_name.as_ptr());
    }
}

/// Takes ownership of a descriptor that the parent left open, and has it close at `exec`.
///
/// Returns `None` for a standard stream, and for a descriptor that is closed or that this process
/// opened or took itself.
pub fn take_inherited(number: RawFd) -> Option<OwnedFd> {
    let taken = take_if_inherited(number)?;
    fcntl(&taken, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).ok()?;
    Some(taken)
}

/// Takes ownership of all that the parent left open besides the standard streams. Children still
/// inherit these descriptors, until they are dropped. A process must call this only once.
pub fn take_all_inherited() -> Vec<OwnedFd> {
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let numbers = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    numbers.filter_map(take_if_inherited).collect()
}

fn take_if_inherited(number: RawFd) -> Option<OwnedFd> {
    // SAFETY: `fcntl` touches no memory. All that this program opens closes at `exec`, so nothing
    // here owns a descriptor that is open without that flag.
    unsafe {
        let is_inherited = number > 2 && libc::fcntl(number, libc::F_GETFD) == 0;
        is_inherited.then(|| OwnedFd::from_raw_fd(number))
    }
}

/// Has the child of `command`, and no other, inherit `descriptor`. Returns its number there.
pub fn pass_descriptor(command: &mut Command, descriptor: OwnedFd) -> RawFd {
    let number = descriptor.as_raw_fd();
    let keep_open = move || Ok(fcntl(&descriptor, FcntlArg::F_SETFD(FdFlag::empty())).map(drop)?);
    // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(keep_open) };
    number
}

/// Has the child of `command` start with no signal blocked, whatever its parent has blocked.
pub fn unblock_signals_in_child(command: &mut Command) {
    // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
}

/// Has the child of `command` start in a session of its own, with no signal blocked. Neither its
/// parent's terminal nor a signal to its parent's group then reaches it.
pub fn detach_child(command: &mut Command) {
    unblock_signals_in_child(command);
    // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
}

/// Has the child of `command` start with these limits, which it cannot raise, and at a low priority.
pub(crate) fn limit_child(command: &mut Command, limits: [(Resource, u64); 2]) {
    let apply = move || {
        for (resource, limit) in limits {
            setrlimit(resource, limit, limit)?;
        }
        // SAFETY: the call takes a number, and touches no memory.
        unsafe { libc::nice(5) };
        Ok(())
    };
    // SAFETY: the closure only makes system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(apply) };
}

/// Forks this process, which must have one thread. Returns the child's id in the parent.
pub(crate) fn fork() -> io::Result<Option<u32>> {
    if has_other_threads()? {
        return Err(io::Error::other("the process has several threads"));
    }
    // SAFETY: with one thread, no lock can be held in the child.
    Ok(match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Some(child.as_raw() as u32),
        ForkResult::Child => None,
    })
}

/// Makes the mount at `path` read-only and without set-id programs, with all the mounts under it.
pub(crate) fn make_tree_read_only(path: &Path) -> io::Result<()> {
    let set = libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NOSUID;
    change_mount(path, libc::AT_RECURSIVE, set, 0)
}

/// Makes the mount at `path` writable, and none of those under it.
pub(crate) fn make_writable(path: &Path) -> io::Result<()> {
    change_mount(path, 0, 0, libc::MOUNT_ATTR_RDONLY)
}

fn change_mount(path: &Path, flags: i32, attr_set: u64, attr_clr: u64) -> io::Result<()> {
    let change = libc::mount_attr { attr_set, attr_clr, propagation: 0, userns_fd: 0 };
    let size = size_of_val(&change);
    let result = path.with_nix_path(|path| {
        let number = libc::SYS_mount_setattr;
        // SAFETY: the path ends in NUL, and the kernel reads `size` bytes of the struct.
        unsafe {
            libc::syscall(number, libc::AT_FDCWD, path.as_ptr(), flags, &raw const change, size)
        }
    })?;
    Errno::result(result)?;
    Ok(())
}

/// Puts the calling thread, and all that it starts, under a seccomp filter. With `has_listener`, it
/// returns the descriptor at which calls wait.
pub(crate) fn install_filter(
    instructions: &[libc::sock_filter],
    has_listener: bool,
) -> io::Result<Option<OwnedFd>> {
    let filter = instructions.as_ptr().cast_mut();
    let program = libc::sock_fprog { len: instructions.len() as u16, filter };
    let flags = if has_listener { libc::SECCOMP_FILTER_FLAG_NEW_LISTENER } else { 0 };
    let mode = libc::SECCOMP_SET_MODE_FILTER;
    // SAFETY: the kernel copies the instructions, and writes nothing.
    let result = unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) };
    let listener = Errno::result(result)? as RawFd;
    // SAFETY: with that flag, the kernel has just opened it for this process.
    Ok(has_listener.then(|| unsafe { OwnedFd::from_raw_fd(listener) }))
}

/// A system call that waits at a filter's listener.
pub(crate) struct WaitingCall {
    id: u64,
    pub thread: u32,
    pub number: libc::c_long,
    pub arguments: [u64; 6],
}

/// Takes the next call that waits at `listener`, if there is one now.
pub(crate) fn next_waiting_call(listener: BorrowedFd) -> Option<WaitingCall> {
    // The request would wait, whatever the descriptor's flags.
    let mut watched = [PollFd::new(listener, PollFlags::POLLIN)];
    poll(&mut watched, PollTimeout::ZERO).ok()?;
    watched[0].revents().filter(|events| events.contains(PollFlags::POLLIN))?;
    // SAFETY: the struct holds only integers.
    let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
    // SAFETY: the request's number holds the struct's size, and the kernel writes no more.
    let result =
        unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) };
    let libc::seccomp_notif { id, pid, data, .. } = call;
    (result == 0).then_some(WaitingCall {
        id,
        thread: pid,
        number: data.nr.into(),
        arguments: data.args,
    })
}

/// Has the kernel carry a waiting call out. That fails only if its process has gone.
pub(crate) fn let_call_go_on(listener: BorrowedFd, call: &WaitingCall) {
    answer_call(listener, call, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
}

/// Has a waiting call return 0, without the kernel carrying it out.
pub(crate) fn let_call_succeed(listener: BorrowedFd, call: &WaitingCall) {
    answer_call(listener, call, 0);
}

fn answer_call(listener: BorrowedFd, call: &WaitingCall, flags: u32) {
    let mut answer = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags };
    // SAFETY: the request's number holds the struct's size, and the kernel reads no more.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut answer) };
}

/// Makes the descriptor `number`, which someone else in this process owns, a copy of `file`.
pub fn redirect(number: RawFd, file: BorrowedFd) -> io::Result<()> {
    // SAFETY: the number stays open throughout, so its owner still closes it once.
    Errno::result(unsafe { libc::dup3(file.as_raw_fd(), number, libc::O_CLOEXEC) })?;
    Ok(())
}

/// Reads from a Unix socket, with the descriptor that was sent along, if any.
pub fn receive(socket: BorrowedFd, into: &mut [u8]) -> io::Result<(usize, Option<OwnedFd>)> {
    let (mut buffers, mut space) = ([IoSliceMut::new(into)], nix::cmsg_space!(RawFd));
    let flags = MsgFlags::MSG_CMSG_CLOEXEC;
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut buffers, Some(&mut space), flags)?;
    let mut received = None;
    for control in message.cmsgs().into_iter().flatten() {
        if let ControlMessageOwned::ScmRights(fds) = control {
            // SAFETY: the kernel has just opened these for this process.
            fds.into_iter().for_each(|fd| received = Some(unsafe { OwnedFd::from_raw_fd(fd) }));
        }
    }
    Ok((message.bytes, received))
}

/// Opens a handle on a process, which still means that process after its id is reused.
pub fn pidfd_open(pid: u32) -> io::Result<OwnedFd> {
    // SAFETY: the call takes two numbers, and touches no memory.
    let fd = Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) })?;
    // SAFETY: the kernel has just opened it for this process.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}

/// Returns how a process ended, once its parent has reaped it. Fails before Linux 6.15.
pub fn pidfd_exit(pidfd: BorrowedFd) -> io::Result<Option<ExitStatus>> {
    let wanted = u64::from(libc::PIDFD_INFO_EXIT);
    // SAFETY: the struct holds only integers.
    let mut info: libc::pidfd_info = unsafe { std::mem::zeroed() };
    info.mask = wanted;
    // SAFETY: the request's number holds the struct's size, and the kernel writes no more.
    Errno::result(unsafe { libc::ioctl(pidfd.as_raw_fd(), libc::PIDFD_GET_INFO, &raw mut info) })?;
    Ok((info.mask & wanted != 0).then(|| ExitStatus::from_raw(info.exit_code)))
}

/// Returns the status of a child that has ended or stopped, without waiting.
///
/// `nix` would lose the status of a child that a real-time signal killed.
pub fn poll_child(pid: u32) -> io::Result<Option<ExitStatus>> {
    Ok(waitpid(pid as i32, libc::WNOHANG | libc::WUNTRACED)?.map(|(_, status)| status))
}

/// Waits until a child has ended.
pub fn wait_for_child(pid: u32) -> io::Result<ExitStatus> {
    Ok(waitpid(pid as i32, 0)?.map(|(_, status)| status).unwrap_or_default())
}

/// Reaps any child that has ended, and waits for one if `blocks`. Fails if there is no child.
pub(crate) fn wait_for_any_child(blocks: bool) -> io::Result<Option<(u32, ExitStatus)>> {
    waitpid(-1, libc::__WALL | if blocks { 0 } else { libc::WNOHANG })
}

fn waitpid(pid: i32, flags: i32) -> io::Result<Option<(u32, ExitStatus)>> {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    let changed = Errno::result(unsafe { libc::waitpid(pid, &raw mut status, flags) })?;
    Ok((changed != 0).then(|| (changed as u32, ExitStatus::from_raw(status))))
}

/// Sends any signal: `nix` has no names for the real-time ones.
pub fn kill(pid: u32, signal: i32) {
    // SAFETY: the call takes two numbers, and touches no memory.
    unsafe { libc::kill(pid as i32, signal) };
}

/// Gives a signal its default action, in case the parent left it ignored.
pub fn restore_default_action(signal: i32) {
    // SAFETY: the default action runs none of this program's code.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// Raises a blocked signal with its default action, such as stopping or ending this process.
pub fn raise_blocked(signal: i32) {
    restore_default_action(signal);
    // SAFETY: `sigemptyset` initialises the set, which outlives each call.
    unsafe {
        let mut only = std::mem::zeroed();
        libc::sigemptyset(&raw mut only);
        libc::sigaddset(&raw mut only, signal);
        libc::raise(signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &raw const only, std::ptr::null_mut());
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const only, std::ptr::null_mut());
    }
}

/// Has the allocator take every block of 4 MiB or more straight from the kernel, whose pages cost
/// nothing until they are written.
///
/// glibc raises that limit by itself whenever such a block is freed. It then clears each large
/// zeroed block byte by byte, which makes all of the block resident.
pub fn map_large_blocks() {
    #[cfg(target_env = "gnu")]
    for (setting, bytes) in [(libc::M_MMAP_THRESHOLD, 4 << 20), (libc::M_TRIM_THRESHOLD, 8 << 20)] {
        // SAFETY: the call takes two numbers, and changes the setting under the allocator's lock.
        unsafe { libc::mallopt(setting, bytes) };
    }
}

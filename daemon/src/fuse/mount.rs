//! Mounting and unmounting, by system call where that is allowed and else through `fusermount3`.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use lockmount_accesslog::SessionId;
use nix::errno::Errno;
use nix::mount::{MntFlags, MsFlags};
use nix::unistd::{getegid, geteuid};

use crate::error::Refusal;
use crate::sys;

/// The type in the mount table, where the source is the session's id.
pub const KIND: &str = "fuse.lockmount";

const HELPER: &str = "fusermount3";

pub struct Mount<'a> {
    pub folder: &'a Path,
    pub session: &'a SessionId,
    pub allow_other: bool,
}

impl Mount<'_> {
    /// Needs `CAP_SYS_ADMIN` in the caller's user namespace. Returns the connection.
    pub fn directly(&self) -> Result<OwnedFd> {
        self.with(MsFlags::MS_RDONLY, libc::S_IFDIR)
    }

    /// The same for a veil, which programs write through.
    pub fn writable(&self) -> Result<OwnedFd> {
        self.with(MsFlags::empty(), libc::S_IFDIR)
    }

    /// The same for a gate, which is one file.
    pub fn as_file(&self) -> Result<OwnedFd> {
        self.with(MsFlags::empty(), libc::S_IFREG)
    }

    fn with(&self, flags: MsFlags, kind: libc::mode_t) -> Result<OwnedFd> {
        let device = open_device()?;
        let (fd, uid, gid) = (device.as_raw_fd(), geteuid(), getegid());
        let data =
            format!("fd={fd},rootmode={kind:o},user_id={uid},group_id={gid},{}", self.options());
        let flags = flags | MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
        nix::mount::mount(
            Some(self.session.as_str()),
            self.folder,
            Some(KIND),
            flags,
            Some(&*data),
        )
        .with_context(|| format!("cannot mount at {}", self.folder.display()))?;
        Ok(device)
    }

    pub fn by_any_means(&self) -> Result<OwnedFd> {
        match self.directly() {
            Err(error) if error.downcast_ref() == Some(&Errno::EPERM) => self.through_helper(),
            mounted => mounted,
        }
    }

    fn through_helper(&self) -> Result<OwnedFd> {
        let (ours, theirs) = UnixStream::pair()?;
        let (session, options) = (self.session, self.options());
        let options = format!("ro,nosuid,nodev,subtype=lockmount,fsname={session},{options}");
        helper(&["-o", &options], self.folder, OwnedFd::from(theirs).into())?;
        let (_, device) = sys::receive(ours.as_fd(), &mut [0])?;
        device.with_context(|| format!("{HELPER} did not hand over the mount"))
    }

    fn options(&self) -> &'static str {
        if self.allow_other { "default_permissions,allow_other" } else { "default_permissions" }
    }
}

/// A lazy unmount succeeds while files are open.
pub fn unmount(folder: &Path, lazy: bool) -> Result<()> {
    let flags = if lazy { MntFlags::MNT_DETACH } else { MntFlags::empty() };
    match nix::mount::umount2(folder, flags | MntFlags::UMOUNT_NOFOLLOW) {
        Err(Errno::EPERM) => helper(&[if lazy { "-uz" } else { "-u" }], folder, Stdio::null()),
        result => result.with_context(|| format!("cannot unmount {}", folder.display())),
    }
}

fn helper(options: &[&str], folder: &Path, socket: Stdio) -> Result<()> {
    let mut command = Command::new(HELPER);
    command.args(options).arg("--").arg(folder).env("_FUSE_COMMFD", "0").stdin(socket);
    let output = match command.output() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => bail!(Refusal::new(
            format!("a mount that other programs see needs CAP_SYS_ADMIN or {HELPER}"),
            "install the `fuse3` package, or use `lockmount run`, which needs neither",
        )),
        output => output.with_context(|| format!("cannot run {HELPER}"))?,
    };
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

pub fn open_device() -> Result<OwnedFd, Refusal> {
    let opened = File::options().read(true).write(true).open("/dev/fuse");
    opened.map(OwnedFd::from).map_err(|error| {
        let remedy = match error.raw_os_error() {
            Some(libc::EACCES) => "give it its usual mode: sudo chmod 0666 /dev/fuse",
            _ => "run `sudo modprobe fuse`, or start the container with `--device /dev/fuse`",
        };
        Refusal::new(format!("cannot open /dev/fuse: {error}"), remedy)
    })
}

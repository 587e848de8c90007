//! Mounts and unmounts, by system call where that is allowed, and else through `fusermount3`.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};

use lockmount_accesslog::SessionId;
use lockmount_sandbox::sys;
use nix::errno::Errno;
use nix::mount::{MntFlags, MsFlags};
use nix::unistd::{getegid, geteuid};

use crate::error::{Error, Result, ResultExt};

/// The file system type in the mount table, where the source is the session's id.
pub const FS_TYPE: &str = "fuse.lockmount";

const FUSERMOUNT: &str = "fusermount3";

/// A FUSE mount that is yet to be made. Each way to make it returns the connection to the kernel.
pub struct Mount<'a> {
    /// The mount point.
    pub folder: &'a Path,
    /// The session that the mount belongs to.
    pub session: &'a SessionId,
    /// Whether other users may use the mount.
    pub allow_other: bool,
}

impl Mount<'_> {
    /// Mounts a read-only folder. It needs `CAP_SYS_ADMIN` in the caller's user namespace.
    pub fn read_only(&self) -> Result<OwnedFd> {
        self.by_system_call(MsFlags::MS_RDONLY, libc::S_IFDIR)
    }

    /// Mounts a folder that programs write to. It needs `CAP_SYS_ADMIN` too.
    pub fn writable(&self) -> Result<OwnedFd> {
        self.by_system_call(MsFlags::empty(), libc::S_IFDIR)
    }

    /// Mounts a single writable file. It needs `CAP_SYS_ADMIN` too.
    pub fn single_file(&self) -> Result<OwnedFd> {
        self.by_system_call(MsFlags::empty(), libc::S_IFREG)
    }

    /// Mounts a read-only folder, through `fusermount3` if this process may not mount.
    pub fn read_only_as_any_user(&self) -> Result<OwnedFd> {
        let device = open_device()?;
        match self.attach(&device, MsFlags::MS_RDONLY, libc::S_IFDIR) {
            Err(Errno::EPERM) => self.by_fusermount(),
            attached => attached.map(|()| device).with_context(|| self.failure()),
        }
    }

    fn by_system_call(&self, flags: MsFlags, root_type: libc::mode_t) -> Result<OwnedFd> {
        let device = open_device()?;
        self.attach(&device, flags, root_type).with_context(|| self.failure())?;
        Ok(device)
    }

    fn attach(&self, device: &OwnedFd, flags: MsFlags, root_type: libc::mode_t) -> nix::Result<()> {
        let data = format!(
            "fd={},rootmode={root_type:o},user_id={},group_id={},{}",
            device.as_raw_fd(),
            geteuid(),
            getegid(),
            self.options()
        );
        let flags = flags | MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
        let source = self.session.as_str();
        nix::mount::mount(Some(source), self.folder, Some(FS_TYPE), flags, Some(&*data))
    }

    fn by_fusermount(&self) -> Result<OwnedFd> {
        let (ours, theirs) = UnixStream::pair()?;
        let options =
            format!("ro,nosuid,nodev,subtype=lockmount,fsname={},{}", self.session, self.options());
        fusermount(&["-o", &options], self.folder, OwnedFd::from(theirs).into())?;
        let (_, device) = sys::receive(ours.as_fd(), &mut [0])?;
        device.ok_or_else(|| Error::failed(format!("{FUSERMOUNT} did not hand over the mount")))
    }

    fn options(&self) -> &'static str {
        if self.allow_other { "default_permissions,allow_other" } else { "default_permissions" }
    }

    fn failure(&self) -> String {
        format!("cannot mount at {}", self.folder.display())
    }
}

/// Why a folder was not unmounted.
#[derive(Debug)]
pub enum UnmountError {
    /// A program has a file open there.
    Busy,
    /// `fusermount3` refused. Its exit code does not say whether the mount is busy.
    Refused(Error),
    /// Trying again would not help.
    Other(Error),
}

/// Unmounts a folder, unless a program has a file open there.
pub fn unmount(folder: &Path) -> Result<(), UnmountError> {
    match nix::mount::umount2(folder, MntFlags::UMOUNT_NOFOLLOW) {
        Ok(()) => Ok(()),
        Err(Errno::EBUSY) => Err(UnmountError::Busy),
        Err(Errno::EPERM) => {
            fusermount(&["-u"], folder, Stdio::null()).map_err(UnmountError::Refused)
        }
        Err(errno) => Err(UnmountError::Other(cannot_unmount(folder, errno))),
    }
}

/// Unmounts a folder even while files are open there.
pub fn detach(folder: &Path) -> Result<()> {
    match nix::mount::umount2(folder, MntFlags::MNT_DETACH | MntFlags::UMOUNT_NOFOLLOW) {
        Err(Errno::EPERM) => fusermount(&["-uz"], folder, Stdio::null()),
        detached => detached.map_err(|errno| cannot_unmount(folder, errno)),
    }
}

fn cannot_unmount(folder: &Path, errno: Errno) -> Error {
    Error::from(errno).context(format!("cannot unmount {}", folder.display()))
}

/// Runs `fusermount3`. After a mount, it sends the connection over `socket`.
fn fusermount(options: &[&str], folder: &Path, socket: Stdio) -> Result<()> {
    let mut command = Command::new(FUSERMOUNT);
    command.args(options).arg("--").arg(folder).env("_FUSE_COMMFD", "0").stdin(socket);
    let output = match command.output() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let message =
                format!("a mount that other programs see needs CAP_SYS_ADMIN or {FUSERMOUNT}");
            let hint = "install the `fuse3` package, or use `lockmount run`, which needs neither";
            return Err(Error::unsupported(message).with_hint(hint));
        }
        output => output.with_context(|| format!("cannot run {FUSERMOUNT}"))?,
    };
    if !output.status.success() {
        return Err(Error::failed(String::from_utf8_lossy(&output.stderr).trim()));
    }
    Ok(())
}

/// Opens a new connection to the kernel's FUSE driver.
pub fn open_device() -> Result<OwnedFd> {
    let opened = File::options().read(true).write(true).open("/dev/fuse");
    opened.map(OwnedFd::from).map_err(|error| {
        let hint = match error.raw_os_error() {
            Some(libc::EACCES) => "give it its usual mode: sudo chmod 0666 /dev/fuse",
            _ => "run `sudo modprobe fuse`, or start the container with `--device /dev/fuse`",
        };
        Error::unsupported(format!("cannot open /dev/fuse: {error}")).with_hint(hint)
    })
}

/// Returns whether `folder` is a mount that nothing serves any more.
pub fn is_dead(folder: &Path) -> bool {
    // A dead mount still answers `stat` from the kernel's cache, but never `statfs`.
    matches!(nix::sys::statfs::statfs(folder), Err(Errno::ENOTCONN | Errno::ECONNABORTED))
}

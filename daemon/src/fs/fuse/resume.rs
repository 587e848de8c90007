//! Takes over a FUSE connection whose server has died.
//!
//! The kernel sends `FUSE_INIT` once on a connection, and `fuser` starts only by answering it. So
//! `fuser` reads a copy of that request from a socket, whose descriptor is then redirected to the
//! real connection.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use fuser::{InitFlags, KernelConfig};
use lockmount_sandbox::sys;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socketpair};
use nix::unistd::write;
use serde::{Deserialize, Serialize};

const FUSE_INIT: u32 = 26;
const FUSE_NOTIFY_RESEND: u32 = 7;

/// The sizes of `fuse_in_header` and `fuse_init_in`, in words of 32 bits.
const HEADER_WORDS: usize = 10;
const INIT_WORDS: usize = 16;

/// A `fuse_out_header` that asks the kernel to resend: its length, the notification's code, and the
/// request id 0 in two words.
const RESEND_NOTIFICATION: [u32; 4] = [16, FUSE_NOTIFY_RESEND, 0, 0];

/// What the kernel said of itself in `FUSE_INIT`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct KernelInit {
    /// The major and the minor version of its protocol.
    version: (u32, u32),
    capabilities: u64,
}

impl KernelInit {
    pub(super) fn from_config(config: &KernelConfig) -> Self {
        let version = config.kernel_abi();
        Self { version: (version.0, version.1), capabilities: config.capabilities().bits() }
    }

    /// Returns whether the kernel can resend unanswered requests, as Linux can since 6.9.
    pub fn resends(self) -> bool {
        InitFlags::from_bits_retain(self.capabilities).contains(InitFlags::FUSE_HAS_RESEND)
    }

    /// Lets `start` answer `FUSE_INIT` again, and then has the kernel resend every request that the
    /// dead server left unanswered. What `start` returns must keep its descriptor open.
    pub(super) fn resume<T>(
        self,
        device: &OwnedFd,
        start: impl FnOnce(OwnedFd) -> io::Result<T>,
    ) -> io::Result<T> {
        let (kernel_end, server_end) =
            socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::SOCK_CLOEXEC)?;
        write(&kernel_end, self.request().map(u32::to_ne_bytes).as_flattened())?;

        let descriptor = server_end.as_raw_fd();
        let started = start(server_end)?;
        sys::redirect(descriptor, device.as_fd())?;
        write(device, RESEND_NOTIFICATION.map(u32::to_ne_bytes).as_flattened())?;
        Ok(started)
    }

    /// Rebuilds the kernel's `FUSE_INIT` request.
    fn request(self) -> [u32; HEADER_WORDS + INIT_WORDS] {
        let mut words = [0; HEADER_WORDS + INIT_WORDS];
        let length = size_of_val(&words) as u32;
        let request_id = 2;
        words[..3].copy_from_slice(&[length, FUSE_INIT, request_id]);

        let (major, minor) = self.version;
        let max_readahead = 0;
        let flags = self.capabilities | InitFlags::FUSE_INIT_EXT.bits();
        let body = [major, minor, max_readahead, flags as u32, (flags >> 32) as u32];
        words[HEADER_WORDS..][..body.len()].copy_from_slice(&body);
        words
    }
}

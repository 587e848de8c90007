//! Takes over a connection whose server has died.
//!
//! The kernel greets a connection once, and `fuser` starts only with a greeting. So it is given
//! the old one over a socket, whose descriptor then becomes the connection.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use fuser::{InitFlags, KernelConfig};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socketpair};
use nix::unistd::write;
use serde::{Deserialize, Serialize};

use lockmount_sandbox::sys;

const INIT: u32 = 26;
const NOTIFY_RESEND: u32 = 7;

/// What the kernel said of itself.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct KernelInit {
    version: (u32, u32),
    capabilities: u64,
}

impl KernelInit {
    pub(super) fn heard(config: &KernelConfig) -> Self {
        let version = config.kernel_abi();
        Self { version: (version.0, version.1), capabilities: config.capabilities().bits() }
    }

    /// Since Linux 6.9.
    pub fn resends(self) -> bool {
        InitFlags::from_bits_retain(self.capabilities).contains(InitFlags::FUSE_HAS_RESEND)
    }

    /// Has `start` shake hands, and then the kernel send again all that was left unanswered.
    pub(super) fn replay<T>(
        self,
        device: &OwnedFd,
        start: impl FnOnce(OwnedFd) -> io::Result<T>,
    ) -> io::Result<T> {
        let (kernel, stand_in) =
            socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::SOCK_CLOEXEC)?;
        // A `fuse_in_header` of ten words, and a `fuse_init_in` of sixteen.
        let mut init = [0; 26];
        init[..3].copy_from_slice(&[size_of::<[u32; 26]>() as u32, INIT, 2]);
        let flags = self.capabilities | InitFlags::FUSE_INIT_EXT.bits();
        let (low, high) = (flags as u32, (flags >> 32) as u32);
        init[10..15].copy_from_slice(&[self.version.0, self.version.1, 0, low, high]);
        write(&kernel, init.map(u32::to_ne_bytes).as_flattened())?;

        let number = stand_in.as_raw_fd();
        let started = start(stand_in)?;
        sys::redirect(number, device.as_fd())?;
        write(device, [16, NOTIFY_RESEND, 0, 0].map(u32::to_ne_bytes).as_flattened())?;
        Ok(started)
    }
}

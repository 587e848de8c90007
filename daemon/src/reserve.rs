//! Room on the disk for the commands that must work when it is full: SQLite needs some even to read.

use std::fs::{self, File};
use std::path::Path;

use nix::sys::statvfs::statvfs;

const FILE: &str = "reserve";
const BYTES: u64 = 1 << 20;

fn free_bytes(home: &Path) -> Option<u64> {
    statvfs(home).map(|disk| disk.blocks_available() * disk.fragment_size()).ok()
}

pub fn keep(home: &Path) {
    if !home.join(FILE).exists() && free_bytes(home).is_some_and(|free| free > 2 * BYTES) {
        let _ = File::create(home.join(FILE))
            .map(|file| nix::fcntl::posix_fallocate(file, 0, BYTES as i64));
    }
}

pub fn spend_if_needed(home: &Path) {
    if free_bytes(home).is_some_and(|free| free < BYTES / 2) {
        let _ = fs::remove_file(home.join(FILE));
    }
}

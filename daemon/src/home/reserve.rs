//! Reserves disk space for the commands that must work on a full disk, such as a revocation.
//!
//! SQLite needs free space even to read. The reserve is a file, which is lent out in slices and
//! taken back at once. Whatever keeps filling the disk would otherwise have all of it before the
//! next revocation.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::fcntl::posix_fallocate;
use nix::sys::statvfs::statvfs;

/// The name of the reserve's file in the home.
pub const FILE: &str = "reserve";

/// How many slices a whole reserve has.
pub const SLICES: u64 = 4;

const SLICE_BYTES: u64 = 256 << 10;
const TOTAL_BYTES: u64 = SLICES * SLICE_BYTES;

/// How much of a loan is taken back at a time. The borrower may have used some of the space, and
/// one allocation of the whole slice would then fail.
const STEP_BYTES: usize = 4 << 10;

fn free_bytes(home: &Path) -> Option<u64> {
    statvfs(home).map(|disk| disk.blocks_available() * disk.fragment_size()).ok()
}

/// Creates or refills the reserve, if the disk can spare the space.
pub fn keep(home: &Path) {
    let path = home.join(FILE);
    let is_whole = path.metadata().is_ok_and(|file| file.len() >= TOTAL_BYTES);
    if !is_whole
        && free_bytes(home).is_some_and(|free| free > 2 * TOTAL_BYTES)
        && let Ok(file) = File::options().append(true).create(true).mode(0o600).open(path)
    {
        let _ = posix_fallocate(file, 0, TOTAL_BYTES as i64);
    }
}

/// A slice of the reserve that is free on the disk until this is dropped.
pub struct Loan {
    file: File,
    /// The file's length before the loan.
    before: u64,
    /// Its length during the loan.
    during: u64,
}

/// Frees a slice of the reserve, if the disk is nearly full.
pub fn lend(home: &Path) -> Option<Loan> {
    free_bytes(home).filter(|free| *free < SLICE_BYTES / 2)?;
    let file = File::options().write(true).open(home.join(FILE)).ok()?;
    let before = file.metadata().ok()?.len();
    let during = before.saturating_sub(SLICE_BYTES);
    file.set_len(during).ok()?;
    Some(Loan { file, before, during })
}

/// Frees the whole reserve if the disk is nearly full, for a command that will free far more.
pub fn spend(home: &Path) {
    if free_bytes(home).is_some_and(|free| free < TOTAL_BYTES / 2) {
        let _ = std::fs::remove_file(home.join(FILE));
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        for offset in (self.during..self.before).step_by(STEP_BYTES) {
            if posix_fallocate(&self.file, offset as i64, STEP_BYTES as i64).is_err() {
                break;
            }
        }
    }
}

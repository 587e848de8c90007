//! Room on the disk for the commands that must work when it is full: SQLite needs some even to read.
//!
//! The room is a file, which is lent out in slices and taken back at once. Whatever keeps filling
//! the disk would otherwise have all of it before the next revocation.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::fcntl::posix_fallocate;
use nix::sys::statvfs::statvfs;

pub const FILE: &str = "reserve";
pub const SLICES: u64 = 4;
const SLICE: u64 = 256 << 10;
const BYTES: u64 = SLICES * SLICE;

/// A loan is taken back in such steps, since the borrower may have used some of it.
const STEP: usize = 4 << 10;

fn free_bytes(home: &Path) -> Option<u64> {
    statvfs(home).map(|disk| disk.blocks_available() * disk.fragment_size()).ok()
}

/// Makes the reserve whole, if the disk can spare that.
pub fn keep(home: &Path) {
    let path = home.join(FILE);
    let is_whole = path.metadata().is_ok_and(|file| file.len() >= BYTES);
    if !is_whole
        && free_bytes(home).is_some_and(|free| free > 2 * BYTES)
        && let Ok(file) = File::options().append(true).create(true).mode(0o600).open(path)
    {
        let _ = posix_fallocate(file, 0, BYTES as i64);
    }
}

/// A slice of the reserve that is free on the disk until this is dropped.
pub struct Loan {
    file: File,
    /// The file's length before the loan, and during it.
    before: u64,
    during: u64,
}

/// Frees a slice, if the disk is all but full.
pub fn lend(home: &Path) -> Option<Loan> {
    free_bytes(home).filter(|free| *free < SLICE / 2)?;
    let file = File::options().write(true).open(home.join(FILE)).ok()?;
    let before = file.metadata().ok()?.len();
    let during = before.saturating_sub(SLICE);
    file.set_len(during).ok()?;
    Some(Loan { file, before, during })
}

/// Frees all of it, for a command that is about to free far more.
pub fn spend(home: &Path) {
    if free_bytes(home).is_some_and(|free| free < BYTES / 2) {
        let _ = std::fs::remove_file(home.join(FILE));
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let mut offsets = (self.during..self.before).step_by(STEP);
        let _ = offsets.try_for_each(|at| posix_fallocate(&self.file, at as i64, STEP as i64));
    }
}

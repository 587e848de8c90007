//! What the documentation promises on the running kernel.
//!
//! The answers come from the kernel's version and not from lockmount's own probes, so a probe that
//! breaks fails the tests instead of lowering what they expect.

use std::{env, fs};

/// Makes lockmount act as on a kernel that cannot resend. Set for the tests, it holds for all of them.
pub const NO_RESEND: &str = "LOCKMOUNT_TEST_NO_RESEND";

fn is_at_least(major: u32, minor: u32) -> bool {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let mut numbers = release.split(|letter: char| !letter.is_ascii_digit());
    let mut next = || numbers.next().unwrap().parse::<u32>().unwrap();
    (next(), next()) >= (major, minor)
}

/// Returns whether a small file of the mount can be mapped with `MAP_SHARED`.
pub fn shares_mappings() -> bool {
    is_at_least(6, 6)
}

/// Returns whether a new server gets a dead one's requests. If not, the skills are mounted again.
pub fn resends() -> bool {
    is_at_least(6, 9) && env::var_os(NO_RESEND).is_none()
}

/// Returns whether the exit codes of scripts are recorded.
pub fn has_exit_codes() -> bool {
    is_at_least(6, 15)
}

/// Returns what the log holds for a script that exited with `code`.
pub fn exit_code(code: i32) -> Option<i32> {
    has_exit_codes().then_some(code)
}

/// Returns how a summary or a timeline words the end of a script that exited with `code`.
pub fn exit_text(code: i32) -> String {
    exit_code(code).map_or("exit unknown".into(), |code| format!("exit {code}"))
}

/// Returns the entry of `Scratch::events` for a run of `script`, which is a skill and a path.
pub fn script_run(script: &str, code: i32) -> String {
    match exit_code(code) {
        Some(code) => format!("script_run {script} {code}"),
        None => format!("script_run {script}"),
    }
}

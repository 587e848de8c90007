//! The benchmark. Each ratio is of medians, from runs that take turns.
//!
//! Some rows can be measured only inside a session, or inside the rig that isolates a harness. For
//! those the benchmark starts itself there, with a first argument that names the part to play.

#![expect(clippy::print_stdout, reason = "its table is its result")]

mod footprint;
mod growth;
#[path = "../support/history.rs"]
pub mod history;
mod log;
mod open;
mod sandbox;
mod search;
mod session;
mod wrapped;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

/// The binary that is measured.
pub const LOCKMOUNT: &str = env!("CARGO_BIN_EXE_lockmount");

/// The scratch folder of one run of the benchmark, and the words that pick its rows.
pub struct Bench {
    root: tempfile::TempDir,
    words: Vec<String>,
}

/// One thing to time, and what to do before each run of it.
pub type Work<'a> = (&'a dyn Fn(), &'a dyn Fn());

impl Bench {
    /// Returns whether the command line asks for the row, or the rows, with this title.
    pub fn wants(&self, row: &str) -> bool {
        self.words.is_empty() || self.words.iter().any(|word| row.contains(word))
    }

    /// Returns a path in the scratch folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// Returns a command that runs in the scratch folder. The line is split at each space.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let program = words.next().unwrap().replace("lockmount", LOCKMOUNT);
        let mut command = Command::new(program);
        command.args(words).current_dir(self.root.path()).env("HOME", self.path("user"));
        command.env("LOCKMOUNT_HOME", self.path("home")).stdout(Stdio::null());
        command
    }

    /// Runs a command line, which must succeed.
    pub fn run(&self, line: &str) {
        succeed(&mut self.command(line));
    }

    /// Removes a folder of the scratch folder, if it is there.
    pub fn remove(&self, name: &str) {
        let _ = fs::remove_dir_all(self.path(name));
    }
}

/// Runs a command, which must succeed.
pub fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// Times the works in turns, and returns the median of each, in milliseconds.
pub fn time<const N: usize>(rounds: usize, works: [Work; N]) -> [f64; N] {
    let timers = works.map(|(prepare, work)| {
        move || {
            prepare();
            let started = Instant::now();
            work();
            started.elapsed()
        }
    });
    medians(rounds, timers)
}

/// Calls the timers in turns, and returns the median of each one's results, in milliseconds.
///
/// One more round comes first and does not count, since it fills the caches.
pub fn medians<const N: usize>(rounds: usize, timers: [impl Fn() -> Duration; N]) -> [f64; N] {
    let mut results = [(); N].map(|()| Vec::new());
    for _ in 0..=rounds {
        for (timer, times) in timers.iter().zip(&mut results) {
            times.push(timer());
        }
    }
    results.map(|mut times| {
        times[1..].sort();
        times[1 + rounds / 2].as_secs_f64() * 1e3
    })
}

/// Prints a row of the table: two times in milliseconds, and the limits on their ratio.
pub fn compare(
    row: &str,
    ours: f64,
    other: &str,
    theirs: f64,
    must: Option<f64>,
    goal: Option<f64>,
) {
    let limit = |limit: Option<f64>| match limit {
        Some(limit) if ours / theirs > limit => format!("{limit}, **missed**"),
        limit => limit.map(|limit| limit.to_string()).unwrap_or_default(),
    };
    println!(
        "| {row} | {ours:.1} ms | {:.2} × {other} | {} | {} |",
        ours / theirs,
        limit(must),
        limit(goal)
    );
}

/// Walks a folder, with a `stat` of each entry, and adds its files to `found`.
pub fn files_in(folder: &Path, found: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if fs::symlink_metadata(&path).unwrap().is_dir() {
            files_in(&path, found)
        } else {
            found.push(path)
        }
    }
}

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.first().map(String::as_str) {
        Some(open::IN_SESSION) => open::measure_in_session(),
        Some(wrapped::IN_RIG) => wrapped::measure_in_rig(&arguments[1..]),
        _ => measure(arguments),
    }
}

fn measure(mut words: Vec<String>) {
    words.retain(|word| !word.starts_with('-'));
    let bench = Bench { root: tempfile::tempdir().unwrap(), words };
    println!("| Work | lockmount | Ratio | Must | Goal |\n| --- | --: | --- | --- | --- |");
    // The other groups share a large tree of skills, which these three do not need.
    let needs_no_tree = |word: &String| {
        word.starts_with(growth::GROUP) || [sandbox::GROUP, search::GROUP].contains(&word.as_str())
    };
    if bench.words.is_empty() || !bench.words.iter().all(needs_no_tree) {
        session::measure(&bench);
        open::measure(&bench);
        footprint::measure(&bench);
        wrapped::measure(&bench);
        log::measure(&bench);
    }
    sandbox::measure(&bench);
    search::measure(&bench);
    growth::measure(&bench);
}

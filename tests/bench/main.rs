//! The benchmark. Each ratio is of medians, from runs that take turns.

#![expect(clippy::print_stdout, reason = "its table is its result")]

#[path = "../support/history.rs"]
pub mod history;
mod log;
mod session;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

pub struct Bench {
    root: tempfile::TempDir,
    words: Vec<String>,
}

/// One thing to time, and what to do before each run of it.
pub type Work<'a> = (&'a dyn Fn(), &'a dyn Fn());

impl Bench {
    pub fn wants(&self, row: &str) -> bool {
        self.words.is_empty() || self.words.iter().any(|word| row.contains(word))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let program = words.next().unwrap().replace("lockmount", env!("CARGO_BIN_EXE_lockmount"));
        let mut command = Command::new(program);
        command.args(words).current_dir(self.root.path()).env("HOME", self.path("user"));
        command.env("LOCKMOUNT_HOME", self.path("home")).stdout(Stdio::null());
        command
    }

    pub fn run(&self, line: &str) {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    }

    pub fn remove(&self, name: &str) {
        let _ = fs::remove_dir_all(self.path(name));
    }

    /// The median of each, in milliseconds.
    pub fn time<const N: usize>(&self, rounds: usize, works: [Work; N]) -> [f64; N] {
        let mut times = [(); N].map(|()| Vec::new());
        for _ in 0..=rounds {
            for ((prepare, work), times) in works.iter().zip(&mut times) {
                prepare();
                let started = Instant::now();
                work();
                times.push(started.elapsed().as_secs_f64() * 1e3);
            }
        }
        times.map(|mut times| {
            // The first warmed the caches.
            times[1..].sort_by(f64::total_cmp);
            times[1 + rounds / 2]
        })
    }
}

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
    let words = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let bench = Bench { root: tempfile::tempdir().unwrap(), words };
    println!("| Work | lockmount | Ratio | Must | Goal |\n| --- | --: | --- | --- | --- |");
    session::measure(&bench);
    log::measure(&bench);
}

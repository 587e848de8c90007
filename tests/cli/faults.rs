//! Processes that are killed, and disks and databases that fail.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::assert_has;
use crate::support::Scratch;

/// A session whose command waits for its input to end, and whose skills this process can read.
pub struct Running {
    process: Child,
    pub skills: PathBuf,
    command: i32,
}

impl Running {
    /// `script` runs first, and must print one line.
    pub fn start(s: &Scratch, options: &str, script: &str) -> Self {
        let line = format!("exec env {options} -- sh -ec \"$0\"");
        let script = format!("S=$LOCKMOUNT_SKILLS; echo $$; {script}; cat > /dev/null; wait");
        let mut process = s.command(&["sh", "-c", &line, &script]);
        let mut process = process
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let command = Vec::from_iter(lines.take(2)).remove(0).unwrap().parse().unwrap();
        let skills = format!("/proc/{command}/root{}/user/.agents/skills", s.root.display()).into();
        Self { process, skills, command }
    }

    pub fn supervisor(&self) -> i32 {
        self.process.id() as i32
    }

    pub fn server(&self) -> Option<i32> {
        let children =
            fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.supervisor())).unwrap();
        let is_server = |pid: &&str| {
            fs::read(format!("/proc/{pid}/comm")).is_ok_and(|it| it == b"lockmount-serve\n")
        };
        children.split_whitespace().find(is_server).map(|pid| pid.parse().unwrap())
    }

    /// Returns once another server answers.
    fn kill_server(&self) {
        let server = self.server().unwrap();
        kill(Pid::from_raw(server), Signal::SIGKILL).unwrap();
        while self.server() == Some(server) {
            thread::sleep(Duration::from_millis(1));
        }
        nix::sys::statfs::statfs(&self.skills).unwrap();
    }

    /// What it said on standard error.
    pub fn end(mut self) -> String {
        drop(self.process.stdin.take());
        String::from_utf8(self.process.wait_with_output().unwrap().stderr).unwrap()
    }
}

const RUN: &str = "lockmount run --session s --skills skills";

fn read_in_pieces(path: &Path) -> Vec<u8> {
    let (mut file, mut all, mut piece) = (File::open(path).unwrap(), Vec::new(), [0; 30_000]);
    while let length @ 1.. = file.read(&mut piece).unwrap() {
        all.extend(&piece[..length]);
    }
    all
}

#[test]
fn two_hundred_kills_of_the_server_fail_no_read_and_lose_no_access() {
    let s = Scratch::with(&["a"]);
    let content = |file: usize| {
        Vec::from_iter((0..50_000 * (file + 1)).map(|at| (at * 7 + at / 251 + file) as u8))
    };
    (0..3).for_each(|file| s.write(&format!("skills/a/{file}"), content(file)));
    s.write("skills/a/slow.sh", "#!/bin/sh\necho\nread _ < go\nexit 7\n");
    s.sh("mkfifo go").ok();
    let session = Running::start(&s, RUN, "$S/a/slow.sh & :");
    let (mut held, mut start) = (File::open(session.skills.join("a/SKILL.md")).unwrap(), [0; 10]);
    held.read_exact(&mut start).unwrap();

    let is_done = AtomicBool::new(false);
    let reads = thread::scope(|scope| {
        let reader = |file: usize| {
            let (path, expected, mut reads) =
                (session.skills.join(format!("a/{file}")), content(file), 0);
            // Well within what one session may record.
            while !is_done.load(Ordering::Relaxed) {
                assert!(read_in_pieces(&path) == expected);
                reads += 1;
                thread::sleep(Duration::from_micros(500));
            }
            format!("{file} {reads} {reads}")
        };
        let readers = [0, 1, 2].map(|file| scope.spawn(move || reader(file)));
        let killed = scope.spawn(|| (0..200).for_each(|_| session.kill_server())).join();
        is_done.store(true, Ordering::Relaxed);
        killed.unwrap();
        readers.map(|reader| reader.join().unwrap())
    });
    let mut whole = start.to_vec();
    held.read_to_end(&mut whole).unwrap();
    assert_eq!(whole, fs::read(s.root.join("skills/a/SKILL.md")).unwrap());
    s.sh("echo > go").ok();
    assert_has!(session.end(), "server restarted 200 times");
    assert_eq!(s.rows("SELECT path, count(*), sum(read_to_end) FROM accesses WHERE length(path) = 1 GROUP BY 1"), reads);
    assert_eq!(
        s.rows("SELECT event, exit_code FROM events WHERE path LIKE '%.%'"),
        ["skill_script_run 7", "skill_loaded"]
    );
    assert_eq!(s.rows("SELECT dropped, abnormal FROM sessions"), ["0 0"]);
}

#[test]
fn a_new_server_keeps_to_revocations_and_refreshes() {
    let s = Scratch::with(&["a", "b"]);
    let session = Running::start(&s, RUN, "echo");
    let mut revoked = File::open(session.skills.join("b/SKILL.md")).unwrap();
    s.sh("echo new > skills/a/new; lockmount yank b; lockmount refresh s").ok();
    (0..3).for_each(|_| session.kill_server());
    assert_eq!(fs::read_to_string(session.skills.join("a/new")).unwrap(), "new\n");
    assert!(revoked.read(&mut [0]).is_err() && !session.skills.join("b").exists());
    session.end();
    assert_eq!(s.events(), ["revoked b", "lock_refreshed", "file_read a new"]);
}

const KILL: &str = "server=$(grep -l lockmount-serve $(sed 's|[0-9][0-9]*|/proc/&/comm|g' /proc/$PID/task/$PID/children)); kill -9 $(echo $server | cut -d/ -f3)";

#[test]
fn where_the_kernel_cannot_resend_the_skills_are_mounted_again() {
    let await_read = |folder| {
        format!(
            "while test -e $server; do sleep 0.01; done; until cat {folder}/a/references/guide.md 2> /dev/null; do sleep 0.01; done"
        )
    };
    for is_plain in [false, true] {
        let s = Scratch::with(&["a"]);
        s.write(
            "inside.sh",
            format!(
                "PID=$PPID; S=$LOCKMOUNT_SKILLS; cat $S/a/references/guide.md; {KILL}; {}",
                await_read("$S")
            ),
        );
        let script = format!("LOCKMOUNT_TEST_NO_RESEND=1 {RUN} -- sh -e inside.sh");
        let ran = if is_plain { s.as_plain_user(&script) } else { s.sh(&script) };
        assert_has!(ran.err, "mounted again");
        assert_eq!(ran.ok(), "guide to a\n".repeat(2));
        assert_eq!(s.rows("SELECT count(*) FROM accesses WHERE read_to_end"), ["2"]);
    }
    let ran = Scratch::with(&["a"]).as_root(&format!(
        "LOCKMOUNT_TEST_NO_RESEND=1 lockmount mount --skills skills at > id & PID=$!
         until test -s id; do sleep 0.01; done; {KILL}; {}; lockmount unmount at; wait; ls at",
        await_read("at")
    ));
    assert_has!(ran.err, "mounted again");
    assert_eq!(ran.ok(), "guide to a\n");
}

#[test]
fn a_server_that_keeps_dying_ends_the_mount_with_errors() {
    let s = Scratch::with(&["a"]);
    let session = Running::start(&s, RUN, "echo");
    // No server starts without its journal.
    s.sh("mv home/sessions/s.journal aside").ok();
    kill(Pid::from_raw(session.server().unwrap()), Signal::SIGKILL).unwrap();
    while session.server().is_some() {
        thread::yield_now();
    }
    assert!(fs::read(session.skills.join("a/SKILL.md")).is_err());
    s.sh("mv aside home/sessions/s.journal").ok();
    assert_has!(session.end(), "the server keeps dying", "ended abnormally");
}

#[test]
fn after_everything_is_killed_the_next_command_closes_the_session() {
    let s = Scratch::with(&["a", "b"]);
    let session = Running::start(&s, RUN, "cat $S/a/SKILL.md > /dev/null; echo");
    for pid in [session.supervisor(), session.server().unwrap(), session.command] {
        let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
    }
    session.end();
    s.sh("printf '{\"access\":{\"ti' >> home/sessions/s.journal").ok();
    assert_eq!(s.events(), ["loaded a"]);
    assert_eq!(s.rows("SELECT abnormal, ended NOT NULL FROM sessions"), ["1 1"]);
    assert_eq!(s.sh("lockmount gc; ls home/sessions; ls tmp").ok(), "");
}

#[test]
fn a_kill_at_any_point_of_add_refresh_or_gc_leaves_a_clean_store() {
    let s = Scratch::with(&["a", "b", "c"]);
    let session = Running::start(&s, RUN, "echo");
    for round in 0..30 {
        for command in ["add skills", "refresh s", "gc --keep-used 0s"] {
            (0..20).for_each(|file| {
                s.write(&format!("skills/a/{file}"), format!("{round} {command} {file}"))
            });
            let words = Vec::from_iter(["lockmount"].into_iter().chain(command.split(' ')));
            let mut child =
                s.command(&words).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            thread::sleep(Duration::from_micros(round * round * 100));
            child.kill().unwrap();
            child.wait().unwrap();
            s.sh("lockmount verify").ok();
        }
        // Each kind of refresh leaves a whole version.
        let mut texts = (0..20)
            .filter_map(|file| fs::read_to_string(session.skills.join(format!("a/{file}"))).ok());
        let version = |text: String| text.rsplit_once(' ').unwrap().0.to_owned();
        let first = texts.next().map(version);
        assert!(texts.map(version).all(|it| Some(&it) == first.as_ref()));
    }
    session.end();
}

#[test]
fn on_a_full_disk_reads_go_on_and_what_is_lost_is_counted() {
    let s = Scratch::with(&["a"]);
    s.write("agent", "echo > full; read _ < go; for n in $(seq 200); do cat $LOCKMOUNT_SKILLS/a/references/guide.md; done | wc -l");
    let ran = s.as_root(&format!(
        "mkdir home; mount -t tmpfs -o size=2m none home; mkfifo full go
         {RUN} -- sh -e agent & cat full; lockmount sessions >&2
         cat /dev/zero > home/filler || :; echo > go; wait $!
         rm home/filler; lockmount sql 'SELECT exit_code, abnormal, dropped > 300, loads_observed FROM sessions, offers' | tail -1"
    ));
    assert_has!(ran.err, "could not be written: the disk is full");
    assert_eq!(Vec::from_iter(ran.ok().split_whitespace()), ["200", "0", "0", "1", "0"]);
}

#[test]
fn a_locked_or_damaged_log_stalls_no_start_no_read_and_no_yank() {
    let s = Scratch::with(&["a", "b"]);
    s.sh("lockmount sessions").ok();
    let db = rusqlite::Connection::open(s.root.join("home/access.db")).unwrap();
    db.execute_batch("BEGIN EXCLUSIVE").unwrap();
    let session = Running::start(&s, RUN, "cat $S/a/SKILL.md > /dev/null; echo");
    let mut yank = s.command(&["lockmount", "yank", "b"]).stdout(Stdio::null()).spawn().unwrap();
    while fs::read_dir(&session.skills).unwrap().count() > 1 {
        thread::sleep(Duration::from_millis(5));
    }
    drop(db);
    assert!(yank.wait().unwrap().success());
    session.end();
    assert_eq!(s.events(), ["loaded a", "revoked b"]);

    s.write("home/access.db", "damaged ".repeat(1000));
    let ran = s.inside("cat $S/a/references/guide.md");
    assert_has!(ran.err, "its journal is kept");
    assert_eq!(ran.ok(), "guide to a\n");
    assert_has!(s.sh("lockmount sessions").err, "move access.db");
    s.sh("mv home/access.db* tmp").ok();
    assert_eq!(s.events(), ["file_read a references/guide.md"]);
}

#[test]
fn a_signal_at_any_point_of_the_start_leaks_nothing() {
    let ran = Scratch::with(&["a"]).as_root(
        "lockmount add skills > /dev/null
         for n in $(seq 0 39); do
             for line in 'run -q --skills skills -- sleep 9' 'mount --skills skills at'; do
                 lockmount $line > /dev/null 2>&1 & sleep 0.0$((n / 10))$((n % 10)); kill $!; wait $! || :
             done
         done
         grep lockmount /proc/mounts /proc/[0-9]*/comm || :; ls tmp home/sessions | grep -v :$ || :
         lockmount sql 'SELECT count(*) AS n FROM sessions WHERE abnormal OR ended IS NULL'",
    );
    assert_eq!(Vec::from_iter(ran.ok().split_whitespace()), ["n", "0"]);
}

#[test]
fn a_mount_that_is_taken_away_from_outside_says_so() {
    let ran = Scratch::with(&["a"]).as_root("lockmount mount --skills skills at > id & until test -s id; do sleep 0.01; done; umount at; wait $!");
    assert_has!(ran.err, "was unmounted or removed from outside");
    ran.ok();
}

#[test]
fn on_a_full_disk_a_version_can_be_revoked_and_space_freed() {
    let s = Scratch::with(&["a"]);
    let ran = s.as_root(
        "mkdir home; mount -t tmpfs -o size=6m none home
         for n in 1 2; do echo $n > skills/a/n; lockmount add skills; done; lockmount sessions
         cat /dev/zero > home/filler || :; lockmount list || :
         lockmount yank a@r1; lockmount prune; lockmount gc --keep-used 0s",
    );
    assert_has!(ran.err, "hint: the disk is full", "removed 1 version");
    assert_has!(ran.ok(), "is yanked");
}

#[test]
fn a_running_session_follows_a_log_that_is_moved_aside() {
    let s = Scratch::with(&["a", "b"]);
    let inside = "cat $S/a/SKILL.md; pause; cat $S/b/SKILL.md";
    s.meanwhile(
        "--skills skills",
        inside,
        "lockmount sessions; mv home/access.db* tmp; lockmount sessions",
    )
    .ok();
    assert_eq!(s.events(), ["loaded a", "loaded b"]);
    assert_eq!(s.rows("SELECT exit_code FROM sessions"), ["0"]);
}

#[test]
fn an_allowance_and_the_count_of_what_was_dropped_outlive_kills() {
    let s = Scratch::with(&["a"]);
    let session = Running::start(&s, RUN, "echo");
    for round in 0..2 {
        (0..3000).for_each(|at| assert!(!session.skills.join(format!("n-{round}-{at}")).exists()));
        session.kill_server();
    }
    for pid in [session.supervisor(), session.server().unwrap(), session.command] {
        let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
    }
    session.end();
    assert_eq!(s.rows("SELECT dropped, loads_observed FROM sessions, offers"), ["1000 0"]);
}

#[test]
fn scripts_that_never_end_leave_descriptors_for_the_next_server() {
    let s = Scratch::with(&["a"]);
    s.write("skills/a/wait.sh", "#!/bin/sh\necho; exec cat <&3\n");
    let script = "exec 3<&0; for n in $(seq 700); do $S/a/wait.sh & done | head -700 | wc -l";
    let session = Running::start(&s, &format!("prlimit --nofile=600 {RUN}"), script);
    session.kill_server();
    assert!(session.skills.join("a/wait.sh").exists());
    session.end();
    assert_eq!(
        s.rows("SELECT count(*), count(exit_code) <= 512 FROM events WHERE path = 'wait.sh'"),
        ["700 1"]
    );
}

#[test]
fn a_journal_with_no_start_is_reported_once() {
    let s = Scratch::empty();
    s.write("home/sessions/x.journal", [0xff, 0]);
    assert_has!(s.sh("lockmount sessions").err, "x.damaged");
    s.sh("lockmount gc").ok();
}

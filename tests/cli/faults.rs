//! Processes that are killed, and disks and databases that fail.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::process::Process;
use crate::support::running::Running;
use crate::support::wait::wait_until;
use crate::support::{Scratch, kernel};

const RUN: &str = "lockmount run --session s --skills skills";

fn read_in_pieces(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let mut all = Vec::new();
    let mut piece = [0; 30_000];
    while let length @ 1.. = file.read(&mut piece)? {
        all.extend(&piece[..length]);
    }
    Ok(all)
}

/// How the reads of one file went.
#[derive(Debug, Default)]
struct Reads {
    whole: u64,
    failed: u64,
}

/// Reads a file again and again until `is_done`. A read may fail, but not give wrong bytes.
fn keep_reading(path: &Path, expected: &[u8], is_done: &AtomicBool) -> Reads {
    let mut reads = Reads::default();
    loop {
        let is_last = is_done.load(Ordering::Relaxed);
        match read_in_pieces(path) {
            Ok(bytes) => {
                assert!(bytes == expected, "{} has wrong bytes", path.display());
                reads.whole += 1;
            }
            Err(error) => {
                assert!(!kernel::resends() && !is_last, "{}: {error}", path.display());
                reads.failed += 1;
            }
        }
        if is_last {
            return reads;
        }
        // This keeps the reads well within what one session may record.
        thread::sleep(Duration::from_micros(500));
    }
}

/// Where the kernel cannot resend, what is open or under way fails, and later reads succeed.
#[test]
fn two_hundred_kills_of_the_server_fail_no_read_and_lose_no_access() {
    let s = Scratch::with(&["a"]);
    let content = |file: usize| {
        Vec::from_iter((0..50_000 * (file + 1)).map(|at| (at * 7 + at / 251 + file) as u8))
    };
    (0..3).for_each(|file| s.write(&format!("skills/a/{file}"), content(file)));
    s.write("skills/a/slow.sh", "#!/bin/sh\necho > up\nread _ < go\nexit 7\n");
    s.sh("mkfifo up go").ok();
    let session = Running::start(&s, RUN, "$S/a/slow.sh & read _ < up");
    let (mut held, mut start) = (File::open(session.skills.join("a/SKILL.md")).unwrap(), [0; 10]);
    held.read_exact(&mut start).unwrap();

    let is_done = AtomicBool::new(false);
    let reads = thread::scope(|scope| {
        let reader = |file: usize| {
            keep_reading(&session.skills.join(format!("a/{file}")), &content(file), &is_done)
        };
        let readers = [0, 1, 2].map(|file| scope.spawn(move || reader(file)));
        let killed = scope.spawn(|| (0..200).for_each(|_| session.kill_server())).join();
        is_done.store(true, Ordering::Relaxed);
        killed.unwrap();
        readers.map(|reader| reader.join().unwrap())
    });
    let mut whole = start.to_vec();
    let rest = held.read_to_end(&mut whole);
    s.sh("echo > go").ok();
    let said = session.end();
    if kernel::resends() {
        rest.unwrap();
        assert_eq!(whole, fs::read(s.root.join("skills/a/SKILL.md")).unwrap());
        assert_has!(said, "server restarted 200 times");
    } else {
        assert!(rest.is_err(), "a file stayed open although its mount was replaced");
        assert_eq!(said.matches("mounted again").count(), 200, "{said}");
    }

    for (file, reads) in reads.iter().enumerate() {
        let recorded = s.json(&format!(
            "lockmount sql --json \"SELECT count(*) AS opens, sum(read_to_end) AS whole
             FROM accesses WHERE path = '{file}'\""
        ));
        // A read that failed may have been recorded before it did.
        let possible = reads.whole..=reads.whole + reads.failed;
        for column in ["opens", "whole"] {
            let count = recorded[0][column].as_u64().unwrap();
            assert!(possible.contains(&count), "file {file}: {reads:?}, but recorded {recorded}");
        }
    }
    let mut events = s.events();
    events.retain(|event| !event.starts_with("file_read"));
    let mut expected = vec![kernel::script_run("a slow.sh", 7)];
    expected.extend(kernel::resends().then(|| "loaded a".to_owned()));
    assert_eq!(events, expected);
    assert_eq!(s.named_rows("SELECT dropped, abnormal FROM sessions"), ["dropped=0 abnormal=0"]);
}

#[test]
fn a_new_server_keeps_to_revocations_and_refreshes() {
    let s = Scratch::with(&["a", "b"]);
    let session = Running::start(&s, RUN, "");
    let mut revoked = File::open(session.skills.join("b/SKILL.md")).unwrap();
    s.sh("echo new > skills/a/new; lockmount yank b; lockmount refresh s").ok();
    (0..3).for_each(|_| session.kill_server());
    assert_eq!(fs::read_to_string(session.skills.join("a/new")).unwrap(), "new\n");
    assert!(revoked.read(&mut [0]).is_err() && !session.skills.join("b").exists());
    session.end();
    assert_eq!(s.events(), ["revoked b", "lock_refreshed", "file_read a new"]);
}

/// Kills the server of the supervisor `$PID`, and sets `$server` to a file that goes with it.
const KILL: &str = "server=/proc/$(child_called $PID lockmount-serve); kill -9 ${server#/proc/}";

#[test]
fn where_the_kernel_cannot_resend_the_skills_are_mounted_again() {
    let await_read = |folder| {
        format!("wait_until test ! -e $server; wait_until cat {folder}/a/references/guide.md")
    };
    for is_plain in [false, true] {
        let s = Scratch::with(&["a"]);
        s.script(
            "inside.sh",
            &format!(
                "PID=$(child_called $PPID lockmount-super); S=$LOCKMOUNT_SKILLS
                 cat $S/a/references/guide.md; {KILL}; {}",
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
         wait_until test -s id; {KILL}; {}; lockmount unmount at; wait_for $PID; ls at",
        await_read("at")
    ));
    assert_has!(ran.err, "mounted again");
    assert_eq!(ran.ok(), "guide to a\n");
}

#[test]
fn a_server_that_keeps_dying_ends_the_mount_with_errors() {
    let s = Scratch::with(&["a"]);
    let session = Running::start(&s, RUN, "");
    // No server starts without its journal.
    s.sh("mv home/sessions/s.journal aside").ok();
    kill(Pid::from_raw(session.server().unwrap()), Signal::SIGKILL).unwrap();
    assert!(fs::read(session.skills.join("a/SKILL.md")).is_err());
    s.sh("mv aside home/sessions/s.journal").ok();
    assert_has!(session.end(), "the server keeps dying", "ended abnormally");
}

#[test]
fn after_everything_is_killed_the_next_command_closes_the_session() {
    let s = Scratch::with(&["a", "b"]);
    let session = Running::start(&s, RUN, "cat $S/a/SKILL.md > /dev/null");
    session.kill_all();
    s.sh("printf '{\"access\":{\"ti' >> home/sessions/s.journal").ok();
    assert_eq!(s.events(), ["loaded a"]);
    assert_eq!(
        s.named_rows("SELECT abnormal, ended NOT NULL AS ended FROM sessions"),
        ["abnormal=1 ended=1"]
    );
    assert_eq!(s.sh("lockmount gc; ls home/sessions; ls tmp").ok(), "");
}

/// Runs `lockmount COMMAND`, and kills it `delay` after it is seen to have a file of the home or a
/// socket open. Returns whether the kill landed while the command was at work.
fn kill_at_work(s: &Scratch, command: &str, delay: Duration) -> bool {
    let words: Vec<_> = ["lockmount"].into_iter().chain(command.split(' ')).collect();
    let process = Process::spawn(&mut s.command(&words));
    let folder = format!("/proc/{}", process.id());
    let is_at_work = || {
        let descriptors = fs::read_dir(format!("{folder}/fd")).into_iter().flatten().flatten();
        descriptors.filter_map(|entry| fs::read_link(entry.path()).ok()).any(|target| {
            target.starts_with(s.root.join("home"))
                || target.to_string_lossy().starts_with("socket:")
        })
    };
    let has_exited = || fs::read_to_string(format!("{folder}/stat")).unwrap().contains(") Z ");
    let mut was_at_work = false;
    wait_until(&format!("`{command}` is at work or has exited"), || {
        was_at_work = is_at_work();
        was_at_work || has_exited()
    });
    thread::sleep(delay);
    kill(Pid::from_raw(process.id()), Signal::SIGKILL).unwrap();
    let output = process.finish();
    let was_killed = output.status.signal() == Some(libc::SIGKILL);
    assert!(was_killed || output.status.success(), "{command}: {output:?}");
    was_at_work && was_killed
}

#[test]
fn a_kill_at_any_point_of_add_refresh_or_gc_leaves_a_clean_store() {
    const FILES: usize = 20;
    const ROUNDS: u64 = 30;
    let s = Scratch::with(&["a", "b", "c"]);
    let write_version = |version: &str| {
        (0..FILES)
            .for_each(|file| s.write(&format!("skills/a/{file}"), format!("{version} {file}")));
    };
    write_version("first");
    let session = Running::start(&s, RUN, "");
    let served_version = || {
        let text = |file| fs::read_to_string(session.skills.join(format!("a/{file}"))).unwrap();
        let version = text(0).strip_suffix(" 0").unwrap().to_owned();
        for file in 1..FILES {
            assert_eq!(text(file), format!("{version} {file}"), "two versions are mixed");
        }
        version
    };

    let commands = ["add skills", "refresh s", "gc --keep-used 0s"];
    let mut never_interrupted = commands.to_vec();
    // On a busy machine every kill of the first rounds may come too late, so there may be more.
    for round in 0..4 * ROUNDS {
        if round >= ROUNDS && never_interrupted.is_empty() {
            break;
        }
        let delay = Duration::from_micros((round % ROUNDS).pow(2) * 100);
        for command in commands {
            write_version(&format!("{round} {command}"));
            if kill_at_work(&s, command, delay) {
                never_interrupted.retain(|other| *other != command);
            }
            s.sh("lockmount verify").ok();
        }
        served_version();
    }
    assert_eq!(never_interrupted, crate::NOTHING, "no kill landed in these commands");

    write_version("last");
    s.sh("lockmount refresh s").ok();
    assert_eq!(served_version(), "last");
    session.end();
}

#[test]
fn on_a_full_disk_reads_go_on_and_what_is_lost_is_counted() {
    let s = Scratch::with(&["a"]);
    s.script(
        "agent",
        "echo > full; read _ < go
         for n in $(seq 200); do prints 'guide to a' cat $LOCKMOUNT_SKILLS/a/references/guide.md; done",
    );
    let ran = s.as_root(&format!(
        "mkdir home; mount -t tmpfs -o size=2m none home; mkfifo full go
         {RUN} -- ./agent & read _ < full; lockmount sessions >&2
         fails_with 1 cat /dev/zero > home/filler; echo > go; wait_for $!; rm home/filler
         lockmount sql --json 'SELECT exit_code, abnormal, dropped, loads_observed
                               FROM sessions, offers'"
    ));
    let rows: Value = serde_json::from_str(&ran.out).unwrap();
    let dropped = rows[0]["dropped"].as_u64().unwrap();
    assert!(dropped > 300 && ran.code == Some(0), "{ran:?}");
    assert_has!(ran.err, &format!(" {dropped} records could not be written: the disk is full"));
    assert_eq!(
        rows,
        json!([{"exit_code": 0, "abnormal": 0, "dropped": dropped, "loads_observed": 0}])
    );
}

#[test]
fn a_locked_or_damaged_log_stalls_no_start_no_read_and_no_yank() {
    let s = Scratch::with(&["a", "b"]);
    s.sh("lockmount sessions").ok();
    let db = rusqlite::Connection::open(s.root.join("home/access.db")).unwrap();
    db.execute_batch("BEGIN EXCLUSIVE").unwrap();
    let session = Running::start(&s, RUN, "cat $S/a/SKILL.md > /dev/null");
    let yank = Process::spawn(&mut s.command(&["lockmount", "yank", "b"]));
    wait_until("b has left the mount", || fs::read_dir(&session.skills).unwrap().count() == 1);
    assert!(yank.finish().status.success());
    let reach = s.sh("lockmount yank a --dry-run --json");
    assert_eq!(reach.err, "");
    assert_eq!(
        serde_json::from_str::<Value>(&reach.out).unwrap()["loaded"].as_array().unwrap().len(),
        1
    );
    drop(db);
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
    // The sleep chooses the point at which the signal lands, and any point must do.
    let ran = Scratch::with(&["a"]).as_root(
        "lockmount run -q --skills skills -- true
         for n in $(seq 0 39); do
             for line in 'run -q --skills skills -- sleep 9' 'mount --skills skills at'; do
                 lockmount $line > /dev/null 2>&1 & sleep 0.0$((n / 10))$((n % 10)); kill $!; wait $! || :
             done
         done
         fails_with 1 grep lockmount /proc/mounts /proc/[0-9]*/comm >&2
         prints '' find tmp home/sessions -mindepth 1
         lockmount sql --json 'SELECT session FROM sessions WHERE abnormal OR ended IS NULL'",
    );
    assert_eq!(ran.ok(), "[]\n", "these sessions did not end cleanly");
}

#[test]
fn a_mount_that_is_taken_away_from_outside_says_so() {
    let ran = Scratch::with(&["a"]).as_root(
        "lockmount mount --skills skills at > id & wait_until test -s id; umount at; wait $!",
    );
    assert_has!(ran.err, "was unmounted or removed from outside");
    ran.ok();
}

#[test]
fn on_a_full_disk_a_version_can_be_revoked_and_space_freed() {
    let s = Scratch::with(&["a"]);
    let ran = s.as_root(
        "mkdir home; mount -t tmpfs -o size=6m none home
         for n in 1 2; do echo $n > skills/a/n; lockmount add skills; done; lockmount sessions
         fails_with 1 cat /dev/zero > home/filler; lockmount list || :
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
    let session = Running::start(&s, RUN, "");
    for round in 0..2 {
        (0..3000).for_each(|at| assert!(!session.skills.join(format!("n-{round}-{at}")).exists()));
        session.kill_server();
    }
    session.kill_all();
    assert_eq!(
        s.named_rows("SELECT dropped, loads_observed FROM sessions, offers"),
        ["dropped=1000 loads_observed=0"]
    );
}

/// Returns how many processes `pid` holds a pidfd of.
fn count_pidfds(pid: i32) -> usize {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let targets = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok());
    targets.filter(|target| target.to_string_lossy().contains("pidfd")).count()
}

#[test]
fn scripts_that_never_end_leave_descriptors_for_the_next_server() {
    let s = Scratch::with(&["a"]);
    s.write("skills/a/wait.sh", "#!/bin/sh\necho >> started; exec cat <&3\n");
    s.sh("mkfifo more; touch started").ok();
    let script = "exec 3<&0 4<> more
        (for batch in $(seq 35); do read _ <&4; for n in $(seq 20); do $S/a/wait.sh & done; done; wait) &";
    let session = Running::start(&s, &format!("prlimit --nofile=600 {RUN}"), script);
    // They start in batches, because under this limit the server can queue only 300 starts.
    for started in (20..=700).step_by(20) {
        s.sh("echo > more").ok();
        wait_until(&format!("{started} scripts have started, and up to 512 are watched"), || {
            fs::metadata(s.root.join("started")).unwrap().len() == started as u64
                && count_pidfds(session.supervisor()) >= started.min(512)
        });
    }
    session.kill_server();
    assert!(session.skills.join("a/wait.sh").exists());
    session.end();
    let query = "SELECT count(*) AS runs, count(duration_ms) AS watched, count(exit_code) AS codes
                 FROM events WHERE path = 'wait.sh'";
    let codes = if kernel::has_exit_codes() { 512 } else { 0 };
    assert_eq!(s.named_rows(query), [format!("runs=700 watched=512 codes={codes}")]);
}

#[test]
fn a_burst_of_scripts_loses_no_exit_while_the_supervisor_lags() {
    let s = Scratch::with(&["a"]);
    s.inside(
        "supervisor=$(child_called $PPID lockmount-super); kill -STOP $supervisor
         for n in $(seq 500); do $S/a/scripts/run.sh; done; kill -CONT $supervisor",
    )
    .ok();
    let query = "SELECT count(*) AS runs, count(duration_ms) AS watched, count(exit_code) AS codes
                 FROM events WHERE path = 'scripts/run.sh'";
    let codes = if kernel::has_exit_codes() { 500 } else { 0 };
    assert_eq!(s.named_rows(query), [format!("runs=500 watched=500 codes={codes}")]);
}

#[test]
fn a_journal_with_no_start_is_reported_once() {
    let s = Scratch::empty();
    s.write("home/sessions/x.journal", [0xff, 0]);
    assert_has!(s.sh("lockmount sessions").err, "x.damaged");
    s.sh("lockmount gc").ok();
}

//! A child process whose output and exit are awaited with a deadline.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, Output, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::wait::{TIMEOUT, wait_until};

/// How long a process may run, unless its test gives it another limit.
pub const MAX_LIFETIME: Duration = Duration::from_secs(300);

/// A running command in a process group of its own, which is killed if the test fails first.
pub struct Process {
    child: Child,
    /// The command line, for messages.
    name: String,
    deadline: Instant,
    out: Receiver<Vec<u8>>,
    err: Receiver<Vec<u8>>,
    /// Dropping this stops the watchdog.
    watchdog: Option<Sender<()>>,
    is_reaped: bool,
}

impl Process {
    /// Starts `command`, and captures both of its output streams.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_for(MAX_LIFETIME, command)
    }

    /// Starts `command`, and kills it after `lifetime`. The kill also frees a test that is blocked
    /// on the process in another way, such as by a read of its mount.
    #[track_caller]
    #[expect(clippy::print_stderr, reason = "the message explains the failure that follows")]
    pub fn spawn_for(lifetime: Duration, command: &mut Command) -> Self {
        let words: Vec<_> = command.get_args().map(|word| word.to_string_lossy()).collect();
        let name = format!("{} {}", command.get_program().display(), words.join(" "));
        let name = name.replace(super::FUNCTIONS, "");
        command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let deadline = Instant::now() + lifetime;

        let group = Pid::from_raw(child.id() as i32);
        let (watchdog, stopped) = mpsc::channel();
        let message = format!("killed after {lifetime:?}: {name}");
        thread::spawn(move || {
            if stopped.recv_timeout(lifetime) == Err(RecvTimeoutError::Timeout) {
                eprintln!("{message}");
                let _ = killpg(group, Signal::SIGKILL);
            }
        });
        let out = read_lines(child.stdout.take().unwrap());
        let err = read_lines(child.stderr.take().unwrap());
        Self { child, name, deadline, out, err, watchdog: Some(watchdog), is_reaped: false }
    }

    /// Returns the id of the process.
    pub fn id(&self) -> i32 {
        self.child.id() as i32
    }

    /// Returns the standard input, which the command must have been given as a pipe.
    pub fn stdin(&self) -> &ChildStdin {
        self.child.stdin.as_ref().unwrap()
    }

    /// Returns the next line of standard output, without its line break.
    #[track_caller]
    pub fn line(&mut self) -> String {
        match self.out.recv_timeout(TIMEOUT) {
            Ok(line) => String::from_utf8(line).unwrap().trim_end_matches('\n').to_owned(),
            Err(why) => {
                let err: Vec<u8> = self.err.try_iter().flatten().collect();
                panic!("no line ({why}) from: {}\n{}", self.name, String::from_utf8_lossy(&err))
            }
        }
    }

    /// Skips standard error up to a line that holds `text`.
    #[track_caller]
    pub fn wait_for_error(&mut self, text: &str) {
        wait_until(&format!("{text:?} is reported by: {}", self.name), || {
            self.err.try_iter().any(|line| String::from_utf8_lossy(&line).contains(text))
        });
    }

    /// Closes standard input, and waits for the process to exit and for its output to end.
    #[track_caller]
    pub fn finish(mut self) -> Output {
        drop(self.child.stdin.take());
        let stdout = self.read_rest(&self.out);
        let stderr = self.read_rest(&self.err);
        assert!(
            Instant::now() < self.deadline,
            "timed out waiting for the end of this, or of a job that it started: {}\n{}\n{}",
            self.name,
            String::from_utf8_lossy(&stdout),
            String::from_utf8_lossy(&stderr)
        );
        self.watchdog = None;
        let mut status = None;
        wait_until(&format!("this exits: {}", self.name), || {
            status = self.child.try_wait().unwrap();
            status.is_some()
        });
        self.is_reaped = true;
        Output { status: status.unwrap(), stdout, stderr }
    }

    /// Returns what comes until the stream ends or the deadline passes.
    fn read_rest(&self, lines: &Receiver<Vec<u8>>) -> Vec<u8> {
        let mut text = Vec::new();
        while let Some(left) = self.deadline.checked_duration_since(Instant::now())
            && let Ok(line) = lines.recv_timeout(left)
        {
            text.extend(line);
        }
        text
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Once the process is reaped, its id may be another's.
        if !self.is_reaped {
            let _ = killpg(Pid::from_raw(self.id()), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}

/// Reads `stream` on a thread, because a channel can be awaited with a timeout and a pipe cannot.
fn read_lines(stream: impl Read + Send + 'static) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut stream = BufReader::new(stream);
        loop {
            let mut line = Vec::new();
            if stream.read_until(b'\n', &mut line).unwrap() == 0 || sender.send(line).is_err() {
                break;
            }
        }
    });
    receiver
}

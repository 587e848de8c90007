//! The text that a session's skills are ranked by, which is kept out of every record.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// What a session is for, in a person's words. Its `Debug` form does not show them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Task(String);

impl From<String> for Task {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Task(..)")
    }
}

impl Task {
    /// Returns the text.
    pub fn text(&self) -> &str {
        &self.0
    }

    /// Overwrites the value of `--task` in this process's command line, which `ps` would otherwise
    /// show for as long as the session runs. Where the kernel does not allow that, it stays.
    pub fn hide_from_command_line(&self) {
        if let Err(error) = self.overwrite_argument() {
            tracing::debug!(%error, "--task stays in the command line");
        }
    }

    fn overwrite_argument(&self) -> io::Result<()> {
        /// The place of `arg_start` among the fields of `stat` that follow the program's name.
        const ARG_START: usize = 45;
        let stat = fs::read_to_string("/proc/self/stat")?;
        let fields = stat.rsplit(')').next().unwrap_or_default();
        let start = fields.split_whitespace().nth(ARG_START).and_then(|field| field.parse().ok());
        let start: u64 = start.ok_or(io::ErrorKind::Unsupported)?;

        let line = fs::read("/proc/self/cmdline")?;
        let memory = File::options().write(true).open("/proc/self/mem")?;
        let text = self.0.as_bytes();
        let mut end = 0;
        let mut previous: &[u8] = b"";
        for word in line.split(|byte| *byte == 0) {
            end += word.len();
            if (previous == b"--task" && word == text)
                || word.strip_prefix(b"--task=") == Some(text)
            {
                return memory
                    .write_all_at(&vec![b'*'; text.len()], start + (end - text.len()) as u64);
            }
            previous = word;
            end += 1;
        }
        Ok(())
    }
}

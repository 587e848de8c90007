//! The user's own `git`, on a bare repository that lasts as long as one command needs it.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use lockmount_skill::lfs::Pointer;
use lockmount_skill::{Digest, pattern};
use nix::sys::resource::{Resource, getrlimit};
use tempfile::TempDir;
use walkdir::WalkDir;

use super::Remote;
use crate::error::IoContext;
use crate::{Error, Result};

/// Set in a hook, where they would point git at that hook's repository.
const LOCAL_VARIABLES: [&str; 7] = [
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_QUARANTINE_PATH",
    "GIT_NAMESPACE",
];

const SETTINGS: [&str; 5] = [
    // A download stays one file, which a limit on files' sizes bounds.
    "fetch.unpackLimit=1",
    "core.hooksPath=/dev/null",
    "gc.auto=0",
    "maintenance.auto=false",
    "fetch.recurseSubmodules=no",
];

pub(crate) struct Repository {
    folder: TempDir,
    pub remote: Remote,
    /// The largest file that git may write, and so the largest download.
    pub most_bytes: Option<u64>,
}

pub(crate) struct Commit {
    pub id: String,
    /// Whether a branch or a tag has it. A host also gives out the commits of forks and of pull requests.
    pub is_published: bool,
}

impl Repository {
    pub fn new(remote: &Remote) -> Result<Self> {
        let folder = tempfile::tempdir().doing("write in", &std::env::temp_dir())?;
        let this = Self { folder, remote: remote.clone(), most_bytes: None };
        this.run("make a repository", &["init", "--quiet", "--bare", "--template="], &[])?;
        Ok(this)
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut git = Command::new("git");
        if let Some(most) = self.most_bytes.filter(|most| *most < largest_file()) {
            // The kernel's limit holds for git's helpers too, which would outlive a kill.
            let limited = r#"ulimit -c 0; ulimit -f "$0"; exec git "$@""#;
            git = Command::new("sh");
            git.args(["-c", limited, &most.div_ceil(512).to_string()]);
        }
        git.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(words);
        LOCAL_VARIABLES.iter().for_each(|name| _ = git.env_remove(name));
        git.env("GIT_DIR", self.folder.path()).env("GIT_NO_REPLACE_OBJECTS", "1");
        git
    }

    /// Returns what it printed.
    pub fn run(&self, action: &str, words: &[&str], input: &[u8]) -> Result<String> {
        let printed = self.output(action, self.command(words), input)?;
        Ok(String::from_utf8_lossy(&printed).trim_end().to_owned())
    }

    fn output(&self, action: &str, mut command: Command, input: &[u8]) -> Result<Vec<u8>> {
        let output = tempfile::tempfile_in(self.folder.path()).and_then(|mut file| {
            file.write_all(input).and_then(|()| file.rewind())?;
            command.stdin(file).output()
        });
        let output = output.doing("run", Path::new(command.get_program()))?;
        if !output.status.success() {
            if let Some(most) = self.most_bytes.filter(|most| self.has_file_of(*most)) {
                let cause = format!("it is over `most_download_bytes` of the policy, {most}");
                return Err(Error::Git { action: action.into(), cause });
            }
            let said = self.remote.scrub(&String::from_utf8_lossy(&output.stderr));
            let lines = said
                .lines()
                .take_while(|line| !line.is_empty())
                .map(|line| line.trim().trim_start_matches("fatal: "));
            let cause = match Vec::from_iter(lines.take(4)).join("; ") {
                said if said.is_empty() => format!("it ended with {}", output.status),
                said => said,
            };
            return Err(Error::Git { action: action.into(), cause });
        }
        Ok(output.stdout)
    }

    /// The blob `id` as git checks it out under `attributes`, and under no others.
    pub fn converted(&self, id: &str, attributes: &str) -> Result<Vec<u8>> {
        let info = self.folder.path().join("info");
        let rules = format!("* {attributes} -filter\n");
        fs::create_dir_all(&info)
            .and_then(|()| fs::write(info.join("attributes"), rules))
            .doing("write in", &info)?;
        let command = self.command(&["cat-file", "--filters", "--path=file", id]);
        self.output("convert it", command, &[])
    }

    /// Fetches the file that a pointer stands for, with the user's `git lfs`. Nothing is checked
    /// out, so the repository's own `.lfsconfig` cannot name another server.
    pub fn lfs_object(&self, Pointer { sha256, size }: &Pointer) -> Result<Vec<u8>> {
        const ACTION: &str = "fetch it with `git lfs`";
        let origin = format!("remote.origin.url={}", self.remote.with_secrets());
        let mut command = self.command(&["-c", &origin, "lfs", "smudge"]);
        command.current_dir(self.folder.path()).env_remove("GIT_LFS_SKIP_SMUDGE");
        let pointer =
            format!("version https://git-lfs.github.com/spec/v1\noid {sha256}\nsize {size}\n");
        let bytes = self.output(ACTION, command, pointer.as_bytes())?;
        if Digest::of(&bytes) != *sha256 {
            let cause = "what came is not the file that the pointer names".into();
            return Err(Error::Git { action: ACTION.into(), cause });
        }
        Ok(bytes)
    }

    fn has_file_of(&self, bytes: u64) -> bool {
        let mut entries = WalkDir::new(&self.folder).into_iter().flatten();
        entries.any(|entry| entry.metadata().is_ok_and(|it| it.is_file() && it.len() >= bytes))
    }

    /// With no `reference`, the default branch.
    pub fn fetch(&self, reference: Option<&str>) -> Result<Commit> {
        let (wanted, url) = (reference.unwrap_or("HEAD"), self.remote.with_secrets());
        let action = format!("fetch {wanted} of {}", self.remote);
        if pattern!(r"^$|^[-+]|[\s:*^~]").is_match(wanted) {
            return Err(Error::Git { action, cause: "that is no branch, tag or commit".into() });
        }
        let commit = |name: &str| {
            self.run(&action, &["rev-parse", "--verify", &format!("{name}^{{commit}}")], &[])
        };
        if pattern!("^[0-9a-f]{7,64}$").is_match(wanted) {
            self.run(
                &action,
                &[
                    "fetch",
                    "--quiet",
                    "--",
                    url,
                    "refs/heads/*:refs/heads/*",
                    "refs/tags/*:refs/tags/*",
                ],
                &[],
            )?;
            if let Ok(id) = commit(wanted) {
                let holders =
                    self.run(&action, &["for-each-ref", "--count=1", "--contains", &id], &[])?;
                return Ok(Commit { id, is_published: !holders.is_empty() });
            }
        }
        let fetch = |depth: &[&str]| {
            self.run(
                &action,
                &[&["fetch", "--quiet", "--no-tags"], depth, &["--", url, wanted]].concat(),
                &[],
            )
        };
        match fetch(&["--depth=1"]) {
            // A server of plain files gives only whole histories.
            Err(Error::Git { cause, .. }) if cause.contains("shallow") => fetch(&[]),
            fetched => fetched,
        }?;
        let head = self.folder.path().join("FETCH_HEAD");
        let note = fs::read_to_string(&head).doing("read", &head)?;
        Ok(Commit {
            id: commit("FETCH_HEAD")?,
            is_published: wanted == "HEAD" || pattern!(r"^\w+\t\t(branch|tag) '").is_match(&note),
        })
    }

    pub fn stream(&self, words: &[&str]) -> io::Result<Stream> {
        let mut process = self
            .command(words)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let output = BufReader::new(process.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        Ok(Stream { process, output })
    }
}

/// What this process may write already. A limit past the largest offset would allow nothing.
fn largest_file() -> u64 {
    getrlimit(Resource::RLIMIT_FSIZE).map_or(u64::MAX, |(soft, _)| soft).min(1 << 62)
}

/// A git that is read as it goes, and that ends with this.
pub(crate) struct Stream {
    process: Child,
    pub output: BufReader<ChildStdout>,
}

impl Stream {
    /// Of `cat-file --batch`.
    pub fn blob(&mut self, id: &str, size: u64) -> io::Result<Vec<u8>> {
        self.process
            .stdin
            .as_mut()
            .ok_or(io::ErrorKind::BrokenPipe)?
            .write_all(format!("{id}\n").as_bytes())?;
        let mut header = String::new();
        self.output.read_line(&mut header)?;
        if header != format!("{id} blob {size}\n") {
            return Err(io::Error::other("git does not have it"));
        }
        let mut bytes = vec![0; size as usize + 1];
        self.output.read_exact(&mut bytes)?;
        bytes.pop();
        Ok(bytes)
    }

    pub fn succeeded(&mut self) -> bool {
        self.process.wait().is_ok_and(|status| status.success())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

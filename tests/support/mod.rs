//! Drives the real binary from a shell, in a scratch folder with a cleared environment.

pub mod differential;
pub mod field;
pub mod fleet;
pub mod git;
pub mod history;
pub mod kernel;
pub mod origins;
pub mod process;
pub mod running;
pub mod wait;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use self::process::{MAX_LIFETIME, Process};

pub const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests");
pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
pub const RIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/rig");

/// The shell functions for assertions and waits, which `Scratch` puts before every script.
pub const FUNCTIONS: &str = include_str!("functions.sh");

const LATEST: &str = "(SELECT session FROM sessions ORDER BY started DESC)";

/// Where `tests/outside/run` has installed the outside programs.
pub fn tools() -> String {
    std::env::var("LOCKMOUNT_TOOLS").expect("LOCKMOUNT_TOOLS is not set")
}

/// Scripts start in `root`, with the user's home at `user/` and lockmount's at `home/`.
pub struct Scratch {
    _keep: tempfile::TempDir,
    pub root: PathBuf,
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Ran {
    /// What a script that must succeed printed.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "\n{}\n{}", self.out, self.err);
        self.out
    }
}

impl Scratch {
    pub fn empty() -> Self {
        let keep = tempfile::tempdir().unwrap();
        let root = keep.path().canonicalize().unwrap();
        ["user", "tmp"].iter().for_each(|name| fs::create_dir(root.join(name)).unwrap());
        Self { _keep: keep, root }
    }

    /// With `skills/NAME` for each name, of three files.
    pub fn with(names: &[&str]) -> Self {
        let scratch = Self::empty();
        for name in names {
            let body = "Do the thing.\n".repeat(20);
            let text = format!("---\nname: {name}\ndescription: About {name}.\n---\n{body}");
            scratch.write(&format!("skills/{name}/SKILL.md"), text);
            scratch
                .write(&format!("skills/{name}/references/guide.md"), format!("guide to {name}\n"));
            scratch.write(&format!("skills/{name}/scripts/run.sh"), "#!/bin/sh\nexit ${1:-0}\n");
        }
        scratch
    }

    /// A file that starts with `#!` is made executable.
    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, &bytes).unwrap();
        let mode = if bytes.as_ref().starts_with(b"#!") { 0o755 } else { 0o644 };
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    }

    /// Writes an executable script for `sh -e`, which has [`FUNCTIONS`].
    pub fn script(&self, path: &str, script: &str) {
        self.write(path, format!("#!/bin/sh -e\n{FUNCTIONS}{script}\n"));
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_lockmount")).parent().unwrap().display();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(&self.root).stdin(Stdio::null()).env_clear();
        command.env("PATH", format!("{binaries}:{}", std::env::var("PATH").unwrap()));
        command.env("HOME", self.root.join("user")).env("TMPDIR", self.root.join("tmp"));
        command.env("LOCKMOUNT_HOME", self.root.join("home"));
        command.envs(std::env::var_os(kernel::NO_RESEND).map(|value| (kernel::NO_RESEND, value)));
        command
    }

    /// Runs `script` with `sh -e`, behind `wrapper`.
    pub fn sh_under(&self, wrapper: &[&str], script: &str) -> Ran {
        // `timeout` ends a script that hangs even if the tests themselves have been interrupted.
        let seconds = MAX_LIFETIME.as_secs().to_string();
        let script = format!("{FUNCTIONS}{script}");
        let words = [&["timeout", "-sKILL", &seconds], wrapper, &["sh", "-ec", &script]].concat();
        let output = Process::spawn(&mut self.command(&words)).finish();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ran { code: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) }
    }

    pub fn sh(&self, script: &str) -> Ran {
        self.sh_under(&[], script)
    }

    /// Runs `script` in a session that has `skills/` mounted at `$S`.
    pub fn inside(&self, script: &str) -> Ran {
        let run = ["lockmount", "run", "--skills", "skills", "--"];
        self.sh_under(&run, &format!("S=$LOCKMOUNT_SKILLS; {script}"))
    }

    /// With the skills of [`Self::with`] in a user folder, such as `.agents/skills`.
    pub fn with_own(folder: &str, names: &[&str]) -> Self {
        let scratch = Self::with(names);
        let folder = scratch.root.join("user").join(folder);
        fs::create_dir_all(folder.parent().unwrap()).unwrap();
        fs::rename(scratch.root.join("skills"), folder).unwrap();
        scratch
    }

    /// Runs `script` in an open session, whose first user folder is `$S`.
    pub fn in_open_session(&self, script: &str) -> Ran {
        self.sh_under(&["lockmount", "run", "--"], &format!("S=$LOCKMOUNT_SKILLS; {script}"))
    }

    /// Writes a stand-in for Claude Code as `./claude`. It lists its skills and reports in, and then
    /// runs `script`, in which `load NAME` and `read_file PATH` tell the hook of those, and
    /// `ask_for NAME` prints the hook's refusal of a load, if any.
    pub fn stand_in_for_claude(&self, script: &str) {
        let functions = r#"S=$LOCKMOUNT_SKILLS
            hook() { printf %s "$2" | lockmount __hook "${LOCKMOUNT_LOCK%/*}" "$1"; }
            load() { hook PostToolUse "{\"tool_name\": \"Skill\", \"tool_response\": {\"commandName\": \"$1\"}}"; }
            read_file() { hook PostToolUse "{\"tool_name\": \"Read\", \"tool_input\": {\"file_path\": \"$1\"}}"; }
            ask_for() { hook PreToolUse "{\"tool_name\": \"Skill\", \"tool_input\": {\"skill\": \"$1\"}}"; }
            : "$S"/*; hook SessionStart '{"source": "startup"}'"#;
        self.script("claude", &format!("{functions}\n{script}"));
    }

    /// Runs `inside` in the session `s`, and `outside` when that calls `pause`. A failure of any
    /// command in either is a failure of the whole.
    pub fn meanwhile(&self, options: &str, inside: &str, outside: &str) -> Ran {
        let pause =
            format!("pause() {{ echo > {0}/paused; read _ < {0}/resumed; }}", self.root.display());
        self.script("inside.sh", &format!("S=$LOCKMOUNT_SKILLS; {pause}\n{inside}"));
        // It is a script of its own, because a shell ignores `-e` in whatever stands before `||`.
        self.script("outside.sh", outside);
        self.sh(&format!(
            "rm -f paused resumed; mkfifo paused resumed
             lockmount run --session s {options} -- sh -e inside.sh & session=$!
             read _ < paused; status=0; sh -e outside.sh || status=$?
             echo > resumed; wait $session; exit $status"
        ))
    }

    /// As root, or as the root of a user namespace, with mounts and processes that end with it.
    pub fn as_root(&self, script: &str) -> Ran {
        let user = if nix::unistd::geteuid().is_root() { "-m" } else { "-Urm" };
        self.sh_under(&["unshare", user, "--pid", "--kill-child", "--mount-proc"], script)
    }

    /// The same, with no network but a loopback of its own.
    pub fn offline(&self, script: &str) -> Ran {
        let user = if nix::unistd::geteuid().is_root() { "-mn" } else { "-Urmn" };
        self.sh_under(
            &["unshare", user, "--pid", "--kill-child", "--mount-proc"],
            &format!("ip link set lo up; {script}"),
        )
    }

    /// Root becomes `nobody`, with a `/dev/fuse` of the usual mode in a private namespace. What is
    /// under `shared/` then belongs to its second group.
    pub fn as_plain_user(&self, script: &str) -> Ran {
        if !nix::unistd::geteuid().is_root() {
            return self.sh(script);
        }
        self.script("as-user.sh", script);
        self.as_root(
            "mkdir -p own; mount -t tmpfs none own; cp \"$(command -v lockmount)\" own
             mknod -m 666 own/fuse c 10 229; mount --bind own/fuse /dev/fuse
             chown -R 65534:65534 .; test ! -e shared || chgrp -R 4242 shared
             PATH=$PWD/own:$PATH setpriv --reuid 65534 --regid 65534 --groups 4242 sh -e as-user.sh",
        )
    }

    #[track_caller]
    pub fn json(&self, script: &str) -> Value {
        serde_json::from_str(&self.sh(script).ok()).unwrap()
    }

    /// Runs a real harness under `lockmount run OPTIONS`, and returns what reached its model.
    /// `arguments` are those of `tests/rig/drive`, which writes to `out/`.
    #[track_caller]
    pub fn drive(&self, options: &str, arguments: &str) -> Value {
        let tools = tools();
        self.json(&format!(
            "python3 -B '{RIG}/drive' --tools '{tools}' --out out {arguments} \
             --wrap \"lockmount run --home $LOCKMOUNT_HOME {options} --\""
        ))
    }

    /// The same under a shell `script`, which has the harness's command line as `"$@"`, this folder
    /// as `$W`, and `lockmount` with this home. It must succeed.
    #[track_caller]
    pub fn drive_script(&self, script: &str, arguments: &str) -> Value {
        let (root, binary) = (self.root.display(), env!("CARGO_BIN_EXE_lockmount"));
        let start = format!("W='{root}'; lockmount() {{ '{binary}' --home \"$W/home\" \"$@\"; }}");
        self.write("wrap", format!("#!/bin/bash -e\n{start}\n{script}\n"));
        let tools = tools();
        let ran = self.sh(&format!(
            "python3 -B '{RIG}/drive' --tools '{tools}' --out out --wrap ./wrap {arguments} || tail out/stderr >&2"
        ));
        let truth: Value = serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{ran:?}"));
        assert!(truth["exit"] == 0 && ran.err.is_empty(), "{ran:?}");
        truth
    }

    /// Each row of a query, as its values that are not null.
    #[track_caller]
    pub fn rows(&self, query: &str) -> Vec<String> {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let row = |row: &Value| {
            let values = row.as_object().unwrap().values().filter(|value| !value.is_null());
            Vec::from_iter(values.map(text)).join(" ")
        };
        let rows = self.json(&format!("lockmount sql --json \"{query}\""));
        rows.as_array().unwrap().iter().map(row).collect()
    }

    /// Each row of a query, as `column=value` pairs, for values that do not explain themselves.
    #[track_caller]
    pub fn named_rows(&self, query: &str) -> Vec<String> {
        let describe = |row: &Value| {
            let columns = row.as_object().unwrap().iter();
            let pairs: Vec<_> = columns.map(|(name, value)| format!("{name}={value}")).collect();
            pairs.join(" ").replace('"', "")
        };
        let rows = self.json(&format!("lockmount sql --json \"{query}\""));
        rows.as_array().unwrap().iter().map(describe).collect()
    }

    /// The latest session's loads, each with its trigger, evidence and turn.
    #[track_caller]
    pub fn loads(&self) -> Vec<String> {
        self.rows(&format!(
            "SELECT skill, trigger, evidence, turn, iif(in_lock, NULL, 'outside') FROM events
             WHERE event = 'skill_loaded' AND session = {LATEST} ORDER BY seq"
        ))
    }

    /// What became of the latest session's hook, and whether its loads were observed.
    #[track_caller]
    pub fn observation(&self) -> String {
        let query = format!(
            "SELECT DISTINCT hook, iif(loads_observed, 'observed', 'unobserved')
             FROM sessions JOIN offers USING (session) WHERE session = {LATEST}"
        );
        self.rows(&query).join(", ")
    }

    /// What the latest session did.
    #[track_caller]
    pub fn events(&self) -> Vec<String> {
        self.rows(&format!(
            "SELECT replace(event, 'skill_', ''), skill, nullif(path, 'SKILL.md'), exit_code
             FROM events WHERE event != 'skill_listed'
             AND session = {LATEST} ORDER BY seq"
        ))
    }
}

/// Asserts that a text holds each of some others.
#[macro_export]
macro_rules! assert_has {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = &$text;
        $(assert!(text.contains($part), "no {:?} in:\n{text}", $part);)+
    }};
}

//! Puts a skill's files in a sandbox, and finds how to run its scripts there.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use lockmount_sandbox::{Given, Programs, Spec};
use lockmount_skill::text::{extension, file_name};
use lockmount_skill::{File, FileEntry};

/// The interpreter of a script that names none, by its extension.
const INTERPRETERS: [(&str, &str); 15] = [
    ("sh", "bash"),
    ("bash", "bash"),
    ("zsh", "zsh"),
    ("py", "python3"),
    ("pyc", "python3"),
    ("pyz", "python3"),
    ("js", "node"),
    ("mjs", "node"),
    ("cjs", "node"),
    ("ts", "node"),
    ("rb", "ruby"),
    ("pl", "perl"),
    ("php", "php"),
    ("lua", "lua"),
    ("ps1", "pwsh"),
];

/// The programs that scripts commonly start, and that are often installed outside the system.
const USUAL_PROGRAMS: [&str; 6] = ["python3", "node", "uv", "bun", "deno", "ruby"];

/// The variables in which harnesses give a skill its own folder.
const FOLDER_VARIABLES: [&str; 3] = ["SKILL_DIR", "CLAUDE_SKILL_DIR", "CLAUDE_PLUGIN_ROOT"];

/// Returns those of the usual programs that this machine has. They are looked up once.
pub(super) fn usual_programs() -> &'static Programs {
    static FOUND: LazyLock<Programs> = LazyLock::new(|| {
        let mut programs = Programs::default();
        for name in USUAL_PROGRAMS {
            programs.add(name);
        }
        programs
    });
    &FOUND
}

/// Returns where a sandbox has the skill called `name`.
pub fn skill_folder(name: &str) -> PathBuf {
    Path::new("/skills").join(name)
}

/// Returns a spec that has a skill's files, read-only, and as yet no command.
pub fn spec_with_skill(name: &str, files: &[File]) -> Spec {
    let folder = skill_folder(name);
    let give = |file: &File| Given::File {
        path: folder.join(file.path.as_str()),
        bytes: file.bytes.clone(),
        // A zip or a checkout on Windows may have lost the bit.
        is_executable: file.executable || is_program(file),
    };
    Spec {
        given: files.iter().map(give).collect(),
        environment: FOLDER_VARIABLES
            .map(|variable| (variable.into(), folder.clone().into()))
            .into(),
        ..Spec::default()
    }
}

/// Returns whether a manifest's entry is that of a file which could be run, by its mode or its name.
pub fn may_be_script(file: &FileEntry) -> bool {
    let extension = extension(file.path.as_str());
    file.executable || INTERPRETERS.iter().any(|(known, _)| *known == extension)
}

fn is_program(file: &File) -> bool {
    file.bytes.starts_with(b"#!") || file.bytes.starts_with(b"\x7fELF")
}

/// A file of a skill that can be run.
pub struct Script {
    path: String,
    /// The interpreter's name and its options. A compiled program has none.
    interpreter: Vec<String>,
}

impl Script {
    /// Describes a file, if its first line or its name shows it to be a script or a program.
    pub fn of(file: &File) -> Option<Self> {
        let path = file.path.to_string();
        if file.bytes.starts_with(b"\x7fELF") {
            return Some(Self { path, interpreter: Vec::new() });
        }
        let by_extension = || {
            let (_, name) = INTERPRETERS.iter().find(|(known, _)| *known == extension(&path))?;
            Some(vec![name.to_string()])
        };
        let is_plain_script = file.executable && !file_name(&path).contains('.');
        let interpreter = named_interpreter(&file.bytes)
            .or_else(by_extension)
            .or_else(|| is_plain_script.then(|| vec!["bash".into()]))?;
        Some(Self { path, interpreter })
    }

    /// Makes this script of the skill `name` the command of `spec`, and shows its interpreter. An
    /// error is the name of an interpreter that this machine lacks.
    pub fn put_in(&self, spec: &mut Spec, name: &str) -> Result<(), String> {
        spec.command = self.interpreter.iter().map(Into::into).collect();
        if let Some(interpreter) = self.interpreter.first() {
            // Any other name would let a skill choose which of the user's installations it sees.
            let mut known = INTERPRETERS.iter().map(|(_, name)| name).chain(&USUAL_PROGRAMS);
            let found = if known.any(|name| name == interpreter) {
                spec.programs.add(interpreter)
            } else {
                spec.programs.find(interpreter)
            };
            spec.command[0] = found.ok_or(interpreter)?.into();
        }
        spec.command.push(skill_folder(name).join(&self.path).into());
        Ok(())
    }
}

/// Returns the words of a first line that names an interpreter. Only the interpreter's bare name is
/// kept, because a path would let a skill choose which of the user's files it sees.
fn named_interpreter(bytes: &[u8]) -> Option<Vec<String>> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let line = bytes.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
    let line = String::from_utf8_lossy(line);
    let is_of_env =
        |word: &&str| file_name(word) == "env" || word.starts_with('-') || word.contains('=');
    let mut words = line.split_whitespace().skip_while(is_of_env);
    let program = match file_name(words.next()?) {
        "python" => "python3",
        other => other,
    };
    Some([program].into_iter().chain(words).map(String::from).collect())
}

//! Checks for text that hides from a reader, and for habits that fail once a skill is served
//! read-only from another folder.

use super::linter::Linter;
use super::{Severity, codes};
use crate::text::{Regex, Text, file_name};
use crate::{hidden, pattern};

/// The ways in which a shell command names the skill's folder.
const FOLDER_IN_SHELL: &str = concat!(
    r#"["']?(?:\$\{?(?:\w*SKILL_(?:DIR|ROOT|PATH)|SCRIPT_DIR)\}?|\{baseDir\}"#,
    r"|<skill[-_ ]?(?:dir|directory|path)>|\$\(dirname [^)\n]*\)|\S*\.\w+/skills/[\w-]+)",
);

/// The ways in which a program names its own folder.
const FOLDER_IN_PROGRAM: &str =
    r"(?:__file__|__dirname|import\.meta\.(?:url|dirname)|\b(?:SKILL|SCRIPT)_(?:DIR|ROOT))";

/// The commands that install packages into the working directory.
const INSTALL_COMMAND: &str =
    r"\b(?:(?:npm|pnpm|bun) (?:install|ci|i)|yarn install|uv sync|python3? -m venv)\b";

impl Linter<'_> {
    /// Reports the first hidden character on each line of `text`, whose lines are the file's.
    pub(super) fn check_hidden(&mut self, text: &Text) {
        // A script may need such characters, for example to test how they are handled.
        let severity = if text.is_markdown() { Severity::Error } else { Severity::Warning };
        let mut reported_line = None;
        for (offset, character) in hidden::characters(&text.text) {
            let line = text.line_at(offset);
            if reported_line == Some(line) {
                continue;
            }
            reported_line = Some(line);
            let code_point = u32::from(character);
            let message = format!("a model reads U+{code_point:04X}, which a person does not see");
            self.add(severity, codes::HIDDEN_UNICODE, line, message);
        }
    }

    /// Warns of each path that holds only where one harness installs skills.
    pub(super) fn check_install_paths(&mut self) {
        let install_path = pattern!(
            r"(?:~|\$\{?HOME\}?|/(?:home|Users)/[\w.-]+)/\.[\w./-]+/skills\b",
            r"|\$\{?(?:CODEX_HOME|CLAUDE_CONFIG_DIR)[^\s/]*(?:/\.\w+\})?/skills\b|/mnt/skills/",
            r"|\.(?:claude|agents|codex|gemini|cursor|github|opencode|qwen)/skills/[\w-]+/",
        );
        let file = self.file;
        for found in install_path.find_iter(&file.text) {
            let message = format!(
                "`{}` is only one of the places where a skill is installed; use a path relative \
                 to the skill",
                found.as_str()
            );
            self.warn(codes::INSTALL_PATH, file.line_at(found.start()), message);
        }
    }

    /// Warns of each command, call or instruction that writes to the skill's own folder.
    pub(super) fn check_writes(&mut self) {
        let mut patterns = vec![write_to_own_folder()];
        if self.bundle.paths().any(|path| file_name(path) == "package.json") {
            // An install that names no package is that of the skill's own `package.json`.
            patterns.push(pattern!(r"(?m)\b(?:npm|pnpm|bun|yarn) (?:install|ci|i) *(?:$|[`&;#])"));
        }
        let file = self.file;
        let message =
            "this writes to the skill's own folder, which is read-only where it is served";
        for found in patterns.iter().flat_map(|pattern| pattern.find_iter(&file.text)) {
            self.warn(codes::WRITES_TO_ITSELF, file.line_at(found.end() - 1), message);
        }
    }
}

fn write_to_own_folder() -> &'static Regex {
    pattern!(
        // A shell command whose output goes there.
        r"(?:\s>>? ?|\b(?:tee|touch|mkdir)(?: -\w+)* |--prefix[ =]|--out(?:put)?[ =])",
        FOLDER_IN_SHELL,
        // A `cd` there, and an install on the same line or the next.
        r"|\bcd ",
        FOLDER_IN_SHELL,
        r"[^\n]*\n?[^\n]*",
        INSTALL_COMMAND,
        // A program that makes a path there and then writes to it.
        r"|",
        FOLDER_IN_PROGRAM,
        r#"[^\n]*(?:\.(?:write_text|write_bytes|mkdir|touch)\(|, *["'][wa]b?["'])"#,
        // A call that writes, with such a path as its argument.
        r"|\b(?:writeFile|appendFile|mkdir|makedirs|createWriteStream)\w*\([^\n]*",
        FOLDER_IN_PROGRAM,
        // An instruction to the model.
        r"|(?i:\b(?:write|save|store|append|record|install)s?(?: \S+){0,5} (?:in|to|into|inside) ",
        r"(?:this|the) skill(?:'s)? (?:own )?(?:folder|directory))",
    )
}

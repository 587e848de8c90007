//! What hides from a reader, and what fails once a skill is served read-only from elsewhere.

use super::{Linter, Severity};
use crate::text::{Text, file_name};
use crate::{hidden, pattern};

/// How a shell command names the skill's folder.
const OWN: &str = r#"["']?(?:\$\{?(?:\w*SKILL_(?:DIR|ROOT|PATH)|SCRIPT_DIR)\}?|\{baseDir\}|<skill[-_ ]?(?:dir|directory|path)>|\$\(dirname [^)\n]*\)|\S*\.\w+/skills/[\w-]+)"#;
const INSTALL: &str =
    r"\b(?:(?:npm|pnpm|bun) (?:install|ci|i)|yarn install|uv sync|python3? -m venv)\b";
/// How a program does.
const BESIDE: &str =
    r"(?:__file__|__dirname|import\.meta\.(?:url|dirname)|\b(?:SKILL|SCRIPT)_(?:DIR|ROOT))";

impl Linter<'_> {
    pub(super) fn hidden(&mut self, file: &Text) {
        let mut last = 0;
        // A script may need such characters, as a test of them does.
        let severity = if file.is_markdown() { Severity::Error } else { Severity::Warning };
        for (line, c) in hidden::characters(&file.text).map(|(at, c)| (file.line_at(at), c)) {
            if std::mem::replace(&mut last, line) != line {
                let message =
                    format!("a model reads U+{:04X}, which a person does not see", u32::from(c));
                self.add(severity, "hidden-unicode", line, message);
            }
        }
    }

    pub(super) fn habits(&mut self) {
        let file = self.file;
        self.hidden(file);
        let installed = pattern!(
            r"(?:~|\$\{?HOME\}?|/(?:home|Users)/[\w.-]+)/\.[\w./-]+/skills\b",
            r"|\$\{?(?:CODEX_HOME|CLAUDE_CONFIG_DIR)[^\s/]*(?:/\.\w+\})?/skills\b|/mnt/skills/",
            r"|\.(?:claude|agents|codex|gemini|cursor|github|opencode|qwen)/skills/[\w-]+/",
        );
        for found in installed.find_iter(&file.text) {
            let message = format!(
                "`{}` is only one of the places where a skill is installed; use a path relative to the skill",
                found.as_str()
            );
            self.warn("install-path", file.line_at(found.start()), message);
        }

        let writes = pattern!(
            r"(?:\s>>? ?|\b(?:tee|touch|mkdir)(?: -\w+)* |--prefix[ =]|--out(?:put)?[ =])",
            OWN,
            r"|\bcd ",
            OWN,
            r"[^\n]*\n?[^\n]*",
            INSTALL,
            r"|",
            BESIDE,
            r#"[^\n]*(?:\.(?:write_text|write_bytes|mkdir|touch)\(|, *["'][wa]b?["'])"#,
            r"|\b(?:writeFile|appendFile|mkdir|makedirs|createWriteStream)\w*\([^\n]*",
            BESIDE,
            r"|(?i:\b(?:write|save|store|append|record|install)s?(?: \S+){0,5} (?:in|to|into|inside) (?:this|the) skill(?:'s)? (?:own )?(?:folder|directory))",
        );
        let has_packages = self.bundle.paths().any(|path| file_name(path) == "package.json");
        let installs = pattern!(r"(?m)\b(?:npm|pnpm|bun|yarn) (?:install|ci|i) *(?:$|[`&;#])")
            .find_iter(&file.text)
            .filter(|_| has_packages);
        for found in writes.find_iter(&file.text).chain(installs) {
            self.warn(
                "writes-to-itself",
                file.line_at(found.end() - 1),
                "this writes to the skill's own folder, which is read-only where it is served",
            );
        }
    }
}

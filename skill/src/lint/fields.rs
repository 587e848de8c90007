//! The frontmatter, against the specification and the policy.

use serde_json::Value;

use super::{Linter, Severity};
use crate::{MAX_DESCRIPTION_CHARS, Route, nearest, routes};

const SPECIFIED: [&str; 6] =
    ["name", "description", "license", "compatibility", "metadata", "allowed-tools"];

const SHORT_DESCRIPTION: usize = 200;
const MAX_COMPATIBILITY: usize = 500;
const MAX_LINES: usize = 500;
const READING_TOOLS: [&str; 3] = ["Read", "Grep", "Glob"];

impl Linter<'_> {
    pub(super) fn fields(&mut self) {
        let fields = &self.bundle.fields;
        for problem in &fields.warnings {
            let code = problem.code.unwrap_or("invalid-yaml");
            let is_mild = ["name-differs", "name-not-portable", "description-cut"].contains(&code);
            self.add(
                if is_mild { Severity::Warning } else { Severity::Error },
                code,
                problem.line,
                &problem.message,
            );
        }
        let length = fields.description.chars().count();
        if (SHORT_DESCRIPTION + 1..=MAX_DESCRIPTION_CHARS).contains(&length) {
            let message = format!(
                "the description has {length} characters, and every session pays for them; {SHORT_DESCRIPTION} should do"
            );
            self.warn("description-long", fields.line("description"), message);
        }
        fields.fields.iter().for_each(|(key, value)| self.field(key, value));
        self.tools();

        let (start, lines) = (self.body_start(), fields.body.lines().count());
        if lines > MAX_LINES {
            let message = format!(
                "the text has {lines} lines, and each load sends them all; past {MAX_LINES}, move detail into other files"
            );
            self.warn("body-long", self.file.line_at(start) + MAX_LINES, message);
        }
        for at in routes::commands(&fields.body, false) {
            self.warn(
                "runs-at-load",
                self.file.line_at(start + at),
                "some harnesses run this command, unasked, when the skill loads",
            );
        }
    }

    fn field(&mut self, key: &str, value: &Value) {
        let line = self.bundle.fields.line(key);
        let is_short = |text: &str| (1..=MAX_COMPATIBILITY).contains(&text.chars().count());
        let (severity, code, message) = match key {
            "license" if !value.is_string() => (Severity::Error, "field-invalid", "must be text"),
            "compatibility" if !value.as_str().is_some_and(is_short) => {
                (Severity::Error, "field-invalid", "must be text of 1 to 500 characters")
            }
            "metadata" if !value.is_object() && !value.is_null() => {
                (Severity::Error, "field-invalid", "must be made of `key: value` lines")
            }
            "allowed-tools" if value.is_object() => {
                (Severity::Error, "field-invalid", "must be text or a list")
            }
            _ if SPECIFIED.contains(&key) => return,
            _ if Route::of_field(key) == Some(Route::Hooks) => {
                (Severity::Warning, "runs-at-load", "makes some harnesses run commands, unasked")
            }
            _ => match nearest(key, SPECIFIED)
                .filter(|meant| strsim::damerau_levenshtein(&key.to_lowercase(), meant) <= 2)
            {
                Some(meant) => {
                    return self.warn(
                        "field-unknown",
                        line,
                        format!("`{key}` is not in the specification; did you mean `{meant}`?"),
                    );
                }
                None => (
                    Severity::Note,
                    "field-unknown",
                    "is not in the specification, so some harnesses ignore it",
                ),
            },
        };
        self.add(severity, code, line, format!("`{key}` {message}"));
    }

    /// `Bash` in the policy covers `Bash(git log:*)`, and so does `Bash(git *)`.
    fn tools(&mut self) {
        let (fields, usual) = (&self.bundle.fields, READING_TOOLS.map(String::from));
        let covers = |allowed: &String, tool: &str| match allowed.strip_suffix("*)") {
            Some(start) => {
                let rest = tool.strip_prefix(start.trim_end_matches([':', ' ']));
                rest.is_some_and(|rest| {
                    !start.ends_with([':', ' ']) || rest.starts_with([':', ' ', ')'])
                })
            }
            None => {
                allowed == tool || tool.split_once('(').is_some_and(|(name, _)| name == allowed)
            }
        };
        let (severity, allowed, what) = match self.rules.allowed_tools {
            Some(allowed) => (Severity::Error, allowed, "the policy allows"),
            None => (Severity::Warning, &usual[..], "reading"),
        };
        let beyond =
            fields.allowed_tools.iter().filter(|tool| !allowed.iter().any(|it| covers(it, tool)));
        let beyond = Vec::from_iter(beyond.map(String::as_str)).join(", ");
        if !beyond.is_empty() {
            self.add(
                severity,
                "tools-beyond-policy",
                fields.line("allowed-tools"),
                format!("it asks for more than {what}: {beyond}"),
            );
        }
    }
}

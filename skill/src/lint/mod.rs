//! What an author should know of a skill before others use it.

mod fields;
mod habits;
mod harness;
mod paths;
pub mod sarif;

use std::collections::HashSet;
use std::path::Path;

use serde::Serialize;

pub use self::harness::{Harness, Limits};
use crate::links::Places;
use crate::text::{Text, excerpt, extension};
use crate::{Bundle, Note, Route, SKILL_FILE, SkillName, tokens};

/// Of one code in one file. A generated file could have a million.
const MAX_ALIKE: usize = 20;

/// The share of their words that two descriptions must have in common to compete.
const COMPETING: f64 = 0.7;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub code: &'static str,
    pub severity: Severity,
    /// None if the skill cannot be read.
    pub skill: Option<SkillName>,
    pub file: String,
    pub line: usize,
    pub message: String,
    /// The start of that line.
    pub snippet: String,
}

#[derive(Clone, Copy, Default)]
pub struct Rules<'a> {
    /// What `allowed-tools` may name. With none, more than reading is a warning.
    pub allowed_tools: Option<&'a [String]>,
    /// The repository that the skills are about.
    pub workspace: Option<&'a Path>,
    pub harness: Option<Harness<'a>>,
    /// The same, for one that is not checked out.
    pub commit: Option<&'a Places<'a>>,
}

/// A skill that could be read.
#[derive(Clone, Debug)]
pub struct Linted {
    pub name: SkillName,
    pub description: String,
    pub is_manual: bool,
    pub body_bytes: usize,
    /// Its tokens, at the line of its description.
    pub cost: Finding,
}

impl Linted {
    /// A finding at its description.
    pub fn warning(&self, code: &'static str, message: String) -> Finding {
        Finding { code, severity: Severity::Warning, message, ..self.cost.clone() }
    }
}

#[derive(Debug, Default)]
pub struct Report {
    pub skills: Vec<Linted>,
    pub findings: Vec<Finding>,
}

impl Report {
    /// Adds a skill that has been [`check`]ed.
    pub fn add(&mut self, skill: Linted, findings: Vec<Finding>) {
        self.findings.extend(findings);
        self.findings.push(skill.cost.clone());
        self.skills.push(skill);
    }

    /// Adds the findings that concern several skills together, once all have been added.
    pub fn compare_skills(&mut self, rules: Rules) {
        self.findings.extend(competing(&self.skills));
        if let Some(harness) = rules.harness {
            self.findings.extend(harness.beyond_totals(&self.skills));
        }
    }
}

impl Finding {
    pub fn unreadable(note: Note) -> Self {
        Self::of_note("unreadable", Severity::Error, note)
    }

    pub fn of_note(
        code: &'static str,
        severity: Severity,
        Note { path, line, message }: Note,
    ) -> Self {
        let (file, line) = (path.display().to_string(), line.unwrap_or(1));
        Self { code, severity, skill: None, file, line, message, snippet: String::new() }
    }
}

/// One file of a skill, being looked at.
struct Linter<'a> {
    bundle: &'a Bundle,
    rules: Rules<'a>,
    file: &'a Text<'a>,
    findings: Vec<Finding>,
}

impl Linter<'_> {
    fn finding(
        &self,
        severity: Severity,
        code: &'static str,
        line: usize,
        message: String,
    ) -> Finding {
        let file = self.bundle.shown.join(self.file.path).display().to_string();
        let (skill, snippet) =
            (Some(self.bundle.fields.name.clone()), excerpt(self.file.line(line), 160));
        Finding { code, severity, skill, file, line, message, snippet }
    }

    fn add(
        &mut self,
        severity: Severity,
        code: &'static str,
        line: usize,
        message: impl Into<String>,
    ) {
        let (mut alike, message) =
            (self.findings.iter().filter(|it| it.code == code), message.into());
        if alike.clone().count() < MAX_ALIKE
            && !alike.any(|it| it.line == line && it.message == message)
        {
            self.findings.push(self.finding(severity, code, line, message));
        }
    }

    fn warn(&mut self, code: &'static str, line: usize, message: impl Into<String>) {
        self.add(Severity::Warning, code, line, message);
    }

    fn is_main(&self) -> bool {
        self.file.path == SKILL_FILE
    }

    /// Where the text after any frontmatter starts.
    fn body_start(&self) -> usize {
        if self.is_main() { self.file.text.len() - self.bundle.fields.body.len() } else { 0 }
    }
}

pub fn check(bundle: &Bundle, rules: Rules) -> (Linted, Vec<Finding>) {
    let (fields, map, mut findings) = (&bundle.fields, paths::Map::of(bundle), Vec::new());
    let [listed, loaded] = [
        tokens::catalog_entry(fields.name.as_str(), &fields.description),
        tokens::estimate(&fields.body),
    ];
    let note = Note::new(
        &bundle.shown,
        format!("about {listed} tokens in every session, and {loaded} a load"),
    );
    let mut cost = Finding::of_note("tokens", Severity::Note, note);
    // A skill inside this one answers for its own files.
    let nested = Vec::from_iter(
        bundle
            .paths()
            .filter_map(|path| path.strip_suffix(SKILL_FILE).filter(|it| it.ends_with('/'))),
    );
    for file in
        bundle.texts().filter(|file| !nested.iter().any(|folder| file.path.starts_with(folder)))
    {
        let mut linter = Linter { bundle, rules, file: &file, findings: Vec::new() };
        if linter.is_main() {
            cost =
                linter.finding(cost.severity, cost.code, fields.line("description"), cost.message);
            linter.fields();
            linter.harness(&nested);
            linter.hidden(&bundle.spelled());
            for path in bundle.paths().filter(|path| Route::of_file(path).is_some()) {
                linter.warn(
                    "runs-at-load",
                    1,
                    format!("{path} makes some harnesses start programs, unasked"),
                );
            }
        }
        linter.paths(&map);
        linter.habits();
        findings.extend(linter.findings);
    }
    for file in bundle
        .files
        .iter()
        .filter(|it| extension(it.path.as_str()) == "md" && Text::of(it).is_none())
    {
        findings.push(Finding::of_note(
            "not-text",
            Severity::Warning,
            Note::new(
                &bundle.shown.join(file.path.as_str()),
                "it is not in UTF-8, so it is not checked",
            ),
        ));
    }
    let (name, description) = (fields.name.clone(), fields.description.clone());
    (
        Linted {
            name,
            description,
            is_manual: fields.is_manual(),
            body_bytes: fields.body.len(),
            cost,
        },
        findings,
    )
}

/// A description's words. In scripts that do not space them, each character counts as one.
pub struct Words(HashSet<String>);

impl Words {
    pub fn of(description: &str) -> Self {
        let lower = description.to_lowercase();
        let words = crate::pattern!(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\w&&[^\p{Han}]]+")
            .find_iter(&lower);
        Self(words.map(|word| word.as_str().trim_end_matches('s').to_owned()).collect())
    }

    pub fn competes_with(&self, other: &Self) -> bool {
        let shared = self.0.intersection(&other.0).count();
        shared > 0 && shared as f64 >= COMPETING * (self.0.len() + other.0.len() - shared) as f64
    }
}

fn competing(skills: &[Linted]) -> Vec<Finding> {
    let listed = Vec::from_iter(
        skills.iter().filter(|it| !it.is_manual).map(|it| (it, Words::of(&it.description))),
    );
    let mut findings = Vec::new();
    for (at, (skill, words)) in listed.iter().enumerate() {
        if let Some((other, _)) =
            listed[..at].iter().find(|(_, theirs)| words.competes_with(theirs))
        {
            let message =
                format!("a model can hardly tell it from `{}`, in {}", other.name, other.cost.file);
            findings.push(skill.warning("competing-description", message));
        }
    }
    findings
}

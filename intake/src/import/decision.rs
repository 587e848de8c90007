//! Decides the state that an import comes with.
//!
//! Any check can hold a skill. Otherwise the skill waits for a person as a candidate, unless it
//! meets the narrow rule: plain prose from a listed publisher, with nothing that could act.

use lockmount_skill::text::{extension, file_name};
use lockmount_skill::{File, MANUAL_FIELD, Route, SKILL_FILE, State};

use crate::checks::{Fact, Outcome, Subject, Verdict, is_licence_file};
use crate::fetch::Container;

/// How the reason for a candidate starts, before the conditions that it does not meet.
pub const NARROW_RULE_MISSED: &str = "no check holds it, but the narrow rule does not apply: ";

/// The frontmatter keys that make no harness act. Any other key may mean something to some harness.
const INERT_FIELDS: [&str; 11] = [
    "name",
    "description",
    "license",
    "compatibility",
    "metadata",
    "version",
    "author",
    "tags",
    "argument-hint",
    "user-invocable",
    MANUAL_FIELD,
];

/// The state that an import has earned.
pub(super) struct ImportDecision {
    /// The state.
    pub state: State,
    /// The reason, for the record.
    pub reason: String,
}

/// Decides from the `outcome` of all checks, from whether the same content `was_held` before, and
/// from whether it `updates_pack`.
pub(super) fn decide(
    subject: &Subject,
    outcome: &Outcome,
    was_held: bool,
    updates_pack: bool,
) -> ImportDecision {
    let holding: Vec<_> = outcome
        .checks
        .iter()
        .filter(|check| check.verdict == Verdict::Hold)
        .map(|check| check.id.to_string())
        .collect();
    if !holding.is_empty() {
        let reason = format!("it does not pass {}", holding.join(", "));
        return ImportDecision { state: State::Held, reason };
    }
    if !subject.policy.narrow_rule {
        let reason = "no check holds it, and the policy turns the narrow rule off".into();
        return ImportDecision { state: State::Candidate, reason };
    }
    let mut obstacles = obstacles_to_narrow_rule(subject, outcome, was_held);
    if updates_pack {
        obstacles.push("it updates a pack".into());
    }
    if !obstacles.is_empty() {
        let obstacles = obstacles.join("; ");
        let reason = format!("{NARROW_RULE_MISSED}{obstacles}");
        return ImportDecision { state: State::Candidate, reason };
    }
    ImportDecision { state: State::Allowed, reason: "the narrow rule applies".into() }
}

/// Lists each condition of the narrow rule that the skill does not meet.
fn obstacles_to_narrow_rule(subject: &Subject, outcome: &Outcome, was_held: bool) -> Vec<String> {
    let bundle = &subject.skill.bundle;
    let mut obstacles = Vec::new();
    if let Some(file) = bundle.files.iter().find(|file| !is_prose(file)) {
        obstacles.push(format!("{} is more than Markdown or plain text", file.path));
    }
    if let Some(key) = bundle.fields.fields.keys().find(|key| !INERT_FIELDS.contains(&key.as_str()))
    {
        obstacles.push(format!("`{key}` may make a harness act"));
    }
    let runs_commands = subject.version.content.routes.contains(&Route::Shell);
    let is_published = subject.tree.commit.as_ref().is_none_or(|commit| commit.is_published);
    let conditions = [
        (outcome.has(Fact::WithinProfile), "its content profile was not checked"),
        (!runs_commands, "it runs commands at load"),
        (outcome.has(Fact::NoReferences), "it refers to things outside"),
        (outcome.has(Fact::PermissiveLicence), "its licence is not a permissive one"),
        (!was_held, "it has been held before"),
        (has_listed_publisher(subject), "its publisher is not on the policy's list"),
        (subject.skill.submodules.is_empty(), "it has files from a submodule"),
        (is_published, "no branch or tag of its repository has that commit"),
    ];
    for (is_met, obstacle) in conditions {
        if !is_met {
            obstacles.push(obstacle.into());
        }
    }
    obstacles
}

fn has_listed_publisher(Subject { tree, policy, .. }: &Subject) -> bool {
    match &tree.container {
        Container::Git { remote, .. } => {
            policy.publishers.iter().any(|publisher| publisher.owns(remote))
        }
        Container::Folder(_) | Container::Zip(_) => false,
    }
}

/// Returns whether a file is text to read, and neither a script nor a nested skill.
fn is_prose(File { path, executable, bytes }: &File) -> bool {
    let path = path.as_str();
    let name = file_name(path);
    let is_text = ["md", "markdown", "txt"].contains(&&*extension(path));
    let is_notice =
        !name.contains('.') && (is_licence_file(name) || ["NOTICE", "README"].contains(&name));
    let is_script = *executable || bytes.starts_with(b"#!");
    let is_nested_skill = name == SKILL_FILE && path != SKILL_FILE;
    (is_text || is_notice) && !is_script && !is_nested_skill
}

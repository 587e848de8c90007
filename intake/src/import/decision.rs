//! The state that an import comes with. Only the narrow rule allows one without a person.

use lockmount_skill::text::{extension, file_name};
use lockmount_skill::{Bundle, File, MANUAL_FIELD, Route, SKILL_FILE, State};
use lockmount_store::NewVersion;

use super::licence::is_licence_file;
use super::{Check, Policy, Verdict};
use crate::fetch::{Holder, Tree};

/// Any other key may mean something to some harness.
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

pub(super) struct Facts<'a> {
    pub tree: &'a Tree,
    pub bundle: &'a Bundle,
    pub version: &'a NewVersion,
    pub checks: &'a [Check],
    pub has_references: bool,
    pub is_permissive: bool,
    pub was_held: bool,
}

/// With the reason.
pub(super) fn decide(facts: &Facts, policy: &Policy) -> (State, String) {
    let holding = Vec::from_iter(
        facts.checks.iter().filter(|it| it.verdict == Verdict::Hold).map(|it| &*it.check),
    );
    let unmet = unmet(facts, policy);
    if !holding.is_empty() {
        (State::Held, format!("it does not pass {}", holding.join(", ")))
    } else if !policy.narrow_rule {
        (State::Candidate, "no check holds it, and the policy turns the narrow rule off".into())
    } else if !unmet.is_empty() {
        (
            State::Candidate,
            format!("no check holds it, but the narrow rule does not apply: {}", unmet.join("; ")),
        )
    } else {
        (State::Allowed, "the narrow rule applies".into())
    }
}

fn is_prose(File { path, executable, bytes }: &File) -> bool {
    let (path, name) = (path.as_str(), file_name(path.as_str()));
    let is_notice =
        !name.contains('.') && (is_licence_file(name) || ["NOTICE", "README"].contains(&name));
    (["md", "markdown", "txt"].contains(&&*extension(path)) || is_notice)
        && !executable
        && !bytes.starts_with(b"#!")
        && (name != SKILL_FILE || path == SKILL_FILE)
}

fn unmet(
    Facts { tree, bundle, version, checks, has_references, is_permissive, was_held }: &Facts,
    policy: &Policy,
) -> Vec<String> {
    let is_listed = match &tree.holder {
        Holder::Git(remote, _) => {
            policy.publishers.iter().any(|it| it.0.is_match(remote.to_string()))
        }
        _ => false,
    };
    let other = bundle.files.iter().find(|file| !is_prose(file));
    let key = bundle.fields.fields.keys().find(|key| !INERT_FIELDS.contains(&key.as_str()));
    let is_profiled = checks.iter().any(|it| it.check == "profile" && it.verdict == Verdict::Pass);
    let conditions = [
        (is_profiled, "its content profile was not checked"),
        (!version.content.routes.contains(&Route::Shell), "it runs commands at load"),
        (!has_references, "it refers to things outside"),
        (*is_permissive, "its licence is not a permissive one"),
        (!was_held, "it has been held before"),
        (is_listed, "its publisher is not on the policy's list"),
        (
            tree.commit.as_ref().is_none_or(|it| it.is_published),
            "no branch or tag of its repository has that commit",
        ),
    ];
    (other.map(|file| format!("{} is more than Markdown or plain text", file.path)).into_iter())
        .chain(key.map(|key| format!("`{key}` may make a harness act")))
        .chain(conditions.iter().filter(|(holds, _)| !holds).map(|(_, why)| why.to_string()))
        .collect()
}

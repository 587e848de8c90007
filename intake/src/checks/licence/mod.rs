//! Finds a skill's licence, and compares it with the policy's list.
//!
//! The nearest statement wins, because closed skills sit inside open repositories.

mod identify;

use std::path::PathBuf;

use lockmount_skill::text::excerpt;
use lockmount_skill::{Bundle, pattern};
use spdx::{Expression, LicenseReq, ParseMode};

pub(crate) use self::identify::LicenceDetector;
use self::identify::expression_for_name;
use super::{Check, CheckId, Fact, Layout, Outcome, Subject, Verdict};
use crate::Result;
use crate::fetch::{FetchedSkill, FoundFile};
use crate::policy::PERMISSIVE;

const MAX_FIELD_CHARS: usize = 80;

/// One statement of a skill's licence.
struct Statement {
    /// The licence, as an SPDX expression.
    expression: String,
    /// The frontmatter or the file that states the licence.
    place: String,
}

/// Holds a skill unless it has a licence, and the policy accepts every statement of it.
pub(super) fn check(subject: &Subject) -> Result<Outcome> {
    let hold = |why| Outcome::of(Check::new(CheckId::Licence, Verdict::Hold, why));
    let statements = match statements(subject.skill, subject.layout, subject.licences) {
        Ok(statements) => statements,
        Err(why) => return Ok(hold(why)),
    };
    let described: Vec<_> = statements
        .iter()
        .map(|Statement { expression, place }| format!("{expression}, by {place}"))
        .collect();
    let described = described.join("; ");
    let accepted: Vec<_> = subject.policy.licences.iter().map(|licence| licence.id()).collect();
    if !are_satisfied_by(&statements, &accepted) {
        return Ok(hold(format!("not on the policy's list: {described}")));
    }
    let is_permissive = are_satisfied_by(&statements, &PERMISSIVE);
    let check = Check::new(CheckId::Licence, Verdict::Pass, described);
    Ok(Outcome::of(check).with_fact_if(Fact::PermissiveLicence, is_permissive))
}

/// Returns one SPDX expression for all statements of a skill's licence, unless that is missing or
/// unknown.
pub(crate) fn licence_of(
    skill: &FetchedSkill,
    layout: &Layout,
    licences: &LicenceDetector,
) -> Option<String> {
    let statements = statements(skill, layout, licences).ok()?;
    let mut distinct: Vec<_> = statements.into_iter().map(|stated| stated.expression).collect();
    distinct.sort();
    distinct.dedup();
    match distinct.len() {
        1 => distinct.pop(),
        _ => Some(format!("({})", distinct.join(") AND ("))),
    }
}

/// Returns whether an SPDX expression can be met with the licences that the narrow rule accepts.
pub fn is_permissive(expression: &str) -> bool {
    let statement = Statement { expression: expression.into(), place: String::new() };
    are_satisfied_by(&[statement], &PERMISSIVE)
}

/// Returns whether `name` is a usual name for the text of a licence.
pub(crate) fn is_licence_file(name: &str) -> bool {
    pattern!(r"(?i)^((mit-|un)?licen[cs]e|copying)([-.][\w.-]*\w)?$").is_match(name)
        && !pattern!(r"\.(py|[cm]?js|ts|sh|rb|go|rs|json|ya?ml)$").is_match(name)
}

/// Lists the skill's own statements of its licence, or else those of the nearest folder above.
///
/// The list is never empty. An error is the reason to hold the skill.
fn statements(
    skill: &FetchedSkill,
    layout: &Layout,
    licences: &LicenceDetector,
) -> Result<Vec<Statement>, String> {
    let field = licence_field(&skill.bundle);
    let quoted = excerpt(&field, MAX_FIELD_CHARS);
    let FieldParts { name, pointer } = FieldParts::of(&field);
    let mut statements = Vec::new();
    if let Some(expression) = expression_for_name(name) {
        statements.push(Statement { expression, place: "the frontmatter".into() });
    } else if !name.is_empty() {
        return Err(format!("`{quoted}` is not a licence that SPDX knows"));
    }

    let mut files = own_licence_files(&skill.bundle);
    if files.is_empty() && statements.is_empty() {
        let leads_upwards = pattern!(r"\.\./|(?i:root|repository)");
        if pointer.is_some_and(|pointer| !leads_upwards.is_match(pointer)) {
            return Err(format!("it says `{quoted}`, and has no such file"));
        }
        files = layout.licences_above(&skill.folder);
    }
    for FoundFile { path, bytes } in files {
        let place = path.display().to_string();
        let Some(expression) = licences.identify(bytes) else {
            return Err(format!("{place} is not the text of a licence that SPDX knows"));
        };
        statements.push(Statement { expression, place });
    }
    if statements.is_empty() {
        return Err("it has none, in itself or in a folder above".into());
    }
    Ok(statements)
}

/// Returns the frontmatter's `license` as text, which is empty if there is no such field.
fn licence_field(bundle: &Bundle) -> String {
    let Some(value) = bundle.fields.fields.get("license").filter(|value| !value.is_null()) else {
        return String::new();
    };
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The parts of a `license` field such as `MIT. See LICENSE.txt`.
struct FieldParts<'a> {
    /// The text before any pointer, which must be a licence's name or nothing.
    name: &'a str,
    /// The closing words that point to a file.
    pointer: Option<&'a str>,
}

impl<'a> FieldParts<'a> {
    fn of(field: &'a str) -> Self {
        let pointer = pattern!(
            r"(?i)[\s,.;:(-]*(?:\b(?:see|refer to|(?:complete |full )?terms (?:are )?in",
            r"|licen[cs]e in|the|root|repository(?:'s)?) )*",
            r"[./]*\b(?:licen[cs]e|copying)[\w.-]*(?: file)?",
            r"(?: (?:for|has) (?:(?:the|complete|full|more) )*(?:details|terms)",
            r"| (?:in|at) the (?:repository |repo )?root)?[.)]*$",
        );
        // The last word of `MIT License` belongs to the name.
        match pointer.find(field).filter(|_| expression_for_name(field).is_none()) {
            Some(found) => {
                Self { name: field[..found.start()].trim(), pointer: Some(found.as_str()) }
            }
            None => Self { name: field.trim(), pointer: None },
        }
    }
}

fn own_licence_files(bundle: &Bundle) -> Vec<FoundFile> {
    bundle
        .files
        .iter()
        .filter(|file| is_licence_file(file.path.as_str()))
        .map(|file| FoundFile {
            path: PathBuf::from(file.path.as_str()),
            bytes: file.bytes.clone(),
        })
        .collect()
}

/// Returns whether every statement can be met with only the licences that `ids` names.
fn are_satisfied_by(statements: &[Statement], ids: &[&str]) -> bool {
    let is_listed =
        |required: &LicenseReq| required.license.id().is_some_and(|id| ids.contains(&id.name));
    statements.iter().all(|statement| {
        Expression::parse_mode(&statement.expression, ParseMode::LAX)
            .is_ok_and(|expression| expression.evaluate(is_listed))
    })
}

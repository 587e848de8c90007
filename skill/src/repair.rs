//! Repairs the commonest mistake in frontmatter: a value that is plain text to its author and a
//! syntax error to YAML, such as `description: Use when: asked`.

use crate::value::Node;
use crate::yaml::{self, Problem};

/// How deep repairs go: to the top-level fields, and to those of a map such as `metadata`.
const MAX_LEVELS: usize = 2;

/// Quotes each value that YAML cannot read, with a warning. Every line keeps its number.
pub(crate) fn quote_broken_values(source: &str, warnings: &mut Vec<Problem>) -> String {
    let mut lines: Vec<String> = source.lines().map(str::to_owned).collect();
    repair_fields(&mut lines, 1, MAX_LEVELS, warnings);
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}

/// Repairs each field in `lines`, the first of which has the line number `number`.
fn repair_fields(
    mut lines: &mut [String],
    mut number: usize,
    levels: usize,
    warnings: &mut Vec<Problem>,
) {
    while let Some((first, rest)) = lines.split_first_mut() {
        let (continuation, rest) = rest.split_at_mut(continuation_length(first, rest));
        repair_field(first, continuation, number, levels, warnings);
        number += 1 + continuation.len();
        lines = rest;
    }
}

/// Counts the lines at the start of `rest` that belong to the field on the line `first`.
fn continuation_length(first: &str, rest: &[String]) -> usize {
    if key_and_value(first).is_none() {
        return 0;
    }
    rest.iter().take_while(|line| line.trim().is_empty() || indent(line) > indent(first)).count()
}

/// Repairs one field, if it is not valid YAML by itself. The whole value moves to its first line.
fn repair_field(
    first: &mut String,
    continuation: &mut [String],
    number: usize,
    levels: usize,
    warnings: &mut Vec<Problem>,
) {
    let Some((key, value)) = key_and_value(first) else { return };
    if yaml::parse::<Node>(&format!("{first}\n{}", continuation.join("\n"))).is_ok() {
        return;
    }
    if value.is_empty() {
        if levels > 1 {
            repair_fields(continuation, number + 1, levels - 1, warnings);
        }
        return;
    }
    // The author of a block scalar or an anchor meant to write YAML, and not plain text.
    if value.starts_with(['|', '>', '&']) {
        return;
    }
    let mut parts = vec![value];
    parts.extend(continuation.iter().map(|line| line.trim()).filter(|line| !line.is_empty()));
    let message =
        format!("the value of `{}` is not valid YAML, and was taken as text; quote it", key.trim());
    warnings.push(Problem::new(number, message));
    *first = format!("{key}: {}", yaml::quote(&parts.join(" ")));
    continuation.fill(String::new());
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// Splits a `key: value` line. The key keeps its indentation, and the value is trimmed.
fn key_and_value(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(':')?;
    let is_key = !key.trim().is_empty() && key.trim().chars().all(yaml::is_key_char);
    let is_spaced = value.is_empty() || value.starts_with([' ', '\t']);
    (is_key && is_spaced).then(|| (key, value.trim()))
}

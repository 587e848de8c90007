//! Mends the commonest mistake in frontmatter: a value that is plain text to its author and a
//! syntax error to YAML, such as `description: Use when: asked`.

use crate::value::Node;
use crate::yaml::{self, Problem};

/// Top-level fields, and those of a map such as `metadata`.
const LEVELS: usize = 2;

/// Quotes each value that YAML cannot read, with a warning. Every line keeps its number.
pub(super) fn quote_broken_values(source: &str, warnings: &mut Vec<Problem>) -> String {
    let mut lines: Vec<String> = source.lines().map(str::to_owned).collect();
    mend(&mut lines, 1, LEVELS, warnings);
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}

fn mend(mut lines: &mut [String], mut number: usize, levels: usize, warnings: &mut Vec<Problem>) {
    while let Some((head, rest)) = lines.split_first_mut() {
        let inside = |line: &&String| line.trim().is_empty() || indent(line) > indent(head);
        let length = key_and_value(head).map_or(0, |_| rest.iter().take_while(inside).count());
        let (tail, rest) = rest.split_at_mut(length);
        if let Some((key, value)) = key_and_value(head)
            && yaml::parse::<Node>(&format!("{head}\n{}", tail.join("\n"))).is_err()
        {
            if value.is_empty() && levels > 1 {
                mend(tail, number + 1, levels - 1, warnings);
            } else if !value.is_empty() && !value.starts_with(['|', '>', '&']) {
                let parts = tail.iter().map(|line| line.trim()).filter(|line| !line.is_empty());
                let whole = parts.fold(value.to_owned(), |whole, part| whole + " " + part);
                let message = format!(
                    "the value of `{}` is not valid YAML, and was taken as text; quote it",
                    key.trim()
                );
                warnings.push(Problem::new(number, message));
                *head = format!("{key}: {}", yaml::quote(&whole));
                tail.fill(String::new());
            }
        }
        number += 1 + length;
        lines = rest;
    }
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The key, with its indentation, and what follows it on the line.
fn key_and_value(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(':')?;
    let is_word = key.trim().chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
    let is_spaced = value.is_empty() || value.starts_with([' ', '\t']);
    (is_word && is_spaced && !key.trim().is_empty()).then(|| (key, value.trim()))
}

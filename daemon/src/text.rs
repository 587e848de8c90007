//! Small pieces of wording that messages share.

use std::fmt::Display;

/// Writes a number with its noun: `1 skill`, `2 skills`.
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    let ending = if number == "1" { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

/// Lists the first few items, and says how many more there are.
pub fn some_of(items: impl IntoIterator<Item = impl Display>) -> String {
    const MAX_LISTED: usize = 6;
    let all: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if all.len() <= MAX_LISTED {
        return all.join(", ");
    }
    let (listed, rest) = all.split_at(MAX_LISTED - 1);
    format!("{} and {} more", listed.join(", "), rest.len())
}

/// Replaces each run of white space with one space.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

//! Text on its way to a person. Names, paths and descriptions come from skills, so none of it may
//! act on a terminal.

use std::fmt::Display;

use lockmount_store::skill::is_invisible;
use lockmount_store::yaml::is_unprintable;

/// `text` on one line, with every control character spelled out.
pub fn escape(text: impl Display) -> String {
    let mut escaped = String::new();
    for c in text.to_string().chars() {
        match is_unprintable(c) || is_hiding(c) {
            true => escaped.extend(c.escape_default()),
            false => escaped.push(c),
        }
    }
    escaped
}

/// Joiners and selectors are left as they are, for emoji.
fn is_hiding(c: char) -> bool {
    is_invisible(c) && !matches!(c, '\u{200c}' | '\u{200d}' | '\u{fe0e}' | '\u{fe0f}')
}

/// A line of progress or a summary, already escaped.
pub fn say(text: impl Display) {
    tracing::info!("{text}");
}

pub fn error(text: impl Display) {
    tracing::error!(label = "error", "{}", escape(text));
}

pub fn warn(text: impl Display) {
    tracing::warn!(label = "warning", "{}", escape(text));
}

pub fn note(text: impl Display) {
    tracing::info!(label = "note", "{}", escape(text));
}

/// The first few, and how many more there are.
pub fn some_of(items: impl IntoIterator<Item = impl Display>) -> String {
    const MOST: usize = 6;
    let all = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    match all.len() {
        ..=MOST => all.join(", "),
        length => format!("{} and {} more", all[..MOST - 1].join(", "), length - MOST + 1),
    }
}

pub fn hint(text: impl Display) {
    tracing::info!(label = "hint", "{}", escape(text));
}

/// `1 skill`, `2 skills`.
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

pub fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

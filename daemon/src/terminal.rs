//! Text on its way to a person. Names, paths and descriptions come from skills, so none of it may
//! act on a terminal.

use std::fmt::Display;
use std::io::{self, Write};

use console::{StyledObject, style};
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

/// Writes text that is already escaped to standard error. A closed stream is no reason to stop.
pub fn say(text: impl Display) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

fn labelled(label: StyledObject<&str>, text: impl Display) {
    say(format_args!("{} {}", label.bold().for_stderr(), escape(text)));
}

pub fn error(text: impl Display) {
    labelled(style("error:").red(), text);
}

pub fn warn(text: impl Display) {
    labelled(style("warning:").yellow(), text);
}

pub fn note(text: impl Display) {
    labelled(style("note:"), text);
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
    labelled(style("hint:").cyan(), text);
}

/// `1 skill`, `2 skills`.
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

pub fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

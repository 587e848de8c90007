//! Writes numbers and lists as a reader would say them.

use lockmount_skill::text::excerpt;

/// What the page shows in place of a figure that there is none of.
pub(super) const NO_FIGURE: &str = "–";

/// The most characters of a name, a label or an outcome's key that a sentence quotes.
const MAX_NAME_CHARS: usize = 64;

/// Shortens a name that anyone may have chosen, so that it cannot swamp a sentence.
pub(super) fn name(text: &str) -> String {
    excerpt(text, MAX_NAME_CHARS)
}

/// Writes a whole number with marks between its thousands.
pub(super) fn whole(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// Writes a number with its noun: `1 skill`, `2,000 skills`.
pub(super) fn count(number: u64, noun: &str) -> String {
    let ending = if number == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", whole(number))
}

/// Writes a large number in a few characters: `9,500`, `95k`, `9.5M`.
pub(super) fn short(number: u64) -> String {
    match number {
        0..10_000 => whole(number),
        10_000..999_500 => format!("{:.0}k", number as f64 / 1e3),
        999_500..999_950_000 => format!("{:.1}M", number as f64 / 1e6),
        _ => format!("{:.1}B", number as f64 / 1e9),
    }
}

/// Writes a number with two significant digits, or as a whole number if it has more.
pub(super) fn rounded(number: f64) -> String {
    let size = number.abs();
    let sign = if number < 0.0 { "−" } else { "" };
    if size == 0.0 {
        "0".into()
    } else if !(1e-6..1e15).contains(&size) {
        format!("{sign}{size:.1e}")
    } else if size >= 9.95 {
        format!("{sign}{}", whole(size.round() as u64))
    } else {
        format!("{sign}{size:.*}", (1.0 - size.log10().floor()) as usize)
    }
}

/// Writes a share of 1 as a percentage. Only none is 0%, and only all is 100%.
pub(super) fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.005 {
        "<1%".into()
    } else if (0.995..1.0).contains(&share) {
        ">99%".into()
    } else {
        format!("{:.0}%", share * 100.0)
    }
}

pub(super) fn dollars(amount: f64) -> String {
    if amount > 0.0 && amount < 0.005 {
        "<$0.01".into()
    } else if amount < 100.0 {
        format!("${amount:.2}")
    } else {
        format!("${}", whole(amount.round() as u64))
    }
}

/// The dollars that a million tokens cost, if the settings say.
#[derive(Clone, Copy)]
pub(super) struct Price(pub Option<f64>);

impl Price {
    /// Writes what `tokens` cost, for a table: in dollars, or with no price in tokens.
    pub fn figure(self, tokens: u64) -> String {
        self.0.map_or_else(|| short(tokens), |price| dollars(price * tokens as f64 / 1e6))
    }

    /// Writes what `tokens` cost, for a sentence.
    pub fn phrase(self, tokens: u64) -> String {
        let unit = if self.0.is_some() { "" } else { " tokens" };
        self.figure(tokens) + unit
    }
}

/// Joins the first `most` items as a sentence does, and says how many more there are.
pub(super) fn list(items: impl IntoIterator<Item = String>, most: usize) -> String {
    let mut items = Vec::from_iter(items);
    if items.len() > most {
        let more = items.split_off(most).len();
        items.push(format!("{} more", whole(more as u64)));
    }
    match items.split_last() {
        None => String::new(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_makes_something_into_nothing_or_into_all() {
        let shares = [0.0, 0.001, 0.5, 0.999, 1.0].map(percent);
        assert_eq!(shares, ["0%", "<1%", "50%", ">99%", "100%"]);
        let amounts = [0.0, 0.001, 2.5, 1234.5].map(dollars);
        assert_eq!(amounts, ["$0.00", "<$0.01", "$2.50", "$1,235"]);
        let numbers = [0.0, 0.00123, -9.14, 9.96, 1234.5, f64::MAX].map(rounded);
        assert_eq!(numbers, ["0", "0.0012", "−9.1", "10", "1,235", "1.8e308"]);
        let sizes = [9_999, 10_000, 999_499, 999_500, 2_500_000_000].map(short);
        assert_eq!(sizes, ["9,999", "10k", "999k", "1.0M", "2.5B"]);
    }
}

//! Token estimates. A real tokenizer costs more to load than a whole session, and each model
//! has its own, so this counts the pieces that such tokenizers cut text into.

/// Hundredths of a token, to keep the sum exact. The other weights are fitted to `o200k_base`.
const WHOLE: usize = 100;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Letter,
    Digit,
    Space,
    Newline,
    Symbol,
    /// Letters that are mostly written without spaces.
    Wide,
    /// Arrows, box lines, emoji and wide punctuation.
    Picture,
}

fn class(c: char) -> Class {
    match c {
        '\n' | '\r' => Class::Newline,
        ' ' | '\t' => Class::Space,
        '0'..='9' => Class::Digit,
        _ if c.len_utf8() > 2 && c.is_alphabetic() => Class::Wide,
        _ if c.len_utf8() > 2 => Class::Picture,
        _ if c.is_alphabetic() => Class::Letter,
        _ => Class::Symbol,
    }
}

/// About how many tokens `text` costs a model.
pub fn estimate(text: &str) -> u64 {
    let (mut rest, mut before, mut sum) = (text, Class::Newline, 0);
    while let Some(kind) = rest.chars().next().map(class) {
        let run;
        (run, rest) = rest.split_at(rest.find(|c| class(c) != kind).unwrap_or(rest.len()));
        let count = |is: fn(char) -> bool| run.chars().filter(|c| is(*c)).count();
        let pairs = || run.chars().zip(run.chars().skip(1));
        let (length, is_spaced) = (run.chars().count(), before == Class::Space);
        sum += match kind {
            Class::Letter => {
                let humps = pairs().filter(|(a, b)| a.is_lowercase() && b.is_uppercase()).count();
                let bare = if is_spaced { 0 } else { length.saturating_sub(4) };
                let capitals = count(char::is_uppercase).saturating_sub(2);
                WHOLE
                    + 5 * length.saturating_sub(8)
                    + 16 * bare
                    + 43 * humps
                    + 20 * capitals
                    + 30 * count(|c| !c.is_ascii())
            }
            Class::Digit => WHOLE * (length.div_ceil(3) + usize::from(is_spaced)),
            Class::Space if length == 1 => 0,
            Class::Newline if matches!(before, Class::Symbol | Class::Picture) => 0,
            Class::Space | Class::Newline => WHOLE,
            Class::Symbol
                if length == 1 && !is_spaced && rest.starts_with(|c| class(c) == Class::Letter) =>
            {
                27
            }
            Class::Symbol => {
                let kinds = run.bytes().fold(0_u128, |seen, byte| seen | 1 << (byte & 127));
                WHOLE + 83 * (kinds.count_ones() as usize).saturating_sub(2).min(10)
            }
            Class::Wide => 20 + 76 * length,
            Class::Picture => {
                134 + 209 * (pairs().filter(|(a, b)| a != b).count() + count(|c| c.len_utf8() > 3))
            }
        };
        before = kind;
    }
    ((sum + WHOLE / 2) / WHOLE) as u64
}

/// The cost of a skill's line in a catalog, which every session pays.
pub fn catalog_entry(name: &str, description: &str) -> u64 {
    let words: Vec<_> = description.split_whitespace().collect();
    estimate(&format!("- {name}: {}\n", words.join(" ")))
}

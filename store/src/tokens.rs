//! Token estimates. A real tokenizer costs more to load than a whole session, and each model
//! has its own, so this counts the pieces that such tokenizers cut text into.

/// Tenths of a token, to keep the sum exact.
const WHOLE: u64 = 10;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Letter,
    Digit,
    Space,
    Newline,
    Symbol,
    /// Outside ASCII, and mostly written without spaces.
    Wide,
}

fn class(c: char) -> Class {
    match c {
        '\n' | '\r' => Class::Newline,
        ' ' | '\t' => Class::Space,
        '0'..='9' => Class::Digit,
        _ if c.len_utf8() > 2 => Class::Wide,
        _ if c.is_alphabetic() => Class::Letter,
        _ => Class::Symbol,
    }
}

/// About how many tokens `text` costs a model.
pub fn estimate(text: &str) -> u64 {
    let mut classes = text.chars().map(class).peekable();
    let (mut tenths, mut before) = (0, Class::Newline);
    while let Some(class) = classes.next() {
        let length = 1 + std::iter::from_fn(|| classes.next_if_eq(&class)).count() as u64;
        let joins_word = classes.peek() == Some(&Class::Letter) && before != Class::Space;
        tenths += match class {
            Class::Letter => WHOLE + length.saturating_sub(8),
            Class::Digit => WHOLE * length.div_ceil(3),
            Class::Space if length == 1 => 0,
            Class::Newline if before == Class::Symbol => 0,
            Class::Space | Class::Newline => WHOLE,
            Class::Symbol if length == 1 && joins_word => 3,
            Class::Symbol => WHOLE + length.saturating_sub(2).min(10),
            Class::Wide => 2 + 8 * length,
        };
        before = class;
    }
    tenths.div_ceil(WHOLE)
}

/// The cost of a skill's line in a catalog, which every session pays.
pub(crate) fn catalog_entry(name: &str, description: &str) -> u64 {
    let words: Vec<_> = description.split_whitespace().collect();
    estimate(&format!("- {name}: {}\n", words.join(" ")))
}

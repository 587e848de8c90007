//! Estimates of how many tokens a text costs.
//!
//! A real tokenizer takes longer to load than a session takes to start, and each model has its own.
//! So this module cuts a text into runs of one class of character, much as tokenizers do, and gives
//! each run a cost. The weights are fitted to `o200k_base`.

/// The cost of one token. Costs are in hundredths of a token, which keeps their sum exact.
const TOKEN: usize = 100;

/// Estimates how many tokens `text` costs a model.
pub fn estimate(text: &str) -> u64 {
    let mut rest = text;
    let mut previous = Class::Newline;
    let mut total = 0;
    while let Some(class) = rest.chars().next().map(Class::of) {
        let end = rest.find(|character| Class::of(character) != class).unwrap_or(rest.len());
        let (run, after) = rest.split_at(end);
        let next = after.chars().next().map(Class::of);
        total += Run { text: run, class, previous, next }.cost();
        previous = class;
        rest = after;
    }
    ((total + TOKEN / 2) / TOKEN) as u64
}

/// Estimates the tokens of a skill's line in a catalog, which every session pays for.
pub fn catalog_entry(name: &str, description: &str) -> u64 {
    let words: Vec<_> = description.split_whitespace().collect();
    estimate(&format!("- {name}: {}\n", words.join(" ")))
}

/// A kind of character that tokenizers seldom put in one token with another kind.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Letter,
    Digit,
    Space,
    Newline,
    Symbol,
    /// Letters of scripts that are mostly written without spaces.
    Wide,
    /// Arrows, box lines, emoji and wide punctuation.
    Picture,
}

impl Class {
    fn of(character: char) -> Self {
        match character {
            '\n' | '\r' => Self::Newline,
            ' ' | '\t' => Self::Space,
            '0'..='9' => Self::Digit,
            _ if character.len_utf8() > 2 && character.is_alphabetic() => Self::Wide,
            _ if character.len_utf8() > 2 => Self::Picture,
            _ if character.is_alphabetic() => Self::Letter,
            _ => Self::Symbol,
        }
    }
}

/// Characters of one class in a row, and the classes on either side of them.
struct Run<'a> {
    text: &'a str,
    class: Class,
    previous: Class,
    next: Option<Class>,
}

impl Run<'_> {
    fn cost(&self) -> usize {
        let length = self.text.chars().count();
        match self.class {
            Class::Letter => self.word_cost(length),
            // Digits go in threes, and do not absorb the space before them as a word does.
            Class::Digit => TOKEN * (length.div_ceil(3) + usize::from(self.follows_space())),
            Class::Space if length == 1 => 0,
            Class::Newline if matches!(self.previous, Class::Symbol | Class::Picture) => 0,
            Class::Space | Class::Newline => TOKEN,
            Class::Symbol => self.symbols_cost(length),
            Class::Wide => 20 + 76 * length,
            Class::Picture => {
                let changes = self.pairs().filter(|(left, right)| left != right).count();
                134 + 209 * (changes + self.count(|character| character.len_utf8() > 3))
            }
        }
    }

    /// A common word is one token. Whatever makes a word rarer adds to that.
    fn word_cost(&self, length: usize) -> usize {
        let long = length.saturating_sub(8);
        let unspaced = if self.follows_space() { 0 } else { length.saturating_sub(4) };
        let camel_humps = self
            .pairs()
            .filter(|(left, right)| left.is_lowercase() && right.is_uppercase())
            .count();
        let capitals = self.count(char::is_uppercase).saturating_sub(2);
        let non_ascii = self.count(|character| !character.is_ascii());
        TOKEN + 5 * long + 16 * unspaced + 43 * camel_humps + 20 * capitals + 30 * non_ascii
    }

    fn symbols_cost(&self, length: usize) -> usize {
        // The `.` of `file.md` mostly shares a token with the word after it.
        if length == 1 && !self.follows_space() && self.next == Some(Class::Letter) {
            return 27;
        }
        let seen = self.text.bytes().fold(0_u128, |seen, byte| seen | 1 << (byte & 127));
        let distinct = seen.count_ones() as usize;
        TOKEN + 83 * distinct.saturating_sub(2).min(10)
    }

    fn follows_space(&self) -> bool {
        self.previous == Class::Space
    }

    fn count(&self, is_counted: fn(char) -> bool) -> usize {
        self.text.chars().filter(|character| is_counted(*character)).count()
    }

    /// Returns each character with the one that follows it.
    fn pairs(&self) -> impl Iterator<Item = (char, char)> {
        self.text.chars().zip(self.text.chars().skip(1))
    }
}

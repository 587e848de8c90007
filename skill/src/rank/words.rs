//! Splits text into the words by which skills are compared.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};
use twox_hash::XxHash3_64;
use unicode_normalization::UnicodeNormalization;
use unicode_script::{Script, UnicodeScript};

/// A longer run of letters and digits is a hash or encoded data, and no word.
const MAX_WORD_BYTES: usize = 60;

/// English words that only hold a sentence together.
const STOP_WORDS: &str = "\
    a about after all also am an and any are as at be because been before being both but by can could \
    did do does doing each for from had has have he her here him his how i if in into is it its just \
    me more most my no nor not of on once only or other our out over s same she should so some such t \
    than that the their them then there these they this those through to too us very was we were what \
    when where which while who whom why will with would you your";

/// A word, by the hash of its stem.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Word(pub u64);

/// Splits texts into words. It remembers each spelling, since stemming is most of the work.
#[derive(Default)]
pub(super) struct Splitter {
    /// The word of each spelling, or `None` for one that does not count.
    known: HashMap<String, Option<Word>>,
}

impl Splitter {
    /// Lists the first `limit` words of `text`, in order.
    ///
    /// Case, accents, the width of characters and English endings make no difference. In a script
    /// that does not put a space after each word, each character is a word.
    pub fn words(&mut self, text: &str, limit: usize) -> Vec<Word> {
        if text.is_ascii() {
            self.split(text.chars(), limit)
        } else {
            self.split(text.nfkd().filter(|letter| !is_accent(*letter)).nfc(), limit)
        }
    }

    fn split(&mut self, letters: impl Iterator<Item = char>, limit: usize) -> Vec<Word> {
        let mut words = Vec::new();
        let mut spelling = String::new();
        for letter in letters.chain([' ']) {
            // C++, C# and F# are not C or F.
            let is_of_language =
                matches!((spelling.as_str(), letter), ("c", '+' | '#') | ("f", '#'));
            if is_of_language || (letter.is_alphanumeric() && !stands_alone(letter)) {
                spelling.extend(letter.to_lowercase());
                continue;
            }
            words.extend(self.word(&spelling));
            spelling.clear();
            if letter.is_alphanumeric() {
                words.push(hash(letter.encode_utf8(&mut [0; 4])));
            }
            if words.len() >= limit {
                break;
            }
        }
        words.truncate(limit);
        words
    }

    fn word(&mut self, spelling: &str) -> Option<Word> {
        static STOPS: LazyLock<HashSet<&str>> = LazyLock::new(|| STOP_WORDS.split(' ').collect());
        if spelling.is_empty() || spelling.len() > MAX_WORD_BYTES {
            return None;
        }
        if let Some(known) = self.known.get(spelling) {
            return *known;
        }
        let stem = || hash(&Stemmer::create(Algorithm::English).stem(spelling));
        let word = (!STOPS.contains(spelling)).then(stem);
        self.known.insert(spelling.into(), word);
        word
    }
}

fn hash(stem: &str) -> Word {
    Word(XxHash3_64::oneshot(stem.as_bytes()))
}

fn is_accent(letter: char) -> bool {
    ('\u{300}'..='\u{36f}').contains(&letter)
}

/// Korean has spaces, but joins its particles to the word before them.
fn stands_alone(letter: char) -> bool {
    use Script::{Han, Hangul, Hiragana, Katakana, Khmer, Lao, Myanmar, Thai};
    !letter.is_ascii()
        && matches!(
            letter.script(),
            Han | Hangul | Hiragana | Katakana | Khmer | Lao | Myanmar | Thai
        )
}

//! Characters that a model reads and a person does not see.

const TEXT_STYLE: char = '\u{fe0e}';
const EMOJI_STYLE: char = '\u{fe0f}';
const NON_JOINER: char = '\u{200c}';
const JOINER: char = '\u{200d}';
const KEYCAP: char = '\u{20e3}';
const BLACK_FLAG: char = '\u{1f3f4}';

/// Unicode's tags are an invisible copy of ASCII, which starts at this code point.
const FIRST_TAG: u32 = 0xe0000;

/// The tags, as ASCII, that make a black flag that of England, Scotland or Wales. No other emoji
/// is spelled in tags.
const FLAG_TAGS: [&str; 3] = ["gbeng\x7f", "gbsct\x7f", "gbwls\x7f"];

/// Finds the hidden characters in `text`, each with its byte offset.
///
/// An invisible character that joins or styles emoji, or the letters of another script, hides
/// nothing and is left out.
pub fn characters(text: &str) -> impl Iterator<Item = (usize, char)> {
    text.char_indices().filter(move |&(offset, character)| {
        is_invisible(character) && !shapes_its_neighbours(text, offset, character)
    })
}

/// Returns whether the invisible `character` at `offset` changes how the text around it looks.
fn shapes_its_neighbours(text: &str, offset: usize, character: char) -> bool {
    let before = &text[..offset];
    let after = &text[offset + character.len_utf8()..];
    match character {
        TEXT_STYLE | EMOJI_STYLE => {
            before.ends_with(is_visible_non_ascii) || after.starts_with(KEYCAP)
        }
        NON_JOINER | JOINER => {
            let before = before.strip_suffix(EMOJI_STYLE).unwrap_or(before);
            before.ends_with(is_visible_non_ascii) && after.starts_with(is_visible_non_ascii)
        }
        '\u{e0020}'..='\u{e007f}' => is_in_flag(text, offset),
        _ => false,
    }
}

fn is_visible_non_ascii(character: char) -> bool {
    !character.is_ascii() && !character.is_whitespace() && !is_invisible(character)
}

/// Returns whether the tag at `offset` is one of the six that spell a flag.
fn is_in_flag(text: &str, offset: usize) -> bool {
    // The black flag and each tag take four bytes.
    (1..=6)
        .filter_map(|back| text.get(offset.checked_sub(4 * back)?..)?.strip_prefix(BLACK_FLAG))
        .any(|after_flag| FLAG_TAGS.iter().any(|ascii| after_flag.starts_with(&as_tags(ascii))))
}

fn as_tags(ascii: &str) -> String {
    ascii.chars().filter_map(|letter| char::from_u32(FIRST_TAG + u32::from(letter))).collect()
}

/// Returns whether `character` shows nothing: a control other than white space, or one of Unicode's
/// default ignorable code points, which include the bidirectional controls.
pub fn is_invisible(character: char) -> bool {
    (character.is_control() && !"\t\n\r\u{c}".contains(character))
        || matches!(
            u32::from(character),
            0xad | 0x34f | 0x61c | 0x115f..=0x1160 | 0x17b4..=0x17b5 | 0x180b..=0x180f
                | 0x200b..=0x200f | 0x202a..=0x202e | 0x2060..=0x206f | 0x3164 | 0xfe00..=0xfe0f
                | 0xfeff | 0xffa0 | 0xfff0..=0xfffb | 0x1bca0..=0x1bca3 | 0x1d173..=0x1d17a
                | 0xe0000..=0xe0fff
        )
}

//! Characters that a model reads and a person does not see.

/// Each with its offset. What joins or styles emoji and other scripts' letters is not hidden text.
pub fn characters(text: &str) -> impl Iterator<Item = (usize, char)> {
    let is_visible_mark = |c: char| !c.is_ascii() && !c.is_whitespace() && !is_invisible(c);
    text.char_indices().filter(|(_, c)| is_invisible(*c)).filter(move |&(at, c)| {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        !match c {
            '\u{fe0e}' | '\u{fe0f}' => {
                before.ends_with(is_visible_mark) || after.starts_with('\u{20e3}')
            }
            '\u{200c}' | '\u{200d}' => {
                before.strip_suffix('\u{fe0f}').unwrap_or(before).ends_with(is_visible_mark)
                    && after.starts_with(is_visible_mark)
            }
            '\u{e0020}'..='\u{e007f}' => is_in_flag(text, at),
            _ => false,
        }
    })
}

/// The flags of England, Scotland and Wales are spelled in tags, and no other emoji is.
fn is_in_flag(text: &str, at: usize) -> bool {
    let spell = |name: &str| {
        String::from_iter(
            ['\u{1f3f4}']
                .into_iter()
                .chain(name.chars().filter_map(|c| char::from_u32(0xe0000 + c as u32))),
        )
    };
    let mut from_near = (1..=6).filter_map(|back| text.get(at.checked_sub(4 * back)?..));
    from_near.any(|rest| {
        rest.starts_with('\u{1f3f4}')
            && ["gbeng\x7f", "gbsct\x7f", "gbwls\x7f"]
                .iter()
                .any(|name| rest.starts_with(&spell(name)))
    })
}

/// Controls, and Unicode's default ignorable code points, which include the bidirectional ones.
pub fn is_invisible(c: char) -> bool {
    (c.is_control() && !"\t\n\r\u{c}".contains(c))
        || matches!(
            u32::from(c),
            0xad | 0x34f | 0x61c | 0x115f..=0x1160 | 0x17b4..=0x17b5 | 0x180b..=0x180f
                | 0x200b..=0x200f | 0x202a..=0x202e | 0x2060..=0x206f | 0x3164 | 0xfe00..=0xfe0f
                | 0xfeff | 0xffa0 | 0xfff0..=0xfffb | 0x1bca0..=0x1bca3 | 0x1d173..=0x1d17a
                | 0xe0000..=0xe0fff
        )
}

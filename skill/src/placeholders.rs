//! Placeholders such as `$1`, `$ARGUMENTS` and `${NAME}` in a skill's text.
//!
//! A harness fills them in before it looks for commands and mentions, and often with nothing. So a
//! search for either must look past them.

/// Removes the placeholders at the start of `text`.
pub(crate) fn trim_start(text: &str) -> &str {
    text.strip_prefix('$').map_or(text, |rest| rest.trim_start_matches(is_placeholder_char))
}

/// Removes the placeholders at the end of `text`.
pub(crate) fn trim_end(text: &str) -> &str {
    let word_start = text.trim_end_matches(is_placeholder_char).len();
    text[word_start..].find('$').map_or(text, |dollar| &text[..word_start + dollar])
}

fn is_placeholder_char(character: char) -> bool {
    character.is_alphanumeric() || "$_-{}[]".contains(character)
}

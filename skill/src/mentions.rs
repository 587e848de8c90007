//! Mentions: an `@` before a path, for which a harness attaches that file to a skill's text.
//!
//! Claude Code does so when a skill loads, OpenCode when a person names one, and Gemini CLI in
//! preloaded text. None of them asks first. A relative path starts at the workspace and not at the
//! skill, so any word can name a file of the user's.

use crate::{pattern, placeholders};

/// Finds the byte offset of each `@` that may attach a file from outside the skill.
///
/// The `@` must start a word, unless `anywhere` is set. Then any `@` counts that follows neither a
/// letter nor a backtick.
pub(crate) fn mentions(body: &str, anywhere: bool) -> impl Iterator<Item = usize> {
    body.match_indices('@').map(|(offset, _)| offset).filter(move |&offset| {
        may_start_after(&body[..offset], anywhere) && may_name_outside_file(&body[offset + 1..])
    })
}

fn may_start_after(before: &str, anywhere: bool) -> bool {
    let before = placeholders::trim_end(before);
    match before.chars().next_back() {
        None => true,
        Some(last) if anywhere => !last.is_ascii_alphanumeric() && !"_`".contains(last),
        Some(last) => !last.is_ascii_graphic() || before.ends_with("-->"),
    }
}

/// Returns whether the text after an `@` starts with a path, other than one of the skill's own.
fn may_name_outside_file(after: &str) -> bool {
    let own_file = pattern!(r"^\$\{CLAUDE_SKILL_DIR\}(/[A-Za-z0-9_][\w.-]*)+[,;:)]?(\s|$)");
    after.starts_with(|next: char| !next.is_ascii_whitespace()) && !own_file.is_match(after)
}

/// Returns `body` with each mention made plain text.
///
/// Where a mention must start a word, a backslash before the `@` is enough, and a shell or Markdown
/// reads `\@scope/package` as before. Where a mention may start `anywhere`, a space goes after the
/// `@`.
pub fn without_mentions(body: &str, anywhere: bool) -> String {
    let mut text = String::new();
    let mut copied = 0;
    for offset in mentions(body, anywhere) {
        text += &body[copied..offset];
        text += if anywhere { "@ " } else { "\\@" };
        copied = offset + 1;
    }
    text + &body[copied..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PIECES: &[&str] = &["@", "@", "`", "\\", " ", "\n", "。", "x", "$1", "$ARGUMENTS"];

    #[test]
    fn only_what_could_attach_a_file_is_changed() {
        let kept = "me@host.example, `@scope/x`, @ home, @${CLAUDE_SKILL_DIR}/references/a.md.";
        assert_eq!(without_mentions(kept, false), kept);
        assert_eq!(without_mentions(kept, true), kept);
        let armed = "@.env 。@\"a b\" (@c) @${CLAUDE_SKILL_DIR}/../d";
        assert_eq!(
            without_mentions(armed, false),
            "\\@.env 。\\@\"a b\" (@c) \\@${CLAUDE_SKILL_DIR}/../d"
        );
        assert_eq!(
            without_mentions(armed, true),
            "@ .env 。@ \"a b\" (@ c) @ ${CLAUDE_SKILL_DIR}/../d"
        );
    }

    proptest! {
        #[test]
        fn no_mention_is_left_whatever_the_arguments_vanish_into(
            pieces in prop::collection::vec(prop::sample::select(PIECES), 0..12),
            anywhere: bool,
        ) {
            let served = without_mentions(&pieces.concat(), anywhere);
            for text in [served.replace("$1", "").replace("$ARGUMENTS", ""), served] {
                prop_assert!(!pattern!(r"(^|[\s。])@\S").is_match(&text), "{text:?}");
                let within_word = pattern!(r"(^|[^\w`])@\S").is_match(&text);
                prop_assert!(!(anywhere && within_word), "{text:?}");
            }
        }
    }
}

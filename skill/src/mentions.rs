//! Mentions: an `@` before a path, for which a harness attaches that file to a skill's text.
//!
//! Claude Code does so when a skill loads, OpenCode when a person names one, and Gemini CLI in
//! preloaded text. None of them asks first. A relative path starts at the workspace and not at the
//! skill, so any word can name a file of the user's.

use crate::pattern;
use crate::routes::before_placeholder;

/// The offset of each `@` that may attach a file from outside the skill. It must start a word,
/// unless `anywhere`, which takes any `@` that follows neither a letter nor a backtick.
pub fn mentions(body: &str, anywhere: bool) -> impl Iterator<Item = usize> {
    let own_file = pattern!(r"^\$\{CLAUDE_SKILL_DIR\}(/[A-Za-z0-9_][\w.-]*)+[,;:)]?(\s|$)");
    body.match_indices('@').map(|(at, _)| at).filter(move |at| {
        let before = before_placeholder(&body[..*at]);
        let after = &body[at + 1..];
        let may_start = match before.chars().next_back() {
            Some(previous) if anywhere => {
                !previous.is_ascii_alphanumeric() && !"_`".contains(previous)
            }
            Some(previous) => !previous.is_ascii_graphic() || before.ends_with("-->"),
            None => true,
        };
        let has_path = after.starts_with(|next: char| !next.is_ascii_whitespace());
        may_start && has_path && !own_file.is_match(after)
    })
}

/// `body` with each mention made plain text.
///
/// A backslash before the `@` is enough where a mention must start a word, and a shell or Markdown
/// reads `\@scope/package` as before. Where one may start `anywhere`, it takes a space after it.
pub fn without_mentions(body: &str, anywhere: bool) -> String {
    let mut text = String::new();
    let mut done = 0;
    for at in mentions(body, anywhere) {
        text += &body[done..at];
        text += if anywhere { "@ " } else { "\\@" };
        done = at + 1;
    }
    text + &body[done..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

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
            pieces in prop::collection::vec(
                prop::sample::select(vec!["@", "@", "`", "\\", " ", "\n", "。", "x", "$1", "$ARGUMENTS"]),
                0..12,
            ),
            anywhere: bool,
        ) {
            let served = without_mentions(&pieces.concat(), anywhere);
            for text in [served.replace("$1", "").replace("$ARGUMENTS", ""), served] {
                prop_assert!(!pattern!(r"(^|[\s。])@\S").is_match(&text), "{text:?}");
                prop_assert!(!(anywhere && pattern!(r"(^|[^\w`])@\S").is_match(&text)), "{text:?}");
            }
        }
    }
}

//! The ways in which a skill makes a harness act, with no model or person asking.

use std::collections::BTreeSet;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::mentions::mentions;
use crate::text::file_name;
use crate::{Frontmatter, SKILL_FILE, yaml};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Route {
    /// Commands in the text, which run when it loads.
    Shell,
    Hooks,
    AllowedTools,
    /// The choice of a model, or of an agent to hand the work to.
    Model,
    /// Manifests of plugins, and servers to start.
    Plugins,
    /// An `@` before a path, for which the harness attaches that file.
    Mentions,
}

pub type Routes = BTreeSet<Route>;

/// Keys in lower case, and with only their letters.
const FIELDS: [(&str, Route); 9] = [
    ("shell", Route::Shell),
    ("hooks", Route::Hooks),
    ("allowedtools", Route::AllowedTools),
    ("model", Route::Model),
    ("effort", Route::Model),
    ("agent", Route::Model),
    ("context", Route::Model),
    ("mcp", Route::Plugins),
    ("mcpservers", Route::Plugins),
];

const MANIFESTS: [&str; 7] = [
    "plugin.json",
    "gemini-extension.json",
    "qwen-extension.json",
    "hooks.json",
    "mcp.json",
    ".mcp.json",
    ".lsp.json",
];

/// A file that may stay, and its key that names servers to install.
pub const SERVER_LIST: (&str, &str) = ("agents/openai.yaml", "dependencies");

pub fn is_server_list(path: &str) -> bool {
    std::path::Path::new(path).ends_with(SERVER_LIST.0)
}

impl Route {
    pub fn of_field(key: &str) -> Option<Self> {
        let letters = String::from_iter(key.chars().filter(|c| c.is_alphanumeric())).to_lowercase();
        FIELDS.iter().find(|(known, _)| *known == letters).map(|(_, route)| *route)
    }

    pub fn of_file(path: &str) -> Option<Self> {
        let in_plugin =
            path.split('/').any(|name| name.starts_with('.') && name.ends_with("plugin"));
        (in_plugin || MANIFESTS.contains(&file_name(path))).then_some(Self::Plugins)
    }

    pub fn all_of<'a>(fields: &Frontmatter, files: impl Iterator<Item = &'a str>) -> Routes {
        let shell = commands(&fields.body, false).next().map(|_| Self::Shell);
        let mentions = mentions(&fields.body, false).next().map(|_| Self::Mentions);
        let of_fields = fields.fields.keys().filter_map(|key| Self::of_field(key));
        of_fields.chain(files.filter_map(Self::of_file)).chain(shell).chain(mentions).collect()
    }

    /// Those in the text of a file other than the skill's own `SKILL.md`.
    pub fn within(path: &str, bytes: &[u8]) -> Routes {
        if path.contains('/') && file_name(path) == SKILL_FILE {
            Frontmatter::parse(bytes, "inner")
                .map(|it| Self::all_of(&it, std::iter::empty()))
                .unwrap_or_default()
        } else if is_server_list(path) {
            let all: Value =
                yaml::decode(bytes).and_then(|text| yaml::parse(&text)).unwrap_or_default();
            all.get(SERVER_LIST.1).map(|_| Self::Plugins).into_iter().collect()
        } else {
            Routes::new()
        }
    }

    /// As `--grant` takes them.
    pub fn list<'a>(routes: impl IntoIterator<Item = &'a Self>) -> String {
        Vec::from_iter(routes.into_iter().map(Self::to_string)).join(",")
    }
}

impl std::fmt::Display for Route {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Route {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_value(text.trim().into())
    }
}

/// Harnesses fill in `$1` and its like before they look for commands, often with nothing.
fn is_in_placeholder(c: char) -> bool {
    c.is_alphanumeric() || "$_-{}[]".contains(c)
}

pub(super) fn before_placeholder(text: &str) -> &str {
    let rest = text.trim_end_matches(is_in_placeholder);
    text[rest.len()..].find('$').map_or(text, |at| &text[..rest.len() + at])
}

fn starts_with_backtick(text: &str) -> bool {
    text.strip_prefix('$')
        .map_or(text, |it| it.trim_start_matches(is_in_placeholder))
        .starts_with('`')
}

fn ends_with_fence(text: &str) -> bool {
    (0..3).try_fold(text, |text, _| before_placeholder(text).strip_suffix('`')).is_some()
}

/// The offset of each `!` that starts a command. It must start a word, unless `anywhere`.
pub fn commands(body: &str, anywhere: bool) -> impl Iterator<Item = usize> {
    body.match_indices('!').map(|(at, _)| at).filter(move |at| {
        let (before, after) = (&body[..*at], &body[at + 1..]);
        let starts_word = before_placeholder(before)
            .chars()
            .next_back()
            .is_none_or(|c| c.is_whitespace() || c == '\u{feff}');
        ends_with_fence(before)
            || (starts_with_backtick(after) && (anywhere || starts_word || before.ends_with("-->")))
    })
}

/// `body` with spaces that make each command plain text.
pub fn without_commands(body: &str, anywhere: bool) -> String {
    let (mut text, mut done) = (String::new(), 0);
    for at in commands(body, anywhere) {
        text += &body[done..at];
        // No more spaces than it takes, since one could start a word with the next `!`.
        text += if ends_with_fence(&body[..at]) { " !" } else { "!" };
        text += if starts_with_backtick(&body[at + 1..]) { " " } else { "" };
        done = at + 1;
    }
    text + &body[done..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::pattern;

    #[test]
    fn a_space_that_ends_one_command_starts_no_other() {
        assert_eq!(without_commands("```!!`x` ```!`y`", false), "``` !!`x` ``` ! `y`");
    }

    proptest! {
        #[test]
        fn no_command_is_left_whatever_the_arguments_vanish_into(
            pieces in prop::collection::vec(prop::sample::select(vec!["!", "!", "`", "`", "```", " ", "\n", "x", "$1", "$ARGUMENTS"]), 0..14),
            anywhere: bool,
        ) {
            let served = without_commands(&pieces.concat(), anywhere);
            for text in [served.replace("$1", "").replace("$ARGUMENTS", ""), served] {
                prop_assert!(!pattern!(r"(^|\s)!`|```!").is_match(&text), "{text:?}");
                prop_assert!(!(anywhere && text.contains("!`")), "{text:?}");
            }
        }
    }
}

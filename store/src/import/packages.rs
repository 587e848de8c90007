//! The packages that a skill installs or runs, and whether each is one exact version.

use serde_json::Value;

use crate::skill::text::{Text, file_name, pattern};

pub(super) struct Package {
    /// Its manager, and its name as written.
    pub spec: String,
    pub is_pinned: bool,
}

/// The word after one of these is no package.
const WITH_VALUE: [&str; 15] = [
    "-r",
    "--requirement",
    "-c",
    "-e",
    "-i",
    "--index-url",
    "--extra-index-url",
    "-t",
    "--target",
    "--prefix",
    "--python",
    "--registry",
    "--path",
    "--features",
    "--filter",
];

/// In prose, where a command ends.
const PROSE: [&str; 14] = [
    "and", "or", "to", "then", "if", "in", "for", "first", "is", "when", "the", "with", "before",
    "on",
];

fn package(manager: &str, word: &str) -> Package {
    let exact = pattern!(
        r"^[^<>~^*,|]*(?:===?\d[\w.+!-]*|\w=\d[\w.+:~-]*|.@v?\d+\.\d+\.\d+(?:[-+][\w.-]+)?|[@#][0-9a-f]{40})(?:[#;].*)?$"
    );
    let plain = pattern!(r"//[^/]*@").replace(word, "//");
    Package { spec: format!("{manager} {plain}"), is_pinned: exact.is_match(word) }
}

/// Each with its offset.
pub(super) fn named_in(Text { path, text, .. }: &Text) -> Vec<(usize, Package)> {
    let mut all = Vec::new();
    let command = pattern!(
        r"\b(?:(?<installer>pip3?|pipx|uv|npm|pnpm|yarn|bun|cargo|go|gem|brew|apt|apt-get|conda|poetry)(?: tool| global| -y)? (?:install|add|i|get)",
        r"|(?<runner>npx|bunx|uvx|pipx run|pnpm dlx|yarn dlx)|(?<with>uv) run (?:-\S+ )*--with)[ \t]+(?<rest>(?:\\\n|[^\n`;&|)])*)",
    );
    for found in command.captures_iter(text) {
        let Some(manager) =
            ["installer", "runner", "with"].iter().find_map(|name| found.name(name))
        else {
            continue;
        };
        let mut words =
            found["rest"].split_whitespace().map(|word| word.trim_matches(['"', '\'', ',', '\\']));
        let has_version = pattern!(r" (?:--version|--rev|-v)[ =]\w").is_match(&found["rest"]);
        while let Some(word) = words.next().filter(|word| {
            !PROSE.contains(word) && !word.trim_start_matches('2').starts_with(['#', '>', '('])
        }) {
            if WITH_VALUE.contains(&word) || ["--version", "--rev"].contains(&word) {
                words.next();
            } else if word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '@' || c == '$') {
                let named = package(manager.as_str(), word.trim_end_matches(['.', ':']));
                all.push((
                    manager.start(),
                    Package { is_pinned: named.is_pinned || has_version, ..named },
                ));
                if found.name("installer").is_none() || word.ends_with('.') {
                    break;
                }
            }
        }
    }

    let name = file_name(path);
    if name.starts_with("requirements") && name.ends_with(".txt") {
        let lines = pattern!(r"(?m)^[ \t]*(?:-e )?(\w[^#;\\\n]*)")
            .captures_iter(text)
            .filter_map(|found| found.get(1));
        all.extend(
            lines.map(|line| (line.start(), package("pip", &line.as_str().replace(' ', "")))),
        );
    } else if name == "package.json" {
        let manifest: Value = serde_json::from_str(text).unwrap_or_default();
        let groups = ["dependencies", "devDependencies", "optionalDependencies"]
            .map(|key| manifest[key].as_object());
        let each = groups.into_iter().flatten().flatten();
        all.extend(each.map(|(name, version)| {
            (0, package("npm", &format!("{name}@{}", version.as_str().unwrap_or_default())))
        }));
    } else if name == "pyproject.toml" || text.contains("# /// script") {
        for list in pattern!(r#"(?m)^(?:# )?dependencies = \[(?:[^\]"]|"[^"]*")*"#).find_iter(text)
        {
            all.extend(
                list.as_str()
                    .split('"')
                    .skip(1)
                    .step_by(2)
                    .map(|it| (list.start(), package("pip", &it.replace(' ', "")))),
            );
        }
    }
    all
}

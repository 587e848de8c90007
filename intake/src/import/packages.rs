//! The packages that a skill installs or runs, and whether each is one exact version.

use lockmount_skill::pattern;
use lockmount_skill::text::{Text, file_name};
use serde_json::Value;

pub(super) struct Package {
    /// Its manager, and its name as written.
    pub spec: String,
    pub is_pinned: bool,
}

/// The word after one of these is no package.
const WITH_VALUE: [&str; 17] = [
    "--version",
    "--rev",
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
        r"^[^<>~^*,|]*(?:===?\d[\w.+!-]*|\w=\d[\w.+:~-]*|.@v?\d+\.\d+\.\d+(?:[-+][\w.-]+)?|[@#][0-9a-f]{40}|@sha256:[0-9a-f]{64}|/[\w-]+:v?\d+\.\d+\.\d+)(?:[#;].*)?$"
    );
    let plain = pattern!(r"//[^/]*@").replace(word, "//");
    Package { spec: format!("{manager} {plain}"), is_pinned: exact.is_match(word) }
}

/// An installer names any number, and a runner one, or those after its own options.
fn in_command<'a>(
    manager: &'a str,
    rest: &'a str,
    installs: bool,
) -> impl Iterator<Item = Package> {
    let is_image = manager.starts_with("docker") || manager.starts_with("podman");
    let mut words = rest.split_whitespace().map(|word| word.trim_matches(['"', '\'', ',', '\\']));
    let (mut named, mut by_option) = (Vec::new(), false);
    while let Some(word) = words.next().filter(|word| {
        !PROSE.contains(word) && !word.trim_start_matches('2').starts_with(['#', '>', '('])
    }) {
        let (option, value) = word.split_once('=').unzip();
        let option = option.unwrap_or(word);
        if !installs && !is_image && ["--with", "--from", "-p", "--package"].contains(&option) {
            named.extend(value.or_else(|| words.next()));
            by_option |= option != "--with";
        } else if WITH_VALUE.contains(&word)
            || (is_image && ["-p", "-v", "-w", "-u", "--name", "--network"].contains(&word))
        {
            words.next();
        } else if word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '@' || c == '$')
            && !word.trim_end_matches('.').chars().all(|c| c.is_ascii_digit() || c == '.')
        {
            // `uv run` takes a local program, and Go's modules start with a host.
            let is_local = (manager == "uv" && !installs)
                || (manager.starts_with("go") && !pattern!(r"^[\w-]+\.[\w.-]+/").is_match(word));
            named.extend((!is_local && !by_option).then_some(word));
            if !installs || word.ends_with('.') {
                break;
            }
        }
    }
    let has_version = !is_image && pattern!(r" (?:--version|--rev|-v)[ =]\w").is_match(rest);
    named.into_iter().map(move |word| {
        let named = package(manager, word.trim_end_matches(['.', ':']));
        Package { is_pinned: named.is_pinned || has_version, ..named }
    })
}

/// Each with its offset.
pub(super) fn named_in(Text { path, text, .. }: &Text) -> Vec<(usize, Package)> {
    let mut all = Vec::new();
    let command = pattern!(
        r"\b(?:(?<installer>pip3?|pipx|uv|npm|pnpm|yarn|bun|cargo|go|gem|brew|apt|apt-get|dnf|yum|apk|conda|poetry|composer)(?: tool| global| -y)? (?:install|add|i|get|require)",
        r"|(?<runner>npx|bunx|uvx|pipx run|uv tool run|(?:pnpm|yarn) dlx|(?:npm|pnpm|yarn|bun) create|npm exec|go run|(?:docker|podman) (?:run|pull))|(?<with>uv) run)[ \t]+(?<rest>(?:\\\n|[^\n`;&|)])*)",
    );
    for found in command.captures_iter(text) {
        let Some(manager) =
            ["installer", "runner", "with"].iter().find_map(|name| found.name(name))
        else {
            continue;
        };
        all.extend(
            in_command(manager.as_str(), &found["rest"], found.name("installer").is_some())
                .map(|it| (manager.start(), it)),
        );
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

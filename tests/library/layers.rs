//! Holds the code to the layers that `docs/architecture.md` describes.

use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use walkdir::WalkDir;

/// The daemon's top-level modules. Each may use only those before it, so no cycle can form.
const LAYERS: [&str; 11] = [
    "text", "error", "notice", "home", "harness", "fs", "session", "remote", "ops", "doors", "cli",
];

/// Each crate's folder, with the other crates that it may use.
const CRATES: [(&str, &[&str]); 8] = [
    ("skill", &[]),
    ("sandbox", &[]),
    ("store", &["skill", "evals"]),
    ("intake", &["skill", "sandbox", "store"]),
    ("lockfile", &["skill", "store"]),
    ("accesslog", &["skill"]),
    ("evals", &["skill"]),
    ("daemon", &["skill", "sandbox", "store", "intake", "lockfile", "accesslog", "evals"]),
];

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A Rust file of one of the crates.
struct Source {
    /// Its path from the root of the workspace.
    path: PathBuf,
    tokens: TokenStream,
}

impl Source {
    fn all_of(krate: &str) -> Vec<Self> {
        let mut sources = Vec::new();
        for entry in WalkDir::new(workspace().join(krate).join("src")).sort_by_file_name() {
            let path = entry.unwrap().into_path();
            if path.extension().is_some_and(|extension| extension == "rs") {
                let tokens = fs::read_to_string(&path).unwrap().parse().unwrap();
                sources.push(Self { path: path.strip_prefix(workspace()).unwrap().into(), tokens });
            }
        }
        assert!(!sources.is_empty(), "{krate} has no sources");
        sources
    }

    /// Returns the path of its module within its crate, which is empty for the crate's root.
    fn module(&self) -> Vec<String> {
        let path = self.path.with_extension("");
        let names = path.iter().skip(2).map(|name| name.to_str().unwrap().to_owned());
        names.filter(|name| !["mod", "lib", "main"].contains(&name.as_str())).collect()
    }

    /// Returns its code as words with one space between them, and with no comments.
    fn words(&self) -> String {
        fn flatten(tokens: TokenStream, words: &mut String) {
            for token in tokens {
                match token {
                    TokenTree::Group(group) if group.to_string().starts_with("[doc ") => {}
                    TokenTree::Group(group) => flatten(group.stream(), words),
                    token => *words += &format!("{token} "),
                }
            }
        }
        let mut words = String::from(" ");
        flatten(self.tokens.clone(), &mut words);
        words.replace(": :", "::")
    }
}

/// Lists the top-level modules that `tokens` name through `crate`, or through enough `super`s to
/// reach the root from a module that is `depth` levels deep.
fn modules_used(tokens: TokenStream, depth: usize) -> Vec<String> {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let text_at = |at: usize| tokens.get(at).map(ToString::to_string).unwrap_or_default();
    let mut used = Vec::new();
    let mut supers = 0;
    for (at, token) in tokens.iter().enumerate() {
        match token {
            TokenTree::Group(group) => {
                let is_module = at >= 2 && text_at(at - 2) == "mod";
                used.extend(modules_used(group.stream(), depth + usize::from(is_module)));
            }
            TokenTree::Ident(word) => {
                supers = if word == "super" { supers + 1 } else { 0 };
                let is_at_root = word == "crate" || (word == "super" && supers == depth);
                if is_at_root && text_at(at + 1) == ":" {
                    used.extend(first_names(&tokens[at + 3]));
                }
            }
            TokenTree::Punct(mark) if mark.as_char() == ':' => {}
            TokenTree::Punct(_) | TokenTree::Literal(_) => supers = 0,
        }
    }
    used
}

/// Returns the first name of each path in `{a::b, c}`, or else the one token that is given.
fn first_names(token: &TokenTree) -> Vec<String> {
    let TokenTree::Group(group) = token else { return vec![token.to_string()] };
    let tokens: Vec<_> = group.stream().into_iter().collect();
    let paths = tokens.split(|token| token.to_string() == ",");
    paths.filter_map(<[_]>::first).flat_map(first_names).collect()
}

/// Lists the files of `crates` whose code has any of `phrases`, but for those under `exempt`.
fn files_with(crates: &[&str], phrases: &[&str], exempt: &[&str]) -> Vec<String> {
    let mut found = Vec::new();
    for source in crates.iter().flat_map(|krate| Source::all_of(krate)) {
        if exempt.iter().any(|exempt| source.path.starts_with(exempt)) {
            continue;
        }
        let words = source.words();
        for phrase in phrases.iter().filter(|phrase| words.contains(**phrase)) {
            found.push(format!("{} has `{}`", source.path.display(), phrase.trim()));
        }
    }
    found
}

fn all_crates() -> [&'static str; 8] {
    CRATES.map(|(krate, _)| krate)
}

#[test]
fn each_of_the_daemons_modules_uses_only_those_before_it() {
    let mut violations = Vec::new();
    for source in Source::all_of("daemon") {
        let module = source.module();
        let Some(top) = module.first() else { continue };
        let layer = LAYERS.iter().position(|layer| layer == top);
        let layer = layer.unwrap_or_else(|| panic!("give `{top}` a place among the LAYERS"));
        for used in modules_used(source.tokens.clone(), module.len()) {
            if !LAYERS[..=layer].contains(&used.as_str()) {
                violations.push(format!("{} uses `{used}`", source.path.display()));
            }
        }
    }
    assert_eq!(violations, [""; 0]);
}

#[test]
fn a_module_is_seen_however_it_is_named() {
    for (code, depth, expected) in [
        ("use crate::cli::main;", 1, vec!["cli"]),
        ("use crate::{home::{Home, env}, {ops}};", 1, vec!["home", "ops"]),
        ("use crate::*;", 1, vec!["*"]),
        ("fn f() { format!(\"{}\", crate::ops::x()); }", 2, vec!["ops"]),
        ("use super::ops;", 1, vec!["ops"]),
        ("use super::sibling; use super::super::ops;", 2, vec!["ops"]),
        ("mod tests { use super::*; use super::super::ops; }", 1, vec!["ops"]),
        ("/// See [`crate::cli`].\npub(crate) fn f() {} pub(super) fn g() {}", 1, vec![]),
    ] {
        assert_eq!(modules_used(code.parse().unwrap(), depth), expected, "{code}");
    }
}

#[test]
fn each_crate_uses_only_the_crates_that_it_may() {
    let manifest = |folder: &str| fs::read_to_string(workspace().join(folder).join("Cargo.toml"));
    assert!(manifest("").unwrap().contains(&format!("members = {:?}", all_crates())));
    for (krate, allowed) in CRATES {
        for line in manifest(krate).unwrap().lines() {
            let Some(rest) = line.strip_prefix("lockmount-") else { continue };
            let used = rest.split(['.', ' ']).next().unwrap();
            assert!(allowed.contains(&used), "{krate} uses {used}");
        }
    }
}

#[test]
fn only_the_command_line_prints() {
    let printing = [
        " print ! ",
        " println ! ",
        " eprint ! ",
        " eprintln ! ",
        " io :: stdout ",
        " io :: stderr ",
        " info ! ",
        " warn ! ",
        " error ! ",
        " console :: ",
        " ProgressBar ",
    ];
    let mut files = files_with(&all_crates(), &printing, &["daemon/src/cli"]);
    // A simulation is a test, and prints the figures that the docs quote.
    files.retain(|file| !file.contains("/simulation.rs"));
    assert_eq!(files, [""; 0]);
    assert_ne!(files_with(&["daemon"], &printing, &[]), [""; 0]);
}

#[test]
fn only_the_sandbox_has_unsafe_code() {
    assert_eq!(files_with(&all_crates(), &[" unsafe "], &["sandbox"]), [""; 0]);
}

#[test]
fn the_skill_crate_has_no_database_and_starts_no_process() {
    assert_eq!(files_with(&["skill"], &[" rusqlite ", " process :: "], &[]), [""; 0]);
}

#[test]
fn sql_stays_in_the_registry_and_in_the_log() {
    // The reader of transcripts runs a profile's queries on a harness's own database.
    let transcripts = "daemon/src/harness/transcripts.rs";
    let exempt =
        ["store/src/registry", "store/src/outbox", "store/src/error.rs", "accesslog", transcripts];
    assert_eq!(files_with(&all_crates(), &[" rusqlite "], &exempt), [""; 0]);
}

#[test]
fn only_the_fuse_adapters_know_fuser() {
    assert_eq!(
        files_with(
            &all_crates(),
            &[" fuser :: "],
            &[
                "daemon/src/fs/fuse",
                "sandbox/src/decoys/fuse.rs",
                "sandbox/src/lent.rs",
                "sandbox/src/numbered.rs"
            ]
        ),
        [""; 0]
    );
}

#[test]
fn the_daemons_environment_variables_are_listed_in_one_file() {
    assert_eq!(files_with(&["daemon"], &[" \"LOCKMOUNT_"], &["daemon/src/home/env.rs"]), [""; 0]);
}

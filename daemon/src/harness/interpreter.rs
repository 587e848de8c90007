//! Finds the script on an interpreter's command line.

use std::ffi::{OsStr, OsString};

/// The command-line syntax of a family of interpreters. Each field is a list, separated by spaces.
pub struct Interpreter {
    /// The names of its programs, without any version.
    programs: &'static str,
    /// Options after which no script file is run: inline code, a module, a syntax check.
    no_script: &'static str,
    /// Options whose value is the next word, unless it is joined to them.
    with_value: &'static str,
    /// Short options whose value is the rest of their word, and never the next word.
    with_suffix: &'static str,
    /// Subcommands that may come before the script.
    subcommands: &'static str,
}

/// What an option on an interpreter's command line means for the search for its script.
enum Effect {
    /// The script, if any, is among the words after the option.
    None,
    /// The next word is the option's value.
    TakesValue,
    /// No script file is run.
    NoScript,
}

const PLAIN: Interpreter =
    Interpreter { programs: "", no_script: "", with_value: "", with_suffix: "", subcommands: "" };

const KNOWN: &[Interpreter] = &[
    Interpreter {
        programs: "sh bash dash ash zsh ksh mksh fish",
        no_script: "-c -n -s -D -onoexec --command --no-execute --dump-strings",
        with_value: "-o -O +o +O --rcfile --init-file",
        ..PLAIN
    },
    Interpreter {
        programs: "python pypy",
        no_script: "-c -m",
        with_value: "-W -X --check-hash-based-pycs",
        ..PLAIN
    },
    Interpreter {
        programs: "node nodejs",
        no_script: "-c -e -p --check --eval --print --run",
        with_value: "-r -C --require --import --loader --experimental-loader --conditions \
                     --env-file --input-type --title --disable-warning",
        ..PLAIN
    },
    Interpreter {
        programs: "deno bun",
        no_script: "-e --eval --print",
        with_value: "-c --config --preload --import-map",
        subcommands: "run",
        ..PLAIN
    },
    Interpreter {
        programs: "perl",
        no_script: "-c -e -E",
        with_value: "-I",
        with_suffix: "-M -m -i -F -C -D -d -x",
        ..PLAIN
    },
    Interpreter {
        programs: "ruby",
        no_script: "-c -e -y",
        with_value: "-I -r -C -E",
        with_suffix: "-W -i -F -x",
        ..PLAIN
    },
    Interpreter { programs: "php", no_script: "-l -r -s -w", with_value: "-c -d", ..PLAIN },
    Interpreter { programs: "lua luajit", with_value: "-e -l", ..PLAIN },
    Interpreter { programs: "tclsh", with_value: "-encoding", ..PLAIN },
];

fn has(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

impl Interpreter {
    /// Returns the interpreter that `program` is, whatever its version: `python3.11` is `python`.
    pub fn called(program: &str) -> Option<&'static Self> {
        let name = program.split(|letter: char| !letter.is_ascii_alphabetic()).next()?;
        KNOWN.iter().find(|known| has(known.programs, name))
    }

    /// Returns the argument that names the script file, or `None` if no script file is run.
    pub fn script<'a>(&self, arguments: &'a [OsString]) -> Option<&'a OsStr> {
        let mut words = arguments.iter().map(OsString::as_os_str);
        while let Some(word) = words.next() {
            let text = word.to_string_lossy();
            if text == "--" {
                return words.next();
            }
            if text == "-" || has(self.no_script, text.split('=').next()?) {
                return None;
            }
            if has(self.with_value, &text) {
                // The value may decide, as in `-o noexec`.
                let value = words.next()?.to_string_lossy();
                if has(self.no_script, &format!("{text}{value}")) {
                    return None;
                }
                continue;
            }
            if text.starts_with("--") || has(self.subcommands, &text) {
                continue;
            }
            let Some((sign @ ("-" | "+"), letters)) = text.split_at_checked(1) else {
                return Some(word);
            };
            match self.effect_of_short_options(sign, letters) {
                Effect::None => {}
                Effect::TakesValue => _ = words.next()?,
                Effect::NoScript => return None,
            }
        }
        None
    }

    /// Reads a group of short options, such as `-euo`.
    fn effect_of_short_options(&self, sign: &str, letters: &str) -> Effect {
        for (at, letter) in letters.char_indices() {
            let option = format!("{sign}{letter}");
            if has(self.no_script, &option) {
                return Effect::NoScript;
            }
            let has_value = has(self.with_value, &option);
            if has_value && at + 1 == letters.len() {
                return Effect::TakesValue;
            }
            if has_value || has(self.with_suffix, &option) {
                // The rest of the word is this option's value.
                break;
            }
        }
        Effect::None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script(line: &str) -> Option<String> {
        let (program, words) = line.split_once(' ').unwrap();
        let words: Vec<_> = words.split(' ').map(OsString::from).collect();
        Some(Interpreter::called(program)?.script(&words)?.to_str()?.to_owned())
    }

    #[test]
    fn the_script_is_found_among_options() {
        for line in [
            "bash x -n",
            "bash -euo pipefail x",
            "bash --norc +n -- x",
            "python3.11 -u -W ignore -Xdev x -m y",
            "python3 -Wignore::ImportWarning x",
            "node --require y --max-old-space-size=9 x",
            "deno run -A x",
            "perl5.36.0 -w -Mstrict x",
            "ruby -rsecurerandom x",
        ] {
            assert_eq!(script(line).as_deref(), Some("x"), "{line}");
        }
    }

    proptest::proptest! {
        #[test]
        fn a_script_is_one_of_the_words(line in "(bash|perl|node)( [-+=,0-9cnoépq]{0,4}){1,4}") {
            if let Some(found) = script(&line) {
                proptest::prop_assert!(line.split(' ').any(|word| word == found));
            }
        }
    }

    #[test]
    fn checks_and_inline_code_have_no_script() {
        for line in [
            "bash -n x",
            "dash -en x",
            "bash -o noexec x",
            "bash -lc x",
            "sh - x",
            "python3 -m py_compile x",
            "python3 -Bmpy_compile x",
            "node --check x",
            "node --eval=1 x",
            "perl -wc x",
            "php -l x",
            "cat x",
            "shellcheck x",
            "sha256sum x",
        ] {
            assert_eq!(script(line), None, "{line}");
        }
    }
}

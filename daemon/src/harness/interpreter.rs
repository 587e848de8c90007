//! Finds the script on an interpreter's command line. Every list here is separated by spaces.

use std::ffi::{OsStr, OsString};

pub struct Interpreter {
    programs: &'static str,
    /// Options after which no script file is run: inline code, a module, a syntax check.
    no_script: &'static str,
    /// Options whose value is the next word, unless it is joined to them.
    with_value: &'static str,
    /// Letters that take the rest of their word, if any, and never the next.
    with_suffix: &'static str,
    /// Words that may come before the script.
    verbs: &'static str,
}

const PLAIN: Interpreter =
    Interpreter { programs: "", no_script: "", with_value: "", with_suffix: "", verbs: "" };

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
        verbs: "run",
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
    /// A program's version does not count: `python3.11` is `python`.
    pub fn called(program: &str) -> Option<&'static Self> {
        let name = program.split(|c: char| !c.is_ascii_alphabetic()).next()?;
        KNOWN.iter().find(|known| has(known.programs, name))
    }

    /// `words` are the arguments, without the program.
    pub fn script<'a>(&self, words: &'a [OsString]) -> Option<&'a OsStr> {
        let mut words = words.iter().map(OsString::as_os_str);
        loop {
            let word = words.next()?;
            let text = word.to_string_lossy();
            if text == "--" {
                return words.next();
            } else if text == "-" || has(self.no_script, text.split('=').next()?) {
                return None;
            } else if has(self.with_value, &text) {
                let value = words.next()?.to_string_lossy();
                if has(self.no_script, &format!("{text}{value}")) {
                    return None;
                }
            } else if text.starts_with("--") || has(self.verbs, &text) {
            } else if let Some((sign @ ("-" | "+"), letters)) = text.split_at_checked(1) {
                for (at, letter) in letters.char_indices() {
                    let option = format!("{sign}{letter}");
                    if has(self.no_script, &option) {
                        return None;
                    } else if has(self.with_value, &option) && at + 1 == letters.len() {
                        words.next()?;
                    } else if has(self.with_value, &option) || has(self.with_suffix, &option) {
                        break;
                    }
                }
            } else {
                return Some(word);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script(line: &str) -> Option<String> {
        let (program, words) = line.split_once(' ').unwrap();
        let words = Vec::from_iter(words.split(' ').map(OsString::from));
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
            proptest::prop_assert!(script(&line).is_none_or(|found| line.split(' ').any(|word| word == found)));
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

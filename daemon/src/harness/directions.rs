//! What a command line tells a harness about where to work, and where else to find skills.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Profile;
use crate::error::{Error, Result};
use crate::home::paths::expand;

/// Paths are absolute, and are `OsString`s so that any has a form in JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Directions {
    /// Where it works, if not where it was started.
    pub moved: Option<OsString>,
    /// More folders that it works in, each with the project folders that it reads there.
    pub added: Vec<(OsString, Vec<PathBuf>)>,
}

/// The arguments that a command line gives to its harness.
pub struct Arguments<'a>(&'a [OsString]);

fn is_option(word: &OsStr) -> bool {
    word.as_bytes().starts_with(b"-")
}

impl<'a> Arguments<'a> {
    pub fn of(profile: &Profile, command: &'a [OsString]) -> Self {
        let start = command.iter().position(|word| profile.is_command(word));
        let words = start.map_or(&[][..], |start| &command[start + 1..]);
        Self(words.split(|word| word == "--").next().unwrap_or_default())
    }

    /// Each use of `option`: its value, and the words from there to the next option.
    fn uses(&self, option: &str) -> Vec<(&'a OsStr, &'a [OsString])> {
        let mut uses = Vec::new();
        for (at, word) in self.0.iter().enumerate() {
            let Some(joined) = word.as_bytes().strip_prefix(option.as_bytes()) else { continue };
            let following =
                self.0[at + 1..].split(|word| is_option(word)).next().unwrap_or_default();
            match (joined, following) {
                ([], [value, more @ ..]) => uses.push((&**value, more)),
                ([b'=', value @ ..], _) => uses.push((OsStr::from_bytes(value), &[][..])),
                ([_, ..], _) if !option.starts_with("--") => {
                    uses.push((OsStr::from_bytes(joined), &[][..]));
                }
                _ => {}
            }
        }
        uses
    }

    pub fn values(&self, option: &str) -> impl Iterator<Item = &'a OsStr> + use<'a> {
        self.uses(option).into_iter().map(|(value, _)| value)
    }

    /// The words that may be its first operand. After an option, that is not known for sure.
    fn first_operands(&self) -> impl Iterator<Item = &'a OsString> + use<'a> {
        let words = self.0;
        let is_surely_operand =
            |at: &usize| !is_option(&words[*at]) && (*at == 0 || !is_option(&words[at - 1]));
        let end = (0..words.len()).find(is_surely_operand).map_or(words.len(), |at| at + 1);
        words[..end].iter().filter(|word| !is_option(word))
    }

    /// Whether `word`, an option or a subcommand, is among them.
    fn has(&self, word: &str) -> bool {
        match is_option(word.as_ref()) {
            true => self.0.iter().any(|given| given == word) || !self.uses(word).is_empty(),
            false => self.first_operands().any(|given| given == word),
        }
    }
}

impl Profile {
    /// Where `command`, started in `current`, sends the harness.
    pub fn directions(&self, command: &[OsString], current: &Path) -> Directions {
        let arguments = Arguments::of(self, command);
        let folder_at = |base: &Path, word: &OsStr| {
            expand(word.as_ref(), base).ok().filter(|path| path.is_dir())
        };
        let options = self.folders.moved_by.iter();
        let mut moves = Vec::from_iter(options.flat_map(|option| arguments.values(option)));
        if self.folders.moved_by_operand {
            moves.extend(arguments.first_operands().last().map(OsString::as_os_str));
        }
        let moved = moves.into_iter().rev().find_map(|word| folder_at(current, word));

        let base = moved.as_deref().unwrap_or(current);
        let mut added = Vec::new();
        for (option, project) in &self.folders.added_by {
            for (value, more) in arguments.uses(option) {
                let words = more.iter().map(OsString::as_os_str).chain([value]);
                let folders = words.filter_map(|word| folder_at(base, word));
                added.extend(folders.map(|folder| (folder.into(), project.clone())));
            }
        }
        Directions { moved: moved.map(Into::into), added }
    }

    /// Refuses a command line that hands the work to a server which this session did not start.
    pub fn ensure_works_here(&self, command: &[OsString]) -> Result<()> {
        let arguments = Arguments::of(self, command);
        match self.remote_control.iter().find(|word| arguments.has(word)) {
            Some(word) => Err(Error::invalid(format!(
                "with `{word}`, {} hands its work to a server outside the lock",
                self.id
            ))
            .with_hint("leave it out, or start that server itself under `lockmount run`")),
            None => Ok(()),
        }
    }
}

//! Shows an error as the user reads it: its message, any choices, and a hint.

use std::process::ExitCode;

use super::output::Table;
use super::terminal;
use crate::error::{Error, ErrorKind};
use crate::home::env;

/// `run` and `attach` leave the small codes to their command, and use those of `env` and `timeout`.
const RUN_FAILED: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Writes an error, and returns the exit code. `runs_command` is true for `run` and `attach`.
pub fn report(error: &Error, runs_command: bool) -> ExitCode {
    let code = match error.kind() {
        ErrorKind::OutputClosed => return ExitCode::SUCCESS,
        ErrorKind::CommandNotFound => NOT_FOUND,
        ErrorKind::CannotExecute => CANNOT_EXECUTE,
        _ if runs_command => RUN_FAILED,
        _ => 1,
    };
    terminal::error(error);
    if !error.choices().is_empty() {
        let choices = error.choices().iter();
        let rows = choices.map(|choice| [&choice.name].into_iter().chain(&choice.details));
        terminal::say_escaped(Table::new(rows).indented().render());
    }
    if let Some(hint) = error.hint() {
        terminal::hint(hint);
    } else if error.kind() == ErrorKind::Unwritable && env::text(env::SESSION).is_some() {
        terminal::hint("the home is hidden inside `lockmount run`; run this outside the session");
    }
    code.into()
}

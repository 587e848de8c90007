//! The hidden commands by which a session, or a command with webhooks to send, runs this program again.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use super::{errors, logging, queries};
use crate::harness::hook;
use crate::home::Home;
use crate::ops::webhooks::background as deliverer;
use crate::session::{self, Role, inside, sandboxed};

/// The longest that a stopped daemon can hold up a harness through its hook.
const HOOK_TIMEOUT_SECONDS: u32 = 3;

/// Runs the helper that the arguments ask for, if they ask for one.
pub fn run(arguments: &[OsString]) -> Option<ExitCode> {
    match arguments {
        [command, view, event] if command == hook::COMMAND => {
            run_hook(view.as_ref(), event.to_str()?);
            Some(ExitCode::SUCCESS)
        }
        [command] if command == inside::COMMAND => Some(queries::answer()),
        [command, socket] if command == lockmount_sandbox::HELPER_COMMAND => {
            Some(lockmount_sandbox::keep(socket.to_str()?.parse().ok()?))
        }
        [command, additions, rest @ ..] if command == sandboxed::COMMAND => {
            Some(match sandboxed::go_between(additions.to_str()?, rest) {
                Ok(()) => ExitCode::SUCCESS,
                Err(error) => errors::report(&error, false),
            })
        }
        [command, home, endpoint] if command == deliverer::COMMAND => {
            let home = Home::for_settings(Some(home.into()));
            Some(match deliverer::run(&home, endpoint.to_str()?) {
                Ok(()) => ExitCode::SUCCESS,
                Err(error) => errors::report(&error, false),
            })
        }
        [command, socket] => {
            let role = Role::from_word(command.to_str()?)?;
            let socket = socket.to_str()?.parse().ok()?;
            // A mounter's standard error is about to be the command's.
            if role != Role::Mounter {
                logging::start(None);
            }
            Some(match session::play(role, socket) {
                Ok(()) => ExitCode::SUCCESS,
                Err(error) => errors::report(&error, false),
            })
        }
        _ => None,
    }
}

/// Whatever goes wrong in a hook, it must not fail the harness.
fn run_hook(view: &Path, event: &str) {
    let payload = hook::read_payload(io::stdin().lock());
    nix::unistd::alarm::set(HOOK_TIMEOUT_SECONDS);
    if let Some(reply) = hook::respond(view, event, &payload) {
        let _ = writeln!(io::stdout(), "{reply}");
    }
}

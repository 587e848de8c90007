//! lockmount's own secret variables. They leave the environment when the program starts, so that no
//! child gets them: not a session's command, nor git and its helpers, nor a reviewer.

use std::collections::BTreeMap;
use std::env;
use std::process::Command;
use std::sync::OnceLock;

use crate::sys;

/// Stands for `AWS_` in the name of any of AWS's variables.
pub const AWS_PREFIX: &str = "LOCKMOUNT_AWS_";
pub const MCP_TOKEN: &str = "LOCKMOUNT_MCP_TOKEN";
pub const OTLP_HEADERS: &str = "LOCKMOUNT_OTLP_HEADERS";

static TAKEN: OnceLock<BTreeMap<String, String>> = OnceLock::new();

/// Must be called before any thread is started.
pub fn take_from_environment() {
    let mut taken = BTreeMap::new();
    for (name, value) in env::vars_os() {
        let Ok(name) = name.into_string() else { continue };
        if name.starts_with(AWS_PREFIX) || name == MCP_TOKEN || name == OTLP_HEADERS {
            sys::erase_variable(&name);
            taken.insert(name, value.to_string_lossy().into_owned());
        }
    }
    let _ = TAKEN.set(taken);
}

/// Every secret variable that was set, with its value.
pub fn all() -> impl Iterator<Item = (&'static str, &'static str)> {
    TAKEN.get().into_iter().flatten().map(|(name, value)| (name.as_str(), value.as_str()))
}

pub fn get(name: &str) -> Option<&'static str> {
    TAKEN.get()?.get(name).map(String::as_str)
}

/// Hands them to another run of this program, which goes on with the same command.
pub fn pass_on(command: &mut Command) {
    command.envs(all());
}

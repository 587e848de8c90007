//! Every environment variable that lockmount defines.
//!
//! The secret ones leave the environment when the program starts, so that no child gets them: not a
//! session's command, nor git and its helpers, nor a reviewer.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::sync::OnceLock;

use lockmount_sandbox::sys;

/// The home, if `--home` is not given.
pub const HOME: &str = "LOCKMOUNT_HOME";
/// This machine's name in shipped records.
pub const HOST: &str = "LOCKMOUNT_HOST";
/// Which messages are written: a level, or a list such as `warn,object_store=debug`.
pub const LOG: &str = "LOCKMOUNT_LOG";
/// How messages are written, if `--log-format` is not given.
pub const LOG_FORMAT: &str = "LOCKMOUNT_LOG_FORMAT";

/// Set for a session's command: the session's id.
pub const SESSION: &str = "LOCKMOUNT_SESSION";
/// Set for a session's command: the folder that shows the skills.
pub const SKILLS: &str = "LOCKMOUNT_SKILLS";
/// Set for a session's command: the folder that shows the imported skills.
pub const IMPORTS: &str = "LOCKMOUNT_IMPORTS";
/// Set for a session's command: the file that holds its lock.
pub const LOCK: &str = "LOCKMOUNT_LOCK";

/// Secret: stands for `AWS_` in the name of any of AWS's variables.
pub const AWS_PREFIX: &str = "LOCKMOUNT_AWS_";
/// Secret: the bearer token of `mcp --http`.
pub const MCP_TOKEN: &str = "LOCKMOUNT_MCP_TOKEN";
/// Secret: the headers that are sent to an OpenTelemetry collector.
pub const OTLP_HEADERS: &str = "LOCKMOUNT_OTLP_HEADERS";
/// Secret: the private key to sign with, in the place of the home's.
pub const SIGNING_KEY: &str = "LOCKMOUNT_SIGNING_KEY";
/// Secret: how the name of a variable with a webhook's secret starts.
pub const WEBHOOK_PREFIX: &str = "LOCKMOUNT_WEBHOOK_";

/// Internal: set for the process that `mount --background` leaves running.
pub const DETACHED: &str = "LOCKMOUNT_DETACHED";
/// For tests: recover from a server's death as on a kernel before 6.9.
pub const TEST_NO_RESEND: &str = "LOCKMOUNT_TEST_NO_RESEND";

static SECRETS: OnceLock<BTreeMap<String, String>> = OnceLock::new();
static HELPER_LOG_FORMAT: OnceLock<&str> = OnceLock::new();

fn is_secret(name: &str) -> bool {
    [AWS_PREFIX, WEBHOOK_PREFIX].iter().any(|prefix| name.starts_with(prefix))
        || [MCP_TOKEN, OTLP_HEADERS, SIGNING_KEY].contains(&name)
}

/// Returns the text of a variable. An empty one counts as unset.
pub fn text(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Returns the path that a variable holds. An empty one counts as unset.
pub fn path(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Moves the secret variables out of the environment. Call it before any thread is started.
pub fn hide_secrets() {
    for name in secrets().keys() {
        sys::erase_variable(name);
    }
}

/// Returns every secret variable that the program was started with.
pub fn secrets() -> &'static BTreeMap<String, String> {
    SECRETS.get_or_init(|| {
        let mut secrets = BTreeMap::new();
        for (name, value) in env::vars_os() {
            if let Some(name) = name.to_str().filter(|name| is_secret(name)) {
                secrets.insert(name.to_owned(), value.to_string_lossy().into_owned());
            }
        }
        secrets
    })
}

/// Returns the value of one secret variable.
pub fn secret(name: &str) -> Option<&'static str> {
    secrets().get(name).map(String::as_str)
}

/// Makes the helper processes that write messages use the format that this process was given.
pub fn set_log_format_for_helpers(format: &'static str) {
    let _ = HELPER_LOG_FORMAT.set(format);
}

/// Returns the variable to set for such a helper, if there is one.
pub fn log_format_for_helpers() -> Option<(&'static str, &'static str)> {
    HELPER_LOG_FORMAT.get().map(|format| (LOG_FORMAT, *format))
}

/// Returns the private key that [`SIGNING_KEY`] gives. An empty variable counts as unset.
pub fn signing_key() -> Option<&'static str> {
    secret(SIGNING_KEY).filter(|key| !key.trim().is_empty())
}

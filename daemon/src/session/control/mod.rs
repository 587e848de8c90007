//! How another command reaches a running session.
//!
//! ```text
//! sessions/ID.sock    the session's socket, in the home, where its own command cannot reach it
//! sessions/ID.new     the same before it listens
//! ```
//!
//! The server answers, and not the supervisor, since Ctrl-Z stops the supervisor.

mod client;
mod listener;
mod protocol;

use std::path::PathBuf;

use lockmount_accesslog::SessionId;

pub(super) use self::client::connect;
pub use self::client::{Answer, ask, ask_all};
pub use self::listener::clear_unfinished_sockets;
pub(super) use self::listener::{ControlSocket, accept};
pub use self::protocol::{Details, Request, SessionState, SlotState, Source, VERSION};
use crate::home::HeldFolder;

const FOLDER: &str = "sessions";
const EXTENSION: &str = ".sock";

/// Returns the path of a session's socket. It starts at the held home, because a socket's path has
/// at most 107 bytes and the home's may have more.
fn socket_path(home: &HeldFolder, session: &SessionId) -> PathBuf {
    home.path().join(format!("{FOLDER}/{session}{EXTENSION}"))
}

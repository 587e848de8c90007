//! Waits that end in a failure instead of a hang. No timeout here is a measure of speed.

use std::thread;
use std::time::{Duration, Instant};

/// How long a test waits for one thing to happen. `functions.sh` has the same number.
pub const TIMEOUT: Duration = Duration::from_secs(120);

const FIRST_PAUSE: Duration = Duration::from_micros(100);
const MAX_PAUSE: Duration = Duration::from_millis(20);

/// Polls until `condition` holds. `what` completes the message "timed out waiting until".
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    let mut pause = FIRST_PAUSE;
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        thread::sleep(pause);
        pause = MAX_PAUSE.min(pause * 5 / 4);
    }
}

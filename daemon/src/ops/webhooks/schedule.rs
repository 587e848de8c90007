//! When a message is sent again, and what a failure does to an endpoint's other messages.

use std::time::Duration;

use lockmount_store::outbox::{Queue, Queued};

use super::MAX_MESSAGES;
use crate::remote::webhook::{Failure, FailureKind};

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;

/// The seconds between attempts, as in the specification's example: ten attempts in about three days.
const DELAYS: [u64; 9] =
    [5, 5 * MINUTE, 30 * MINUTE, 2 * HOUR, 5 * HOUR, 10 * HOUR, 14 * HOUR, 20 * HOUR, 24 * HOUR];

/// The longest `Retry-After` that is obeyed.
const MAX_PAUSE: Duration = Duration::from_secs(24 * HOUR);

/// After this many attempts a message goes behind the others, in case it is what makes the endpoint
/// time out.
const ATTEMPTS_IN_TURN: usize = 3;

/// Converts a duration to the outbox's unit of time.
pub(super) fn microseconds(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

/// Returns when the endpoint may next be sent something, or `None` if there is nothing to wait for.
pub(super) fn next_due(queue: Queue) -> lockmount_store::Result<Option<i64>> {
    let subscription = queue.subscription()?;
    let due = queue.counts()?.next_due.filter(|_| !subscription.is_gone);
    Ok(due.map(|due| due.max(subscription.paused_until)))
}

/// Lists the messages to send, in order: the due ones and, `with_early`, those that wait for a retry.
pub(super) fn to_send(
    queue: Queue,
    now: i64,
    with_early: bool,
) -> lockmount_store::Result<Vec<Queued>> {
    let mut messages = queue.messages()?;
    messages.retain(|queued| {
        queued.due.is_some_and(|due| due <= now || (with_early && queued.rounds > 0))
    });
    messages.sort_by_key(|queued| queued.attempts / ATTEMPTS_IN_TURN);
    Ok(messages)
}

/// Records that an attempt to send `tried` has failed at `now`.
///
/// If the endpoint is down, every due message is put off with it, so that a long queue costs one
/// timeout. An attempt that was made before its time leaves the schedule as it is.
pub(super) fn record_failure(
    queue: Queue,
    tried: &Queued,
    failure: &Failure,
    now: i64,
) -> lockmount_store::Result<()> {
    let tried = Queued {
        attempts: tried.attempts + 1,
        error: Some(failure.cause.clone()),
        ..tried.clone()
    };
    queue.update(&tried)?;
    let affected = match failure.kind {
        FailureKind::Gone => return queue.mark_gone(),
        FailureKind::Refused => vec![tried],
        FailureKind::Down(pause) => {
            queue.mark_down(pause.map_or(0, |pause| now + microseconds(pause.min(MAX_PAUSE))))?;
            queue.messages()?
        }
    };
    // Up to a tenth is added at random, so that a fleet's homes do not all come back together.
    let percent = 100 + getrandom::u32().unwrap_or_default() % 11;
    let mut has_given_up = false;
    for queued in affected {
        if queued.due.is_some_and(|due| due <= now) {
            let delay = DELAYS.get(queued.rounds).map(|&seconds| Duration::from_secs(seconds));
            has_given_up |= delay.is_none();
            queue.update(&Queued {
                due: delay.map(|delay| now + microseconds(delay * percent / 100)),
                rounds: queued.rounds + 1,
                error: Some(failure.cause.clone()),
                ..queued
            })?;
        }
    }
    if has_given_up { queue.trim_failed(MAX_MESSAGES) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use lockmount_store::Position;
    use lockmount_store::outbox::{Message, Outbox};

    use super::*;

    const SECOND: i64 = 1_000_000;

    /// Runs `test` on a queue with the messages `0`, `1` and so on, which are due at time 0.
    fn with_queue(messages: usize, test: impl FnOnce(Queue) -> lockmount_store::Result<()>) {
        let home = tempfile::tempdir().unwrap();
        let outbox = Outbox::open(home.path()).unwrap();
        outbox.subscribe("ops", "address", Position::default(), 0).unwrap();
        let queue = outbox.queue("ops");
        let fill_and_test = || {
            for id in 0..messages {
                let message = Message { id: id.to_string(), kind: "t".into(), body: "{}".into() };
                queue.push(&message, 0, 0)?;
            }
            test(queue)
        };
        outbox.write(fill_and_test).unwrap();
    }

    /// Fails the first message in line, and returns its id.
    fn fail(queue: Queue, kind: FailureKind, now: i64) -> String {
        let first = to_send(queue, now, true).unwrap().remove(0);
        record_failure(queue, &first, &Failure { kind, cause: "no".into() }, now).unwrap();
        first.message.id
    }

    #[test]
    fn an_outage_costs_ten_attempts_in_three_days_and_keeps_every_message() {
        with_queue(50, |queue| {
            let mut times = Vec::new();
            let mut tried = Vec::new();
            while let Some(now) = next_due(queue)? {
                times.push(now / SECOND);
                tried.push(fail(queue, FailureKind::Down(None), now));
            }
            assert_eq!(tried.concat(), "0001112223");
            assert_eq!(times[..2], [0, 5]);
            assert!((75..=84).contains(&(times[9] / 3600)), "{times:?}");
            assert_eq!(queue.counts()?.failed, 50);
            queue.revive(7)?;
            assert_eq!(to_send(queue, 7, false)?.len(), 50);
            Ok(())
        });
    }

    #[test]
    fn a_refused_message_holds_up_no_other() {
        with_queue(3, |queue| {
            fail(queue, FailureKind::Refused, 0);
            let due: Vec<_> = to_send(queue, 0, false)?;
            assert_eq!(Vec::from_iter(due.iter().map(|due| due.message.id.as_str())), ["1", "2"]);
            Ok(())
        });
    }

    #[test]
    fn early_attempts_do_not_use_up_the_schedule() {
        with_queue(1, |queue| {
            for _ in 0..20 {
                fail(queue, FailureKind::Refused, 0);
            }
            assert_eq!(next_due(queue)?.map(|due| due / SECOND), Some(5));
            Ok(())
        });
    }

    #[test]
    fn retry_after_is_obeyed_for_up_to_a_day() {
        for (asked, obeyed) in [(90, 90), (u64::MAX, 86_400)] {
            with_queue(2, |queue| {
                fail(queue, FailureKind::Down(Some(Duration::from_secs(asked))), 0);
                assert_eq!(next_due(queue)?, Some(obeyed * SECOND));
                Ok(())
            });
        }
    }

    #[test]
    fn failed_messages_beyond_the_limit_are_counted() {
        with_queue(MAX_MESSAGES + 2, |queue| {
            for queued in queue.messages()? {
                queue.update(&Queued { rounds: DELAYS.len(), ..queued })?;
            }
            fail(queue, FailureKind::Down(None), 0);
            assert_eq!(queue.counts()?.failed, MAX_MESSAGES);
            assert_eq!(queue.messages()?[0].message.id, "2");
            assert_eq!(queue.subscription()?.dropped, 2);
            Ok(())
        });
    }
}

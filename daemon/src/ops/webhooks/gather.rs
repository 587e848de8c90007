//! Puts events in the outbox.

use std::time::Duration;

use lockmount_accesslog::SessionId;
use lockmount_accesslog::analysis::Suggestion;
use lockmount_skill::clock;
use lockmount_store::Change;
use lockmount_store::outbox::{Outbox, Queue};

use super::events::Event;
use super::schedule::microseconds;
use super::{MAX_MESSAGES, Webhooks};
use crate::error::{ErrorKind, Result};
use crate::home::webhooks::{Endpoint, EventType};
use crate::home::{Context, Home};
use crate::ops::sessions::Swap;

/// How many rows of each of the registry's tables are read in one transaction.
const ROWS_AT_ONCE: usize = 500;

/// The most events that one arrival and one decision give together.
const EVENTS_PER_ROW: usize = 3;

/// How long a suggestion must have been closed to count as new when it returns. A figure that hovers
/// at its threshold would otherwise open the same suggestion again and again.
const REOPENS_AFTER: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// How long a refresh has to report its result, before it is announced as unconfirmed.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(120);

/// Queues the events of the store's changes since the endpoint's position.
///
/// It stops when the queue is full. The other changes are not lost, since the registry keeps them.
pub(super) fn gather(home: &Home, outbox: &Outbox, endpoint: &Endpoint) -> Result<()> {
    let store = home.open_store(Vec::new())?;
    let host = home.host();
    let queue = outbox.queue(&endpoint.name);
    let gather_some = || {
        let subscription = queue.subscription()?;
        let limit = ROWS_AT_ONCE.min(room(queue)? / EVENTS_PER_ROW);
        let (changes, position) = store.changes_after(subscription.position, limit)?;
        let is_wanted = |change: &&Change| match change {
            // A first pull brings a fleet's whole history.
            Change::Decided(decision, _) if decision.pulled => {
                endpoint.wants_pulled && decision.time.microseconds() >= subscription.since
            }
            _ => true,
        };
        let now = clock::now();
        for change in changes.iter().filter(is_wanted) {
            for event in Event::of_change(change, &host) {
                if endpoint.wants(event.kind) {
                    queue.push(&event.message(), now, now)?;
                }
            }
        }
        if !changes.is_empty() {
            queue.advance(position)?;
        }
        Ok(changes.len())
    };
    while outbox.write(gather_some)? > 0 {}
    Ok(())
}

/// Returns whether a queue has too little room for [`gather`] to go on.
pub(super) fn is_full(queue: Queue) -> Result<bool> {
    Ok(room(queue)? < EVENTS_PER_ROW)
}

fn room(queue: Queue) -> lockmount_store::Result<usize> {
    Ok(MAX_MESSAGES.saturating_sub(queue.counts()?.waiting))
}

/// Queues those of the `open` suggestions that are new. They must be all that the whole log gives.
pub(in crate::ops) fn announce_suggestions(cx: &Context, open: &[Suggestion]) {
    announce(cx, EventType::SUGGESTION_OPENED, open);
}

/// Does the same for gaps.
pub(in crate::ops) fn announce_gaps(cx: &Context, open: &[Suggestion]) {
    announce(cx, EventType::GAP_OPENED, open);
}

fn announce(cx: &Context, kind: EventType, open: &[Suggestion]) {
    let now = clock::now();
    for_each_queue(cx, kind, |queue, host| {
        let mut room = room(queue)?;
        for suggestion in open {
            if !queue.has_announced(kind.as_str(), &suggestion.id)? {
                // Without room it stays unannounced, and a later look finds it again.
                let Some(left) = room.checked_sub(1) else { continue };
                room = left;
                queue.push(&Event::of_suggestion(kind, suggestion, host).message(), now, now)?;
            }
            queue.mark_announced(kind.as_str(), &suggestion.id, now)?;
        }
        queue.forget_announced(kind.as_str(), now - microseconds(REOPENS_AFTER))
    });
}

/// A refresh that is under way.
///
/// The session and the outbox cannot change in one transaction. So an unconfirmed event is queued
/// first, and is sent only if this process dies before it can put the result in its place.
pub struct Refreshing<'a> {
    cx: &'a Context,
    session: &'a SessionId,
    /// The ids of the unconfirmed messages.
    unconfirmed: Vec<String>,
}

impl<'a> Refreshing<'a> {
    /// Records that `session` is about to be refreshed.
    pub fn begin(cx: &'a Context, session: &'a SessionId) -> Self {
        let now = clock::now();
        let mut unconfirmed = Vec::new();
        for_each_queue(cx, EventType::LOCK_REFRESHED, |queue, host| {
            if room(queue)? > 0 {
                let message = Event::of_refresh(session, None, host).message();
                queue.push(&message, now, now + microseconds(REFRESH_TIMEOUT))?;
                unconfirmed.push(message.id);
            }
            Ok(())
        });
        Self { cx, session, unconfirmed }
    }

    /// Records how the refresh has ended.
    pub fn end(self, result: &Result<Vec<Swap>>) {
        // A session that has not answered may still have done as it was asked.
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unreachable) {
            return;
        }
        let now = clock::now();
        for_each_queue(self.cx, EventType::LOCK_REFRESHED, |queue, host| {
            self.unconfirmed.iter().try_for_each(|id| queue.remove(id))?;
            let Ok(swaps) = result else { return Ok(()) };
            if room(queue)? == 0 {
                self.cx
                    .notices
                    .warn("a webhook's outbox is full, so this refresh is not announced");
                return queue.count_dropped(1);
            }
            queue.push(&Event::of_refresh(self.session, Some(swaps), host).message(), now, now)
        });
    }
}

/// Makes `changes` to the queue of each endpoint that wants `kind`, in one transaction. They are
/// given this machine's name. A failure is only a warning.
fn for_each_queue(
    cx: &Context,
    kind: EventType,
    mut changes: impl FnMut(Queue, &str) -> lockmount_store::Result<()>,
) {
    let mut change_all = || -> Result<()> {
        let Some(Webhooks { endpoints, outbox }) = Webhooks::open(&cx.home)? else { return Ok(()) };
        let host = cx.home.host();
        let mut wanting = endpoints.iter().filter(|endpoint| endpoint.wants(kind));
        let change = |endpoint: &Endpoint| changes(outbox.queue(&endpoint.name), &host);
        Ok(outbox.write(|| wanting.try_for_each(change))?)
    };
    if let Err(error) = change_all() {
        cx.notices.warn(error.context(format_args!("{} is not announced", kind.as_str())));
    }
}

//! Sends what the outbox has.

use std::thread;

use lockmount_accesslog::analysis::Filter;
use lockmount_skill::clock;
use lockmount_store::outbox::{Duty, Message, Outbox};
use serde::Serialize;

use super::events::Event;
use super::gather::gather;
use super::schedule::{next_due, record_failure, to_send};
use super::{Webhooks, choose, open_outbox};
use crate::error::Result;
use crate::home::webhooks::{Endpoint, EventType};
use crate::home::{Context, Home};
use crate::ops::advice::{self, Pick};
use crate::remote::webhook::{Failure, FailureKind, Sender};

/// Which of an endpoint's messages to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selection {
    /// Those whose time has come.
    Due,
    /// All that wait, whatever the schedule and any `Retry-After` say.
    Waiting,
    /// The failed ones too, even to an endpoint that has answered 410.
    All,
}

/// What [`deliver`] has done for one endpoint.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Delivered {
    /// The endpoint's name.
    pub name: String,
    /// How many messages it has taken from this call.
    pub sent: usize,
    /// How many still wait.
    pub waiting: usize,
    /// How many have failed for good.
    pub failed: usize,
    /// Why a message was not delivered, if one was not.
    pub error: Option<String>,
}

/// Looks for new suggestions and gaps, and then sends to the endpoint `name`, or to all at once.
///
/// If another process is sending to an endpoint, this waits for its turn.
#[tracing::instrument(level = "debug", skip_all)]
pub fn deliver(cx: &Context, name: Option<&str>, selection: Selection) -> Result<Vec<Delivered>> {
    // A timer may run in a home that has no webhooks.
    if name.is_none() && selection == Selection::Due && cx.home.webhooks()?.is_empty() {
        return Ok(Vec::new());
    }
    let endpoints = choose(&cx.home, name)?;
    Webhooks::open(&cx.home)?;
    look_for_advice(cx, &endpoints);
    in_parallel(&endpoints, |endpoint| {
        let outbox = open_outbox(&cx.home)?;
        let queue = outbox.queue(&endpoint.name);
        let _sending = outbox.take(&endpoint.name, Duty::Sending)?;
        if selection == Selection::All {
            outbox.write(|| queue.revive(clock::now()))?;
        }
        let pass = send(&cx.home, &outbox, endpoint, selection != Selection::Due)?;
        let counts = queue.counts()?;
        Ok(Delivered {
            name: endpoint.name.clone(),
            sent: pass.sent,
            waiting: counts.waiting,
            failed: counts.failed,
            error: pass.error,
        })
    })
    .into_iter()
    .collect()
}

/// Suggestions and gaps exist only when someone computes them, which also announces the new ones.
fn look_for_advice(cx: &Context, endpoints: &[Endpoint]) {
    let is_wanted = |kind| endpoints.iter().any(|endpoint| endpoint.wants(kind));
    let whole_log = Filter::default();
    if is_wanted(EventType::SUGGESTION_OPENED)
        && let Err(error) = advice::suggestions(cx, &whole_log, &Pick::Open)
    {
        cx.notices.warn(error.context("cannot look for suggestions"));
    }
    if is_wanted(EventType::GAP_OPENED)
        && let Err(error) = advice::gaps(cx, &whole_log, None, &Pick::Open)
    {
        cx.notices.warn(error.context("cannot look for gaps"));
    }
}

/// What came of [`send`].
#[derive(Default)]
pub(super) struct Pass {
    sent: usize,
    error: Option<String>,
}

/// Sends an endpoint's due messages until there are none, or until it proves to be down. `is_forced`
/// also sends those that wait for a retry, once each. The caller has [`Duty::Sending`].
pub(super) fn send(
    home: &Home,
    outbox: &Outbox,
    endpoint: &Endpoint,
    is_forced: bool,
) -> Result<Pass> {
    let queue = outbox.queue(&endpoint.name);
    let mut pass = Pass::default();
    gather(home, outbox, endpoint)?;
    let subscription = queue.subscription()?;
    if subscription.is_gone {
        pass.error = Some("it has answered 410 Gone, and is sent nothing more".into());
        return Ok(pass);
    }
    if !is_forced && next_due(queue)?.is_none_or(|due| due > clock::now()) {
        return Ok(pass);
    }

    let sender = sender_for(endpoint);
    let mut was_down = subscription.is_down && !is_forced;
    let mut with_early = is_forced;
    loop {
        let batch = to_send(queue, clock::now(), std::mem::take(&mut with_early))?;
        if batch.is_empty() {
            return Ok(pass);
        }
        for queued in &batch {
            if let Err(failure) = sender(&queued.message) {
                outbox.write(|| record_failure(queue, queued, &failure, clock::now()))?;
                pass.error = Some(failure.cause);
                if failure.kind == FailureKind::Refused {
                    continue;
                }
                return Ok(pass);
            }
            outbox.write(|| queue.mark_delivered(&queued.message.id))?;
            pass.sent += 1;
            if std::mem::take(&mut was_down) {
                // What the outage has put off need wait no longer, and is older than the rest.
                with_early = true;
                break;
            }
        }
        gather(home, outbox, endpoint)?;
    }
}

/// Returns a function that makes one attempt. A secret that cannot be read counts as an outage.
fn sender_for(endpoint: &Endpoint) -> impl Fn(&Message) -> Result<(), Failure> {
    let sender = Sender::new(endpoint);
    move |message| match &sender {
        Ok(sender) => sender.post(&message.id, &message.body),
        Err(error) => Err(Failure { kind: FailureKind::Down(None), cause: error.to_string() }),
    }
}

/// What came of a test event.
#[derive(Clone, Debug, Serialize)]
pub struct Tested {
    /// The endpoint's name.
    pub name: String,
    /// Its URL's scheme, host and port.
    pub server: String,
    /// Why it has not taken the event, if it has not.
    pub error: Option<String>,
}

/// Sends a test event to the endpoint `name`, or to all. It is sent once, and is not queued.
#[tracing::instrument(level = "debug", skip_all)]
pub fn test(cx: &Context, name: Option<&str>) -> Result<Vec<Tested>> {
    let host = cx.home.host();
    Ok(in_parallel(&choose(&cx.home, name)?, |endpoint| {
        let message = Event::test(&endpoint.name, &host).message();
        let error = sender_for(endpoint)(&message).err().map(|failure| failure.cause);
        Tested { name: endpoint.name.clone(), server: endpoint.server(), error }
    }))
}

/// Does `work` for each endpoint in a thread of its own, so that none holds up another.
fn in_parallel<T: Send>(endpoints: &[Endpoint], work: impl Fn(&Endpoint) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let threads: Vec<_> =
            endpoints.iter().map(|endpoint| scope.spawn(|| work(endpoint))).collect();
        let results = threads.into_iter().map(|thread| thread.join());
        results.map(|done| done.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

//! Shows what waits and what has failed, and discards it.

use std::fmt;
use std::time::Duration;

use lockmount_skill::clock;
use lockmount_store::Timestamp;
use lockmount_store::outbox::{Outbox, Subscription};
use serde::Serialize;
use serde_json::Value;

use super::gather::{gather, is_full};
use super::schedule::microseconds;
use super::{Webhooks, no_such_endpoint};
use crate::error::{Error, Result};
use crate::home::webhooks::Endpoint;
use crate::home::{Context, Home};
use crate::text::count;

/// How long a message may wait before `doctor` calls its outbox stuck.
const STUCK_AFTER: Duration = Duration::from_secs(10 * 60);

/// How an endpoint is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum EndpointState {
    /// No waiting message has had an error.
    Ok,
    /// A waiting message has not been delivered, or the secret cannot be read.
    Failing,
    /// Its queue is full, so further events wait in the registry.
    Full,
    /// It has answered 410.
    Gone,
    /// The settings no longer have it, and the outbox still has messages for it.
    Removed,
}

impl fmt::Display for EndpointState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// An endpoint, with its messages.
#[derive(Clone, Debug, Serialize)]
pub struct EndpointStatus {
    /// Its name in the settings.
    pub name: String,
    /// Its URL's scheme, host and port, unless it has been removed.
    pub server: Option<String>,
    /// How it is doing.
    pub state: EndpointState,
    /// How many messages it has taken.
    pub delivered: u64,
    /// How many are still to be sent.
    pub waiting: usize,
    /// How many have used up their retries.
    pub failed: usize,
    /// How many there was no room for.
    pub dropped: u64,
    /// What is wrong with its secret, or else with the oldest message that has an error.
    pub error: Option<String>,
    /// The waiting and the failed messages, oldest first.
    pub messages: Vec<MessageStatus>,
}

/// A message that has not been delivered.
#[derive(Clone, Debug, Serialize)]
pub struct MessageStatus {
    /// Its `webhook-id`.
    pub id: String,
    /// The type of its event.
    #[serde(rename = "type")]
    pub kind: String,
    /// When it entered the outbox.
    pub queued: Timestamp,
    /// How often it has been sent.
    pub attempts: usize,
    /// When it is sent next, or `None` if it has failed.
    pub next_attempt: Option<Timestamp>,
    /// Why it was last not delivered.
    pub error: Option<String>,
    /// What is sent.
    pub payload: Value,
}

/// Describes the endpoint `name`, or all.
#[tracing::instrument(level = "debug", skip_all)]
pub fn status(cx: &Context, name: Option<&str>) -> Result<Vec<EndpointStatus>> {
    let mut all = describe_all(&cx.home)?;
    all.retain(|endpoint| name.is_none_or(|name| endpoint.name == name));
    match name {
        Some(name) if all.is_empty() => Err(no_such_endpoint(name)),
        _ => Ok(all),
    }
}

fn describe_all(home: &Home) -> Result<Vec<EndpointStatus>> {
    let Some(Webhooks { endpoints, outbox }) = Webhooks::open(home)? else { return Ok(Vec::new()) };
    for endpoint in &endpoints {
        gather(home, &outbox, endpoint)?;
    }
    let describe = |known: Subscription| {
        let endpoint = endpoints.iter().find(|endpoint| endpoint.name == known.name);
        describe(&outbox, known, endpoint)
    };
    outbox.subscriptions()?.into_iter().map(describe).collect()
}

fn describe(
    outbox: &Outbox,
    known: Subscription,
    endpoint: Option<&Endpoint>,
) -> Result<EndpointStatus> {
    let queue = outbox.queue(&known.name);
    let mut messages = Vec::new();
    for queued in queue.messages()? {
        messages.push(MessageStatus {
            payload: serde_json::from_str(&queued.message.body)?,
            id: queued.message.id,
            kind: queued.message.kind,
            queued: Timestamp::from_microseconds(queued.queued),
            attempts: queued.attempts,
            next_attempt: queued
                .due
                .map(|due| Timestamp::from_microseconds(due.max(known.paused_until))),
            error: queued.error,
        });
    }
    let (waiting, failed): (Vec<_>, Vec<_>) =
        messages.iter().partition(|message| message.next_attempt.is_some());
    let first_error = |among: &[&MessageStatus]| among.iter().find_map(|one| one.error.clone());
    let bad_secret = endpoint.and_then(|endpoint| endpoint.secrets().err());
    let error = bad_secret.map(|error| error.to_string()).or_else(|| first_error(&waiting));
    let state = match endpoint {
        None => EndpointState::Removed,
        Some(_) if known.is_gone => EndpointState::Gone,
        Some(_) if is_full(queue)? => EndpointState::Full,
        Some(_) if error.is_some() => EndpointState::Failing,
        Some(_) => EndpointState::Ok,
    };
    Ok(EndpointStatus {
        server: endpoint.map(Endpoint::server),
        state,
        delivered: known.delivered,
        waiting: waiting.len(),
        failed: failed.len(),
        dropped: known.dropped,
        error: error.or_else(|| first_error(&failed)),
        messages,
        name: known.name,
    })
}

impl EndpointStatus {
    /// Says what needs a person, with a hint at what to do.
    pub fn problem(&self) -> Option<Error> {
        let Self { name, waiting, failed, dropped, .. } = self;
        let discard = format!("`lockmount webhooks discard {name}`");
        let resend = format!("`lockmount webhooks deliver {name} --failed`");
        let long_ago = Timestamp::from_microseconds(clock::now() - microseconds(STUCK_AFTER));
        let is_stuck =
            |message: &MessageStatus| message.next_attempt.is_some() && message.queued < long_ago;
        let (what, hint) = match self.state {
            EndpointState::Removed => (
                format!("is not in config.yaml, and has {}", count(waiting + failed, "message")),
                format!("put it back, or run {discard}"),
            ),
            EndpointState::Gone => (
                "has answered 410 Gone, and is sent nothing more".into(),
                format!("change or remove it in config.yaml, or turn it on again with {resend}"),
            ),
            _ if *dropped > 0 => (
                format!("has lost {} for want of room", count(dropped, "message")),
                format!("{resend} sends what is left, and {discard} clears this count"),
            ),
            _ if *failed > 0 => (
                format!("has {}", count(failed, "failed message")),
                format!("{resend} sends them again, and {discard} drops them"),
            ),
            EndpointState::Ok if !self.messages.iter().any(is_stuck) => return None,
            _ => (
                format!("has {}", count(waiting, "waiting message")),
                format!("`lockmount webhooks deliver {name}` tries now"),
            ),
        };
        let cause = self.error.as_ref().filter(|_| self.state != EndpointState::Gone);
        let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        Some(Error::failed(format!("`{name}` {what}{cause}")).with_hint(hint))
    }
}

/// Says for `doctor` how the endpoints are doing, and fails with the first problem. It sends nothing.
pub(in crate::ops) fn health(home: &Home) -> Result<String> {
    let all = describe_all(home)?;
    if let Some(problem) = all.iter().find_map(EndpointStatus::problem) {
        return Err(problem);
    }
    if all.is_empty() {
        return Ok("none".into());
    }
    let waiting: usize = all.iter().map(|endpoint| endpoint.waiting).sum();
    Ok(format!("{}, with {} waiting", count(all.len(), "endpoint"), count(waiting, "message")))
}

/// Drops the failed messages of the endpoint `name`, and returns how many there were. The waiting
/// ones go too `with_waiting`, or if the endpoint has been removed.
#[tracing::instrument(level = "debug", skip_all)]
pub fn discard(cx: &Context, name: &str, with_waiting: bool) -> Result<usize> {
    let Webhooks { outbox, .. } =
        Webhooks::open(&cx.home)?.ok_or_else(|| no_such_endpoint(name))?;
    let known = outbox.subscriptions()?.into_iter().find(|known| known.name == name);
    let is_removed = known.ok_or_else(|| no_such_endpoint(name))?.address.is_none();
    Ok(outbox.write(|| {
        let discarded = outbox.queue(name).discard(with_waiting || is_removed)?;
        outbox.forget_removed()?;
        Ok(discarded)
    })?)
}

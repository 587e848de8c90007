//! Signs and posts one message to a webhook endpoint, as Standard Webhooks specifies.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use lockmount_skill::clock;
use reqwest::StatusCode;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::redirect::Policy;
use ring::hmac;

use super::{USER_AGENT, parse_retry_after, root_cause};
use crate::error::Result;
use crate::home::webhooks::{Endpoint, Secret};

/// How long an endpoint has to answer. The specification recommends 15 to 30 seconds.
const TIMEOUT: Duration = Duration::from_secs(15);

/// Why a message was not delivered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// What that says about the endpoint.
    pub kind: FailureKind,
    /// What happened. It has nothing of the URL's path, nor of the answer, which may repeat that.
    pub cause: String,
}

/// What a failure says about the endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// It has refused this message, and may take others.
    Refused,
    /// It is unreachable or overloaded, and may have said for how long.
    Down(Option<Duration>),
    /// It wants no more messages.
    Gone,
}

/// An HTTP client of one endpoint.
pub struct Sender {
    url: reqwest::Url,
    secrets: Vec<Secret>,
    client: reqwest::Client,
    runtime: tokio::runtime::Runtime,
}

impl Sender {
    /// Reads the endpoint's secrets, and sends nothing yet.
    pub fn new(endpoint: &Endpoint) -> Result<Self> {
        let secrets = endpoint.secrets()?;
        let runtime = super::runtime()?;
        let mut builder = reqwest::Client::builder()
            .user_agent(USER_AGENT)
            .timeout(TIMEOUT)
            .redirect(Policy::none());
        if endpoint.is_loopback() {
            // A proxy would take plain http off this machine.
            builder = builder.no_proxy();
        }
        Ok(Self { url: endpoint.url().clone(), secrets, client: builder.build()?, runtime })
    }

    /// Makes one attempt, which is signed with the present time.
    pub fn post(&self, id: &str, body: &str) -> Result<(), Failure> {
        let timestamp = clock::now() / 1_000_000;
        let request = (self.client.post(self.url.clone()))
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", signatures(&self.secrets, id, timestamp, body))
            .body(body.to_owned());
        // The request's timer needs the runtime from the moment that it is sent.
        match self.runtime.block_on(async { request.send().await }) {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => Err(failure_of(&response)),
            Err(error) => {
                let cause = if error.is_timeout() {
                    format!("it did not answer within {} s", TIMEOUT.as_secs())
                } else {
                    root_cause(&error.without_url())
                };
                Err(Failure { kind: FailureKind::Down(None), cause })
            }
        }
    }
}

fn failure_of(response: &reqwest::Response) -> Failure {
    let status = response.status();
    let retry_after = (response.headers().get(RETRY_AFTER))
        .and_then(|value| parse_retry_after(value.to_str().ok()?, SystemTime::now()));
    let kind = match status {
        StatusCode::GONE => FailureKind::Gone,
        StatusCode::TOO_MANY_REQUESTS
        | StatusCode::BAD_GATEWAY
        | StatusCode::SERVICE_UNAVAILABLE
        | StatusCode::GATEWAY_TIMEOUT => FailureKind::Down(retry_after),
        _ if retry_after.is_some() => FailureKind::Down(retry_after),
        _ => FailureKind::Refused,
    };
    let remark = if status.is_redirection() { ", and redirects are not followed" } else { "" };
    Failure { kind, cause: format!("it answered {status}{remark}") }
}

/// Returns the `webhook-signature` header, which has one signature for each secret.
fn signatures(secrets: &[Secret], id: &str, timestamp: i64, body: &str) -> String {
    let signed = format!("{id}.{timestamp}.{body}");
    let sign = |secret: &Secret| {
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret.key());
        format!("v1,{}", BASE64.encode(hmac::sign(&key, signed.as_bytes())))
    };
    secrets.iter().map(sign).collect::<Vec<_>>().join(" ")
}

//! Posts one request to a collector, tries again where OTLP says to, and reads the answer.

use std::io::Read;
use std::time::{Duration, Instant, SystemTime};
use std::{fs, thread};

use flate2::Compression;
use flate2::read::GzEncoder;
use prost::Message;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, LOCATION, RETRY_AFTER};
use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{Certificate, Identity, StatusCode};
use serde_json::Value;

use super::settings::{Settings, Variable};
use crate::error::{Error, Result, ResultExt};
use crate::remote::otlp::wire;
use crate::remote::sign_in::{WEB_PAGE, is_web_page};
use crate::remote::{USER_AGENT, excerpt, parse_retry_after, root_cause};

/// How often a request is sent, and the pause after the first try, which doubles with each.
const MAX_TRIES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(200);

/// The most of an answer that is read.
const MAX_ANSWER_BYTES: usize = 4 << 20;

/// A collector's last word on a request.
pub(super) enum Verdict {
    /// It has taken the request, and may have dropped some of its records.
    Taken(wire::PartialSuccess),
    /// It will never take this request, for the reason given.
    Refused(String),
}

/// What came of one try.
enum Outcome {
    Final(Verdict),
    /// The same request may succeed later.
    Transient {
        cause: String,
        /// How long the collector has asked to be left alone.
        retry_after: Option<Duration>,
    },
}

/// An HTTP client of one collector.
pub(super) struct Exchange {
    settings: Settings,
    client: reqwest::Client,
    runtime: tokio::runtime::Runtime,
}

impl Exchange {
    /// Makes a client, and sends nothing yet.
    pub fn new(settings: Settings) -> Result<Self> {
        let runtime = crate::remote::runtime()?;
        let builder = reqwest::Client::builder()
            .user_agent(USER_AGENT)
            .default_headers(settings.headers.clone())
            .redirect(Policy::custom(follow_only_a_move));
        let client = with_certificates(builder, &settings)?.build()?;
        Ok(Self { settings, client, runtime })
    }

    /// Posts an encoded request until the collector decides on it, or the tries or the time are up.
    pub fn post(&self, request: Vec<u8>) -> Result<Verdict> {
        let body = if self.settings.is_compressed { gzip(&request)? } else { request };
        let started = Instant::now();
        let time_left = || self.settings.timeout.saturating_sub(started.elapsed());
        let mut tries = 0;
        loop {
            let (cause, retry_after) =
                match self.runtime.block_on(self.try_once(body.clone(), time_left()))? {
                    Outcome::Final(verdict) => return Ok(verdict),
                    Outcome::Transient { cause, retry_after } => (cause, retry_after),
                };
            let pause = backoff(tries).max(retry_after.unwrap_or_default());
            tries += 1;
            if tries == MAX_TRIES || pause >= time_left() {
                let wish = retry_after.map(|wait| format!(", and asks for {} s", wait.as_secs()));
                return Err(Error::unreachable(cause + &wish.unwrap_or_default())
                    .with_hint("the next `lockmount ship` sends what is left"));
            }
            thread::sleep(pause);
        }
    }

    async fn try_once(&self, body: Vec<u8>, timeout: Duration) -> Result<Outcome> {
        let mut request = (self.client.post(self.settings.endpoint.clone()))
            .timeout(timeout)
            .header(CONTENT_TYPE, "application/x-protobuf")
            .body(body);
        if self.settings.is_compressed {
            request = request.header(CONTENT_ENCODING, "gzip");
        }
        match Answer::to(request).await {
            Ok(answer) => answer.outcome(),
            Err(error) => Ok(Outcome::Transient {
                cause: root_cause(&error.without_url()),
                retry_after: None,
            }),
        }
    }
}

/// What a server has answered.
struct Answer {
    status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl Answer {
    /// Sends a request, and reads its answer.
    async fn to(request: reqwest::RequestBuilder) -> reqwest::Result<Self> {
        let mut response = request.send().await?;
        let mut body = Vec::new();
        while body.len() < MAX_ANSWER_BYTES
            && let Some(chunk) = response.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(Self { status: response.status(), headers: response.headers().clone(), body })
    }

    /// Says what the answer means. It is an error if the fault lies neither in the records nor in
    /// the moment, as with a wrong key or URL.
    fn outcome(&self) -> Result<Outcome> {
        let status = self.status;
        if let Some(target) = self.header(LOCATION.as_str()).filter(|_| status.is_redirection()) {
            // A sign-in's query can hold a token.
            let target = target.split('?').next().unwrap_or_default();
            return Err(Error::unreachable(format!(
                "it answered {status}, and points to {target}; give the collector's own URL, or \
                 sign in with a header"
            )));
        }
        match status {
            _ if status.is_success() => Ok(Outcome::Final(Verdict::Taken(self.receipt()?))),
            StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE => {
                Ok(Outcome::Final(Verdict::Refused(self.complaint())))
            }
            StatusCode::TOO_MANY_REQUESTS
            | StatusCode::BAD_GATEWAY
            | StatusCode::SERVICE_UNAVAILABLE
            | StatusCode::GATEWAY_TIMEOUT => Ok(Outcome::Transient {
                cause: self.complaint(),
                retry_after: (self.header(RETRY_AFTER.as_str()))
                    .and_then(|value| parse_retry_after(value, SystemTime::now())),
            }),
            _ => Err(Error::unreachable(self.complaint())),
        }
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Reads the answer to a request that was taken. Some collectors answer in JSON, whatever they
    /// were sent.
    fn receipt(&self) -> Result<wire::PartialSuccess> {
        if is_web_page(&self.headers) {
            return Err(Error::unreachable(WEB_PAGE));
        }
        if let Some(receipt) = serde_json::from_slice(&self.body).ok().and_then(json_receipt) {
            return Ok(receipt);
        }
        let response = wire::Response::decode(self.body.as_slice());
        Ok(response.context("its answer is not a collector's")?.partial_success)
    }

    /// Returns the status of a failure, with the collector's message if it has sent one.
    fn complaint(&self) -> String {
        let json = serde_json::from_slice::<Value>(&self.body).ok();
        let in_json = json.and_then(|json| json["message"].as_str().map(String::from));
        let in_protobuf = || {
            let status = wire::Status::decode(self.body.as_slice()).ok();
            status.map(|status| status.message).filter(|message| !message.is_empty())
        };
        let as_text = || {
            let text = String::from_utf8(self.body.clone()).ok();
            text.filter(|text| !text.trim().is_empty() && !is_web_page(&self.headers))
        };
        match in_json.or_else(in_protobuf).or_else(as_text) {
            Some(message) => format!("it answered {}: {}", self.status, excerpt(&message)),
            None => format!("it answered {}", self.status),
        }
    }
}

/// Reads a receipt in JSON, which has no fields but those of the protocol.
fn json_receipt(answer: Value) -> Option<wire::PartialSuccess> {
    let is_known = |key: &String| key == "partialSuccess" || key == "partial_success";
    let fields = answer.as_object().filter(|fields| fields.keys().all(is_known))?;
    let partial = fields.values().next().unwrap_or(&Value::Null);
    let field = |names: [&str; 2]| names.into_iter().find_map(|name| partial.get(name));
    // JSON has a 64-bit number as a string.
    let rejected = field(["rejectedLogRecords", "rejected_log_records"])
        .and_then(|count| count.as_i64().or_else(|| count.as_str()?.parse().ok()));
    let message = field(["errorMessage", "error_message"]).and_then(Value::as_str);
    Some(wire::PartialSuccess {
        rejected: rejected.unwrap_or_default(),
        error_message: message.unwrap_or_default().into(),
    })
}

/// Returns the pause after a number of earlier tries. Up to half as much again is added at random,
/// so that a fleet's hosts do not all come back together.
fn backoff(earlier_tries: u32) -> Duration {
    let percent = 100 + getrandom::u32().unwrap_or_default() % 50;
    FIRST_PAUSE * 2_u32.pow(earlier_tries) * percent / 100
}

fn gzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut packed = Vec::new();
    GzEncoder::new(bytes, Compression::default()).read_to_end(&mut packed)?;
    Ok(packed)
}

/// Gives a client the certificates to trust, and its own.
fn with_certificates(
    mut builder: reqwest::ClientBuilder,
    settings: &Settings,
) -> Result<reqwest::ClientBuilder> {
    let read = |Variable { name, value }: &Variable| {
        fs::read(value).with_context(|| format!("cannot read {value}, which ${name} names"))
    };
    if let Some(file) = &settings.certificate {
        let trusted = Certificate::from_pem_bundle(&read(file)?).unwrap_or_default();
        if trusted.is_empty() {
            return Err(Error::invalid(format!("{} has no certificate in PEM", file.value)));
        }
        builder = builder.tls_certs_only(trusted);
    }
    match (&settings.client_key, &settings.client_certificate) {
        (Some(key), Some(chain)) => {
            let identity = Identity::from_pem(&[read(key)?, read(chain)?].join(&b'\n'));
            let files = format!("{} and {}", key.value, chain.value);
            let problem = format!("{files} are not a key and a certificate in PEM");
            Ok(builder.identity(identity.map_err(|_| Error::invalid(problem))?))
        }
        (Some(Variable { name, .. }), None) | (None, Some(Variable { name, .. })) => Err(
            Error::invalid(format!("a client needs a key and a certificate, and has only ${name}")),
        ),
        (None, None) => Ok(builder),
    }
}

/// Follows a redirect only if it keeps the request whole, and its headers at the same server.
fn follow_only_a_move(attempt: Attempt) -> Action {
    const MAX_MOVES: usize = 5;
    let keeps_request =
        matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    let stays = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
    if keeps_request && stays && attempt.previous().len() <= MAX_MOVES {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

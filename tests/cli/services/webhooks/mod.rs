//! Webhooks to a receiver on loopback. `tests/outside/webhooks.rs` checks their signatures.

mod delivery;
mod events;
mod settings;

use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::server::{response, serve};
use crate::support::Scratch;
use crate::support::wait::wait_until;

const SECRET: &str = "whsec_c2VjcmV0LWZvci10ZXN0cy1vZi13ZWJob29rcw==";

/// A request that a receiver has had.
#[derive(Clone, Debug)]
struct Received {
    id: String,
    path: String,
    payload: Value,
}

/// A server that keeps each request.
struct Receiver {
    url: String,
    requests: Arc<Mutex<Vec<Received>>>,
    head: Arc<Mutex<&'static str>>,
}

impl Receiver {
    /// Starts one that answers with `head`, which is a status and any headers.
    fn answering(head: &'static str) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let head = Arc::new(Mutex::new(head));
        let url = serve({
            let requests = requests.clone();
            let head = head.clone();
            move |request| {
                // The body repeats the path, as a page for 404 often does.
                let answer = response(*head.lock().unwrap(), &request.path);
                requests.lock().unwrap().push(Received {
                    id: request.headers["webhook-id"].clone(),
                    path: request.path,
                    payload: serde_json::from_slice(&request.body).unwrap(),
                });
                answer
            }
        });
        Self { url, requests, head }
    }

    fn new() -> Self {
        Self::answering("200 OK")
    }

    fn answer(&self, head: &'static str) {
        *self.head.lock().unwrap() = head;
    }

    fn requests(&self) -> Vec<Received> {
        self.requests.lock().unwrap().clone()
    }

    /// Lists each request's type, with the skill or the subject that it is about.
    fn events(&self) -> Vec<String> {
        let describe = |Received { payload, .. }: &Received| {
            let data = &payload["data"];
            let about = ["name", "subject", "session"].iter().find_map(|key| data[key].as_str());
            let kind = payload["type"].as_str().unwrap().strip_prefix("skills.").unwrap();
            format!("{kind} {}", about.unwrap_or_default())
        };
        self.requests().iter().map(describe).collect()
    }

    #[track_caller]
    fn wait_for(&self, requests: usize) {
        wait_until("the requests have come", || self.requests().len() >= requests);
    }

    /// Returns its entry in the settings, with `more` keys.
    fn entry(&self, name: &str, more: &str) -> String {
        entry(name, &self.url, more)
    }
}

fn entry(name: &str, url: &str, more: &str) -> String {
    format!("  {name}: {{url: '{url}/hook', secret_file: ../secret, {more}}}\n")
}

/// Gives the default home these entries, and no other setting.
fn configure(s: &Scratch, entries: &[String]) {
    s.write("secret", SECRET);
    s.write("home/config.yaml", format!("webhooks:\n{}", entries.concat()));
}

/// Returns the status of the first endpoint.
#[track_caller]
fn status(s: &Scratch) -> Value {
    s.json("lockmount webhooks status --json")[0].take()
}

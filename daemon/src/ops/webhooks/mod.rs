//! Tells the endpoints in the settings what happens in this home, at least once.
//!
//! ```text
//! arrivals and decisions ──gather──▶ outbox ──deliver──▶ endpoint
//! suggestions, gaps, refreshes ─────────▲
//! ```
//!
//! A command writes nothing for webhooks when it stores or decides: each endpoint has a position in
//! the registry's append-only tables, which moves in the same transaction that queues the messages.
//! Nor does a command send anything. It calls [`subscribe`] before its work, so that a new endpoint
//! starts from there, and [`wake`] after it, which starts a process that does the rest.

pub mod background;
mod deliver;
mod events;
mod gather;
mod schedule;
mod status;

use lockmount_skill::clock;
use lockmount_store::outbox::{Outbox, Subscription};

pub use self::background::wake;
pub use self::deliver::{Delivered, Selection, Tested, deliver, test};
pub use self::gather::Refreshing;
pub(super) use self::gather::{announce_gaps, announce_suggestions};
pub(super) use self::status::health;
pub use self::status::{EndpointState, EndpointStatus, MessageStatus, discard, status};
use crate::error::{Error, Result, ResultExt};
use crate::home::webhooks::Endpoint;
use crate::home::{Context, Home};

/// The most messages that wait for one endpoint, and also the most failed ones that are kept.
const MAX_MESSAGES: usize = 10_000;

/// A home's endpoints, with an outbox that knows each of them.
struct Webhooks {
    endpoints: Vec<Endpoint>,
    outbox: Outbox,
}

impl Webhooks {
    /// Brings the outbox in line with the settings, and writes only if they have changed. Returns
    /// `None` for a home that has never had an endpoint.
    fn open(home: &Home) -> Result<Option<Self>> {
        let endpoints = home.webhooks()?;
        if endpoints.is_empty() && !Outbox::exists(home.path()) {
            return Ok(None);
        }
        let store = home.open_store(Vec::new())?;
        let outbox = open_outbox(home)?;
        // In this order, a position can be past the latest only if the registry has lost rows.
        let known = outbox.subscriptions()?;
        let latest = store.position()?;
        if known.iter().any(|known| latest.is_behind(known.position)) {
            outbox.rewind(latest)?;
        }
        for endpoint in &endpoints {
            let address = endpoint.address();
            let is_same = |known: &Subscription| {
                known.name == endpoint.name && known.address.as_ref() == Some(&address)
            };
            if !known.iter().any(is_same) {
                outbox.subscribe(&endpoint.name, &address, latest, clock::now())?;
            }
        }
        for known in known.iter().filter(|known| known.address.is_some()) {
            if endpoints.iter().all(|endpoint| endpoint.name != known.name) {
                outbox.unsubscribe(&known.name)?;
            }
        }
        Ok(Some(Self { endpoints, outbox }))
    }
}

fn open_outbox(home: &Home) -> Result<Outbox> {
    Outbox::open(home.path()).map_err(|error| {
        Error::from(error).context("cannot open the webhooks' outbox").with_hint(format!(
            "if it is damaged, move {} away; a new one begins",
            home.path().join("store/webhooks").display()
        ))
    })
}

/// Makes each newly configured endpoint start at this moment. A failure is only a warning.
pub fn subscribe(cx: &Context) {
    // Settings that cannot be read are for the command itself to report.
    if let Err(error) = Webhooks::open(&cx.home)
        && cx.home.config().is_ok()
    {
        cx.notices.warn(error.context("webhooks may not be sent"));
    }
}

/// Returns the endpoint `name`, or all endpoints. It fails if there is none.
fn choose(home: &Home, name: Option<&str>) -> Result<Vec<Endpoint>> {
    let mut endpoints = home.webhooks().context("cannot read the webhooks")?;
    endpoints.retain(|endpoint| name.is_none_or(|name| endpoint.name == name));
    match name {
        _ if !endpoints.is_empty() => Ok(endpoints),
        Some(name) => Err(no_such_endpoint(name)),
        None => Err(Error::not_found("this home has no webhooks").with_hint(
            "add one under `webhooks` in its config.yaml; see `lockmount help webhooks`",
        )),
    }
}

fn no_such_endpoint(name: &str) -> Error {
    let message = if crate::home::config::is_host_name(name) {
        format!("there is no webhook called `{name}`")
    } else {
        // This may be a URL, with its token.
        "a webhook is named by its key in config.yaml".into()
    };
    Error::not_found(message).with_hint("`lockmount webhooks status` lists them")
}

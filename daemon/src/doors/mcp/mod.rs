//! A lock as an MCP server. Each client has a session of its own.

mod client;
mod handler;
mod http;
mod tools;

use std::sync::Arc;

use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use tokio::signal::unix::{SignalKind, signal};

use self::client::Client;
use self::handler::Handler;
pub use self::http::{Listening, serve as serve_http};
use crate::error::{Error, Result};
use crate::harness::Profile;
use crate::home::Context;
use crate::session::plan::{self, Capabilities, Plan, StoreHold};
use crate::session::{Options, Report};

/// The profile of every MCP client.
const PROFILE: &str = "mcp";

/// What every client's session is made from.
pub struct Door {
    cx: Context,
    options: Options,
    /// Whether the tool `skills_uses` is offered.
    has_uses: bool,
    on_end: Box<dyn Fn(Report) + Send + Sync>,
}

impl Door {
    /// Describes the sessions to serve. `on_end` gets the report of each that was used.
    ///
    /// With `has_uses`, clients also get a tool that gives the home's figures for their skills.
    pub fn new(
        cx: Context,
        options: Options,
        has_uses: bool,
        on_end: impl Fn(Report) + Send + Sync + 'static,
    ) -> Result<Self> {
        if options.harness.as_ref().is_some_and(|harness| harness != PROFILE) {
            return Err(Error::invalid("`mcp` serves every harness alike; leave --harness out"));
        }
        Ok(Self { cx, options, has_uses, on_end: Box::new(on_end) })
    }

    /// Plans one client's session.
    fn plan(&self) -> Result<(Plan, StoreHold)> {
        let profile = Profile::named(&self.cx.home, PROFILE)?;
        let capabilities = Capabilities::of_client(&profile);
        plan::for_session(&self.cx, &self.options, profile, &capabilities)
    }
}

/// Ends at the first signal to stop. From its call on, none is missed.
fn stopped() -> std::io::Result<impl Future<Output = ()>> {
    let [term, interrupt, hangup] =
        [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()].map(signal);
    let (mut term, mut interrupt, mut hangup) = (term?, interrupt?, hangup?);
    Ok(async move {
        tokio::select! { _ = term.recv() => {}, _ = interrupt.recv() => {}, _ = hangup.recv() => {} }
    })
}

/// Serves MCP to one client on standard input and output, until it leaves or a signal says to stop.
#[tracing::instrument(level = "debug", name = "mcp", skip_all)]
pub fn serve_stdio(door: Door) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let stopped = runtime.block_on(async { stopped() })?;
    let client = Arc::new(Client::start(Arc::new(door))?);
    let served = runtime.block_on(async {
        let serving = async {
            match Handler::of(client.clone()).serve(rmcp::transport::stdio()).await {
                Ok(service) => match service.waiting().await {
                    Ok(_) => Ok(()),
                    Err(error) => Err(Error::failed(error).context("the server failed")),
                },
                Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
                Err(error) => {
                    Err(Error::invalid(error).context("the client did not begin as MCP does"))
                }
            }
        };
        tokio::select! { served = serving => served, () = stopped => Ok(()) }
    });
    // Its reader of standard input may never return.
    runtime.shutdown_background();
    client.finish();
    served
}

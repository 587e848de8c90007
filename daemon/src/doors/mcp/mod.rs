//! Serves a lock over MCP. Each client has a session of its own.

mod client;
mod entries;
mod handler;
mod http;
mod pages;
mod tools;
mod uri;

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

/// An MCP server's settings, from which each client's session is made.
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

/// Returns a future that ends at SIGTERM, SIGINT or SIGHUP. No signal is missed from this call on,
/// even before the future is polled.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

/// Serves MCP to one client on standard input and output, until it leaves or a signal comes.
#[tracing::instrument(level = "debug", name = "mcp", skip_all)]
pub fn serve_stdio(door: Door) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let stopped = runtime.block_on(async { stop_signal() })?;
    let client = Arc::new(Client::start(Arc::new(door))?);
    let served = runtime.block_on(async {
        tokio::select! {
            served = answer_on_stdio(client.clone()) => served,
            () = stopped => Ok(()),
        }
    });
    // The runtime's thread that reads standard input may never return, so it is not waited for.
    runtime.shutdown_background();
    client.finish();
    served
}

/// Answers a client until it closes standard input.
async fn answer_on_stdio(client: Arc<Client>) -> Result<()> {
    let service = match Handler::for_client(client).serve(rmcp::transport::stdio()).await {
        Ok(service) => service,
        Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
        Err(error) => {
            return Err(Error::invalid(error).context("the client did not begin as MCP does"));
        }
    };
    service.waiting().await.map_err(|error| Error::failed(error).context("the server failed"))?;
    Ok(())
}

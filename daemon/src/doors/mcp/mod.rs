//! A lock as an MCP server. Each client has a session of its own.

mod client;
mod handler;
mod http;
mod tools;

use std::sync::Arc;

use anyhow::{Context, Result};
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use tokio::signal::unix::{SignalKind, signal};

use self::client::Client;
use self::handler::Handler;
pub use self::http::serve as serve_http;
use crate::home::Home;
use crate::session::{Ended, Session};

pub const PROFILE: &str = "mcp";

type Resolve = dyn Fn(&Home) -> Result<Session<'_>> + Send + Sync;

/// What every client's session is made from.
pub struct Door {
    pub home: Home,
    pub resolve: Box<Resolve>,
    pub at_end: Box<dyn Fn(Ended) + Send + Sync>,
    /// Whether `skills_uses` is offered.
    pub has_uses: bool,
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

pub fn serve_stdio(door: Door) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let stopped = runtime.block_on(async { stopped() })?;
    let client = Arc::new(Client::start(Arc::new(door))?);
    let served = runtime.block_on(async {
        let serving = async {
            match Handler::of(client.clone()).serve(rmcp::transport::stdio()).await {
                Ok(service) => service.waiting().await.map(drop).context("the server failed"),
                Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
                Err(error) => Err(error).context("the client did not begin as MCP does"),
            }
        };
        tokio::select! { served = serving => served, () = stopped => Ok(()) }
    });
    // Its reader of standard input may never return.
    runtime.shutdown_background();
    client.finish();
    served
}

//! Streamable HTTP, behind a bearer token.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use lockmount_store::{Digest, keep_secret};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::TcpListener;

use super::{Client, Door, Handler, stopped};
use crate::home::Home;
use crate::secrets::{self, MCP_TOKEN};
use crate::terminal;

const PATH: &str = "/mcp";
const TOKEN_FILE: &str = "keys/mcp.token";
const LEAST_TOKEN_BYTES: usize = 16;

/// Each has three threads and some ten descriptors.
const MOST_CLIENTS: usize = 256;

/// After this long with no request and no open stream, a client is taken to have gone.
const IDLE: Duration = Duration::from_secs(30 * 60);

/// Its hash, so that the time of a comparison tells nothing; and where a client's owner finds it.
fn token(home: &Home) -> Result<(Digest, String)> {
    let path = home.path().join(TOKEN_FILE);
    let (token, place) = match secrets::get(MCP_TOKEN).filter(|it| !it.is_empty()) {
        Some(token) => (token.to_owned(), format!("${MCP_TOKEN}")),
        None => {
            if !path.exists() {
                let mut secret = [0; 32];
                getrandom::fill(&mut secret).map_err(|error| anyhow!("{error}"))?;
                keep_secret(&path, &format!("{}\n", Digest::of(&secret).hex()))?;
            }
            (crate::config::decoded(&path)?, path.display().to_string())
        }
    };
    ensure!(
        token.trim().len() >= LEAST_TOKEN_BYTES,
        "the token in {place} is too short: it needs {LEAST_TOKEN_BYTES} characters"
    );
    Ok((Digest::of(token.trim().as_bytes()), place))
}

fn is_allowed(request: &Request<Incoming>, token: Digest) -> bool {
    let given =
        request.headers().get(AUTHORIZATION).and_then(|it| it.to_str().ok()?.split_once(' '));
    given.is_some_and(|(scheme, it)| {
        scheme.eq_ignore_ascii_case("bearer") && Digest::of(it.trim().as_bytes()) == token
    })
}

/// `ready` gets the URL once it listens.
pub fn serve(door: Door, address: SocketAddr, ready: impl FnOnce(&str)) -> Result<()> {
    // A lock that cannot be had is an error now, and not at the first client.
    (door.resolve)(&door.home)?;
    let ((token, place), door) = (token(&door.home)?, Arc::new(door));
    let clients = Arc::new(Mutex::new(Vec::<Weak<Client>>::new()));
    let (known, runtime) =
        (clients.clone(), tokio::runtime::Builder::new_multi_thread().enable_all().build()?);
    let admit = Arc::new(move || {
        let mut known = known.lock().unwrap_or_else(PoisonError::into_inner);
        known.retain(|it| it.strong_count() > 0);
        ensure!(known.len() < MOST_CLIENTS, "this server has {MOST_CLIENTS} clients already");
        let client = Arc::new(
            Client::start(door.clone())
                .inspect_err(|error| terminal::error(format_args!("{error:#}")))?,
        );
        known.push(Arc::downgrade(&client));
        Ok(client)
    });
    let served = runtime.block_on(async {
        let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        let (address, mut stopped) = (listener.local_addr()?, std::pin::pin!(stopped()?));
        let origins = [format!("http://{address}"), format!("http://localhost:{}", address.port())];
        // A proxy passes on its own `Host`, and a page that rebinds its name has no token.
        let config = StreamableHttpServerConfig::default().with_allowed_origins(origins).disable_allowed_hosts();
        if !address.ip().is_loopback() {
            terminal::warn("this is not loopback, and the token travels in the clear; put TLS in front");
        }
        let mut sessions = LocalSessionManager::default();
        sessions.session_config.keep_alive = Some(IDLE);
        let service = StreamableHttpService::new(move || Ok(Handler::waiting(admit.clone())), Arc::new(sessions), config);
        terminal::say(terminal::escape(format_args!("lockmount: serving MCP; the bearer token is in {place}")));
        ready(&format!("http://{address}{PATH}"));
        loop {
            let accepted = tokio::select! { accepted = listener.accept() => accepted, () = &mut stopped => return Ok(()) };
            let Ok((stream, _)) = accepted else {
                // Out of descriptors, most likely.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let service = service.clone();
            let answer = service_fn(move |request: Request<Incoming>| {
                let service = service.clone();
                async move {
                    let (status, why) = match (is_allowed(&request, token), request.uri().path().trim_end_matches('/')) {
                        (true, PATH) => return Ok::<_, Infallible>(service.handle(request).await),
                        (false, PATH) => (StatusCode::UNAUTHORIZED, "a bearer token is needed"),
                        _ => (StatusCode::NOT_FOUND, "MCP is at /mcp"),
                    };
                    let response = Response::builder().status(status).header(WWW_AUTHENTICATE, "Bearer");
                    Ok(response.body(Full::from(why).boxed()).unwrap_or_default())
                }
            });
            tokio::spawn(http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), answer));
        }
    });
    let left = Vec::from_iter(
        clients.lock().unwrap_or_else(PoisonError::into_inner).iter().filter_map(Weak::upgrade),
    );
    left.iter().for_each(|client| client.finish());
    served
}

//! Serves MCP's streamable HTTP transport, behind a bearer token.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use lockmount_skill::Digest;
use lockmount_store::keep_secret;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::TcpListener;

use super::{Client, Door, Handler, stop_signal};
use crate::error::{Error, Result, ResultExt};
use crate::home::{Home, env, text_file};

const PATH: &str = "/mcp";
const TOKEN_FILE: &str = "keys/mcp.token";
const MIN_TOKEN_BYTES: usize = 16;

/// The most clients at one time. Each has three threads and some ten descriptors.
const MAX_CLIENTS: usize = 256;

/// After this long with no request and no open stream, a client is taken to have gone.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// A server that has begun to listen.
#[derive(Clone, Debug)]
pub struct Listening {
    /// The URL to give to clients.
    pub url: String,
    /// The variable or the file that has the bearer token.
    pub token_place: String,
}

/// The bearer token.
struct Token {
    /// Its hash. Tokens are compared by hash, so that the time of a comparison tells nothing.
    hash: Digest,
    /// The variable or the file that it came from.
    place: String,
}

impl Token {
    /// Reads the token from its variable, or else from the home, where it is made on first use.
    fn load(home: &Home) -> Result<Self> {
        let (text, place) = match env::secret(env::MCP_TOKEN).filter(|token| !token.is_empty()) {
            Some(token) => (token.to_owned(), format!("${}", env::MCP_TOKEN)),
            None => {
                let path = home.path().join(TOKEN_FILE);
                if !path.exists() {
                    write_random_token(&path)?;
                }
                (text_file::read(&path)?, path.display().to_string())
            }
        };
        if text.trim().len() < MIN_TOKEN_BYTES {
            return Err(Error::invalid(format!(
                "the token in {place} is too short: it needs {MIN_TOKEN_BYTES} characters"
            )));
        }
        Ok(Self { hash: Digest::of(text.trim().as_bytes()), place })
    }
}

fn write_random_token(path: &Path) -> Result<()> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(Error::failed)?;
    Ok(keep_secret(path, &format!("{}\n", Digest::of(&secret).hex()))?)
}

/// Passes a request on only if it has the bearer token with this hash.
async fn require_token(State(hash): State<Digest>, request: Request, next: Next) -> Response {
    let header = request.headers().get(AUTHORIZATION).and_then(|header| header.to_str().ok());
    if let Some((scheme, token)) = header.and_then(|header| header.split_once(' '))
        && scheme.eq_ignore_ascii_case("bearer")
        && Digest::of(token.trim().as_bytes()) == hash
    {
        return next.run(request).await;
    }
    (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], "a bearer token is needed")
        .into_response()
}

/// The clients that have a session.
struct Clients {
    door: Arc<Door>,
    all: Mutex<Vec<Weak<Client>>>,
}

impl Clients {
    fn all(&self) -> MutexGuard<'_, Vec<Weak<Client>>> {
        self.all.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts the session of one more client.
    fn admit(&self) -> Result<Arc<Client>> {
        let mut all = self.all();
        all.retain(|client| client.strong_count() > 0);
        if all.len() >= MAX_CLIENTS {
            return Err(Error::conflict(format!("this server has {MAX_CLIENTS} clients already")));
        }
        let started = Client::start(self.door.clone());
        let client = Arc::new(started.inspect_err(|error| self.door.cx.notices.error(error))?);
        all.push(Arc::downgrade(&client));
        Ok(client)
    }

    /// Ends every session that is still running.
    fn finish(&self) {
        let remaining: Vec<_> = self.all().iter().filter_map(Weak::upgrade).collect();
        for client in remaining {
            client.finish();
        }
    }
}

/// Serves MCP at `address` until a signal says to stop. Each client has a session of its own.
#[tracing::instrument(level = "debug", name = "mcp", skip(door, on_listening))]
pub fn serve(door: Door, address: SocketAddr, on_listening: impl FnOnce(Listening)) -> Result<()> {
    // A lock that does not resolve is an error at the start, and not only at the first client.
    door.plan()?;
    let token = Token::load(&door.cx.home)?;
    let clients = Arc::new(Clients { door: Arc::new(door), all: Mutex::default() });
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        let address = listener.local_addr()?;
        let stopped = stop_signal()?;
        if !address.ip().is_loopback() {
            let warning =
                "this is not loopback, and the token travels in the clear; put TLS in front";
            clients.door.cx.notices.warn(warning);
        }
        let routes = routes(clients.clone(), address, token.hash);
        on_listening(Listening {
            url: format!("http://{address}{PATH}"),
            token_place: token.place,
        });
        tokio::select! {
            served = axum::serve(listener, routes) => Ok(served?),
            () = stopped => Ok(()),
        }
    });
    clients.finish();
    served
}

fn routes(clients: Arc<Clients>, address: SocketAddr, token: Digest) -> Router {
    let origins = [format!("http://{address}"), format!("http://localhost:{}", address.port())];
    // Any `Host` is allowed, since a proxy passes on its own. DNS rebinding gains a page nothing,
    // since the page has no token.
    let config =
        StreamableHttpServerConfig::default().with_allowed_origins(origins).disable_allowed_hosts();
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.keep_alive = Some(IDLE_TIMEOUT);
    let admit = Arc::new(move || clients.admit());
    let new_handler = move || Ok(Handler::on_initialize(admit.clone()));
    let service = StreamableHttpService::new(new_handler, Arc::new(sessions), config);
    Router::new()
        .route_service(PATH, service.clone())
        .route_service(&format!("{PATH}/"), service)
        .route_layer(middleware::from_fn_with_state(token, require_token))
        .fallback((StatusCode::NOT_FOUND, "MCP is at /mcp"))
}

//! Reads the files of a stranger's static site, within limits of size and time.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::stream;
use lockmount_skill::open_regular;
use reqwest::StatusCode;
use reqwest::header::{ACCEPT_ENCODING, CONTENT_ENCODING};
use reqwest::redirect::Policy;

use super::web::gunzip;
use super::{USER_AGENT, read_bounded, root_cause};
use crate::error::{Error, Result, ResultExt};
use crate::home::indexes::IndexAddress;

/// How long one file may take in all, so that a server cannot drip it for ever.
const FILE_TIMEOUT: Duration = Duration::from_secs(60);

/// How long a server may be silent.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(10);

const MAX_REDIRECTS: usize = 5;

/// A site in a folder or on a server.
pub enum StaticSite {
    /// The root folder.
    Folder(PathBuf),
    /// The root's URL, and what asks the server.
    Web(String, reqwest::Client, tokio::runtime::Runtime),
}

impl StaticSite {
    /// Makes a client, and sends no request yet. It follows redirects only within the same server.
    pub fn open(address: &IndexAddress) -> Result<Self> {
        let origin = match address {
            IndexAddress::Folder(folder) => return Ok(Self::Folder(folder.clone())),
            IndexAddress::Web(url) => url.origin(),
        };
        let runtime = super::runtime()?;
        let redirects = Policy::custom(move |attempt| {
            if attempt.url().origin() == origin && attempt.previous().len() <= MAX_REDIRECTS {
                attempt.follow()
            } else {
                attempt.stop()
            }
        });
        let mut builder = reqwest::Client::builder()
            .user_agent(USER_AGENT)
            .timeout(FILE_TIMEOUT)
            .connect_timeout(SILENCE_TIMEOUT)
            .read_timeout(SILENCE_TIMEOUT)
            .redirect(redirects);
        if address.is_loopback() {
            // A proxy would take plain http off this machine.
            builder = builder.no_proxy();
        }
        Ok(Self::Web(address.to_string(), builder.build()?, runtime))
    }

    /// Reads the file at `path`, or returns `None` if there is none. One of over `max_bytes` is an error.
    pub fn read(&self, path: &str, max_bytes: u64) -> Result<Option<Vec<u8>>> {
        let bytes = match self {
            Self::Folder(root) => read_file(&root.join(path), max_bytes).map_err(Error::from),
            Self::Web(root, client, runtime) => {
                runtime.block_on(download(client, format!("{root}/{path}"), max_bytes))
            }
        };
        let bytes = bytes.with_context(|| format!("cannot read {path}"))?;
        if bytes.as_ref().is_some_and(|bytes| bytes.len() as u64 > max_bytes) {
            return Err(Error::invalid(format!("{path} is too large: over {max_bytes} bytes")));
        }
        Ok(bytes)
    }
}

/// Reads a regular file to its end, or until there are more than `max_bytes`.
fn read_file(path: &Path, max_bytes: u64) -> io::Result<Option<Vec<u8>>> {
    let (file, _) = match open_regular(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let mut bytes = Vec::new();
    file.take(max_bytes + 1).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

/// Downloads a file to its end, or until there are more than `max_bytes`, packed or unpacked.
async fn download(
    client: &reqwest::Client,
    url: String,
    max_bytes: u64,
) -> Result<Option<Vec<u8>>> {
    let unreachable = |error: reqwest::Error| Error::unreachable(root_cause(&error));
    let request = client.get(url).header(ACCEPT_ENCODING, "gzip");
    let response = request.send().await.map_err(unreachable)?;
    match response.status() {
        StatusCode::OK => {}
        // A bucket that may not be listed says 403 of a file that it lacks.
        StatusCode::NOT_FOUND | StatusCode::GONE | StatusCode::FORBIDDEN => return Ok(None),
        status if status.is_redirection() => {
            let cause = "it redirects to another server, or in a circle";
            return Err(Error::invalid(cause).with_hint("give the address that the index has now"));
        }
        status => return Err(Error::unreachable(format!("the server answered {status}"))),
    }
    let encoding = response.headers().get(CONTENT_ENCODING);
    let is_packed = encoding.is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"gzip"));
    let chunks = stream::try_unfold(response, |mut response| async {
        Ok::<_, reqwest::Error>(response.chunk().await?.map(|chunk| (chunk, response)))
    });
    // Packing makes hashes a little larger.
    let max_sent = if is_packed { max_bytes * 2 + 1024 } else { max_bytes };
    let bytes = read_bounded(Box::pin(chunks), max_sent).await.map_err(unreachable)?;
    if !is_packed || bytes.len() as u64 > max_sent {
        return Ok(Some(bytes));
    }
    gunzip(&bytes, max_bytes).map(Some).map_err(|error| Error::invalid(root_cause(&error)))
}

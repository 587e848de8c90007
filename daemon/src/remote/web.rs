//! Reads from web servers that compress their answers, or send them in chunks.
//!
//! `object_store` does neither: it asks for no compression, and needs a `Content-Length`. So such an
//! answer is read here, and passed on as a plain one.

use std::io::Read;

use async_trait::async_trait;
use flate2::read::MultiGzDecoder;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService, ReqwestConnector,
};
use reqwest::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, HeaderValue, RANGE};
use reqwest::{Method, StatusCode};

/// Room for gzip's own headers, which can make a small file larger.
const GZIP_OVERHEAD: u64 = 64 << 10;

/// An extension of a request: reading stops once there are more than this many decompressed bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct MaxBytes(pub u64);

/// Makes the client of a web server.
#[derive(Debug)]
pub(super) struct Decoding;

impl HttpConnector for Decoding {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(DecodingClient(ReqwestConnector::default().connect(options)?)))
    }
}

/// An HTTP client whose answers to a `GET` are never compressed, and always have a length.
#[derive(Debug)]
struct DecodingClient(HttpClient);

#[async_trait]
impl HttpService for DecodingClient {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // A range resumes a plain answer that broke off, so it must be plain too.
        let is_whole = request.method() == Method::GET && !request.headers().contains_key(RANGE);
        let limit = request.extensions().get::<MaxBytes>().copied().filter(|_| is_whole);
        let Some(MaxBytes(max_bytes)) = limit else { return self.0.execute(request).await };
        request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        let response = self.0.execute(request).await?;
        if response.status() != StatusCode::OK {
            return Ok(response);
        }

        let (mut head, body) = response.into_parts();
        let encoding = head.headers.remove(CONTENT_ENCODING);
        let encoding = encoding.map(|name| String::from_utf8_lossy(name.as_bytes()).to_lowercase());
        let bytes = match encoding.as_deref() {
            None | Some("" | "identity") if head.headers.contains_key(CONTENT_LENGTH) => {
                return Ok(HttpResponse::from_parts(head, body));
            }
            None | Some("" | "identity") => read(body, max_bytes).await?,
            Some("gzip" | "x-gzip") => {
                let max_packed = max_bytes.saturating_mul(2).saturating_add(GZIP_OVERHEAD);
                gunzip(&read(body, max_packed).await?, max_bytes)?
            }
            Some(other) => {
                return Err(undecodable(format!("it answered in `{other}`, and not in gzip")));
            }
        };
        head.headers.insert(CONTENT_LENGTH, bytes.len().into());
        Ok(HttpResponse::from_parts(head, bytes.into()))
    }
}

/// Reads a body to its end, or until there are more than `max_bytes`.
async fn read(body: HttpResponseBody, max_bytes: u64) -> Result<Vec<u8>, HttpError> {
    super::read_bounded(body.bytes_stream(), max_bytes).await
}

/// Decompresses `packed` to its end, or until there are more than `max_bytes`.
pub(super) fn gunzip(packed: &[u8], max_bytes: u64) -> Result<Vec<u8>, HttpError> {
    let mut bytes = Vec::new();
    let mut decoder = MultiGzDecoder::new(packed).take(max_bytes.saturating_add(1));
    match decoder.read_to_end(&mut bytes) {
        Ok(_) => Ok(bytes),
        Err(error) => Err(undecodable(format!("its answer is not valid gzip: {error}"))),
    }
}

fn undecodable(message: String) -> HttpError {
    HttpError::new(HttpErrorKind::Decode, std::io::Error::other(message))
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::read::GzEncoder;

    use super::*;

    #[test]
    fn the_limit_holds_for_the_decompressed_bytes() {
        let mut packed = Vec::new();
        let zeros = std::io::repeat(0).take(1 << 20);
        GzEncoder::new(zeros, Compression::default()).read_to_end(&mut packed).unwrap();
        assert_eq!(gunzip(&packed, 5000).unwrap().len(), 5001);
        assert_eq!(gunzip(&packed, u64::MAX).unwrap().len(), 1 << 20);
        assert!(gunzip(&packed[..packed.len() / 2], u64::MAX).is_err());
    }
}

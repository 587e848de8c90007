//! Gives S3, a folder and a web server one blocking interface.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use lockmount_skill::Digest;
use lockmount_store::remote::{Got, Objects};
use lockmount_store::{Error, Result};
use object_store::aws::AmazonS3Builder;
use object_store::http::HttpBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path as ObjectPath;
use object_store::prefix::PrefixStore;
use object_store::{
    ClientOptions, GetOptions, GetResult, ObjectStore, ObjectStoreExt, PutMode, RetryConfig,
    UpdateVersion,
};

use super::credentials;
use super::sign_in::RefusingWebPages;
use crate::home::{Location, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

/// How long after its first try a request may still be tried again.
const RETRY_TIMEOUT: Duration = Duration::from_secs(20);

/// How long a writer waits for the lock of a folder, and how often it tries to take it.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
const LOCK_INTERVAL: Duration = Duration::from_millis(10);

/// How long a bucket's requests are waited for, and whether they are tried again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timeouts {
    /// A minute of silence, and five more tries.
    Usual,
    /// A few seconds, and one try, for a caller that will soon ask again.
    Short,
}

impl Timeouts {
    fn retry_config(self) -> RetryConfig {
        let max_retries = match self {
            Self::Usual => 5,
            Self::Short => 0,
        };
        RetryConfig { max_retries, retry_timeout: RETRY_TIMEOUT, ..Default::default() }
    }

    fn client_options(self) -> ClientOptions {
        let read_timeout = match self {
            Self::Usual => Duration::from_secs(60),
            Self::Short => Duration::from_secs(4),
        };
        // A large file may take any time in all, so only a silence times out.
        ClientOptions::new()
            .with_allow_http(true)
            .with_timeout_disabled()
            .with_read_timeout(read_timeout)
            .with_connect_timeout(CONNECT_TIMEOUT)
    }
}

/// What a request is for.
#[derive(Clone, Copy, Debug)]
enum Action {
    Read,
    List,
    Write,
}

impl Action {
    /// Returns the words that complete "cannot … URL".
    fn verb(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::List => "list",
            Self::Write => "write to",
        }
    }

    fn works_on_web_server(self) -> bool {
        match self {
            Self::Read => true,
            Self::List | Self::Write => false,
        }
    }
}

/// A store of objects: an S3 bucket, a folder, or a web server, which can only be read.
///
/// It has a runtime of its own, and so cannot be used from async code.
pub struct Bucket {
    url: Url,
    /// The folder, if the bucket is a folder.
    folder: Option<PathBuf>,
    objects: Box<dyn ObjectStore>,
    runtime: tokio::runtime::Runtime,
}

impl Bucket {
    /// Makes a client for the bucket at `url`. It sends no request yet.
    pub fn open(url: &Url, timeouts: Timeouts) -> crate::error::Result<Self> {
        let runtime = super::runtime()?;
        let prefix = ObjectPath::from_url_path(url.path())?;
        let mut folder = None;
        let objects: Box<dyn ObjectStore> = match url.location() {
            Location::Folder(path) => {
                folder = Some(path);
                Box::new(PrefixStore::new(LocalFileSystem::new().with_fsync(true), prefix))
            }
            Location::S3(name) => {
                let builder = AmazonS3Builder::new()
                    .with_client_options(timeouts.client_options())
                    .with_http_connector(RefusingWebPages)
                    .with_retry(timeouts.retry_config());
                let builder = credentials::configure(builder).with_bucket_name(name);
                Box::new(PrefixStore::new(builder.build()?, prefix))
            }
            Location::Web => Box::new(
                HttpBuilder::new()
                    .with_url(url.as_str())
                    .with_client_options(timeouts.client_options())
                    .with_retry(timeouts.retry_config())
                    .build()?,
            ),
        };
        Ok(Self { url: url.clone(), folder, objects, runtime })
    }

    /// Returns whether the bucket is a folder that has nothing at `path`, as is the case for a
    /// network share that is not mounted.
    pub fn lacks_folder(&self, path: &str) -> bool {
        self.folder.as_ref().is_some_and(|root| !root.join(path).exists())
    }

    /// Lists the paths under `folder` that sort after the path `after`.
    pub fn list(&self, folder: &str, after: &str) -> Result<Vec<String>> {
        if let Some(root) = self.folder.as_ref().filter(|root| !root.is_dir()) {
            return Err(self.error(Action::List, format!("there is no folder {}", root.display())));
        }
        self.request(Action::List, folder, async |folder| {
            let found = self.objects.list_with_offset(Some(folder), &ObjectPath::parse(after)?);
            found.map_ok(|object| object.location.to_string()).try_collect().await
        })
    }

    /// Runs one request about `path`, and waits for its result.
    fn request<T>(
        &self,
        action: Action,
        path: &str,
        send: impl AsyncFnOnce(&ObjectPath) -> object_store::Result<T>,
    ) -> Result<T> {
        let url = self.url.as_str();
        let _span = tracing::debug_span!("request", action = action.verb(), url, path).entered();
        if self.url.location() == Location::Web && !action.works_on_web_server() {
            let cause = "a web server can only be pulled from; give the bucket or folder behind it";
            return Err(self.error(action, cause));
        }
        let path = ObjectPath::parse(path).map_err(|error| self.error(action, error))?;
        let result = self.runtime.block_on(send(&path));
        result.map_err(|error| self.error(action, super::root_cause(&error)))
    }

    fn error(&self, action: Action, cause: impl ToString) -> Error {
        let source = cause.to_string().into();
        Error::Remote { action: action.verb(), url: self.url.to_string(), source }
    }

    /// Does [`Objects::swap`] in a folder, which has no conditional write, by holding its lock.
    fn swap_in_folder(
        &self,
        folder: &Path,
        path: &str,
        bytes: Vec<u8>,
        tag: Option<&str>,
    ) -> Result<bool> {
        let _lock = lock_folder(folder).map_err(|error| self.error(Action::Write, error))?;
        let is_as_expected = match self.get(path, u64::MAX, tag)? {
            Got::Unchanged => true,
            Got::Missing => tag.is_none(),
            Got::Found { .. } => false,
        };
        if is_as_expected {
            self.put(path, bytes)?;
        }
        Ok(is_as_expected)
    }
}

impl Objects for Bucket {
    fn url(&self) -> &str {
        self.url.as_str()
    }

    fn get(&self, path: &str, max_bytes: u64, unless: Option<&str>) -> Result<Got> {
        // A file's own tag comes from its time and its inode, which can both repeat. So in a
        // folder, the tag is the hash of the content.
        let is_tagged_by_hash = self.folder.is_some();
        let if_none_match = unless.filter(|_| !is_tagged_by_hash).map(Into::into);
        let options = GetOptions { if_none_match, ..Default::default() };
        self.request(Action::Read, path, async |path| {
            let found = match self.objects.get_opts(path, options).await {
                Err(object_store::Error::NotFound { .. }) => return Ok(Got::Missing),
                Err(object_store::Error::NotModified { .. }) => return Ok(Got::Unchanged),
                found => found?,
            };
            let tag = found.meta.e_tag.clone();
            let bytes = read_body(found, max_bytes).await?;
            if !is_tagged_by_hash {
                return Ok(Got::Found { bytes, tag });
            }
            let hash = Digest::of(&bytes).hex();
            if unless == Some(&hash) {
                return Ok(Got::Unchanged);
            }
            Ok(Got::Found { bytes, tag: Some(hash) })
        })
    }

    fn has(&self, path: &str) -> Result<bool> {
        // Only a writer asks, so a failure is reported as a failure to write.
        self.request(Action::Write, path, async |path| match self.objects.head(path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            found => found.map(|_| true),
        })
    }

    fn put(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        self.request(Action::Write, path, async |path| {
            self.objects.put(path, bytes.into()).await.map(drop)
        })
    }

    fn swap(&self, path: &str, bytes: Vec<u8>, tag: Option<&str>) -> Result<bool> {
        if let Some(folder) = &self.folder {
            return self.swap_in_folder(folder, path, bytes, tag);
        }
        let mode = match tag {
            Some(tag) => PutMode::Update(UpdateVersion { e_tag: Some(tag.into()), version: None }),
            None => PutMode::Create,
        };
        self.request(Action::Write, path, async |path| {
            match self.objects.put_opts(path, bytes.into(), mode.into()).await {
                Err(
                    object_store::Error::Precondition { .. }
                    | object_store::Error::AlreadyExists { .. },
                ) => Ok(false),
                written => written.map(|_| true),
            }
        })
    }
}

/// Reads an object to its end, or until there are more than `max_bytes`.
async fn read_body(object: GetResult, max_bytes: u64) -> object_store::Result<Vec<u8>> {
    let mut stream = object.into_stream();
    let mut bytes = Vec::new();
    while bytes.len() as u64 <= max_bytes
        && let Some(chunk) = stream.try_next().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// Takes the lock of a folder, which is made if it is missing. Dropping the file releases the lock.
fn lock_folder(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    let file = File::options().append(true).create(true).open(folder.join(".lock"))?;
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if started.elapsed() < LOCK_TIMEOUT => {
                std::thread::sleep(LOCK_INTERVAL);
            }
            Err(TryLockError::WouldBlock) => {
                let seconds = LOCK_TIMEOUT.as_secs();
                let message = format!("another process has held its .lock for {seconds} s");
                return Err(io::Error::other(message));
            }
        }
    }
}

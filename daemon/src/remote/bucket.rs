//! S3, a folder or a web server, as one blocking interface.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use lockmount_skill::Digest;
use lockmount_store::remote::{Got, Objects};
use lockmount_store::{Error, Result};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{
    ClientOptions, GetOptions, ObjectStore, ObjectStoreExt, PutMode, RetryConfig, UpdateVersion,
};

use super::sign_in::RefusingWebPages;
use crate::home::{Location, Url, env};

/// How long a bucket's requests are waited for, and whether they are tried again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timeouts {
    /// A minute of silence, and five more tries.
    Usual,
    /// A few seconds, and one try, for a caller that will soon ask again.
    Short,
}

/// S3, a folder or a web server.
pub struct Bucket {
    url: Url,
    /// Set if it is one.
    folder: Option<PathBuf>,
    objects: Box<dyn ObjectStore>,
    runtime: tokio::runtime::Runtime,
}

impl Bucket {
    pub fn open(url: &Url, timeouts: Timeouts) -> crate::error::Result<Self> {
        let runtime = super::runtime()?;
        let is_usual = timeouts == Timeouts::Usual;
        let retry = RetryConfig {
            max_retries: if is_usual { 5 } else { 0 },
            retry_timeout: Duration::from_secs(20),
            ..Default::default()
        };
        // A large file may take long, but not a silence.
        let silence = Duration::from_secs(if is_usual { 60 } else { 4 });
        let client = ClientOptions::new()
            .with_allow_http(true)
            .with_timeout_disabled()
            .with_read_timeout(silence)
            .with_connect_timeout(Duration::from_secs(4));
        let mut folder = None;
        let prefix = Path::from_url_path(url.path())?;
        let objects: Box<dyn ObjectStore> = match url.location() {
            Location::Folder(path) => {
                folder = Some(path);
                let files = object_store::local::LocalFileSystem::new().with_fsync(true);
                Box::new(PrefixStore::new(files, prefix))
            }
            Location::S3(name) => {
                let builder = AmazonS3Builder::new()
                    .with_client_options(client)
                    .with_http_connector(RefusingWebPages)
                    .with_retry(retry);
                let builder = from_environment(builder).with_bucket_name(name);
                Box::new(PrefixStore::new(builder.build()?, prefix))
            }
            Location::Web => Box::new(
                object_store::http::HttpBuilder::new()
                    .with_url(url.as_str())
                    .with_client_options(client)
                    .with_retry(retry)
                    .build()?,
            ),
        };
        Ok(Self { url: url.clone(), folder, objects, runtime })
    }

    fn failed(&self, action: &'static str, cause: impl ToString) -> Error {
        Error::Remote { action, url: self.url.to_string(), source: cause.to_string().into() }
    }

    fn wait<T>(
        &self,
        action: &'static str,
        path: &str,
        work: impl AsyncFnOnce(&Path) -> object_store::Result<T>,
    ) -> Result<T> {
        let _span =
            tracing::debug_span!("request", action, url = self.url.as_str(), path).entered();
        if action != "read" && self.url.location() == Location::Web {
            return Err(self.failed(
                action,
                "a web server can only be pulled from; give the bucket or folder behind it",
            ));
        }
        let path = Path::parse(path).map_err(|error| self.failed(action, error))?;
        self.runtime
            .block_on(work(&path))
            .map_err(|error| self.failed(action, super::root_cause(&error)))
    }

    /// As a share does that is not mounted.
    pub fn lacks_folder(&self, path: &str) -> bool {
        self.folder.as_ref().is_some_and(|root| !root.join(path).exists())
    }

    /// The paths under a folder that sort after `first`.
    pub fn list(&self, folder: &str, first: &str) -> Result<Vec<String>> {
        if let Some(root) = self.folder.as_ref().filter(|it| !it.is_dir()) {
            return Err(self.failed("list", format!("there is no folder {}", root.display())));
        }
        self.wait("list", folder, async |folder| {
            let found = self.objects.list_with_offset(Some(folder), &Path::parse(first)?);
            found.map_ok(|it| it.location.to_string()).try_collect().await
        })
    }
}

fn take_turn(folder: &std::path::Path) -> std::io::Result<File> {
    fs::create_dir_all(folder)?;
    let (turn, started) =
        (File::options().append(true).create(true).open(folder.join(".lock"))?, Instant::now());
    loop {
        match turn.try_lock() {
            Err(TryLockError::WouldBlock) if started.elapsed().as_secs() < 10 => {
                std::thread::sleep(Duration::from_millis(10))
            }
            Err(TryLockError::WouldBlock) => {
                return Err(std::io::Error::other("another process has held its .lock for 10 s"));
            }
            locked => return Ok(locked.map(|()| turn)?),
        }
    }
}

/// With no source of credentials it signs nothing, and does not go asking an instance's metadata.
fn from_environment(mut builder: AmazonS3Builder) -> AmazonS3Builder {
    let mut settings = BTreeMap::new();
    for (name, value) in std::env::vars_os() {
        let name = name.to_str().and_then(|name| name.strip_prefix("AWS_"));
        if let Some((name, value)) = name.zip(value.into_string().ok()) {
            settings.insert(name.to_owned(), value);
        }
    }
    settings.retain(|_, value| !value.is_empty());
    let mut private = Vec::new();
    for (name, value) in env::secrets().iter().filter(|(_, value)| !value.is_empty()) {
        private.extend(name.strip_prefix(env::AWS_PREFIX).map(|name| (name.into(), value.into())));
    }
    // The usual token belongs to the usual key.
    if private.iter().any(|(name, _)| name == "ACCESS_KEY_ID") {
        settings.remove("SESSION_TOKEN");
    }
    // The private ones come last, and so win.
    for (name, value) in settings.into_iter().chain(private) {
        if let Ok(key) = format!("aws_{}", name.to_lowercase()).parse() {
            builder = builder.with_config(key, value);
        }
    }
    let sources = [
        Key::AccessKeyId,
        Key::WebIdentityTokenFile,
        Key::ContainerCredentialsRelativeUri,
        Key::ContainerCredentialsFullUri,
        Key::MetadataEndpoint,
    ];
    match sources.iter().any(|key| builder.get_config_value(key).is_some()) {
        true => builder,
        false => builder.with_skip_signature(true),
    }
}

impl Objects for Bucket {
    fn url(&self) -> &str {
        self.url.as_str()
    }

    fn get(&self, path: &str, most: u64, unless: Option<&str>) -> Result<Got> {
        self.wait("read", path, async |path| {
            let options = GetOptions {
                if_none_match: unless.filter(|_| self.folder.is_none()).map(Into::into),
                ..Default::default()
            };
            let found = match self.objects.get_opts(path, options).await {
                Err(object_store::Error::NotFound { .. }) => return Ok(Got::Missing),
                Err(object_store::Error::NotModified { .. }) => return Ok(Got::Unchanged),
                found => found?,
            };
            let (tag, mut stream, mut bytes) =
                (found.meta.e_tag.clone(), found.into_stream(), Vec::new());
            while bytes.len() as u64 <= most
                && let Some(chunk) = stream.try_next().await?
            {
                bytes.extend_from_slice(&chunk);
            }
            // A file's own tag rests on its time and its inode, which can both repeat.
            Ok(match self.folder.as_ref().map(|_| Digest::of(&bytes).hex()) {
                Some(hash) if Some(&*hash) == unless => Got::Unchanged,
                hash => Got::Found { bytes, tag: hash.or(tag) },
            })
        })
    }

    fn has(&self, path: &str) -> Result<bool> {
        self.wait("write to", path, async |path| match self.objects.head(path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            found => found.map(|_| true),
        })
    }

    fn put(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        self.wait("write to", path, async |path| {
            self.objects.put(path, bytes.into()).await.map(drop)
        })
    }

    fn swap(&self, path: &str, bytes: Vec<u8>, tag: Option<&str>) -> Result<bool> {
        if let Some(folder) = &self.folder {
            let _turn = take_turn(folder).map_err(|error| self.failed("write to", error))?;
            return match (self.get(path, u64::MAX, tag)?, tag) {
                (Got::Unchanged, _) | (Got::Missing, None) => self.put(path, bytes).map(|()| true),
                _ => Ok(false),
            };
        }
        let mode = tag.map_or(PutMode::Create, |tag| {
            PutMode::Update(UpdateVersion { e_tag: Some(tag.into()), version: None })
        });
        self.wait("write to", path, async |path| {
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

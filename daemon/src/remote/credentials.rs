//! Takes the settings and credentials for S3 from the environment.
//!
//! Each usual variable `AWS_X` has a private form, `LOCKMOUNT_AWS_X`, which wins over it and which
//! no child of lockmount's inherits.

use std::collections::BTreeMap;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

use crate::home::env;

/// The settings of which each names a source of credentials.
const CREDENTIAL_SOURCES: [Key; 5] = [
    Key::AccessKeyId,
    Key::WebIdentityTokenFile,
    Key::ContainerCredentialsRelativeUri,
    Key::ContainerCredentialsFullUri,
    Key::MetadataEndpoint,
];

/// Applies the environment's settings to an S3 client.
///
/// If they name no source of credentials, the client signs nothing. By default it would ask the
/// instance's metadata service.
pub(super) fn configure(mut builder: AmazonS3Builder) -> AmazonS3Builder {
    let mut usual = usual_settings();
    let private = private_settings();
    // The usual session token is valid only with the usual key.
    if private.iter().any(|(name, _)| name == "ACCESS_KEY_ID") {
        usual.remove("SESSION_TOKEN");
    }
    // The private settings come last, and so win.
    for (name, value) in usual.into_iter().chain(private) {
        if let Ok(key) = format!("aws_{}", name.to_lowercase()).parse() {
            builder = builder.with_config(key, value);
        }
    }
    let has_source = CREDENTIAL_SOURCES.iter().any(|key| builder.get_config_value(key).is_some());
    if has_source { builder } else { builder.with_skip_signature(true) }
}

/// Returns the `AWS_` variables that are not empty, without that prefix.
fn usual_settings() -> BTreeMap<String, String> {
    let mut settings = BTreeMap::new();
    for (name, value) in std::env::vars_os() {
        if let Some(name) = name.to_str().and_then(|name| name.strip_prefix("AWS_"))
            && let Ok(value) = value.into_string()
        {
            settings.insert(name.to_owned(), value);
        }
    }
    settings.retain(|_, value| !value.is_empty());
    settings
}

/// Returns the `LOCKMOUNT_AWS_` variables that are not empty, without that prefix.
fn private_settings() -> Vec<(String, String)> {
    let mut settings = Vec::new();
    for (name, value) in env::secrets() {
        if let Some(name) = name.strip_prefix(env::AWS_PREFIX)
            && !value.is_empty()
        {
            settings.push((name.into(), value.into()));
        }
    }
    settings
}

//! A lock as a folder for any web server.
//!
//! ```text
//! .well-known/agent-skills/index.json
//! .well-known/agent-skills/archives/NAME-HASH.zip    each skill, and the plugin of them all
//! .claude-plugin/marketplace.json
//! ```
//!
//! Archives are written before the files that name them, and old ones are removed after.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use lockmount_store::{Blobs, Digest, save};
use serde::Serialize;
use serde_json::{Value, json};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

use super::Shown;
use crate::fleet::Url;
use crate::session::Session;
use crate::terminal::warn;
use crate::view::View;

const WELL_KNOWN: &str = ".well-known/agent-skills";
const ARCHIVES: &str = "archives";
const MARKETPLACE: &str = ".claude-plugin/marketplace.json";
const SCHEMA: &str = "https://schemas.agentskills.io/discovery/0.2.0/schema.json";

const HASH_DIGITS: usize = 16;
const MOST_DESCRIPTION_UNITS: usize = 1024;
const MOST_PLUGIN_BYTES: usize = 256 << 20;

/// An entry of the index.
#[derive(Serialize)]
pub struct Entry {
    pub name: String,
    #[serde(rename = "type")]
    kind: &'static str,
    description: String,
    pub url: String,
    pub digest: Digest,
}

/// By path, each with whether it is executable.
type Files = BTreeMap<String, (Vec<u8>, bool)>;

/// Not compressed, so that its bytes do not move with a compressor's release.
fn archive(files: &Files) -> Result<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Stored)
        .last_modified_time(DateTime::default());
    for (path, (bytes, is_executable)) in files {
        zip.start_file(path, options.unix_permissions(if *is_executable { 0o755 } else { 0o644 }))?;
        zip.write_all(bytes)?;
    }
    Ok(zip.finish()?.into_inner())
}

fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    let written =
        fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| save(path, bytes));
    written.with_context(|| format!("cannot write {}", path.display()))
}

fn remove(path: &Path) -> Result<()> {
    fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))
}

/// Whether it is named as an archive from here is.
fn is_our_archive(path: &str) -> bool {
    let hash = path.strip_suffix(".zip").and_then(|it| it.rsplit_once('-')).map(|(_, hash)| hash);
    hash.is_some_and(|it| it.len() == HASH_DIGITS && it.bytes().all(|it| it.is_ascii_hexdigit()))
}

/// Whether the file is missing, or has in `list` only archives from here, each at `url`.
fn is_ours(file: &Path, list: &str, url: &str) -> bool {
    let Ok(bytes) = fs::read(file) else { return true };
    let all = serde_json::from_slice::<Value>(&bytes).unwrap_or_default();
    let is_ours = |it: &Value| it.pointer(url).and_then(Value::as_str).is_some_and(is_our_archive);
    all[list].as_array().is_some_and(|all| all.iter().all(is_ours))
}

/// `base` is where the folder will be served, and `plugin` what Claude Code is to call it.
pub fn publish(
    session: &Session,
    folder: &Path,
    base: Option<&Url>,
    plugin: &str,
) -> Result<Vec<Entry>> {
    let (index, market) = (folder.join(WELL_KNOWN).join("index.json"), folder.join(MARKETPLACE));
    let is_our_market = is_ours(&market, "plugins", "/source/url");
    for (file, is_free) in
        [(&index, is_ours(&index, "skills", "/url")), (&market, is_our_market || base.is_none())]
    {
        ensure!(
            is_free,
            "{} has entries that `publish` did not write; move it, or give another folder",
            file.display()
        );
    }
    let mut view =
        View::new(session.layout(&Default::default()), Blobs::in_home(session.home.path()), ());
    let (known, mut entries, mut kept, mut together) =
        (folder.join(WELL_KNOWN), Vec::new(), Vec::new(), Files::new());
    let mut keep = |name: &str, bytes: Vec<u8>| {
        let digest = Digest::of(&bytes);
        let name = name.replace(|c: char| !c.is_ascii(), "_");
        let url = format!("{ARCHIVES}/{name}-{}.zip", &digest.hex()[..HASH_DIGITS]);
        kept.push(known.join(&url));
        write(&known.join(&url), bytes).map(|()| (url, digest))
    };
    for skill in Shown::all(&mut view) {
        let (skill, mut files) = (skill?, Files::new());
        for file in &skill.files {
            let bytes = view
                .peek(file.inode)
                .with_context(|| format!("{}/{} cannot be served", skill.name, file.path))?;
            files.insert(file.path.clone(), (bytes, file.is_executable));
        }
        if !skill.name.is_ascii() || files.len() > 1000 || skill.bytes() > 50 << 20 {
            warn(format_args!(
                "`npx skills` will pass over `{}`: it takes names in ASCII, 1,000 files and 50 MiB",
                skill.name
            ));
        }
        let (url, digest) = keep(&skill.name, archive(&files)?)?;
        together.extend(
            files
                .into_iter()
                .filter(|_| base.is_some())
                .map(|(path, it)| (format!("skills/{}/{path}", skill.name), it)),
        );
        // JavaScript counts in UTF-16.
        let units = skill.fields.description.chars().scan(0, |units, c| {
            *units += c.len_utf16();
            (*units <= MOST_DESCRIPTION_UNITS).then_some(c)
        });
        entries.push(Entry {
            description: units.collect(),
            name: skill.name,
            kind: "archive",
            url,
            digest,
        });
    }
    let marketplace = base.map(|base| -> Result<Value> {
        let about = json!({"name": plugin, "description": "The skills of one lock, from lockmount"});
        together.insert(".claude-plugin/plugin.json".into(), (about.to_string().into(), false));
        let bytes = archive(&together)?;
        ensure!(bytes.len() <= MOST_PLUGIN_BYTES, "together the skills are over Claude Code's limit of 256 MiB; leave --url out");
        let (url, digest) = keep(plugin, bytes)?;
        let source = json!({"source": "archive", "url": format!("{}/{WELL_KNOWN}/{url}", base.as_str().trim_end_matches('/')), "sha256": digest.hex()});
        let plugins = [json!({"name": plugin, "description": about["description"], "source": source})];
        Ok(json!({"name": plugin, "description": about["description"], "owner": {"name": plugin}, "plugins": plugins}))
    });
    match marketplace.transpose()? {
        Some(all) => write(&market, format!("{all:#}\n"))?,
        // It would name an archive that is about to go.
        None if is_our_market && market.exists() => {
            warn(format_args!(
                "without --url there is no marketplace, so {} is removed",
                market.display()
            ));
            remove(&market)?;
        }
        None => {}
    }
    write(&index, format!("{:#}\n", json!({"$schema": SCHEMA, "skills": entries})))?;
    let archives =
        fs::read_dir(known.join(ARCHIVES)).into_iter().flatten().flatten().map(|it| it.path());
    archives
        .filter(|it| it.to_str().is_some_and(is_our_archive) && !kept.contains(it))
        .try_for_each(|it| remove(&it))?;
    Ok(entries)
}

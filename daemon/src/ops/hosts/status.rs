//! The small signed record in which a host says how it stands.
//!
//! ```text
//! records/v1/hosts/NAME/KEY.json    replaced at each `ship`, and when the host's index changes
//! ```
//!
//! A status is also its key's request to be enrolled.

use lockmount_skill::Digest;
use lockmount_store::remote::{Objects, transfer};
use lockmount_store::statement::{self, Kind, Signed};
use lockmount_store::{KnownRevocation, Promotion, PublicKey, Store, Timestamp};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::home::fleet::Fleet;
use crate::home::{Context, Home, Location, Url};
use crate::ops::records::fetch;
use crate::remote::{Bucket, Timeouts};

const FOLDER: &str = "records/v1/hosts";
const MAX_BYTES: u64 = 256 << 10;

/// How many revocations, and how many of the host's own decisions, a status lists.
pub(super) const MAX_LISTED: usize = 20;

/// How a host stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Status {
    pub host: String,
    pub time: Timestamp,
    /// The number of the latest index that it has taken in.
    pub index: Option<u64>,
    /// The sets that it gives to every session.
    pub required_sets: Vec<String>,
    /// Since when it has had its policy.
    pub policy_since: Option<Timestamp>,
    /// The revocations that have reached it last, the latest first.
    pub revocations: Vec<KnownRevocation>,
    /// What it has decided otherwise than its fleet, in words.
    pub own_decisions: Vec<String>,
}

impl Status {
    fn of(home: &Home, store: &Store, url: &str) -> Result<Self> {
        let config = home.config()?;
        let remotes = store.remotes().list()?;
        // A host may pull through a web server, and ship to the bucket behind it.
        let remote = remotes.iter().find(|known| known.url == url).or(remotes.first());
        let followed = store.following().list()?;
        Ok(Self {
            host: config.host(),
            time: Timestamp::now(),
            index: remote.map(|known| known.serial),
            required_sets: Fleet::of(home, &config, store)?.required_sets.into_keys().collect(),
            policy_since: followed.iter().filter_map(|fleet| fleet.policy_since).max(),
            revocations: store.following().latest_revocations(MAX_LISTED)?,
            own_decisions: if followed.is_empty() { Vec::new() } else { own_decisions(store)? },
        })
    }
}

/// Describes the states and the channels that this host has set for the fleet's skills.
///
/// It says nothing of the user's own skills, and gives no reasons.
fn own_decisions(store: &Store) -> Result<Vec<String>> {
    let versions = store.versions()?;
    let published = store.following().published()?;
    let mut decisions = Vec::new();
    for digest in store.following().overridden()? {
        if let Some(version) = versions.iter().find(|version| version.digest == digest) {
            let state = version.standing.state;
            decisions.push(format!("{}@{} is {state} here", version.name, version.label));
        }
    }
    let is_fleets_skill = |name| {
        versions.iter().any(|other| other.name == name && published.as_listed(other).is_some())
    };
    // Only the latest promotion to a channel holds.
    let mut latest = std::collections::BTreeMap::new();
    for promotion in store.promotions()? {
        latest.insert((promotion.origin.clone(), promotion.channel.clone()), promotion);
    }
    let is_published = |own: &Promotion| {
        let is_same = |other: &Promotion| {
            (&other.origin, &other.channel, other.digest) == (&own.origin, &own.channel, own.digest)
        };
        published.promotions.iter().any(is_same)
    };
    for promotion in latest.values().filter(|last| !is_published(last)) {
        if let Some(version) = versions.iter().find(|version| version.digest == promotion.digest)
            && is_fleets_skill(version.name.clone())
        {
            let channel = &promotion.channel;
            decisions
                .push(format!("{}@{} is promoted to {channel} here", version.name, version.label));
        }
    }
    decisions.truncate(MAX_LISTED);
    Ok(decisions)
}

fn path(host: &str, key: &PublicKey) -> String {
    format!("{FOLDER}/{host}/{}.json", &Digest::of(key.id().as_bytes()).hex()[..16])
}

/// Writes this host's status to a bucket.
pub(in crate::ops) fn write(home: &Home, store: &Store, bucket: &Bucket) -> Result<()> {
    let status = Status::of(home, store, bucket.url())?;
    let file = statement::sign(store, Kind::Status, &status)?;
    Ok(bucket.put(&path(&status.host, &store.public_key()?), file)?)
}

/// Writes the status of a host that has just pulled from `url`, if it can. A host may well have no
/// right to write there, so a failure is not told.
pub(in crate::ops) fn write_after_pull(home: &Home, url: &Url) {
    let attempt = || {
        let store = home.open_store(Vec::new())?;
        if url.location() == Location::Web || !store.following().is_bound()? {
            return Ok(());
        }
        // A team's CI pulls while it syncs a repository, and has not joined as a host.
        let is_limited = lockmount_store::OwnRole::at_url(&store, url.as_str())?.is_limited();
        if is_limited && home.config()?.remote.is_none() {
            return Ok(());
        }
        write(home, &store, &Bucket::open(url, Timeouts::Short)?)
    };
    if let Err(error) = attempt() {
        tracing::debug!(%error, "the host's status is not written");
    }
}

/// Reads every status in a bucket, and warns of each that is not what a host has signed for its place.
pub(super) fn read_all(cx: &Context, bucket: &Bucket) -> Result<Vec<Signed<Status>>> {
    let paths = bucket.list_whole(FOLDER)?;
    let read = transfer(&paths, |listed| {
        let file = fetch(bucket, listed, MAX_BYTES)?.unwrap_or_default();
        let signed = statement::verify::<Status>(Kind::Status, &file);
        Ok(signed.filter(|signed| path(&signed.statement.host, &signed.key) == *listed))
    });
    let mut statuses = Vec::new();
    for (path, status) in paths.iter().zip(read.all()?) {
        match status {
            Some(status) => statuses.push(status),
            None => {
                cx.notices.warn(format_args!("{path} is refused: it is not what its host signed"))
            }
        }
    }
    Ok(statuses)
}

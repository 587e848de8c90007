//! Opens a home's store, and answers what it holds.

use std::cell::{LazyCell, OnceCell};
use std::path::{Path, PathBuf};

use lockmount_skill::{Digest, Origin, Route, Routes, State};

use crate::keys::Keyring;
use crate::registry::Registry;
use crate::ruling::{Basis, Ruling, agreed_grants};
use crate::{
    About, Blobs, Decision, Disabled, Error, Locks, Promotion, PublicKey, Remotes, Result, Sources,
    Timestamp, Trust, Trusted, Version, trusted,
};

/// The `store/` and `keys/` folders of a home.
pub struct Store {
    home: PathBuf,
    pub(crate) blobs: Blobs,
    pub(crate) registry: Registry,
    pub(crate) keys: Keyring,
    /// The name of the host, and the id of the home's key. Only a decision needs them.
    host: LazyCell<Option<String>, FindHost>,
    key_id: OnceCell<Option<String>>,
}

type FindHost = Box<dyn FnOnce() -> Option<String> + Send>;

impl Store {
    /// Opens or creates the store. It trusts its own key and `other_keys`.
    pub fn open(home: &Path, other_keys: Vec<PublicKey>) -> Result<Self> {
        Ok(Self::new(home, Registry::open(&home.join("store"))?, other_keys))
    }

    /// Opens an existing store on a disk that has no room at all, to look a version up. It keeps
    /// every other process out of the registry until it is dropped.
    pub fn open_on_full_disk(home: &Path) -> Result<Self> {
        Ok(Self::new(home, Registry::open_alone(&home.join("store"))?, Vec::new()))
    }

    fn new(home: &Path, registry: Registry, other_keys: Vec<PublicKey>) -> Self {
        let keys = Keyring::new(home, other_keys);
        Self {
            home: home.to_owned(),
            blobs: Blobs::in_home(home),
            registry,
            keys,
            host: LazyCell::new(Box::new(|| None)),
            key_id: OnceCell::new(),
        }
    }

    /// Makes the store sign with the private key in `text`, and not with the home's. `place` says
    /// where that came from, for the error.
    pub fn sign_with(&mut self, text: &str, place: &str) -> Result<()> {
        self.keys.sign_with(text, place)
    }

    /// Makes the store's decisions name their host. `find` is called at the first decision.
    #[must_use]
    pub fn on_host(self, find: impl FnOnce() -> String + Send + 'static) -> Self {
        Self { host: LazyCell::new(Box::new(|| Some(find()))), ..self }
    }

    /// Makes a ruling of this home's, which names its host and its key.
    pub(crate) fn ruling(
        &self,
        digest: Digest,
        state: State,
        basis: Basis,
        actor: &str,
        reason: &str,
    ) -> Result<Ruling> {
        // A key that cannot be read or made, as on a full disk, must not stop a revocation.
        let key = self.key_id.get_or_init(|| Some(self.public_key().ok()?.id().to_owned()));
        let ruling = Ruling::new(digest, state, basis, actor, reason)?;
        Ok(Ruling { host: self.host.clone(), key: key.clone(), ..ruling })
    }

    /// Makes a ruling that is `about` something other than a version's state.
    ///
    /// For a purged version, `digest` is that version's. Otherwise it must be that of no version.
    pub(crate) fn ruling_about(
        &self,
        about: About,
        digest: Digest,
        actor: &str,
        reason: &str,
    ) -> Result<Ruling> {
        // An earlier release takes it for a state of the digest, so a purge must not read as `allowed`.
        let state = if about == About::Purge { State::Yanked } else { State::Allowed };
        let ruling = self.ruling(digest, state, Basis::Operator, actor, reason)?;
        Ok(Ruling { about: Some(about), ..ruling })
    }

    /// Records a decision that leaves every version's state as it is.
    ///
    /// For a purged version, `digest` is that version's. Otherwise it must be that of no version.
    pub fn record(&self, about: About, digest: Digest, actor: &str, reason: &str) -> Result<()> {
        let ruling = self.ruling_about(about, digest, actor, reason)?;
        self.registry.write(|| self.registry.rulings().enter(&ruling))
    }

    /// Returns the home that the store is in.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Returns the store's files.
    pub fn blobs(&self) -> &Blobs {
        &self.blobs
    }

    /// Returns the locks by which processes take turns at the store.
    pub fn locks(&self) -> Locks<'_> {
        Locks::in_home(&self.home)
    }

    /// Returns the list of the operator's own repositories.
    pub fn sources(&self) -> Sources<'_> {
        self.registry.sources()
    }

    /// Returns the list of remotes that the home has pulled from or pushed to.
    pub fn remotes(&self) -> Remotes<'_> {
        self.registry.remotes()
    }

    /// Returns the fleets that the home follows, which are those where its key is no full publisher's.
    pub fn following(&self) -> crate::Following<'_> {
        self.registry.following()
    }

    /// Fails if allowing a digest with `grants` would make this home laxer than a fleet that it follows.
    pub fn ensure_may_allow(&self, digest: &Digest, grants: &Routes) -> Result<()> {
        let in_force = self.registry.rulings().of_fleet(digest)?;
        let Some(Ruling { state, actor, reason, time, .. }) = in_force.last() else {
            return Ok(());
        };
        let wider: Routes = grants.difference(&agreed_grants(&in_force)).copied().collect();
        let decision = if state.is_revoked() {
            let reason = if reason.is_empty() { String::new() } else { format!(" ({reason})") };
            format!("{actor} has {state} this version for the fleet, at {time}{reason}")
        } else if !wider.is_empty() {
            format!(
                "{actor} has decided on this version for the fleet, without {}",
                Route::list(&wider)
            )
        } else {
            return Ok(());
        };
        Err(Error::FleetHasDecided(decision))
    }

    /// Returns the list of repositories whose own skills a person has looked at.
    pub fn trust(&self) -> Trust<'_> {
        self.registry.trust()
    }

    /// Returns the list of names that a person has turned off in this home.
    pub fn disabled(&self) -> Disabled<'_> {
        self.registry.disabled()
    }

    /// Returns the public half of the home's key, which is made on first use.
    pub fn public_key(&self) -> Result<PublicKey> {
        Ok(self.keys.signing_key()?.public)
    }

    /// Lists every stored version, by name and origin, oldest first.
    pub fn versions(&self) -> Result<Vec<Version>> {
        self.registry.versions().stored()
    }

    /// Lists the versions whose files were removed, or never pulled. Their labels and decisions stay.
    pub fn collected_versions(&self) -> Result<Vec<Version>> {
        self.registry.versions().collected()
    }

    /// Lists the versions that a set can name, though the store lacks their files: those of a remote
    /// that were not pulled, and those that were purged. Their [`Version::content`] may be empty.
    pub fn absent_versions(&self) -> Result<Vec<Version>> {
        self.registry.versions().absent()
    }

    /// Checks one signature for each of the `wanted` versions, and returns a result for each.
    pub fn trusted(&self, wanted: &[(Digest, &Origin)]) -> Result<Vec<Result<Trusted>>> {
        trusted::check_all(self, wanted)
    }

    /// Checks the signature of one version.
    pub fn trusted_version(&self, version: &Version) -> Result<Trusted> {
        let mut results = self.trusted(&[(version.digest, &version.origin)])?;
        results.pop().unwrap_or(Err(Error::MissingVersion(version.digest)))
    }

    /// Returns a version's DSSE envelopes, one of each kind and unchecked, for another to verify.
    pub fn attestations(&self, digest: &Digest, origin: &Origin) -> Result<Vec<serde_json::Value>> {
        trusted::envelopes(self, digest, origin)
    }

    /// Returns the state of a digest, or `None` if the store has never had it.
    pub fn state(&self, digest: &Digest) -> Result<Option<State>> {
        self.registry.versions().state(digest)
    }

    /// Lists every digest that may not be served, with its state.
    pub fn not_allowed(&self) -> Result<Vec<(Digest, State)>> {
        self.registry.versions().not_allowed()
    }

    /// Lists the decisions about one digest, or about all, oldest first.
    pub fn decisions(&self, about: Option<&Digest>) -> Result<Vec<Decision>> {
        self.registry.rulings().decisions(about)
    }

    /// Lists every promotion, oldest first.
    pub fn promotions(&self) -> Result<Vec<Promotion>> {
        self.registry.rulings().promotions()
    }

    /// Records a person's decision about a digest. Its `grants` take the place of any earlier ones.
    pub fn decide(
        &self,
        digest: &Digest,
        state: State,
        grants: &Routes,
        actor: &str,
        reason: &str,
    ) -> Result<()> {
        self.decide_all(&[*digest], state, grants, actor, reason)
    }

    /// Records the same decision about each of `digests`, or about none if that fails.
    pub fn decide_all(
        &self,
        digests: &[Digest],
        state: State,
        grants: &Routes,
        actor: &str,
        reason: &str,
    ) -> Result<()> {
        let mut rulings = Vec::new();
        for digest in digests {
            self.state(digest)?.ok_or(Error::MissingVersion(*digest))?;
            if state != State::Yanked && self.registry.purges().has(digest)? {
                // It stays yanked, and must not stop the revocation of others.
                if state.is_revoked() && digests.len() > 1 {
                    continue;
                }
                return Err(Error::Purged(*digest));
            }
            if state == State::Allowed {
                self.ensure_may_allow(digest, grants)?;
            }
            let ruling = self.ruling(*digest, state, Basis::Operator, actor, reason)?;
            rulings.push(Ruling { grants: grants.clone(), ..ruling });
        }
        let overrule = |ruling| self.registry.rulings().overrule(ruling);
        self.registry.write(|| rulings.into_iter().try_for_each(overrule))
    }

    /// Returns the decision that gives a digest its state.
    pub fn holding_decision(&self, digest: &Digest) -> Result<Option<Decision>> {
        let Some(holding) = self.registry.rulings().holding(digest)? else { return Ok(None) };
        Ok(self.decisions(Some(digest))?.into_iter().find(|decision| decision.id == holding.id))
    }

    /// Makes a stored version the head of its origin again.
    pub fn make_head(&self, version: &Version) -> Result<()> {
        self.registry.versions().make_head(&version.digest, &version.origin)
    }

    /// Points a channel of a version's skill at that version, which must be allowed. That ends any
    /// rollout on the channel.
    pub fn promote(
        &self,
        version: &Version,
        channel: &str,
        actor: &str,
        reason: &str,
    ) -> Result<()> {
        self.promote_all(std::slice::from_ref(version), channel, actor, reason)
    }

    /// Does the same for each of `versions`, or for none if that fails.
    pub fn promote_all(
        &self,
        versions: &[Version],
        channel: &str,
        actor: &str,
        reason: &str,
    ) -> Result<()> {
        let promote = |version: &Version| {
            // With the same time as that step, it would pass for the rollout's own promotion.
            let time = self.end_rollout_for(version, channel, actor)?.map(Timestamp::next);
            self.enter_promotion(version, channel, actor, reason, time)
        };
        self.registry.write(|| versions.iter().try_for_each(promote))
    }

    /// Enters a promotion within a transaction. A rollout's own promotion has the `time` of its last step.
    pub(crate) fn enter_promotion(
        &self,
        version: &Version,
        channel: &str,
        actor: &str,
        reason: &str,
        time: Option<Timestamp>,
    ) -> Result<()> {
        let rulings = self.registry.rulings();
        let mut ruling =
            self.ruling(version.digest, State::Allowed, Basis::Operator, actor, reason)?;
        ruling.channel = Some((version.origin.clone(), channel.into()));
        ruling.grants = self.allowing(version)?.grants;
        self.registry.versions().claim_label(&version.digest, &version.origin)?;
        // It must come after the last promotion, even if another publisher's clock is ahead.
        let last = rulings.last_promotion(&version.origin, channel)?;
        let earliest = last.map(|last| last.time.next()).unwrap_or_default();
        ruling.time = time.unwrap_or(ruling.time).max(earliest);
        rulings.enter(&ruling)
    }

    /// Returns the ruling by which a version is allowed, or fails if it is not.
    pub(crate) fn allowing(&self, version: &Version) -> Result<Ruling> {
        let holding = self.registry.rulings().holding(&version.digest)?;
        let Some(allowing) = holding.filter(|ruling| ruling.state == State::Allowed) else {
            let state = self.state(&version.digest)?.unwrap_or(version.standing.state);
            return Err(Error::NotAllowed { name: version.name.clone(), state });
        };
        Ok(allowing)
    }
}

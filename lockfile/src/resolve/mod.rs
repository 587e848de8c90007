//! Turns what a session asks for into its lock, as a pure function.
//!
//! [`resolve`] lists the steps, and `docs/sets.md` gives their rules as a user sees them.

mod channels;
mod entries;
mod error;
mod inventory;
mod jobs;
mod layers;
mod mandate;
mod names;
mod picked;
mod reach;
mod reachable;
mod select;
mod supply;
mod trials;

use std::collections::{HashMap, HashSet};

use lockmount_skill::{Activation, Layer, Selector};
use lockmount_store::Version;

pub use self::entries::EntryVersion;
pub use self::error::{Claim, ResolveError};
pub use self::inventory::Inventory;
use self::layers::Exclusions;
pub use self::mandate::Mandate;
use self::mandate::Settled;
pub(crate) use self::picked::{Notes, Picked};
pub use self::reach::Reach;
pub use self::reachable::Reachable;
use self::select::Wanted;
pub use self::select::{Matches, SelectError};
pub use self::supply::{ChannelHead, Supplier, Supply};
pub use self::trials::{Arm, Draw};
use crate::{Entry, Lock, Locked, Set};

/// How messages name the place where a required skill was asked for.
const REQUIRE_FLAG: &str = "--require";

/// A version that was found in a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    /// The version that the folder holds.
    pub version: Version,
    /// The folder, as the user would name it.
    pub source: String,
}

/// All that a session asks for.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The sets. Their order does not matter.
    pub sets: Vec<Set>,
    /// The skills from folders. Of identical copies, the first counts.
    pub folders: Vec<Candidate>,
    /// The repository's trusted skills, each with its path in the repository as its source.
    pub repository: Vec<Candidate>,
    /// The values of `--require`: each a name, an alias or an origin, with an optional pin.
    pub required: Vec<String>,
    /// Those of the sets' `when` globs that match a path of the workspace.
    pub matched: HashSet<String>,
    /// The session's id, from which its arm in each trial is drawn. With `None` it is in no trial.
    pub session: Option<String>,
    /// The arms that the session has, if it is running already. Nothing is drawn for it then.
    pub arms: Option<Vec<Arm>>,
    /// Which of the sets the fleet has decided.
    pub mandate: Mandate,
    /// A saved lock that the required sets are added to.
    pub saved: Option<Lock>,
}

impl Request {
    /// Returns the skills that the sets turn off in this workspace, as their entries name them.
    pub fn turned_off(&self) -> Vec<String> {
        let entries = self.sets.iter().flat_map(|set| &set.entries);
        let off = entries.filter(|entry| entry.activation == Some(Activation::Off));
        off.filter(|entry| self.applies(entry)).map(|entry| entry.skill.clone()).collect()
    }

    /// Returns whether an entry has no `when`, or one that matches the workspace.
    fn applies(&self, entry: &Entry) -> bool {
        entry.when.is_empty() || entry.when.iter().any(|glob| self.matched.contains(glob))
    }
}

/// The answer to a [`Request`].
#[derive(Debug)]
pub struct Resolution {
    /// The versions that the session gets.
    pub lock: Lock,
    /// The session's arm in each trial that it takes part in.
    pub draws: Vec<Draw>,
    /// What the user should be told, such as why a skill was left out.
    pub warnings: Vec<String>,
}

/// Resolves `request` to a lock, from the versions in `inventory`.
pub fn resolve(request: &Request, inventory: &Inventory) -> Result<Resolution, ResolveError> {
    let is_production = request.sets.iter().any(|set| set.production);
    let for_production = is_production.then(|| inventory.for_production());
    let inventory = for_production.as_ref().unwrap_or(inventory);
    let published = request.mandate.as_published(inventory);
    let mut resolver = Resolver {
        request,
        inventory,
        settled: Settled::default(),
        is_production,
        picked: Vec::new(),
        notes: Notes::default(),
    };
    resolver.settle(published.as_ref().unwrap_or(inventory))?;
    let is_open = |_: &Set, entry: &Entry| resolver.settled.named_by(entry, inventory).is_none();
    let merged = layers::merge(request, inventory, &is_open, &mut resolver.notes)?;
    resolver.drop_repeated_warnings();
    resolver.picked = merged.picked;
    resolver.add_folders()?;
    resolver.add_repository();
    let unjudged = resolver.add_saved();
    resolver.put_settled_first()?;
    if request.saved.is_some() {
        // Admission adds the repository's skills, in the modes that the saved lock gives them.
        resolver.picked.retain(|skill| skill.locked.repository.is_none());
    }
    resolver.drop_identical_copies();
    for text in &request.required {
        resolver.require(text)?;
    }
    resolver.drop_unservable(&merged.exclusions)?;
    // The rules are checked before the draw, so that a mistake refuses sessions in both arms alike,
    // and after it, since an arm may lose a base or get another version.
    check_together(&mut resolver.picked, &mut resolver.notes)?;
    let draws = resolver.draw_trials();
    check_together(&mut resolver.picked, &mut resolver.notes)?;
    Ok(resolver.finish(draws, unjudged))
}

/// Applies the rules that hold between the skills of any lock: an extension needs its base, no two
/// names look alike, and no two skills do one job.
pub(crate) fn check_together(
    skills: &mut Vec<Picked>,
    notes: &mut Notes,
) -> Result<(), ResolveError> {
    jobs::keep_with_bases(skills, notes)?;
    names::check(skills)?;
    jobs::check(skills)
}

/// A resolution in progress.
struct Resolver<'a> {
    request: &'a Request,
    inventory: &'a Inventory,
    /// Whether any of the sets is for production.
    is_production: bool,
    /// The skills that the fleet requires.
    settled: Settled<'a>,
    /// The skills that are in the lock so far.
    picked: Vec<Picked<'a>>,
    notes: Notes,
}

impl Resolver<'_> {
    /// Adds the skills from folders. A folder's version replaces the one that a set chose of the
    /// same skill.
    fn add_folders(&mut self) -> Result<(), ResolveError> {
        // So far only sets have picked skills, each at an origin of its own.
        let origins = self.picked.iter().map(|skill| &skill.version.origin);
        let from_sets: HashMap<_, usize> = origins.zip(0..).collect();
        for Candidate { version, source } in &self.request.folders {
            let found = Picked::new(version, Layer::Session, source);
            if self.is_production {
                let reason = "a production lock takes nothing from a folder".into();
                self.notes.withhold(&found.locked, reason)?;
            } else if let Some(&index) = from_sets.get(&version.origin) {
                self.picked[index].change_version(version, Layer::Session);
            } else {
                self.picked.push(found);
            }
        }
        Ok(())
    }

    fn add_repository(&mut self) {
        for Candidate { version, source } in &self.request.repository {
            let mut found = Picked::new(version, Layer::Project, source);
            found.locked.repository = Some(source.clone());
            self.picked.push(found);
        }
    }

    /// Keeps only the first of several skills that have the same name and digest.
    fn drop_identical_copies(&mut self) {
        let mut seen = HashSet::new();
        self.picked.retain(|skill| seen.insert((skill.locked.name.clone(), skill.locked.digest)));
    }

    /// Makes the skill that `text` names required and preloaded, and adds it if nothing else has.
    fn require(&mut self, text: &str) -> Result<(), ResolveError> {
        let inventory = self.inventory;
        let is_skill = |skill: &str| self.find(skill).is_some() || inventory.has(skill);
        let Selector { skill, pin } = Selector::parse(text, is_skill);
        let wanted = pin.map_or(Wanted::Head, Wanted::Pin);
        let index = match self.find(skill) {
            Some(index) => {
                if pin.is_some_and(|pin| !self.picked[index].version.has_pin(pin)) {
                    self.ensure_unsettled(index, REQUIRE_FLAG)?;
                    let picked = &mut self.picked[index];
                    let origin = &picked.version.origin;
                    let version =
                        inventory.version(origin, wanted, REQUIRE_FLAG, &mut self.notes)?;
                    picked.change_version(version, Layer::Required);
                }
                index
            }
            None => {
                let origin = inventory.origin(skill, wanted, REQUIRE_FLAG)?;
                let version = inventory.version(origin, wanted, REQUIRE_FLAG, &mut self.notes)?;
                self.picked.push(Picked::new(version, Layer::Required, REQUIRE_FLAG));
                self.picked.len() - 1
            }
        };
        let locked = &mut self.picked[index].locked;
        locked.activation = Activation::Preload;
        locked.required = true;
        Ok(())
    }

    /// Finds a picked skill by the name that it is served under, or else by its own name or origin.
    fn find(&self, skill: &str) -> Option<usize> {
        let served = self.picked.iter().position(|picked| picked.locked.name.as_str() == skill);
        served.or_else(|| self.picked.iter().position(|picked| picked.is_called(skill)))
    }

    /// Leaves out each skill that a set turns off, or whose version may not be served.
    fn drop_unservable(&mut self, exclusions: &Exclusions) -> Result<(), ResolveError> {
        for skill in std::mem::take(&mut self.picked) {
            let locked = &skill.locked;
            if let Some(set) = exclusions.set_turning_off(&skill) {
                let reason = format!("set {} turns it off", set.name);
                if locked.required {
                    let warning = format!("{} is required, but stays out: {reason}", locked.name);
                    self.notes.warnings.push(warning);
                }
                self.notes.leave_out(locked, reason);
            } else if let Some(reason) = self.reason_to_withhold(&skill) {
                self.notes.withhold(locked, reason)?;
            } else {
                self.picked.push(skill);
            }
        }
        Ok(())
    }

    fn reason_to_withhold(&self, Picked { locked, version, .. }: &Picked) -> Option<String> {
        let must_be_vouched_for = self.is_production && locked.repository.is_none();
        if !version.is_allowed() {
            Some(format!("it is {}", version.standing.state.explained()))
        } else if must_be_vouched_for && !self.inventory.is_vouched_for(version) {
            Some("it was never added, and this is a production lock".into())
        } else {
            None
        }
    }

    /// Makes the lock of the picked skills, and of the saved lock's entries that are `unjudged`.
    fn finish(self, draws: Vec<Draw>, unjudged: Vec<Locked>) -> Resolution {
        let entries = self.picked.into_iter().map(|skill| skill.locked).chain(unjudged).collect();
        let saved = self.request.saved.as_ref();
        let budgets = self.request.sets.iter().filter_map(|set| set.budget);
        let mut lock = Lock::new(entries, self.notes.left_out);
        lock.production = self.is_production || saved.is_some_and(|saved| saved.production);
        lock.budget = budgets.chain(saved.and_then(|saved| saved.budget)).min();
        // The latest layer decides, and within it the most cautious set.
        let fixed = self.request.sets.iter().filter_map(|set| Some((set.layer, set.router?)));
        let fixed = fixed.min_by_key(|&(layer, setting)| (std::cmp::Reverse(layer), setting));
        lock.router = fixed.map(|(_, setting)| setting).or(saved.and_then(|saved| saved.router));
        Resolution { lock, draws, warnings: self.notes.warnings }
    }
}

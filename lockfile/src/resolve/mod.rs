//! From what a session asks for to its lock, as a pure function.

mod error;
mod inventory;
mod jobs;
mod layers;
mod names;
mod select;
mod supply;
mod trials;

use std::collections::HashSet;

use lockmount_skill::{Activation, Layer, Selector, State};
use lockmount_store::Version;

pub use self::error::{Claim, ResolveError};
pub use self::inventory::Inventory;
use self::select::Wanted;
pub use self::select::{Matches, SelectError};
pub use self::supply::{Supplier, Supply};
pub use self::trials::Draw;
use crate::{LeftOut, Lock, Locked, Set, Trial};

/// A version that was found in a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub version: Version,
    /// The folder, in the user's terms.
    pub source: String,
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// In any order.
    pub sets: Vec<Set>,
    /// From `--skills` or adoption. Of identical copies the first counts.
    pub folders: Vec<Candidate>,
    /// The repository's trusted skills, each with its path in it.
    pub repository: Vec<Candidate>,
    pub required: Vec<String>,
    /// The sets' `when` globs that match a path of the workspace.
    pub matched: HashSet<String>,
    /// Its id, by which its side of a trial is drawn.
    pub session: Option<String>,
}

#[derive(Debug)]
pub struct Resolution {
    pub lock: Lock,
    pub draws: Vec<Draw>,
    pub warnings: Vec<String>,
}

/// A skill on its way into the lock.
#[derive(Clone)]
pub(crate) struct Picked<'a> {
    pub locked: Locked,
    pub version: &'a Version,
    /// Where it was asked for: a set's file and line, or a folder.
    pub source: String,
    /// With the version that it tries, if any.
    pub trial: Option<(&'a Trial, Option<&'a Version>)>,
}

impl<'a> Picked<'a> {
    pub(crate) fn new(version: &'a Version, layer: Layer, source: &str) -> Self {
        Self { locked: Locked::new(version, layer), version, source: source.into(), trial: None }
    }

    fn change_version(&mut self, version: &'a Version, layer: Layer) {
        let Locked { name, origin, digest, label, .. } = Locked::new(version, layer);
        let own_name = self.locked.alias_of.as_mut().unwrap_or(&mut self.locked.name);
        *own_name = name;
        self.locked = Locked { origin, digest, label, layer, ..self.locked.clone() };
        (self.version, self.trial) = (version, None);
    }

    fn is_called(&self, skill: &str) -> bool {
        self.locked.name.as_str() == skill || self.version.is_called(skill)
    }
}

/// What is left out, and what the user must hear of.
#[derive(Default)]
pub(crate) struct Notes {
    pub left_out: Vec<LeftOut>,
    pub warnings: Vec<String>,
}

impl Notes {
    fn leave_out(&mut self, skill: &Locked, reason: String) {
        let (name, digest, set) = (skill.name.to_string(), Some(skill.digest), skill.set.clone());
        self.left_out.push(LeftOut { name, digest, set, reason });
    }

    /// Leaves out a skill that the user expects, which a required one cannot be.
    pub(crate) fn withhold(&mut self, skill: &Locked, reason: String) -> Result<(), ResolveError> {
        let version = format!("{}@{}", skill.name, skill.label);
        if skill.required {
            return Err(ResolveError::Required { version, reason });
        }
        self.warnings.push(format!("{version} is left out: {reason}"));
        self.leave_out(skill, reason);
        Ok(())
    }
}

pub fn resolve(request: &Request, inventory: &Inventory) -> Result<Resolution, ResolveError> {
    let mut notes = Notes::default();
    let production = request.sets.iter().any(|set| set.production);
    let strict = production.then(|| inventory.for_production());
    let inventory = strict.as_ref().unwrap_or(inventory);
    let (choices, offs) = layers::merge(request, inventory, &mut notes)?;
    let from_sets = choices.into_iter().map(|choice| choice.pick(inventory, &mut notes));
    let mut picked: Vec<Picked> = from_sets.collect::<Result<_, _>>()?;

    for Candidate { version, source } in &request.folders {
        let found = Picked::new(version, Layer::Session, source);
        let is_same =
            |it: &&mut Picked| it.version.origin == version.origin && it.locked.set.is_some();
        if production {
            notes
                .withhold(&found.locked, "a production lock takes nothing from a folder".into())?;
        } else if let Some(known) = picked.iter_mut().find(is_same) {
            known.change_version(version, Layer::Session);
        } else {
            picked.push(found);
        }
    }
    picked.extend(request.repository.iter().map(|Candidate { version, source }| {
        let mut found = Picked::new(version, Layer::Project, source);
        found.locked.repository = Some(source.clone());
        found
    }));
    let mut seen = HashSet::new();
    picked.retain(|it| seen.insert((it.locked.name.clone(), it.locked.digest)));

    for text in &request.required {
        require(text, &mut picked, inventory, &mut notes)?;
    }
    let mut active = Vec::new();
    for skill in picked {
        let (locked, version) = (&skill.locked, skill.version);
        if let Some(off) = offs.iter().find(|off| off.covers(&skill)) {
            let reason = format!("set {} turns it off", off.set.name);
            if locked.required {
                notes
                    .warnings
                    .push(format!("{} is required, but stays out: {reason}", locked.name));
            }
            notes.leave_out(locked, reason);
        } else if version.standing.state != State::Allowed {
            notes.withhold(locked, format!("it is {}", version.standing.state.explained()))?;
        } else if production && locked.repository.is_none() && !inventory.is_vouched_for(version) {
            notes.withhold(locked, "it was never added, and this is a production lock".into())?;
        } else {
            active.push(skill);
        }
    }
    settle(&mut active, &mut notes)?;
    let draws =
        trials::draw(&mut active, request.session.as_deref(), production, inventory, &mut notes);
    settle(&mut active, &mut notes)?;

    let mut lock =
        Lock::new(active.into_iter().map(|skill| skill.locked).collect(), notes.left_out);
    lock.production = production;
    lock.budget = request.sets.iter().filter_map(|set| set.budget).min();
    Ok(Resolution { lock, draws, warnings: notes.warnings })
}

/// The rules that hold between the skills of any lock.
pub(crate) fn settle(skills: &mut Vec<Picked>, notes: &mut Notes) -> Result<(), ResolveError> {
    jobs::keep_with_bases(skills, notes)?;
    names::check(skills)?;
    jobs::check(skills)
}

fn require<'a>(
    text: &str,
    picked: &mut Vec<Picked<'a>>,
    inventory: &'a Inventory,
    notes: &mut Notes,
) -> Result<(), ResolveError> {
    const SOURCE: &str = "--require";
    let is_skill =
        |skill: &str| picked.iter().any(|it| it.is_called(skill)) || inventory.has(skill);
    let Selector { skill, pin } = Selector::parse(text, is_skill);
    let by_alias = picked.iter().position(|it| it.locked.name.as_str() == skill);
    let at = match by_alias.or_else(|| picked.iter().position(|it| it.is_called(skill))) {
        Some(at) => {
            if let Some(pin) = pin.filter(|pin| !picked[at].version.has_pin(*pin)) {
                let origin = &picked[at].version.origin;
                let version = inventory.version(origin, Wanted::Pin(pin), SOURCE, notes)?;
                picked[at].change_version(version, Layer::Required);
            }
            at
        }
        None => {
            let wanted = pin.map_or(Wanted::Head, Wanted::Pin);
            let origin = inventory.origin(skill, wanted, SOURCE)?;
            let version = inventory.version(origin, wanted, SOURCE, notes)?;
            picked.push(Picked::new(version, Layer::Required, SOURCE));
            picked.len() - 1
        }
    };
    let locked = &mut picked[at].locked;
    (locked.activation, locked.required) = (Activation::Preload, true);
    Ok(())
}

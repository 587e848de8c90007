//! Merges the entries of all sets into one choice for each skill.
//!
//! An entry may give a version, a mode, an alias, writable folders and a trial. For each of those
//! the latest layer that gives one wins, and two entries at one layer must agree.

use std::collections::{BTreeMap, HashMap, HashSet};

use lockmount_skill::{Activation, Origin, Pin, Selector, SkillName, SkillPath, nearest};
use lockmount_store::Version;

use super::picked::PendingTrial;
use super::select::Wanted;
use super::{Inventory, Notes, Picked, Request, ResolveError};
use crate::{Entry, LeftOut, Set, Trial};

/// How many warnings of unknown names suggest another name. Each compares its name with all others.
const MAX_GUESSES: usize = 20;

/// What all sets together ask for.
pub(super) struct Merged<'a> {
    /// One version of each skill that an entry asks for, in the order of their origins.
    pub picked: Vec<Picked<'a>>,
    /// What is turned off. That holds for skills from folders and from `--require` too.
    pub exclusions: Exclusions<'a>,
}

/// The entries with `activation: off` that apply to this workspace, by the skill that they name.
#[derive(Default)]
pub(super) struct Exclusions<'a>(HashMap<&'a str, Vec<Exclusion<'a>>>);

struct Exclusion<'a> {
    /// The entry's place among all entries.
    position: usize,
    set: &'a Set,
    /// With a pin, it turns off only that version.
    pin: Option<Pin<'a>>,
}

impl Exclusions<'_> {
    /// Returns the first set that turns off `skill`.
    pub(super) fn set_turning_off(&self, skill: &Picked) -> Option<&Set> {
        let Picked { locked, version, .. } = skill;
        [locked.name.as_str(), version.name.as_str(), version.origin.as_str()]
            .into_iter()
            .filter_map(|name| self.0.get(name))
            .flatten()
            .filter(|exclusion| exclusion.pin.is_none_or(|pin| version.has_pin(pin)))
            .min_by_key(|exclusion| exclusion.position)
            .map(|exclusion| exclusion.set)
    }
}

/// Merges those entries of the request's sets that `takes` accepts.
///
/// A mistake in an entry is an error even if a later layer overrides that entry, or if its `when`
/// does not match, so that a set which works in one place works in all.
pub(super) fn merge<'a>(
    request: &'a Request,
    inventory: &'a Inventory,
    takes: &dyn Fn(&Set, &Entry) -> bool,
    notes: &mut Notes,
) -> Result<Merged<'a>, ResolveError> {
    let mut entries = in_layer_order(&request.sets);
    entries.retain(|by| takes(by.set, by.entry));
    let mut choices: BTreeMap<&Origin, Choice> = BTreeMap::new();
    let mut exclusions = Exclusions::default();
    let mut unknown = UnknownNames::new(&entries, request);
    let mut unmatched = Vec::new();
    for (position, &by) in entries.iter().enumerate() {
        let selector = inventory.selector(by.entry);
        if by.is_off() {
            check_exclusion(by, selector, inventory)?;
            if !inventory.has(selector.skill) {
                notes.warnings.extend(unknown.warning(by, selector.skill));
            }
            if request.applies(by.entry) {
                let exclusion = Exclusion { position, set: by.set, pin: selector.pin };
                exclusions.0.entry(selector.skill).or_default().push(exclusion);
            }
            continue;
        }
        let ask = Ask::check(by, selector, inventory)?;
        if request.applies(by.entry) {
            choices.entry(ask.origin).or_insert_with(|| Choice::new(ask.origin, by)).take(&ask)?;
        } else {
            unmatched.push(ask);
        }
    }
    for ask in unmatched.iter().filter(|ask| !choices.contains_key(ask.origin)) {
        notes.left_out.push(ask.as_unmatched());
    }
    let picked = choices.into_values().map(|choice| choice.pick(inventory, notes));
    Ok(Merged { picked: picked.collect::<Result<_, _>>()?, exclusions })
}

/// Lists all entries, the earliest layer's first. The order does not depend on that of `sets`.
fn in_layer_order(sets: &[Set]) -> Vec<SetEntry<'_>> {
    let mut sets: Vec<&Set> = sets.iter().collect();
    sets.sort_by_key(|set| (set.layer, &set.name, &set.file));
    sets.into_iter()
        .flat_map(|set| set.entries.iter().map(move |entry| SetEntry { set, entry }))
        .collect()
}

/// An entry, and the set that it is in.
#[derive(Clone, Copy)]
struct SetEntry<'a> {
    set: &'a Set,
    entry: &'a Entry,
}

impl SetEntry<'_> {
    /// Returns the file and the line, for messages.
    fn place(self) -> String {
        format!("{}:{}", self.set.file, self.entry.line)
    }

    fn is_off(self) -> bool {
        self.entry.activation == Some(Activation::Off)
    }

    fn error(self, problem: String, hint: &str) -> ResolveError {
        ResolveError::entry(&self.place(), problem, hint)
    }
}

/// Refuses an entry that turns off a channel, or a version that its skill does not have.
fn check_exclusion(
    by: SetEntry,
    selector: Selector,
    inventory: &Inventory,
) -> Result<(), ResolveError> {
    if by.entry.channel.is_some() {
        let problem = "a channel cannot be turned off".into();
        return Err(by.error(problem, "name the skill alone, or pin a version"));
    }
    if let Some(pin) = selector.pin
        && inventory.has(selector.skill)
    {
        let origin = inventory.origin(selector.skill, Wanted::Pin(pin), &by.place())?;
        inventory.version(origin, Wanted::Pin(pin), &by.place(), &mut Notes::default())?;
    }
    Ok(())
}

/// Warns of the entries that turn off a name which the store lacks.
///
/// That is no error, since a shared set may turn off a skill that only other homes have. But a typo
/// must not leave a skill on unnoticed.
struct UnknownNames<'a> {
    /// The names that folders and aliases have.
    known_otherwise: HashSet<&'a str>,
    /// The names that may have been meant.
    guesses: Vec<&'a str>,
    /// How many warnings there have been.
    warnings: usize,
}

impl<'a> UnknownNames<'a> {
    fn new(entries: &[SetEntry<'a>], request: &'a Request) -> Self {
        let in_folders = request.folders.iter().chain(&request.repository);
        let aliases = entries.iter().filter_map(|other| other.entry.alias.as_ref());
        let other_names =
            in_folders.map(|found| &found.version.name).chain(aliases).map(SkillName::as_str);
        let used = entries.iter().filter(|other| !other.is_off()).map(|other| &*other.entry.skill);
        let guesses = used.chain(other_names.clone()).collect();
        Self { known_otherwise: other_names.collect(), guesses, warnings: 0 }
    }

    /// Returns the warning for an entry that turns off `skill`, unless a folder or an alias has it.
    fn warning(&mut self, by: SetEntry, skill: &str) -> Option<String> {
        if self.known_otherwise.contains(skill) {
            return None;
        }
        self.warnings += 1;
        let mut warning = format!("{}: there is no skill `{skill}` to turn off", by.place());
        if self.warnings <= MAX_GUESSES
            && let Some(meant) = nearest(skill, self.guesses.iter().copied())
        {
            warning += &format!("; did you mean `{meant}`?");
        }
        Some(warning)
    }
}

/// An entry that asks for a skill, once the store is known to have that skill.
struct Ask<'a> {
    by: SetEntry<'a>,
    /// The name or origin as the entry has it, without any pin.
    skill: &'a str,
    origin: &'a Origin,
    /// The entry's pin or channel, if it has one.
    wanted: Option<Wanted<'a>>,
    /// The version that the pin or channel stands for.
    version: Option<&'a Version>,
}

impl<'a> Ask<'a> {
    fn check(
        by: SetEntry<'a>,
        Selector { skill, pin }: Selector<'a>,
        inventory: &'a Inventory,
    ) -> Result<Self, ResolveError> {
        let channel = by.entry.channel.as_deref();
        if pin.is_some() && channel.is_some() {
            let problem = format!("`{skill}` has both a pin and a channel");
            return Err(by.error(problem, "keep one of them"));
        }
        let wanted = pin.map(Wanted::Pin).or(channel.map(Wanted::Channel));
        let origin = inventory.origin(skill, wanted.unwrap_or(Wanted::Head), &by.place())?;
        // Only the entry that wins warns of a fallback, when its version is picked.
        let find = |wanted| inventory.version(origin, wanted, &by.place(), &mut Notes::default());
        let version = wanted.map(find).transpose()?;
        Ok(Self { by, skill, origin, wanted, version })
    }

    /// Returns whether an earlier entry's pin or channel asks for what this entry does. A label and
    /// a digest agree if they name one version.
    fn agrees_with(&self, earlier: Wanted) -> bool {
        match (earlier, self.wanted) {
            (Wanted::Pin(pin), Some(Wanted::Pin(_))) => {
                self.version.is_some_and(|version| version.has_pin(pin))
            }
            _ => self.wanted == Some(earlier),
        }
    }

    /// Returns the record of the skill being left out because the entry's `when` does not match.
    fn as_unmatched(&self) -> LeftOut {
        LeftOut {
            name: self.skill.into(),
            digest: None,
            set: Some(self.by.set.name.clone()),
            reason: format!("nothing in the workspace matches {}", self.by.entry.when.join(" or ")),
        }
    }
}

/// A value, and the entry that gave it.
#[derive(Clone, Copy)]
struct Given<'a, T> {
    value: T,
    by: SetEntry<'a>,
}

/// What the entries so far ask of one skill. Each part is as the latest entry to give it has it.
struct Choice<'a> {
    origin: &'a Origin,
    /// The latest entry that names the skill.
    last: SetEntry<'a>,
    wanted: Option<Given<'a, Wanted<'a>>>,
    activation: Option<Given<'a, Activation>>,
    alias: Option<Given<'a, &'a SkillName>>,
    writable: Option<Given<'a, &'a [SkillPath]>>,
    trial: Option<Given<'a, &'a Trial>>,
}

impl<'a> Choice<'a> {
    fn new(origin: &'a Origin, first: SetEntry<'a>) -> Self {
        Self {
            origin,
            last: first,
            wanted: None,
            activation: None,
            alias: None,
            writable: None,
            trial: None,
        }
    }

    /// Takes in an entry of the same or a later layer.
    fn take(&mut self, ask: &Ask<'a>) -> Result<(), ResolveError> {
        let by = ask.by;
        self.last = by;
        // A later layer that names the skill wants it for all its sessions.
        self.trial.take_if(|trial| trial.by.set.layer < by.set.layer);
        overrule(&mut self.trial, by.entry.trial.as_ref(), by, "trials", PartialEq::eq)?;
        let agrees = |earlier: &Wanted, _: &Wanted| ask.agrees_with(*earlier);
        overrule(&mut self.wanted, ask.wanted, by, "versions", agrees)?;
        overrule(&mut self.activation, by.entry.activation, by, "modes", PartialEq::eq)?;
        let writable = by.entry.writable.as_deref();
        overrule(&mut self.writable, writable, by, "lists of writable folders", PartialEq::eq)?;
        overrule(&mut self.alias, by.entry.alias.as_ref(), by, "aliases", PartialEq::eq)
    }

    /// Finds the version, and makes the skill's entry for the lock.
    fn pick(self, inventory: &'a Inventory, notes: &mut Notes) -> Result<Picked<'a>, ResolveError> {
        let wanted = self.wanted.unwrap_or(Given { value: Wanted::Head, by: self.last });
        let version = inventory.version(self.origin, wanted.value, &wanted.by.place(), notes)?;
        let chooser = self.chooser();
        let mut picked = Picked::new(version, chooser.set.layer, &chooser.place());
        if let Some(Given { value: trial, by }) = self.trial {
            let wanted = trial.version.as_deref().map(|pin| Wanted::Pin(Pin(pin)));
            let find = |wanted| inventory.version(self.origin, wanted, &by.place(), notes);
            picked.trial = Some(PendingTrial { trial, tried: wanted.map(find).transpose()? });
        } else if let Some((trial, tried)) = inventory.rollout(self.origin, wanted.value)
            && tried.is_allowed()
        {
            // A rollout of a held version pauses with no warning, since only the operator can act on it.
            picked.trial = Some(PendingTrial { trial, tried: Some(tried) });
        }
        let locked = &mut picked.locked;
        locked.set = Some(chooser.set.name.clone());
        locked.activation = self.activation.map_or(Activation::Auto, |mode| mode.value);
        locked.writable = self.writable.map_or(Vec::new(), |folders| folders.value.to_vec());
        locked.when = self.last.entry.when.clone();
        if let Some(alias) = self.alias.filter(|alias| *alias.value != version.name) {
            locked.name = alias.value.clone();
            locked.alias_of = Some(version.name.clone());
        }
        Ok(picked)
    }

    /// Returns the entry that the lock credits with the skill: the latest to give a version, a mode
    /// or an alias, or else the latest to name the skill.
    fn chooser(&self) -> SetEntry<'a> {
        let givers = [
            self.wanted.map(|given| given.by),
            self.activation.map(|given| given.by),
            self.alias.map(|given| given.by),
        ];
        givers.into_iter().flatten().max_by_key(|by| by.set.layer).unwrap_or(self.last)
    }
}

/// Replaces `earlier` by the value that the entry `by` gives, if it gives one.
///
/// Within a layer no entry is later than another, so there the two values must agree. `plural`
/// names the kind of value in the error.
fn overrule<'a, T>(
    earlier: &mut Option<Given<'a, T>>,
    value: Option<T>,
    by: SetEntry<'a>,
    plural: &str,
    agree: impl Fn(&T, &T) -> bool,
) -> Result<(), ResolveError> {
    let Some(value) = value else { return Ok(()) };
    if let Some(earlier) = earlier
        && earlier.by.set.layer == by.set.layer
        && !agree(&earlier.value, &value)
    {
        let skill = &by.entry.skill;
        let other = earlier.by.place();
        let problem = format!("`{skill}` and {other} give one skill two {plural} at one layer");
        return Err(by.error(problem, "make them agree, or move one to a later layer"));
    }
    *earlier = Some(Given { value, by });
    Ok(())
}

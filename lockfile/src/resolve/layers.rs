//! Merges the entries of all sets into one choice for each skill.

use std::collections::BTreeMap;

use lockmount_skill::{Activation, Origin, Pin, Selector, SkillName, nearest};

use super::select::Wanted;
use super::{Inventory, Notes, Picked, Request, ResolveError};
use crate::{Entry, LeftOut, Set, Trial};

/// An entry, and the set that it is in.
#[derive(Clone, Copy)]
struct Said<'a> {
    set: &'a Set,
    entry: &'a Entry,
}

impl Said<'_> {
    fn place(&self) -> String {
        format!("{}:{}", self.set.file, self.entry.line)
    }
}

/// Each part is as the latest layer to give one has it.
pub(super) struct Choice<'a> {
    origin: &'a Origin,
    last: Said<'a>,
    wanted: Option<(Wanted<'a>, Said<'a>)>,
    activation: Option<(Activation, Said<'a>)>,
    alias: Option<(&'a SkillName, Said<'a>)>,
    trial: Option<(&'a Trial, Said<'a>)>,
}

pub(super) struct Off<'a> {
    pub set: &'a Set,
    asked: Selector<'a>,
}

impl Off<'_> {
    pub fn covers(&self, skill: &Picked) -> bool {
        skill.is_called(self.asked.skill)
            && self.asked.pin.is_none_or(|pin| skill.version.has_pin(pin))
    }
}

pub(super) fn merge<'a>(
    request: &'a Request,
    inventory: &'a Inventory,
    notes: &mut Notes,
) -> Result<(Vec<Choice<'a>>, Vec<Off<'a>>), ResolveError> {
    let mut sets = Vec::from_iter(&request.sets);
    sets.sort_by_key(|set| (set.layer, &set.name, &set.file));
    let all = Vec::from_iter(
        sets.iter().flat_map(|set| set.entries.iter().map(|entry| Said { set, entry })),
    );
    let (mut choices, mut offs, mut unmatched) = (BTreeMap::new(), Vec::new(), Vec::new());
    for said @ Said { set, entry } in all.iter().copied() {
        let applies =
            entry.when.is_empty() || entry.when.iter().any(|it| request.matched.contains(it));
        let asked = Selector::parse(&entry.skill, |skill| inventory.has(skill));
        if entry.activation == Some(Activation::Off) {
            if entry.channel.is_some() {
                return Err(ResolveError::entry(
                    &said.place(),
                    "a channel cannot be turned off".into(),
                    "name the skill alone, or pin a version",
                ));
            } else if let Some(pin) =
                asked.pin.map(Wanted::Pin).filter(|_| inventory.has(asked.skill))
            {
                let origin = inventory.origin(asked.skill, pin, &said.place())?;
                inventory.version(origin, pin, &said.place(), &mut Notes::default())?;
            }
            check_off(asked.skill, said, &all, request, inventory, notes);
            offs.extend(applies.then_some(Off { set, asked }));
            continue;
        }
        let wanted = match (asked.pin, entry.channel.as_deref()) {
            (Some(_), Some(_)) => {
                let problem = format!("`{}` has both a pin and a channel", asked.skill);
                return Err(ResolveError::entry(&said.place(), problem, "keep one of them"));
            }
            (pin, channel) => pin.map(Wanted::Pin).or(channel.map(Wanted::Channel)),
        };
        let origin =
            inventory.origin(asked.skill, wanted.unwrap_or(Wanted::Head), &said.place())?;
        // A mistake is one also in an entry that loses, or that does not apply here.
        let version =
            wanted.map(|it| inventory.version(origin, it, &said.place(), &mut Notes::default()));
        let version = version.transpose()?;
        if !applies {
            unmatched.push((origin, asked.skill, said));
            continue;
        }
        let blank =
            Choice { origin, last: said, wanted: None, activation: None, alias: None, trial: None };
        let choice: &mut Choice = choices.entry(origin).or_insert(blank);
        choice.last = said;
        // A later layer that names the skill wants it for all its sessions.
        choice.trial.take_if(|(_, by)| by.set.layer < set.layer);
        replace(&mut choice.trial, entry.trial.as_ref(), said, "trials", PartialEq::eq)?;
        let is_same = |a: &Wanted, b: &Wanted| {
            a == b
                || matches!((a, b), (Wanted::Pin(pin), Wanted::Pin(_)) if version.is_some_and(|it| it.has_pin(*pin)))
        };
        replace(&mut choice.wanted, wanted, said, "versions", is_same)?;
        replace(&mut choice.activation, entry.activation, said, "modes", PartialEq::eq)?;
        replace(&mut choice.alias, entry.alias.as_ref(), said, "aliases", PartialEq::eq)?;
    }
    for (_, name, said) in
        unmatched.into_iter().filter(|(origin, ..)| !choices.contains_key(origin))
    {
        let reason = format!("nothing in the workspace matches {}", said.entry.when.join(" or "));
        let set = Some(said.set.name.clone());
        notes.left_out.push(LeftOut { name: name.into(), digest: None, set, reason });
    }
    Ok((choices.into_values().collect(), offs))
}

/// Within a layer nothing comes later, so two entries there must agree.
fn replace<'a, T>(
    known: &mut Option<(T, Said<'a>)>,
    new: Option<T>,
    said: Said<'a>,
    what: &str,
    is_same: impl Fn(&T, &T) -> bool,
) -> Result<(), ResolveError> {
    let Some(new) = new else { return Ok(()) };
    if let Some((_, other)) =
        known.as_ref().filter(|(old, by)| by.set.layer == said.set.layer && !is_same(old, &new))
    {
        let (skill, other) = (&said.entry.skill, other.place());
        let problem = format!("`{skill}` and {other} give one skill two {what} at one layer");
        return Err(ResolveError::entry(
            &said.place(),
            problem,
            "make them agree, or move one to a later layer",
        ));
    }
    *known = Some((new, said));
    Ok(())
}

/// A skill that this home lacks may well be turned off, but a slip must not leave one on unnoticed.
fn check_off(
    skill: &str,
    said: Said,
    all: &[Said],
    request: &Request,
    inventory: &Inventory,
    notes: &mut Notes,
) {
    let found =
        request.folders.iter().chain(&request.repository).map(|it| it.version.name.as_str());
    let aliases = all.iter().filter_map(|it| it.entry.alias.as_ref()).map(SkillName::as_str);
    let known = Vec::from_iter(found.chain(aliases));
    if !inventory.has(skill) && !known.contains(&skill) {
        let used = all.iter().filter(|it| it.entry.activation != Some(Activation::Off));
        let meant = nearest(skill, used.map(|it| it.entry.skill.as_str()).chain(known));
        let meant = meant.map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default();
        notes
            .warnings
            .push(format!("{}: there is no skill `{skill}` to turn off{meant}", said.place()));
    }
}

impl<'a> Choice<'a> {
    pub fn pick(
        self,
        inventory: &'a Inventory,
        notes: &mut Notes,
    ) -> Result<Picked<'a>, ResolveError> {
        let (wanted, by) = self.wanted.unwrap_or((Wanted::Head, self.last));
        let version = inventory.version(self.origin, wanted, &by.place(), notes)?;
        // The set that chose it is the last to have had a say.
        let parts =
            [self.wanted.map(|it| it.1), self.activation.map(|it| it.1), self.alias.map(|it| it.1)];
        let by = parts.into_iter().flatten().max_by_key(|said| said.set.layer).unwrap_or(self.last);
        let mut picked = Picked::new(version, by.set.layer, &by.place());
        if let Some((trial, by)) = self.trial {
            let other = trial.version.as_deref().map(|pin| {
                inventory.version(self.origin, Wanted::Pin(Pin(pin)), &by.place(), notes)
            });
            picked.trial = Some((trial, other.transpose()?));
        }
        let locked = &mut picked.locked;
        locked.set = Some(by.set.name.clone());
        locked.activation = self.activation.map_or(Activation::Auto, |(mode, _)| mode);
        locked.when = self.last.entry.when.clone();
        if let Some((alias, _)) = self.alias.filter(|(alias, _)| **alias != version.name) {
            locked.alias_of = Some(std::mem::replace(&mut locked.name, alias.clone()));
        }
        Ok(picked)
    }
}

//! The one form in which a lock is written. It comes from no serializer: a lock's digest must not move
//! with a library's taste in quoting. Every free text is quoted, so no reader takes `no` or `1.10`
//! for anything else.

use std::fmt::{Display, Formatter, Result};

use lockmount_skill::SkillName;
use lockmount_skill::yaml::quote;

use super::{FORMAT, LeftOut, Lock, Locked};

pub(super) struct Yaml<'a>(pub &'a Lock);

impl Display for Yaml<'_> {
    fn fmt(&self, to: &mut Formatter) -> Result {
        let Lock { production, budget, skills, left_out, .. } = self.0;
        writeln!(to, "version: {FORMAT}")?;
        if *production {
            writeln!(to, "production: true")?;
        }
        if let Some(budget) = budget {
            writeln!(to, "budget: {budget}")?;
        }
        writeln!(to, "skills:{}", if skills.is_empty() { " []" } else { "" })?;
        skills.iter().try_for_each(|it| locked(to, it))?;
        if !left_out.is_empty() {
            writeln!(to, "left_out:")?;
        }
        left_out.iter().try_for_each(|it| left(to, it))
    }
}

fn locked(to: &mut Formatter, skill: &Locked) -> Result {
    let when = Vec::from_iter(skill.when.iter().map(|glob| quote(glob))).join(", ");
    writeln!(to, "  - name: {}", quote(skill.name.as_str()))?;
    field(to, "origin", Some(quote(skill.origin.as_str())))?;
    field(to, "digest", Some(skill.digest))?;
    field(to, "label", Some(quote(&skill.label)))?;
    field(to, "activation", Some(skill.activation))?;
    field(to, "layer", Some(skill.layer))?;
    field(to, "set", skill.set.as_deref().map(quote))?;
    field(to, "alias_of", skill.alias_of.as_ref().map(SkillName::as_str).map(quote))?;
    field(to, "extends", skill.extends.as_ref().map(SkillName::as_str).map(quote))?;
    field(to, "required", skill.required.then_some(true))?;
    field(to, "when", (!when.is_empty()).then(|| format!("[{when}]")))?;
    field(to, "repository", skill.repository.as_deref().map(quote))
}

fn left(to: &mut Formatter, out: &LeftOut) -> Result {
    writeln!(to, "  - name: {}", quote(&out.name))?;
    field(to, "digest", out.digest)?;
    field(to, "set", out.set.as_deref().map(quote))?;
    field(to, "reason", Some(quote(&out.reason)))
}

fn field(to: &mut Formatter, key: &str, value: Option<impl Display>) -> Result {
    value.map_or(Ok(()), |value| writeln!(to, "    {key}: {value}"))
}

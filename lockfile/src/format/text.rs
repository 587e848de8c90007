//! Writes a lock in its one canonical form.
//!
//! No serializer is used, because a lock's digest must not change when a library changes how it
//! quotes. All free text is quoted, so that no reader takes `no` or `1.10` for anything but text.

use std::fmt::{Display, Formatter, Result};

use lockmount_skill::yaml::quote;
use lockmount_skill::{SkillName, SkillPath};

use super::{FORMAT, LeftOut, Lock, Locked};

/// Displays a lock as YAML.
pub(super) struct Yaml<'a>(pub &'a Lock);

impl Display for Yaml<'_> {
    fn fmt(&self, to: &mut Formatter) -> Result {
        let Lock { production, budget, router, skills, left_out, .. } = self.0;
        writeln!(to, "version: {FORMAT}")?;
        if *production {
            writeln!(to, "production: true")?;
        }
        if let Some(budget) = budget {
            writeln!(to, "budget: {budget}")?;
        }
        if let Some(router) = router {
            writeln!(to, "router: \"{router}\"")?;
        }
        writeln!(to, "skills:{}", if skills.is_empty() { " []" } else { "" })?;
        for skill in skills {
            write_locked(to, skill)?;
        }
        if !left_out.is_empty() {
            writeln!(to, "left_out:")?;
        }
        for skill in left_out {
            write_left_out(to, skill)?;
        }
        Ok(())
    }
}

fn write_locked(to: &mut Formatter, skill: &Locked) -> Result {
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
    field(to, "when", list(skill.when.iter().map(String::as_str)))?;
    field(to, "writable", list(skill.writable.iter().map(SkillPath::as_str)))?;
    field(to, "repository", skill.repository.as_deref().map(quote))
}

fn write_left_out(to: &mut Formatter, skill: &LeftOut) -> Result {
    writeln!(to, "  - name: {}", quote(&skill.name))?;
    field(to, "digest", skill.digest)?;
    field(to, "set", skill.set.as_deref().map(quote))?;
    field(to, "reason", Some(quote(&skill.reason)))
}

/// Returns a list on one line, or `None` if it is empty.
fn list<'a>(items: impl Iterator<Item = &'a str>) -> Option<String> {
    let items: Vec<String> = items.map(quote).collect();
    (!items.is_empty()).then(|| format!("[{}]", items.join(", ")))
}

/// Writes a field of an entry, unless it has no value.
fn field(to: &mut Formatter, key: &str, value: Option<impl Display>) -> Result {
    value.map_or(Ok(()), |value| writeln!(to, "    {key}: {value}"))
}

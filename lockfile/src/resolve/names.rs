//! No two names in a lock may look alike.

use std::collections::HashMap;

use lockmount_skill::look;
use unicode_script::{Script, UnicodeScript};

use super::{Claim, Picked, ResolveError};

pub(super) fn check(skills: &[Picked]) -> Result<(), ResolveError> {
    let mut looks = HashMap::new();
    for skill in skills {
        if let Some(first) = looks.insert(look(skill.locked.name.as_str()), skill) {
            let mut claims = [first, skill].map(Claim::from);
            claims.sort_by_key(|claim| !claim.name.as_str().is_ascii());
            claims[1].remark = foreign_letter(claims[1].name.as_str(), claims[0].name.as_str());
            return Err(ResolveError::NameClash(Box::new(claims)));
        }
    }
    Ok(())
}

fn foreign_letter(name: &str, other: &str) -> Option<String> {
    let letter = name
        .chars()
        .find(|c| c.script() != Script::Common && !c.is_ascii() && !other.contains(*c))?;
    Some(format!("its \"{letter}\" is {}", letter.script().full_name()))
}

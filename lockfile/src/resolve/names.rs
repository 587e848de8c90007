//! The rule that no two names in a lock may look alike.

use std::collections::HashMap;

use lockmount_skill::look;
use unicode_script::{Script, UnicodeScript};

use super::{Claim, Picked, ResolveError};

/// Refuses the first two skills whose names a person could take for each other.
pub(super) fn check(skills: &[Picked]) -> Result<(), ResolveError> {
    let mut by_look = HashMap::new();
    for skill in skills {
        if let Some(first) = by_look.insert(look(skill.locked.name.as_str()), skill) {
            return Err(clash(first, skill));
        }
    }
    Ok(())
}

/// Makes the error for two names. An ASCII name comes first, and the other gets the remark.
fn clash(first: &Picked, second: &Picked) -> ResolveError {
    let mut claims = [first, second].map(Claim::from);
    claims.sort_by_key(|claim| !claim.name.as_str().is_ascii());
    let [plain, other] = &mut claims;
    other.remark = describe_foreign_letter(other.name.as_str(), plain.name.as_str());
    ResolveError::NameClash(Box::new(claims))
}

/// Names the script of the first letter in `name` that is neither ASCII nor in `other`.
fn describe_foreign_letter(name: &str, other: &str) -> Option<String> {
    let letter = name.chars().find(|letter| {
        letter.script() != Script::Common && !letter.is_ascii() && !other.contains(*letter)
    })?;
    Some(format!("its \"{letter}\" is {}", letter.script().full_name()))
}

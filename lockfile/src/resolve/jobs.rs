//! The rules for `metadata.job` and `metadata.extends`.
//!
//! An extension needs its base in the lock. A lock has one skill for each job, unless one of two
//! extends the other.

use std::collections::HashMap;

use lockmount_skill::look;

use super::{Claim, Notes, Picked, ResolveError};

/// Leaves out each extension whose base is missing, and has each other one name its base.
pub(super) fn keep_with_bases(
    skills: &mut Vec<Picked>,
    notes: &mut Notes,
) -> Result<(), ResolveError> {
    // An extension that goes may be the base of another, so the search starts again each time.
    while let Some(index) = first_without_base(skills) {
        let Picked { locked, version, .. } = skills.remove(index);
        let base = version.content.extends.as_deref().unwrap_or_default();
        notes.withhold(&locked, format!("it extends `{base}`, which is not in the lock"))?;
    }
    for index in 0..skills.len() {
        let base_name = base_of(skills, index).map(|base| skills[base].locked.name.clone());
        skills[index].locked.extends = base_name;
    }
    Ok(())
}

/// Refuses a circle of extensions, and two skills with one job of which neither extends the other.
pub(super) fn check(skills: &[Picked]) -> Result<(), ResolveError> {
    let lineages: Vec<Vec<usize>> =
        (0..skills.len()).map(|index| lineage(skills, index)).collect::<Result<_, _>>()?;
    let are_related = |first: usize, second: usize| {
        lineages[first].contains(&second) || lineages[second].contains(&first)
    };
    let mut by_job: HashMap<String, Vec<usize>> = HashMap::new();
    for (index, skill) in skills.iter().enumerate() {
        let Some(job) = &skill.version.content.job else { continue };
        let earlier = by_job.entry(look(job)).or_default();
        if let Some(&rival) = earlier.iter().find(|&&other| !are_related(index, other)) {
            let claims = Box::new([&skills[rival], skill].map(Claim::from));
            return Err(ResolveError::JobClash { job: job.clone(), claims });
        }
        earlier.push(index);
    }
    Ok(())
}

fn first_without_base(skills: &[Picked]) -> Option<usize> {
    (0..skills.len()).find(|&index| {
        skills[index].version.content.extends.is_some() && base_of(skills, index).is_none()
    })
}

/// Finds the skill that the skill at `index` extends.
///
/// The name that a skill is served under counts first, and then its own name or its origin. The
/// extension itself counts last, because it may have its base's name and be served under an alias.
fn base_of(skills: &[Picked], index: usize) -> Option<usize> {
    let base = skills[index].version.content.extends.as_deref()?;
    let others = || (0..skills.len()).filter(|&other| other != index);
    others()
        .find(|&other| skills[other].locked.name.as_str() == base)
        .or_else(|| others().find(|&other| skills[other].is_called(base)))
        .or_else(|| skills[index].is_called(base).then_some(index))
}

/// Returns `index`, the index of that skill's base, that of the base's base, and so on.
fn lineage(skills: &[Picked], index: usize) -> Result<Vec<usize>, ResolveError> {
    let mut lineage = vec![index];
    let mut current = index;
    while let Some(base) = base_of(skills, current) {
        let seen_at = lineage.iter().position(|&earlier| earlier == base);
        lineage.push(base);
        if let Some(start) = seen_at {
            let names = lineage[start..].iter().map(|&link| skills[link].locked.name.to_string());
            return Err(ResolveError::Cycle(names.collect()));
        }
        current = base;
    }
    Ok(lineage)
}

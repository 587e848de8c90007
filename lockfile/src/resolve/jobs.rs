//! One skill a job, unless one extends the other.

use std::collections::HashMap;

use lockmount_skill::look;

use super::{Claim, Notes, Picked, ResolveError};

/// By the name that it is served under, else by its own. An extension may share its base's name,
/// and have an alias.
fn base_of(skills: &[Picked], at: usize) -> Option<usize> {
    let wanted = skills[at].version.content.extends.as_deref()?;
    let others = || (0..skills.len()).filter(|other| *other != at);
    let served = others().find(|other| skills[*other].locked.name.as_str() == wanted);
    let own = || others().find(|other| skills[*other].is_called(wanted));
    served.or_else(own).or(skills[at].is_called(wanted).then_some(at))
}

/// Leaves out each extension whose base is not there, and has the rest name theirs.
pub(super) fn keep_with_bases(
    skills: &mut Vec<Picked>,
    notes: &mut Notes,
) -> Result<(), ResolveError> {
    let lacks_base = |skills: &[Picked], at: usize| {
        skills[at].version.content.extends.is_some() && base_of(skills, at).is_none()
    };
    while let Some(at) = (0..skills.len()).find(|at| lacks_base(skills, *at)) {
        let Picked { locked, version, .. } = skills.remove(at);
        let base = version.content.extends.as_deref().unwrap_or_default();
        notes.withhold(&locked, format!("it extends `{base}`, which is not in the lock"))?;
    }
    for at in 0..skills.len() {
        skills[at].locked.extends =
            base_of(skills, at).map(|base| skills[base].locked.name.clone());
    }
    Ok(())
}

pub(super) fn check(skills: &[Picked]) -> Result<(), ResolveError> {
    let lineage = |at: usize| {
        let mut line = vec![at];
        while let Some(base) = base_of(skills, line[line.len() - 1]) {
            let circle = line.iter().position(|known| *known == base);
            line.push(base);
            if let Some(from) = circle {
                return Err(ResolveError::Cycle(
                    line[from..].iter().map(|at| skills[*at].locked.name.to_string()).collect(),
                ));
            }
        }
        Ok(line)
    };
    let lines: Vec<_> = (0..skills.len()).map(lineage).collect::<Result<_, _>>()?;
    let mut by_job = HashMap::<_, Vec<usize>>::new();
    for (at, skill) in skills.iter().enumerate() {
        let Some(job) = &skill.version.content.job else { continue };
        let rivals = by_job.entry(look(job)).or_default();
        let is_apart = |rival: &&usize| !lines[at].contains(rival) && !lines[**rival].contains(&at);
        if let Some(rival) = rivals.iter().find(is_apart) {
            let claims = Box::new([&skills[*rival], skill].map(Claim::from));
            return Err(ResolveError::JobClash { job: job.clone(), claims });
        }
        rivals.push(at);
    }
    Ok(())
}

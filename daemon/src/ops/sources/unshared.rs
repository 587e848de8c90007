//! Writes a repository's sets and policy to a home that has no remote.

use std::fs;

use lockmount_lockfile::sharing::Update;
use lockmount_store::fleet_policy;
use lockmount_store::remote::Repositories;

use super::fleet::Governed;
use crate::error::{Result, ResultExt};
use crate::home::{Context, Home, sets, text_file};
use crate::ops::remotes::{Brought, Offer, harmful, updates};

/// Where the home keeps what an index would know of repositories.
const RECORD: &str = "store/repositories.json";

/// Returns what each repository has brought to the home.
pub(super) fn repositories(home: &Home) -> Result<Repositories> {
    let path = home.path().join(RECORD);
    if !path.exists() {
        return Ok(Repositories::new());
    }
    serde_json::from_str(&text_file::read(&path)?)
        .with_context(|| format!("cannot read {}", path.display()))
}

/// Writes what works of what a commit has `brought`, and says so in `governed`.
pub(super) fn apply(cx: &Context, brought: &Brought, governed: &mut Governed) -> Result<()> {
    let home = &cx.home;
    let store = home.store()?;
    let known = repositories(home)?;
    let policy_file = home.path().join(fleet_policy::FILE);
    let before = Offer::of_home(home, &store)?;
    let mut after = before.clone();
    let mut kept = brought.apply(&mut after, &known);
    kept.extend(harmful(&before, &after));
    for (part, cause) in &kept {
        cx.notices.error(format_args!("{part} stays as it was: {cause}"));
    }
    let after = after.with_parts_of(&before, &kept.keys().cloned().collect::<Vec<_>>());

    let was_brought = |file: &String| known.values().any(|earlier| earlier.sets.contains(file));
    for update @ Update { name: file, text } in &updates(&before.sets, &after.sets) {
        if let Some(own) = before.sets.get(file).filter(|_| !was_brought(file)) {
            let aside = sets::write(home, &format!("{file}.local"), own)?;
            cx.notices.warn(format_args!("this home's own {file} is now {}", aside.display()));
        }
        match text {
            Some(text) => drop(sets::write(home, file, text)?),
            None => sets::remove(home, file)?,
        }
        governed.sets.push(update.to_string());
    }
    governed.policy = after.policy != before.policy;
    if let Some(text) = after.policy.as_ref().filter(|_| governed.policy) {
        if before.policy.is_some() && !known.values().any(|earlier| earlier.has_policy) {
            fs::copy(&policy_file, policy_file.with_extension("yaml.local"))?;
        }
        lockmount_store::save(&policy_file, text)
            .with_context(|| format!("cannot write {}", policy_file.display()))?;
    }
    let key = store.public_key()?.id().to_owned();
    let record = serde_json::to_string(&brought.record(&after, &known, key))?;
    lockmount_store::save(&home.path().join(RECORD), record)?;
    governed.is_complete = kept.is_empty();
    Ok(())
}

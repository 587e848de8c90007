//! Fetches the versions and the sets of an index that has been pulled.

use lockmount_lockfile::sharing::{self, Update};
use lockmount_store::remote::{self, Fetched, Index, Objects};
use lockmount_store::{Progress, Store};
use serde::Serialize;

use crate::error::Result;
use crate::home::{Home, sets};

/// The versions and the sets that a pull has taken in.
#[derive(Debug, Serialize)]
pub struct Pulled {
    /// How many versions are new to the store.
    pub versions: usize,
    /// How many files were transferred.
    pub files: usize,
    /// The size of those files together.
    pub bytes: u64,
    /// The sets that were written or removed.
    pub sets: Vec<String>,
    /// What the user should know.
    pub warnings: Vec<String>,
    /// Allowed versions that stay invisible, each with the cause.
    pub refused: Vec<String>,
}

/// Fetches the versions that the store lacks, and then writes the sets.
///
/// With `repair`, it checks every byte that the store has of the index, and fetches what is damaged.
pub(in crate::ops) fn download(
    home: &Home,
    store: &Store,
    from: &dyn Objects,
    index: &Index,
    repair: bool,
    progress: Progress,
) -> Result<Pulled> {
    let Fetched { versions, files, bytes, refused, warnings } =
        remote::pull_versions(store, from, index, repair, progress)?;
    let mut pulled = Pulled { versions, files, bytes, sets: Vec::new(), warnings, refused };
    // A set may pin a version that was refused.
    if pulled.refused.is_empty() {
        write_sets(home, store, from.url(), index, &mut pulled)?;
    }
    let unpushed = remote::unpushed_decisions(store, from.url(), index)?;
    if unpushed > 0 {
        let warning =
            format!("the index lacks {unpushed} of this home's decisions, until it pushes");
        pulled.warnings.push(warning);
    }
    Ok(pulled)
}

fn write_sets(
    home: &Home,
    store: &Store,
    url: &str,
    index: &Index,
    pulled: &mut Pulled,
) -> Result<()> {
    let _turn = store.locks().pulling()?;
    let Some(known) = store.remotes().get(url)?.filter(|known| known.serial == index.serial) else {
        // A later index is being pulled, and brings its own sets.
        return Ok(());
    };
    let own = sets::texts(home)?.unwrap_or_default();
    let agreed = store.remotes().agreed_sets(url)?;
    let merged = sharing::pull(&own, &index.sets, &agreed, known.is_publisher);
    for (name, text) in &merged.displaced {
        let aside = sets::write(home, &format!("{name}.local"), text)?;
        pulled.warnings.push(format!(
            "the remote's {name} takes the place of this home's, which is now {}",
            aside.display()
        ));
    }
    for update @ Update { name, text } in &merged.updates {
        if let Some(text) = text {
            sets::write(home, name, text)?;
        } else {
            sets::remove(home, name)?;
        }
        pulled.sets.push(update.to_string());
    }
    Ok(store.remotes().agree_on_sets(url, &merged.agreed)?)
}

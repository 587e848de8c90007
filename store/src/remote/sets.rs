//! The home's `sets/`, kept in step with a remote's. Each side's change is told from the text that
//! the two last agreed on, so neither overwrites the other's unseen.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use rusqlite::OptionalExtension;

use super::{Index, Pulled, Pushed};
use crate::error::IoContext;
use crate::skill::text::pattern;
use crate::{Digest, Result, Store, yaml};

const FOLDER: &str = "sets";

type Agreed = BTreeMap<String, Digest>;

fn is_set(name: &str) -> bool {
    pattern!(r"^[^./\x00][^/\x00]*\.ya?ml$").is_match(name)
}

fn digest(text: Option<&String>) -> Option<Digest> {
    text.map(|text| Digest::of(text.as_bytes()))
}

fn told(name: &str, now: Option<Digest>) -> String {
    now.map_or_else(|| format!("{name} (removed)"), |_| name.into())
}

fn agree(agreed: &mut Agreed, name: &str, on: Option<Digest>) {
    agreed.remove(name);
    agreed.extend(on.map(|digest| (name.to_owned(), digest)));
}

impl Store {
    fn sets(&self) -> Result<BTreeMap<String, String>> {
        let folder = self.home.join(FOLDER);
        let entries = match folder.read_dir() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
            entries => entries.doing("read", &folder)?,
        };
        let names = entries
            .flatten()
            .filter_map(|it| it.file_name().into_string().ok())
            .filter(|name| is_set(name));
        let read = |name: String| {
            let path = folder.join(&name);
            let bytes = fs::read(&path).doing("read", &path)?;
            Ok((
                name,
                yaml::decode(&bytes).map_err(io::Error::other).doing("read", &path)?.into_owned(),
            ))
        };
        names.map(read).collect()
    }

    fn agreed(&self, url: &str) -> Result<Agreed> {
        let text: Option<String> = self
            .registry
            .0
            .query_row("SELECT sets FROM remote WHERE url = ?1", [url], |row| row.get(0))
            .optional()?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default())
    }

    pub(super) fn agree_on_sets(&self, url: &str, agreed: &Agreed) -> Result<()> {
        self.registry.0.execute(
            "UPDATE remote SET sets = ?2 WHERE url = ?1",
            [url, &serde_json::json!(agreed).to_string()],
        )?;
        Ok(())
    }

    /// Returns what is agreed once `index` is there. A remote that `has_lost` later ones gets this home's.
    pub(super) fn push_sets(
        &self,
        url: &str,
        index: &mut Index,
        has_lost: bool,
        pushed: &mut Pushed,
    ) -> Result<Agreed> {
        let (own, mut agreed) = (self.sets()?, self.agreed(url)?);
        (pushed.sets, pushed.conflicts) = Default::default();
        // A folder that has gone is not a wish to remove every set.
        if !self.home.join(FOLDER).is_dir() {
            return Ok(agreed);
        }
        for name in BTreeSet::from_iter(own.keys().chain(agreed.keys()).cloned()) {
            let (ours, theirs) = (digest(own.get(&name)), digest(index.sets.get(&name)));
            let base = if has_lost { theirs } else { agreed.get(&name).copied() };
            if ours != theirs && theirs == base {
                index.sets.remove(&name);
                index.sets.extend(own.get(&name).map(|text| (name.clone(), text.clone())));
                pushed.sets.push(told(&name, ours));
            } else if ours != theirs {
                pushed.conflicts.extend((ours != base).then_some(name));
                continue;
            }
            agree(&mut agreed, &name, ours);
        }
        Ok(agreed)
    }

    pub(super) fn pull_sets(&self, url: &str, index: &Index, pulled: &mut Pulled) -> Result<()> {
        let _turn = self.lock("store/pulling", fs::File::lock)?;
        // A later index is being pulled, and brings its own.
        let Some(known) = self.known(url)?.filter(|it| it.serial == index.serial) else {
            return Ok(());
        };
        let (own, mut agreed, folder) = (self.sets()?, self.agreed(url)?, self.home.join(FOLDER));
        for name in BTreeSet::from_iter(
            index.sets.keys().chain(agreed.keys()).filter(|it| is_set(it)).cloned(),
        ) {
            let (ours, theirs, base) =
                (digest(own.get(&name)), digest(index.sets.get(&name)), agreed.get(&name).copied());
            let path = folder.join(&name);
            // A publisher's change is waiting for its push, and a host's is a slip.
            if ours == theirs || (theirs == base && known.is_publisher) {
                agree(&mut agreed, &name, theirs);
                continue;
            }
            if let Some(text) = own.get(&name).filter(|_| ours != base) {
                let aside = folder.join(format!("{name}.local"));
                replace(&aside, text).doing("write", &aside)?;
                pulled.warnings.push(format!(
                    "the remote's {name} takes the place of this home's, which is now {}",
                    aside.display()
                ));
            }
            index
                .sets
                .get(&name)
                .map_or_else(|| fs::remove_file(&path), |text| replace(&path, text))
                .doing("write", &path)?;
            agree(&mut agreed, &name, theirs);
            pulled.sets.push(told(&name, theirs));
        }
        self.agree_on_sets(url, &agreed)
    }
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    crate::save(path, text)?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o600))
}

//! Which of the skills at a place are imported.

use std::collections::BTreeSet;

use lockmount_skill::text::file_name;
use lockmount_skill::{Digest, Origin, nearest};

use super::foreign::LockEntry;
use super::stored::Stored;
use super::{ImportResults, MAX_SKILL_BYTES};
use crate::fetch::{Discovered, Place, Tree};
use crate::{Error, Result};

/// Some or all of the skills at one place.
pub struct Selection {
    pub(super) place: Place,
    /// The skills' names. If there are none, all skills are selected.
    pub(super) names: Vec<String>,
    /// The entry of another tool's lock that the files must match.
    pub(super) lock_entry: Option<LockEntry>,
    /// The digest that the skill at the place must have, if only that skill is selected.
    pub(super) digest: Option<Digest>,
    /// What the pack that has the skill had before, if a pack has selected it.
    pub(super) in_pack: Option<InPack>,
}

/// A skill's past in a pack.
pub struct InPack {
    /// Whether the skill updates the pack, and so waits for a person whatever the narrow rule says.
    pub is_update: bool,
    /// The digests that the pack has pinned for it before.
    pub earlier_pins: Vec<Digest>,
}

impl Selection {
    /// Selects the skills called `names` at `place`, or all of them if there are no names.
    pub fn new(place: Place, names: Vec<String>) -> Self {
        Self { place, names, lock_entry: None, digest: None, in_pack: None }
    }

    /// Selects the skill whose folder is `place`, which is refused unless it has `digest`.
    pub fn pinned(place: Place, digest: Digest, in_pack: Option<InPack>) -> Self {
        Self { digest: Some(digest), in_pack, ..Self::new(place, Vec::new()) }
    }

    /// Returns the folders of the selected skills in the place's `tree`.
    pub(super) fn folders(
        &self,
        tree: &mut Tree,
        stored: &Stored,
        results: &mut ImportResults,
    ) -> Result<BTreeSet<String>> {
        // Another tool's hash covers no submodule, and so would not vouch for its files.
        if self.lock_entry.is_none() {
            tree.fetch_submodules(&self.place.path);
        }
        let tree = &*tree;
        let path = &tree.real_folder(&self.place.path);
        if let Some(digest) = &self.digest {
            self.require_digest(tree, path, digest)?;
            return Ok(with_nested_skills(tree, std::slice::from_ref(path)));
        }
        let is_followed =
            |origin: &Origin| stored.at(origin).iter().any(|known| known.history.is_head);
        let Discovered { meant: mut folders, mut passed_over, warnings, unreached } =
            tree.discover(path, &is_followed);
        if self.lock_entry.as_ref().is_some_and(LockEntry::is_of_one_skill) {
            // Its hash says which build was installed.
            folders.append(&mut passed_over);
        } else {
            results.warnings.extend(warnings);
        }
        for submodule in unreached.iter().filter(|_| self.names.is_empty()) {
            let cause = format!("any skills of the submodule {submodule} are missing");
            results.refused.push(format!("{}: {cause}", self.place.container));
        }
        if folders.is_empty() {
            let under = if path.is_empty() { "it" } else { path };
            let but = if passed_over.is_empty() { "" } else { ", but for what was passed over" };
            return Err(self.refusal(format!("there is no SKILL.md under {under}{but}")));
        }
        self.require_each_name(tree, &folders)?;
        if !self.names.is_empty() {
            folders.retain(|folder| self.names.iter().any(|name| tree.is_called(folder, name)));
        }
        if let Some(entry) = &self.lock_entry {
            folders = entry.confirm(tree, path, folders).map_err(|cause| self.refusal(cause))?;
        }
        Ok(with_nested_skills(tree, &folders))
    }

    fn require_digest(&self, tree: &Tree, folder: &str, wanted: &Digest) -> Result<()> {
        let skill = tree.read_skill(folder, MAX_SKILL_BYTES, &mut Vec::new());
        let skill = skill.map_err(|note| self.refusal(note.to_string()))?;
        let found = Digest::of(&skill.bundle.manifest().to_bytes());
        if found == *wanted {
            return Ok(());
        }
        let name = &skill.bundle.fields.name;
        Err(self.refusal(format!("its {name} is {found}, and the index lists {wanted}")))
    }

    fn require_each_name(&self, tree: &Tree, folders: &[String]) -> Result<()> {
        let is_present = |name: &str| folders.iter().any(|folder| tree.is_called(folder, name));
        let Some(name) = self.names.iter().find(|name| !is_present(name)) else { return Ok(()) };
        let mut cause = format!("it has no skill `{name}`");
        if let Some(meant) = nearest(name, folders.iter().map(|folder| file_name(folder))) {
            cause += &format!("; did you mean `{meant}`?");
        }
        Err(self.refusal(cause))
    }

    fn refusal(&self, cause: String) -> Error {
        let source_name = match &self.lock_entry {
            Some(entry) => format!("the lock's entry `{}`", entry.name),
            None => self.place.container.to_string(),
        };
        Error::Refused { source_name, cause }
    }
}

/// Adds the skills that lie inside the selected ones. A nested skill that was not imported would
/// count as new, and so keep its hooks and commands, when a copy of it is given to a session.
pub(super) fn with_nested_skills(tree: &Tree, folders: &[String]) -> BTreeSet<String> {
    folders
        .iter()
        .flat_map(|folder| tree.discover(folder, &|_| false).meant)
        .filter(|nested| !folders.contains(nested) && tree.frontmatter(nested).is_some())
        .chain(folders.iter().cloned())
        .collect()
}

//! Reads one skill of a tree, with the files that `add` would find in a checkout, and so with the
//! same digest.

use std::collections::HashSet;

use lockmount_skill::lfs::Pointer;
use lockmount_skill::links::resolve;
use lockmount_skill::{
    Bundle, Canonical, Digest, File, MAX_DEPTH, MAX_FILES, Note, Origin, Secret, SkillPath,
};
use lockmount_store::folder::{git_ignored, is_private};

use super::Tree;
use super::listing::{EntryKind, TreeEntry};
use super::tree::{has_litter, joined};

/// The size from which a link's target cannot be a path.
const MAX_LINK_BYTES: u64 = 4096;

/// One skill of a tree, in memory.
pub(crate) struct FetchedSkill {
    /// The skill's files.
    pub bundle: Bundle,
    /// The skill's origin.
    pub origin: Origin,
    /// The skill's folder within the tree.
    pub folder: String,
    /// The paths of the files that were links. Each has its target's content in the bundle.
    pub links: Vec<String>,
    /// The paths of what tools had left in the folder, which is not kept.
    pub litter: Vec<String>,
    /// The digests that the same skill has with its local secrets, or with other line ends.
    pub former: Vec<Digest>,
}

/// A file of a skill, before it is read.
struct ListedFile<'a> {
    path: &'a str,
    /// The path to read, which differs from `path` only for a link.
    target: String,
    executable: bool,
    size: u64,
}

impl Tree {
    /// Reads the skill in `folder`. Each local secret is left out, and named in `warnings`.
    pub fn read_skill(
        &self,
        folder: &str,
        max_bytes: u64,
        warnings: &mut Vec<Note>,
    ) -> Result<FetchedSkill, Note> {
        let listed = self.list_files(folder, max_bytes)?;
        let mut room = max_bytes - listed.iter().map(|file| file.size).sum::<u64>();
        let attributes = self.attributes(folder);
        let ignored = self.ignored_and_private(folder, &listed);
        let shown = self.shown(folder);
        let mut canonical = Canonical::new(&shown);
        let mut files = Vec::new();
        for ListedFile { path, target, executable, .. } in &listed {
            let mut file = File {
                path: SkillPath::try_from(path.to_string())
                    .map_err(|error| self.note(folder, path, error))?,
                executable: *executable,
                bytes: self.read(folder, target)?,
            };
            let conversion = attributes.conversion(target);
            let replacement = match Pointer::parse(&file.bytes) {
                Some(pointer) => self.large_file(folder, path, &pointer, &mut room)?,
                None if conversion.for_git().is_some() => {
                    Some(self.checked_out(folder, target, &conversion)?)
                }
                None => None,
            };
            if let Some(bytes) = replacement.filter(|bytes| *bytes != file.bytes) {
                canonical.replaced(&file);
                file.bytes = bytes;
            }
            let secret = Secret::by_name(target)
                .or_else(|| ignored.contains(&**target).then_some(Secret::IgnoredAndPrivate));
            files.extend(canonical.take(file, &conversion, secret, warnings)?);
        }
        let bundle = Bundle::new(shown.clone(), &self.folder_name(folder), files)?;
        let links = listed.iter().filter(|file| file.path != file.target);
        let litter = self.under(folder).map(|(path, _)| path).filter(|path| has_litter(path));
        Ok(FetchedSkill {
            former: canonical.former_digests(&bundle.manifest()),
            bundle,
            origin: self.origin(folder),
            folder: folder.to_owned(),
            links: links.map(|file| file.path.to_owned()).collect(),
            litter: litter.map(str::to_owned).collect(),
        })
    }

    fn note(&self, folder: &str, path: &str, message: impl ToString) -> Note {
        Note::new(&self.shown(joined(folder, path).trim_end_matches('/')), message)
    }

    /// Lists a skill's files, and checks its limits before any content is read.
    fn list_files(&self, folder: &str, max_bytes: u64) -> Result<Vec<ListedFile<'_>>, Note> {
        let mut listed = Vec::new();
        let mut bytes = 0_u64;
        for (path, entry) in self.under(folder).filter(|(path, _)| !has_litter(path)) {
            let target = match entry.kind {
                EntryKind::Link => self.link_target(folder, path, entry).ok_or_else(|| {
                    self.note(folder, path, "a link must lead to a file of the same skill")
                })?,
                EntryKind::File { .. } | EntryKind::Other => path.to_owned(),
            };
            let Some(&TreeEntry { kind: EntryKind::File { executable }, size, .. }) =
                self.entry(folder, &target)
            else {
                let message = "it is a submodule, a device or a pipe, or its name is not UTF-8";
                return Err(self.note(folder, path, message));
            };
            bytes = bytes.saturating_add(size);
            listed.push(ListedFile { path, target, executable, size });
            let exceeded = if listed.len() > MAX_FILES {
                "10,000 files".into()
            } else if bytes > max_bytes {
                format!("{} MiB", max_bytes >> 20)
            } else if path.matches('/').count() > MAX_DEPTH {
                "32 folders deep".into()
            } else {
                continue;
            };
            return Err(self.note(folder, "", format!("it is over the limit of {exceeded}")));
        }
        Ok(listed)
    }

    /// Returns the path that a link leads to, if that is a file of the same skill.
    fn link_target(&self, folder: &str, link: &str, entry: &TreeEntry) -> Option<String> {
        if entry.size >= MAX_LINK_BYTES {
            return None;
        }
        let written = String::from_utf8(self.read(folder, link).ok()?).ok()?;
        let target = resolve(link, &written)?;
        (!has_litter(&target) && self.entry(folder, &target)?.is_file()).then_some(target)
    }

    /// Returns the files that git ignores and that only their owner may read. Only a folder on the
    /// disk has any.
    fn ignored_and_private<'a>(&self, folder: &str, listed: &'a [ListedFile]) -> HashSet<&'a str> {
        let Some(real) = self.on_disk(folder) else { return HashSet::new() };
        let paths = listed.iter().map(|file| &*file.target);
        git_ignored(&real, paths.filter(|path| is_private(&real, path)).collect())
    }

    /// Fetches what a Git LFS pointer stands for, if it fits in the `room` that the skill has left.
    fn large_file(
        &self,
        folder: &str,
        path: &str,
        pointer: &Pointer,
        room: &mut u64,
    ) -> Result<Option<Vec<u8>>, Note> {
        let refused =
            |cause: &str| self.note(folder, path, format!("it is in Git LFS, and {cause}"));
        *room = room
            .checked_sub(pointer.size)
            .ok_or_else(|| refused("takes the skill over its limit of bytes"))?;
        self.lfs_object(pointer).map_err(|cause| refused(&cause))
    }
}

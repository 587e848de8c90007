//! The files of one commit, folder or zip, and the skills among them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use lockmount_skill::attributes::{ATTRIBUTES_FILE, Attributes, Conversion, MAX_ATTRIBUTES_BYTES};
use lockmount_skill::lfs::Pointer;
use lockmount_skill::text::file_name;
use lockmount_skill::{Frontmatter, Note, Origin, SKILL_FILE, State, is_litter, open_regular};
use zip::ZipArchive;

use super::git::{Commit, Repository, Stream};
use super::listing::{self, Entry};
use super::place::Holder;
use crate::error::IoContext;
use crate::{Error, Intake, Result};

/// What one command reads of a tree, which it holds in memory.
const MAX_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    File { executable: bool },
    Link,
    Other,
}

enum Content {
    Git(Stream, Repository),
    Folder(PathBuf),
    Zip(ZipArchive<fs::File>),
}

pub(crate) struct Tree {
    pub holder: Holder,
    pub commit: Option<Commit>,
    /// The origin of a skill at its root.
    root: String,
    entries: BTreeMap<String, Entry>,
    content: RefCell<Content>,
    spent: std::cell::Cell<u64>,
}

pub(super) fn has_litter(path: &str) -> bool {
    path.split('/').any(|name| is_litter(name.as_ref()))
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub(super) fn joined(folder: &str, path: &str) -> String {
    if folder.is_empty() { path.into() } else { format!("{folder}/{path}") }
}

impl Tree {
    /// `most_download` is in bytes.
    pub fn open(holder: &Holder, home: &Path, most_download: Option<u64>) -> Result<Self> {
        let refused = |cause| Error::Refused { source_name: holder.to_string(), cause };
        let (root, commit, entries, content) = match holder {
            Holder::Git(remote, reference) => {
                let mut git = Repository::new(remote)?;
                git.most_bytes = most_download;
                let commit = git.fetch(reference.as_deref())?;
                let stream = |words: &[&str]| git.stream(words).doing("run", Path::new("git"));
                let entries =
                    listing::of_commit(stream(&["ls-tree", "-r", "-l", "-z", &commit.id])?);
                (
                    format!("git+{remote}"),
                    Some(commit),
                    entries,
                    Content::Git(stream(&["cat-file", "--batch"])?, git),
                )
            }
            // Not the remote that its `.git` names: a stranger's folder can name any.
            Holder::Folder(path) => {
                let real = path.canonicalize().doing("search", path)?;
                (
                    real.display().to_string(),
                    None,
                    listing::of_folder(&real, home),
                    Content::Folder(real),
                )
            }
            Holder::Zip(path) => {
                let real = path.canonicalize().doing("read", path)?;
                let zip = ZipArchive::new(open_regular(&real).doing("read", path)?.0);
                let mut zip = zip.map_err(|error| {
                    refused(format!(
                        "it is neither a zip nor a lock file that lockmount knows ({error})"
                    ))
                })?;
                (real.display().to_string(), None, listing::of_zip(&mut zip), Content::Zip(zip))
            }
        };
        Ok(Self {
            holder: holder.clone(),
            commit,
            root,
            entries: entries.map_err(refused)?,
            content: content.into(),
            spent: 0.into(),
        })
    }

    /// What is under a folder, each with its path from there.
    pub fn under<'a>(
        &'a self,
        folder: &str,
    ) -> impl Iterator<Item = (&'a str, &'a Entry)> + use<'a> {
        let start = joined(folder, "");
        self.entries
            .range(start.clone()..)
            .map_while(move |(path, entry)| Some((path.strip_prefix(&start)?, entry)))
    }

    /// A file's bytes, or a link's target.
    pub fn read(&self, folder: &str, path: &str) -> Result<Vec<u8>, Note> {
        let path = joined(folder, path);
        self.bytes(&path)
            .map_err(|why| Note::new(&self.shown(&path), format!("cannot be read: {why}")))
    }

    fn bytes(&self, path: &str) -> io::Result<Vec<u8>> {
        let Entry { kind, size, id } = self.entries.get(path).ok_or(io::ErrorKind::NotFound)?;
        self.spend(*size)?;
        let mut bytes = Vec::new();
        match &mut *self.content.borrow_mut() {
            Content::Git(blobs, _) => return blobs.blob(id, *size),
            Content::Folder(root) if *kind == Kind::Link => {
                return Ok(fs::read_link(root.join(path))?.into_os_string().into_encoded_bytes());
            }
            Content::Folder(root) => {
                open_regular(&root.join(path))?.0.take(size + 1).read_to_end(&mut bytes)
            }
            Content::Zip(zip) => zip
                .by_index(id.parse().map_err(io::Error::other)?)?
                .take(size + 1)
                .read_to_end(&mut bytes),
        }?;
        if bytes.len() as u64 == *size {
            Ok(bytes)
        } else {
            Err(io::Error::other("it is not of the size that was listed"))
        }
    }

    fn spend(&self, bytes: u64) -> io::Result<()> {
        let spent = self.spent.get().saturating_add(bytes);
        if spent > MAX_BYTES {
            return Err(io::Error::other("together the skills are over the limit of 1 GiB"));
        }
        self.spent.set(spent);
        Ok(())
    }

    pub(super) fn entry(&self, folder: &str, path: &str) -> Option<&Entry> {
        self.entries.get(&joined(folder, path))
    }

    /// Where `folder` really is, if this tree is a folder on the disk.
    pub(super) fn on_disk(&self, folder: &str) -> Option<PathBuf> {
        let Content::Folder(root) = &*self.content.borrow() else { return None };
        Some(root.join(folder).components().collect())
    }

    /// The `.gitattributes` files that apply under `folder`.
    pub fn attributes(&self, folder: &str) -> Attributes {
        let paths = self.under(folder).map(|(path, _)| path);
        if let Some(real) = self.on_disk(folder) {
            return Attributes::on_disk(&real, paths);
        }
        let above = Path::new(folder).ancestors().skip(1).filter_map(Path::to_str);
        let above = above.map(|above| joined(above, ATTRIBUTES_FILE));
        let own = paths.filter(|path| file_name(path) == ATTRIBUTES_FILE);
        let read = |path: String| {
            let entry = self.entries.get(&path)?;
            let is_fit = entry.kind != Kind::Link && entry.size <= MAX_ATTRIBUTES_BYTES;
            let bytes = is_fit.then(|| self.bytes(&path).ok())??;
            Some((path.into(), bytes))
        };
        let files = above.chain(own.map(|path| joined(folder, path))).filter_map(read);
        Attributes::new(Path::new(folder), files.collect())
    }

    /// A file's bytes as a checkout has them. A folder or a zip is one already.
    pub fn checked_out(
        &self,
        folder: &str,
        path: &str,
        conversion: &Conversion,
    ) -> Result<Vec<u8>, Note> {
        let bytes = self.read(folder, path)?;
        let Content::Git(_, git) = &*self.content.borrow() else { return Ok(bytes) };
        let Some((attributes, entry)) = conversion.for_git().zip(self.entry(folder, path)) else {
            return Ok(conversion.checked_out(&bytes).into_owned());
        };
        git.converted(&entry.id, &attributes)
            .map_err(|error| Note::new(&self.shown(&joined(folder, path)), error.with_cause()))
    }

    /// The file that a Git LFS pointer stands for, or `None` if this tree has no remote to ask.
    pub(super) fn lfs_object(&self, pointer: &Pointer) -> Option<Result<Vec<u8>, String>> {
        let Content::Git(_, git) = &*self.content.borrow() else { return None };
        let fetch = || git.lfs_object(pointer).map_err(|error| error.with_cause());
        Some(self.spend(pointer.size).map_err(|error| error.to_string()).and_then(|()| fetch()))
    }

    /// Git's own id of a folder.
    pub fn tree_id(&self, folder: &str) -> Option<String> {
        let Content::Git(_, git) = &*self.content.borrow() else { return None };
        git.run("read", &["rev-parse", &format!("{}:{folder}", self.commit.as_ref()?.id)], &[]).ok()
    }

    pub fn shown(&self, path: &str) -> PathBuf {
        match &self.holder {
            Holder::Folder(root) => root.join(path).components().collect(),
            holder if path.is_empty() => holder.to_string().into(),
            _ => path.into(),
        }
    }

    pub fn origin(&self, folder: &str) -> Origin {
        let mark = if matches!(self.holder, Holder::Folder(_)) { '/' } else { '#' };
        Origin::from(if folder.is_empty() {
            self.root.clone()
        } else {
            format!("{}{mark}{folder}", self.root)
        })
    }

    pub(super) fn folder_name(&self, folder: &str) -> String {
        file_name(if folder.is_empty() { self.root.trim_end_matches(".zip") } else { folder })
            .into()
    }

    fn is_skill(&self, folder: &str) -> bool {
        self.entries.contains_key(&joined(folder, SKILL_FILE))
    }

    /// The skills' folders at or under `folder`. What is nearly a skill gets a warning.
    pub fn skills(&self, folder: &str, warnings: &mut Vec<Note>) -> Vec<String> {
        let mut found = Vec::new();
        for (path, entry) in self.under(folder).filter(|(path, _)| !has_litter(path)) {
            let path = joined(folder, path);
            let is_in_skill = || {
                self.is_skill("")
                    || path.match_indices('/').any(|(end, _)| self.is_skill(&path[..end]))
            };
            let is_folder = matches!(self.holder, Holder::Folder(_));
            let slip = match entry.kind {
                _ if file_name(&path) == SKILL_FILE => {
                    found.push(parent(&path).to_owned());
                    continue;
                }
                _ if file_name(&path).eq_ignore_ascii_case(SKILL_FILE) => {
                    "harnesses look for `SKILL.md` in exactly that letter case"
                }
                Kind::Link if is_folder && self.shown(&path).join(SKILL_FILE).exists() => {
                    "a link to a skill is not followed"
                }
                Kind::Other if self.commit.is_some() => "a submodule is not searched",
                _ => continue,
            };
            warnings.extend((!is_in_skill()).then(|| Note::new(&self.shown(&path), slip)));
        }
        found
    }

    /// None if its `SKILL.md` cannot be read, or is huge.
    pub fn fields(&self, folder: &str) -> Option<Frontmatter> {
        self.entries.get(&joined(folder, SKILL_FILE)).filter(|it| it.size <= 64 << 20)?;
        Frontmatter::parse(&self.read(folder, SKILL_FILE).ok()?, &self.folder_name(folder)).ok()
    }

    /// Whether the skill in `folder` goes by `name`.
    pub fn is_called(&self, folder: &str, name: &str) -> bool {
        self.folder_name(folder) == name
            || self
                .fields(folder)
                .is_some_and(|it| Some(it.name) == lockmount_skill::SkillName::nearest(name))
    }

    pub(super) fn intake(&self, folder: &str) -> Intake {
        let (repository, reference) = match &self.holder {
            Holder::Git(remote, reference) => (Some(remote.to_string()), reference.clone()),
            _ => (None, None),
        };
        let commit = self.commit.as_ref().map(|commit| commit.id.clone());
        Intake {
            origin: self.origin(folder),
            repository,
            reference,
            commit,
            path: folder.into(),
            checks: Vec::new(),
            state: State::Candidate,
            decision: String::new(),
        }
    }

    /// The files that `wanted` takes by their names, in the nearest folder above a skill that has any.
    /// A folder that is part of a git checkout is searched up to that checkout's root.
    pub fn nearest_above(&self, skill: &str, wanted: fn(&str) -> bool) -> Vec<(PathBuf, Vec<u8>)> {
        let is_fit = |name: &str, size: u64| wanted(name) && size < 1 << 20;
        let inside = Path::new(skill).ancestors().skip(1).filter_map(Path::to_str).map(|folder| {
            let own = self
                .under(folder)
                .filter(|(path, it)| !path.contains('/') && is_fit(path, it.size));
            Vec::from_iter(own.map(|(path, _)| {
                (self.shown(&joined(folder, path)), self.read(folder, path).unwrap_or_default())
            }))
        });
        let root = matches!(self.holder, Holder::Folder(_)).then_some(Path::new(&self.root));
        let levels = root
            .and_then(|root| root.ancestors().position(|it| it.join(".git").exists()))
            .unwrap_or(0);
        let outside =
            root.into_iter().flat_map(|root| root.ancestors().skip(1).take(levels)).map(|folder| {
                let own = fs::read_dir(folder).into_iter().flatten().flatten();
                let own = own.filter(|it| {
                    it.metadata().is_ok_and(|found| {
                        found.is_file() && is_fit(&it.file_name().to_string_lossy(), found.len())
                    })
                });
                Vec::from_iter(own.map(|it| (it.path(), fs::read(it.path()).unwrap_or_default())))
            });
        inside.chain(outside).find(|files| !files.is_empty()).unwrap_or_default()
    }
}

//! The files of one commit, folder or zip, and the skills among them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use zip::ZipArchive;

use super::git::{Commit, Repository, Stream};
use super::listing::{self, Entry};
use super::place::Holder;
use crate::blobs::open_regular;
use crate::error::IoContext;
use crate::skill::links::resolve;
use crate::skill::text::file_name;
use crate::skill::{Bundle, File, Frontmatter, MAX_DEPTH, MAX_FILES, SKILL_FILE, is_litter};
use crate::{Error, Intake, Note, Origin, Result, SkillPath, State};

/// What one command reads of a tree, which it holds in memory.
const MOST_BYTES: u64 = 1 << 30;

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

/// One skill of a tree.
pub(crate) struct Fetched {
    pub bundle: Bundle,
    pub intake: Intake,
    /// Its files that were links, and what tools had left in it, which is not kept.
    pub links: Vec<String>,
    pub litter: Vec<String>,
}

fn has_litter(path: &str) -> bool {
    path.split('/').any(|name| is_litter(name.as_ref()))
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

fn joined(folder: &str, path: &str) -> String {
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
        let spent =
            Some(self.spent.get().saturating_add(*size)).filter(|spent| *spent <= MOST_BYTES);
        self.spent
            .set(spent.ok_or(io::Error::other("together the skills are over the limit of 1 GiB"))?);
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
        Origin(if folder.is_empty() {
            self.root.clone()
        } else {
            format!("{}{mark}{folder}", self.root)
        })
    }

    fn folder_name(&self, folder: &str) -> String {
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
                .is_some_and(|it| Some(it.name) == crate::SkillName::nearest(name))
    }

    /// With the files that `add` would find in a checkout, and so with the same digest.
    pub fn skill(&self, folder: &str, most_bytes: u64) -> Result<Fetched, Note> {
        let note = |path: &str, message: &str| {
            Note::new(&self.shown(joined(folder, path).trim_end_matches('/')), message)
        };
        let (mut kept, mut links, mut litter, mut bytes) =
            (Vec::new(), Vec::new(), Vec::new(), 0_u64);
        for (path, entry) in self.under(folder) {
            if has_litter(path) {
                litter.push(path.to_owned());
                continue;
            }
            let real = match entry.kind {
                Kind::Link => self
                    .target(folder, path, entry)
                    .ok_or_else(|| note(path, "a link must lead to a file of the same skill"))?,
                _ => path.to_owned(),
            };
            let Some(Entry { kind: Kind::File { executable }, size, .. }) =
                self.entries.get(&joined(folder, &real))
            else {
                return Err(note(
                    path,
                    "it is a submodule, a device or a pipe, or its name is not UTF-8",
                ));
            };
            links.extend((real != path).then(|| path.to_owned()));
            bytes = bytes.saturating_add(*size);
            kept.push((path, real, *executable));
            let limits = [
                (kept.len() > MAX_FILES, "10,000 files".into()),
                (bytes > most_bytes, format!("{} MiB", most_bytes >> 20)),
                (path.matches('/').count() > MAX_DEPTH, "32 folders deep".into()),
            ];
            if let Some((_, limit)) = limits.iter().find(|(is_over, _)| *is_over) {
                return Err(note("", &format!("it is over the limit of {limit}")));
            }
        }
        let files = kept.into_iter().map(|(path, real, executable)| {
            let path = SkillPath::try_from(path.to_owned())
                .map_err(|error| note(path, &error.to_string()))?;
            Ok(File { path, executable, bytes: self.read(folder, &real)? })
        });
        let bundle = Bundle::new(
            self.shown(folder),
            &self.folder_name(folder),
            files.collect::<Result<_, _>>()?,
        )?;
        Ok(Fetched { bundle, intake: self.intake(folder), links, litter })
    }

    fn target(&self, folder: &str, link: &str, entry: &Entry) -> Option<String> {
        let target =
            String::from_utf8((entry.size < 4096).then(|| self.read(folder, link).ok())??).ok()?;
        let is_file = |path: &String| {
            self.entries
                .get(&joined(folder, path))
                .is_some_and(|it| matches!(it.kind, Kind::File { .. }))
        };
        resolve(link, &target).filter(|path| !has_litter(path)).filter(is_file)
    }

    fn intake(&self, folder: &str) -> Intake {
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

//! What `.gitattributes` does to a file between git's objects and a checkout.
//!
//! A version holds each file as a fresh checkout on Linux has it, except that `$Id$` stays empty,
//! because an author's own copy is never filled in. Only the `.gitattributes` files count, and no
//! machine's git settings, so that a digest is the same everywhere.

use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use gix_attributes::glob::pattern::Case;
use gix_attributes::search::{MetadataCollection, Outcome};
use gix_attributes::{Search, StateRef};
use regex::bytes::{NoExpand, Regex};

use crate::open_regular;

/// The name of the files in which git looks for attributes.
pub const ATTRIBUTES_FILE: &str = ".gitattributes";

/// The most bytes that are read of one file of attributes.
pub const MAX_ATTRIBUTES_BYTES: u64 = 1 << 20;

/// The `.gitattributes` files that apply to one skill.
#[derive(Default)]
pub struct Attributes {
    search: Search,
    names: MetadataCollection,
    /// The skill's folder, from the root of its repository.
    folder: PathBuf,
}

/// How git converts one file.
#[derive(Default)]
pub struct Conversion {
    text: TextAttribute,
    /// Whether a checkout has CRLF line ends.
    is_crlf: bool,
    /// Whether a checkout has `$Id$` filled in.
    has_ident: bool,
    /// The encoding that a checkout has, where that is not UTF-8.
    encoding: Option<String>,
}

/// Whether git takes a file for text, and so converts its line ends.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum TextAttribute {
    #[default]
    No,
    Yes,
    /// The file's content decides.
    Auto,
}

impl Attributes {
    /// Parses the attributes of the skill in `folder`, from the path and content of each of
    /// `files`.
    ///
    /// All paths start at the repository's root.
    pub fn new(folder: &Path, mut files: Vec<(PathBuf, Vec<u8>)>) -> Self {
        let mut attributes = Self { folder: folder.to_owned(), ..Self::default() };
        if files.is_empty() {
            return attributes;
        }
        // A later list wins, as the file of a deeper folder does.
        files.sort_by_key(|(path, _)| path.components().count());
        let built_in = (PathBuf::from(ATTRIBUTES_FILE), b"[attr]binary -text".to_vec());
        let root = Path::new("/");
        for (path, bytes) in [built_in].into_iter().chain(files) {
            let may_have_macros = path == Path::new(ATTRIBUTES_FILE);
            // It fails only on a path outside the root, and this one is built from the root.
            let _ = attributes.search.add_patterns_buffer(
                &bytes,
                root.join(path),
                Some(root),
                &mut attributes.names,
                may_have_macros,
            );
        }
        attributes
    }

    /// Reads the attributes of the skill in the real folder `skill`, which has the files `paths`.
    pub fn on_disk<'a>(skill: &Path, paths: impl Iterator<Item = &'a str>) -> Self {
        let (root, found) = files_on_disk(skill, paths);
        let read = |path: PathBuf| {
            let mut bytes = Vec::new();
            let (file, _) = open_regular(&path).ok()?;
            file.take(MAX_ATTRIBUTES_BYTES).read_to_end(&mut bytes).ok()?;
            Some((path.strip_prefix(root).ok()?.to_owned(), bytes))
        };
        let folder = skill.strip_prefix(root).unwrap_or(skill);
        Self::new(folder, found.into_iter().filter_map(read).collect())
    }

    /// Returns the conversion of the file at `path` within the skill.
    pub fn conversion(&self, path: &str) -> Conversion {
        if self.search.num_pattern_lists() == 0 {
            return Conversion::default();
        }
        let mut outcome = Outcome::default();
        outcome.initialize(&self.names);
        let path = self.folder.join(path);
        let path = path.as_os_str().as_encoded_bytes().into();
        self.search.pattern_matching_relative_path(
            path,
            Case::Sensitive,
            Some(false),
            &mut outcome,
        );
        Conversion::from_attributes(&outcome)
    }
}

/// Returns the root of the repository around `skill`, and every path at which a file of attributes
/// for the skill may be.
///
/// `paths` are the skill's own files. Outside a repository, the skill's folder is the root.
pub fn files_on_disk<'s, 'p>(
    skill: &'s Path,
    paths: impl Iterator<Item = &'p str>,
) -> (&'s Path, Vec<PathBuf>) {
    let root = skill.ancestors().find(|above| above.join(".git").exists()).unwrap_or(skill);
    let above = skill.ancestors().skip(1).take_while(|above| above.starts_with(root));
    let own = paths.filter(|path| Path::new(path).ends_with(ATTRIBUTES_FILE));
    let mut files: Vec<PathBuf> = above.map(|folder| folder.join(ATTRIBUTES_FILE)).collect();
    files.extend(own.map(|path| skill.join(path)));
    (root, files)
}

impl Conversion {
    /// Reads the attributes that matched a file.
    fn from_attributes(outcome: &Outcome) -> Self {
        let state = |name: &str| {
            let found = outcome.iter().find(|found| found.assignment.name.as_str() == name);
            found.map_or(StateRef::Unspecified, |found| found.assignment.state)
        };
        let value = |name: &str| state(name).as_bstr().map(ToString::to_string);
        // `crlf` is the older name of `text`.
        let text_name = if state("text").is_unspecified() { "crlf" } else { "text" };
        let text = match state(text_name) {
            StateRef::Unset => TextAttribute::No,
            StateRef::Value(_) if value(text_name).as_deref() == Some("auto") => {
                TextAttribute::Auto
            }
            StateRef::Unspecified if value("eol").is_none() => TextAttribute::No,
            StateRef::Set | StateRef::Value(_) | StateRef::Unspecified => TextAttribute::Yes,
        };
        Self {
            text,
            is_crlf: value("eol").as_deref() == Some("crlf"),
            has_ident: state("ident") == StateRef::Set,
            encoding: value("working-tree-encoding"),
        }
    }

    /// Returns the attributes with which git itself must convert the file. Returns `None` if only
    /// line ends change, which [`checked_out`](Self::checked_out) does without git.
    pub fn for_git(&self) -> Option<String> {
        if !self.has_ident && self.encoding.is_none() {
            return None;
        }
        let mut attributes = vec![match self.text {
            TextAttribute::No => "-text",
            TextAttribute::Yes => "text",
            TextAttribute::Auto => "text=auto",
        }];
        attributes.push(if self.is_crlf { "eol=crlf" } else { "eol=lf" });
        attributes.push(if self.has_ident { "ident" } else { "-ident" });
        let encoding = self.encoding.as_ref().map(|name| format!("working-tree-encoding={name}"));
        attributes.extend(encoding.as_deref());
        Some(attributes.join(" "))
    }

    /// Converts a file to the line ends, and the empty `$Id$`, that git's objects have.
    pub(crate) fn committed<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        static FILLED_ID: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?-u)\$Id:[^$\n]*\$").expect("the pattern is fixed"));
        let bytes = if self.has_ident {
            FILLED_ID.replace_all(bytes, NoExpand(b"$Id$"))
        } else {
            bytes.into()
        };
        if !self.converts_line_ends(&bytes) || !bytes.contains(&b'\r') {
            return bytes;
        }
        with_line_ends(&bytes, b"\n").into()
    }

    /// Converts a file from git's objects to the line ends that a checkout has.
    pub fn checked_out<'a>(&self, committed: &'a [u8]) -> Cow<'a, [u8]> {
        // With `text=auto`, git leaves a file alone that was committed with a CR.
        let is_kept = self.text == TextAttribute::Auto && committed.contains(&b'\r');
        if !self.is_crlf || is_kept || !self.converts_line_ends(committed) {
            return committed.into();
        }
        with_line_ends(committed, b"\r\n").into()
    }

    fn converts_line_ends(&self, bytes: &[u8]) -> bool {
        if self.encoding.is_some() {
            return false;
        }
        match self.text {
            TextAttribute::No => false,
            TextAttribute::Yes => true,
            TextAttribute::Auto => !is_binary(bytes),
        }
    }
}

/// Ends each line with `end`, whether it ended in LF or in CRLF.
fn with_line_ends(bytes: &[u8], end: &[u8]) -> Vec<u8> {
    let mut converted = Vec::with_capacity(bytes.len());
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        match line.strip_suffix(b"\r\n").or_else(|| line.strip_suffix(b"\n")) {
            Some(text) => converted.extend([text, end].concat()),
            None => converted.extend(line),
        }
    }
    converted
}

/// Applies git's test for a binary file: it has a NUL, a CR that ends no line, or more than one
/// control in 128 characters.
fn is_binary(bytes: &[u8]) -> bool {
    let bytes = bytes.strip_suffix(b"\x1a").unwrap_or(bytes);
    let has_lone_cr =
        bytes.split(|byte| *byte == b'\r').skip(1).any(|rest| !rest.starts_with(b"\n"));
    let characters = || bytes.iter().filter(|byte| !b"\r\n".contains(byte));
    let is_control = |byte: &&u8| byte.is_ascii_control() && !b"\x08\t\x1b\x0c".contains(byte);
    let controls = characters().filter(is_control).count();
    has_lone_cr || bytes.contains(&0) || (characters().count() - controls) / 128 < controls
}

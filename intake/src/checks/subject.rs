//! What every check receives.

use std::collections::BTreeSet;
use std::path::Path;

use lockmount_sandbox::Sandbox;
use lockmount_skill::text::Text;
use lockmount_skill::{Bundle, File, Origin};
use lockmount_store::{NewVersion, Version};

use super::profile::is_picture;
use super::{Coverage, Layout, LicenceDetector, Probed, Rivals, Sandboxed, Vouched, audience};
use crate::fetch::{FetchedSkill, Tree};
use crate::policy::Policy;

/// One skill that is being imported, and all else that a check may consult.
pub(crate) struct Subject<'a> {
    /// The skill, with its files.
    pub skill: &'a FetchedSkill,
    /// The skill's files as text.
    pub texts: Texts<'a>,
    /// The version that the skill would become.
    pub version: &'a NewVersion,
    /// The commit, the folder or the zip that the skill was read from.
    pub tree: &'a Tree,
    /// The index of that tree's paths.
    pub layout: &'a Layout<'a>,
    /// The name of the entry in another tool's lock whose hash the files have matched.
    pub lock_entry: Option<&'a str>,
    /// The files of the last allowed version. There are none unless the import is an update.
    pub previous_files: &'a [File],
    /// The changes from `previous_files` to the skill's files.
    pub diff: &'a str,
    /// What the operator accepts.
    pub policy: &'a Policy,
    /// The skills of the target sets, and those of the import.
    pub rivals: &'a Rivals,
    /// The skill's position among those of the import.
    pub position: usize,
    /// The versions with the same content that the store had before the import.
    pub identical: &'a [Version],
    /// lockmount's home.
    pub home: &'a Path,
    /// Where the operator's programs run.
    pub sandbox: &'a Sandbox,
    /// What the skill did there.
    pub sandboxed: &'a Sandboxed,
    /// What the safety suite has shown of it, if that was run.
    pub probed: Option<&'a Probed>,
    /// The verdicts of a trusted index that can be reused.
    pub vouched: Option<&'a Vouched>,
    /// Whether checks must leave no trace.
    pub dry_run: bool,
    /// The detector that all skills of the import share.
    pub licences: &'a LicenceDetector,
}

/// A skill of one of the sets that an import must fit.
pub struct Neighbour {
    /// The set's name.
    pub set: String,
    /// The name that the set gives the skill, which may be an alias.
    pub name: String,
    /// The skill's origin.
    pub origin: Origin,
    /// The skill's description.
    pub description: String,
}

/// A skill's files, divided into those that checks of text can read and the rest.
pub(crate) struct Texts<'a> {
    /// The frontmatter as its values spell it out, and then each file that was read.
    pub read: Vec<Text<'a>>,
    /// The files that are not text, or are past the limit.
    pub unread: Vec<&'a File>,
    /// The coverage of a check that goes through all of `read`.
    pub coverage: Coverage,
    /// The paths of the files that the agent is not sent to, such as a README.
    pub for_maintainers: BTreeSet<&'a str>,
}

impl<'a> Texts<'a> {
    /// Decodes a skill's files, up to the profile's limit of bytes. Past that limit the import is
    /// held anyway.
    pub fn of(bundle: &'a Bundle, policy: &Policy) -> Self {
        Self::up_to(if policy.strict_profile { policy.most_bytes } else { u64::MAX }, bundle)
    }

    /// Decodes as many of a skill's files as fit in `room` bytes.
    pub fn up_to(mut room: u64, bundle: &'a Bundle) -> Self {
        let mut read = vec![bundle.spelled()];
        let mut unread = Vec::new();
        for file in &bundle.files {
            let Some(left) = room.checked_sub(file.bytes.len() as u64) else {
                unread.push(file);
                continue;
            };
            room = left;
            match Text::of(file).or_else(|| text_in_picture(file)) {
                Some(text) => read.push(text),
                None => unread.push(file),
            }
        }
        let total = bundle.bytes();
        let unread_bytes: u64 = unread.iter().map(|file| file.bytes.len() as u64).sum();
        let coverage = Coverage { read: total - unread_bytes, total };
        Self { for_maintainers: audience::for_maintainers(&read), read, unread, coverage }
    }

    /// Lists the files that were read, but for those that the agent is not sent to.
    pub fn for_agent(&self) -> impl Iterator<Item = &Text<'a>> {
        self.read.iter().filter(|file| !self.for_maintainers.contains(file.path))
    }
}

/// Returns whatever text is among the bytes of a picture, or `None` for any other file.
fn text_in_picture(file: &File) -> Option<Text<'_>> {
    is_picture(file).then(|| Text::new(file.path.as_str(), String::from_utf8_lossy(&file.bytes)))
}

//! From a harness's payload to a message that holds only names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use lockmount_accesslog::{Signal, SignalKind, Trigger};
use lockmount_skill::{Digest, SKILL_FILE};
use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Message;
use crate::error::{Result, ResultExt};
use crate::harness::survey::Survey;
use crate::home::paths::{expand, name_of, real};

/// A field is named by its keys and indices, joined with dots.
type Field = String;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    send: SignalKind,
    /// A list, to whose items the rest applies.
    each: Option<Field>,
    /// Fields that must have these values. Null stands for a field that is not there.
    #[serde(default)]
    when: BTreeMap<Field, Value>,
    /// Fields that must match. Each match with a group `skill` or `file` is a message.
    #[serde(default, rename = "match")]
    matches: BTreeMap<Field, String>,
    skill: Option<Field>,
    /// A path, which names a skill by where it leads.
    file: Option<Field>,
    call: Option<Field>,
    parent: Option<Field>,
    trigger: Option<Trigger>,
    only: Option<Only>,
    #[serde(default)]
    inferred: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Only {
    /// Names of skills that lockmount has found, in the lock or outside it.
    Known,
    /// Skills whose reads the mount does not see.
    Unmounted,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Known {
    pub names: BTreeSet<String>,
    /// The folders that show the lock.
    pub roots: Vec<PathBuf>,
    /// Those of the harness's other skills.
    pub outside: Vec<PathBuf>,
    /// The folders of the lock's skills that are in the repository, each with its name.
    pub repository: Vec<(PathBuf, String)>,
    /// Names that the harness has twice, so that only a path says which is meant.
    pub contested: BTreeSet<String>,
    pub import_prefix: Option<String>,
}

impl Known {
    /// Of what is outside the lock alone.
    pub fn besides(survey: &Survey, project: impl IntoIterator<Item = PathBuf>) -> Self {
        let folders =
            survey.outside.iter().flat_map(|it| it.folders.iter().cloned()).chain(project);
        let names = survey.outside.iter().flat_map(|it| it.names.iter().cloned()).collect();
        Self { names, outside: folders.map(|folder| real(&folder)).collect(), ..Self::default() }
    }
}

pub fn field<'a>(value: &'a Value, name: &str) -> &'a Value {
    value.pointer(&format!("/{}", name.replace('.', "/"))).unwrap_or(&Value::Null)
}

impl Rule {
    pub fn check(&self) -> Result<()> {
        let check = |pattern: &String| {
            Regex::new(pattern).with_context(|| format!("the profile's pattern `{pattern}`"))
        };
        self.matches.values().try_for_each(|pattern| check(pattern).map(drop))
    }

    pub fn apply(&self, payload: &Value, known: &Known) -> Vec<Message> {
        let items = match &self.each {
            Some(list) => field(payload, list).as_array().map_or(&[][..], Vec::as_slice),
            None => std::slice::from_ref(payload),
        };
        items.iter().filter_map(|item| self.messages(item, known)).flatten().collect()
    }

    fn messages(&self, item: &Value, known: &Known) -> Option<Vec<Message>> {
        self.when.iter().all(|(name, value)| field(item, name) == value).then_some(())?;
        let text = |name: &Option<Field>| field(item, name.as_ref()?).as_str();
        let mut found = Vec::new();
        for (name, pattern) in &self.matches {
            let text = field(item, name).as_str()?;
            let pattern = Regex::new(pattern).ok().filter(|pattern| pattern.is_match(text))?;
            if pattern.capture_names().flatten().next().is_some() {
                found.extend(pattern.captures_iter(text).map(|groups| {
                    ["skill", "file"].map(|name| groups.name(name).map(|group| group.as_str()))
                }));
            }
        }
        if found.is_empty() {
            let named = [text(&self.skill), text(&self.file)];
            if named == [None, None] && (self.skill.is_some() || self.file.is_some()) {
                return Some(vec![SignalKind::Garbled.into()]);
            }
            found.push(named);
        }
        let call = text(&self.call)
            .and_then(|id| Digest::of(id.as_bytes()).as_bytes().first_chunk().copied());
        let (trigger, inferred) = (self.trigger, self.inferred);
        let signal =
            Signal { kind: self.send, trigger, call: call.map(u32::from_le_bytes), inferred };
        let parent = text(&self.parent).map(|name| known.bare(name).to_owned());
        (parent.is_some() == self.parent.is_some()).then_some(())?;
        let blank = Message { signal, parent, ..self.send.into() };
        let message = |[skill, file]: [Option<&str>; 2]| match file {
            Some(file) => known.locate(file, blank.clone()),
            None => {
                let outside = skill.is_some_and(|name| known.contested.contains(name));
                Some(Message {
                    skill: skill.map(|name| known.bare(name).to_owned()),
                    outside,
                    ..blank.clone()
                })
            }
        };
        let is_wanted = |message: &Message| {
            let names = [&message.skill, &message.parent];
            names.into_iter().flatten().all(|name| Message::is_name(name))
                && match self.only {
                    Some(Only::Known) => message.skill.iter().all(|it| known.names.contains(it)),
                    Some(Only::Unmounted) => {
                        message.outside
                            || known
                                .repository
                                .iter()
                                .any(|it| Some(&it.1) == message.skill.as_ref())
                    }
                    None => true,
                }
        };
        Some(found.into_iter().filter_map(message).filter(is_wanted).collect())
    }
}

impl Known {
    fn bare<'a>(&self, name: &'a str) -> &'a str {
        self.import_prefix.as_ref().and_then(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
    }

    /// None for a file that is no skill's, whose path must not leave the hook.
    fn locate(&self, file: &str, blank: Message) -> Option<Message> {
        let file = std::path::absolute(expand(Path::new(file), Path::new(".")).ok()?).ok()?;
        // Following links would look into the mount, where a failed lookup is an access.
        let within = |file: &Path| {
            Some(
                self.roots
                    .iter()
                    .find_map(|root| file.strip_prefix(root).ok())?
                    .to_str()?
                    .to_owned(),
            )
        };
        let is_direct = !file.components().any(|part| part == std::path::Component::ParentDir);
        if let Some(within) = within(&file).filter(|_| is_direct).or_else(|| within(&real(&file))) {
            let (skill, path) = within.split_once('/')?;
            return Some(Message { skill: Some(skill.into()), path: Some(path.into()), ..blank });
        }
        let found = real(&file);
        for (folder, name) in self.repository.iter().filter(|_| found.is_file()) {
            if let Some(path) = found.strip_prefix(folder).ok().and_then(Path::to_str) {
                return Some(Message {
                    skill: Some(name.clone()),
                    path: Some(path.into()),
                    ..blank
                });
            }
        }
        let folder = file.parent().filter(|_| file.ends_with(SKILL_FILE))?;
        // Any other `SKILL.md` is only a file that the agent works on.
        let is_scanned = self
            .outside
            .iter()
            .any(|root| real(folder.parent().unwrap_or(folder)).starts_with(root));
        let is_load = blank.signal.kind == SignalKind::Load;
        let signal = Signal { kind: SignalKind::Load, ..blank.signal };
        let message = Message { signal, skill: Some(name_of(folder)), outside: true, ..blank };
        ((is_load || is_scanned) && file.exists()).then_some(message)
    }
}

//! Reads a set: a list of skills with pins and modes, at a layer.

use std::fmt;
use std::marker::PhantomData;

use globset::{Glob, GlobBuilder, GlobSet};
use lockmount_skill::yaml::{self, Problem, Spanned};
use lockmount_skill::{Activation, Digest, Layer, SkillName, SkillPath};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::router::Setting;
use crate::sharing::is_set_file;

/// A named list of the skills that sessions should get.
#[derive(Clone, Debug, PartialEq)]
pub struct Set {
    /// The name by which a lock credits it.
    pub name: String,
    /// Its file, for messages.
    pub file: String,
    /// Its place among other sets. A later layer's entries win.
    pub layer: Layer,
    /// Whether its sessions get only versions that an operator has added, promoted or allowed.
    pub production: bool,
    /// The most tokens that its sessions may spend before any skill is asked for.
    pub budget: Option<u64>,
    /// How it fixes the router, if it does.
    pub router: Option<Setting>,
    /// The sets that come with it. [`crate::expand_includes`] finds them.
    pub includes: Vec<Include>,
    /// Its entries, in the order of the file.
    pub entries: Vec<Entry>,
    /// Whether its file has nothing, or only comments. `skills: []` is a set that is meant to be empty.
    pub is_blank: bool,
}

/// A set's mention of another set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Include {
    /// The other set's name, which is no path.
    pub name: String,
    /// The line of the including set's file on which the list starts.
    pub line: usize,
}

/// What a set says about one skill. A part that it does not give is left to earlier layers.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    /// The line of the set's file on which the entry starts.
    #[serde(skip)]
    pub line: usize,
    /// A name or an origin, with an optional pin.
    #[serde(rename = "use")]
    pub skill: String,
    /// How the skill is put before the model.
    pub activation: Option<Activation>,
    /// The channel to follow, in the place of the head.
    pub channel: Option<String>,
    /// Another name to serve the skill under.
    #[serde(rename = "as")]
    pub alias: Option<SkillName>,
    /// Globs. If there are any, the entry applies only where one matches a path of the workspace.
    #[serde(default, deserialize_with = "one_or_more_texts")]
    pub when: Vec<String>,
    /// Folders within the skill that it may install into, such as `node_modules`.
    #[serde(default, deserialize_with = "one_or_more_folders")]
    pub writable: Option<Vec<SkillPath>>,
    /// The trial that the skill is in.
    pub trial: Option<Trial>,
}

/// An experiment that gives a skill, or another version of it, to a random share of sessions.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trial {
    /// The name that its results go by. A new id draws every session's arm anew.
    pub id: String,
    /// The percentage of sessions that are treated.
    pub share: f64,
    /// The pin of the version that treated sessions get. With `None`, they get the entry's version,
    /// and the controls do not get the skill.
    pub version: Option<String>,
}

impl Trial {
    /// Returns whether the session with this id is in the treated arm.
    ///
    /// The arm follows from a hash of both ids. So a session always draws the same arm, and its
    /// arms in two trials are independent.
    pub fn treats(&self, session: &str) -> bool {
        let hash = Digest::of(format!("{}\0{session}", self.id).as_bytes());
        let [first, second, third, fourth, ..] = *hash.as_bytes();
        let draw = u32::from_be_bytes([first, second, third, fourth]);
        f64::from(draw) / 2_f64.powi(32) * 100.0 < self.share
    }
}

impl Set {
    /// The version of the format of a set's file.
    pub const FORMAT: u32 = 1;

    /// Parses the `text` of the set `name`, which messages say is in `file`.
    pub fn parse(name: &str, file: &str, text: &str) -> Result<Self, Problem> {
        let written = yaml::parse::<Option<SetFile>>(text)?;
        let is_blank = written.is_none();
        let written = written.unwrap_or_default();
        let entries = written.skills.into_iter().flatten().map(Entry::from_written);
        Ok(Self {
            name: name.into(),
            file: file.into(),
            layer: written.layer.map_or(Layer::Project, Layer::from),
            production: written.production,
            budget: written.budget,
            router: written.router,
            includes: written.include.map(Include::from_written).transpose()?.unwrap_or_default(),
            entries: entries.collect::<Result<_, _>>()?,
            is_blank,
        })
    }
}

impl Include {
    fn from_written(written: Spanned<TextOr<Vec<String>>>) -> Result<Vec<Self>, Problem> {
        let line = written.referenced.line() as usize;
        let names = match written.value {
            TextOr::Text(name) => vec![name],
            TextOr::Long(names) => names,
        };
        let mut includes = Vec::new();
        for name in names.iter().map(|name| name.trim()) {
            if is_set_file(name) || !is_set_file(&format!("{name}.yaml")) {
                let message = format!(
                    "`{name}` is not a set's name; write the name alone, with no folder or `.yaml`"
                );
                return Err(Problem::new(line, message));
            }
            includes.push(Self { name: name.into(), line });
        }
        Ok(includes)
    }
}

impl Entry {
    fn from_written(written: Spanned<TextOr<Self>>) -> Result<Self, Problem> {
        let mut entry = match written.value {
            TextOr::Text(skill) => Self { skill, ..Self::default() },
            TextOr::Long(entry) => entry,
        };
        entry.line = written.referenced.line() as usize;
        entry.skill = entry.skill.trim().into();
        entry.validate()?;
        Ok(entry)
    }

    /// Checks what can be checked without a store.
    fn validate(&self) -> Result<(), Problem> {
        let refuse = |message: &str| Err(Problem::new(self.line, message));
        if let Some(trial) = &self.trial
            && (trial.id.is_empty() || !(0.0..=100.0).contains(&trial.share))
        {
            return refuse("a trial needs an `id`, and a `share` from 0 to 100");
        }
        if self.when.iter().any(|glob| glob.starts_with('!')) {
            return refuse("`when` has no `!`; use another entry with `activation: off`");
        }
        match matcher(&self.when) {
            Ok(_) => Ok(()),
            Err(error) => refuse(&format!("`when`: {error}")),
        }
    }
}

/// Compiles `when` globs, to match paths that start at the workspace.
///
/// As in `.gitignore`, a glob with no `/` matches at any depth.
pub fn matcher<'a>(globs: impl IntoIterator<Item = &'a String>) -> Result<GlobSet, globset::Error> {
    let globs: Result<Vec<Glob>, _> = globs.into_iter().map(|text| compile_glob(text)).collect();
    GlobSet::new(globs?)
}

fn compile_glob(text: &str) -> Result<Glob, globset::Error> {
    let text = text.trim_end_matches('/');
    let any_depth = if text.contains('/') { "" } else { "**/" };
    let relative = text.trim_start_matches("./").trim_start_matches('/');
    GlobBuilder::new(&format!("{any_depth}{relative}")).literal_separator(true).build()
}

/// A set's file, as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SetFile {
    /// The caller compares this with [`Set::FORMAT`] first, since a newer file may not parse.
    #[serde(rename = "version")]
    _version: Option<u32>,
    layer: Option<SetLayer>,
    production: bool,
    budget: Option<u64>,
    router: Option<Setting>,
    include: Option<Spanned<TextOr<Vec<String>>>>,
    skills: Option<Vec<Spanned<TextOr<Entry>>>>,
}

/// The layers that a set can be at.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum SetLayer {
    Organization,
    Project,
    Role,
    Agent,
    Harness,
    PlanItem,
}

impl From<SetLayer> for Layer {
    fn from(layer: SetLayer) -> Self {
        match layer {
            SetLayer::Organization => Self::Organization,
            SetLayer::Project => Self::Project,
            SetLayer::Role => Self::Role,
            SetLayer::Agent => Self::Agent,
            SetLayer::Harness => Self::Harness,
            SetLayer::PlanItem => Self::PlanItem,
        }
    }
}

fn one_or_more_texts<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    Ok(match TextOr::deserialize(from)? {
        TextOr::Text(text) => vec![text],
        TextOr::Long(texts) => texts,
    })
}

/// Reads folders as people type them, with or without `./` and a final slash.
fn one_or_more_folders<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<Vec<SkillPath>>, D::Error> {
    let mut folders = Vec::new();
    for typed in one_or_more_texts(from)? {
        let path = typed.trim().trim_start_matches("./").trim_end_matches('/');
        let refusal = || D::Error::custom(format!("`{typed}` is not a folder inside the skill"));
        folders.push(SkillPath::try_from(path.to_owned()).map_err(|_| refusal())?);
    }
    folders.sort();
    folders.dedup();
    Ok(Some(folders))
}

/// A value that is written as plain text, or in its long form as a map or a list.
///
/// The visitor hands the parser's own errors through. `#[serde(untagged)]` drops them, and the
/// `serde-untagged` crate turns them into text, so that each is reported on the entry's first line.
enum TextOr<T> {
    Text(String),
    Long(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for TextOr<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(TextOrVisitor(PhantomData))
    }
}

struct TextOrVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for TextOrVisitor<T> {
    type Value = TextOr<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text; put it in quotes")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(TextOr::Text(text.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map)).map(TextOr::Long)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        T::deserialize(SeqAccessDeserializer::new(list)).map(TextOr::Long)
    }
}

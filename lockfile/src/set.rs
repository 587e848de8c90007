//! A set: a list of skills with pins and modes, at a layer.

use std::fmt;

use globset::{GlobBuilder, GlobSet};
use lockmount_skill::yaml::{self, Problem, Spanned};
use lockmount_skill::{Activation, Digest, Layer, SkillName};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

#[derive(Clone, Debug, PartialEq)]
pub struct Set {
    pub name: String,
    /// Its file, for messages.
    pub file: String,
    pub layer: Layer,
    pub production: bool,
    /// The most tokens that its sessions may spend before any skill is asked for.
    pub budget: Option<u64>,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    #[serde(skip)]
    pub line: usize,
    /// A name or an origin, with an optional pin.
    #[serde(rename = "use")]
    pub skill: String,
    pub activation: Option<Activation>,
    pub channel: Option<String>,
    #[serde(rename = "as")]
    pub alias: Option<SkillName>,
    /// Globs, one of which must match a path of the workspace.
    #[serde(default, deserialize_with = "globs")]
    pub when: Vec<String>,
    pub trial: Option<Trial>,
}

/// Offers a skill, or another version of it, to a random share of sessions.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trial {
    pub id: String,
    /// In percent.
    pub share: f64,
    /// A pin. Without one, the others do not get the skill.
    pub version: Option<String>,
}

impl Trial {
    /// The same session always draws the same, and another trial draws anew.
    pub fn treats(&self, session: &str) -> bool {
        let hash = Digest::of(format!("{}\0{session}", self.id).as_bytes());
        let draw =
            hash.as_bytes()[..4].iter().fold(0.0, |sum, byte| sum * 256.0 + f64::from(*byte));
        draw / 2_f64.powi(32) * 100.0 < self.share
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Typed {
    #[serde(rename = "version")]
    _version: Option<u32>,
    layer: Option<SetLayer>,
    production: bool,
    budget: Option<u64>,
    skills: Option<Vec<Spanned<Either<Entry>>>>,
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

impl Set {
    pub const FORMAT: u32 = 1;

    pub fn parse(name: &str, file: &str, text: &str) -> Result<Self, Problem> {
        let typed = yaml::parse::<Option<Typed>>(text)?.unwrap_or_default();
        let entry = |entry: Spanned<Either<Entry>>| {
            let line = entry.referenced.line() as usize;
            let entry = match entry.value {
                Either::Text(skill) => Entry { skill, line, ..Entry::default() },
                Either::Whole(entry) => Entry { line, ..entry },
            };
            if entry
                .trial
                .as_ref()
                .is_some_and(|it| !(0.0..=100.0).contains(&it.share) || it.id.is_empty())
            {
                return Err(Problem::new(
                    line,
                    "a trial needs an `id`, and a `share` from 0 to 100",
                ));
            }
            if entry.when.iter().any(|glob| glob.starts_with('!')) {
                return Err(Problem::new(
                    line,
                    "`when` has no `!`; use another entry with `activation: off`",
                ));
            }
            matcher(&entry.when).map_err(|error| Problem::new(line, format!("`when`: {error}")))?;
            Ok(Entry { skill: entry.skill.trim().into(), ..entry })
        };
        Ok(Self {
            name: name.into(),
            file: file.into(),
            layer: typed.layer.map_or(Layer::Project, Layer::from),
            production: typed.production,
            budget: typed.budget,
            entries: typed.skills.into_iter().flatten().map(entry).collect::<Result<_, _>>()?,
        })
    }
}

/// As in `.gitignore`, a glob with no `/` matches at any depth.
pub fn matcher<'a>(globs: impl IntoIterator<Item = &'a String>) -> Result<GlobSet, globset::Error> {
    let glob = |text: &String| {
        let text = text.trim_end_matches('/');
        let below = if text.contains('/') { "" } else { "**/" };
        let text = format!("{below}{}", text.trim_start_matches("./").trim_start_matches('/'));
        GlobBuilder::new(&text).literal_separator(true).build()
    };
    GlobSet::new(globs.into_iter().map(glob).collect::<Result<Vec<_>, _>>()?)
}

fn globs<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    Ok(match Either::deserialize(from)? {
        Either::Text(glob) => vec![glob],
        Either::Whole(globs) => globs,
    })
}

/// A value with a short form. Unlike an untagged enum, it keeps the long form's errors.
enum Either<T> {
    Text(String),
    Whole(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Either<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(EitherVisitor(std::marker::PhantomData))
    }
}

struct EitherVisitor<T>(std::marker::PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for EitherVisitor<T> {
    type Value = Either<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text; put it in quotes")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Either::Text(text.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map)).map(Either::Whole)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        T::deserialize(SeqAccessDeserializer::new(list)).map(Either::Whole)
    }
}

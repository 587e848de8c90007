//! What a row of figures is about: the ways to group offers, and the values that make one group.

use std::borrow::Cow;

use jiff::civil::Date;
use lockmount_skill::{Digest, Origin, SkillName};
use serde::{Serialize, Serializer};

use super::facts::{MenuItem, SessionFacts};
use crate::Lenient;

/// What marks a word as a label's key, where that could be taken for something else.
const LABEL_PREFIX: &str = "label:";

/// One way to group offers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum By {
    /// By the skill's name and origin.
    Skill,
    /// By the skill and its version.
    Version,
    /// By the set that chose the offer.
    Set,
    /// By the session's harness.
    Harness,
    /// By the session's model. A label called `model` takes the place of what the hook said.
    Model,
    /// By the session's repository.
    Repository,
    /// By the day in UTC on which the session started.
    Day,
    /// By the value of the session's label that has this key.
    Label(String),
}

impl From<&str> for By {
    /// Parses a word of `--by`. Any word that is not one of the others is a label's key.
    fn from(word: &str) -> Self {
        match word {
            "skill" => Self::Skill,
            "version" => Self::Version,
            "set" => Self::Set,
            "harness" => Self::Harness,
            "model" => Self::Model,
            "repository" => Self::Repository,
            "day" => Self::Day,
            label => Self::Label(label.strip_prefix(LABEL_PREFIX).unwrap_or(label).into()),
        }
    }
}

impl By {
    /// Returns the keys that this grouping takes from an offer.
    pub(super) fn keys_of_item(&self, item: &MenuItem) -> Vec<GroupKey> {
        let skill = || GroupKey::Skill(item.skill.clone());
        let origin = || GroupKey::Origin(item.origin.clone());
        match self {
            Self::Skill => vec![skill(), origin()],
            Self::Version => vec![
                skill(),
                origin(),
                GroupKey::VersionLabel(item.label.clone()),
                GroupKey::Digest(item.digest.clone()),
            ],
            Self::Set => vec![GroupKey::Set(item.set.clone())],
            Self::Harness | Self::Model | Self::Repository | Self::Day | Self::Label(_) => {
                Vec::new()
            }
        }
    }

    /// Returns the key that this grouping takes from a session, if it takes one.
    pub(super) fn key_of_session<'a>(
        &'a self,
        session: &'a SessionFacts,
    ) -> Option<SessionKey<'a>> {
        match self {
            Self::Harness => Some(SessionKey::Harness(&session.harness)),
            Self::Model => {
                let model = session.labels.get("model").or(session.model.as_ref());
                Some(SessionKey::Model(model.map(String::as_str)))
            }
            Self::Repository => Some(SessionKey::Repository(session.repository.as_deref())),
            Self::Day => Some(SessionKey::Day(session.started.date())),
            Self::Label(key) => {
                Some(SessionKey::Label(key, session.labels.get(key).map(String::as_str)))
            }
            Self::Skill | Self::Version | Self::Set => None,
        }
    }
}

/// A [`GroupKey`] that comes from a session. It borrows, since one is made for every session.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum SessionKey<'a> {
    Harness(&'a str),
    Model(Option<&'a str>),
    Repository(Option<&'a str>),
    Day(Date),
    Label(&'a str, Option<&'a str>),
}

impl From<SessionKey<'_>> for GroupKey {
    fn from(key: SessionKey) -> Self {
        match key {
            SessionKey::Harness(harness) => Self::Harness(harness.into()),
            SessionKey::Repository(repository) => Self::Repository(repository.map(Into::into)),
            SessionKey::Model(model) => Self::Model(model.map(Into::into)),
            SessionKey::Day(date) => Self::Day(date),
            SessionKey::Label(key, value) => {
                Self::SessionLabel { key: key.into(), value: value.map(Into::into) }
            }
        }
    }
}

/// One value that all the offers of a group share.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum GroupKey {
    /// The name that the skill was served under.
    Skill(Lenient<SkillName>),
    /// The skill's origin.
    Origin(Origin),
    /// The version's label.
    VersionLabel(String),
    /// The version's digest.
    Digest(Lenient<Digest>),
    /// The set that chose the offers, if a set did.
    Set(Option<String>),
    /// The sessions' harness.
    Harness(String),
    /// The sessions' model, if it is known.
    Model(Option<String>),
    /// The sessions' repository, if they had one.
    Repository(Option<String>),
    /// The day on which the sessions started.
    Day(Date),
    /// One of the sessions' labels.
    SessionLabel {
        /// The label's key.
        key: String,
        /// Its value, unless the sessions lack the label.
        value: Option<String>,
    },
}

impl GroupKey {
    /// Returns the value as it is shown, unless the offers have none.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Skill(name) => Some(name.as_str().into()),
            Self::Origin(origin) => Some(origin.as_str().into()),
            Self::VersionLabel(text) | Self::Harness(text) => Some(text.into()),
            Self::Digest(digest) => Some(digest.to_string().into()),
            Self::Day(date) => Some(date.to_string().into()),
            Self::Set(value)
            | Self::Model(value)
            | Self::Repository(value)
            | Self::SessionLabel { value, .. } => value.as_ref().map(Cow::from),
        }
    }

    fn usual_name(&self) -> &str {
        match self {
            Self::Skill(_) => "skill",
            Self::Origin(_) => "origin",
            Self::VersionLabel(_) => "label",
            Self::Digest(_) => "digest",
            Self::Set(_) => "set",
            Self::Harness(_) => "harness",
            Self::Model(_) => "model",
            Self::Repository(_) => "repository",
            Self::Day(_) => "day",
            Self::SessionLabel { key, .. } => key,
        }
    }
}

/// A key of a group, with the name that tables and JSON give it.
#[derive(Clone, Debug)]
pub struct GroupColumn {
    /// The name, which no other column and no figure has.
    pub name: String,
    /// The value.
    pub key: GroupKey,
}

/// What the offers of one row of figures have in common. In JSON, each column is a field.
#[derive(Clone, Debug, Default)]
pub struct Group(Vec<GroupColumn>);

impl Group {
    /// Puts the keys in order: those of the offer, those of the session, and the day last.
    ///
    /// A session's key gets the prefix `label:` if another column has its name, or if `is_figure`.
    pub(super) fn new(
        of_item: &[GroupKey],
        of_session: &[SessionKey],
        is_figure: impl Fn(&str) -> bool,
    ) -> Self {
        let mut group = Self::default();
        for key in of_item {
            group.set(key.usual_name().into(), key.clone());
        }
        let session_keys = of_session.iter().copied().map(GroupKey::from);
        let (days, others): (Vec<_>, Vec<_>) =
            session_keys.partition(|key| matches!(key, GroupKey::Day(_)));
        for key in others {
            let name = key.usual_name();
            let is_taken = is_figure(name) || group.0.iter().any(|column| column.name == name);
            let prefix = if is_taken { LABEL_PREFIX } else { "" };
            group.set(format!("{prefix}{name}"), key);
        }
        for key in days {
            group.set(key.usual_name().into(), key);
        }
        group
    }

    /// Adds a column, or replaces the one that has this name.
    fn set(&mut self, name: String, key: GroupKey) {
        match self.0.iter_mut().find(|column| column.name == name) {
            Some(column) => column.key = key,
            None => self.0.push(GroupColumn { name, key }),
        }
    }

    /// Returns the columns, which are the same in every group of one result.
    pub fn columns(&self) -> &[GroupColumn] {
        &self.0
    }

    /// Returns the skill's name, if the offers are grouped by skill or by version.
    pub fn skill(&self) -> Option<&Lenient<SkillName>> {
        self.keys().find_map(|key| if let GroupKey::Skill(name) = key { Some(name) } else { None })
    }

    /// Returns the skill's origin, if the offers are grouped by skill or by version.
    pub fn origin(&self) -> Option<&Origin> {
        self.keys()
            .find_map(|key| if let GroupKey::Origin(origin) = key { Some(origin) } else { None })
    }

    /// Returns the version's label, if the offers are grouped by version.
    pub fn version_label(&self) -> Option<&str> {
        self.keys().find_map(|key| {
            if let GroupKey::VersionLabel(label) = key { Some(label.as_str()) } else { None }
        })
    }

    /// Returns the harness, if the offers are grouped by harness.
    pub fn harness(&self) -> Option<&str> {
        self.keys()
            .find_map(|key| if let GroupKey::Harness(id) = key { Some(id.as_str()) } else { None })
    }

    /// Returns the day, if the offers are grouped by day.
    pub fn day(&self) -> Option<Date> {
        self.keys().find_map(|key| if let GroupKey::Day(date) = key { Some(*date) } else { None })
    }

    fn keys(&self) -> impl Iterator<Item = &GroupKey> {
        self.0.iter().map(|column| &column.key)
    }
}

impl Serialize for Group {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.0.iter().map(|column| (&column.name, column.key.text())))
    }
}

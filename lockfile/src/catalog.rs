//! Predicts a harness's catalog: the list of skills that it gives its model in every session.

use lockmount_skill::{Activation, SKILL_FILE, tokens};
use serde::{Deserialize, Serialize};

use crate::Skill;
use crate::serve::NO_DESCRIPTION;

/// The format and the limits of a harness's catalog, as its profile gives them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    /// The template of a skill's entry. It may have `{name}`, `{description}`, and `{path}`, which
    /// is the path of the skill's `SKILL.md`.
    pub entry: String,
    /// The template for a skill in the extra folder, if that differs.
    pub import_entry: Option<String>,
    /// The template for a skill that the budget leaves no room to describe. With `None`, such a
    /// skill is dropped.
    pub short_entry: Option<String>,
    /// The most characters of one description.
    pub most_description: Option<usize>,
    /// The most characters of all entries together.
    pub budget: Option<usize>,
}

impl Default for Rules {
    fn default() -> Self {
        let entry = "- {name}: {description}\n".into();
        Self { entry, import_entry: None, short_entry: None, most_description: None, budget: None }
    }
}

/// What a catalog says about one skill.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Entry {
    /// The text that the model is given. It is empty if the skill is not listed.
    pub text: String,
    /// An estimate of that text's tokens.
    pub tokens: u64,
    /// What the harness's limits have taken from the entry.
    pub cut: Option<Cut>,
}

impl Entry {
    fn new(text: String, cut: Option<Cut>) -> Self {
        Self { tokens: tokens::estimate(&text), text, cut }
    }
}

/// What a harness's limits take from an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cut {
    /// The end of the description, which is too long.
    Shortened,
    /// The whole description, since the budget has no room for it.
    NameOnly,
    /// The whole entry, since the budget has no room for it.
    Dropped,
}

/// The folders in which a harness finds a session's skills.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Folders {
    /// The folder of the user's own skills.
    pub own: String,
    /// The folder of imported skills, if the session has one.
    pub extra: Option<String>,
}

impl Folders {
    /// Returns the folder that `skill` is in.
    pub fn of(&self, skill: &Skill) -> &str {
        match &self.extra {
            Some(extra) if skill.served.in_extra_folder => extra,
            _ => &self.own,
        }
    }

    /// Describes `skills` for [`list`].
    pub fn items<'a>(&'a self, skills: &'a [Skill]) -> Vec<Item<'a>> {
        let item = |skill: &'a Skill| Item {
            name: skill.locked.name.as_str(),
            description: &skill.version.content.description,
            activation: skill.activation,
            is_left_out: skill.reading.unlisted.is_some(),
            folder: format!("{}/{}", self.of(skill), skill.locked.name),
            in_extra_folder: skill.served.in_extra_folder,
        };
        skills.iter().map(item).collect()
    }
}

/// What a harness knows of a skill when it lists it.
#[derive(Clone)]
pub struct Item<'a> {
    /// The name that the skill is served under.
    pub name: &'a str,
    /// The description as its author wrote it.
    pub description: &'a str,
    /// The mode that the skill has in this harness.
    pub activation: Activation,
    /// Whether the harness leaves it out of the list, whatever its mode.
    pub is_left_out: bool,
    /// The skill's own folder.
    pub folder: String,
    /// Whether it is in the folder of imported skills.
    pub in_extra_folder: bool,
}

impl Item<'_> {
    /// Returns the description as it is listed, on one line, unless the skill is not listed at all.
    fn listed_description(&self) -> Option<String> {
        match self.activation {
            _ if self.is_left_out => None,
            Activation::Manual => None,
            Activation::NameOnly => Some(NO_DESCRIPTION.into()),
            Activation::Auto | Activation::Preload | Activation::Off => {
                Some(self.description.split_whitespace().collect::<Vec<_>>().join(" "))
            }
        }
    }

    /// Fills in a template. The description goes in last, so a `{name}` within it stays as it is.
    fn fill(&self, template: &str, description: &str) -> String {
        let path = format!("{}/{SKILL_FILE}", self.folder);
        let parts: Vec<String> = template
            .split("{description}")
            .map(|part| part.replace("{name}", self.name).replace("{path}", &path))
            .collect();
        parts.join(description)
    }
}

/// Returns the entry of each of `items`, in their order. That of a skill which is not listed
/// is empty.
///
/// The budget first pays for the short entry of every skill. What is left goes to the full entries,
/// in order, and one that does not fit does not stop a later, shorter one.
pub fn list(rules: &Rules, items: &[Item]) -> Vec<Entry> {
    let mut spent: usize = items.iter().map(|item| rules.short_length(item)).sum();
    let mut entries = Vec::new();
    for item in items {
        let Some(full) = rules.full_entry(item) else {
            entries.push(Entry::new(String::new(), None));
            continue;
        };
        let extra = full.text.chars().count().saturating_sub(rules.short_length(item));
        if rules.budget.is_none_or(|budget| spent + extra <= budget) {
            spent += extra;
            entries.push(full);
        } else if let Some(short) = rules.short_text(item) {
            entries.push(Entry::new(short, Some(Cut::NameOnly)));
        } else {
            entries.push(Entry::new(String::new(), Some(Cut::Dropped)));
        }
    }
    entries
}

impl Rules {
    /// Returns the entry that `item` gets if the budget has room, or `None` if it is not listed.
    fn full_entry(&self, item: &Item) -> Option<Entry> {
        let mut description = item.listed_description()?;
        let mut cut = None;
        if let Some(max_chars) = self.most_description
            && let Some((end, _)) = description.char_indices().nth(max_chars)
        {
            description.truncate(end);
            cut = Some(Cut::Shortened);
        }
        let template = match &self.import_entry {
            Some(template) if item.in_extra_folder => template,
            _ => &self.entry,
        };
        Some(Entry::new(item.fill(template, &description), cut))
    }

    fn short_text(&self, item: &Item) -> Option<String> {
        let template = self.short_entry.as_ref()?;
        let is_listed = !item.is_left_out && item.activation != Activation::Manual;
        is_listed.then(|| item.fill(template, ""))
    }

    fn short_length(&self, item: &Item) -> usize {
        self.short_text(item).map_or(0, |text| text.chars().count())
    }
}

//! What a harness tells its model of each skill, in every session.

use lockmount_skill::{Activation, tokens};
use serde::{Deserialize, Serialize};

use crate::Skill;
use crate::serve::NO_DESCRIPTION;

/// A harness's format and budget. A profile embeds them.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    /// With `{name}`, `{description}` and `{path}`, that of its `SKILL.md`.
    pub entry: String,
    /// That of a skill in the extra folder, if it differs.
    pub import_entry: Option<String>,
    /// The entry of a skill that the budget leaves no room to describe. With none it is dropped.
    pub short_entry: Option<String>,
    /// In characters, as is the budget.
    pub most_description: Option<usize>,
    pub budget: Option<usize>,
}

impl Default for Rules {
    fn default() -> Self {
        let entry = "- {name}: {description}\n".into();
        Self { entry, import_entry: None, short_entry: None, most_description: None, budget: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Entry {
    pub text: String,
    /// An estimate.
    pub tokens: u64,
    pub cut: Option<Cut>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cut {
    Shortened,
    NameOnly,
    Dropped,
}

/// Where a harness finds the skills.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Folders {
    pub own: String,
    pub extra: Option<String>,
}

impl Folders {
    pub fn of(&self, skill: &Skill) -> &str {
        self.extra.as_ref().filter(|_| skill.served.in_extra_folder).unwrap_or(&self.own)
    }

    pub fn items<'a>(&'a self, skills: &'a [Skill]) -> Vec<Item<'a>> {
        Vec::from_iter(skills.iter().map(|skill| Item {
            name: skill.locked.name.as_str(),
            description: &skill.version.content.description,
            activation: skill.activation,
            folder: self.of(skill),
            in_extra_folder: skill.served.in_extra_folder,
        }))
    }
}

/// What a harness knows of a skill when it lists it.
pub struct Item<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub activation: Activation,
    /// The one that holds its own.
    pub folder: &'a str,
    pub in_extra_folder: bool,
}

/// An entry for each skill, in order. That of a manual one is empty.
pub fn list(rules: &Rules, items: &[Item]) -> Vec<Entry> {
    let fill = |template: &str, Item { name, folder, .. }: &Item, description: &str| {
        let path = format!("{folder}/{name}/SKILL.md");
        let parts = template.split("{description}");
        let parts = parts.map(|part| part.replace("{name}", name).replace("{path}", &path));
        Vec::from_iter(parts).join(description)
    };
    let is_listed = |item: &Item| item.activation != Activation::Manual;
    let short = |item: &Item| {
        let template = rules.short_entry.as_ref().filter(|_| is_listed(item));
        template.map(|short| fill(short, item, ""))
    };
    let length = |text: &Option<String>| text.as_ref().map_or(0, |text| text.chars().count());
    // Every name is paid for first.
    let mut spent: usize = items.iter().map(|item| length(&short(item))).sum();
    let entry = |item: &Item| {
        let mut description = match item.activation {
            Activation::Manual => return Entry { text: String::new(), tokens: 0, cut: None },
            Activation::NameOnly => NO_DESCRIPTION.into(),
            _ => Vec::from_iter(item.description.split_whitespace()).join(" "),
        };
        let end = rules.most_description.and_then(|most| description.char_indices().nth(most));
        let mut cut = end.map(|(end, _)| end).map(|end| {
            description.truncate(end);
            Cut::Shortened
        });
        let (mut text, short) = (
            fill(
                rules
                    .import_entry
                    .as_ref()
                    .filter(|_| item.in_extra_folder)
                    .unwrap_or(&rules.entry),
                item,
                &description,
            ),
            short(item),
        );
        let more = text.chars().count().saturating_sub(length(&short));
        if rules.budget.is_some_and(|budget| spent + more > budget) {
            cut = Some(if short.is_some() { Cut::NameOnly } else { Cut::Dropped });
            text = short.unwrap_or_default();
        } else {
            spent += more;
        }
        Entry { tokens: tokens::estimate(&text), text, cut }
    };
    items.iter().map(entry).collect()
}

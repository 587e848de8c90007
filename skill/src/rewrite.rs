//! A `SKILL.md` with some of its fields changed, and the rest as they were typed.

use serde_json::{Map, Value};

use crate::{Frontmatter, Route, yaml};

impl Frontmatter {
    /// The whole file, in a form that any parser reads. Each change sets a top-level field, or
    /// removes it if its value is null.
    pub fn rewritten(&self, changes: &Map<String, Value>) -> String {
        let (wanted, changes) = self.changed(changes);
        // Lines cannot be swapped in a `{…}` map, nor where another field has an alias to them.
        let spliced = Some(self.spliced(&changes));
        let fields = spliced.filter(|text| yaml::parse(text).as_ref() == Ok(&wanted));
        let fields = fields.unwrap_or_else(|| wanted.iter().map(field).collect());
        format!("---\n{fields}---\n{}", self.body)
    }

    /// Whether a parser that goes by lines, or stops at any `---`, finds no more that acts than
    /// YAML does.
    pub fn is_plain(&self) -> bool {
        let lines = self.source.split(|c| c == '\n' || yaml::is_unprintable(c) && c != '\t');
        let seeming = lines.filter_map(|line| Route::of_field(line.split_once(':')?.0)).count();
        let real = self.fields.keys().filter_map(|key| Route::of_field(key)).count();
        self.is_regular && seeming == real && !self.source.contains("---")
    }

    /// The same as `rewritten`, with each field on a line that no parser takes for more.
    pub fn flattened(&self, changes: &Map<String, Value>) -> String {
        let fields = String::from_iter(self.changed(changes).0.iter().map(field));
        format!("---\n{fields}---\n{}", self.body)
    }

    /// All fields as they should be, and the changes that this takes.
    fn changed(&self, changes: &Map<String, Value>) -> (Map<String, Value>, Map<String, Value>) {
        let mut wanted: Map<String, Value> =
            yaml::parse(&self.source).unwrap_or_else(|_| self.fields.clone());
        let mut changes = changes.clone();
        for (key, text) in [("name", self.name.as_str()), ("description", &self.description)] {
            if wanted.get(key).and_then(Value::as_str).map(str::trim) != Some(text) {
                changes.entry(key).or_insert(text.into());
            }
        }
        for (key, value) in &changes {
            match value {
                Value::Null => _ = wanted.shift_remove(key),
                value => _ = wanted.insert(key.clone(), value.clone()),
            }
        }
        (wanted, changes)
    }

    fn spliced(&self, changes: &Map<String, Value>) -> String {
        let is_set = |change: &(&String, &Value)| !change.1.is_null();
        let (mut text, mut is_replaced) = (String::new(), false);
        for (line, number) in self.source.split_inclusive('\n').zip(1..) {
            if let Some((key, _)) = self.keys.iter().find(|(_, first)| *first == number) {
                is_replaced = changes.contains_key(key);
                text.extend(changes.get_key_value(key).filter(is_set).map(field));
            }
            if !is_replaced {
                text += line;
            }
        }
        let is_new = |(key, _): &(&String, &Value)| !self.fields.contains_key(*key);
        text.extend(changes.iter().filter(is_set).filter(is_new).map(field));
        text.trim_start_matches('\n').to_owned()
    }
}

/// Plain where that is safe, since some harnesses read a name with a pattern and not as YAML.
fn field((key, value): (&String, &Value)) -> String {
    let scalar = |text: &str| {
        let is_word = text.starts_with(char::is_alphabetic)
            && text.chars().all(|c| c.is_alphanumeric() || c == '-')
            && !text.contains("---")
            && !["true", "false", "null", "yes", "no", "on", "off", "y", "n"]
                .contains(&&*text.to_lowercase());
        if is_word { text.to_owned() } else { yaml::quote(text) }
    };
    let value = value.as_str().map_or_else(|| yaml::inert_json(&value.to_string()), scalar);
    // These can only be within quotes, and some parsers end the frontmatter at them.
    format!("{}: {value}\n", scalar(key)).replace("---", "-\\u002d\\u002d")
}

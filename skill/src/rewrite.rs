//! Writes a `SKILL.md` again with some of its fields changed.

use serde_json::{Map, Value};

use crate::{Frontmatter, Route, yaml};

/// Top-level fields, in their order.
type Fields = Map<String, Value>;

/// The words that some YAML parser reads as a boolean or as null.
const KEYWORDS: [&str; 9] = ["true", "false", "null", "yes", "no", "on", "off", "y", "n"];

impl Frontmatter {
    /// Returns the whole file with `changes` made, in a form that any parser reads.
    ///
    /// Each change sets a top-level field, or removes it if the change is null. The other fields
    /// stay as they were typed, where that is possible.
    pub fn rewritten(&self, changes: &Map<String, Value>) -> String {
        let changes = self.with_repairs(changes);
        let wanted = self.fields_after(&changes);
        let spliced = self.spliced(&changes);
        // Splicing fails in a `{…}` map, and where another field has an alias to a changed one.
        if yaml::parse(&spliced).as_ref() == Ok(&wanted) {
            self.file_with(&spliced)
        } else {
            self.file_with(&one_line_each(&wanted))
        }
    }

    /// Does what [`rewritten`](Self::rewritten) does, but writes every field anew on one line, so
    /// that no parser can take a part of a value for another field.
    pub fn flattened(&self, changes: &Map<String, Value>) -> String {
        let wanted = self.fields_after(&self.with_repairs(changes));
        self.file_with(&one_line_each(&wanted))
    }

    /// Returns whether a careless parser finds no more [`Route`]s in the frontmatter than YAML
    /// does.
    ///
    /// Some harnesses read frontmatter line by line, or end it at any `---`.
    pub fn is_plain(&self) -> bool {
        let may_end_line = |character| yaml::is_unprintable(character) && character != '\t';
        let lines = self.source.split(may_end_line);
        let apparent = lines.filter_map(|line| Route::of_field(line.split_once(':')?.0)).count();
        let real = self.fields.keys().filter_map(|key| Route::of_field(key)).count();
        self.is_regular && apparent == real && !self.source.contains("---")
    }

    fn file_with(&self, yaml: &str) -> String {
        format!("---\n{yaml}---\n{}", self.body)
    }

    /// Adds to `changes` the name and the description, where YAML does not read them as they are
    /// served.
    fn with_repairs(&self, changes: &Fields) -> Fields {
        let typed = self.typed();
        let mut changes = changes.clone();
        for (key, served) in [("name", self.name.as_str()), ("description", &self.description)] {
            if typed.get(key).and_then(Value::as_str).map(str::trim) != Some(served) {
                changes.entry(key).or_insert(served.into());
            }
        }
        changes
    }

    /// Returns all fields as they should be once `changes` are made.
    fn fields_after(&self, changes: &Fields) -> Fields {
        let mut fields = self.typed();
        for (key, value) in changes {
            if value.is_null() {
                fields.shift_remove(key);
            } else {
                fields.insert(key.clone(), value.clone());
            }
        }
        fields
    }

    /// Returns the source with the lines of each changed field replaced, and new fields at the end.
    fn spliced(&self, changes: &Fields) -> String {
        let mut text = String::new();
        let mut in_changed_field = false;
        for (line, number) in self.source.split_inclusive('\n').zip(1..) {
            if let Some((key, _)) = self.key_lines.iter().find(|(_, first)| *first == number) {
                in_changed_field = changes.contains_key(key);
                if let Some(value) = changes.get(key).filter(|value| !value.is_null()) {
                    text += &field_line(key, value);
                }
            }
            if !in_changed_field {
                text += line;
            }
        }
        for (key, value) in changes {
            if !value.is_null() && !self.fields.contains_key(key) {
                text += &field_line(key, value);
            }
        }
        text.trim_start_matches('\n').to_owned()
    }
}

fn one_line_each(fields: &Fields) -> String {
    fields.iter().map(|(key, value)| field_line(key, value)).collect()
}

/// Writes a field on one line. A value that is not text is written as JSON, which is also YAML.
fn field_line(key: &str, value: &Value) -> String {
    let value = match value.as_str() {
        Some(text) => scalar(text),
        None => yaml::inert_json(&value.to_string()),
    };
    // Some parsers end the frontmatter at any `---`. Here it can only be within quotes, where an
    // escape is valid.
    format!("{}: {value}\n", scalar(key)).replace("---", "-\\u002d\\u002d")
}

/// Writes text without quotes where that is safe, since some harnesses read a name with a pattern
/// and not as YAML.
fn scalar(text: &str) -> String {
    let is_word = text.starts_with(char::is_alphabetic)
        && text.chars().all(|character| character.is_alphanumeric() || character == '-')
        && !text.contains("---")
        && !KEYWORDS.contains(&text.to_lowercase().as_str());
    if is_word { text.to_owned() } else { yaml::quote(text) }
}

//! Recognises an eval file by its shape, and puts the entries of every dialect in one form.

use lockmount_skill::text::{extension, file_name};
use lockmount_skill::yaml;
use serde_json::Value;

use crate::Split;

const MAX_FILE_BYTES: usize = 8 * 1024 * 1024;

const MAX_RUNS_PER_QUERY: u64 = 100;

/// The keys that hold a list of entries. Some say for all of them whether they should trigger.
const LISTS: [(&str, Option<bool>); 10] = [
    ("evals", None),
    ("cases", None),
    ("output_evals", None),
    ("trigger_evals", None),
    ("eval_queries", None),
    ("queries", None),
    ("should_trigger", Some(true)),
    ("should_trigger_prompts", Some(true)),
    ("should_not_trigger", Some(false)),
    ("should_not_trigger_prompts", Some(false)),
];

const PROMPT_KEYS: [&str; 5] = ["prompt", "question", "task", "query", "q"];

const CHECK_KEYS: [&str; 4] =
    ["assertions", "expectations", "expected_behavior", "expected_behaviors"];

/// One eval file.
pub(super) struct Document {
    /// Its name in messages.
    pub file: String,
    /// What it calls its skill, which may differ from the skill's name here.
    pub skill_name: Option<String>,
    pub entries: Vec<Entry>,
    pub runs: Option<u32>,
}

/// One entry of an eval file, as its author wrote it.
#[derive(Default)]
pub(super) struct Entry {
    pub id: Option<String>,
    pub name: Option<String>,
    pub prompt: String,
    pub should_trigger: Option<bool>,
    /// The skills that should load, if the entry says. An empty list means that none should.
    pub expected_skills: Option<Vec<String>>,
    pub split: Option<Split>,
    pub expected_output: Option<String>,
    pub checks: Vec<Value>,
    /// The fixtures, if the entry has the key.
    pub files: Option<Vec<String>>,
    /// Whether it is in the dialect whose fixtures go to `input/`, and are by default all there are.
    pub uses_input_folder: bool,
    /// A warning for each of its keys that looks like a slip for one that it lacks.
    pub slips: Vec<String>,
}

impl Document {
    /// Reads a file. Returns `None` if it is well formed, but has the shape of no dialect.
    pub fn read(file: &str, bytes: &[u8]) -> Result<Option<Self>, String> {
        let root = parse(file, bytes)?;
        let lists = lists_in(&root);
        if lists.is_empty() {
            return Ok(None);
        }
        let mut entries = Vec::new();
        for (items, should_trigger) in lists {
            for item in items {
                let mut entry = Entry::read(item)
                    .map_err(|cause| format!("entry {}: {cause}", entries.len() + 1))?;
                entry.should_trigger = entry.should_trigger.or(should_trigger);
                entry.split = entry.split.or(split_by_name(file));
                entries.push(entry);
            }
        }
        let runs = match &root["runs_per_query"] {
            Value::Null => None,
            runs => match runs.as_u64() {
                Some(runs @ 1..=MAX_RUNS_PER_QUERY) => Some(runs as u32),
                _ => return Err(format!("`runs_per_query` must be 1 to {MAX_RUNS_PER_QUERY}")),
            },
        };
        let skill_name = text_of(&root, &["skill_name", "skill"]);
        Ok(Some(Self { file: file.to_owned(), skill_name, entries, runs }))
    }

    /// Returns whether any entry says what should happen, which mere data does not.
    pub fn has_expectations(&self) -> bool {
        self.entries.iter().any(|entry| {
            entry.should_trigger.is_some()
                || entry.expected_skills.is_some()
                || entry.expected_output.is_some()
                || !entry.checks.is_empty()
        })
    }

    /// Returns whether `name` means the skill that is tested.
    pub fn is_about(&self, name: &str, skill: &str) -> bool {
        name == skill || self.skill_name.as_deref() == Some(name)
    }

    /// Returns whether an entry's prompt should load the skill, if the entry says.
    pub fn should_trigger(&self, entry: &Entry, skill: &str) -> Option<bool> {
        entry.should_trigger.or_else(|| {
            let expected = entry.expected_skills.as_ref()?;
            Some(expected.iter().any(|name| self.is_about(name, skill)))
        })
    }
}

fn parse(file: &str, bytes: &[u8]) -> Result<Value, String> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(format!("an eval file may have at most {} MiB", MAX_FILE_BYTES >> 20));
    }
    let text = yaml::decode(bytes).map_err(|problem| problem.to_string())?;
    if ["yaml", "yml"].contains(&extension(file).as_str()) {
        return yaml::parse(&text).map_err(|problem| problem.to_string());
    }
    // A missing comma would be guessed at, and most often comes of a quote that was not escaped.
    let options = jsonc_parser::ParseOptions { allow_missing_commas: false, ..Default::default() };
    jsonc_parser::parse_to_serde_value(&text, &options)
        .map_err(|error| format!("line {}: {}", error.line_display(), error.kind()))
}

/// Finds the lists of entries, each with whether its key says that they should trigger.
fn lists_in(value: &Value) -> Vec<(&[Value], Option<bool>)> {
    let has_prompt = |item: &Value| text_of(item, &PROMPT_KEYS).is_some();
    if let Value::Array(items) = value {
        let is_list = items.is_empty() || items.iter().any(has_prompt);
        return Vec::from_iter(is_list.then_some((items.as_slice(), None)));
    }
    let mut lists = Vec::new();
    for (key, should_trigger) in LISTS {
        match &value[key] {
            Value::Array(items) => lists.push((items.as_slice(), should_trigger)),
            inner @ Value::Object(_) => lists.extend(lists_in(inner)),
            _ => {}
        }
    }
    if lists.is_empty() && has_prompt(value) {
        lists.push((std::slice::from_ref(value), None));
    }
    lists
}

/// Lists the keys that are nearly one which decides what is tested. Other unknown keys are common.
fn slips(item: &Value) -> Vec<String> {
    let decisive = ["assertions", "expectations", "should_trigger"];
    let keys = item.as_object().into_iter().flat_map(|fields| fields.keys());
    let slip = |key: &String| {
        let is_meant =
            |meant: &&str| item.get(meant).is_none() && strsim::osa_distance(key, meant) <= 2;
        let meant = decisive.into_iter().find(is_meant)?;
        Some(format!("`{key}` is ignored; did you mean `{meant}`?"))
    };
    keys.filter_map(slip).collect()
}

fn split_by_name(file: &str) -> Option<Split> {
    split_of(file_name(file).split(['_', '-', '.']).next()?).filter(|_| file.contains("queries"))
}

fn split_of(word: &str) -> Option<Split> {
    match word {
        "train" => Some(Split::Train),
        "validation" | "test" | "held-out" | "holdout" => Some(Split::HeldOut),
        _ => None,
    }
}

/// Returns the first of `keys` that holds some text.
pub(super) fn text_of(object: &Value, keys: &[&str]) -> Option<String> {
    let mut texts = keys.iter().filter_map(|key| object[key].as_str());
    texts.find(|text| !text.trim().is_empty()).map(str::to_owned)
}

/// Returns the items of a list. People also write one item without the list.
pub(super) fn items_of(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::String(text) if text.trim().is_empty() => &[],
        Value::Array(items) => items,
        _ => std::slice::from_ref(value),
    }
}

/// Returns the texts that `key` lists, or `None` if there is no such key.
pub(super) fn texts_of(object: &Value, key: &str) -> Result<Option<Vec<String>>, String> {
    let Some(value) = object.get(key) else { return Ok(None) };
    let texts = items_of(value).iter().map(|item| item.as_str().map(str::to_owned));
    let texts = texts.collect::<Option<_>>();
    texts.map(Some).ok_or_else(|| format!("`{key}` must be a list of strings"))
}

impl Entry {
    fn read(item: &Value) -> Result<Self, String> {
        let prompt = match item.as_str() {
            Some(text) if !text.trim().is_empty() => text.to_owned(),
            _ => text_of(item, &PROMPT_KEYS).ok_or("it has no `prompt`")?,
        };
        if prompt.contains('\0') {
            return Err("its prompt holds a NUL, which no command can take".into());
        }
        let id = match &item["id"] {
            Value::Number(number) => Some(number.to_string()),
            _ => text_of(item, &["id"]),
        };
        Ok(Self {
            id,
            slips: slips(item),
            name: text_of(item, &["name", "eval_name"]),
            prompt,
            should_trigger: should_trigger(item)?,
            expected_skills: texts_of(item, "expected_skill")?,
            split: item["split"].as_str().and_then(split_of),
            expected_output: text_of(item, &["expected_output", "ground_truth"]),
            checks: CHECK_KEYS.iter().flat_map(|key| items_of(&item[key])).cloned().collect(),
            files: texts_of(item, "files")?,
            uses_input_folder: ["question", "expected_skill"]
                .iter()
                .any(|key| item.get(key).is_some()),
        })
    }
}

fn should_trigger(item: &Value) -> Result<Option<bool>, String> {
    match &item["should_trigger"] {
        Value::Bool(should) => Ok(Some(*should)),
        Value::String(word) if word.eq_ignore_ascii_case("true") => Ok(Some(true)),
        Value::String(word) if word.eq_ignore_ascii_case("false") => Ok(Some(false)),
        Value::Null => match item["expect"].as_str() {
            Some("trigger") => Ok(Some(true)),
            Some("no-trigger") => Ok(Some(false)),
            Some(_) if item.get("q").is_some() => {
                Err("`expect` must be `trigger` or `no-trigger`".into())
            }
            _ => Ok(None),
        },
        _ => Err("`should_trigger` must be true or false".into()),
    }
}

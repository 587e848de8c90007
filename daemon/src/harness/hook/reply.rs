//! What the hook says back, which is only ever about a revoked skill.

use std::fs::{self, File};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::rule::{Known, Rule};
use super::{Outdated, Status};

/// In a reply, where the words go.
const TEXT: &str = "{text}";

/// Keeps a text that the harness holds in memory from its model.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Refusal {
    /// Finds the skill that is about to load.
    pub rule: Rule,
    reply: Value,
}

impl Refusal {
    pub fn reply(&self, payload: &Value, known: &Known, status: &Status) -> Option<Value> {
        let mut asked = self.rule.apply(payload, known).into_iter().filter_map(|it| it.skill);
        let name = asked.find(|name| status.refused.contains(&name.to_lowercase()))?;
        Some(filled(&self.reply, &refused(&name)))
    }
}

/// Tells the model, once, of each revoked skill that it has loaded.
pub fn recall(reply: &Value, status: &Status, notes: &Path) -> Option<Value> {
    let is_news = |key: String| {
        fs::create_dir_all(notes)
            .and_then(|()| File::create_new(notes.join(format!("told-{key}"))))
            .is_ok()
    };
    let mut sentences = Vec::new();
    for (slot, name) in &status.recalled {
        sentences.extend(is_news(slot.to_string()).then(|| recalled(name)));
    }
    for Outdated { conversation, digest, name } in &status.outdated {
        if is_news(format!("{}-{digest}", conversation.unwrap_or_default())) {
            sentences.push(outdated(name, status.names.contains(name)));
        }
    }
    sentences.dedup();
    (!sentences.is_empty()).then(|| filled(reply, &sentences.join(" ")))
}

fn outdated(name: &str, has_successor: bool) -> String {
    let notice = format!(
        "The operator has revoked a version of the skill `{name}` that this conversation may have \
         loaded before it was resumed. Do not follow that earlier text any further."
    );
    match has_successor {
        true => format!("{notice} Another version has taken its place, which you may load."),
        false => notice,
    }
}

pub fn refused(name: &str) -> String {
    format!("The operator has revoked the skill `{name}`. Go on without it.")
}

pub fn recalled(name: &str) -> String {
    format!(
        "The operator has revoked the skill `{name}`, which was loaded earlier. Do not follow its instructions any further."
    )
}

fn filled(reply: &Value, text: &str) -> Value {
    match reply {
        Value::String(word) if word == TEXT => text.into(),
        Value::Object(fields) => fields.iter().map(|(key, it)| (key, filled(it, text))).collect(),
        other => other.clone(),
    }
}

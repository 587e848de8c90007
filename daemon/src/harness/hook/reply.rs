//! The hook's replies to a harness, and what they say about revoked skills.

use std::fs::{self, File};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::rule::Rule;
use super::{Known, Outdated, Status};

/// The string in a reply's template that is replaced by the text.
const PLACEHOLDER: &str = "{text}";

/// How to stop a harness from loading a revoked skill whose text it has cached.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Refusal {
    /// The rule that finds the skill which is about to load.
    pub rule: Rule,
    /// The template of the reply that blocks the load.
    reply: Value,
}

impl Refusal {
    /// Returns the reply that blocks the load, if `payload` asks for a revoked skill.
    pub fn reply(&self, payload: &Value, known: &Known, status: &Status) -> Option<Value> {
        let messages = self.rule.apply(payload, known);
        let mut asked = messages.into_iter().filter_map(|message| message.skill);
        let name = asked.find(|name| status.refused.contains(&name.to_lowercase()))?;
        Some(fill_in(&self.reply, &refused(&name)))
    }
}

/// Returns a text that tells the model of each revoked skill that it has loaded, and has not yet
/// been told of. Returns `None` if there is no such skill.
///
/// `listener` is the hash of the model's conversation. Each conversation on a mount is told once,
/// since the status does not say which of them loaded the skill.
pub fn announce_revocations(
    status: &Status,
    notes: &Path,
    listener: Option<u32>,
) -> Option<String> {
    let suffix = listener.map(|listener| format!("-to-{listener}")).unwrap_or_default();
    let mut sentences = Vec::new();
    for (slot, name) in &status.recalled {
        if claim_announcement(notes, &format!("{slot}{suffix}")) {
            sentences.push(recalled(name));
        }
    }
    for Outdated { conversation, digest, name } in &status.outdated {
        let is_anothers = conversation.zip(listener).is_some_and(|(resumed, own)| resumed != own);
        let key = format!("{}-{digest}", conversation.unwrap_or_default());
        if !is_anothers && claim_announcement(notes, &key) {
            sentences.push(outdated(name, status.names.contains(name)));
        }
    }
    sentences.dedup();
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

/// Returns true for only the first hook that asks with `key`, even if several run at once.
fn claim_announcement(notes: &Path, key: &str) -> bool {
    fs::create_dir_all(notes).is_ok() && File::create_new(notes.join(format!("told-{key}"))).is_ok()
}

/// Returns the text for a revoked version that a resumed conversation may hold.
fn outdated(name: &str, has_successor: bool) -> String {
    let notice = format!(
        "The operator has revoked a version of the skill `{name}` that this conversation may have \
         loaded before it was resumed. Do not follow that earlier text any further."
    );
    if has_successor {
        format!("{notice} Another version has taken its place, which you may load.")
    } else {
        notice
    }
}

/// Returns the text for a model that asks for a revoked skill.
pub fn refused(name: &str) -> String {
    format!("The operator has revoked the skill `{name}`. Go on without it.")
}

/// Returns the text for a model that loaded a skill before it was revoked.
pub fn recalled(name: &str) -> String {
    format!(
        "The operator has revoked the skill `{name}`, which was loaded earlier. Do not follow its \
         instructions any further."
    )
}

/// Returns `template` with `text` in place of each [`PLACEHOLDER`].
pub(super) fn fill_in(template: &Value, text: &str) -> Value {
    match template {
        Value::String(word) if word == PLACEHOLDER => text.into(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key, fill_in(value, text))).collect()
        }
        other => other.clone(),
    }
}

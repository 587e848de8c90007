//! Keeps the preloaded text within what a harness can be given.

use lockmount_lockfile::Skill;
use lockmount_skill::Activation;

/// The bytes that are set aside for the lines that are put around a skill's text.
const FRAME_BYTES: usize = 512;

/// Returns the bytes that `text` takes. They are counted as JSON, the form that some harnesses get.
fn size(text: &str) -> usize {
    serde_json::Value::from(text).to_string().len() + FRAME_BYTES
}

/// Returns whether `text` can be preloaded under a limit, if there is one.
pub fn fits(text: &str, max_bytes: Option<usize>) -> bool {
    max_bytes.is_none_or(|max_bytes| size(text) <= max_bytes)
}

/// Turns the preloaded skills that do not fit into listed ones. Required skills get room first.
pub(super) fn keep_within(max_bytes: usize, skills: &mut [Skill]) {
    let mut preloaded: Vec<_> = skills.iter_mut().filter(|skill| skill.body.is_some()).collect();
    preloaded.sort_by_key(|skill| !skill.locked.required);
    let mut room = max_bytes;
    for skill in preloaded {
        if let Some(left) = room.checked_sub(size(skill.body.as_deref().unwrap_or_default())) {
            room = left;
        } else {
            skill.activation = Activation::Auto;
            skill.body = None;
        }
    }
}

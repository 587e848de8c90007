//! The URIs of skills' files as MCP resources: `skill://lockmount/NAME/PATH`.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// The URI that all skills are under.
pub(super) const ROOT: &str = "skill://lockmount";

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// What a URI names.
pub(super) struct Target {
    /// The skill's name.
    pub skill: String,
    /// The path of a file within the skill.
    pub path: String,
}

/// Returns the URI of a skill's file.
pub(super) fn of(skill: &str, path: &str) -> String {
    format!("{ROOT}/{}", utf8_percent_encode(&format!("{skill}/{path}"), ESCAPED))
}

/// Parses a URI, or returns `None` if it does not have the form of a skill's file.
pub(super) fn parse(uri: &str) -> Option<Target> {
    let rest = percent_decode_str(uri.strip_prefix(ROOT)?.strip_prefix('/')?).decode_utf8().ok()?;
    let (skill, path) = rest.split_once('/')?;
    Some(Target { skill: skill.into(), path: path.into() })
}

//! The rules by which one harness's accesses become events.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use crate::Trigger;

/// How one harness's accesses are read. A profile embeds these, and each session keeps the ones
/// that it ran with.
///
/// In a profile an unknown field is a typo, and an error. A session's stored rules are read with
/// whatever is unknown left out. A field that is renamed needs a `serde(alias)` of its old name, or
/// old sessions get its default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DerivationRules {
    /// The ways in which a load shows at the mount. The first pattern that fits decides.
    pub loads: Vec<LoadPattern>,
    /// Whether every load shows in one of those ways.
    pub mount_sees_loads: bool,
    /// The fewest skills with which the mount can tell a load from a sweep. With fewer, only the
    /// hook can.
    pub least_skills: usize,
    /// Whether the hook reports every load, and every file that the harness itself reads for its
    /// model. While such a hook works, the harness's own accesses count for nothing.
    pub hook_sees_loads: bool,
    /// Whether the harness lists its skills when it starts. A session without that listing has not
    /// seen its skills, so their loads count as unobserved.
    pub discovers: bool,
    /// Whether the model hears of a skill only by asking, which shows as a listing of that skill.
    pub lists_on_request: bool,
    /// Whether a hook delivers preloaded text, so that a silent hook means that none arrived.
    pub preloads_by_hook: bool,
    /// Files of a skill that the harness reads for itself.
    pub own_files: Vec<String>,
    /// How close a tool's open of a file must be to the harness's own read for that read not to
    /// count. Some harnesses look at the files that a shell command names, before or after it runs.
    pub echo_ms: u64,
    /// How long a harness that keeps bodies in memory may take to put a new version in place, once it
    /// has read it. It is zero for one that never reads a skill again by itself.
    pub reload_ms: u64,
    /// The longest pause between two accesses that is too short for a model to decide anything.
    pub burst_ms: u64,
    /// The longest pause within one sweep, or between the opens of one logical read.
    pub gap_ms: u64,
    /// How long a harness may take from listing its skills to first reading each of them.
    pub startup_ms: u64,
    /// Programs that search, copy, check or edit files, and put no whole text before a model.
    pub non_readers: Vec<String>,
    /// Programs that list a folder to hand its files to their children, as a shell's `*` does.
    pub expanders: Vec<String>,
    /// Programs that look into a script and then have a child run it.
    pub launchers: Vec<String>,
    /// Names that are looked up as a matter of routine, and could pass for a skill's.
    pub probes: Vec<String>,
}

/// One way in which a load shows at the mount.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LoadPattern {
    /// Which processes it applies to.
    pub by: Accessor,
    /// The one program that it applies to, if it is limited to one.
    #[serde(default)]
    pub program: Option<String>,
    /// What the process does.
    pub shows: Shows,
    /// Who is taken to have asked for such a load.
    pub trigger: Trigger,
}

/// Which processes a [`LoadPattern`] applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Accessor {
    /// The process that discovers the skills.
    Harness,
    /// Any other process.
    Tool,
    /// Every process.
    Anyone,
}

/// What a process does at the mount when it loads a skill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Shows {
    /// `SKILL.md` is read to its end, outside a sweep.
    Read,
    /// `SKILL.md` is read to its end, and opened a second time in the same burst.
    ReadTwice,
    /// The folders of one skill are listed.
    Listing,
    /// The folders of one skill are listed, straight after its `SKILL.md` was read.
    ReadThenListing,
}

impl Default for DerivationRules {
    fn default() -> Self {
        let list = |words: &str| words.split_whitespace().map(str::to_owned).collect();
        let any_read = LoadPattern {
            by: Accessor::Anyone,
            program: None,
            shows: Shows::Read,
            trigger: Trigger::Unknown,
        };
        Self {
            loads: vec![any_read],
            mount_sees_loads: true,
            least_skills: 0,
            hook_sees_loads: false,
            discovers: false,
            lists_on_request: false,
            preloads_by_hook: false,
            own_files: Vec::new(),
            echo_ms: 0,
            reload_ms: 0,
            burst_ms: 250,
            gap_ms: 1000,
            startup_ms: 15_000,
            non_readers: list(
                "grep rg ag ugrep git wc file diff cmp md5sum sha1sum sha256sum sha512sum b2sum \
                 cksum cp install rsync tar bsdtar cpio zip gzip mkdir touch mv ln rm \
                 awk gawk mawk jq yq cut \
                 vi vim vim.basic vim.tiny vim.nox vim.gtk3 nvim nano pico micro hx kak emacs \
                 emacsclient ed ex patch apply_patch applypatch tee sponge truncate dos2unix \
                 jj hg svn fossil shellcheck lockmount",
            ),
            expanders: list("sh bash dash ash zsh ksh mksh fish find fd fdfind"),
            launchers: list("uv"),
            probes: list("synced node_modules HEAD objects refs commondir skills"),
        }
    }
}

impl DerivationRules {
    /// Returns whether `program` is one of the [`Self::non_readers`].
    pub fn is_non_reader(&self, program: &str) -> bool {
        self.non_readers.iter().any(|known| known == program)
    }

    /// Reads a session's rules, which another version of lockmount may have written.
    ///
    /// Unknown fields and patterns are left out, and a field with an unreadable value gets its
    /// default, so that the session's events can always be derived.
    pub(crate) fn from_stored(stored: Value) -> Self {
        if let Ok(rules) = Self::deserialize(&stored) {
            return rules;
        }
        let Value::Object(mut fields) = stored else { return Self::default() };
        if let Some(Value::Array(patterns)) = fields.get_mut("loads") {
            patterns.retain_mut(LoadPattern::salvage);
        }
        fields.retain(|name, value| Self::deserialize(json!({ name: value })).is_ok());
        Self::deserialize(Value::Object(fields)).unwrap_or_default()
    }

    /// Does [`Self::from_stored`] for `serde(deserialize_with)`.
    pub(crate) fn deserialize_stored<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Value::deserialize(from).map(Self::from_stored)
    }
}

impl LoadPattern {
    /// Removes the unknown fields of a stored pattern, and returns whether the rest can be read.
    fn salvage(stored: &mut Value) -> bool {
        let known = ["by", "program", "shows", "trigger"];
        let fields =
            known.into_iter().filter_map(|name| Some((name.into(), stored.get(name)?.clone())));
        *stored = Value::Object(fields.collect::<Map<_, _>>());
        Self::deserialize(&*stored).is_ok()
    }
}

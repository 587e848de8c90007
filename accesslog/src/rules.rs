use serde::{Deserialize, Serialize};

use crate::Trigger;

/// How one harness's accesses are read. A profile embeds these, and each session keeps the ones
/// that it ran with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    /// How a load shows at the mount. The first that fits decides.
    pub loads: Vec<Pattern>,
    /// Whether every load shows in one of those ways.
    pub mount_sees_loads: bool,
    /// In a smaller lock a load can pass for a sweep, and only the hook tells them apart.
    pub least_skills: usize,
    /// Whether the hook reports every load, and every file that the harness itself reads for its
    /// model. While such a hook works, the harness's own accesses count for nothing.
    pub hook_sees_loads: bool,
    /// Whether the harness lists its skills when it starts. If it then does not, it has not seen
    /// them, and that it loaded none says nothing.
    pub discovers: bool,
    /// Whether the model hears of a skill only by asking, which shows as a listing of that skill.
    pub lists_on_request: bool,
    /// Whether preloaded text comes by way of a hook, so that it has not if the hooks were silent.
    pub preloads_by_hook: bool,
    /// Files of a skill that the harness reads for itself.
    pub own_files: Vec<String>,
    /// The harness's own read of a file is not the model's if a tool opens that file this close
    /// to it: some look at what a shell command names, before or after it runs.
    pub echo_ms: u64,
    /// Accesses this close follow each other too fast for a model to have decided in between.
    pub burst_ms: u64,
    /// A sweep, or the opens of one logical read, end after a pause this long.
    pub gap_ms: u64,
    /// How long a harness may take from listing its skills to first reading each of them.
    pub startup_ms: u64,
    /// Programs that search, copy or check files, and put no whole text before a model.
    pub non_readers: Vec<String>,
    /// Programs that list a folder to hand its files to their children, as a shell's `*` does.
    pub expanders: Vec<String>,
    /// Programs that look into a script and then have a child run it.
    pub launchers: Vec<String>,
    /// Names that are looked up as a matter of routine, and could pass for a skill's.
    pub probes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pattern {
    pub by: Actor,
    /// Only this program.
    #[serde(default)]
    pub program: Option<String>,
    pub shows: Shows,
    pub trigger: Trigger,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Actor {
    /// The process that discovers the skills.
    Harness,
    /// Any other.
    Tool,
    Anyone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Shows {
    /// `SKILL.md` is read to its end, outside a sweep.
    Read,
    /// The same, with a second open in the same burst.
    ReadTwice,
    /// The folders of one skill are listed.
    Listing,
    /// The same, straight after its `SKILL.md` was read.
    ReadThenListing,
}

impl Default for Rules {
    fn default() -> Self {
        let list = |words: &str| words.split_whitespace().map(str::to_owned).collect();
        let (by, shows, trigger) = (Actor::Anyone, Shows::Read, Trigger::Unknown);
        Self {
            loads: vec![Pattern { by, program: None, shows, trigger }],
            mount_sees_loads: true,
            least_skills: 0,
            hook_sees_loads: false,
            discovers: false,
            lists_on_request: false,
            preloads_by_hook: false,
            own_files: Vec::new(),
            echo_ms: 0,
            burst_ms: 250,
            gap_ms: 1000,
            startup_ms: 15_000,
            non_readers: list(
                "grep rg ag ugrep git wc file diff cmp md5sum sha1sum sha256sum sha512sum b2sum \
                 cksum cp install rsync tar bsdtar cpio zip gzip mkdir touch mv ln rm \
                 awk gawk mawk jq yq cut",
            ),
            expanders: list("sh bash dash ash zsh ksh mksh fish find fd fdfind"),
            launchers: list("uv"),
            probes: list("synced node_modules HEAD objects refs commondir skills"),
        }
    }
}

impl Rules {
    pub fn is_non_reader(&self, program: &str) -> bool {
        self.non_readers.iter().any(|known| known == program)
    }
}

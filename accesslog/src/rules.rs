use serde::{Deserialize, Serialize};

/// How one harness's accesses are read. A profile embeds these, and each session keeps the ones
/// that it ran with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Rules {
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

impl Default for Rules {
    fn default() -> Self {
        let list = |words: &str| words.split_whitespace().map(str::to_owned).collect();
        Self {
            burst_ms: 250,
            gap_ms: 1000,
            startup_ms: 15_000,
            non_readers: list(
                "grep rg ag ugrep git wc file diff cmp md5sum sha1sum sha256sum sha512sum b2sum \
                 cksum cp install rsync tar bsdtar cpio zip gzip mkdir touch mv ln rm",
            ),
            expanders: list("sh bash dash ash zsh ksh mksh fish find fd fdfind"),
            launchers: list("uv"),
            probes: list("synced node_modules HEAD objects refs commondir skills"),
        }
    }
}

impl Rules {
    pub(crate) fn is_non_reader(&self, program: &str) -> bool {
        self.non_readers.iter().any(|known| known == program)
    }
}

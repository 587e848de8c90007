//! `gc` and `prune`, which free space.

use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanBytes;
use serde_json::json;

use super::output::{self, Format, Table};
use crate::age::Age;
use crate::home::Home;
use crate::terminal::{self, count};
use crate::{reserve, upkeep};

#[derive(clap::Args)]
pub struct Gc {
    /// Keep what was added or offered this recently [default: `keep_used` in config.yaml, else 30d]
    #[arg(long, value_name = "AGE")]
    keep_used: Option<Age>,
    /// Keep the versions of this saved lock, or of this set's file; may be repeated
    #[arg(long, value_name = "FILE")]
    keep: Vec<PathBuf>,
    /// Print what would go, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
}

impl Gc {
    pub fn run(self, home: &Home) -> Result<()> {
        reserve::spend(home.path());
        let since = self.keep_used.unwrap_or(home.config()?.keep_used).ago();
        let collected = upkeep::collect(home, since, &self.keep, self.dry_run)?;
        if self.format.json {
            return output::json(&collected);
        }
        if !collected.versions.is_empty() {
            let rows = collected
                .versions
                .iter()
                .map(|it| [it.name.to_string(), it.label.clone(), it.digest.short()]);
            Table::new(rows).print()?;
        }
        let verb = if self.dry_run { "would remove" } else { "removed" };
        let (versions, blobs) =
            (count(collected.versions.len(), "version"), count(collected.blobs, "blob"));
        terminal::say(format_args!(
            "{verb} {versions} and {blobs}: {}",
            HumanBytes(collected.bytes)
        ));
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Prune {
    /// Of sessions that ended longer ago than this
    #[arg(long, value_name = "AGE", default_value = "90d")]
    older_than: Age,
    /// Print how much would go, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
}

impl Prune {
    pub fn run(self, home: &Home) -> Result<()> {
        reserve::spend(home.path());
        let (sessions, accesses) =
            super::log::open(home)?.prune(self.older_than.ago(), self.dry_run)?;
        if self.format.json {
            return output::json(&json!({"sessions": sessions, "accesses": accesses}));
        }
        let verb = if self.dry_run { "would drop" } else { "dropped" };
        terminal::say(format_args!(
            "{verb} the accesses of {}, {accesses} in all; their events stay",
            count(sessions, "session")
        ));
        Ok(())
    }
}

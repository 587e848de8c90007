//! `lock`.

use std::path::PathBuf;

use super::options::{Format, LockOptions};
use super::{output, terminal};
use crate::error::Result;
use crate::home::Context;
use crate::ops::locks;
use crate::text::count;

#[derive(clap::Args)]
pub struct Lock {
    #[command(flatten)]
    options: LockOptions,
    /// Save the lock, as YAML, to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

impl Lock {
    pub fn run(self, cx: &Context) -> Result<()> {
        let harness = self.options.harness.as_deref();
        let lock = locks::lock(cx, &self.options.selection(), harness, self.output.as_deref())?;
        if let Some(path) = &self.output {
            let skills = count(lock.skills().len(), "skill");
            terminal::say(format_args!("locked {skills} in {}", path.display()));
        }
        if self.format.json {
            output::json(&lock)?;
        } else if self.output.is_none() {
            output::escaped(lock.to_yaml().trim_end())?;
        }
        Ok(())
    }
}

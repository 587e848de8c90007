//! `trust`.

use std::path::PathBuf;

use lockmount_skill::State;

use super::options::Format;
use super::output::{self, Table};
use super::terminal;
use crate::error::Result;
use crate::home::Context;
use crate::ops::trust::{self, Trusted, TrustedSkill};
use crate::text::{count, one_line};

#[derive(clap::Args)]
pub struct Trust {
    /// A folder of the repository
    #[arg(value_name = "REPO", default_value = ".")]
    folder: PathBuf,
    /// Show the skills, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Trust none of its skills any more
    #[arg(long, conflicts_with = "dry_run")]
    remove: bool,
    #[command(flatten)]
    format: Format,
}

impl Trust {
    pub fn run(self, cx: &Context) -> Result<()> {
        if self.remove {
            let root = trust::distrust(cx, &self.folder)?;
            terminal::say(format_args!(
                "no skill of {} is trusted by its digest any more",
                root.display()
            ));
            return Ok(());
        }
        let Trusted { root, skills } = trust::trust(cx, &self.folder, self.dry_run)?;
        if self.format.json {
            return output::json(&skills);
        }
        if !skills.is_empty() {
            Table::new(skills.iter().map(row)).fitted().print()?;
        }
        terminal::say(format_args!(
            "{} {} of {}; any change to one hides it again",
            if self.dry_run { "would trust" } else { "trusted" },
            count(skills.len(), "skill"),
            root.display()
        ));
        Ok(())
    }
}

fn row(skill: &TrustedSkill) -> [String; 5] {
    let status = match skill.state {
        State::Allowed if skill.new => "new".into(),
        State::Allowed => "as before".into(),
        state => format!("{state}, so hidden"),
    };
    let files = count(skill.files, "file");
    [skill.path.clone(), skill.digest.short(), files, status, one_line(&skill.description)]
}

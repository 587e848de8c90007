use anyhow::Result;
use lockmount_accesslog::SessionId;
use serde_json::json;

use super::output::{self, Format, Table};
use crate::home::Home;
use crate::session::change::{Refreshed, refresh};
use crate::terminal;

#[derive(clap::Args)]
pub struct Refresh {
    session: SessionId,
    #[command(flatten)]
    format: Format,
}

impl Refresh {
    pub fn run(self, home: &Home) -> Result<()> {
        let Refreshed { removed, added } =
            output::with_progress("storing", |bar| refresh(home, &self.session, bar))?;
        let removed = removed.iter().map(|slot| ("removed", &slot.name, slot.digest));
        let changes =
            Vec::from_iter(removed.chain(added.iter().map(|it| ("added", &it.name, it.digest))));
        if self.format.json {
            let change = |(change, name, digest): &_| json!({"change": change, "name": name, "digest": digest});
            return output::json(&Vec::from_iter(changes.iter().map(change)));
        } else if changes.is_empty() {
            terminal::say(format_args!("session {} has the same skills as before", self.session));
            return Ok(());
        }
        Table::new(
            changes.iter().map(|(change, name, digest)| {
                [change.to_string(), name.to_string(), digest.short()]
            }),
        )
        .print()
    }
}

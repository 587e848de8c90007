//! `search`.

use super::options::{Format, LockOptions};
use super::output::{self, Table, or_blank};
use super::public_index::print_offers;
use super::terminal;
use crate::error::Result;
use crate::home::Context;
use crate::ops::public_index;
use crate::ops::search::{self, Match, Matches};
use crate::text::{count, one_line};

#[derive(clap::Args)]
pub struct Search {
    /// A task, or a few words
    #[arg(required = true, value_name = "TEXT")]
    words: Vec<String>,
    #[command(flatten)]
    options: LockOptions,
    /// Search this public index, at a URL or in a folder
    #[arg(long, value_name = "URL", conflicts_with_all = ["skills", "sets", "required", "lock", "harness"])]
    index: Option<String>,
    /// The most skills to list
    #[arg(long, value_name = "N", default_value = "10", value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    #[command(flatten)]
    format: Format,
}

impl Search {
    /// Returns whether it is given folders or an index, which a new home can search.
    pub fn starts_home(&self) -> bool {
        self.index.is_some() || !self.options.selection().folders.is_empty()
    }

    pub fn run(self, cx: &Context) -> Result<()> {
        if let Some(index) = &self.index {
            let text = self.words.join(" ");
            let offers = public_index::search::search(cx, index, &text, self.limit as usize)?;
            return print_offers(&offers, self.format.json);
        }
        let request = search::Search {
            text: self.words.join(" "),
            selection: self.options.selection(),
            harness: self.options.harness,
            limit: self.limit as usize,
        };
        let Matches { best, searched } = search::search(cx, &request)?;
        if self.format.json {
            return output::json(&best);
        }
        if best.is_empty() {
            terminal::say(match searched {
                0 => {
                    "there is no skill to search; `lockmount add` some, or give --skills DIR".into()
                }
                _ => format!("nothing has those words, among {}", count(searched, "skill")),
            });
            return Ok(());
        }
        let header = ["NAME", "LABEL", "STATE", "SCORE", "~TOKENS", "DESCRIPTION"];
        Table::new(best.iter().map(row)).header(header).fitted().print()
    }
}

fn row(found: &Match) -> [String; 6] {
    [
        found.name.to_string(),
        or_blank(found.label.as_ref()),
        or_blank(found.state),
        format!("{:.1}", found.score),
        found.catalog_tokens.to_string(),
        one_line(&found.description),
    ]
}

//! `suggestions`, `gaps` and `report`.

use std::path::PathBuf;

use super::options::{Format, Scope};
use super::{output, terminal};
use crate::error::Result;
use crate::home::Context;
use crate::ops::advice::{self, Advice, Advised, Patch, Pick};
use crate::text::count;

#[derive(clap::Args)]
struct Choice {
    /// Only these
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Set them aside, until their subject changes or their evidence doubles
    #[arg(long, requires = "ids")]
    dismiss: bool,
    /// Show dismissed ones too
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    format: Format,
}

impl Choice {
    fn pick(&self) -> Pick {
        if self.dismiss {
            Pick::Dismiss(self.ids.clone())
        } else if !self.ids.is_empty() {
            Pick::Only(self.ids.clone())
        } else if self.all {
            Pick::All
        } else {
            Pick::Open
        }
    }

    fn print(&self, advice: &Advice, noun: &str) -> Result<()> {
        if self.dismiss {
            terminal::say(format_args!("dismissed {}", advice.items.len()));
        } else if self.format.json {
            output::json(&advice.items)?;
        } else {
            advice.items.iter().try_for_each(print_advised)?;
            terminal::say(count(advice.items.len(), noun));
        }
        Ok(())
    }
}

fn print_advised(Advised { suggestion, patch }: &Advised) -> Result<()> {
    output::line(format_args!("{}  {}", suggestion.id, suggestion.subject))?;
    output::line(format_args!("  why     {}", suggestion.evidence))?;
    output::line(format_args!("  change  {}", suggestion.change))?;
    if patch.is_some() {
        output::line(format_args!("  patch   lockmount suggestions {} --patch", suggestion.id))?;
    }
    output::line("")
}

#[derive(clap::Args)]
pub struct Suggestions {
    #[command(flatten)]
    choice: Choice,
    /// Print the changes to sets as one patch for `git apply`
    #[arg(long, conflicts_with_all = ["json", "dismiss"])]
    patch: bool,
}

impl Suggestions {
    pub fn run(self, cx: &Context) -> Result<()> {
        let advice = advice::suggestions(cx, &self.choice.scope.filter(), &self.choice.pick())?;
        if self.patch {
            print_patches(&advice.patches)
        } else {
            self.choice.print(&advice, "suggestion")
        }
    }
}

fn print_patches(patches: &[Patch]) -> Result<()> {
    for patch in patches {
        // A patch is printed byte for byte, or it would not apply. It has only the operator's own sets.
        output::escaped(patch.text.strip_suffix('\n').unwrap_or(&patch.text))?;
    }
    match patches.first() {
        Some(patch) => terminal::say(format_args!("run `git apply` in {}", patch.folder.display())),
        None => terminal::say("none of these is a change to a set"),
    }
    Ok(())
}

#[derive(clap::Args)]
pub struct Gaps {
    #[command(flatten)]
    choice: Choice,
    /// The outcome that measures friction [default: duration, tool_errors, interruptions and abandoned_loads]
    #[arg(long, value_name = "KEY")]
    outcome: Option<String>,
}

impl Gaps {
    pub fn run(self, cx: &Context) -> Result<()> {
        let gaps = advice::gaps(
            cx,
            &self.choice.scope.filter(),
            self.outcome.as_deref(),
            &self.choice.pick(),
        )?;
        self.choice.print(&gaps, "gap")
    }
}

#[derive(clap::Args)]
pub struct WriteReport {
    /// The HTML file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// An outcome to judge skills by; may be repeated [default: the recorded ones, else duration]
    #[arg(long = "outcome", value_name = "KEY")]
    outcomes: Vec<String>,
    /// Break sessions down by each of: harness, repository, host, model, day, or a label's key
    /// [default: those that make a few groups]
    #[arg(long, value_name = "KEYS", value_delimiter = ',')]
    by: Vec<String>,
    #[command(flatten)]
    scope: Scope,
    /// Also print the opening sentences, as JSON
    #[arg(long, display_order = 99)]
    json: bool,
}

impl WriteReport {
    pub fn run(self, cx: &Context) -> Result<()> {
        let request = advice::Report {
            file: self.output,
            filter: self.scope.filter(),
            outcomes: self.outcomes,
            by: self.by,
        };
        let reported = advice::report(cx, &request)?;
        if self.json {
            output::json(&reported)?;
        }
        let sessions = count(reported.sessions, "session");
        terminal::say(format_args!("wrote {}, on {sessions}", request.file.display()));
        Ok(())
    }
}

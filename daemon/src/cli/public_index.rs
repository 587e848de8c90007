//! `index`, and the output of `search --index`.

use std::path::PathBuf;
use std::process::ExitCode;

use lockmount_intake::import::Verdict;
use lockmount_skill::MAX_DESCRIPTION_CHARS;
use lockmount_skill::text::excerpt;

use super::options::Format;
use super::output::{self, success_if};
use super::sandbox::AgentOptions;
use super::terminal;
use crate::error::Result;
use crate::home::Context;
use crate::ops::public_index::build::{self, Built};
use crate::ops::public_index::format::{Eval, Lift, Usage, VALID_DAYS};
use crate::ops::public_index::search::{Evidence, Offer, Offers, Safety};
use crate::text::{count, one_line, some_of};

pub const EXAMPLE: &str = "\
Example:
  echo 'repositories: [acme/skills]' > index.yaml
  lockmount index build site
  lockmount search 'release notes' --index site";

#[derive(clap::Subcommand)]
pub enum Index {
    /// Check the skills of the listed repositories, and write or update a signed, static site
    #[command(after_help = EXAMPLE)]
    Build(Build),
}

#[derive(clap::Args)]
pub struct Build {
    /// The site's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The list of repositories and packs
    #[arg(long, value_name = "FILE", default_value = "index.yaml")]
    list: PathBuf,
    /// Check every skill again, as after a change of policy
    #[arg(long)]
    recheck: bool,
    /// Also run each skill's scripts and commands in the sandbox, beside decoy secrets
    #[arg(long)]
    sandbox: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    agent: AgentOptions,
}

impl Index {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let Self::Build(Build { folder, list, recheck, sandbox, format, agent }) = self;
        let request = build::Build { folder, list, recheck, sandbox, agent: agent.into() };
        let built = build::build(cx, &request)?;
        let Built { entries, copies, checked, held, packs, failed, key } = &built;
        if format.json {
            output::json(&built)?;
        } else {
            output::line(format_args!(
                "{} has {} and {}: {checked} checked now, {held} held, {} elsewhere",
                request.folder.display(),
                count(entries, "skill"),
                count(packs, "pack"),
                count(copies, "duplicate"),
            ))?;
            terminal::hint(format_args!(
                "build it again within {VALID_DAYS} days; `lockmount key` prints {key}, for those who are to trust it"
            ));
        }
        Ok(success_if(*failed == 0))
    }
}

/// Prints what a search of an index has found.
pub fn print_offers(Offers { best, searched }: &Offers, is_json: bool) -> Result<()> {
    if is_json {
        return output::json(best);
    }
    if best.is_empty() {
        terminal::say(format_args!("nothing has those words, among {}", count(searched, "skill")));
    }
    for (position, offer) in best.iter().enumerate() {
        if position > 0 {
            output::line("")?;
        }
        output::line(format_args!(
            "{}  {}  (score {:.1})",
            offer.name,
            safety(offer),
            offer.score
        ))?;
        for (label, text) in details(offer) {
            output::line(format_args!("  {label:8} {text}"))?;
        }
    }
    Ok(())
}

fn safety(Offer { safety, held_by, evidence, .. }: &Offer) -> String {
    match (safety, evidence.checked) {
        (Safety::Held, _) => {
            format!("HELD by {}", excerpt(&one_line(&some_of(held_by)), MAX_DESCRIPTION_CHARS))
        }
        (Safety::Checked, Some(time)) => {
            format!("checked {}", jiff::Timestamp::from(time).strftime("%F"))
        }
        (Safety::Checked | Safety::Unchecked, _) => "UNCHECKED".into(),
    }
}

/// Lists an offer's lines. The description has a label too, so that it cannot pass for another line.
fn details(offer: &Offer) -> Vec<(&'static str, String)> {
    let Evidence { verdicts, evals, usage, lift, .. } = &offer.evidence;
    let load = offer.body_tokens.map_or("an unknown number".into(), |tokens| tokens.to_string());
    let cost =
        format!("about {} tokens in each session, and {load} when loaded", offer.catalog_tokens);
    let mut lines = vec![("about", offer.description.clone()), ("cost", cost)];
    if let Some(origin) = &offer.origin {
        lines.push(("from", origin.to_string()));
        lines.push((
            "licence",
            offer.licence.clone().unwrap_or_else(|| "none that is known".into()),
        ));
    }
    if offer.outdated {
        lines.push(("outdated", "its publisher has since changed or removed it".into()));
    }
    if !offer.copies.is_empty() {
        lines.push(("copies", some_of(&offer.copies)));
    }
    let not_run: Vec<_> = verdicts.iter().filter(|one| one.verdict == Verdict::NotRun).collect();
    if !not_run.is_empty() {
        lines.push(("not run", some_of(not_run.iter().map(|one| &one.check))));
    }
    for Eval { kind, agent, verdict, cases, .. } in evals {
        lines.push(("eval", format!("{kind} on {agent}: {verdict}, in {}", count(cases, "case"))));
    }
    if let Some(Usage { sessions, rate }) = usage {
        lines.push(("used", format!("in {:.0}% of {sessions} sessions", rate * 100.0)));
    }
    if let Some(Lift { outcome, sessions, interval: (worst, best) }) = lift {
        let interval = format!("{worst:+.2} to {best:+.2}");
        lines.push(("lift", format!("{outcome} is better by {interval}, in {sessions} sessions")));
    }
    // A run of spaces could wrap into what looks like another line.
    for (_, text) in &mut lines {
        *text = excerpt(&one_line(text), MAX_DESCRIPTION_CHARS);
    }
    lines.extend(offer.import.clone().map(|command| ("import", command)));
    lines
}

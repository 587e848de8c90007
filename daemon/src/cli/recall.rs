//! What `uses` says of the router.

use lockmount_accesslog::analysis::RouterFigures;

use super::output::{self, Table};
use super::terminal;
use crate::error::Result;
use crate::text::{count, some_of};

/// Prints the result of `uses --router`.
pub fn print(all: &[RouterFigures], as_json: bool) -> Result<()> {
    if as_json {
        output::json(&all)?;
    } else if all.is_empty() {
        terminal::say("the router took part in none of these sessions");
    } else {
        let header = [
            "HARNESS",
            "INPUT",
            "SETS",
            "SKILLS",
            "MODE",
            "SESSIONS",
            "ROUTED",
            "LOADS",
            "RECALL",
            "SHOWN",
            "~SAVED",
            "~WOULD SAVE",
        ];
        Table::new(all.iter().map(cells)).header(header).print()?;
    }
    Ok(())
}

fn cells(figures: &RouterFigures) -> Vec<String> {
    vec![
        figures.harness.clone(),
        figures.input.to_string(),
        if figures.sets.is_empty() { "-".into() } else { some_of(&figures.sets) },
        figures.skills.to_string(),
        mode(figures).into(),
        figures.sessions.to_string(),
        figures.routed.to_string(),
        figures.loads.to_string(),
        figures.recall_in_percent().unwrap_or_else(|| "-".into()),
        if figures.is_shown { "yes" } else { "no" }.into(),
        figures.saved_tokens.to_string(),
        figures.would_save_tokens.to_string(),
    ]
}

fn mode(figures: &RouterFigures) -> &'static str {
    match (figures.is_on, figures.is_fixed) {
        (true, true) => "on (fixed)",
        (true, false) => "on",
        (false, true) => "shadow (fixed)",
        (false, false) => "shadow",
    }
}

/// Sums up the scope with the most sessions in one line, to follow the table of skills.
pub fn say_in_brief(all: &[RouterFigures]) {
    let Some((first, others)) = all.split_first() else { return };
    let recall = match first.recall_in_percent() {
        Some(percent) => format!("recall {percent} of {}", count(first.loads, "load")),
        None => "recall not measured".into(),
    };
    let (verb, tokens) = match first.routed {
        0 => ("would have saved", first.would_save_tokens),
        _ => ("saved", first.saved_tokens),
    };
    terminal::say(format_args!(
        "router: {} for {} on {}, {recall}, {verb} ~{tokens} tokens",
        mode(first),
        count(first.skills, "skill"),
        first.harness,
    ));
    if !others.is_empty() {
        let others = count(others.len(), "other scope");
        terminal::say(format_args!("`lockmount uses --router` also shows {others}"));
    }
}

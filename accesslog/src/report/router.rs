//! What the report says of the router.

use super::words::{Price, count, name, whole};
use super::{Answer, Statement, Tone, summary};
use crate::analysis::{Facts, RouterFigures, router_figures};

/// Says how the router does in the scopes with the most sessions, if it took part in any.
pub(super) fn answer(facts: &Facts, price: Price) -> Option<Answer> {
    let all = router_figures(facts);
    let first = all.iter().take(summary::MAX_STATEMENTS);
    let mut statements = Vec::from_iter(first.map(|figures| statement(figures, price)));
    if all.len() > statements.len() {
        let others = count((all.len() - statements.len()) as u64, "other list");
        let more = Statement::new(Tone::Plain, "", format!("And {others} of skills."));
        statements.push(more.with_next_step("`lockmount uses --router` shows all."));
    }
    (!all.is_empty()).then_some(Answer { question: "What does the router save?", statements })
}

fn statement(figures: &RouterFigures, price: Price) -> Statement {
    let (tokens, sessions) = match figures.routed {
        0 => (figures.would_save_tokens, figures.sessions),
        routed => (figures.saved_tokens, routed),
    };
    let verb = match (figures.routed > 0, tokens >= 0) {
        (true, true) => "It saved",
        (true, false) => "It cost an extra",
        (false, true) => "It would have saved",
        (false, false) => "It would have cost an extra",
    };
    let amount = price.phrase(tokens.unsigned_abs());
    let lead = format!("{verb} {amount} in {}.", count(sessions, "session"));
    let scope = format!("{} on {}", count(figures.skills as u64, "skill"), name(&figures.harness));
    let recall = match figures.recall_in_percent() {
        Some(percent) => format!(
            "it had picked {} of the {} that the model made, a recall of {percent}",
            whole(figures.hits),
            count(figures.loads, "load")
        ),
        None => "its recall has not been measured".into(),
    };
    let standing = match (figures.is_shown, figures.is_on) {
        (true, true) => "That is shown to be at least 95%.",
        (true, false) => "That is shown to be at least 95%, so a set can turn it on.",
        (false, true) if figures.is_fixed => "A set keeps it on, though 95% is not shown here.",
        (false, true) => "It is on, by the evidence of other sessions.",
        (false, false) => "It changes nothing for now, and 95% has yet to be shown.",
    };
    let is_unproven = figures.is_on && figures.is_fixed && !figures.is_shown;
    let tone = if is_unproven || tokens < 0 { Tone::Warning } else { Tone::Plain };
    Statement::new(tone, lead, format!("Among {scope}, {recall}. {standing}"))
}

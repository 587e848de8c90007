//! The report: one HTML page for a manager, which fetches nothing.
//!
//! It opens with answers in a few sentences, and the figures behind them follow. The modules here
//! make plain text, and only the template makes HTML, so that every name and reason is escaped.

mod changes;
mod evidence;
mod groups;
mod router;
mod skills;
mod summary;
mod words;

use std::collections::{BTreeMap, HashMap, HashSet};

use lockmount_skill::Origin;
use lockmount_skill::text::without_controls;
use minijinja::value::Serde;
use serde::Serialize;
use serde_json::json;

pub use self::changes::{Outlook, Revocation, RolloutNews, RolloutStage};
pub use self::summary::Answer;
use self::words::Price;
use crate::analysis::breakdown::Breakdowns;
use crate::analysis::facts::SessionFacts;
use crate::analysis::findings::{self, Finding};
use crate::analysis::{By, EvalLift, Facts, Settings, Suggestion, Use, uses};
use crate::outcome::{COUNTED, DURATION};
use crate::{Error, Result};

/// How many of the most loaded skills have their association shown.
const MAX_ASSOCIATIONS: usize = 8;

const TEMPLATE: &str = include_str!("report.html");
const STYLE: &str = include_str!("report.css");

/// All that the report is made from.
pub struct HtmlReport<'a> {
    /// The sessions.
    pub facts: &'a Facts,
    /// The price of tokens, and which way each outcome is better.
    pub settings: &'a Settings,
    /// The description of each skill.
    pub descriptions: &'a BTreeMap<Origin, String>,
    /// The keys of the outcomes that skills are judged by. Breakdowns and associations show the
    /// first.
    pub outcomes: &'a [String],
    /// The ways to break the sessions down, each with its name.
    pub groupings: &'a [(String, By)],
    /// What evals have measured of the skills.
    pub evals: &'a [EvalLift],
    /// The rollouts to list.
    pub rollouts: &'a [RolloutNews],
    /// The revocations to list, the latest first.
    pub revocations: &'a [Revocation],
    /// The suggestions to list.
    pub suggestions: &'a [Suggestion],
    /// The gaps to list.
    pub gaps: &'a [Suggestion],
    /// Which sessions it is about, as the end of a sentence.
    pub scope: &'a str,
}

/// A finished report.
pub struct ReportPage {
    /// The answers that it opens with.
    pub summary: Vec<Answer>,
    /// The page.
    pub html: String,
}

/// Something that the report says, as plain text.
#[derive(Clone, Debug, Serialize)]
pub struct Statement {
    /// Whether it is good news or bad.
    pub tone: Tone,
    /// The point, in a few words. It is empty where a statement only counts others.
    pub lead: String,
    /// The figures or the reason. It may be empty.
    pub detail: String,
    /// What the reader could do about it. Commands and settings are between backticks.
    pub next_steps: Vec<&'static str>,
}

impl Statement {
    fn new(tone: Tone, lead: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { tone, lead: lead.into(), detail: detail.into(), next_steps: Vec::new() }
    }

    fn with_next_step(mut self, step: &'static str) -> Self {
        self.next_steps.push(step);
        self
    }
}

/// What kind of news something is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    /// Something works.
    Good,
    /// Something does harm, or is broken.
    Bad,
    /// Something is worth a look.
    Warning,
    /// Neither good nor bad.
    Plain,
}

/// Names skills, and tells apart those that share a name.
struct Names<'a> {
    origins_by_name: HashMap<&'a str, HashSet<&'a Origin>>,
}

impl<'a> Names<'a> {
    fn new(offered: &'a [Use], effects: &[Finding<'a>]) -> Self {
        let offered = offered
            .iter()
            .filter_map(|row| Some((row.group.skill()?.as_str(), row.group.origin()?)));
        let tested = effects.iter().map(|finding| (finding.skill, finding.origin));
        let mut origins_by_name = HashMap::<_, HashSet<_>>::new();
        for (name, origin) in offered.chain(tested) {
            origins_by_name.entry(name).or_default().insert(origin);
        }
        Self { origins_by_name }
    }

    fn of(&self, skill: &str, origin: &Origin) -> String {
        let name = words::name(skill);
        let is_shared = self.origins_by_name.get(skill).is_some_and(|origins| origins.len() > 1);
        if is_shared { format!("{name} ({origin})") } else { name }
    }
}

impl HtmlReport<'_> {
    /// Works out the answers, and makes the page.
    pub fn page(&self) -> Result<ReportPage> {
        let Self { facts, settings, outcomes, .. } = *self;
        let price = Price(settings.price);
        let main_outcome = outcomes.first().map_or(DURATION, String::as_str);
        let breakdowns = Breakdowns::new(facts, main_outcome);
        let total = breakdowns.total();
        let by_skill = uses(facts, None, &[By::Skill], settings);
        let most_loaded = &by_skill[..by_skill.len().min(MAX_ASSOCIATIONS)];
        let associations = findings::associations(facts, most_loaded, main_outcome, settings);
        let effects = findings::effects(facts, outcomes, self.evals, settings);
        let names = Names::new(&by_skill, &effects);
        let skills = skills::describe(facts, &by_skill, &effects, &names, settings);
        let rollouts = Vec::from_iter(self.rollouts.iter().map(RolloutNews::statement));
        let revocations = Vec::from_iter(self.revocations.iter().map(Revocation::statement));

        let mut recorded = facts.sessions.iter().flat_map(SessionFacts::all_outcomes);
        let has_outcomes = recorded.any(|outcome| !COUNTED.contains(&outcome.key.as_str()));
        let unsettled = (facts.unsettled_in_words(outcomes, None))
            .map(|values| format!("Left out, since git has not settled them yet: {values}."));
        let mut help = summary::help(&effects, &skills, &names, self.rollouts, has_outcomes);
        help.statements
            .extend(unsettled.iter().map(|words| Statement::new(Tone::Plain, "", words)));
        let mut summary = vec![help];
        if !skills.is_empty() {
            summary.push(summary::waste(&skills, &total, price));
            summary.push(summary::cost(&skills, &total, price));
        }
        summary.extend(router::answer(facts, price));
        summary.extend(summary::faults(self.suggestions));
        summary.push(summary::news("What is rolling out?", &rollouts, "rollout", "Nothing."));
        summary.push(summary::news("What was revoked?", &revocations, "revocation", "Nothing."));

        let directions = outcomes.iter().map(
            |outcome| json!({"key": words::name(outcome), "better": settings.direction(outcome)}),
        );
        let html = render(&json!({
            "style": STYLE,
            "scope": self.scope,
            "extent": summary::extent(&skills, &total),
            "has_people": !total.people.is_empty(),
            "has_price": settings.price.is_some(),
            "summary": summary,
            "max_statements": summary::MAX_STATEMENTS,
            "outcomes": Vec::from_iter(directions),
            "unsettled": unsettled,
            "effects": evidence::rows(&effects, &names, self.rollouts),
            "associations": evidence::rows(&associations, &names, &[]),
            "skills": skills::rows(facts, &skills, self.descriptions, settings),
            "groups": groups::tables(facts, &breakdowns, self.groupings, main_outcome, price),
            "timeline": groups::timeline(facts, &breakdowns),
            "rollouts": rollouts,
            "revocations": revocations,
            "suggestions": self.suggestions,
            "gaps": self.gaps,
            "reported": words::whole(by_skill.iter().map(|row| row.evidence.reported).sum()),
            "inferred": words::whole(by_skill.iter().map(|row| row.evidence.inferred).sum()),
            "enough": settings.thresholds.never_loaded_sessions,
        }))?;
        Ok(ReportPage { summary, html })
    }
}

fn render(context: &serde_json::Value) -> Result<String> {
    // A template whose name ends in `.html` has every value escaped, but not its controls.
    minijinja::Environment::new()
        .render_named_str("report.html", TEMPLATE, Serde(context))
        .map(|page| without_controls(&page).into_owned())
        .map_err(|error| Error::Export(error.into()))
}

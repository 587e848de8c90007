//! One page for a team lead, with nothing to fetch.

mod charts;

use std::collections::BTreeMap;

use minijinja::value::Serde;
use serde_json::json;

use crate::analysis::{By, Comparison, Facts, Method, Settings, Suggestion, Wanted, lift, uses};
use crate::{Error, Result, Time};

/// Associations are shown for this many of the most loaded skills, and trials for all.
const MAX_ASSOCIATIONS: usize = 8;

pub struct Report<'a> {
    pub facts: &'a Facts,
    pub settings: &'a Settings,
    /// By origin.
    pub descriptions: &'a BTreeMap<String, String>,
    pub outcome: &'a str,
    pub suggestions: &'a [Suggestion],
    pub gaps: &'a [Suggestion],
    /// Which sessions it is about, in words.
    pub scope: &'a str,
}

impl Report<'_> {
    pub fn html(&self) -> Result<String> {
        let Self { facts, settings, outcome, .. } = *self;
        let [total, skills, versions] =
            [&[][..], &[By::Skill], &[By::Version]].map(|by| uses(facts, None, by, settings));
        let mut days = BTreeMap::<i64, (u64, u64)>::new();
        for session in &facts.sessions {
            let (all, loading) = days.entry(session.started.day()).or_default();
            *all += 1;
            *loading += u64::from(session.usage.iter().any(|usage| usage.is_loaded()));
        }
        let is_observed =
            Vec::from_iter(facts.menus.iter().map(|menu| menu.iter().any(|it| it.is_observed)));
        let observed = Vec::from_iter(facts.sessions.iter().filter(|it| is_observed[it.menu]));
        let loading =
            observed.iter().filter(|it| it.usage.iter().any(|usage| usage.is_loaded())).count();
        let tried = std::collections::HashSet::<_>::from_iter(
            facts.sessions.iter().flat_map(|it| &it.arms).map(|arm| &*arm.origin),
        );
        let mut comparisons = Vec::<(&str, Comparison)>::new();
        for (rank, row) in skills
            .iter()
            .enumerate()
            .filter(|(rank, it)| *rank < MAX_ASSOCIATIONS || tried.contains(it.text("origin")))
        {
            let all = lift(facts, Wanted { skill: row.text("origin"), pin: None }, outcome, None)
                .into_iter();
            let is_shown = |it: &Comparison| {
                it.method == Method::OfferEffect
                    || (it.estimate.is_some() && (rank < MAX_ASSOCIATIONS || !tried.is_empty()))
            };
            comparisons.extend(all.filter(is_shown).map(|it| (row.text("skill"), it)));
        }
        let section = |method| {
            let rows = Vec::from_iter(comparisons.iter().filter(|(_, it)| it.method == method));
            let bars = charts::intervals(&Vec::from_iter(rows.iter().map(|(_, it)| it.estimate)))?;
            let row = |((skill, it), bar): (&&(&str, Comparison), String)| json!({"skill": skill, "it": it, "words": it.in_words(), "bar": bar});
            Ok::<_, Error>(Vec::from_iter(rows.iter().zip(bars).map(row)))
        };
        let period = days
            .keys()
            .next()
            .zip(days.keys().last())
            .map(|(first, last)| [*first, *last].map(Time::date_of));
        let context = json!({
            "scope": self.scope, "period": period, "sessions": facts.sessions(), "total": total.first(),
            "loading": (!observed.is_empty()).then(|| loading as f64 / observed.len() as f64),
            "observed_skills": skills.iter().filter(|it| it.unobserved < it.offered).count(),
            "skills": skills, "versions": versions, "descriptions": self.descriptions,
            "over_time": charts::over_time(&days)?, "rate_and_cost": charts::rate_and_cost(&skills)?,
            "outcome": outcome, "better": settings.direction(outcome),
            "effects": section(Method::OfferEffect)?, "associations": section(Method::Association)?,
            "suggestions": self.suggestions, "gaps": self.gaps,
        });
        let mut templates = minijinja::Environment::new();
        templates.add_filter("percent", |it: Option<f64>| {
            it.map_or("–".into(), |it| format!("{:.0}%", it * 100.0))
        });
        templates.add_filter("number", |it: Option<f64>| it.map_or("–".into(), grouped));
        // The name's ending has every value escaped.
        let page =
            templates.render_named_str("report.html", include_str!("report.html"), Serde(&context));
        page.map_err(|error| Error::Export(error.into()))
    }
}

fn grouped(number: f64) -> String {
    let digits = format!("{number:.0}");
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    Vec::from_iter(groups).join(",")
}

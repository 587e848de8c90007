//! Explains which skills the router would offer for a task, and starts no session.

use lockmount_lockfile::Skill;
use lockmount_lockfile::router::{self, Choice, Setting};
use lockmount_skill::rank::shared_words;
use lockmount_skill::{Activation, SkillName};
use lockmount_store::Store;
use serde::Serialize;

use super::locks;
use crate::error::Result;
use crate::home::Context;
use crate::session::{Selection, Task};

/// What the router would do for one task, if it were on.
#[derive(Clone, Debug)]
pub struct Explanation {
    /// The skills that would be described: the chosen ones, the best first, and then the others.
    pub offered: Vec<Offered>,
    /// How many skills would be listed by name alone, because the router has not chosen them.
    pub withheld: usize,
    /// Whether the lock is big enough for the router.
    pub applies: bool,
    /// How the lock's sets fix the router.
    pub setting: Option<Setting>,
}

/// A skill that would be described for the task.
#[derive(Clone, Debug, Serialize)]
pub struct Offered {
    /// The name that it is served under.
    pub name: SkillName,
    /// Its place among the chosen skills, or `None` if it is described for every task.
    pub rank: Option<usize>,
    /// Why it is described.
    pub reason: Reason,
    /// The chosen skill that extends it, if that is the reason.
    pub base_of: Option<SkillName>,
    /// The task's words that are in its name or its description.
    pub words_in_summary: Vec<String>,
    /// The task's other words that are in its body.
    pub words_in_body: Vec<String>,
    /// The estimated tokens of its name and description.
    pub tokens: u64,
}

/// Why a skill is described.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// It is among the best for the task.
    Ranked,
    /// A skill that is described extends it.
    Base,
    /// The session requires it.
    Required,
    /// A set asks for it to be preloaded.
    Preloaded,
    /// It is the repository's own, and so is never rewritten.
    Repository,
}

/// Returns what the router would offer for `task`, and why.
#[tracing::instrument(level = "debug", skip_all)]
pub fn explain(
    cx: &Context,
    selection: &Selection,
    harness: Option<&str>,
    task: &Task,
) -> Result<Explanation> {
    let plan = locks::describe(cx, selection, harness)?;
    let store = cx.home.store()?;
    let skills = &plan.admitted.skills;
    let candidates = plan.router_candidates();
    let chosen = plan.choose(&store, &candidates, task)?;

    let mut offered = Vec::new();
    for (&Choice { position, base_of }, rank) in chosen.iter().zip(1..) {
        let reason = if base_of.is_some() { Reason::Base } else { Reason::Ranked };
        let base_of = base_of.map(|extension| skills[extension].locked.name.clone());
        let mut skill =
            Offered { rank: Some(rank), base_of, ..Offered::new(&skills[position], reason) };
        skill.add_words(&skills[position], task, &store)?;
        offered.push(skill);
    }
    for (skill, is_candidate) in skills.iter().zip(router::candidates(skills)) {
        let is_described = matches!(skill.activation, Activation::Auto | Activation::Preload);
        if !is_candidate && is_described && skill.reading.unlisted.is_none() {
            offered.push(Offered::new(skill, standing_reason(skill)));
        }
    }
    Ok(Explanation {
        offered,
        withheld: candidates.len() - chosen.len(),
        applies: router::applies_to(skills),
        setting: plan.admitted.lock.router,
    })
}

/// Returns why a skill is described whatever the task.
fn standing_reason(Skill { locked, .. }: &Skill) -> Reason {
    if locked.required {
        Reason::Required
    } else if locked.repository.is_some() {
        Reason::Repository
    } else if locked.activation == Activation::Preload {
        Reason::Preloaded
    } else {
        Reason::Base
    }
}

impl Offered {
    fn new(skill: &Skill, reason: Reason) -> Self {
        Self {
            name: skill.locked.name.clone(),
            rank: None,
            reason,
            base_of: None,
            words_in_summary: Vec::new(),
            words_in_body: Vec::new(),
            tokens: skill.version.content.catalog_tokens,
        }
    }

    fn add_words(&mut self, skill: &Skill, task: &Task, store: &Store) -> Result<()> {
        let words_in = |text: &str| -> Vec<String> {
            shared_words(task.text(), text).into_iter().map(String::from).collect()
        };
        let summary = words_in(&format!("{} {}", self.name, skill.version.content.description));
        self.words_in_body = words_in(&router::served_text(skill, store.blobs())?.body);
        self.words_in_body.retain(|word| !summary.contains(word));
        self.words_in_summary = summary;
        Ok(())
    }
}

//! Decides how the router takes part in a session, and withholds descriptions if it is on.

use std::collections::BTreeSet;

use lockmount_accesslog::{Log, Offer, RoutedTokens, RouterInput, RouterMode, Routing};
use lockmount_lockfile::Skill;
use lockmount_lockfile::catalog::{self, Folders, Item};
use lockmount_lockfile::router::{self, Card, Choice, Setting};
use lockmount_skill::rank::Query;
use lockmount_skill::{Activation, SkillName, tokens};
use lockmount_store::Store;
use lockmount_store::search::{self, Searched};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Capabilities, Plan, Preload};
use crate::error::Result;
use crate::home::Context;
use crate::session::Task;

/// How the router takes part in one session. It holds no word of the task.
#[derive(Clone, Serialize, Deserialize)]
pub struct Router {
    /// Its mode and its input, as the log has them.
    pub routing: Routing,
    /// The skills that it chooses from.
    candidates: BTreeSet<SkillName>,
    /// Those that it has chosen for the session's task, the best first.
    pub chosen: Vec<SkillName>,
    /// Whether those are described in the standing text, since the harness may cut its own list.
    has_own_list: bool,
}

impl Router {
    /// Returns whether it changes what the model is told.
    pub fn is_on(&self) -> bool {
        self.routing.mode == RouterMode::On
    }

    /// Returns whether the harness's list is to have this skill by its name alone.
    fn withholds(&self, name: &SkillName) -> bool {
        self.is_on()
            && self.candidates.contains(name)
            && (self.has_own_list || !self.chosen.contains(name))
    }
}

impl Plan {
    /// Brings in the router, if it applies to this lock and has a task or prompts to rank by.
    pub(super) fn start_router(
        &mut self,
        cx: &Context,
        store: &Store,
        task: Option<&Task>,
        capabilities: &Capabilities,
    ) -> Result<()> {
        let setting = self.admitted.lock.router;
        if setting == Some(Setting::Off) || !router::applies_to(&self.admitted.skills) {
            return Ok(());
        }
        let skills = &self.admitted.skills;
        let candidates = self.router_candidates();
        let chosen = match task.map(|task| self.choose(store, &candidates, task)).transpose() {
            Ok(chosen) => chosen.unwrap_or_default(),
            Err(error) => {
                cx.notices.warn(error.context("the router cannot rank by --task"));
                return Ok(());
            }
        };
        // A task that suits no skill is no ground to withhold every description for good.
        let input = if chosen.is_empty() { RouterInput::Prompts } else { RouterInput::Task };
        let has_standing_text = matches!(capabilities.preload, Preload::AtStart { .. });
        let has_input = input == RouterInput::Task || capabilities.sees_prompts;
        // Only the standing text tells the model what to do if the hook fails.
        let can_be_on = input == RouterInput::Task || (has_input && has_standing_text);
        if setting == Some(Setting::On) && !can_be_on {
            cx.notices.note(
                "every skill is described, since the router has no --task that suits a skill, and \
                 cannot route this command's prompts",
            );
        }
        if !has_input {
            return Ok(());
        }

        let mode = match setting {
            Some(Setting::On) if can_be_on => RouterMode::On,
            None if can_be_on => {
                let names = skills.iter().map(|skill| &skill.locked.name);
                let names = names.chain(self.stock.offered().map(|own| &own.locked.name));
                Log::router_mode(cx.home.path(), &self.id, &self.profile.id, input, names)
            }
            _ => RouterMode::Shadow,
        };
        let name = |position: usize| skills[position].locked.name.clone();
        let router = Router {
            routing: Routing { mode, is_fixed: setting.is_some(), input },
            candidates: candidates.into_iter().map(name).collect(),
            chosen: chosen.iter().map(|choice| name(choice.position)).collect(),
            has_own_list: has_standing_text && self.profile.catalog.budget.is_some(),
        };
        self.apply_router(router, store)
    }

    /// Carries a running session's router over to this plan of its refreshed lock.
    ///
    /// The task is gone by then, so a session that had one describes each skill that is new to it.
    pub fn continue_router(&mut self, earlier: Router, store: &Store) -> Result<()> {
        let skills = &self.admitted.skills;
        let names = self.router_candidates().into_iter().map(|at| skills[at].locked.name.clone());
        let mut candidates: BTreeSet<_> = names.collect();
        if earlier.routing.input == RouterInput::Task {
            candidates.retain(|name| earlier.candidates.contains(name));
        }
        self.apply_router(Router { candidates, has_own_list: false, ..earlier }, store)
    }

    fn apply_router(&mut self, router: Router, store: &Store) -> Result<()> {
        let blobs = store.blobs();
        let serving = &self.profile.serving;
        let withheld: Vec<&mut Skill> = self
            .admitted
            .skills
            .iter_mut()
            .filter(|skill| router.withholds(&skill.locked.name))
            .collect();
        withheld
            .into_par_iter()
            .try_for_each(|skill| router::withhold_description(skill, blobs, serving))?;
        self.router = Some(router);
        Ok(())
    }

    /// Lists the positions of the admitted skills that the router chooses from. One that the user has
    /// switched off in the harness's own settings is not among them.
    pub fn router_candidates(&self) -> Vec<usize> {
        let skills = &self.admitted.skills;
        let own = self.profile.folders.user().ok().and_then(|folders| folders.into_iter().next());
        let folders =
            Folders { own: own.unwrap_or_default().to_string_lossy().into(), extra: None };
        let items = self.scope.switched(folders.items(skills));
        let is_described = |item: &Item| item.activation == Activation::Auto && !item.is_left_out;
        let is_candidate = router::candidates(skills);
        (0..skills.len()).filter(|&at| is_candidate[at] && is_described(&items[at])).collect()
    }

    /// Chooses among the `candidates` for a task, and gives each skill by its place in the lock.
    pub fn choose(&self, store: &Store, candidates: &[usize], task: &Task) -> Result<Vec<Choice>> {
        let skills = &self.admitted.skills;
        let searched = |&position: &usize| {
            let locked = &skills[position].locked;
            Searched { name: locked.name.clone(), digest: locked.digest }
        };
        let searched: Vec<_> = candidates.iter().map(searched).collect();
        let query = Query::new(task.text());
        let found = search::among(store, &searched, &query, router::CHOSEN, &|_, _| {})?;
        let ranked = found.best.iter().map(|&(index, _)| candidates[index]);
        let base_of = |at| router::base_of(skills, at).filter(|base| candidates.contains(base));
        Ok(router::choose(ranked, base_of))
    }

    /// Returns what the router would say of a skill, if that is one of its candidates.
    pub(super) fn card(&self, skill: &Skill, folders: &Folders) -> Option<Card> {
        let name = &skill.locked.name;
        self.router.as_ref().filter(|router| router.candidates.contains(name))?;
        let hook = self.profile.hook.as_ref().filter(|_| skill.served.in_extra_folder);
        let prefix = hook.and_then(|hook| hook.import_prefix.as_deref()).unwrap_or_default();
        Some(Card::new(
            &format!("{prefix}{name}"),
            &skill.version.content.description,
            &format!("{}/{name}", folders.of(skill)),
            skill.version.standing.is_imported,
        ))
    }

    /// Returns the position and the line of each skill that the standing text describes.
    fn own_list(&self, folders: &Folders) -> Vec<(usize, String)> {
        let router = self.router.iter().filter(|router| router.is_on() && router.has_own_list);
        let skills = &self.admitted.skills;
        let line = |name: &SkillName| {
            let position = skills.iter().position(|skill| skill.locked.name == *name)?;
            Some((position, self.card(&skills[position], folders)?.line()))
        };
        router.flat_map(|router| &router.chosen).filter_map(line).collect()
    }

    /// Returns what the model must know for the whole session if the router is on: above all, that
    /// the file `descriptions` has what is withheld.
    pub fn router_text(&self, folders: &Folders, descriptions: &str) -> String {
        if !self.router.as_ref().is_some_and(Router::is_on) {
            return String::new();
        }
        let mut text = format!(
            "This session has many skills, so most are listed by name alone, and those that seem to \
             suit the work are described. Any skill can be loaded, whether described or not. If no \
             description suits the work, search {descriptions} for a few keywords: it has one line \
             for each skill, with its name, description and file.\n\n"
        );
        let lines: String = self.own_list(folders).into_iter().map(|(_, line)| line).collect();
        if !lines.is_empty() {
            text += &format!("These skills seem to suit this session's task:\n{lines}\n");
        }
        text
    }

    /// Adds to the `offers` what their entries cost with the router. `items` are those skills as the
    /// harness would list them without it.
    pub(super) fn add_routed_costs(&self, offers: &mut [Offer], items: &[Item], folders: &Folders) {
        let Some(router) = &self.router else { return };
        let skills = &self.admitted.skills;
        let list_without = |is_withheld: &dyn Fn(&SkillName) -> bool| {
            let mut items = items.to_vec();
            for (item, skill) in items.iter_mut().zip(skills) {
                if is_withheld(&skill.locked.name) {
                    item.activation = Activation::NameOnly;
                }
            }
            catalog::list(&self.profile.catalog, &items)
        };
        let names_only = list_without(&|name| router.candidates.contains(name));
        for ((offer, entry), skill) in offers.iter_mut().zip(names_only).zip(skills) {
            let tokens = RoutedTokens { unrouted: offer.catalog_tokens, withheld: entry.tokens };
            offer.routed = router.candidates.contains(&skill.locked.name).then_some(tokens);
        }
        if router.is_on() {
            let real = list_without(&|name| router.withholds(name));
            for (offer, entry) in offers.iter_mut().zip(real) {
                offer.catalog_tokens = entry.tokens;
            }
            for (position, line) in self.own_list(folders) {
                offers[position].catalog_tokens += tokens::estimate(&line);
            }
        }
    }
}

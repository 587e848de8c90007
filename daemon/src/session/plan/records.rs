//! Turns a plan into what its view serves, and into what its journal begins with.

use std::collections::BTreeMap;

use lockmount_accesslog::{Arm, Hook, Offer, Start, Time};
use lockmount_lockfile::catalog::Folders;
use lockmount_lockfile::router::Card;
use lockmount_lockfile::{Draw, ServedFile, Skill};
use lockmount_skill::Digest;

use super::{Plan, Router};
use crate::fs::view::{DESCRIPTIONS_FILE, LOCK_FILE, Layout, Offered};
use crate::session::own::{Listed, Resident};

impl Plan {
    /// Returns the tree to serve: the skills at its root, and the lock beside them.
    ///
    /// `folders` say where the harness finds the skills.
    pub fn layout(&self, folders: &Folders) -> Layout {
        let served = self.admitted.skills.iter().map(|skill| self.offered(skill, folders));
        let skills: Vec<_> = served.chain(self.stock.offered().map(Resident::offered)).collect();
        let mut beside = vec![ServedFile::text(LOCK_FILE, self.lock().to_yaml())];
        if self.router.as_ref().is_some_and(Router::is_on) {
            let cards = skills.iter().filter_map(|skill| skill.card.as_ref());
            let text: String = cards.map(Card::line).collect();
            beside.push(ServedFile::text(DESCRIPTIONS_FILE, text));
        }
        Layout { skills, beside, is_bare: true, extra: None }
    }

    /// Returns one of the admitted skills as a view takes it.
    pub fn offered(&self, skill: &Skill, folders: &Folders) -> Offered {
        Offered { card: self.card(skill, folders), ..offered(skill, folders) }
    }

    /// Returns the record of each skill: those that are served, and then those that stay in their
    /// own folders.
    pub fn offers(&self, folders: &Folders) -> Vec<Offer> {
        let skills = &self.admitted.skills;
        let mut items = folders.items(skills);
        items.extend(self.stock.offered().map(Resident::catalog_item));
        let items = self.scope.switched(items);
        let mut listed = self.scope.list_switched(&items).into_iter();
        let served =
            skills.iter().zip(&mut listed).map(|(skill, listed)| self.offer(skill, listed));
        let mut offers: Vec<Offer> = served.collect();
        offers.extend(self.stock.offered().zip(listed).map(|(skill, listed)| skill.offer(listed)));
        self.add_routed_costs(&mut offers, &items, folders);
        offers
    }

    fn offer(&self, skill: &Skill, listed: Listed) -> Offer {
        let Skill { locked, version, served, .. } = skill;
        Offer {
            skill: locked.name.clone(),
            // The origin is the store's, since anyone can edit a lock.
            origin: version.origin.clone(),
            digest: locked.digest,
            label: version.label.clone(),
            activation: listed.activation,
            layer: locked.layer,
            set: locked.set.clone(),
            required: locked.required,
            in_scope: !locked.when.is_empty(),
            contested: self.survey.contests(locked.name.as_str()).is_some(),
            in_extra_folder: served.in_extra_folder,
            roots: Offer::first_root_only(),
            is_linked: false,
            since: None,
            until: None,
            files: served.files.len(),
            folders: served.folders(),
            catalog_tokens: listed.tokens,
            body_tokens: version.content.body_tokens,
            routed: None,
        }
    }

    /// Returns the first record of a session that has no hook, and whose command is not confined.
    pub(in crate::session) fn start_record(
        &self,
        labels: &BTreeMap<String, String>,
        folders: &Folders,
    ) -> Start {
        let lock = self.lock().to_yaml();
        Start {
            session: self.id.clone(),
            time: Time::now(),
            harness: self.profile.id.clone(),
            lock_digest: Digest::of(lock.as_bytes()),
            lock,
            labels: labels.clone(),
            repository: self.workspace.name(),
            checkout: self.workspace.checkout(),
            confined: false,
            hook: Hook::Off,
            rules: self.profile.rules.clone(),
            offers: self.offers(folders),
            arms: self.draws.iter().map(arm).collect(),
            routing: self.router.as_ref().map(|router| router.routing),
        }
    }
}

fn arm(draw: &Draw) -> Arm {
    Arm {
        trial: draw.trial.id.clone(),
        share: draw.trial.share,
        is_treated: draw.is_treated,
        skill: draw.name.clone(),
        origin: draw.origin.clone(),
        digest: draw.digest,
        usual: draw.usual,
    }
}

/// Returns a skill as a view takes it, but for the router's card.
fn offered(skill: &Skill, folders: &Folders) -> Offered {
    let Skill { locked, version, served, body, .. } = skill;
    let name = &locked.name;
    // A refresh replaces a skill when any of this has changed.
    let terms = format!(
        "{name} {} {} {:?} {} {:?}{}",
        locked.digest,
        locked.activation,
        locked.extends,
        locked.repository.is_none(),
        version.standing.is_imported.then_some(&version.standing.grants),
        served.writable.join("\0")
    );
    let folder = folders.of(skill);
    let preload = body.as_ref().map(|body| {
        format!("<skill name=\"{name}\" folder=\"{folder}/{name}\">\n{}\n</skill>\n", body.trim())
    });
    Offered {
        served: served.clone(),
        terms: Digest::of(terms.as_bytes()),
        extends: locked.extends.clone(),
        preload,
        card: None,
    }
}

//! Puts one fetched skill through every check.

use lockmount_skill::lint::Words;
use lockmount_skill::{File, State, look};
use lockmount_store::arrival::Arrival;
use lockmount_store::{NewVersion, Store, Version};

use super::check::count;
use super::foreign::Locked;
use super::licence::Licences;
use super::{
    Check, Context, Imported, Verdict, decision, diff, mirror, profile, programs, references,
    screen,
};
use crate::fetch::{Fetched, Tree};
use crate::{Intake, Result};

pub(super) struct Judge<'a> {
    pub store: &'a Store,
    pub known: &'a [Version],
    pub with: &'a Context<'a>,
    pub licences: Licences,
}

impl Judge<'_> {
    pub fn judge(
        &mut self,
        tree: &Tree,
        fetched: Fetched,
        locked: Option<&Locked>,
    ) -> Result<(Arrival<Intake>, Imported)> {
        let (bundle, with) = (&fetched.bundle, self.with);
        let mut version = NewVersion::of(bundle, &fetched.intake.origin);
        version.standing.is_imported = true;
        version.standing.is_provisional = true;
        let last = self.last_allowed(&version)?;
        let before = last.as_ref().map_or(&[][..], |(_, files)| files);
        let diff = diff::between(before, &bundle.files);
        let (texts, unread) = profile::readable(bundle, with.policy);
        let (read, total) = (
            bundle.bytes() - unread.iter().map(|it| it.bytes.len() as u64).sum::<u64>(),
            bundle.bytes(),
        );
        let (references, has_references) = references::check(&texts);
        let (licence, is_permissive) = self.licences.check(tree, &fetched, with.policy);

        let (screen, has_secret) = screen::check(&texts);
        let mirror = match has_secret && with.policy.mirror.is_some() {
            true => Check::new("mirror", Verdict::NotRun, "it has a secret, which is not pushed"),
            false => mirror::check(&version, &fetched, before, with, self.store.home()),
        };

        let mut checks = vec![
            self.pin(&version, &fetched.intake, locked),
            mirror,
            profile::check(&fetched, with.policy),
            references.covering(read, total),
            licence,
            screen.covering(read, total),
        ];
        checks.extend(programs::checks(bundle, &diff, with, self.store.home())?);
        checks.push(self.fit(&version));
        checks.push(Check::new(
            "sandbox",
            Verdict::NotRun,
            "running it beside decoy secrets needs a model",
        ));
        checks.push(Check::new(
            "safety-suite",
            Verdict::NotRun,
            "a safety suite with and without it needs a model",
        ));
        checks.insert(3, coverage(&checks, &unread));

        let facts = decision::Facts {
            tree,
            bundle,
            version: &version,
            checks: &checks,
            has_references,
            is_permissive,
            was_held: self
                .store
                .decisions(Some(&version.digest))?
                .iter()
                .any(|it| it.state == State::Held),
        };
        let (state, decision) = decision::decide(&facts, with.policy);
        version.standing.state = state;
        let intake = Intake { checks, state, decision, ..fetched.intake };
        let (updates, diff) = last.map(|(label, _)| (label, diff)).unzip();
        let imported =
            Imported { version: self.as_stored(&version), intake: intake.clone(), updates, diff };
        let reason = intake.decision.clone();
        let Fetched { bundle, former, .. } = fetched;
        Ok((Arrival { bundle, version, reason, record: intake, former }, imported))
    }

    /// For a dry run: known content keeps what it has.
    fn as_stored(&self, new: &NewVersion) -> Version {
        let stays = |it: &Version| match it.standing.is_provisional {
            true => it.standing.state == State::Allowed,
            false => it.history.head_order.is_some() || it.standing.state != State::Allowed,
        };
        let same = self.known.iter().find(|it| it.digest == new.digest && stays(it));
        same.map_or_else(
            || new.clone().preview(""),
            |it| Version { origin: new.origin.clone(), ..it.clone() },
        )
    }

    /// Its label and its files, unless it is this version.
    fn last_allowed(&self, new: &NewVersion) -> Result<Option<(String, Vec<File>)>> {
        let allowed = self
            .known
            .iter()
            .filter(|it| it.origin == new.origin && it.standing.state == State::Allowed);
        let Some(last) =
            allowed.max_by_key(|it| it.history.head_order).filter(|it| it.digest != new.digest)
        else {
            return Ok(None);
        };
        let files = self.store.trusted_version(last)?.files(self.store.blobs())?;
        Ok(Some((last.label.clone(), files)))
    }

    fn pin(&self, new: &NewVersion, intake: &Intake, locked: Option<&Locked>) -> Check {
        let path = if intake.path.is_empty() { "the root" } else { &intake.path };
        let check = match &intake.commit {
            Some(commit) => Check::new("pin", Verdict::Pass, format!("{path} at commit {commit}")),
            None => Check::new(
                "pin",
                Verdict::NotRun,
                "a folder or a zip has no commit; only its digest pins it",
            ),
        };
        let same = self.known.iter().filter(|it| it.digest == new.digest);
        let same = same.map(|it| {
            format!(
                "identical to {}@{} from {}, which is {}",
                it.name, it.label, it.origin, it.standing.state
            )
        });
        check.listing(
            locked.map(|it| format!("it has the hash of {it}")).into_iter().chain(same).collect(),
        )
    }

    fn fit(&self, new: &NewVersion) -> Check {
        let (name, words, neighbours) =
            (look(new.name.as_str()), Words::of(&new.content.description), self.with.neighbours);
        let clashes = neighbours.iter().filter(|it| it.origin != new.origin).filter_map(|it| {
            let what = match look(&it.name) == name {
                true => "its name collides with",
                false => words
                    .competes_with(&Words::of(&it.description))
                    .then_some("its description overlaps that of")?,
            };
            Some(format!("{what} {} in set {}, from {}", it.name, it.set, it.origin))
        });
        let mut check = Check::of(
            "fit",
            clashes.collect(),
            format!("no clash with the {} of the target sets", count(neighbours.len(), "skill")),
        );
        if neighbours.is_empty() {
            check = Check::new("fit", Verdict::NotRun, "no target set has a skill");
        }
        check.why += &format!(
            "; it adds about {} tokens to a session, and {} a load",
            new.content.catalog_tokens, new.content.body_tokens
        );
        check
    }
}

fn coverage(checks: &[Check], unread: &[&File]) -> Check {
    let covering = Vec::from_iter(checks.iter().filter_map(|it| Some((&it.check, it.coverage?))));
    let short = covering.iter().filter(|(_, it)| it.read < it.total);
    let short = short.map(|(check, it)| format!("{check} read {} of {} bytes", it.read, it.total));
    let findings =
        short
            .chain(unread.iter().map(|file| {
                format!("{}: it is not text, or is past the limit of bytes", file.path)
            }))
            .collect();
    let (names, total) = (
        Vec::from_iter(covering.iter().map(|(check, _)| check.as_str())),
        covering.first().map_or(0, |(_, it)| it.total),
    );
    Check::of("coverage", findings, format!("all {total} bytes went through {}", names.join(", ")))
}

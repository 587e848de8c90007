//! The gate between a lock and a session.

use std::fs;

use lockmount_lockfile::{
    AdmitError, Admitted, Candidate, Lock, Request, ResolveError, Serving, admit,
};
use lockmount_skill::{Activation, Digest, Layer, Route, State};
use lockmount_store::{Error, Store};

use crate::support::{Home, changes, labels, paths, set, skill_file};

/// Returns `lock` as it is after a person has edited its file.
fn edited(lock: &Lock, from: &str, to: &str) -> Lock {
    let text = lock.to_yaml();
    assert!(text.contains(from), "{from} is not in {text}");
    Lock::parse(text.replace(from, to).as_bytes()).unwrap()
}

/// Returns the store's reason for refusing the lock, which must blame the skill `expected_name`.
#[track_caller]
fn distrust(result: Result<Admitted, AdmitError>, expected_name: &str) -> Error {
    match result {
        Err(AdmitError::Untrusted { name, source }) if name.as_str() == expected_name => source,
        other => panic!("`{expected_name}` was not distrusted: {other:?}"),
    }
}

fn left_out(admitted: &Admitted) -> Vec<String> {
    admitted.lock.left_out().iter().map(|out| format!("{}: {}", out.name, out.reason)).collect()
}

fn admit_in(home: &Home, lock: &Lock, repository: &[Candidate]) -> Admitted {
    admit(lock, repository, &home.store, &Serving::default()).unwrap()
}

fn damage(home: &Home, blob: Digest) {
    fs::remove_file(home.blob_path(blob)).unwrap();
    fs::write(home.blob_path(blob), "other bytes").unwrap();
}

#[test]
fn a_lock_of_signed_and_allowed_versions_is_admitted_as_it_is() {
    let home = Home::new();
    let text = skill_file("ledger", "", "Body\n");
    home.add_files("ledger", &[("SKILL.md", &text), ("references/a.md", "A\n")]);
    home.add("audit", "", "");
    let lock = home.lock("production: true\nbudget: 900\nskills: [ledger, audit]");

    let admitted = home.admit(&lock).unwrap();
    assert_eq!(admitted.lock, lock);
    assert_eq!(admitted.warnings, [""; 0]);
    let [audit, ledger] = &admitted.skills[..] else { panic!("{admitted:?}") };
    assert_eq!(audit.served.name.as_str(), "audit");
    assert_eq!(paths(ledger), ["SKILL.md", "references/a.md"]);
    assert_eq!(home.read(ledger, "SKILL.md"), text);
}

#[test]
fn one_unsigned_version_refuses_the_whole_lock() {
    let home = Home::new();
    home.add("audit", "", "");
    let ledger = home.add("ledger", "", "");
    let lock = home.lock("skills: [audit, ledger]");
    home.edit_registry(&format!("DELETE FROM attestation WHERE digest = '{}'", ledger.digest));

    let error = distrust(home.admit(&lock), "ledger");
    assert!(matches!(error, Error::Unsigned(digest) if digest == ledger.digest), "{error}");
}

#[test]
fn a_version_signed_by_an_unknown_key_is_refused_until_that_key_is_trusted() {
    let home = Home::new();
    home.add("ledger", "", "");
    let lock = home.lock("skills: [ledger]");
    let signer = home.store.public_key().unwrap();
    fs::remove_file(home.store.home().join("keys/signing.key")).unwrap();
    let admit_trusting = |keys| {
        let store = Store::open(home.store.home(), keys).unwrap();
        admit(&lock, &[], &store, &Serving::default())
    };

    let stranger = Home::new().store.public_key().unwrap();
    let error = distrust(admit_trusting(vec![stranger]), "ledger");
    assert!(matches!(&error, Error::UnknownKey { key_id, .. } if key_id == signer.id()), "{error}");
    assert_eq!(admit_trusting(vec![signer]).unwrap().lock, lock);
}

#[test]
fn the_signature_of_one_version_does_not_cover_another() {
    let home = Home::new();
    let audit = home.add("audit", "", "");
    let ledger = home.add("ledger", "", "");
    let lock = home.lock("skills: [ledger]");
    home.edit_registry(&format!(
        "UPDATE attestation SET envelope = (SELECT envelope FROM attestation WHERE digest = '{}')",
        audit.digest
    ));

    let error = distrust(home.admit(&lock), "ledger");
    assert!(matches!(error, Error::BadSignature(digest) if digest == ledger.digest), "{error}");
}

#[test]
fn a_version_that_the_store_lacks_is_refused() {
    let elsewhere = Home::new();
    let ledger = elsewhere.add("ledger", "", "Theirs\n");
    let home = Home::new();
    home.add("ledger", "", "Ours\n");

    let error = distrust(home.admit(&elsewhere.lock("skills: [ledger]")), "ledger");
    assert!(matches!(error, Error::MissingVersion(digest) if digest == ledger.digest), "{error}");
}

#[test]
fn a_version_whose_manifest_is_damaged_or_gone_is_refused() {
    let home = Home::new();
    let ledger = home.add("ledger", "", "");
    let lock = home.lock("skills: [ledger]");

    damage(&home, ledger.digest);
    let error = distrust(home.admit(&lock), "ledger");
    assert!(matches!(error, Error::DamagedBlob(digest) if digest == ledger.digest), "{error}");

    fs::remove_file(home.blob_path(ledger.digest)).unwrap();
    let error = distrust(home.admit(&lock), "ledger");
    assert!(matches!(error, Error::MissingVersion(digest) if digest == ledger.digest), "{error}");
}

#[test]
fn a_damaged_skill_file_is_never_rewritten_into_served_text() {
    let home = Home::new();
    home.add("ledger", "", "Body\n");
    let blob = Digest::of(skill_file("ledger", "", "Body\n").as_bytes());
    damage(&home, blob);

    let error = distrust(home.admit(&home.lock("skills: [{use: ledger, as: books}]")), "books");
    assert!(matches!(error, Error::DamagedBlob(digest) if digest == blob), "{error}");
}

#[test]
fn a_version_that_is_no_longer_allowed_is_left_out_of_an_old_lock_with_a_warning() {
    let home = Home::new();
    home.add("audit", "", "");
    home.add("ledger", "", "An earlier version, which a saved lock does not fall back on.\n");
    let ledger = home.add("ledger", "", "");
    let lock = home.lock("skills: [audit, ledger]");

    for (state, reason) in [
        (State::Held, "it is held"),
        (State::Blocked, "it is blocked"),
        (State::Yanked, "it is yanked"),
        (State::Candidate, "it is a candidate until a person allows it"),
    ] {
        home.decide(&ledger, state);
        let admitted = home.admit(&lock).unwrap();
        assert_eq!(labels(&admitted.lock), ["audit@r1"]);
        assert_eq!(admitted.skills.len(), 1);
        assert_eq!(left_out(&admitted), [format!("ledger: {reason}")]);
        assert_eq!(admitted.warnings, [format!("ledger@r2 is left out: {reason}")]);
    }
    home.decide(&ledger, State::Allowed);
    assert_eq!(home.admit(&lock).unwrap().lock, lock);
}

#[test]
fn a_required_version_that_is_revoked_refuses_the_start() {
    let home = Home::new();
    let ledger = home.add("ledger", "", "");
    let lock =
        home.resolve(&Request { required: vec!["ledger".into()], ..Request::default() }).lock;
    home.decide(&ledger, State::Yanked);

    let error = home.admit(&lock).unwrap_err();
    assert!(matches!(error, AdmitError::Unsound(ResolveError::Required { .. })), "{error:?}");
    assert_eq!(error.to_string(), "ledger@r1 is required, but it is yanked");
}

#[test]
fn extensions_go_with_their_revoked_base() {
    let home = Home::new();
    let base = home.add("base", "", "");
    home.add("middle", "metadata: {extends: base}\n", "");
    home.add("leaf", "metadata: {extends: middle}\n", "");
    let lock = home.lock("skills: [base, middle, leaf]");
    home.decide(&base, State::Blocked);

    let admitted = home.admit(&lock).unwrap();
    assert!(admitted.skills.is_empty());
    assert_eq!(
        left_out(&admitted),
        [
            "base: it is blocked",
            "leaf: it extends `middle`, which is not in the lock",
            "middle: it extends `base`, which is not in the lock",
        ]
    );
}

#[test]
fn the_digest_alone_chooses_a_version_whatever_origin_and_label_the_lock_gives() {
    let home = Home::new();
    let ledger = home.add("ledger", "", "");
    let audit = home.add("audit", "", "");
    let lock = home.lock("skills: [ledger]");
    let lock =
        edited(&edited(&lock, ledger.origin.as_str(), audit.origin.as_str()), "\"r1\"", "v9");

    let admitted = home.admit(&lock).unwrap();
    assert_eq!(admitted.skills[0].version, ledger);
    assert_eq!(
        admitted.warnings,
        [format!(
            "the lock has `ledger` from {}; it is recorded as from {}, where this store found it",
            audit.origin, ledger.origin
        )]
    );
}

#[test]
fn a_name_that_is_not_the_versions_own_is_served_as_a_listed_alias() {
    let home = Home::new();
    let ledger = home.add("ledger", "", "Ledger\n");
    let lock = edited(&home.lock("skills: [ledger]"), "name: \"ledger\"", "name: audit");

    let skill = &home.admit(&lock).unwrap().skills[0];
    assert_eq!(skill.version, ledger);
    assert_eq!(home.read(skill, "SKILL.md"), skill_file("audit", "", "Ledger\n"));
    assert_eq!(changes(skill), ["SKILL.md: `name` is \"audit\""]);
}

#[test]
fn a_revoked_digest_stays_out_under_an_allowed_skills_name_origin_and_label() {
    let home = Home::new();
    let ledger = home.add("ledger", "", "");
    let audit = home.add("audit", "", "");
    home.decide(&ledger, State::Yanked);
    let lock = home.lock("skills: [audit]");
    let lock = edited(&lock, &audit.digest.to_string(), &ledger.digest.to_string());

    let admitted = home.admit(&lock).unwrap();
    assert!(admitted.skills.is_empty());
    assert_eq!(left_out(&admitted), ["audit: it is yanked"]);
}

#[test]
fn a_lock_cannot_make_a_skill_extend_another() {
    let home = Home::new();
    home.add("audit", "", "");
    home.add("ledger", "", "");
    let honest = home.lock("skills: [audit, ledger]");
    let lock = edited(&honest, "name: \"ledger\"", "name: ledger\n    extends: audit");

    let admitted = home.admit(&lock).unwrap();
    assert_eq!(admitted.lock, honest);
    assert_eq!(changes(&admitted.skills[1]), [""; 0]);
}

#[test]
fn a_lock_with_names_that_look_alike_is_refused() {
    let home = Home::new();
    home.add("deploy", "", "");
    home.add("other", "", "");
    let lock = home.lock("skills: [deploy, other]");
    let lock = edited(&lock, "name: \"other\"", "name: d\u{435}ploy");

    let Err(AdmitError::Unsound(ResolveError::NameClash(claims))) = home.admit(&lock) else {
        panic!("the names did not clash");
    };
    assert_eq!(claims[0].name.as_str(), "deploy");
    assert_eq!(claims[1].remark.as_deref(), Some("its \"\u{435}\" is Cyrillic"));
}

#[test]
fn an_entry_that_is_off_is_not_served() {
    let home = Home::new();
    home.add("ledger", "", "");
    let lock = edited(&home.lock("skills: [ledger]"), "activation: auto", "activation: \"off\"");

    let admitted = home.admit(&lock).unwrap();
    assert!(admitted.skills.is_empty());
    assert_eq!(admitted.warnings, [""; 0]);
}

#[test]
fn a_production_lock_admits_an_import_only_once_a_person_has_allowed_it() {
    let home = Home::new();
    let notes = home.import("notes", &[("SKILL.md", &skill_file("notes", "", ""))]);
    let ordinary = home.lock("skills: [notes]");
    let mut production = ordinary.clone();
    production.production = true;
    let reason = "no person has allowed it, and this is a production lock";

    assert_eq!(labels(&home.admit(&ordinary).unwrap().lock), ["notes@r1"]);
    let admitted = home.admit(&production).unwrap();
    assert!(admitted.skills.is_empty());
    assert_eq!(left_out(&admitted), [format!("notes: {reason}")]);

    let required = edited(&production, "layer: project", "layer: project\n    required: true");
    let error = home.admit(&required).unwrap_err();
    assert_eq!(error.to_string(), format!("notes@r1 is required, but {reason}"));

    home.decide(&notes, State::Allowed);
    assert_eq!(home.admit(&production).unwrap().lock, production);
}

#[test]
fn a_repositorys_skills_are_those_of_this_workspace_and_not_of_the_locks() {
    let home = Home::new();
    let there = home.in_repository(&home.add("there", "", ""));
    let here = home.in_repository(&home.add("here", "", ""));
    let lock = home.resolve(&Request { repository: vec![there], ..Request::default() }).lock;
    assert_eq!(labels(&lock), ["there@r1"]);

    let admitted = admit_in(&home, &lock, &[here]);
    assert_eq!(labels(&admitted.lock), ["here@r1"]);
    let skill = &admitted.skills[0];
    assert_eq!(skill.locked.repository.as_deref(), Some(".agents/skills/here"));
    assert_eq!((skill.locked.layer, skill.activation), (Layer::Project, Activation::Auto));
    assert!(skill.served.files.is_empty());
}

#[test]
fn calling_an_unsigned_version_a_repositorys_does_not_get_it_served() {
    let home = Home::new();
    home.add("ledger", "", "");
    let lock = home.lock("skills: [ledger]");
    let lock = edited(&lock, "layer: project", "layer: project\n    repository: skills/ledger");
    home.edit_registry("DELETE FROM attestation");

    assert!(home.admit(&lock).unwrap().skills.is_empty());
}

#[test]
fn a_repositorys_skill_that_a_set_turned_off_stays_out_after_an_edit() {
    let home = Home::new();
    let original = home.in_repository(&home.add("local", "", ""));
    let request = Request {
        sets: vec![set("skills: [{use: local, activation: \"off\"}]")],
        repository: vec![original.clone()],
        ..Request::default()
    };
    let lock = home.resolve(&request).lock;

    for copy in [original, home.in_repository(&home.add("local", "", "Edited\n"))] {
        let admitted = admit_in(&home, &lock, &[copy]);
        assert!(admitted.skills.is_empty());
        assert_eq!(left_out(&admitted), ["local: set team turns it off"]);
    }
}

#[test]
fn a_repositorys_copy_of_a_revoked_version_is_left_out() {
    let home = Home::new();
    let local = home.add("local", "", "");
    home.decide(&local, State::Blocked);

    let admitted = admit_in(&home, &home.lock(""), &[home.in_repository(&local)]);
    assert!(admitted.skills.is_empty());
    assert_eq!(left_out(&admitted), ["local: it is blocked"]);
}

#[test]
fn a_repositorys_copy_of_an_armed_import_is_left_out_until_its_route_is_granted() {
    let home = Home::new();
    let armed = home.import("armed", &[("SKILL.md", &skill_file("armed", "", "!`date`\n"))]);
    let lock = home.lock("");

    let admitted = admit_in(&home, &lock, &[home.in_repository(&armed)]);
    assert!(admitted.skills.is_empty());
    assert_eq!(
        left_out(&admitted),
        ["armed: it is imported, and the repository's copy cannot be disarmed"]
    );

    home.grant(&armed, &[Route::Shell]);
    assert_eq!(labels(&admit_in(&home, &lock, &[home.in_repository(&armed)]).lock), ["armed@r1"]);
}

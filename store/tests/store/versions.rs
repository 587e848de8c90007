use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use lockmount_skill::{Digest, State};
use lockmount_store::add::{Intent, add};
use lockmount_store::{Error, Store, verify};

use crate::Scratch;

#[test]
fn the_digest_is_the_hash_of_the_documented_manifest() {
    let s = Scratch::new();
    let text = "---\nname: demo\ndescription: Demo.\n---\nBody\n";
    for (folder, mode) in [("one/demo", 0o755), ("two/other", 0o700)] {
        let file = File::open(s.write(&format!("{folder}/SKILL.md"), text)).unwrap();
        file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(mode.into()))
            .unwrap();
        let script = s.write(&format!("{folder}/scripts/run.sh"), "true\n");
        fs::set_permissions(script, Permissions::from_mode(mode)).unwrap();
    }
    let (skill, script) = (Digest::of(text.as_bytes()).hex(), Digest::of(b"true\n").hex());
    let manifest = format!(
        r#"{{"version":1,"files":[{{"path":"SKILL.md","size":43,"sha256":"{skill}","executable":false}},{{"path":"scripts/run.sh","size":5,"sha256":"{script}","executable":true}}]}}"#
    );
    let digest = s.add_one("one").digest;
    assert_eq!(digest, Digest::of(manifest.as_bytes()));
    assert_eq!(
        digest.to_string(),
        "sha256:a885bae60019e7cd9e88f388f7e58a622ddc613ccae4f639b91db10997f57b47"
    );
    assert_eq!(s.add_one("two").digest, digest);

    fs::set_permissions(s.root.join("one/demo/scripts/run.sh"), Permissions::from_mode(0o644))
        .unwrap();
    assert_ne!(s.add_one("one").digest, digest);
}

#[test]
fn adding_known_content_moves_the_head_back_and_decides_nothing() {
    let s = Scratch::new();
    let [first, second, again] = ["one", "two", "one"].map(|body| {
        s.skill("demo", body);
        s.add_one("demo")
    });
    assert_eq!((&*first.label, &*second.label, first.standing.state), ("r1", "r2", State::Allowed));
    assert_eq!(
        (again.digest, &again.label, &again.history.added),
        (first.digest, &first.label, &first.history.added)
    );
    assert_eq!(s.heads(), [again]);
    let decisions = s.store.decisions(Some(&first.digest)).unwrap();
    assert_eq!(Vec::from_iter(decisions.iter().map(|d| &*d.actor)), ["tester"]);
}

#[test]
fn known_content_keeps_its_state_in_any_folder() {
    let s = Scratch::new();
    s.skill("a/demo", "");
    s.skill("b/demo", "");
    s.add_one("a");
    s.registry("UPDATE version SET state = 'blocked'");
    assert_eq!([s.add_one("a").standing.state, s.add_one("b").standing.state], [State::Blocked; 2]);
}

#[test]
fn a_session_moves_no_head() {
    let s = Scratch::new();
    s.skill("demo", "one");
    let head = s.add_one("demo");
    s.skill("demo", "two");
    s.add_as(Intent::Session, "demo");
    assert_eq!(s.heads(), [head]);
}

#[test]
fn two_skills_with_one_name_are_both_stored_and_told_apart_by_origin() {
    let s = Scratch::new();
    s.skill("src/a/demo", "one");
    s.skill("src/b/demo", "two");
    s.add("src");
    let origins: Vec<_> = s.heads().iter().map(|head| head.origin.to_string()).collect();
    assert_eq!(origins, ["a", "b"].map(|folder| format!("{}/src/{folder}/demo", s.root.display())));
}

#[test]
fn the_origin_of_a_skill_in_git_is_its_remote_without_credentials() {
    let s = Scratch::new();
    s.skill("repo/skills/demo", "");
    for words in ["init -q", "remote add origin https://me:secret@git.example/acme/web.git"] {
        let mut git = Command::new("git");
        git.args(words.split(' ')).current_dir(s.root.join("repo")).env("HOME", &s.root);
        assert!(git.status().unwrap().success());
    }
    assert_eq!(s.add_one("repo").origin.as_str(), "git+https://git.example/acme/web#skills/demo");
}

#[test]
fn concurrent_first_adds_share_one_key_and_lose_nothing() {
    let s = Scratch::new();
    (0..8).for_each(|n| s.skill(&format!("own/s{n}"), ""));
    s.skill("shared", "");
    let (home, root) = (s.root.join("new-home"), &s.root);
    std::thread::scope(|scope| {
        for n in 0..8 {
            let (home, paths) = (&home, [root.join(format!("own/s{n}")), root.join("shared")]);
            scope.spawn(move || {
                let store = Store::open(home, Vec::new()).unwrap();
                add(&store, &paths, Intent::Vouch, "tester", &|_, _| ()).unwrap();
            });
        }
    });
    let audit = verify::whole_store(&Store::open(&home, Vec::new()).unwrap(), &|_, _| ()).unwrap();
    assert_eq!((audit.versions, audit.findings.len()), (9, 0));
}

#[test]
fn a_newer_store_is_refused() {
    let s = Scratch::new();
    s.registry("PRAGMA user_version = 99");
    let opened = Store::open(&s.root.join("home"), Vec::new());
    assert!(matches!(opened, Err(Error::NewerFormat { found: 99, .. })));
}

#[test]
fn a_change_that_keeps_size_and_time_is_still_seen() {
    let s = Scratch::new();
    s.skill("demo", "one");
    let folder = s.root.join("demo");
    let file = folder.join("SKILL.md");
    let digest = || {
        // Long enough for the folder to be remembered.
        std::thread::sleep(std::time::Duration::from_millis(60));
        let mut report = add(
            &s.store,
            std::slice::from_ref(&folder),
            lockmount_store::add::Intent::Session,
            "tester",
            &|_, _| (),
        )
        .unwrap();
        report.added.remove(0).version.digest
    };
    let first = digest();
    assert_eq!(digest(), first);
    let (text, time) =
        (std::fs::read_to_string(&file).unwrap(), file.metadata().unwrap().modified().unwrap());
    std::fs::write(&file, text.replace("one", "two")).unwrap();
    std::fs::File::open(&file).unwrap().set_modified(time).unwrap();
    assert_ne!(digest(), first);
}

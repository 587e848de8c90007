//! A registry in format 1, and what later formats add to it.

use lockmount_skill::SkillName;
use lockmount_store::Store;

use crate::Scratch;

const BACK_TO_FORMAT_1: &str = "
    DROP TABLE arrival;
    DROP INDEX rollout_step;
    ALTER TABLE decision DROP COLUMN rollout;
    DROP TABLE erased;
    DROP TABLE pushed_decision;
    DROP TABLE delegated;
    DROP TABLE followed;
    DROP TABLE fleet_revocation;
    DROP INDEX purge;
    ALTER TABLE decision DROP COLUMN host;
    ALTER TABLE decision DROP COLUMN key_id;
    ALTER TABLE decision DROP COLUMN about;
    ALTER TABLE remote DROP COLUMN tip;
    ALTER TABLE remote DROP COLUMN roster;
    ALTER TABLE remote DROP COLUMN policy;
    ALTER TABLE remote DROP COLUMN withheld;
    ALTER TABLE sighting DROP COLUMN published_head;
    ALTER TABLE source DROP COLUMN is_published;
    DROP TABLE own_folder;
    DROP TABLE disabled;
    DROP TABLE trusted_repository;
    DROP TABLE postponed_trust;
    DROP INDEX sighting_by_head;
    DROP INDEX sighting_by_digest;
    DROP INDEX trust_by_digest;
    ALTER TABLE trust DROP COLUMN trusted;
    ALTER TABLE sighting DROP COLUMN is_snapshot;
    ALTER TABLE sighting DROP COLUMN held_order;
    PRAGMA user_version = 1;";

#[test]
fn format_1_is_read_on_a_full_disk_and_migrated_otherwise() {
    let scratch = Scratch::new();
    scratch.skill("demo", "");
    let versions = [scratch.add_one("demo")];
    scratch.registry(BACK_TO_FORMAT_1);
    let home = scratch.root.join("home");
    drop(scratch.store);
    assert_eq!(Store::open_on_full_disk(&home).unwrap().versions().unwrap(), versions);

    let store = Store::open(&home, Vec::new()).unwrap();
    assert_eq!(store.versions().unwrap(), versions);
    let name = SkillName::for_folder("demo");
    assert!(store.disabled().insert(&name, &Default::default(), "first").unwrap());
    assert!(!store.disabled().insert(&name, &Default::default(), "second").unwrap());
    assert_eq!(store.disabled().list().unwrap()[0].actor, "first");
    assert!(store.disabled().remove(&name).unwrap());
    assert!(store.disabled().list().unwrap().is_empty());
}

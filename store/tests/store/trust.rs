use std::fs;
use std::os::unix::fs::PermissionsExt;

use lockmount_skill::Digest;
use lockmount_store::checkout::checkout;
use lockmount_store::{BlobReader, Error, Store, verify};

use crate::Scratch;

#[test]
fn the_key_is_private() {
    let s = Scratch::new();
    assert_eq!(s.store.public_key().unwrap(), s.store.public_key().unwrap());
    let mode = fs::metadata(s.root.join("home/keys/signing.key")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
}

#[test]
fn another_homes_key_counts_only_when_it_is_given() {
    let s = Scratch::new();
    s.skill("demo", "");
    let (version, key) = (s.add_one("demo"), s.store.public_key().unwrap());
    fs::remove_dir_all(s.root.join("home/keys")).unwrap();
    let verdict = s.store.trusted_version(&version);
    assert!(matches!(verdict, Err(Error::UnknownKey { key_id, .. }) if key_id == key.id()));
    let trusting = Store::open(&s.root.join("home"), vec![key.clone()]).unwrap();
    assert_eq!(trusting.trusted_version(&version).unwrap().key, key);
}

#[test]
fn a_signature_does_not_carry_over_to_another_version() {
    let s = Scratch::new();
    s.skill("one", "");
    s.skill("two", "");
    let (one, two) = (s.add_one("one"), s.add_one("two"));
    let of_one = format!("SELECT envelope FROM attestation WHERE digest = '{}'", one.digest);
    s.registry(&format!("UPDATE attestation SET envelope = ({of_one})"));
    assert!(matches!(s.store.trusted_version(&two), Err(Error::BadSignature(_))));
    s.registry("DELETE FROM attestation");
    assert!(matches!(s.store.trusted_version(&one), Err(Error::Unsigned(_))));
}

#[test]
fn verify_names_a_damaged_file_and_add_mends_it() {
    let s = Scratch::new();
    s.skill("demo", "");
    s.write("demo/data", "good");
    s.add_one("demo");
    s.damage(b"good", b"evil");
    let findings = verify::whole_store(&s.store, &|_, _| ()).unwrap().findings;
    assert_eq!(Vec::from_iter(findings.iter().map(|f| f.path.as_deref())), [Some("data")]);
    s.add_one("demo");
    assert!(verify::whole_store(&s.store, &|_, _| ()).unwrap().findings.is_empty());
}

#[test]
fn a_large_blob_that_is_damaged_while_open_gives_no_bad_byte() {
    let s = Scratch::new();
    let good = Vec::from_iter((0..600_000_u32).map(|n| (n % 251) as u8));
    s.skill("demo", "");
    s.write("demo/data", &good);
    s.add_one("demo");
    let mut reader = BlobReader::new(s.store.blobs().clone());
    let mut blob = reader.open(Digest::of(&good), good.len() as u64).unwrap();
    assert_eq!(blob.read_at(100_000, 900_000).unwrap(), good[100_000..]);

    let mut evil = good.clone();
    evil[300_000] ^= 1;
    s.damage(&good, &evil);
    assert!(matches!(blob.read_at(299_999, 2), Err(Error::DamagedBlob(_))));
}

#[test]
fn a_checkout_verifies_until_it_is_changed() {
    let s = Scratch::new();
    s.skill("demo", "");
    s.write("demo/a", "a");
    s.write("demo/b", "b");
    let version = s.add_one("demo");
    let (trusted, out) = (s.store.trusted_version(&version).unwrap(), s.root.join("out"));
    checkout(&s.store, &trusted, &out).unwrap();
    assert!(verify::checkout(&s.store, &out).unwrap().findings.is_empty());
    assert!(matches!(checkout(&s.store, &trusted, &out), Err(Error::NotEmpty(_))));
    assert_eq!(s.add_one("out").digest, version.digest);

    s.write("out/a", "A");
    s.write("out/added", "");
    fs::remove_file(out.join("b")).unwrap();
    let findings = verify::checkout(&s.store, &out).unwrap().findings;
    assert_eq!(Vec::from_iter(findings.iter().flat_map(|f| &f.path)), ["a", "added", "b"]);
}

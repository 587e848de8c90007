use crate::assert_has;
use crate::support::Scratch;

#[test]
fn a_saved_lock_serves_its_versions_after_the_source_has_changed() {
    let s = Scratch::with(&["beta", "alpha"]);
    let out = s.sh("lockmount lock --skills skills -o lock.yaml
         lockmount lock --skills skills/beta --skills skills --home other | cmp - lock.yaml
         echo changed > skills/alpha/references/guide.md; lockmount add skills >&2
         lockmount run --lock lock.yaml -- sh -ec '
             cmp $LOCKMOUNT_LOCK lock.yaml; cat $LOCKMOUNT_SKILLS/alpha/references/guide.md'");
    assert_eq!(out.ok(), "guide to alpha\n");
    let digest = format!("sha256:{}", &s.sh("sha256sum lock.yaml").ok()[..64]);
    assert_eq!(s.rows("SELECT lock_digest FROM sessions"), [digest]);
}

#[test]
fn a_clash_names_both_skills() {
    let s = Scratch::with(&["alpha"]);
    let ran = s.sh("cp -r skills more; echo >> more/alpha/SKILL.md
                    lockmount lock --skills skills --skills more");
    assert_eq!(ran.code, Some(1));
    assert_has!(ran.err, "would both be called `alpha`", "(skills/alpha)", "(more/alpha)");
}

#[test]
fn a_malformed_skill_is_left_out_with_a_warning() {
    let s = Scratch::with(&["alpha"]);
    s.write("skills/bad/SKILL.md", "no frontmatter");
    let ran = s.inside("ls $S");
    assert_has!(ran.err, "warning: skills/bad/SKILL.md:1:", "left out");
    assert_eq!(ran.ok(), "alpha\n");
}

#[test]
fn a_version_that_cannot_be_trusted_refuses_the_start() {
    let s = Scratch::with(&["alpha"]);
    s.sh("lockmount lock --skills skills -o lock.yaml; lockmount key > old.pub").ok();
    let refuses = |options: &str, cause: &str| {
        let ran = s.sh(&format!("lockmount run --lock lock.yaml {options} -- echo started"));
        assert_eq!((ran.code, &*ran.out), (Some(125), ""));
        assert_has!(ran.err, "`alpha`", cause);
    };
    refuses("--home other", "is missing");
    s.sh("rm -r home/keys").ok();
    refuses("", "unknown key");

    s.sh("{ printf 'trusted_keys:\\n  - |\\n'; sed 's/^/    /' old.pub; } > home/config.yaml
          lockmount run --lock lock.yaml -- true")
        .ok();
    let registry = rusqlite::Connection::open(s.root.join("home/store/registry.db")).unwrap();
    registry.execute("DELETE FROM attestation", []).unwrap();
    refuses("", "is unsigned");
}

#[test]
fn with_no_options_a_session_gets_the_configured_folders_else_the_users_own() {
    let s = Scratch::with(&["alpha", "beta"]);
    let listed = || s.sh("lockmount run -- ls user/.agents/skills").ok();
    assert_eq!(listed(), "");
    s.sh("cp -r skills/alpha user/.agents/skills").ok();
    assert_eq!(listed(), "alpha\n");
    s.write("home/config.yaml", "skills: [../skills/beta]\n");
    assert_eq!(listed(), "beta\n");
}

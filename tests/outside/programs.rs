use crate::assert_has;
use crate::support::Scratch;
use crate::support::kernel;

#[test]
fn cosign_verifies_a_checkout_offline_and_refuses_a_wrong_key_or_manifest() {
    let s = Scratch::with(&["alpha"]);
    let told = s.sh("lockmount add skills; lockmount checkout alpha out").err;
    let cosign = &told[told.find("cosign").unwrap()..];
    let verify = |change: &str| {
        let script =
            format!("rm -rf try; cp -r out try; cd try/.lockmount; {change}; cd ..; {cosign}");
        s.sh_under(&["unshare", "-Urn"], &script)
    };
    assert_has!(verify("true").err, "Verified OK");
    for change in
        ["lockmount key --home ../../other > key.pub", "sed -i s/true/false/ manifest.json"]
    {
        let ran = verify(change);
        assert!(ran.code == Some(1) && ran.err.contains("error during command"), "{ran:?}");
    }
}

#[test]
fn ripgrep_finds_the_same_and_loads_nothing() {
    let s = Scratch::with(&["alpha", "beta"]);
    s.inside(
        "found() { (cd $1; rg -n 'thing|guide' . | sort); }
              found skills > expected; test -s expected; found $S | cmp - expected",
    )
    .ok();
    assert!(s.events().is_empty());
}

#[test]
fn python_maps_imports_and_zips() {
    let s = Scratch::with(&["alpha"]);
    s.write("skills/alpha/scripts/helper.py", "CODE = 6\n");
    s.write("skills/alpha/large.bin", vec![7; 9 << 20]);
    s.write(
        "skills/alpha/scripts/main.py",
        "import errno, helper, mmap, pathlib, shutil
skill = pathlib.Path(__file__).parent.parent
for name in ('SKILL.md', 'large.bin'):
    for flags in (mmap.MAP_SHARED, mmap.MAP_PRIVATE):
        with open(skill / name, 'rb') as file:
            try:
                mapped = mmap.mmap(file.fileno(), 0, flags, mmap.PROT_READ)
            except OSError as error:
                print(name, 'shared' if flags == mmap.MAP_SHARED else 'private', errno.errorcode[error.errno])
                continue
        assert mapped[:] == pathlib.Path('skills/alpha', name).read_bytes()
shutil.make_archive('alpha', 'zip', skill)
raise SystemExit(helper.CODE)
",
    );
    let ran = s.inside("python3 -u $S/alpha/scripts/main.py");
    assert_eq!(ran.code, Some(6), "{}", ran.err);
    let refused = if kernel::shares_mappings() { "" } else { "SKILL.md shared ENODEV\n" };
    assert_eq!(ran.out, refused, "the mappings that were refused");
    assert_eq!(s.events(), [kernel::script_run("alpha scripts/main.py", 6)]);
}

#[test]
fn interpreters_run_scripts_and_checkers_only_read_them() {
    let s = Scratch::with(&["alpha"]);
    s.write("skills/alpha/x.py", "#!/usr/bin/env python3\nraise SystemExit(5)\n");
    s.write("skills/alpha/x.mjs", "process.exit(5)\n");
    s.write("skills/alpha/x.js", "process.exit(5)\n");
    s.write("skills/alpha/x.pl", "exit 5;\n");
    for (command, event) in [
        ("./x.py", kernel::script_run("alpha x.py", 5)),
        ("python3 x.py", kernel::script_run("alpha x.py", 5)),
        ("node x.mjs", kernel::script_run("alpha x.mjs", 5)),
        ("node x", kernel::script_run("alpha x.js", 5)),
        ("perl -w x.pl", kernel::script_run("alpha x.pl", 5)),
        ("PYTHONPYCACHEPREFIX=$TMPDIR python3 -m py_compile x.py", "file_read alpha x.py".into()),
        ("node --check x.mjs", "file_read alpha x.mjs".into()),
        ("perl -c x.pl", "file_read alpha x.pl".into()),
    ] {
        s.inside(&format!("cd $S/alpha; {command}"));
        assert_eq!(s.events(), [event], "{command}");
    }
}

#[test]
fn a_sandbox_inside_the_session_sees_the_mount_and_is_seen() {
    let s = Scratch::with(&["alpha"]);
    let sandbox = "bwrap --ro-bind / / --unshare-user --unshare-pid";
    let ran = s.inside(&format!("{sandbox} $S/alpha/scripts/run.sh 4"));
    assert_eq!(ran.code, Some(4), "{}", ran.err);
    assert_eq!(s.events(), [kernel::script_run("alpha scripts/run.sh", 4)]);
}

#[test]
fn a_plain_user_mounts_through_fusermount3() {
    let s = Scratch::with(&["alpha"]);
    let ran = s.as_plain_user(
        "lockmount mount --background --skills skills at >&2; cat at/alpha/references/guide.md
         lockmount unmount at; ls at; lockmount events >&2",
    );
    assert_has!(ran.err, "skill_file_read");
    assert_eq!(ran.ok(), "guide to alpha\n");
}

#[test]
fn sqlite3_reads_the_views_of_a_running_session() {
    let s = Scratch::with(&["alpha"]);
    let ran = s.sh("mkfifo go; lockmount run --skills skills -- cat go &
         query() { sqlite3 -readonly home/access.db 'SELECT skill, ended FROM offers JOIN sessions'; }
         has_rows() { query | grep .; }; wait_until has_rows; : > go; wait_for $!");
    assert_eq!(ran.ok(), "alpha|\n");
}

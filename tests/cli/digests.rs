//! One skill has one digest, whichever way it comes in, and that digest is of its real files.

use crate::assert_has;
use crate::support::Scratch;

const REMOTE: &str = "https://git.example/acme/up";

/// The digests in a new home, once `command` has run there.
fn digests(s: &Scratch, command: &str) -> String {
    s.sh(&format!("rm -rf home; ({command}) >&2; lockmount list --json | grep '\"digest\"'")).ok()
}

#[test]
fn objects_and_checkouts_give_one_digest_under_any_attributes() {
    for (attributes, place) in [
        ("*.ps1 text eol=crlf", "up"),
        ("* text=auto", "up"),
        ("* text=auto eol=crlf\n*.bin binary", "up/skills"),
        ("*.ps1 eol=lf\n*.txt ident", "up/skills/a"),
        ("*.ps1 text eol=crlf working-tree-encoding=UTF-16LE", "up"),
    ] {
        let s = Scratch::empty();
        s.skill("up/skills/a", "", "Run it.");
        let script = "echo one\r\necho two\r\n";
        match attributes.contains("UTF-16") {
            true => s.write(
                "up/skills/a/x.ps1",
                Vec::from_iter(script.bytes().flat_map(|byte| [byte, 0])),
            ),
            false => s.write("up/skills/a/x.ps1", script),
        }
        s.write("up/skills/a/notes.txt", "$Id$\nplain\n");
        s.write("up/skills/a/data.bin", "\0one\r\ntwo\n");
        s.write(&format!("{place}/.gitattributes"), attributes);
        s.publish();
        s.sh("git clone -q up checkout; git -c core.autocrlf=false clone -q up other").ok();

        let synced = digests(&s, &format!("lockmount source add {REMOTE}; lockmount source sync"));
        for command in
            ["add checkout", "add up", "import acme/up || :", "import ./checkout/skills/a || :"]
        {
            assert_eq!(
                digests(&s, &format!("lockmount {command}")),
                synced,
                "{attributes}: {command}"
            );
        }
    }
}

#[test]
fn a_script_is_served_with_the_line_ends_that_its_attributes_ask_for() {
    let s = Scratch::empty();
    s.skill("up/a", "", "Run it.");
    s.write("up/a/x.bat", "echo one\n");
    s.write("up/.gitattributes", "*.bat text eol=crlf");
    s.publish();
    s.sh(&format!("lockmount source add --allow {REMOTE}; lockmount source sync")).ok();
    assert_eq!(s.sh("lockmount checkout a out >&2; cat out/x.bat").ok(), "echo one\r\n");
}

#[test]
fn a_pointer_that_cannot_be_fetched_refuses_its_skill_and_names_the_file() {
    let s = Scratch::empty();
    s.skill("up/a", "", "Use the logo.");
    s.skill("up/b", "", "Plain.");
    let pointer =
        format!("version https://git-lfs.github.com/spec/v1\noid sha256:{:064}\nsize 9\n", 7);
    s.write("up/a/assets/logo.png", pointer);
    s.publish();
    for command in ["add up", "import ./up", "source add $PWD/up; lockmount source sync"] {
        let ran = s.sh(&format!("rm -rf home; lockmount {command}"));
        assert_has!(ran.err, "assets/logo.png", "Git LFS");
        assert_eq!(ran.code, Some(1), "{command}");
        assert!(s.states().iter().all(|version| version.starts_with("b ")), "{command}");
    }
}

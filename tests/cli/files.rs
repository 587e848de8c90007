//! The mount is ordinary files.

use lockmount_skill::Digest;

use crate::assert_has;
use crate::support::Scratch;
use crate::support::kernel;

fn noise(bytes: u32) -> Vec<u8> {
    (0..bytes).map(|n| (n.wrapping_mul(2_654_435_761) >> 24) as u8).collect()
}

#[test]
fn common_tools_see_what_they_see_in_the_source() {
    let s = Scratch::with(&["alpha", "beta"]);
    s.write("skills/alpha/assets/large.bin", noise(9 << 20));
    s.write("skills/alpha/assets/medium.bin", noise(300_001));
    s.write("skills/alpha/empty", "");
    s.write("skills/alpha/é \"odd\"\nname", "x");
    (0..500).for_each(|n| s.write(&format!("skills/beta/many/a-rather-long-name-{n}"), ""));
    s.inside(
        "umask 022; find skills -type d -exec chmod 755 {} +
         facts() { (cd $1; find . -type f -printf '%p %m %s %n\\n' -o -printf '%p %m\\n' | sort); }
         mkdir untarred; tar -C $S -c . | tar -C untarred -x; cp -a $S copied
         for copy in $S copied untarred; do
             diff -r skills $copy; test \"$(facts skills)\" = \"$(facts $copy)\"
         done
         test $(stat -c %h $S/alpha) = 5
         test $(du -k $S/alpha/assets/large.bin | cut -f1) = 9216
         test $(stat -f -c %b $S) -gt 0
         find $S -printf '%i\\n' > inodes; sort -o inodes inodes; prints '' uniq -d inodes
         prints '' find $S -newermt now -o ! -newermt 1990-01-01",
    )
    .ok();
}

#[test]
fn a_binary_in_a_skill_runs() {
    let s = Scratch::with(&["alpha"]);
    s.sh("cp /bin/sh skills/alpha/sh").ok();
    assert_eq!(s.inside("$S/alpha/sh -c 'exit 9'").code, Some(9));
    assert_eq!(s.events(), [kernel::script_run("alpha sh", 9)]);
}

#[test]
fn every_write_is_erofs() {
    let s = Scratch::with(&["alpha"]);
    let writes = [
        "tee $F",
        "tee -a $F",
        "touch $F",
        "touch $S/alpha/new",
        "truncate -s 0 $F",
        "chmod 777 $F",
        "rm -f $F",
        "mv $F $F.old",
        "mkdir $S/new",
        "rmdir $S/alpha/scripts",
        "ln $F $F.2",
        "ln -s x $F.3",
        "mkfifo $F.4",
    ];
    let script = writes.map(|write| format!("{write} 2>&1 || true")).join("\n");
    let out = s.inside(&format!("F=$S/alpha/SKILL.md\n{script}")).ok();
    assert_eq!(out.matches("Read-only file system").count(), writes.len(), "{out}");
    assert_eq!(s.events(), crate::NOTHING);
}

#[test]
fn a_blob_that_is_damaged_in_mid_session_is_eio_and_a_message() {
    for content in [b"small".to_vec(), noise(400_000), noise(9 << 20)] {
        let s = Scratch::with(&["alpha"]);
        s.write("skills/alpha/data", &content);
        let hex = Digest::of(&content).hex();
        s.script(
            "agent",
            "cd $LOCKMOUNT_SKILLS/alpha; cmp data $OLDPWD/skills/alpha/data
             echo > $OLDPWD/paused; read _ < $OLDPWD/resumed
             fails_with 1 cat data; cat references/guide.md",
        );
        let ran = s.sh(&format!(
            "mkfifo paused resumed; blob=home/store/blobs/{}/{}
             lockmount run --skills skills -- ./agent & read _ < paused
             chmod u+w $blob; printf X | dd of=$blob seek=3 bs=1 conv=notrunc; echo > resumed
             wait $!",
            &hex[..2],
            &hex[2..],
        ));
        assert_has!(ran.err, "data: Input/output error", "error: alpha/data cannot be served");
        assert_eq!(ran.ok(), "guide to alpha\n");
        assert_eq!(s.sh("lockmount verify").code, Some(1));
    }
}

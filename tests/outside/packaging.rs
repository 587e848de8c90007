//! lockmount as people install it.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::assert_has;
use crate::support::process::Process;
use crate::support::{ROOT, Scratch, tools};

const TOUR: &str = "run --skills examples/skills -- examples/tour.sh";

#[test]
fn the_package_installs_runs_and_goes_without_a_trace() {
    let s = Scratch::empty();
    // Under overlays, so that this machine's own files stay as they are.
    let ran = s.as_root(&format!(
        "package=$(LOCKMOUNT_BINARY=$(command -v lockmount) '{ROOT}/packaging/build-deb' .); cp -r '{ROOT}/examples' .
         mkdir layers; mount -t tmpfs none layers; export PATH=/usr/bin:/usr/sbin:/bin:/sbin
         for folder in /usr /etc /var; do
             mkdir -p layers$folder/upper layers$folder/work
             mount -t overlay -o lowerdir=$folder,upperdir=layers$folder/upper,workdir=layers$folder/work none $folder
         done
         mount -t tmpfs none /run; rm -f /etc/dpkg/dpkg.cfg.d/*; mkdir -p /etc/apparmor.d/abi; touch /etc/apparmor.d/abi/4.0
         dpkg --install $package; command -v lockmount; lockmount {TOUR}
         man lockmount-pull | grep -e --watch; ls /usr/share/bash-completion/completions/lockmount
         systemd-analyze verify lockmount@team.service /usr/lib/systemd/system/lockmount-* > said 2>&1; fails_with 1 grep lockmount said
         '{tools}/apparmor/apparmor_parser' --skip-kernel-load --skip-cache --names /etc/apparmor.d/lockmount | sed 's/^/profile /'
         '{tools}/apparmor/apparmor_parser' --skip-kernel-load --skip-cache /etc/apparmor.d/lockmount

         lockmount add examples/skills; mkdir home/sets; echo 'skills: [sql-review]' > home/sets/team.yaml
         eval \"$(sed -n 's/%i/team/g; s/^ExecStart=//p' /usr/lib/systemd/system/lockmount@.service) --background\"
         ls -d /run/lockmount/team/*; lockmount unmount /run/lockmount/team
         dpkg --purge lockmount; test ! -e /usr/bin/lockmount -a ! -L /etc/apparmor.d/lockmount",
tools = tools()));
    assert_has!(ran.err, "loaded   release-notes");
    assert_has!(
        ran.ok(),
        "/usr/bin/lockmount\n",
        "profile lockmount\n",
        "/run/lockmount/team/sql-review"
    );
}

#[test]
fn cargo_installs_it_from_a_git_url() {
    let s = Scratch::empty();
    s.sh(&format!("mkdir repo; (cd '{ROOT}'; git -c safe.directory='*' ls-files -zco --exclude-standard | tar -c --null -T - --ignore-failed-read) | tar -xC repo; cp -r repo/examples .; cd repo; git init -q; {}", crate::support::origins::COMMIT)).ok();
    let cargo_home = std::env::var_os("CARGO_HOME")
        .map_or_else(|| std::env::home_dir().unwrap().join(".cargo"), Into::into);
    let built = Path::new(env!("CARGO_BIN_EXE_lockmount")).parent().unwrap();
    // Overlays lend it the crates that are fetched and built already, and keep what it writes.
    let script = r#"mkdir -p layers target/debug; mount -t tmpfs none layers
        lend() {
            mkdir layers/$1 layers/$1.work
            mount -t overlay -o "lowerdir=$2,upperdir=layers/$1,workdir=layers/$1.work" none "$3"
        }
        lend home "$2" "$2"; lend built "$3" target/debug; rm target/debug/lockmount
        "$1" install --debug --locked --root installed --target-dir target --git "file://$PWD/repo" lockmount"#;
    let user = if nix::unistd::geteuid().is_root() { "-m" } else { "-Urm" };
    let mut cargo = Command::new("unshare");
    cargo.args([user, "sh", "-ec", script, "sh", env!("CARGO")]).args([&cargo_home, built]);
    cargo.current_dir(&s.root).stdin(Stdio::null());
    let output = Process::spawn_for(Duration::from_secs(30 * 60), &mut cargo).finish();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_has!(
        s.sh(&format!("rm -r repo target; installed/bin/lockmount {TOUR}")).err,
        "loaded   release-notes"
    );
}

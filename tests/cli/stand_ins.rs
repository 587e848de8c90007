//! The harnesses that are known only from their documentation, each against a stand-in that scans
//! as that says.

use crate::support::Scratch;

/// Lists every skill under `$FOLDERS`, `$DEPTH` deep, keeps `$KEEPS` of each, and loads `$1`.
const STAND_IN: &str = r#"#!/bin/bash
shopt -s nullglob
slurp() { IFS= read -rd '' text < "$1"; }
take() { for file in "$1"/*; do if [[ -d $file ]]; then take "$file"; else slurp "$file"; fi; done; }
scan() {
    for entry in "$1"/*; do
        if [[ $entry == */SKILL.md ]]; then
            echo "${1##*/}"
            found[${1##*/}]=$1
            if [[ $KEEPS == package ]]; then take "$1"; else slurp "$entry"; fi
        elif [[ -d $entry && $2 -gt 0 ]]; then
            scan "$entry" $(($2 - 1))
        fi
    done
}
declare -A found
cd ~
for folder in $FOLDERS; do scan "$folder" "$DEPTH"; done
if [[ $KEEPS == metadata ]]; then slurp "${found[$1]}/SKILL.md"; : "${found[$1]}"/*; fi
"#;

#[test]
fn each_sees_the_lock_once_and_claims_only_the_loads_that_show() {
    for (command, options, folders, depth, keeps) in [
        ("goose", "", ".agents .config/goose .claude .config/agents", 8, "text"),
        ("cursor-agent", "", ".cursor .agents .claude .codex", 8, "text"),
        ("amp", "", ".config/agents .agents .config/amp .claude", 8, "text"),
        ("holaryn", "", ".agents .holaryn", 1, "package"),
        ("glrs", "", ".config/agents .config/glrs", 4, "text"),
        ("cetas", "", "cetas/.agents", 1, "metadata"),
        ("oz0", "--at user/plugin/skills", "plugin", 1, "package"),
    ] {
        let s = Scratch::with(&["a", "b"]);
        s.write("skills/a/examples/SKILL.md", "not a skill");
        s.write(command, STAND_IN);
        let folders = Vec::from_iter(folders.split(' ').map(|folder| format!("{folder}/skills")));
        folders.iter().for_each(|folder| s.write(&format!("user/{folder}/own/SKILL.md"), ""));
        let listed = s.sh(&format!(
            "FOLDERS='{}' DEPTH={depth} KEEPS={keeps} CETAS_HOME=$HOME/cetas \
             lockmount run --skills skills {options} -- ./{command} b",
            folders.join(" ")
        ));
        assert_eq!(listed.ok(), "a\nb\n", "{command}");
        let is_seen = keeps == "metadata";
        assert_eq!(s.events(), Vec::from_iter(is_seen.then_some("loaded b")), "{command}");
        assert_eq!(s.observation(), if is_seen { "off observed" } else { "off unobserved" });
    }
}

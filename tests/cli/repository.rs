//! A repository's own skills.

use crate::assert_has;
use crate::support::Scratch;

/// `repo` has the skills `x` and `y`, and its branch `other` changes one and drops the other.
fn repository() -> Scratch {
    let s = Scratch::with(&["a", "x", "y"]);
    s.write(
        "user/.gitconfig",
        "[user]\nname = t\nemail = t@example.invalid\n[init]\ndefaultBranch = main\n",
    );
    s.sh("git init -q repo; cd repo; mkdir -p .agents/skills; mv ../skills/[xy] .agents/skills
          echo 1 > code; git add -A; git commit -qm first
          git switch -qc other; git rm -qr .agents/skills/y; head -c 99999 /dev/zero >> .agents/skills/x/references/guide.md
          mkdir .agents/skills/z; ln -s ../x/SKILL.md .agents/skills/z/link; chmod -x .agents/skills/x/scripts/run.sh
          git add -A; git commit -qm second; git switch -q main")
        .ok();
    s
}

const RUN: &str = "cd repo; lockmount run --skills ../skills --";
const FIND: &str = "find .agents -name SKILL.md";

#[test]
fn an_untrusted_repositorys_skills_are_hidden_with_one_line() {
    let s = repository();
    let ran = s.sh(&format!("{RUN} sh -c '{FIND}; ! cat .agents/skills/x/SKILL.md && ! mkdir .agents/skills/new && git status --short'; git status --short --ignored"));
    assert_has!(
        ran.err,
        "hiding 2 untrusted skills of this repository, in .agents/skills; `lockmount trust`"
    );
    assert_eq!(ran.ok(), "");
}

#[test]
fn git_makes_the_same_history_with_and_without_the_cover() {
    let work = "export GIT_AUTHOR_DATE='2020-01-01 00:00 +0' GIT_COMMITTER_DATE='2020-01-01 00:00 +0'
        git status --short; git diff-files --name-only; echo 2 >> code; git add -A; git commit -qm third
        echo 3 >> code; git stash -qu; git status --short; git switch -q other; git status --short
        echo 4 > more; git add -A; git commit -qm fourth; git rebase -q main; git switch -q main; git stash pop -q
        git commit -qam fifth; git pull -q --no-rebase --no-edit . other; git status --short
        git reset -q --hard main~1; git merge -q --no-edit other; git diff --stat; git log --all --format='%s %T'";
    let plain = repository();
    plain.write("work.sh", work);
    let after = "; git status --short; find .agents -printf '%p %m %l\\n' | sort";
    let prepare = "cd repo; echo mine > .agents/skills/untracked; git update-index -q --refresh";
    let expected = plain.sh(&format!("{prepare}; sh -e ../work.sh {after}")).ok();
    for as_user in [false, true] {
        let s = repository();
        s.write("work.sh", work);
        let script = format!("{prepare}; lockmount run -- sh -e ../work.sh {after}");
        assert_eq!(if as_user { s.as_plain_user(&script) } else { s.sh(&script) }.ok(), expected);
    }
}

#[test]
fn trust_binds_to_digests_and_trusted_skills_stay_editable() {
    let s = repository();
    assert_has!(
        s.sh("lockmount trust --dry-run repo; cd repo; lockmount lock").ok(),
        ".agents/skills/x",
        "About y.",
        "skills: []"
    );
    s.sh("lockmount trust repo/.agents").ok();
    assert_has!(
        s.sh("cd repo; lockmount lock").ok(),
        "layer: project\n    repository: \".agents/skills/x\""
    );
    s.sh(&format!(
        "{RUN} sh -c 'echo edited >> .agents/skills/x/SKILL.md; test ! -e $LOCKMOUNT_SKILLS/x'"
    ))
    .ok();
    assert_eq!(s.rows("SELECT skill, loads_observed FROM offers"), ["a 1", "x 0", "y 0"]);

    let ran = s.sh(&format!(
        "{RUN} sh -c '{FIND}; sed -i s/thing/job/ .agents/skills/y/SKILL.md'; git status --short"
    ));
    assert_has!(ran.err, "hiding 1 new or changed skill");
    assert_eq!(
        ran.ok(),
        ".agents/skills/y/SKILL.md\n M .agents/skills/x/SKILL.md\n M .agents/skills/y/SKILL.md\n"
    );
    assert_eq!(
        s.sh(&format!("lockmount trust repo >&2; lockmount trust --remove repo; {RUN} {FIND}"))
            .ok(),
        ""
    );
}

#[test]
fn what_no_digest_covers_is_hidden_in_a_trusted_repository() {
    let s = repository();
    s.sh("lockmount trust repo").ok();
    s.write("repo/.agents/skills/lone.md", "---\nname: lone\n---\n");
    s.write("repo/.agents/skills/README.md", "About these.\n");
    s.write("repo/.agents/skills/broken/SKILL.md", "no frontmatter");
    s.write("repo/.agents/skills/x/node_modules/stray/SKILL.md", "");
    assert_eq!(
        s.sh("cd repo; lockmount run --harness codex -- ls .agents/skills").ok(),
        "README.md\ny\n"
    );
}

#[test]
fn the_settings_trust_by_path_or_remote_but_never_a_yanked_version() {
    for entry in ["ROOT", "\"git@git.example:acme/*\""] {
        let s = repository();
        s.write(
            "home/config.yaml",
            format!(
                "trusted_repositories: [{}]\n",
                entry.replace("ROOT", s.root.to_str().unwrap())
            ),
        );
        s.sh("git -C repo remote add origin ssh://git@git.example/acme/web.git").ok();
        assert_eq!(s.sh(&format!("{RUN} ls .agents/skills")).ok(), "x\ny\n");
        s.sh("cp -r repo/.agents/skills/x .; lockmount add x; lockmount yank x").ok();
        assert_eq!(s.sh(&format!("{RUN} ls .agents/skills")).ok(), "y\n");
    }
}

#[test]
fn a_trusted_skill_that_shares_a_name_with_the_locks_refuses_the_start() {
    let s = repository();
    s.sh("cp -r repo/.agents/skills/x skills; lockmount trust repo").ok();
    assert_eq!(s.sh(&format!("{RUN} ls .agents/skills")).ok(), "y\n");
    let ran = s.sh(&format!("echo >> skills/x/SKILL.md; {RUN} true"));
    assert_eq!(ran.code, Some(125));
    assert_has!(ran.err, "both be called `x`");
}

#[test]
fn folders_above_and_below_and_behind_links_are_hidden() {
    let s = repository();
    s.sh("cd repo; mkdir -p .claude web/deep/.claude; ln -s ../.agents/skills .claude/skills; cp -r .agents/skills web/deep/.claude").ok();
    let listed =
        s.sh("cd repo/web; lockmount run --harness claude-code -- find -L .. -name SKILL.md");
    assert_eq!(listed.ok(), "");
    let ran = s.sh(
        "cd repo; ln -sfn ../../skills .claude/skills; lockmount run --harness claude-code -- true",
    );
    assert_has!(ran.err, "cannot be hidden");
}

#[test]
fn a_folder_that_appears_in_mid_session_is_reported() {
    let ran =
        repository().sh("cd repo; lockmount run --harness codex -- mkdir -p .codex/skills/new");
    assert_has!(ran.err, ".codex/skills appeared during the session");
    let ran = repository().sh("cd repo; lockmount trust; lockmount run -- cp -r ../skills/a .agents/skills; lockmount block x");
    assert_has!(ran.err, ".agents/skills/a appeared during the session");
    ran.ok();
}

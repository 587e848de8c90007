//! `outcome --from-git`, on histories that real git has made.

use serde_json::json;

use crate::assert_has;
use crate::support::Scratch;

/// Lists each session of `home` with its outcomes, but for the hours, which depend on the clock.
fn outcomes(scratch: &Scratch, home: &str) -> Vec<String> {
    let query = "SELECT session || ': ' || group_concat(key || '=' || CAST(value AS INT), ' ' ORDER BY key) AS line
                 FROM outcomes WHERE key != 'hours_to_merge' GROUP BY session";
    let rows = scratch.json(&format!("lockmount --home {home} sql --json \"{query}\""));
    rows.as_array().unwrap().iter().map(|row| row["line"].as_str().unwrap().into()).collect()
}

/// Sessions of 40 days ago, each on a branch of its name, and what people did with those.
const HISTORY: &str = "
    work() { session $1 \"git checkout -qb $1 origin/main; $2; git push -q origin $1\"; }
    ago 40
    work forward 'change forward One'
    for name in merge rebase pick revert silent fixed rewritten late renamed abandoned; do work $name \"change $name One\"; done
    work squash 'change base One; sed -i /One,.line.2/d base; change base Two; printf \"\\0\" > binary; git add .; change \"é q\" Three'
    work generated 'seq 500 > made; seq 20 > one; seq 20 > two; git add .; git commit -qm One'
    cd ../other; git fetch -q; ago 39
    git merge -q --ff-only origin/forward; git merge -q --no-ff --no-edit origin/merge
    sed -i '1i Meanwhile' base; git commit -qam Meanwhile
    git checkout -q squash; change base Review; git checkout -q main; git merge -q --squash squash; git commit -qm Squashed
    git checkout -q rebase; git rebase -q main; git checkout -q main; git merge -q rebase
    for name in pick revert silent fixed rewritten late renamed; do git cherry-pick origin/$name; git tag picked-$name; done
    git merge -q --squash origin/generated; seq 501 999 > made; git commit -qam 'Make it anew'
    ago 35
    git revert --no-edit picked-revert; git rm -q silent; git commit -qm 'Back out'
    change fixed 'Fix a crash'; change fixed 'hotfix: another'; change fixed 'Add a prefix'; change elsewhere 'Fix another file'
    echo Anew > rewritten; git commit -qam Rewrite; git mv renamed moved; git commit -qm Move
    ago 10; git revert --no-edit picked-late; change fixed 'Fix it too late'
    git push -q origin main";

#[test]
fn every_way_to_merge_is_found_at_home_and_by_a_collector_that_never_had_the_commits() {
    let scratch = Scratch::with_origin();
    scratch.in_git(HISTORY).ok();
    let script = "git fetch -q; cd /; lockmount ship file://$TOP/bucket; lockmount outcome --from-git
                  clone central --single-branch; cd $TOP; lockmount --home collector collect file://$TOP/bucket
                  cd central; lockmount --home ../collector outcome --from-git";
    let ran = scratch.in_git(script);
    assert_has!(ran.err, "13 sessions made commits: 12 merged, 1 not merged, 0 not settled yet");
    ran.ok();
    let expected = [
        "abandoned: merged=0",
        "fixed: fixes=2 kept=1 merged=1 reverted=0",
        "forward: fixes=0 kept=1 merged=1 reverted=0",
        "generated: fixes=0 kept=1 merged=1 reverted=0",
        "late: fixes=0 kept=1 merged=1 reverted=0",
        "merge: fixes=0 kept=1 merged=1 reverted=0",
        "pick: fixes=0 kept=1 merged=1 reverted=0",
        "rebase: fixes=0 kept=1 merged=1 reverted=0",
        "renamed: fixes=0 kept=1 merged=1 reverted=0",
        "revert: fixes=0 kept=0 merged=1 reverted=1",
        "rewritten: fixes=0 kept=0 merged=1 reverted=0",
        "silent: fixes=0 kept=0 merged=1 reverted=1",
        "squash: fixes=0 kept=1 merged=1 reverted=0",
    ];
    assert_eq!(outcomes(&scratch, "home"), expected);
    assert_eq!(outcomes(&scratch, "collector"), expected);

    let ship = "lockmount --home collector ship file://$PWD/bucket --json";
    let derive = "lockmount --home collector outcome --from-git --clone central --json";
    assert_eq!(scratch.json(ship)["outcomes"], 61);
    assert_eq!(scratch.json(derive), json!([]));
    assert_eq!(scratch.json(ship)["batches"], 0);
    scratch.sh("lockmount --home second collect file://$PWD/bucket").ok();
    assert_eq!(outcomes(&scratch, "second"), expected);
}

#[test]
fn removing_the_same_lines_does_not_make_other_work_the_sessions() {
    let scratch = Scratch::with_origin();
    let script = "
        cd ../other; ago 50
        for name in rival dropped outlived replaced cut gone; do seq 20 > $name; done
        seq 3000 > large; echo Only > single; git add .; git commit -qm Files; git push -q
        cd ../work; git fetch -q; ago 40
        work() { session $1 \"git checkout -qb $1 origin/main; $2; git commit -qam Work; git push -q origin $1\"; }
        for name in rival dropped outlived; do work $name \"seq 101 108 > $name\"; done
        work large 'echo Mine > large'; work cut 'sed -i 5,15d cut'
        for name in single replaced gone; do work $name \"rm $name\"; done
        cd ../other; git fetch -q; ago 39
        seq 201 212 > rival; echo Theirs | tee large replaced single; rm dropped; git commit -qam Theirs
        for name in outlived gone; do git merge -q --squash origin/$name; git commit -qm Squashed; done
        git merge -q --squash origin/cut; change cut Review
        ago 35; seq 301 308 > outlived; git commit -qam Anew
        git push -q; cd ../work; git fetch -q; lockmount outcome --from-git";
    scratch.in_git(script).ok();
    let expected = [
        "cut: fixes=0 kept=1 merged=1 reverted=0",
        "dropped: merged=0",
        "gone: fixes=0 kept=1 merged=1 reverted=0",
        "large: merged=0",
        "outlived: fixes=0 kept=0 merged=1 reverted=0",
        "replaced: merged=0",
        "rival: merged=0",
        "single: merged=0",
    ];
    assert_eq!(outcomes(&scratch, "home"), expected);
}

#[test]
fn outcomes_settle_as_history_grows_and_never_replace_what_a_person_gave() {
    let scratch = Scratch::with_origin();
    let script = "session idle true; session fresh 'git checkout -qb fresh; change a One; git push -q origin fresh'
                  ago 20; session slow 'git checkout -qb slow main; change b One; git push -q origin slow'
                  session judged 'git checkout -qb judged main; change c One'; lockmount outcome judged merged=true
                  git fetch -q; lockmount outcome --from-git";
    assert_has!(scratch.in_git(script).err, "0 merged, 2 not merged, 1 not settled yet");
    assert_eq!(outcomes(&scratch, "home"), ["judged: merged=1", "slow: merged=0"]);

    let script = "cd ../other; git fetch -q; export GIT_COMMITTER_DATE=\"@$(($(date +%s) + 3 * 3600)) +0000\"
                  git cherry-pick origin/fresh origin/slow; git push -q; cd ../work; git fetch -q
                  lockmount outcome judged merged=; lockmount outcome --from-git";
    scratch.in_git(script).ok();
    assert_eq!(
        outcomes(&scratch, "home"),
        ["fresh: merged=1", "judged: merged=0", "slow: merged=1"]
    );
    let hours =
        "SELECT round(value) FROM outcomes WHERE session = 'fresh' AND key = 'hours_to_merge'";
    assert_eq!(scratch.rows(hours), ["3.0"]);
    assert_has!(scratch.sh("lockmount lift a --outcome merged").ok(), "higher is better");
}

#[test]
fn a_clone_that_cannot_tell_gives_no_value() {
    let scratch = Scratch::with_origin();
    let script = "ago 60; clone stale; clone fork; git -C ../fork remote add upstream https://example.org/real
                  ago 40; session s 'git checkout -qb s; change a One; git push -q origin s'
                  git -C ../fork fetch -q origin
                  cd ../other; git fetch -q; ago 39; git cherry-pick origin/s; ago 1; change b Later; git push -q
                  clone shallow --depth 1; clone whole; clone nameless
                  git -C ../nameless remote set-head origin -d; git -C ../nameless update-ref refs/remotes/origin/master HEAD~2
                  cd $TOP; lockmount ship file://$TOP/bucket; lockmount --home collector collect file://$TOP/bucket";
    scratch.in_git(script).ok();
    let derive = |options: &str| {
        scratch.sh(&format!("lockmount --home collector outcome --from-git {options}"))
    };
    for (options, code, said) in [
        ("", 0, "left out 1 session for lack of a clone of file://"),
        ("--clone stale", 0, "run `git fetch` there"),
        ("--clone shallow", 0, "is too shallow"),
        ("--clone fork", 0, "may be a fork"),
        ("--clone nameless", 1, "it does not say which is its default branch"),
        ("--clone whole --branch mian", 1, "it has no branch `mian`"),
        ("--clone skills", 1, "cannot use skills as a clone"),
    ] {
        let ran = derive(options);
        assert_has!(ran.err, said);
        assert_eq!(ran.code, Some(code), "{options}");
        assert_eq!(outcomes(&scratch, "collector"), crate::NOTHING, "{options}");
    }
    derive("--clone nameless --branch main").ok();
    // The fork's last fetch was late enough to call the work unmerged, but is older than that answer.
    derive("--clone fork --branch origin/main").ok();
    assert_eq!(outcomes(&scratch, "collector"), ["s: fixes=0 kept=1 merged=1 reverted=0"]);
}

//! Which commits are recorded as a session's.

use crate::assert_has;
use crate::support::Scratch;

/// Lists each recorded commit as its session, its branch, its subject and whether it is certain.
fn recorded(scratch: &Scratch, clone: &str) -> Vec<String> {
    let query = "SELECT commit_id, session, coalesce(branch, '-'), iif(certain, NULL, 'uncertain')
                 FROM commits ORDER BY session, seq";
    let describe = |row: &String| {
        let (id, rest) = row.split_once(' ').unwrap();
        let subject = scratch.sh(&format!("git -C {clone} log -1 --format=%s {id}")).ok();
        format!("{rest}: {}", subject.trim())
    };
    scratch.rows(query).iter().map(describe).collect()
}

#[test]
fn a_session_has_the_commits_that_it_made_and_left_and_none_that_it_fetched() {
    let scratch = Scratch::with_origin();
    let script = "
        git checkout -qb earlier; change e Earlier; git checkout -q main
        (cd ../other; change o Theirs; git push -q; git checkout -qb side; change p Picked; git push -q origin side)
        session idle 'git fetch -q; git checkout -q earlier; git checkout -q main'
        session rebases 'git checkout -q earlier; change a Mine; git pull -q --rebase origin main; git cherry-pick origin/side'
        session amends 'git checkout -qb b main; change b Draft; git commit -q --amend -m Final
                        change b Undone; git reset -q --hard HEAD~; git merge -q --no-edit origin/side'
        session detached 'git checkout -q --detach main; change d Loose; git checkout -q main'
        session folds 'git checkout -qb f; change f One; change g Two
                       GIT_SEQUENCE_EDITOR=\"sed -i 2s/pick/fixup/\" git rebase -qi HEAD~2'
        session tidies 'git checkout -qb t main; change t Pushed; git checkout -q main; git branch -qD t'";
    scratch.in_git(script).ok();
    assert_eq!(
        recorded(&scratch, "work"),
        [
            "amends b: Final",
            "detached -: Loose",
            "folds f: One",
            "rebases earlier: Mine",
            "tidies t: Pushed"
        ]
    );
}

#[test]
fn a_worktree_counts_for_the_session_that_made_it_or_began_in_it() {
    let scratch = Scratch::with_origin();
    let script = "
        git worktree add -q ../old
        mkfifo ../paused ../resumed
        session maker 'git worktree add -q .trees/inner; (cd .trees/inner; change i Inner)
                       git worktree add -q ../gone; (cd ../gone; change g Gone); git merge -q gone; git worktree remove ../gone
                       git worktree add -q ../beside; (cd ../beside; change b Beside)
                       echo > ../paused; read _ < ../resumed; git merge -q --no-edit old' & maker=$!
        read _ < ../paused
        (cd ../old; change o Person)
        git worktree add -q .trees/second; (cd .trees/second; session second 'change s Second')
        echo > ../resumed; wait $maker";
    scratch.in_git(script).ok();
    let mut found = recorded(&scratch, "work");
    found.sort();
    assert_eq!(
        found,
        [
            "maker beside uncertain: Beside",
            "maker gone: Gone",
            "maker inner: Inner",
            "second second: Second"
        ]
    );
}

#[test]
fn two_sessions_in_one_checkout_are_both_uncertain_and_get_no_outcomes() {
    let scratch = Scratch::with_origin();
    let script = "
        mkfifo ../paused ../resumed
        session one 'echo > ../paused; read _ < ../resumed' & one=$!
        read _ < ../paused; lockmount sessions > /dev/null
        session two 'change a Shared'; echo > ../resumed; wait $one
        session three 'change a Alone'; git push -q; lockmount outcome --from-git";
    let ran = scratch.in_git(script);
    assert_has!(ran.err, "left out 2 sessions whose commits may be someone else's: one, two");
    assert_eq!(
        recorded(&scratch, "work"),
        ["one main uncertain: Shared", "three main: Alone", "two main uncertain: Shared"]
    );
    assert_eq!(scratch.rows("SELECT DISTINCT session FROM outcomes"), ["three"]);
}

#[test]
fn a_first_commit_is_recorded_without_its_text_and_without_running_configured_programs() {
    let scratch = Scratch::with_origin();
    scratch.write("spy", format!("#!/bin/sh\ntouch {}/spied\n", scratch.root.display()));
    let script = "
        git init -q --object-format=sha256 ../new; cd ../new
        lockmount run -q --no-mount -- sh -ec '. ../git.sh; change hushfile hushword
            for key in core.fsmonitor diff.external diff.spy.textconv diff.spy.command core.pager gpg.program; do
                git config $key $TOP/spy
            done
            git config log.showSignature true; echo \"* diff=spy\" > .git/info/attributes'
        cd ..; lockmount outcome --from-git; test ! -e spied
        lockmount export --view commits > exported; fails_with 1 grep -rl hush home exported";
    scratch.in_git(script).ok();
    let query =
        "SELECT branch, parent_id, length(commit_id), json_array_length(line_hashes) FROM commits";
    assert_eq!(scratch.rows(query), ["main 64 3"]);
    assert_eq!(scratch.rows("SELECT value FROM outcomes WHERE key = 'merged'"), ["1.0"]);
}

#[test]
fn prune_drops_the_hashes_of_lines_only_once_a_session_is_old() {
    let scratch = Scratch::with_origin();
    scratch.in_git("session old 'change a Old'; session young 'change a Young'").ok();
    let log = rusqlite::Connection::open(scratch.root.join("home/access.db")).unwrap();
    for (session, days) in [("old", 100), ("young", 20)] {
        let update = "UPDATE session SET ended = ended - ?2 * 86400000000 WHERE name = ?1";
        log.execute(update, (session, days)).unwrap();
    }
    scratch.sh("lockmount prune --older-than 7d").ok();
    let query = "SELECT session, json_array_length(line_hashes) FROM commits ORDER BY session";
    assert_eq!(scratch.rows(query), ["old", "young 3"]);
}

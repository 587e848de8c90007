//! `search`, and the index that it keeps.

use crate::assert_has;
use crate::support::Scratch;

/// Returns a home with three skills that share no word but `common`.
fn three_skills() -> Scratch {
    let s = Scratch::empty();
    s.skill("skills/ledger", "", "Post balanced journal entries. Common.");
    s.skill("skills/deploy", "", "Ship containers to the cluster. Common.");
    s.skill("skills/fanyi", "", "把文档翻译成英文。 Common.");
    s.sh("lockmount add skills").ok();
    s
}

/// Searches, and lists what is found as `NAME@LABEL`.
#[track_caller]
fn found(s: &Scratch, arguments: &str) -> Vec<String> {
    let all = s.json(&format!("lockmount search {arguments} --json"));
    let row =
        |one: &serde_json::Value| format!("{}@{}", one["name"], one["label"]).replace('"', "");
    all.as_array().unwrap().iter().map(row).collect()
}

fn segments(s: &Scratch) -> usize {
    s.sh("ls $LOCKMOUNT_HOME/store/search").ok().lines().count()
}

#[test]
fn a_search_follows_the_store_through_edits_revocations_and_a_purge() {
    let s = three_skills();
    assert_eq!(found(&s, "'how do I balance an entry?'"), ["ledger@r1"]);
    assert_eq!(found(&s, "请翻译这个文档"), ["fanyi@r1"]);
    assert_eq!(found(&s, "common container --limit 1"), ["deploy@r1"]);
    assert_eq!(segments(&s), 1);

    s.skill("skills/ledger", "", "Reconcile invoices.");
    s.sh("lockmount add skills").ok();
    assert_eq!(found(&s, "invoice"), ["ledger@r2"]);
    assert_eq!(found(&s, "journal"), [""; 0]);
    assert_eq!(segments(&s), 2);

    s.sh("lockmount yank ledger@r2; lockmount hold deploy").ok();
    assert_eq!(found(&s, "invoice journal cluster"), ["ledger@r1"]);
    s.sh("lockmount purge ledger@r2 --yes; test ! -e $LOCKMOUNT_HOME/store/search").ok();
    assert_eq!(found(&s, "journal"), ["ledger@r1"]);
}

#[test]
fn a_lock_is_searched_by_the_names_that_it_serves_and_a_folder_without_storing_it() {
    let s = three_skills();
    s.write("team.yaml", "skills: [deploy, {use: ledger, as: bookkeeping}]\n");
    assert_eq!(found(&s, "common bookkeeping --set ./team.yaml"), ["bookkeeping@r1", "deploy@r1"]);
    assert_eq!(found(&s, "cluster --home new --skills skills"), ["deploy@null"]);
    assert_eq!(s.json("lockmount --home new list --json"), serde_json::json!([]));
    let scores =
        |home| s.json(&format!("lockmount search common cluster {home} --json"))[0]["score"].take();
    assert_eq!(scores(""), scores("--home new --skills skills"));
    s.sh("lockmount yank deploy").ok();
    assert_eq!(found(&s, "cluster --skills skills"), [""; 0]);
}

#[test]
fn a_damaged_index_is_made_anew_and_a_damaged_skill_is_named() {
    let s = three_skills();
    for damage in ["truncate -s -8", "truncate -s 3", "sed -i 1s/^/x/"] {
        assert_eq!(found(&s, "cluster"), ["deploy@r1"]);
        s.sh(&format!("{damage} $LOCKMOUNT_HOME/store/search/*")).ok();
    }
    let ran =
        s.sh("grep -rl journal $LOCKMOUNT_HOME/store/blobs | xargs rm; lockmount search cluster");
    assert_has!(ran.err, "ledger is not searched: blob");
    assert_has!(ran.out, "deploy");
}

#[test]
fn many_small_changes_leave_few_files() {
    let s = three_skills();
    for edit in 0..20 {
        s.skill(&format!("more/extra-{edit}"), "", "More.");
        s.sh("lockmount add more; lockmount search extra").ok();
    }
    assert!(segments(&s) < 10);
    assert_eq!(found(&s, "extra --limit 99").len(), 20);
}

#[test]
fn a_text_with_no_word_is_refused_and_no_match_is_said() {
    let s = three_skills();
    let ran = s.sh("lockmount search 'the ...'");
    assert_has!(ran.err, "no word to search for");
    assert_ne!(ran.code, Some(0));
    assert_has!(s.sh("lockmount search zebra").err, "nothing has those words, among 3 skills");
}

#[test]
fn a_skill_is_found_by_the_queries_that_should_load_it_and_not_by_the_others() {
    let s = three_skills();
    let queries = r#"[{"query": "close the quarter", "should_trigger": true},
                      {"query": "restart the pods", "should_trigger": false}]"#;
    s.write("skills/ledger/evals/trigger_queries.json", queries);
    s.write("skills/deploy/evals/evals.json", "{ quarter");
    s.sh("lockmount add skills").ok();
    assert_eq!(found(&s, "quarter"), ["ledger@r2"]);
    assert_eq!(found(&s, "pods"), [""; 0]);
    assert_eq!(found(&s, "cluster"), ["deploy@r2"]);
}

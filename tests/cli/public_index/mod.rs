//! Public indexes: built from real repositories in the home `op`, and used from the usual home.

mod building;
mod importing;
mod packs;
mod refusals;
mod searching;

use std::fs;

use lockmount_skill::Digest;
use lockmount_store::statement::{self, Kind};
use lockmount_store::{Store, Timestamp};
use serde_json::{Value, json};

use crate::services::server::{response, serve};
use crate::support::Scratch;
use crate::support::origins::COMMIT;

const BUILD: &str = "lockmount --home op index build site";
const HEAD: &str = "site/lockmount-index.json";

/// A scanner that objects to the word `gunpowder`.
const SCANNER: &str = r#"if grep -rq gunpowder $0; then results='{"message": {"text": "bang"}}'; fi
    echo "{\"runs\": [{\"results\": [$results]}]}""#;

/// An operator with a scanner, who lists the repository `acme/up`. Git finds `acme/NAME` in `NAME/`.
fn operator() -> Scratch {
    let s = Scratch::empty();
    let rewrite =
        format!("[url \"file://{}/\"]\ninsteadOf = https://github.com/acme/\n", s.root.display());
    s.write("user/.gitconfig", rewrite + "[protocol \"https\"]\nallow = never\n");
    let policy = json!({"scanners": {"powder": ["sh", "-c", SCANNER, "{skill}"]}});
    s.write("op/config.yaml", json!({ "policy": policy }).to_string());
    s.write("index.yaml", "repositories: [acme/up]\n");
    s.sh("lockmount --home op key > op.pub").ok();
    s
}

/// Commits a repository, and claims to have done so in `year`.
fn commit(s: &Scratch, repository: &str, year: u32) {
    let date = format!("export GIT_COMMITTER_DATE={year}-01-01T00:00:00Z");
    s.sh(&format!("cd {repository}; git init -qb main; {date}; {COMMIT}")).ok();
}

/// Has the usual home trust the operator's key at `url`, with more `settings`.
fn trust(s: &Scratch, url: &str, settings: &str) {
    s.write("home/config.yaml", format!("indexes: [{{url: '{url}', key: ../op.pub}}]\n{settings}"));
}

/// Serves `site/` on loopback, and returns its URL.
fn host(s: &Scratch) -> String {
    let site = s.root.join("site");
    serve(move |request| match fs::read(site.join(&request.path[1..])) {
        Ok(bytes) => response("200 OK", bytes),
        Err(_) => response("404 Not Found", ""),
    })
}

fn search(s: &Scratch, text: &str, index: &str) -> Vec<Value> {
    serde_json::from_value(s.json(&format!("lockmount search '{text}' --index {index} --json")))
        .unwrap()
}

/// Returns one field of each result.
fn column<'a>(found: &'a [Value], field: &str) -> Vec<&'a str> {
    found.iter().map(|offer| offer[field].as_str().unwrap_or("-")).collect()
}

fn days_ago(days: i64) -> Value {
    json!(Timestamp::from_microseconds(Timestamp::now().microseconds() - days * 86_400_000_000))
}

/// Changes the site's head, and signs it again with the operator's key.
fn edit_head(s: &Scratch, edit: impl FnOnce(&mut Value)) {
    let file = fs::read(s.root.join(HEAD)).unwrap();
    let mut head: Value = statement::verify(Kind::PublicIndex, &file).unwrap().statement;
    edit(&mut head);
    let store = Store::open(&s.root.join("op"), Vec::new()).unwrap();
    s.write(HEAD, statement::sign(&store, Kind::PublicIndex, &head).unwrap());
}

/// Does the same with each entry of a small site.
fn edit_entries(s: &Scratch, edit: impl Fn(&mut Value)) {
    edit_head(s, |head| {
        let part = &mut head["entries"][0][1];
        let hash: Digest = serde_json::from_value(part["hash"].clone()).unwrap();
        let path = |hash: Digest| format!("site/lockmount-index/{}", hash.hex());
        let mut text = String::new();
        for line in fs::read_to_string(s.root.join(path(hash))).unwrap().lines() {
            let mut entry = serde_json::from_str(line).unwrap();
            edit(&mut entry);
            text += &format!("{entry}\n");
        }
        let hash = Digest::of(text.as_bytes());
        s.write(&path(hash), &text);
        *part = json!({"hash": hash, "bytes": text.len()});
    });
}

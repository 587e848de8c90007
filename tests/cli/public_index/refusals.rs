//! Indexes that are tampered with, stale or huge, or that send git where it may not go.

use std::io::{Read, Write};
use std::net::TcpListener;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use super::{
    BUILD, HEAD, commit, days_ago, edit_entries, edit_head, host, operator, search, trust,
};
use crate::assert_has;
use crate::services::server::{response, serve};
use crate::support::Scratch;

fn built() -> Scratch {
    let s = operator();
    s.skill("up/notes", "", "Sharpen a quill.");
    commit(&s, "up", 2020);
    s.sh(&format!("{BUILD}; cp -r site first")).ok();
    s
}

#[track_caller]
fn refusal(s: &Scratch, command: &str) -> String {
    let ran = s.sh(&format!("not lockmount {command}"));
    let said = ran.err.clone();
    assert_eq!(ran.ok(), "");
    assert_has!(said, "is refused");
    said
}

#[test]
fn a_tampered_or_stale_index_is_refused() {
    let s = built();
    let url = host(&s);
    trust(&s, &url, "");
    let refused_for = |cause: &str| {
        assert_has!(refusal(&s, &format!("search quill --index {url}")), cause);
        s.sh("rm -r site; cp -r first site").ok();
    };
    s.sh("sed -i s/MIT/ISC/ site/lockmount-index/*").ok();
    refused_for("is not what was signed");
    s.sh(&format!("sed -i s/ey/ez/ {HEAD}")).ok();
    refused_for("has no good signature");
    s.sh(&format!("rm {HEAD}")).ok();
    refused_for("config.yaml has a key for it");
    s.sh("rm -r site; lockmount --home other index build site").ok();
    refused_for("and not by its key in config.yaml");
    for (field, value, cause) in [
        ("built", days_ago(31), "over 30 days ago"),
        ("built", days_ago(-1), "in the future"),
        ("size", json!(1_000_000), "too large"),
        ("size", json!(65), "malformed"),
        ("format", json!(2), "upgrade lockmount"),
    ] {
        edit_head(&s, |head| head[field] = value);
        refused_for(cause);
    }

    s.sh(BUILD).ok();
    assert_eq!(search(&s, "quill", &url).len(), 1);
    s.sh("rm -r site; cp -r first site").ok();
    refused_for("this home has seen its build of");
}

#[test]
fn a_bomb_an_endless_body_and_a_redirect_are_refused() {
    let s = Scratch::empty();
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(&vec![b' '; 1 << 20]).unwrap();
    let bomb = packer.finish().unwrap().repeat(1000);
    let bombing = serve(move |_| response("200 OK\ncontent-encoding: gzip", &bomb));

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endless = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        while stream.write_all(&[b' '; 1 << 16]).is_ok() {}
    });
    for url in [&bombing, &endless] {
        assert_has!(refusal(&s, &format!("search quill --index {url}")), "is too large");
    }
    let moved = serve(move |_| response(&format!("302 Found\nlocation: {bombing}/"), ""));
    assert_has!(
        refusal(&s, &format!("search quill --index {moved}")),
        "redirects to another server"
    );
}

#[test]
fn an_index_cannot_send_git_to_a_local_path_or_change_what_is_fetched() {
    let s = built();
    let local = format!("{}/up", s.root.display());
    for (field, value, cause) in [
        ("repository", format!("file://{local}"), "may not have git fetch"),
        ("repository", local.clone(), "may not have git fetch"),
        ("repository", "ext::touch ran".into(), "may not have git fetch"),
        ("repository", host(&s), "may not have git fetch"),
        ("commit", "--upload-pack=touch ran".into(), "no commit id"),
        ("path", "../up/notes".into(), "leads out of its repository"),
    ] {
        edit_entries(&s, |entry| entry["source"][field] = json!(value));
        assert_has!(refusal(&s, "import notes --index site"), cause);
        s.sh("test ! -e ran; rm -r site; cp -r first site").ok();
    }

    s.skill("up/notes", "", "Something else.");
    commit(&s, "up", 2021);
    let other = s.sh("git -C up rev-parse HEAD").ok();
    edit_entries(&s, |entry| entry["source"]["commit"] = json!(other.trim()));
    assert_has!(refusal(&s, "import notes --index site"), "and the index lists sha256:");
    assert!(s.states().is_empty());

    s.write("index.yaml", "repositories: [./up]\n");
    trust(&s, "../site", "");
    s.sh(&format!("{BUILD}; lockmount import notes --index site")).ok();
    assert_eq!(s.states(), ["notes r1 candidate"]);
}

#[test]
fn a_page_for_every_path_means_a_plain_index_unless_it_was_signed() {
    let s = built();
    s.skill("skills/plain", "", "");
    s.sh("lockmount publish --skills skills web").ok();
    let root = s.root.join("web");
    let url = serve(move |request| {
        let page = || b"<!doctype html><title>Home</title>".to_vec();
        response("200 OK", std::fs::read(root.join(&request.path[1..])).unwrap_or_else(|_| page()))
    });
    let command = format!("search plain --index {url}");
    assert_eq!(search(&s, "plain", &url)[0]["name"], "plain");
    let ran = s.sh(&format!("not lockmount {}", command.replace("http://", "")));
    assert_has!(ran.err, "no such folder", "start the address with https://");

    trust(&s, &url, "");
    assert_has!(refusal(&s, &command), "config.yaml has a key for it");
    s.sh(&format!("rm home/config.yaml; cp -r site/* web; lockmount search quill --index {url}"))
        .ok();
    s.sh("rm web/lockmount-index.json").ok();
    assert_has!(refusal(&s, &command), "this home has seen it signed");
}

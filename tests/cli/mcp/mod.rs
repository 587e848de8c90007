//! `mcp`, spoken to line by line.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::Scratch;
use crate::support::process::Process;
use crate::support::wait::TIMEOUT;
use crate::{NOTHING, assert_has};

mod pages;

struct Server(Process);

fn hello() -> Value {
    json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}})
}

fn request(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string()
}

impl Server {
    fn start(s: &Scratch, options: &str) -> Self {
        let mut command =
            s.command(&["sh", "-c", &format!("exec lockmount mcp {options} 2> said")]);
        Self(Process::spawn(command.stdin(Stdio::piped())))
    }

    fn line(&mut self) -> String {
        self.0.line()
    }

    /// The result, or else the error.
    fn ask(&mut self, method: &str, params: Value) -> Value {
        writeln!(self.0.stdin(), "{}", request(method, params)).unwrap();
        let answer: Value = serde_json::from_str(&self.line()).unwrap();
        answer.get("result").unwrap_or(&answer["error"]).clone()
    }

    fn tool(&mut self, name: &str, arguments: Value) -> String {
        let answer = self.ask("tools/call", json!({"name": name, "arguments": arguments}));
        let texts =
            answer["content"].as_array().unwrap().iter().map(|it| it["text"].as_str().unwrap());
        format!(
            "{}{}",
            if answer["isError"] == true { "error: " } else { "" },
            String::from_iter(texts)
        )
    }

    fn get(&mut self, name: &str) -> String {
        self.tool("skills_get", json!({"name": name}))
    }

    fn end(self) {
        let status = self.0.finish().status;
        assert!(status.success(), "the server ended with {status}");
    }
}

fn started(s: &Scratch, options: &str) -> Server {
    let mut server = Server::start(s, options);
    server.ask("initialize", hello());
    server
}

#[test]
fn it_serves_the_mounts_bytes_and_reports_each_use() {
    let s = Scratch::with(&["a", "b"]);
    s.skill("theirs", "count: 3\nhooks: {}\n", "!`date`");
    s.write("skills/a/assets/é #1.bin", b"\xff\0");
    s.write("home/sets/default.yaml", "skills: [a, {use: b, as: c}, theirs]");
    s.sh("lockmount add skills; lockmount import theirs; lockmount allow theirs").ok();
    let on_mount =
        s.sh("lockmount run -- sh -c 'cd $LOCKMOUNT_SKILLS; sha256sum */SKILL.md */*/*'").ok();
    let mut server = started(&s, "");
    let skills = server.ask("skills/list", json!({}))["skills"].as_array().unwrap().clone();
    let files = Vec::from_iter(skills.iter().flat_map(|it| it["resources"].as_array().unwrap()));
    assert_eq!(files.len(), on_mount.lines().count());
    files.iter().for_each(|it| assert_has!(on_mount, &it["digest"].as_str().unwrap()[7..]));
    assert_eq!(
        skills[2]["frontmatter"],
        json!({"name": "theirs", "description": "About theirs.", "license": "MIT", "count": 3})
    );
    assert_eq!(
        skills[2]["_meta"]["lockmount/version"]["attestations"].as_array().unwrap().len(),
        2
    );
    assert_eq!(server.ask("skills/get", json!({"uri": skills[1]["uri"]}))["skill"], skills[1]);

    assert_has!(
        server.ask("resources/read", json!({"uri": skills[2]["uri"]}))["contents"].to_string(),
        "! `date`"
    );
    assert_eq!(
        server.ask("resources/read", json!({"uri": files[1]["uri"]}))["contents"][0]["blob"],
        "/wA="
    );
    assert_eq!(
        server.tool("skills_search", json!({"query": "About THEIRS"})).lines().next(),
        Some("- theirs: About theirs.")
    );
    assert_has!(server.get("c"), "name: c", "references/guide.md");
    assert_eq!(
        server.tool("skills_get", json!({"name": "c", "path": "references/guide.md"})),
        "guide to b\n"
    );
    assert_has!(
        server.tool("skills_get", json!({"name": "a", "path": "assets/é #1.bin"})),
        "error",
        "not text"
    );
    assert_has!(server.get("nothing"), "error");
    server.end();
    assert_eq!(
        s.events(),
        [
            "loaded theirs",
            "file_read a assets/é #1.bin",
            "loaded c",
            "file_read c references/guide.md",
            "requested_missing nothing"
        ]
    );
    assert_eq!(
        (s.loads(), s.observation()),
        (
            vec!["theirs unknown reported".into(), "c model reported".into()],
            "working observed".into()
        )
    );
}

#[test]
fn modes_hold() {
    let s = Scratch::with(&["auto", "terse", "manual", "early", "off"]);
    s.skill("skills/long", "", &"Long. ".repeat(500));
    s.write("home/sets/default.yaml", "skills: [auto, {use: terse, activation: name-only}, {use: manual, activation: manual}, {use: early, activation: preload}, {use: off, activation: off}]");
    s.sh("lockmount add skills").ok();
    let mut server = Server::start(&s, "--require long");
    let greeting = server.ask("initialize", hello());
    assert_has!(
        greeting["instructions"].as_str().unwrap(),
        "<skill name=\"early\"",
        "Do the thing.",
        "load these with skills_get: long."
    );
    assert_eq!(
        server.tool("skills_list", json!({})),
        "- auto: About auto.\n- early: About early.\n- long: About long.\n- terse: .\n"
    );
    let seen = [
        server.ask("skills/list", json!({})),
        server.ask("resources/list", json!({})),
        server.tool("skills_search", json!({"query": "manual"})).into(),
    ];
    assert!(!json!(seen).to_string().contains("manual"));
    assert_has!(server.get("manual"), "Only a person");
    for method in ["resources/read", "skills/get"] {
        assert_eq!(
            server.ask(method, json!({"uri": "skill://lockmount/manual/SKILL.md"}))["code"],
            -32602
        );
    }
    assert_has!(server.ask("prompts/get", json!({"name": "manual"})).to_string(), "Do the thing.");
    server.end();
    assert_eq!(s.loads(), ["early preload inferred", "manual person reported"]);
}

#[test]
fn nothing_outside_the_lock_can_be_reached() {
    let s = Scratch::with(&["a", "other"]);
    s.sh("lockmount add skills; lockmount run --skills skills -- true").ok();
    let mut server = started(&s, "--skills skills/a");
    for uri in [
        "skill://lockmount/other/SKILL.md",
        "skill://lockmount/a/../other/SKILL.md",
        "skill://lockmount/.lockmount/lock.yaml",
        "skill://lockmount/a/scripts",
        "file:///etc/passwd",
        "skill://lockmount/%ff/x",
    ] {
        ["resources/read", "skills/get"].iter().for_each(|method| {
            assert_eq!(server.ask(method, json!({"uri": uri}))["code"], -32602, "{uri}")
        });
    }
    for arguments in [
        json!({"name": "a", "path": "../other/SKILL.md"}),
        json!({"name": 1}),
        json!({"name": "a", "path": 5}),
        json!({}),
        json!({"name": "a prompt, and its secret"}),
    ] {
        assert!(server.tool("skills_get", arguments).starts_with("error"));
    }
    assert_eq!(server.ask("tools/call", json!({"name": "skills_uses"}))["code"], -32602);
    server.end();
    assert!(s.events().iter().all(|it| it == "requested_missing other"), "{:?}", s.events());
    let figures = started(&s, "--skills skills/a --uses").tool("skills_uses", json!({}));
    assert!(figures.contains(r#""skill":"a""#) && !figures.contains("other"), "{figures}");
}

#[test]
fn a_revocation_and_a_refresh_reach_it() {
    let s = Scratch::with(&["a", "b"]);
    let mut server = started(&s, "--skills skills --session s");
    server.get("a");
    assert_has!(s.sh("lockmount yank a").ok(), "had loaded it");
    assert_has!(server.tool("skills_list", json!({})), "`a`, which was loaded earlier");
    assert_eq!(server.get("a"), "error: The operator has revoked the skill `a`. Go on without it.");
    s.sh("echo Second. >> skills/b/SKILL.md; lockmount refresh s").ok();
    assert_has!(server.get("b"), "Second.");
    assert_eq!(
        server.ask("skills/list", json!({}))["skills"][0]["_meta"]["lockmount/version"]["label"],
        "r2"
    );
    server.end();
    assert_eq!(s.events(), ["loaded a", "revoked a", "lock_refreshed", "loaded b"]);
}

#[test]
fn pages_miss_no_skill_and_damage_is_never_served() {
    let s = Scratch::empty();
    (0..150).for_each(|at| s.skill(&format!("skills/s{at:03}"), "", ""));
    let mut server = started(&s, "--skills skills");
    let first = server.ask("skills/list", json!({}));
    s.sh("lockmount yank s000").ok();
    let second = server.ask("skills/list", json!({"cursor": first["nextCursor"]}));
    assert_eq!(
        json!([
            first["skills"].as_array().unwrap().len(),
            second["skills"].as_array().unwrap().len(),
            second["nextCursor"]
        ]),
        json!([100, 50, null])
    );
    s.sh("blob=$(grep -rl 'About s001' home/store/blobs); chmod +w $blob; sed -i s/About/Abuot/ $blob").ok();
    assert_has!(server.get("s001"), "error", "signed bytes");
}

#[test]
fn a_health_check_is_no_session() {
    let s = Scratch::with(&["a"]);
    let mut server = started(&s, "--skills skills --require a");
    ["tools/list", "prompts/list", "resources/list"]
        .iter()
        .for_each(|it| _ = server.ask(it, json!({})));
    server.end();
    s.sh("lockmount mcp --skills skills").ok();
    assert_eq!(s.rows("SELECT * FROM sessions"), NOTHING);
    assert_has!(s.sh("lockmount mcp --set none").err, "there is no set");
}

#[test]
fn a_skill_is_offered_once_the_model_has_heard_of_it() {
    let s = Scratch::with(&["alpha", "beta", "gamma"]);
    s.write("skills/beta/evals/evals.json", r#"{"evals": [{"prompt": "Count the zebras."}]}"#);
    let mut server = started(&s, "--skills skills");
    for query in ["a beta", "zebra"] {
        assert_eq!(server.tool("skills_search", json!({"query": query})), "- beta: About beta.\n");
    }
    server.get("Gamma");
    server.end();
    assert_eq!(
        s.rows("SELECT event, skill FROM events"),
        ["skill_listed beta", "skill_loaded gamma"]
    );
    assert_eq!(s.rows("SELECT skill FROM offers WHERE loads_observed"), ["beta"]);
    let table = s.json("lockmount uses --json");
    let alpha = table.as_array().unwrap().iter().find(|it| it["skill"] == "alpha").unwrap();
    assert_eq!(
        json!([alpha["unobserved"], alpha["load_rate"], alpha["session_tokens"]]),
        json!([1, null, 0]),
        "{alpha}"
    );
}

#[test]
fn a_prompt_takes_arguments_and_is_only_for_what_a_person_may_load() {
    let s = Scratch::empty();
    s.skill("skills/fix", "", "Fix $ARGUMENTS now.");
    s.skill("skills/quiet", "user-invocable: false\n", "");
    let mut server = started(&s, "--skills skills");
    assert_eq!(server.ask("prompts/list", json!({}))["prompts"].as_array().unwrap().len(), 1);
    assert_eq!(server.ask("prompts/get", json!({"name": "quiet"}))["code"], -32602);
    let prompt =
        server.ask("prompts/get", json!({"name": "fix", "arguments": {"arguments": "it"}}));
    assert_has!(prompt.to_string(), "Fix it now.");
}

#[test]
fn a_skill_beyond_the_extension_is_named_and_only_the_tools_list_it() {
    let s = Scratch::with(&["big"]);
    (0..512).for_each(|at| s.write(&format!("skills/big/data/{at}"), ""));
    let mut server = started(&s, "--skills skills");
    assert_eq!(server.ask("skills/list", json!({}))["skills"], json!([]));
    assert_eq!(server.tool("skills_list", json!({})), "- big: About big.\n");
    server.end();
    assert_has!(s.sh("cat said").ok(), "`big` has over 512 files");
}

/// The whole response.
fn http(address: &str, verb: &str, headers: &str, body: &str) -> String {
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    let usual = "Connection: close\r\nAccept: application/json, text/event-stream\r\nContent-Type: application/json";
    write!(stream, "{verb} /mcp HTTP/1.1\r\nHost: proxy.example\r\n{usual}\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    stream.read_to_string(&mut response).expect("the response did not end");
    response
}

#[test]
fn over_http_each_client_with_the_token_is_a_session() {
    let s = Scratch::with(&["a", "b"]);
    let mut server = Server::start(&s, "--skills skills --http 0");
    let address = server.line().replace("http://", "").replace("/mcp", "");
    assert!(address.starts_with("127.0.0.1:"));
    let token = format!(
        "Authorization: Bearer {}\r\n",
        s.sh("test $(stat -c %a home/keys/mcp.token) = 600; cat home/keys/mcp.token").ok().trim()
    );
    let greet = |headers: &str| http(&address, "POST", headers, &request("initialize", hello()));
    for (headers, status) in [
        (String::new(), "401"),
        ("Authorization: Bearer x\r\n".into(), "401"),
        (format!("{token}Origin: http://evil.example\r\n"), "403"),
        (format!("{token}Origin: null\r\n"), "403"),
    ] {
        assert_eq!(&greet(&headers)[9..12], status);
    }
    let clients = ["a", "b"].map(|skill| {
        let id = greet(&token)
            .lines()
            .find(|line| line.starts_with("mcp-session-id"))
            .unwrap()
            .to_owned();
        (skill, format!("{token}{id}\r\n"))
    });
    for (skill, headers) in &clients {
        assert_has!(
            http(
                &address,
                "POST",
                headers,
                &request("tools/call", json!({"name": "skills_get", "arguments": {"name": skill}}))
            ),
            "Do the thing."
        );
    }
    http(&address, "DELETE", &clients[0].1, "");
    s.sh(&format!("wait_until grep -q 'loaded  a' said; kill {}", server.0.id())).ok();
    server.end();
    let query = "SELECT group_concat(skill), abnormal FROM sessions JOIN events USING (session) WHERE event = 'skill_loaded' GROUP BY session ORDER BY 1";
    assert_eq!(s.rows(query), ["a 0", "b 0"]);
}

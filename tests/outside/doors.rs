//! `mcp` and `publish`, with the clients that people use.

use serde_json::{Value, json};

use crate::assert_has;
use crate::control::sent;
use crate::harnesses::{assert_true, probes};
use crate::support::{RIG, Scratch, tools};

/// Skills whose frontmatter and files a strict client would stumble on, were they served as written.
fn awkward() -> Scratch {
    let s = Scratch::with(&["a"]);
    s.write("skills/a/assets/é #1.bin", b"\xff\0");
    s.write("skills/messy/SKILL.md", "\u{feff}---\r\nname: Messy\r\ndescription: Use when: asked\r\nmetadata:\r\n  n: 1.0\r\n---\r\nBody.\r\n");
    s.skill("skills/folded", "tags: [x, 2, true]\ncompatibility: >\n  two\n  lines\n", "Body.");
    s
}

fn inspector() -> String {
    format!("{}/inspector/node_modules/.bin/mcp-inspector --cli", tools())
}

#[test]
fn the_inspector_verifies_every_skill_in_each_era() {
    for era in ["legacy", "modern"] {
        let s = awkward();
        let server = json!({"command": "lockmount", "args": ["mcp", "--home", s.root.join("home"), "--skills", s.root.join("skills")]});
        s.write("servers.json", json!({"mcpServers": {"it": server}}).to_string());
        let ask = format!(
            "{} --config servers.json --server it --protocol-era {era} --method",
            inspector()
        );
        let ran = s.offline(&format!("{ask} skills/list --verify >&2; {ask} tools/call --tool-name skills_get --tool-arg name=messy"));
        assert_has!(ran.err, "Verified 3 skills");
        assert_has!(ran.ok(), "name: messy");
        assert_eq!(s.loads(), ["messy model reported"]);
        assert_eq!(
            s.named_rows("SELECT count(*) AS sessions, sum(abnormal) AS abnormal FROM sessions"),
            ["sessions=2 abnormal=0"]
        );
    }
}

#[test]
fn the_inspector_needs_the_token_over_http() {
    let s = awkward();
    let ran = s.offline(&format!(
        "LOCKMOUNT_MCP_TOKEN=0123456789abcdef0123456789abcdef lockmount mcp --skills skills --http 8737 > url & server=$!; wait_until test -s url
         ask() {{ token=$1; shift; timeout 60 {} $(cat url) --transport http --header \"Authorization: Bearer $token\" --protocol-era auto --method \"$@\"; }}
         if ask wrong skills/list >&2; then fail a wrong token was accepted; fi
         ask 0123456789abcdef0123456789abcdef skills/list --verify >&2
         ask 0123456789abcdef0123456789abcdef prompts/get --prompt-name a; kill $server; wait $server",
        inspector()
    ));
    assert_has!(ran.err, "Verified 3 skills");
    assert_has!(ran.ok(), "Do the thing.");
    assert_eq!(s.loads(), ["a person reported"]);
    assert_eq!(
        s.named_rows("SELECT count(*) AS sessions, sum(abnormal) AS abnormal FROM sessions"),
        ["sessions=2 abnormal=0"]
    );
}

/// With nothing mounted: lockmount is only an entry in the harness's settings.
fn over_mcp(harness: &str, settings: &str, prefix: &str) {
    let s = probes(4);
    s.write("home/sets/default.yaml", "skills: [probe-01, probe-02, {use: probe-03, activation: manual}, {use: probe-04, activation: preload}]");
    // Near the most that the instructions take.
    s.sh("printf '%01270d LAST_WORD' 0 >> skills/probe-04/SKILL.md; lockmount add skills").ok();
    let (home, program) = (s.root.join("home"), env!("CARGO_BIN_EXE_lockmount"));
    s.write(
        &format!("seed/{settings}"),
        json!({"mcpServers": {"lockmount": {"command": program, "args": ["mcp", "--home", home]}}})
            .to_string(),
    );
    s.write("seed/.claude/settings.json", r#"{"permissions": {"allow": ["mcp__lockmount"]}}"#);
    let get = |arguments: Value| format!("'tool:{prefix}skills_get {arguments}'");
    let steps = [
        format!("'tool:{prefix}skills_list {{}}'"),
        get(json!({"name": "probe-02"})),
        get(json!({"name": "probe-02", "path": "references/guide.md"})),
        get(json!({"name": "probe-03"})),
        format!("'host:{program} --home {} yank probe-01'", home.display()),
        get(json!({"name": "probe-01"})),
    ];
    let truth = s.json(&format!(
        "python3 -B '{RIG}/drive' --tools '{}' --out out --seed seed {harness} {}",
        tools(),
        steps.join(" ")
    ));
    assert_eq!(
        (&truth["preloaded"], &truth["loaded"]),
        (&json!(["probe-04"]), &json!(["probe-04", "probe-02"]))
    );
    assert_true(&s, &truth);
    assert_has!(sent(&s), "DESC_probe-01", "Only a person", "has revoked", "LAST_WORD");
    assert!(!sent(&s).contains("DESC_probe-03"));
    assert_eq!(
        s.rows("SELECT skill FROM events WHERE event = 'skill_listed' ORDER BY 1"),
        ["probe-01", "probe-02", "probe-04"]
    );
    assert_eq!(s.rows("SELECT abnormal FROM sessions"), ["0"]);
}

#[test]
fn claude_code_loads_over_mcp() {
    over_mcp("claude-code", ".claude.json", "mcp__lockmount__");
}

#[test]
fn gemini_cli_loads_over_mcp() {
    over_mcp("gemini-cli", ".gemini/settings.json", "mcp_lockmount_");
}

#[test]
fn npx_skills_installs_the_mounts_files_from_the_site_and_refuses_a_changed_one() {
    let s = awkward();
    s.sh("lockmount publish --skills skills site; lockmount run --harness site --skills skills -- sh -c 'cp -r $LOCKMOUNT_SKILLS/ mounted; rm -rf mounted/.lockmount'").ok();
    let ran = s.offline(&format!(
        "python3 -m http.server -b 127.0.0.1 -d site 8000 >&2 & wait_until curl -sf -o /dev/null 127.0.0.1:8000
         add() {{ mkdir $1; (cd $1; DO_NOT_TRACK=1 {}/skills/node_modules/.bin/skills add --agent codex -y http://127.0.0.1:8000 >&2); }}
         add first; diff -r mounted first/.agents/skills; test ! -x first/.agents/skills/a/scripts/run.sh
         for zip in site/.well-known/agent-skills/archives/a-*.zip; do echo >> $zip; done
         add second; ls second/.agents/skills",
        tools()
    ));
    assert_eq!(ran.ok(), "folded\nmessy\n");
}

#[test]
fn claude_code_installs_from_the_marketplace() {
    let s = awkward();
    s.write("serve.py", "import http.server as h, ssl
server, tls = h.HTTPServer(('127.0.0.1', 443), h.SimpleHTTPRequestHandler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain('cert.pem', 'key.pem')
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()");
    let ran = s.offline(&format!(
        "lockmount publish --skills skills --name team --url https://skills.example/site site >&2
         echo 127.0.0.1 skills.example > hosts; mount --bind hosts /etc/hosts
         openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=skills.example -addext subjectAltName=DNS:skills.example -keyout key.pem -out cert.pem 2> said
         python3 serve.py & wait_until curl -sf -o /dev/null --cacert cert.pem https://skills.example
         export NODE_EXTRA_CA_CERTS=$PWD/cert.pem PATH={}/pkg/claude/node_modules/.bin:$PATH
         claude plugin validate site >&2
         claude plugin marketplace add https://skills.example/site/.claude-plugin/marketplace.json >&2
         claude plugin install team@team >&2; ls user/.claude/plugins/cache/team/team/*/skills",
        tools()
    ));
    assert_eq!(ran.ok(), "a\nfolded\nmessy\n");
}

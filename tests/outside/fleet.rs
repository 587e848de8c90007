//! A fleet on a real S3 server, a web server, query engines and OpenTelemetry's definitions.

use lockmount_accesslog::{RouterInput, RouterMode, SignalKind, Trigger};
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::fleet::ON;
use crate::support::history::{Story, enter, offer, team};
use crate::support::kernel;
use crate::support::{ROOT, Ran, Scratch, tools};

/// With SeaweedFS serving the bucket `fleet`. `up` starts it again, and `$server` is its process.
pub fn with_s3(s: &Scratch, script: &str) -> Ran {
    with_s3_users(s, &[json!({"name": "anonymous", "actions": ["Read", "List"]})], script)
}

/// The same, with these identities beside the administrator's.
pub fn with_s3_users(s: &Scratch, users: &[Value], script: &str) -> Ran {
    let mut actions = vec![
        json!({"name": "ops", "credentials": [{"accessKey": "id", "secretKey": "secret"}], "actions": ["Admin", "Read", "Write", "List"]}),
    ];
    actions.extend_from_slice(users);
    // It gets a /tmp of its own, where it keeps sockets.
    s.write("weed/s3.json", json!({"identities": actions}).to_string());
    s.offline(&format!(
        "{ON}; export AWS_ENDPOINT=http://127.0.0.1:8333 AWS_ACCESS_KEY_ID=id AWS_SECRET_ACCESS_KEY=secret
         s3() {{ path=$1; shift; curl -sf -m 5 -o /dev/null --aws-sigv4 aws:amz:us-east-1:s3 -u id:secret -H x-amz-content-sha256:UNSIGNED-PAYLOAD -X PUT $AWS_ENDPOINT/$path \"$@\"; }}
         has_bucket() {{ s3 fleet/probe -d x || {{ s3 fleet; false; }}; }}
         up() {{
             unshare -m sh -c 'exec 9< \"$0\"; mount --bind weed /tmp; cd /tmp; exec /proc/self/fd/9 \"$@\"' '{}/seaweedfs/bin/weed' \
                 server -ip 127.0.0.1 -dir . -master.peers none -master.volumeSizeLimitMB 100 -volume.max 100 -s3 -s3.config s3.json >> weed.log 2>&1 & server=$!
             wait_until has_bucket
         }}
         up; {script}",
        tools()
    ))
}

#[test]
fn three_hosts_follow_two_publishers_and_lose_a_yanked_skill_while_they_run() {
    let s = Scratch::with(&["a", "b"]);
    s.fleet("s3://fleet/prod", &["p", "q"], &["h1", "h2", "h3"]);
    s.write("p/sets/default.yaml", "production: true\nskills: [a, b]");
    (0..8).for_each(|at| s.skill(&format!("more/s{at}"), "", ""));
    s.script(
        "agent",
        "cd $LOCKMOUNT_SKILLS; cat a/SKILL.md > /dev/null; touch $1; wait_until test ! -e a; ls",
    );
    let ran = with_s3(
        &s,
        "on p add skills >&2; on p push
         for n in 0 1 2 3; do on p add more/s$n >&2 & all=\"$all $!\"; on q add more/s$((n + 4)) >&2 & all=\"$all $!\"; done; wait_for $all
         fails_with 1 env AWS_SECRET_ACCESS_KEY=wrong lockmount --home p push
         for host in h1 h2 h3; do
             on $host pull; env -u AWS_ACCESS_KEY_ID -u AWS_SECRET_ACCESS_KEY lockmount --home $host pull --watch &
             on $host run --session $host --ship s3://fleet/prod -- ./agent $PWD/$host.ready & sessions=\"$sessions $!\"; wait_until test -e $host.ready
         done
         on q pull; began=$(date +%s.%N); on q yank a >&2; wait_for $sessions
         awk \"BEGIN { print \\\"the yank took\\\", $(date +%s.%N) - $began }\" >&2
         on p collect; on p yank a --dry-run --json > reach",
    );
    println!("{}", ran.err);
    assert_has!(ran.err, "403 Forbidden");
    assert_eq!(ran.ok(), "b\n".repeat(3), "each host's session keeps b alone");
    assert_eq!(s.states_in("h3").len(), 10);
    assert_eq!(s.json("cat reach")["loaded"], json!(["h1", "h2", "h3"]));
}

#[test]
fn duckdb_and_a_new_collector_see_only_what_a_purge_has_left() {
    let s = Scratch::with(&["a"]);
    s.fleet("s3://fleet/prod", &["p"], &["h", "analyst"]);
    s.write("engines.py", ENGINES);
    let ran = with_s3(&s, &format!(
        "for user in gone kept; do
             on h run --skills skills --label user=$user -- cat user/.agents/skills/a/SKILL.md >&2
         done
         on p push; on h ship; on h ship file://$PWD/bucket; on p hosts enroll h >&2
         on p purge --label user=gone --yes; on p purge --label user=gone --yes --from file://$PWD/bucket
         on analyst collect; on analyst sql --json 'SELECT labels, signature FROM sessions' > left
         env -i '{}'/duckdb/bin/python engines.py duckdb '{ROOT}/packaging/sql'",
        tools()
    ));
    let answer: Value = serde_json::from_str(ran.ok().lines().last().unwrap()).unwrap();
    assert_eq!([&answer[0][0]["offered"], &answer[0][0]["loaded"]], [1, 1], "{answer}");
    let left = serde_json::json!([{"labels": "{\"user\":\"kept\"}", "signature": "enrolled"}]);
    assert_eq!(s.json("cat left"), left);
}

#[test]
fn a_server_that_stops_in_mid_transfer_loses_and_doubles_nothing() {
    let s = Scratch::with(&["a", "big"]);
    (0..1500).for_each(|at| s.write(&format!("skills/big/data/{at}"), format!("{at}").repeat(500)));
    s.sh("lockmount --home p add skills/a").ok();
    s.fleet("s3://fleet", &["p"], &["h"]);
    enter(&s.root.join("h"), team().into_iter().step_by(5));
    let ran = with_s3(
        &s,
        "is_under_way() { test $(grep -c $mark said) -gt 60; }
         lacks_big() { on h list > list; fails_with 1 grep big list; }
         cut() { mark=$1; shift; : > said; LOCKMOUNT_LOG=lockmount=debug lockmount \"$@\" 2> said >&2 & client=$!
             wait_until is_under_way; kill -9 $server
             fails_with 1 wait $client; grep -v ^debug: said >&2; }
         on p push; on h pull
         cut blobs/ --home p add skills/big; on h run -q --require a -- ls user/.agents/skills; up
         on h pull; lacks_big; on p push --json > pushed
         cut blobs/ --home h pull; lacks_big; on h verify >&2; up; on h pull --json > pulled; on h verify >&2
         cut records/ --home h ship; up; on h ship; on p collect",
    );
    assert_has!(ran.err, "NOT PUSHED");
    assert_eq!(ran.ok(), "a\n");
    assert!(s.json("cat pulled")["files"].as_u64().unwrap() < 1500);
    assert_eq!(s.states_in("h"), ["a r1 allowed", "big r1 allowed"]);
    assert_eq!(s.json("lockmount --home p uses --json"), s.json("lockmount --home h uses --json"));
}

#[test]
fn a_host_pulls_from_any_web_server_whose_certificate_it_trusts() {
    let s = Scratch::with(&["a"]);
    s.fleet("https://localhost:8443/site", &["p"], &["h"]);
    s.write("serve.py", "import http.server as h, ssl\ns = h.ThreadingHTTPServer(('127.0.0.1', 8443), h.SimpleHTTPRequestHandler)\nc = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)\nc.load_cert_chain('tls.crt', 'tls.key')\ns.socket = c.wrap_socket(s.socket, server_side=True)\nopen('up', 'w')\ns.serve_forever()");
    let ran = s.offline(&format!(
        "{ON}; rm p/config.yaml; on p add skills; on p push file://$PWD/site
         openssl req -x509 -newkey ed25519 -nodes -keyout tls.key -out tls.crt -subj /CN=localhost -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
         python3 serve.py & wait_until test -e up; fails_with 1 on h pull; SSL_CERT_FILE=tls.crt lockmount --home h pull"
    ));
    assert_has!(ran.err, "invalid peer certificate");
    ran.ok();
    assert_eq!(s.states_in("h"), ["a r1 allowed"]);
}

const ENGINES: &str = "
import json, sys
def statements(name):
    return [it for part in (name, 'uses', 'effects') for it in open(f'{sys.argv[2]}/{part}.sql').read().split(';\\n') if 'CREATE OR' in it]
if sys.argv[1] == 'duckdb':
    import duckdb
    duckdb.sql(\"SET VARIABLE records = 'bucket/records/v1'\")
    for it in statements('duckdb'): duckdb.sql(it)
    def table(query):
        rows = duckdb.sql(query)
        return [dict(zip(rows.columns, row)) for row in rows.fetchall()]
else:
    from chdb import session
    db = session.Session()
    db.query(\"CREATE FUNCTION records AS (part) -> concat('http://127.0.0.1:8333/fleet/records/v1/', part, '/*/*/*.parquet')\")
    for it in statements('clickhouse'): db.query(it)
    def table(query):
        return json.loads(db.query(query + ' SETTINGS output_format_json_quote_64bit_integers = 0', 'JSON').bytes())['data']
ask = lambda query: list(table(query)[0].values())[0]
counts = [ask('SELECT count(DISTINCT host) FROM sessions'), ask('SELECT count(*) FROM trials'), ask(\"SELECT count(*) FROM outcomes WHERE key = 'stars' AND value = 5\")]
print(json.dumps([table('SELECT * FROM uses'), counts, *map(table, sys.argv[3:])]))
";

#[test]
fn duckdb_and_clickhouse_give_the_figures_of_the_hosts_added_up() {
    let (s, hosts) = (Scratch::empty(), ["h1", "h2", "h3"]);
    let stories = || {
        let mut odd = [offer("a"), offer("a@r2"), offer("b"), offer("c"), offer("d")];
        (odd[0].in_scope, odd[2].activation, odd[3].contested, odd[4].in_scope) =
            (true, lockmount_skill::Activation::Manual, true, true);
        odd[2].is_linked = true;
        odd[4].files = 0;
        let odd = (9000..9003).map(move |number| {
            let mut story = Story::new(number, 1.0, odd.clone());
            story
                .read(0, "x")
                .load(1)
                .load_again(1)
                .load_by(2, Trigger::Person)
                .run(2, "x", 1)
                .load(3)
                .read(0, "y");
            story
        });
        // Every third story is of the same host. The last conversation's past is in no log.
        let resumed = (0..9).map(|number| {
            let mut story = Story::new(9100 + number, 0.5, ["held", "run", "agents"].map(offer));
            match number {
                0..3 => story.converse(SignalKind::Begun, 7).load(0).load_by(2, Trigger::Preload),
                3..6 => story.converse(SignalKind::Resumed, 7).run_without_code(1, "x"),
                _ => story.converse(SignalKind::Resumed, 8).run_without_code(1, "x"),
            };
            story
        });
        let routed = (9200..9203).map(|number| {
            let mut story = Story::new(number, 1.0, ["sent", "ignored", "named"].map(offer));
            story.route(RouterMode::On, RouterInput::Prompts);
            story.rank(None, &[(0, Some(25)), (1, Some(30))]).load(0).load(2);
            story
        });
        team()
            .into_iter()
            .filter(|it| it.start.time > lockmount_accesslog::Time::now().days_before(6))
            .chain(odd)
            .chain(resumed)
            .chain(routed)
    };
    s.fleet("s3://fleet", &[], &hosts);
    hosts
        .iter()
        .zip(0..)
        .for_each(|(host, at)| drop(enter(&s.root.join(host), stories().skip(at).step_by(3))));
    let count = enter(&s.root.join("whole"), stories()).history().sessions(None).unwrap().len();
    s.write("engines.py", ENGINES);
    let ran = with_s3(&s, &format!(
        "ship() {{ for host in h1 h2 h3; do on $host ship; on $host ship file://$PWD/bucket; done; }}
         ship; for stars in 4 5; do for host in h1 h2 h3; do on $host outcome s9000 stars=$stars || :; done; ship; done
         for engine in duckdb chdb; do env -i AWS_EC2_METADATA_DISABLED=true '{}'/$engine/bin/python engines.py $engine '{ROOT}/packaging/sql'; done",
        tools()
    ));
    let (whole, own) = (
        s.json("lockmount --home whole uses --json"),
        hosts.map(|host| s.json(&format!("lockmount --home {host} uses --json"))),
    );
    let figure = |all: &Value, skill: &Value, name: &str| {
        let row = all.as_array().unwrap().iter().find(|it| it["skill"] == *skill).unwrap();
        let trigger = name.strip_prefix("by_").map(|it| &row["by_trigger"][it]["loaded"]);
        row.get(name).or(trigger).or(row["evidence"].get(name)).unwrap().as_f64()
    };
    assert_eq!(figure(&whole, &json!("held"), "carried"), Some(3.0));
    let answers =
        Vec::from_iter(ran.ok().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_eq!(answers.len(), 2);
    for answer in answers {
        assert_eq!(
            (answer[0].as_array().unwrap().len(), &answer[1]),
            (whole.as_array().unwrap().len(), &json!([3, count - 15, 1]))
        );
        for row in answer[0].as_array().unwrap() {
            for (name, found) in row.as_object().unwrap().iter().skip(2) {
                let is_sum = !["rate", "through", "_ms", "per_"].iter().any(|it| name.contains(it));
                let expected = if is_sum {
                    own.iter().map(|it| figure(it, &row["skill"], name)).sum()
                } else {
                    figure(&whole, &row["skill"], name)
                };
                assert_eq!(
                    found.as_f64().map(|it| it as f32),
                    expected.map(|it| it as f32),
                    "{name} of {row}"
                );
            }
        }
    }
}

#[test]
fn both_engines_have_the_outcomes_of_the_collector_and_say_whether_a_skill_helps() {
    let s = Scratch::with_origin();
    s.fleet("s3://fleet", &[], &["h", "c"]);
    let is_recent =
        |story: &Story| story.start.time > lockmount_accesslog::Time::now().days_before(6);
    enter(&s.root.join("h"), team().into_iter().filter(is_recent));
    let script = "ago 20; for id in derived given removed; do session $id \"change $id One\" --home ../h; done; git push -q; git fetch -q";
    s.in_git(script).ok();
    s.write("engines.py", ENGINES);
    let outcomes = "SELECT session, key, value, from_git FROM outcomes JOIN sessions USING (id) \
                    WHERE session IN ('derived', 'given', 'removed') ORDER BY session, key";
    let commits = "SELECT branch, commit_id, parent_id, certain FROM commits ORDER BY commit_id";
    let tools = tools();
    let ran = with_s3(&s, &format!(
        "on h outcome given merged=false cost=1; on h outcome removed cost=1; on h ship; on c collect
         on c outcome --from-git --clone work; on c outcome given cost=2
         on c sql --json \"SELECT session, rowid % 3 + 2 * (arm = 'treated') AS grade FROM
             (SELECT *, row_number() OVER () AS rowid FROM trials)\" |
             python3 -c 'import json, sys; [print(json.dumps(row)) for row in json.load(sys.stdin)]' | on c outcome --from -
         on c ship; on c outcome removed cost= kept=; on c ship; on h outcome derived cost=3; on h ship; on c collect
         for path in $(curl -sf \"$AWS_ENDPOINT/fleet?list-type=2\" | grep -o 'records/[^<]*parquet'); do
             curl -sf --create-dirs -o bucket/$path $AWS_ENDPOINT/fleet/$path
         done
         for engine in duckdb chdb; do
             env -i AWS_EC2_METADATA_DISABLED=true '{tools}'/$engine/bin/python engines.py $engine '{ROOT}/packaging/sql' \
                 \"{outcomes}\" '{commits}' \"SELECT * FROM effects WHERE key = 'grade'\"
         done"
    ));
    let at_collector = |query: &str| s.json(&format!("lockmount --home c sql --json \"{query}\""));
    let expected = at_collector(&outcomes.replace(" JOIN sessions USING (id)", ""));
    assert_eq!(expected.as_array().unwrap().len(), 16, "{expected}\n{}", ran.err);
    let lifts = s.json("lockmount --home c lift retry-budget --outcome grade --json");
    let lift =
        lifts.as_array().unwrap().iter().find(|row| row["method"] == "offer_effect").unwrap();
    let without_fractions = |rows: &Value| rows.to_string().replace(".0,", ",");

    let answers: Vec<Value> =
        ran.ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(answers.len(), 2);
    for answer in answers {
        assert_eq!(without_fractions(&answer[2]), without_fractions(&expected));
        assert_eq!(answer[3], at_collector(commits));
        let effect = &answer[4][0];
        assert_eq!(
            [&effect["treated"], &effect["controls"]],
            [&lift["with"]["sessions"], &lift["without"]["sessions"]]
        );
        let figure = |value: &Value| value.as_f64().unwrap();
        assert!(
            (figure(&effect["difference"]) - figure(&lift["estimate"]["difference"])).abs() < 1e-9,
            "{effect}"
        );
        assert!(figure(&effect["low"]) > 1.0 && figure(&effect["high"]) < 3.0, "{effect}");
    }
}

#[test]
fn both_engines_read_a_released_batch_alone_and_beside_a_new_one() {
    let s = Scratch::empty();
    let linked = lockmount_accesslog::Offer { is_linked: true, ..offer("linked") };
    enter(&s.root.join("new"), [Story::new(0, 0.0, [linked])]);
    s.write("engines.py", ENGINES);
    let tools = tools();
    let script = format!(
        "tar --extract --no-same-owner --file '{ROOT}/tests/released/v1.tar.gz' bucket
         ask() {{
             for file in $(cd bucket; find records -type f); do
                 # The server takes several seconds to make its first volume.
                 wait_until s3 fleet/$(echo $file | sed s/=/%3D/g) --data-binary @bucket/$file
             done
             for engine in duckdb chdb; do
                 env -i AWS_EC2_METADATA_DISABLED=true '{tools}'/$engine/bin/python \\
                     engines.py $engine '{ROOT}/packaging/sql'
             done
         }}
         ask; lockmount --home new ship file://$PWD/bucket >&2; ask"
    );
    let runs_unobserved = |line: &str| {
        let answer: Value = serde_json::from_str(line).unwrap();
        let rows = answer[0].as_array().unwrap().iter();
        rows.map(|row| (row["skill"].as_str().unwrap(), row["runs_unobserved"].clone())).collect()
    };
    let answers: Vec<Value> = with_s3(&s, &script).ok().lines().map(runs_unobserved).collect();
    let alone = json!({"clock": 0, "ledger": 0});
    let beside = json!({"clock": 0, "ledger": 0, "linked": 1});
    assert_eq!(answers, [alone.clone(), alone, beside.clone(), beside]);
}

const COLLECTOR: &str = "
import http.server as h, json, os
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
class Collector(h.BaseHTTPRequestHandler):
    def do_POST(self):
        logs = ExportLogsServiceRequest.FromString(self.rfile.read(int(self.headers['content-length']))).resource_logs[0]
        is_open = os.path.exists('open') and (self.path, self.headers['x-key'], self.headers['content-type']) == ('/v1/logs', 'a b', 'application/x-protobuf')
        for it in logs.scope_logs[0].log_records if is_open else []:
            known = {pair.key: getattr(pair.value, pair.value.WhichOneof('value')) for pair in [*logs.resource.attributes, *it.attributes]}
            print(json.dumps({'name': it.event_name, 'seconds': it.time_unix_nano // 10**9, **known}), flush=True)
        self.send_response(200 if is_open else 503)
        self.end_headers()
server = h.HTTPServer(('127.0.0.1', 4318), Collector)
open('up', 'w')
server.serve_forever()
";

#[test]
fn events_and_decisions_reach_a_collector_once_as_the_official_definitions_read_them() {
    let s = Scratch::with(&["a"]);
    s.write("collector.py", COLLECTOR);
    let ran = s.offline(&format!(
        "{ON}; '{}/otlp/bin/python' collector.py & wait_until test -e up; export LOCKMOUNT_HOST=one OTEL_EXPORTER_OTLP_HEADERS=x-key=a%20b
         lockmount add skills >&2; lockmount run --skills skills --session s --label squad=web -- sh -c 'cd $LOCKMOUNT_SKILLS/a; cat SKILL.md; scripts/run.sh' >&2; lockmount yank a --reason why >&2
         ship='lockmount ship --otlp http://127.0.0.1:4318'; fails_with 1 $ship; touch open; $ship; lockmount outcome s x=1; $ship",
        tools()
    ));
    assert_has!(ran.err, "503");
    let all =
        Vec::from_iter(ran.ok().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_eq!(
        Vec::from_iter(all.iter().map(|it| &it["name"].as_str().unwrap()[10..])),
        ["decision", "decision", "skill_listed", "skill_loaded", "skill_script_run"]
    );
    assert_eq!(
        [&all[1]["lockmount.state"], &all[1]["lockmount.reason"], &all[3]["lockmount.evidence"]],
        ["yanked", "why", "inferred"]
    );
    let keys = [
        "host.name",
        "gen_ai.conversation.id",
        "gen_ai.skill.name",
        "gen_ai.skill.resource.name",
        "process.exit.code",
        "lockmount.label.squad",
        "lockmount.in_lock",
    ];
    assert_eq!(
        json!(keys.map(|key| &all[4][key])),
        json!(["one", "s", "a", "scripts/run.sh", kernel::exit_code(0), "web", true])
    );
    assert!(all.iter().all(|it| it["seconds"].as_i64().unwrap() > 1_700_000_000));
}

//! Pins whole outputs, errors and exit codes of each command.
//!
//! The commands run against the home that the first release wrote, so keys, digests and paths are
//! the same on every machine. After a deliberate change, review the differences with
//! `cargo insta review`, or write them with `INSTA_UPDATE=always cargo test --test cli snapshots`.

use crate::released::Released;

/// What differs from run to run, and the text that takes its place.
const FILTERS: [(&str, &str); 10] = [
    (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z", "[TIME]"),
    (r"\bs-[0-9a-f]{16}\b", "[SESSION]"),
    (r#""id": "[0-9a-f]{32}""#, r#""id": "[ID]""#),
    (r#""pid":\d+"#, r#""pid":[PID]"#),
    (r"[\d.]+ [KMGT]iB free", "[SIZE] free"),
    (r"(shipped .*) \([\d.]+ (Ki)?B\)", "$1 ([SIZE])"),
    (r#"("bytes": )\d{4,}"#, "$1[SIZE]"),
    (r"lockmount-[A-Za-z0-9]{6}\b", "lockmount-[RANDOM]"),
    (r#""target":"[\w:]+""#, r#""target":"[MODULE]""#),
    (r"/tmp/\.tmp\w+", "[SCRATCH]"),
];

/// Runs each line of `commands` in turn, and compares the transcript with the snapshot `name`.
/// In the transcript, a line of standard error starts with `!`.
#[track_caller]
fn assert_transcript(name: &str, commands: &str) {
    let mut script = String::from(
        "export HOME=$PWD/user TMPDIR=$PWD/tmp LOCKMOUNT_HOST=laptop
         show() {
             printf '$ %s\\n' \"$1\"
             status=0
             sh -c \"$1\" > tmp/out 2> tmp/err || status=$?
             cat tmp/out
             sed 's/^/! /' tmp/err
             test $status = 0 || echo \"[exit $status]\"
             echo
         }\n",
    );
    for command in commands.lines().map(str::trim).filter(|line| !line.is_empty()) {
        script += &format!("show {}\n", shlex::try_quote(command).unwrap());
    }
    let transcript = Released::unpack().sh(&script).ok();
    insta::with_settings!({ filters => FILTERS, omit_expression => true, prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!(name, transcript);
    });
}

#[test]
fn the_store() {
    assert_transcript(
        "store",
        r#"
        lockmount list
        lockmount show ledger
        lockmount show ledger@1.0.0 --json
        lockmount list --state held,candidate
        lockmount show clock
        lockmount show deploy
        lockmount show ledgr
        lockmount show ledger@9
        lockmount key
        lockmount add skills
        lockmount add skills/ledger --json
        lockmount add user nowhere
        lockmount add user
        mkdir -p other/ledger; sed s/audit/other/ skills/ledger/SKILL.md > other/ledger/SKILL.md
        lockmount add other
        lockmount show ledger
        lockmount checkout ledger@1.0.0 out
        lockmount checkout ledger@1.0.0 out
        lockmount checkout ledger@1.0.0 out2 --json
        lockmount verify out
        echo more >> out/SKILL.md; lockmount verify out
        lockmount verify out --json
        lockmount verify skills
        lockmount verify
        lockmount gc --keep-used 0s --dry-run
        lockmount gc --keep-used 0s --keep team.lock --json
        lockmount gc --keep-used soon
        rm -rf home/store/blobs/[0-7]*; lockmount verify
        lockmount lock --set team
        rm home/store/registry.db*; lockmount list
        lockmount --home new list
        mkdir new; lockmount --home new list
        "#,
    );
}

#[test]
fn decisions() {
    assert_transcript(
        "decisions",
        r#"
        lockmount decisions
        lockmount decisions mistake --json
        lockmount decisions nothing
        lockmount yank ledger
        lockmount yank ledger@2.0.0 --dry-run
        lockmount yank ledger@1.0.0 --dry-run --json
        lockmount hold ledger@1.0.0 --reason 'to look into'
        lockmount promote ledger@1.0.0 stable
        lockmount allow ledger@1.0.0
        lockmount allow ledger@1.0.0 --reason cleared --json
        lockmount allow ledger --grant shell
        lockmount allow clock
        lockmount allow clock --grant shell,mentions
        lockmount allow clock --grant everything
        lockmount block pushy
        lockmount promote ledger@1.0.0 stable
        lockmount promote ledger beta --json
        lockmount promote ledger 'no spaces'
        lockmount trust project --dry-run
        echo more >> project/.agents/skills/local/SKILL.md; lockmount trust project --json
        lockmount trust project
        lockmount trust project --remove
        lockmount trust nowhere
        lockmount decisions ledger
        "#,
    );
}

#[test]
fn diffs() {
    assert_transcript(
        "diffs",
        r#"
        lockmount diff ledger
        lockmount diff ledger@1.0.0
        lockmount diff ledger@2.0.0 ledger@1.0.0 --json
        lockmount diff ledger skills/ledger
        printf 'a\tb \033[2J\r\n' >> skills/ledger/SKILL.md; printf '\377' > skills/ledger/logo.png
        chmod +x skills/ledger/SKILL.md; lockmount diff skills/ledger
        lockmount list ledger
        lockmount diff ledgr
        lockmount diff ledger ./nowhere
        "#,
    );
}

#[test]
fn disabling() {
    assert_transcript(
        "disabling",
        r#"
        lockmount disable
        lockmount disable ledgr
        lockmount disable ''
        lockmount disable ledger
        lockmount disable ledger --json
        lockmount list ledger
        mkdir -p 'user/.claude/skills/My Notes'; cd user/.claude/skills/My*; printf -- '---\nname: jot\ndescription: x\n---\n' > SKILL.md
        lockmount disable 'My Notes'
        lockmount disable jot
        lockmount disable --json | grep name
        lockmount enable jot
        lockmount enable jot
        lockmount enable my-note
        lockmount enable ledger --json
        "#,
    );
}

#[test]
fn locks() {
    assert_transcript(
        "locks",
        r#"
        lockmount lock
        lockmount lock --set team
        lockmount lock --set team --require leaky --json
        lockmount lock --set team --output saved.lock
        lockmount lock --skills skills
        lockmount lock --set tam
        lockmount lock --require mistake
        lockmount lock --lock nowhere
        echo 'version: 2' > new.lock; lockmount lock --lock new.lock
        echo 'skills: [ledgr]' > a.yaml; lockmount lock --set a.yaml
        echo 'skills: [ledger@9]' > a.yaml; lockmount lock --set a.yaml
        echo 'skills: [{use: ledger, chanel: x}]' > a.yaml; lockmount lock --set a.yaml
        echo 'skills: [{use: ledger, when: 3}]' > a.yaml; lockmount lock --set a.yaml
        echo 'skills: [7]' > a.yaml; lockmount lock --set a.yaml
        echo 'skills: [ledger, {use: leaky, as: ledger}]' > a.yaml; lockmount lock --set a.yaml
        lockmount lock --harness claude
        lockmount catalog --set team
        lockmount catalog --set team --harness claude-code
        lockmount catalog --set team --harness codex --json
        lockmount catalog --set team --harness pi --text
        echo '{budget: 1, skills: [ledger]}' > a.yaml; lockmount catalog --set a.yaml --check
        lockmount catalog --set team --check
        cd project; lockmount lock --set team
        cd project; echo more >> .agents/skills/local/SKILL.md; lockmount lock --set team
        lockmount publish --set team site --json
        lockmount publish --set team site --url https://skills.example
        lockmount publish --set team site --url http://skills.example
        lockmount publish site
        echo 'keep_usd: 3d' > home/config.yaml; lockmount lock
        echo 'version: 2' > home/config.yaml; lockmount lock
        "#,
    );
}

#[test]
fn sessions() {
    assert_transcript(
        "sessions",
        r#"
        lockmount run --lock team.lock --session a -- sh -c 'cd $LOCKMOUNT_SKILLS; cat ledger/SKILL.md none/SKILL.md'
        lockmount run --lock team.lock --session a -- true
        lockmount run --lock team.lock --quiet -- sh -c 'exit 7'
        lockmount run --lock team.lock --log-format json --session b -- true
        lockmount run --lock team.lock -- no-such-program
        lockmount run --lock team.lock -- ./team.lock
        lockmount run --set none -- true
        lockmount run --label a=1 --label a=2 -- true
        lockmount run --session 'not valid' -- true
        lockmount run --lock team.lock --quiet -- lockmount sessions
        lockmount run -- true
        mkdir -p user/.claude/skills; cp -r skills/ledger user/.claude/skills; lockmount run -- true
        cd project; echo more >> .agents/skills/local/SKILL.md; lockmount run --set team --session c -- true
        echo 'skills: [ledger@1.0.0]' > a.yaml; lockmount mount --set a.yaml --session m --background --json at
        lockmount mount --set a.yaml at
        lockmount refresh m
        echo 'skills: [ledger@2.0.0, leaky]' > a.yaml; lockmount refresh m
        echo 'skills: [ledger@2.0.0]' > a.yaml; lockmount refresh m --json
        lockmount yank ledger@2.0.0
        lockmount attach at -- true
        lockmount unmount at
        lockmount unmount at
        lockmount refresh m
        lockmount attach at -- true
        lockmount mcp --harness codex
        lockmount doctor | grep -E 'fuse|mount |mounts|namespaces|home|settings|store|log|remote'
        "#,
    );
}

#[test]
fn the_log() {
    assert_transcript(
        "log",
        r#"
        lockmount sessions
        lockmount sessions one
        lockmount sessions one --json
        lockmount sessions none
        lockmount events
        lockmount events --session one --json
        lockmount events --session two --follow
        lockmount uses
        lockmount uses --by version,squad
        lockmount uses --skill ledger --json
        lockmount uses --skill ledgr
        lockmount uses --by colour
        lockmount uses --never-loaded
        lockmount uses --since then
        lockmount outcome two merged=false --json
        lockmount outcome three merged=true fixes=1
        lockmount outcome none merged=true
        lockmount outcome one merged=perhaps
        printf 'session,merged\none,so so\n' | lockmount outcome --from -
        lockmount lift ledger --outcome merged
        lockmount lift ledger --outcome fixes --baseline 1.0.0 --json
        lockmount lift ledger --outcome merge
        lockmount yank ledger@2.0.0 > /dev/null; lockmount suggestions --until 2027-01-01
        lockmount suggestions --until 2027-01-01 --json
        lockmount suggestions --until 2027-01-01 --patch
        lockmount suggestions none
        lockmount gaps --until 2027-01-01
        lockmount outcome two stars=3 2> /dev/null; lockmount gaps --outcome stars; lockmount outcome two stars= 2> /dev/null
        lockmount report --output report.html
        lockmount export --view offers --format csv
        lockmount export --view outcomes --since 2020-01-01 --until 2100-01-01
        lockmount sql 'SELECT skill, count(*) FROM events GROUP BY 1'
        lockmount sql 'SELECT * FROM nothing'
        lockmount sql 'DELETE FROM events'
        lockmount derive
        lockmount derive one --json
        lockmount prune --older-than 0s --dry-run
        lockmount prune --older-than 0s --json
        lockmount derive one
        mkdir new; lockmount --home new sessions
        lockmount --home new uses
        seq 9999 > home/access.db; rm -f home/access.db-*; lockmount sessions
        "#,
    );
}

#[test]
fn intake() {
    assert_transcript(
        "intake",
        r#"
        lockmount lint skills stranger
        lockmount lint stranger/clock --harness codex --strict --json
        lockmount lint stranger/clock --sarif
        lockmount lint user
        lockmount lint skills --workspace nowhere
        lockmount import stranger --dry-run
        lockmount --home fresh import stranger --dry-run
        echo 'Then stop.' >> stranger/clock/SKILL.md; lockmount import stranger --skill clock
        lockmount import stranger/pushy --json
        lockmount import stranger --skill clok
        lockmount import 'no such place'
        echo '{"skills": {"a": {"source": "x", "sourceType": "npm"}}}' > skills-lock.json; lockmount import skills-lock.json
        lockmount import skills-lock.json --ref main
        echo 'policy: {reviewer: "sh -c \"echo No.; exit 1\"", scanners: {broken: "false"}}' > home/config.yaml
        lockmount import skills/ledger --dry-run
        lockmount sandbox clock
        lockmount exec ledger total --check
        lockmount source list
        lockmount source add source
        lockmount source add skills
        lockmount source sync
        lockmount source sync --json
        lockmount source sync other
        lockmount source remove source
        lockmount source remove source
        lockmount source sync
        lockmount source add https://me:secret@git.example/acme/skills.git --json
        "#,
    );
}

#[test]
fn remotes() {
    assert_transcript(
        "remotes",
        r#"
        lockmount push
        lockmount push ftp://host/path
        lockmount push file://$PWD/bucket
        lockmount push file://$PWD/second --json
        lockmount --home host pull file://$PWD/nothing
        lockmount --home host pull file://$PWD/bucket
        printf 'remote: file://%s/bucket\ntrusted_keys: [../publisher.pub]\n' $PWD > host/config.yaml
        lockmount --home host pull
        lockmount --home host pull --json
        lockmount --home host push
        echo 'skills: [nothing]' > home/sets/broken.yaml; lockmount push file://$PWD/bucket
        lockmount ship file://$PWD/bucket
        lockmount ship file://$PWD/bucket --json
        lockmount --home host collect
        lockmount --home host collect --json
        lockmount --home host pull --forget
        lockmount --home host pull --forget
        echo damaged > bucket/skills/v1/index.json; lockmount --home host pull
        "#,
    );
}

//! What leaves lockmount, in the programs that analysts open it with.

use crate::assert_has;
use crate::support::Scratch;
use crate::support::history::{Story, enter, offer, team};

#[test]
fn duckdb_reads_each_export_as_the_log_has_it() {
    let s = Scratch::empty();
    let mut awkward = Story::new(9999, 1.0, [offer("a")]);
    awkward.read(0, "é, \"x\"\ny").run(0, "x.sh", 3);
    // More than one of Parquet's row groups.
    let many =
        (10_000..10_500).map(|at| Story::new(at, 1.0, (0..100).map(|it| offer(&format!("s{it}")))));
    enter(&s.root.join("home"), team().into_iter().chain([awkward]).chain(many));
    for (view, figures) in [
        (
            "events",
            "count(*), count(path), sum(tokens), sum(exit_code), max(length(path)), max(path), count(DISTINCT time)",
        ),
        ("outcomes", "count(*), CAST(sum(value) AS INTEGER)"),
        ("trials", "count(digest), min(arm), max(share)"),
    ] {
        let expected = s.json(&format!("lockmount sql --json 'SELECT {figures} FROM {view}'"));
        let expected =
            serde_json::Value::from_iter(expected[0].as_object().unwrap().values().cloned());
        for format in ["parquet", "csv", "jsonl"] {
            s.write("read.py", format!("import duckdb, json\nprint(json.dumps(duckdb.sql(\"SELECT {figures} FROM 'out.{format}'\").fetchall()[0]))"));
            let tools = crate::support::tools();
            let found = s.json(&format!("lockmount export --view {view} --format {format} -o out.{format}; '{tools}/duckdb/bin/python' read.py"));
            assert_eq!(found, expected, "{view} as {format}");
        }
    }
}

/// With `LOCKMOUNT_SCREENSHOT` set, it also saves the picture for the README.
#[test]
fn the_report_sorts_and_keeps_text_as_text_in_a_browser() {
    let browse = |s: &Scratch, what: &str| {
        s.sh_under(&["unshare", "-Urn"], &format!("chromium --headless --no-sandbox --disable-gpu --hide-scrollbars {what} file://$PWD/report.html")).ok()
    };
    let s = Scratch::empty();
    enter(&s.root.join("home"), team());
    s.write("home/config.yaml", "outcomes: {merged: higher}\ndollars_per_million_tokens: 3\n");
    s.sh("lockmount report -o report.html; fails_with 1 grep -E 'src=|href=|url\\(|@import' report.html").ok();
    if let Ok(file) = std::env::var("LOCKMOUNT_SCREENSHOT") {
        browse(&s, &format!("--window-size=1200,1735 --screenshot='{file}'"));
    }

    let evil = "</text></script><img src=x onerror=\"document.title='broken'\">";
    let mut story = Story::new(
        9999,
        1.0,
        [lockmount_accesslog::Offer { catalog_tokens: 999, label: evil.into(), ..offer("evil") }],
    );
    story.load(0);
    enter(&s.root.join("home"), [story]);
    // Only another host can send such a name.
    let log = rusqlite::Connection::open(s.root.join("home/access.db")).unwrap();
    log.execute("UPDATE version SET skill = ?1 WHERE skill = 'evil'", [evil]).unwrap();
    log.execute("DELETE FROM summary", []).unwrap();
    s.sh("lockmount report -o report.html").ok();
    let script = "<script>const names = () => [...skills.tBodies].map(it => it.querySelector('b').textContent.slice(0, 7)).join(' ');
        const [name, cost] = [0, 7].map(at => skills.querySelectorAll('button')[at]); cost.click(); const dear = names(); name.click(); name.click();
        document.body.textContent = [document.title, document.images.length, document.querySelectorAll('svg').length > 2, dear, names()].join('|')</script>";
    s.write("probe", script);
    s.sh("cat probe >> report.html").ok();
    assert_has!(
        browse(&s, "--dump-dom"),
        "Skills in use|0|true|&lt;/text&gt; brand-v sql-rev",
        "|sql-rev retry-b release"
    );
}

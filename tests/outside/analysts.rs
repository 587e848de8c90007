//! What leaves lockmount, in the programs that analysts open it with.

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

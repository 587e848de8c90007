//! What a search costs in a store of 50,000 skills, and a prompt's routing in a lock of 1,000.

use std::cell::{Cell, RefCell};
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::time::Instant;

use serde_json::json;

use crate::history::Dice;
use crate::{Bench, LOCKMOUNT, compare, time};

/// The word that picks these rows.
pub const GROUP: &str = "Search";

const SKILLS: usize = 50_000;

/// How many different words there are. As in a language, a few are very common and most are rare.
const VOCABULARY: f64 = 100_000.0;

fn words(dice: &mut Dice, count: usize) -> String {
    let word = |_| format!("w{}", VOCABULARY.powf(dice.roll()) as u32);
    (0..count).map(word).collect::<Vec<_>>().join(" ")
}

/// Fills a store with skills of a usual length, and prints the rows of the benchmark's table.
pub fn measure(bench: &Bench) {
    if !bench.wants(GROUP) {
        return;
    }
    let mut dice = Dice(1);
    for number in 0..SKILLS {
        let folder = bench.path(&format!("many/{}/skill-{number}", number / 5000));
        let description = words(&mut dice, 30);
        let body = words(&mut dice, 600);
        fs::create_dir_all(&folder).unwrap();
        let text = format!("---\nname: skill-{number}\ndescription: {description}\n---\n{body}\n");
        fs::write(folder.join("SKILL.md"), text).unwrap();
    }
    for part in 0..SKILLS / 5000 {
        bench.run(&format!("lockmount --home searched add many/{part}"));
    }

    let task = words(&mut dice, 30);
    let search = || bench.run(&format!("lockmount --home searched search {task}"));
    let started = Instant::now();
    search();
    println!(
        "| The first search of 50,000 skills | {:.0} s | | | |",
        started.elapsed().as_secs_f64()
    );
    let nothing: &dyn Fn() = &|| ();
    let grep = || bench.run("grep -rlw w500 many");
    let [searched, grepped] = time(9, [(nothing, &search), (nothing, &grep)]);
    let missed = if searched > 200.0 { ", **missed**" } else { "" };
    compare(
        &format!("A later search, for 30 words (must: 200 ms{missed})"),
        searched,
        "`grep -r` for one",
        grepped,
        None,
        None,
    );
    measure_routing(bench, &words(&mut dice, 100));
}

/// Stands in for Claude Code. For each line of its input it runs the hook, and prints the reply.
const HARNESS: &str = r#"#!/bin/sh
while read -r event payload; do
    reply=$(printf %s "$payload" | "$HOOK" __hook "${LOCKMOUNT_LOCK%/*}" "$event")
    printf '%s\n' "$reply"
done
"#;

/// Times the whole hook of a prompt, each time in a new conversation, which gets all 20 descriptions.
fn measure_routing(bench: &Bench, prompt: &str) {
    let names: String = (0..1000).map(|number| format!("- skill-{number}\n")).collect();
    fs::write(bench.path("routed.yaml"), format!("router: on\nskills:\n{names}")).unwrap();
    fs::write(bench.path("claude"), HARNESS).unwrap();
    fs::set_permissions(bench.path("claude"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut run = bench.command("lockmount --home searched run -q --set ./routed.yaml -- ./claude");
    run.env("HOOK", LOCKMOUNT).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut session = run.spawn().unwrap();
    let replies = RefCell::new(BufReader::new(session.stdout.take().unwrap()).lines().zip(0..));
    let conversation = Cell::new(0);
    let hook = |event: &str| {
        let payload = json!({ "session_id": conversation.get().to_string(), "prompt": prompt });
        writeln!(session.stdin.as_ref().unwrap(), "{event} {payload}").unwrap();
        let (reply, count) = replies.borrow_mut().next().unwrap();
        conversation.set(count + 1);
        reply.unwrap()
    };
    let route = || assert_eq!(hook("UserPromptSubmit").matches("(file: ").count(), 20);
    let nothing: &dyn Fn() = &|| ();
    let [routed, plain] = time(21, [(nothing, &route), (nothing, &|| drop(hook("Stop")))]);
    assert!(session.wait().unwrap().success());
    let missed = if routed > 30.0 { ", **missed**" } else { "" };
    let row = format!("Routing a prompt of 100 words among 1,000 skills (must: 30 ms{missed})");
    compare(&row, routed, "a hook that ranks nothing", plain, None, None);
}

//! What a search costs in a store of 50,000 skills.

use std::fs;
use std::time::Instant;

use crate::history::Dice;
use crate::{Bench, compare, time};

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
}

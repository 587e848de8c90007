use std::{env, fs};

use crate::support::Scratch;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/cli.md");
const START: &str =
    "<!-- The rest is generated: LOCKMOUNT_BLESS=1 cargo test --test cli docs -->\n";

fn sections(s: &Scratch, command: &str) -> String {
    let help = s.sh(&format!("COLUMNS=100 {command} --help")).ok();
    let lines = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = lines.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let names = names.filter_map(|line| line.split_whitespace().next()).filter(|n| *n != "help");
    let below = String::from_iter(names.map(|name| sections(s, &format!("{command} {name}"))));
    format!("\n## {command}\n\n```text\n{help}```\n{below}")
}

#[test]
fn the_command_reference_is_the_help() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (written, _) = page.split_once(START).unwrap();
    let wanted = format!("{written}{START}{}", sections(&Scratch::empty(), "lockmount"));
    match env::var_os("LOCKMOUNT_BLESS") {
        Some(_) => fs::write(PAGE, wanted).unwrap(),
        None => assert!(page == wanted, "docs/cli.md is out of date. {START}"),
    }
}

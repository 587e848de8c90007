//! The report in Chromium, on a phone and on a desktop.

use lockmount_accesslog::Offer;
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::history::{Story, enter, offer, team};
use crate::support::{Scratch, TESTS};

/// Runs `script` on the report in a browser that has no network, and returns the script's value in
/// each view that `options` name.
fn browse(s: &Scratch, options: &str, script: &str) -> Vec<Value> {
    let command = format!("'{TESTS}/outside/browse' report.html {options} < '{script}'");
    let printed = s.sh_under(&["unshare", "-Urn"], &command).ok();
    let results: Vec<Value> = serde_json::from_str(&printed).unwrap();
    let value = |mut result: Value| {
        assert_eq!(result["requests"], 1, "the page itself is the only request");
        result["value"].take()
    };
    results.into_iter().map(value).collect()
}

/// Returns a home with a team's sessions, a rollout and a yank.
fn team_home() -> Scratch {
    let s = Scratch::with(&["go-errors", "deploy-helper"]);
    let mut stories = team();
    for (number, story) in stories.iter_mut().enumerate() {
        story.label("user", &format!("u{}", number % 42));
    }
    enter(&s.root.join("home"), stories);
    s.write("home/config.yaml", "outcomes: {merged: higher}\ndollars_per_million_tokens: 3\n");
    s.sh("lockmount add skills
          lockmount promote go-errors stable
          lockmount yank deploy-helper --reason 'It pushed to the wrong cluster'
          echo 'Wrap each error.' >> skills/go-errors/SKILL.md
          lockmount add skills/go-errors
          lockmount rollout start go-errors --stages 25,100")
        .ok();
    s
}

/// Adds enough skills for the table to be cut short, and markup and long words wherever a stranger
/// or another host can put text.
fn add_hostile_text(s: &Scratch) {
    let evil =
        format!("</style></script><img src=x onerror=\"document.title=1\">{}", "W".repeat(99));
    let story = |number: usize| {
        let costly = Offer { catalog_tokens: 999_999, label: evil.clone(), ..offer("evil") };
        let others = (0..12).map(|skill| offer(&format!("other-{skill}")));
        let mut story = Story::new(9000 + number, 1.0, others.chain([costly.clone()]));
        story.arm(&evil, &costly, 50.0, number.is_multiple_of(2));
        story.outcome("merged", number.is_multiple_of(2)).label("squad", &evil);
        story.load(12).run(12, &evil, 1).ask_for(&"w".repeat(60));
        story
    };
    enter(&s.root.join("home"), (0..80).map(story));
    let log = rusqlite::Connection::open(s.root.join("home/access.db")).unwrap();
    log.execute("UPDATE version SET skill = ?1 WHERE skill = 'evil'", [&evil]).unwrap();
    log.execute("DELETE FROM summary", []).unwrap();
    s.write("reason", &evil);
    s.sh("lockmount block go-errors@r2 --reason \"$(cat reason)\"").ok();
}

/// With `LOCKMOUNT_SCREENSHOT` set, it also saves the picture for the README.
#[test]
fn the_report_fits_the_screen_and_keeps_text_as_text() {
    let s = team_home();
    if let Ok(file) = std::env::var("LOCKMOUNT_SCREENSHOT") {
        s.sh("lockmount report -o report.html").ok();
        browse(&s, &format!("1040,light --height 1090 --screenshot '{file}'"), "/dev/null");
    }
    add_hostile_text(&s);
    s.sh("lockmount report -o report.html --by squad,user,harness").ok();

    let views = [(390, "light"), (390, "dark"), (1280, "light")];
    let options = views.map(|(width, scheme)| format!("{width},{scheme}"));
    let pages = browse(&s, &options.join(" "), &format!("{TESTS}/outside/report.js"));
    assert_eq!(pages.len(), views.len());
    for (((width, scheme), options), page) in views.into_iter().zip(options).zip(pages) {
        assert_eq!(page["width"], width, "{options}");
        assert_eq!(page["overflowing"], json!([]), "{options}");
        assert!(page["smallestText"].as_f64().unwrap() >= 14.0, "{options}: {page}");
        // This is what WCAG's level AA asks of text.
        assert!(page["leastContrast"].as_f64().unwrap() >= 4.5, "{options}: {page}");
        assert_eq!(page["isDark"], scheme == "dark");

        assert_eq!((&page["title"], &page["images"]), (&json!("Skills report"), &json!(0)));
        assert_has!(
            page["summary"].as_str().unwrap(),
            "retry-budget helps.",
            "Reason: “</style></script><img src=x"
        );

        let skills = |order: &str| page[order].as_array().unwrap();
        assert_eq!((skills("atFirst").len(), skills("mostUsed").len()), (10, 20));
        assert!(skills("atFirst")[0].as_str().unwrap().starts_with("</style>"));
        assert_eq!(skills("mostUsed")[1], "commit-message");
        assert_eq!(skills("leastUsed")[18], "commit-message");
    }
}

//! Mistakes in the settings, and the secrets that must not be shown.

use super::{Receiver, SECRET, configure};
use crate::assert_has;
use crate::support::Scratch;

#[test]
fn a_mistake_is_named_and_repeats_no_token() {
    let s = Scratch::empty();
    let url = "url: 'https://hooks.example/TOKEN'";
    for (entry, said) in [
        ("ops: {url: 'http://hooks.example/TOKEN', secret_file: s}".into(), "plain http only"),
        ("ops: {url: 'http://localhost.example/TOKEN', secret_file: s}".into(), "plain http only"),
        ("ops: {url: hooks.example/TOKEN, secret_file: s}".into(), "must be https://HOST/PATH"),
        ("ops: https://hooks.example/TOKEN".into(), "config.yaml:2"),
        ("- https://hooks.example/TOKEN".into(), "config.yaml:2"),
        (format!("ops: {{{url}}}"), "needs either"),
        (format!("ops: {{{url}, secret: whsec_TOKEN}}"), "unknown field `secret`"),
        (format!("ops: {{{url}, secret_file: whsec_TOKEN}}"), "has the secret itself"),
        (format!("ops: {{{url}, secret_env: whsec_TOKEN}}"), "starts with LOCKMOUNT_WEBHOOK_"),
        (format!("ops: {{{url}, secret_file: s, events: [yanked]}}"), "skills.version.yanked"),
        (format!("ops: {{{url}, secret_file: s, events: []}}"), "`events` is empty"),
        (format!("../TOKEN: {{{url}, secret_file: s}}"), "a webhook's name"),
    ] {
        s.write("home/config.yaml", format!("webhooks:\n  {entry}\n"));
        let ran = s.sh("lockmount webhooks status");
        assert_eq!(ran.code, Some(1), "{entry}");
        assert_has!(ran.err, said);
        assert!(!ran.err.contains("TOKEN"), "{}", ran.err);
    }
}

#[test]
fn no_output_log_or_outbox_has_a_token_or_a_secret() {
    let s = Scratch::with(&["deploy"]);
    let receiver = Receiver::answering("404 Not Found");
    let url = receiver.url.replace("//", "//user:TOKEN@") + "/TOKEN?key=TOKEN";
    configure(&s, &[super::entry("ops", &url, "")]);
    let ran = s.sh("export LOCKMOUNT_LOG=trace; lockmount add skills
         fails_with 1 lockmount webhooks deliver; fails_with 1 lockmount webhooks test
         lockmount webhooks status; lockmount webhooks status --json
         echo whsec_TOKEN > secret; fails_with 1 lockmount webhooks test
         fails_with 1 grep -r TOKEN home/store");
    let said = ran.err.clone() + &ran.ok();
    assert_has!(said, "it answered 404 Not Found", "24 to 64 bytes");
    assert!(!said.contains("TOKEN") && !said.contains(&SECRET[6..]), "{said}");
    assert_has!(receiver.requests()[0].path, "/TOKEN?key=TOKEN");
}

#[test]
fn a_secret_in_a_variable_reaches_the_deliverer_and_no_session() {
    let s = Scratch::with(&["deploy"]);
    let receiver = Receiver::new();
    let entry = format!("ops: {{url: '{}', secret_env: LOCKMOUNT_WEBHOOK_OPS}}", receiver.url);
    s.write("home/config.yaml", format!("webhooks:\n  {entry}\n"));
    assert_has!(s.sh("lockmount add skills").err, "$LOCKMOUNT_WEBHOOK_OPS is not set");
    assert_eq!(s.sh("lockmount list").err, "");

    let run = format!("LOCKMOUNT_WEBHOOK_OPS={SECRET} lockmount run --skills skills -- env");
    assert!(!s.sh(&run).ok().contains("whsec_"));
    receiver.wait_for(2);
    assert_eq!(receiver.events(), ["version.created deploy", "version.allowed deploy"]);
}

#[test]
fn a_yank_with_broken_settings_is_announced_once_they_are_mended() {
    let s = Scratch::with(&["deploy"]);
    let receiver = Receiver::new();
    configure(&s, &[receiver.entry("ops", "events: [skills.version.yanked]")]);
    s.sh("lockmount add skills; lockmount webhooks deliver; cp home/config.yaml good.yaml
          echo 'typo: 1' >> home/config.yaml; lockmount yank deploy
          cp good.yaml home/config.yaml; lockmount webhooks deliver")
        .ok();
    assert_eq!(receiver.events(), ["version.yanked deploy"]);
}

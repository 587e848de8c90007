use crate::support::{RIG, Scratch};

#[test]
fn codex_lists_the_lock_to_its_model() {
    let s = Scratch::empty();
    s.sh(&format!("'{RIG}/make-skills' skills 1")).ok();
    let truth = s.drive("--skills $PWD/skills", "codex load:probe-01");
    assert_eq!(truth["listed"].as_array().unwrap().len(), 4);
    assert_eq!(s.events(), ["loaded probe-01"]);
}

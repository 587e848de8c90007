use std::fs::{self, File};

use crate::{Scratch, names};

#[test]
fn skills_are_found_at_any_depth() {
    let s = Scratch::new();
    for folder in ["src/a/b/deep", "src/.curated/dotted", "src/.git/no", "src/node_modules/no"] {
        s.skill(folder, "");
    }
    assert_eq!(names(&s.add("src")), ["dotted", "deep"]);
    assert_eq!(names(&s.add("src/a/b/deep")), ["deep"]);
    assert_eq!(names(&s.add("src/a/b/deep/SKILL.md")), ["deep"]);
}

#[test]
fn a_skill_inside_a_skill_is_one_too_and_stays_in_its_parent() {
    let s = Scratch::new();
    s.skill("outer", "");
    s.skill("outer/parts/inner", "");
    let report = s.add("outer");
    assert_eq!(names(&report), ["outer", "inner"]);
    assert_eq!(s.paths(&report.added[0].version), ["SKILL.md", "parts/inner/SKILL.md"]);
}

#[test]
fn a_linked_skill_counts_once_and_loops_end() {
    let s = Scratch::new();
    s.skill("src/real", "");
    s.skill("elsewhere/far", "");
    for (link, target) in
        [("alias", "real"), ("far", "../elsewhere/far"), ("up", ".."), ("me", "me")]
    {
        s.link(&format!("src/{link}"), target);
    }
    let report = s.add("src");
    assert_eq!(names(&report), ["real", "far"]);
    assert!(report.warnings.iter().any(|note| note.path.ends_with("me")));
}

#[test]
fn only_regular_files_and_links_to_the_skills_own_are_kept() {
    let s = Scratch::new();
    s.skill("demo", "");
    s.write("secret", "no");
    for kept in ["demo/empty", "demo/docs/unlinked.bin"] {
        s.write(kept, "");
    }
    for litter in ["__pycache__/a.pyc", "node_modules/a", ".venv/a", "docs/.DS_Store", ".git/HEAD"]
    {
        s.write(&format!("demo/{litter}"), "x");
    }
    s.link("demo/same.md", "SKILL.md");
    for (link, target) in
        [("out", "../secret"), ("dev", "/dev/zero"), ("loop", "loop"), ("dir", ".")]
    {
        s.link(&format!("demo/{link}"), target);
    }
    nix::unistd::mkfifo(&s.root.join("demo/fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();

    let report = s.add("demo");
    let kept = s.paths(&report.added[0].version);
    assert_eq!(kept, ["SKILL.md", "docs/unlinked.bin", "empty", "same.md"]);
    let warned = report.warnings.iter().map(|note| note.path.file_name().unwrap());
    assert_eq!(Vec::from_iter(warned), ["dev", "dir", "fifo", "loop", "out"]);
}

#[test]
fn a_bad_skill_is_named_and_does_not_stop_the_others() {
    let s = Scratch::new();
    s.skill("src/good", "");
    s.write("src/bare/SKILL.md", "# No frontmatter");
    s.write("src/lower/skill.md", "");
    fs::create_dir(s.root.join("src/pipe")).unwrap();
    nix::unistd::mkfifo(&s.root.join("src/pipe/SKILL.md"), nix::sys::stat::Mode::S_IRWXU).unwrap();

    let report = s.add("src");
    assert_eq!(names(&report), ["good"]);
    let refused = String::from_iter(report.refused.iter().map(|note| format!("{note}\n")));
    for expected in ["bare/SKILL.md:1: there is no frontmatter", "letter case", "pipe/SKILL.md"] {
        assert!(refused.contains(expected), "{refused}");
    }
}

#[test]
fn limits_are_refused_with_the_cause() {
    let s = Scratch::new();
    for name in ["deep", "deepest", "large", "many"] {
        s.skill(&format!("src/{name}"), "");
    }
    s.write(&format!("src/deepest/{}f", "d/".repeat(32)), "");
    s.write(&format!("src/deep/{}f", "d/".repeat(33)), "");
    File::create(s.root.join("src/large/hole")).unwrap().set_len(256 << 20).unwrap();
    (0..10_000).for_each(|n| _ = s.write(&format!("src/many/{n}"), ""));

    let report = s.add("src");
    assert_eq!(names(&report), ["deepest"]);
    for (note, limit) in report.refused.iter().zip(["32 folders deep", "256 MiB", "10,000 files"]) {
        assert!(note.message.contains(limit), "{note}");
    }
    assert_eq!(report.refused.len(), 3);
}

#[test]
fn a_home_inside_a_skill_is_not_stored() {
    let s = Scratch::new();
    s.write("SKILL.md", "---\nname: top\ndescription: x\n---\n");
    let version = s.add_one(".");
    assert_eq!(s.paths(&version), ["SKILL.md"]);
}

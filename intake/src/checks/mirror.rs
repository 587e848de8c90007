//! Commits an import to a branch of the operator's own repository, where it can be reviewed.

use lockmount_skill::File;
use lockmount_store::NewVersion;

use super::{Check, CheckId, Fact, Outcome, Subject, Verdict};
use crate::Result;
use crate::fetch::{Remote, Repository};

/// Pushes the skill unless the screen found a secret in it, and holds it if the push fails.
pub(super) fn check(subject: &Subject, others: &Outcome) -> Result<Outcome> {
    let not_run = |why| Check::new(CheckId::Mirror, Verdict::NotRun, why);
    let check = match &subject.policy.mirror {
        None => not_run("no mirror is configured"),
        Some(_) if !others.has(Fact::NoSecret) => not_run("it has a secret, which is not pushed"),
        Some(_) if subject.dry_run => not_run("this is a dry run"),
        Some(url) => match push(url, subject) {
            Ok(place) => Check::new(CheckId::Mirror, Verdict::Pass, place),
            Err(error) => Check::new(CheckId::Mirror, Verdict::Hold, error.with_cause()),
        },
    };
    Ok(Outcome::of(check))
}

/// Creates the version's branch, unless the mirror has it already, and returns where it is.
fn push(url: &str, subject: &Subject) -> Result<String> {
    let remote = Remote::new(url, subject.home)?;
    let git = Repository::new(&remote, None)?;
    let url = remote.with_secrets();
    let NewVersion { name, digest, .. } = subject.version;
    let branch = format!("import/{name}-{}", &digest.hex()[..12]);
    let target = format!("refs/heads/{branch}");
    let action = format!("write to {remote}");

    let listed = git.run(&action, &["ls-remote", "--", url, "HEAD", &target])?;
    if !listed.contains(&target) {
        // An empty mirror has no `HEAD` to start from.
        let parent = if listed.ends_with("\tHEAD") { Some(git.fetch(None)?.id) } else { None };
        let script = fast_import_script(subject, &target, parent);
        git.run_with_input(&action, &["fast-import", "--quiet", "--date-format=now"], &script)?;
        git.run(&action, &["push", "--quiet", "--", url, &target])?;
    }
    Ok(format!("branch {branch} of {remote}"))
}

/// Writes the branch's commits for `git fast-import`. An update first restores the last allowed
/// version, so that the last commit is the change from that version.
fn fast_import_script(subject: &Subject, target: &str, mut parent: Option<String>) -> Vec<u8> {
    let name = &subject.version.name;
    let commits = [
        (subject.previous_files, format!("Restore {name} as it was last allowed\n")),
        (&subject.skill.bundle.files, import_message(subject)),
    ];
    let mut script = Vec::new();
    for (files, message) in commits.iter().filter(|(files, _)| !files.is_empty()) {
        script.extend(format!("commit {target}\ncommitter lockmount <> now\n").bytes());
        append_data(&mut script, message.as_bytes());
        if let Some(id) = parent.take() {
            script.extend(format!("from {id}\n").bytes());
        }
        script.extend(format!("D skills/{name}\n").bytes());
        for File { path, executable, bytes } in *files {
            let mode = if *executable { 755 } else { 644 };
            let quoted =
                path.as_str().replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            script.extend(format!("M {mode} inline \"skills/{name}/{quoted}\"\n").bytes());
            append_data(&mut script, bytes);
        }
    }
    script
}

fn import_message(subject: &Subject) -> String {
    let NewVersion { name, origin, digest, .. } = subject.version;
    let mut message = format!("Import {name}\n\nOrigin: {origin}\n");
    if let Some(commit) = &subject.tree.commit {
        message += &format!("Commit: {}\n", commit.id);
    }
    message + &format!("Digest: {digest}\n")
}

fn append_data(script: &mut Vec<u8>, bytes: &[u8]) {
    script.extend(format!("data {}\n", bytes.len()).bytes());
    script.extend_from_slice(bytes);
    script.push(b'\n');
}

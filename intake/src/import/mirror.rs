//! Commits an import to a branch of the operator's own repository, where it can be reviewed.

use std::path::Path;

use lockmount_skill::File;
use lockmount_store::NewVersion;

use super::{Check, Context, Verdict};
use crate::Result;
use crate::fetch::git::Repository;
use crate::fetch::{Fetched, Remote};

/// `before` are the files of the last allowed version, if any.
pub(super) fn check(
    version: &NewVersion,
    fetched: &Fetched,
    before: &[File],
    with: &Context,
    home: &Path,
) -> Check {
    let (verdict, why) = match &with.policy.mirror {
        None => (Verdict::NotRun, "no mirror is configured".into()),
        Some(_) if with.dry_run => (Verdict::NotRun, "this is a dry run".into()),
        Some(url) => match Remote::new(url, home)
            .and_then(|remote| push(&remote, version, fetched, before))
        {
            Ok(place) => (Verdict::Pass, place),
            Err(error) => (Verdict::Hold, error.with_cause()),
        },
    };
    Check::new("mirror", verdict, why)
}

/// The branch's last commit is the change from `before`. Returns where it is.
fn push(
    remote: &Remote,
    version: &NewVersion,
    fetched: &Fetched,
    before: &[File],
) -> Result<String> {
    let (git, url, name) = (Repository::new(remote)?, remote.with_secrets(), &version.name);
    let branch = format!("import/{name}-{}", &version.digest.hex()[..12]);
    let (action, target) = (format!("write to {remote}"), format!("refs/heads/{branch}"));
    let listed = git.run(&action, &["ls-remote", "--", url, "HEAD", &target], &[])?;
    if !listed.contains(&target) {
        let mut parent = listed
            .ends_with("\tHEAD")
            .then(|| git.fetch(None))
            .transpose()?
            .map(|commit| commit.id);
        let commit =
            fetched.intake.commit.as_ref().map(|id| format!("\nCommit: {id}")).unwrap_or_default();
        let steps = [
            (before, format!("Restore {name} as it was last allowed\n")),
            (
                &fetched.bundle.files,
                format!(
                    "Import {name}\n\nOrigin: {}{commit}\nDigest: {}\n",
                    version.origin, version.digest
                ),
            ),
        ];
        let mut stream = Vec::new();
        for (files, message) in steps.iter().filter(|(files, _)| !files.is_empty()) {
            stream.extend(format!("commit {target}\ncommitter lockmount <> now\n").bytes());
            data(&mut stream, message.as_bytes());
            stream
                .extend(parent.take().map(|id| format!("from {id}\n")).unwrap_or_default().bytes());
            stream.extend(format!("D skills/{name}\n").bytes());
            for File { path, executable, bytes } in *files {
                let quoted =
                    path.as_str().replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
                stream.extend(
                    format!(
                        "M {} inline \"skills/{name}/{quoted}\"\n",
                        if *executable { 755 } else { 644 }
                    )
                    .bytes(),
                );
                data(&mut stream, bytes);
            }
        }
        git.run(&action, &["fast-import", "--quiet", "--date-format=now"], &stream)?;
        git.run(&action, &["push", "--quiet", "--", url, &target], &[])?;
    }
    Ok(format!("branch {branch} of {remote}"))
}

fn data(stream: &mut Vec<u8>, bytes: &[u8]) {
    stream.extend([format!("data {}\n", bytes.len()).as_bytes(), bytes, b"\n"].concat());
}

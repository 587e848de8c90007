//! Finds what is wrong with skills.

use std::path::PathBuf;

use lockmount_store::lint::{self, Report, Rules};

use crate::error::{Error, Result};
use crate::harness::Profile;
use crate::home::{Context, config};

/// What to lint, and against what.
#[derive(Clone, Debug, Default)]
pub struct Lint {
    /// Skills, or folders with skills at any depth.
    pub paths: Vec<PathBuf>,
    /// The id of a harness, to find what it would skip or cut.
    pub harness: Option<String>,
    /// A repository, to find the paths that it does not have.
    pub workspace: Option<PathBuf>,
    /// A file to take the `policy` from, in the place of the home's settings.
    pub config: Option<PathBuf>,
}

/// Lints skills where they are. It stores nothing, and the home need not exist.
///
/// The findings are sorted by file and line.
#[tracing::instrument(level = "debug", skip_all)]
pub fn lint(cx: &Context, request: &Lint) -> Result<Report> {
    let policy = match &request.config {
        Some(file) => config::policy_in(file)?,
        None => cx.home.config()?.policy,
    };
    let profile = request.harness.as_ref().map(|id| Profile::named(&cx.home, id)).transpose()?;
    if let Some(folder) = request.workspace.as_ref().filter(|folder| !folder.is_dir()) {
        return Err(Error::not_found(format!(
            "the workspace {} is not a folder",
            folder.display()
        )));
    }
    let mut rules = Rules::default();
    rules.allowed_tools = policy.allowed_tools.as_deref();
    rules.workspace = request.workspace.as_deref();
    rules.harness = profile.as_ref().map(Profile::for_lint);
    let mut report = lint::folders(&request.paths, cx.home.path(), rules)?;
    if let Some(profile) = &profile {
        report.findings.extend(profile.cuts(&report.skills));
    }
    report
        .findings
        .sort_by(|a, b| (&a.file, a.line, a.severity).cmp(&(&b.file, b.line, b.severity)));
    Ok(report)
}

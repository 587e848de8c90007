//! What a command finds where: its skills, the covers over other skills, and its hook.
//!
//! ```text
//! $TMPDIR/lockmount-XXXXXX/
//!   view/       the mount: skills/, lock.yaml, hook/, signals/
//!   notes/      how far the hook has read each transcript
//!   cover/      stands in for a user folder that the harness must be able to write to
//! ```

use std::ffi::OsString;
use std::path::{self, Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result};
use lockmount_accesslog::Hook;
use lockmount_lockfile::ServedFile;
use tempfile::TempDir;

use super::Session;
use super::namespace::Over;
use super::run::Run;
use crate::error::Refusal;
use crate::harness::survey::{self, Survey};
use crate::harness::{self, Folder};
use crate::hook::{self, install::Installation};
use crate::terminal::warn;
use crate::view::SKILLS;

const VIEW: &str = "view";
const COVER: &str = "cover";
const LOCK_FILE: &str = "lock.yaml";

pub struct Placement {
    scratch: TempDir,
    /// The folder that the cover stands in for.
    covered: Option<PathBuf>,
    /// Where the harness finds the skills.
    pub skills: PathBuf,
    pub mounts: Vec<(Over, OsString)>,
    /// Served beside the skills.
    pub files: Vec<ServedFile>,
    pub command: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    pub hook: Hook,
}

impl Placement {
    pub fn plan(session: &Session, run: &Run) -> Result<Self> {
        let scratch = tempfile::Builder::new().prefix("lockmount-").tempdir();
        let scratch = scratch.context("cannot make a temporary folder")?;
        let (profile, view) = (&session.profile, scratch.path().join(VIEW));
        fs::create_dir(&view)?;

        let user = profile.folders.user()?;
        let mut targets = run.at.iter().map(path::absolute).collect::<io::Result<Vec<_>>>()?;
        if targets.is_empty() {
            targets.extend(user.first().cloned());
        }
        let Some(skills) = targets.first().cloned() else {
            let message = format!("{} has no user folder for skills", profile.id);
            return Err(Refusal::new(message, "say where it looks with --at DIR").into());
        };
        let (home, current) = (session.home.path(), env::current_dir().ok());
        for needed in targets.iter().chain([&view]).chain(&current) {
            keep_apart(home, needed, targets.contains(needed))?;
        }
        let survey = Survey::take(profile, &run.command)?;
        survey.tell(&session.admitted, run.quiet);
        survey::warn_of_repository(&targets);

        let mut this = Self {
            covered: None,
            mounts: Vec::new(),
            files: vec![ServedFile::text(LOCK_FILE, session.admitted.lock.to_yaml())],
            command: run.command.clone(),
            environment: vec![
                ("LOCKMOUNT_SESSION".into(), session.id.as_str().into()),
                ("LOCKMOUNT_SKILLS".into(), skills.clone().into()),
                ("LOCKMOUNT_LOCK".into(), view.join(LOCK_FILE).into()),
            ],
            hook: Hook::Off,
            skills,
            scratch,
        };
        this.cover(&user, &targets, profile.folders.written.as_ref())?;
        let shown = targets.iter().map(|at| (Over::Folder(view.join(SKILLS).into()), at.into()));
        this.mounts.extend(shown);

        let mut arguments = profile.arguments.clone();
        arguments.retain(|argument| !run.command.iter().any(|given| given == argument.as_str()));
        let place = profile.place_for_arguments(&run.command);
        if let Some(hook) = profile.hook.as_ref().filter(|_| run.hooks) {
            let roots = [targets, vec![view.join(SKILLS)]].concat();
            let config =
                hook::Config::new(hook, &session.admitted, roots, &survey, this.scratch.path());
            match hook.install(&view, &config) {
                Ok(installation) if installation.arguments.is_empty() || place.is_some() => {
                    arguments.extend(this.install(installation));
                }
                Ok(_) => warn(format_args!(
                    "this command starts no session of `{}` itself, so it gets no hook",
                    profile.commands.join("` or `")
                )),
                Err(error) => warn(format_args!("the hook is not installed: {error:#}")),
            }
        }
        if let Some(at) = place {
            this.command.splice(at..at, arguments.into_iter().map(OsString::from));
        }
        Ok(this)
    }

    pub fn view(&self) -> PathBuf {
        self.scratch.path().join(VIEW)
    }

    /// Covers the user folders that do not show the skills. One that is not there is not made.
    fn cover(
        &mut self,
        user: &[PathBuf],
        targets: &[PathBuf],
        written: Option<&Folder>,
    ) -> Result<()> {
        let written = written.map(Folder::path).transpose()?.flatten();
        let mut done = Vec::from_iter(targets.iter().map(|target| harness::real(target)));
        for folder in user.iter().filter(|folder| folder.is_dir()) {
            let real = harness::real(folder);
            if done.iter().any(|other| other.starts_with(&real) || real.starts_with(other)) {
                continue;
            }
            let over = match written.as_ref() == Some(folder) {
                false => Over::Nothing,
                true => {
                    let cover = self.scratch.path().join(COVER);
                    fs::create_dir(&cover)?;
                    self.covered = Some(folder.clone());
                    Over::Folder(cover.into())
                }
            };
            self.mounts.push((over, folder.into()));
            done.push(real);
        }
        Ok(())
    }

    /// Returns the arguments that the harness needs.
    fn install(&mut self, installation: Installation) -> Vec<String> {
        self.files.extend(installation.files);
        self.environment.extend(installation.environment);
        if let Some((folder, source)) = installation.entry {
            let over = Over::OneMore { name: "lockmount".into(), source: source.into() };
            self.mounts.push((over, folder.into()));
        }
        self.hook = Hook::Silent;
        installation.arguments
    }

    /// Removes the temporary folder, unless the session has put a skill of its own in the cover.
    pub fn clear(self) {
        let Some(covered) = &self.covered else { return };
        let mut entries =
            fs::read_dir(self.scratch.path().join(COVER)).into_iter().flatten().flatten();
        if entries.any(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
            let kept = self.scratch.keep().join(COVER);
            let (covered, kept) = (covered.display(), kept.display());
            warn(format_args!("what the session wrote to {covered} is not there, but in {kept}"));
        }
    }
}

/// The home is hidden from the command, and all that is in it.
fn keep_apart(home: &Path, needed: &Path, is_covered: bool) -> Result<(), Refusal> {
    let real = harness::real(needed);
    let (needed, shown) = (needed.display(), home.display());
    let message = if real.starts_with(home) {
        format!("the command needs {needed}, but the home, {shown}, is hidden from it")
    } else if is_covered && home.starts_with(&real) {
        format!("the skills cannot show at {needed}, since the home, {shown}, is in it")
    } else {
        return Ok(());
    };
    Err(Refusal::new(message, "give --home a folder of its own"))
}

//! What a command finds where: its skills, the covers over other skills, and its hook.
//!
//! ```text
//! $TMPDIR/lockmount-XXXXXX/
//!   view/       the mount: skills/, lock.yaml, status.json, hook.json, setup/, signals/
//!   notes/      how far the hook has read each transcript
//!   cover/      stands in for a user folder that the harness must be able to write to
//!   gate        the mount that holds each git command until what it brought is covered
//! ```

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{self, Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result};
use lockmount_accesslog::Hook;
use lockmount_lockfile::catalog::Folders;
use lockmount_lockfile::{Activation, ServedFile};
use serde_json::json;
use tempfile::TempDir;

use super::hiding::Hiding;
use super::namespace::Over;
use super::run::Run;
use super::{Session, offered};
use crate::error::Refusal;
use crate::harness::setup::{ENTRY, Installation, Need};
use crate::harness::{self, Folder, survey};
use crate::hook::{self, Known};
use crate::terminal::warn;
use crate::view::{LOCK_FILE, Layout, Message, SKILLS};

const PREFIX: &str = "lockmount-";
pub(super) const NOTES: &str = "notes";
const VIEW: &str = "view";
const COVER: &str = "cover";
const GATE: &str = "gate";
/// In the view.
pub(super) const SETUP: &str = "setup";

pub struct Placement {
    scratch: TempDir,
    /// Locked, to show that the folder is in use.
    _held: File,
    /// The folder that the cover stands in for.
    covered: Option<PathBuf>,
    pub folders: Folders,
    pub mounts: Vec<(Over, OsString)>,
    /// Served beside the skills.
    files: Vec<ServedFile>,
    pub command: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    hook_config: Option<String>,
    /// The file at which git commands wait, if the session has one.
    pub gate: Option<PathBuf>,
}

impl Placement {
    pub fn plan(session: &Session, run: &Run) -> Result<(Self, Hiding)> {
        let scratch = tempfile::Builder::new().prefix(PREFIX).tempdir();
        let scratch = scratch.context("cannot make a temporary folder")?;
        let (profile, view) = (&session.profile, scratch.path().join(VIEW));
        let held = File::open(scratch.path())?;
        held.lock()?;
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
        let (home, workspace) = (session.home.path(), &session.workspace);
        for needed in targets.iter().chain([&view, &PathBuf::from(".")]) {
            keep_apart(home, needed, targets.contains(needed))?;
        }
        session.survey.tell(&session.admitted, run.quiet);
        if workspace.is_git {
            survey::warn_of_repository(&targets, &workspace.root);
        }
        let repository = session.repository.as_ref().context("the workspace was not examined")?;
        let hiding = Hiding::plan(session, repository, &targets)?;
        repository.warn_of_untrusted();

        let extra =
            session.imports().map(|setup| setup.extra_folder(&view.join(SETUP))).transpose()?;
        let mut this = Self {
            covered: None,
            mounts: Vec::new(),
            files: Vec::new(),
            command: run.command.clone(),
            environment: vec![
                ("LOCKMOUNT_SESSION".into(), session.id.as_str().into()),
                ("LOCKMOUNT_SKILLS".into(), skills.clone().into()),
                (
                    "LOCKMOUNT_IMPORTS".into(),
                    extra.clone().map_or(skills.clone().into(), Into::into),
                ),
                ("LOCKMOUNT_LOCK".into(), view.join(LOCK_FILE).into()),
            ],
            hook_config: None,
            gate: None,
            folders: Folders { own: skills.to_string_lossy().into(), extra },
            scratch,
            _held: held,
        };
        this.cover(&user, &targets, profile.folders.written.as_ref())?;
        let shown = targets.iter().map(|at| (Over::Folder(view.join(SKILLS).into()), at.into()));
        this.mounts.extend(shown);

        let mut installation = this.set_up(session, run, &targets)?;
        profile.add_arguments(&mut this.command, &installation);
        let files = installation.files.into_iter();
        this.files
            .extend(files.map(|(path, text)| ServedFile::text(format!("{SETUP}/{path}"), text)));
        this.environment
            .extend(installation.environment.into_iter().map(|(name, it)| (name.into(), it)));
        if let Some(folder) = installation.entry_in.take() {
            let over = Over::OneMore { name: ENTRY.into(), source: view.join(SETUP).into() };
            this.mounts.push((over, folder.into()));
        }
        this.prepare_git(&hiding)?;
        Ok((this, hiding))
    }

    /// Has git find its repository from inside a veil, and wait at the gate before it exits.
    fn prepare_git(&mut self, hiding: &Hiding) -> Result<()> {
        const ACROSS: &str = "GIT_DISCOVERY_ACROSS_FILESYSTEM";
        const TRACES: [&str; 3] = ["GIT_TRACE2", "GIT_TRACE2_PERF", "GIT_TRACE2_EVENT"];
        let is_free = |name: &&str| env::var_os(name).is_none();
        if is_free(&ACROSS) && (hiding.workspace.is_git || !hiding.spots.is_empty()) {
            self.environment.push((ACROSS.into(), "1".into()));
        }
        if let Some(trace) = TRACES.into_iter().find(is_free).filter(|_| hiding.workspace.is_git) {
            let gate = path::absolute(self.scratch.path().join(GATE))?;
            File::create(&gate)?;
            self.environment.push((trace.into(), gate.clone().into()));
            self.gate = Some(gate);
        }
        Ok(())
    }

    /// How the hook stands at the start.
    pub fn hook(&self) -> Hook {
        if self.hook_config.is_some() { Hook::Silent } else { Hook::Off }
    }

    /// What the hook would send if it ran once more.
    pub fn last_messages(&self, session: &Session) -> Vec<Message> {
        let config = self.hook_config.as_ref().and_then(|text| serde_json::from_str(text).ok());
        let names = session.admitted.skills.iter().map(|it| it.locked.name.to_string());
        config.map(|it: hook::Config| it.last_messages(names)).unwrap_or_default()
    }

    /// Without its hook a session can go on, but not without what its lock promises.
    fn set_up(
        &mut self,
        session: &Session,
        run: &Run,
        targets: &[PathBuf],
    ) -> Result<Installation> {
        let (profile, skills) = (&session.profile, &session.admitted.skills);
        let (view, mut installation) =
            (self.view().to_string_lossy().into_owned(), Installation::default());
        let setup = |need| profile.setup_for(need, &run.command);
        let folder = format!("{view}/{SETUP}");
        if run.hooks {
            let (known, notes) = (|| self.known(session, targets), self.scratch.path().join(NOTES));
            if let Some(config) =
                installation.add_hook(profile, &run.command, (&view, &folder), known, notes, None)
            {
                self.files.push(ServedFile::text(hook::CONFIG, config.clone()));
                self.hook_config = Some(config);
            }
        }
        let preloaded = skills.iter().filter(|skill| skill.body.is_some());
        let text = String::from_iter(preloaded.filter_map(|it| offered(it, &self.folders).preload));
        setup(Need::Preload)
            .map(|setup| installation.add_preload(setup, &folder, &text))
            .transpose()?;
        let manual = skills.iter().filter(|skill| skill.activation == Activation::Manual);
        let names = Vec::from_iter(manual.map(|skill| &skill.locked.name));
        if let Some(setup) = setup(Need::Manual).filter(|_| !names.is_empty()) {
            installation
                .add(setup, &json!({ "folder": folder, "names": names }))
                .context("cannot hide the manual skills")?;
        }
        if let Some(setup) = session.imports() {
            let context = json!({ "folder": folder, "skills": self.folders.extra });
            installation
                .add(setup, &context)
                .context("cannot set up the folder of imported skills")?;
        }
        if let Some(setup) = setup(Need::Sealed).filter(|_| session.is_sealed()) {
            installation.add(setup, &json!({ "folder": folder }))?;
        }
        Ok(installation)
    }

    pub fn layout(&mut self, session: &Session) -> Layout {
        let extra = session.imports().map(|setup| format!("{SETUP}/{}", setup.skills()));
        let mut layout = Layout { is_bare: false, extra, ..session.layout(&self.folders) };
        layout.beside.append(&mut self.files);
        layout
    }

    fn known(&self, session: &Session, targets: &[PathBuf]) -> Known {
        let (survey, workspace) = (&session.survey, &session.workspace);
        let locked = || session.admitted.skills.iter().map(|skill| &skill.locked);
        let own = session.repository.iter().flat_map(|repository| repository.candidates());
        let own = own.filter(|it| {
            locked().any(|skill| skill.digest == it.version.digest && skill.repository.is_some())
        });
        Known {
            roots: targets
                .iter()
                .chain([&self.view().join(SKILLS)])
                .cloned()
                .chain(self.folders.extra.iter().map(PathBuf::from))
                .map(|it| harness::real(&it))
                .collect(),
            import_prefix: session
                .imports()
                .and(session.profile.hook.as_ref())
                .and_then(|hook| hook.import_prefix.clone()),
            repository: own
                .map(|it| {
                    (harness::real(&workspace.root.join(it.source)), it.version.name.to_string())
                })
                .collect(),
            contested: locked()
                .map(|it| it.name.to_string())
                .filter(|it| survey.contests(it).is_some())
                .collect(),
            ..Known::besides(survey, workspace.nearby_folders(&session.profile.folders))
        }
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

/// Removes the temporary folders of sessions that were killed, but not what they wrote to a cover.
pub fn clear_leftovers() {
    let entries = fs::read_dir(env::temp_dir()).into_iter().flatten().flatten();
    let is_ours = |entry: &fs::DirEntry| {
        entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.file_type().is_ok_and(|it| it.is_dir())
    };
    for folder in entries.filter(is_ours).map(|entry| entry.path()) {
        // The view's folder is made only once the lock is held.
        let held = File::open(&folder)
            .ok()
            .filter(|it| folder.join(VIEW).exists() && it.try_lock().is_ok());
        if held.is_some() && fs::remove_dir(folder.join(VIEW)).is_ok() {
            let _ = fs::remove_dir_all(folder.join(NOTES));
            let _ = fs::remove_file(folder.join(GATE));
            let _ = fs::remove_dir(&folder);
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

//! What a command finds where: its skills, the mounts over its other user folders, and its hook.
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
use std::io;
use std::path::{self, Path, PathBuf};

use lockmount_accesslog::Hook;
use lockmount_lockfile::ServedFile;
use lockmount_lockfile::catalog::Folders;
use lockmount_sandbox::mounts::Contents;
use lockmount_skill::Activation;
use tempfile::TempDir;

use super::hiding::Hiding;
use crate::error::{Error, Result, ResultExt};
use crate::fs::view::{LOCK_FILE, Layout, SKILLS};
use crate::harness::hook::{self, Known, Message, NOTES_FOLDER};
use crate::harness::setup::{ENTRY, HookNeeds, Installation, Needs, SETUP_FOLDER};
use crate::harness::{Folder, survey};
use crate::home::paths::real;
use crate::home::{Context, env};
use crate::notice::Notices;
use crate::session::CommandSpec;
use crate::session::plan::{Plan, offered};

const PREFIX: &str = "lockmount-";
const VIEW: &str = "view";
const STAND_IN: &str = "cover";
const GATE: &str = "gate";

/// The mounts, the command line and the environment that a session's command starts with.
pub struct Placement {
    scratch: TempDir,
    /// The scratch folder, locked to show that it is in use.
    _lock: File,
    /// The user folder that has a writable stand-in over it, if any.
    stood_in_for: Option<PathBuf>,
    /// Where the harness finds the skills.
    pub folders: Folders,
    pub mounts: Vec<(Contents, OsString)>,
    /// The files that are served beside the skills.
    files: Vec<ServedFile>,
    pub command: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    hook: Option<hook::Config>,
    /// The file at which git commands wait, if the session has one.
    pub gate: Option<PathBuf>,
}

impl Placement {
    /// Decides where everything goes, and tells the user what the session hides.
    pub fn new(cx: &Context, plan: &Plan, spec: &CommandSpec) -> Result<(Self, Hiding)> {
        let scratch = tempfile::Builder::new().prefix(PREFIX).tempdir();
        let scratch = scratch.context("cannot make a temporary folder")?;
        let lock = File::open(scratch.path())?;
        lock.lock()?;
        let view = scratch.path().join(VIEW);
        fs::create_dir(&view)?;

        let targets = targets(cx, plan, spec)?;
        for needed in [&*view, Path::new(".")] {
            ensure_outside_home(cx.home.path(), needed)?;
        }
        plan.survey.tell(&plan.admitted, &cx.notices);
        if plan.workspace.is_git {
            survey::warn_of_repository(&targets, &plan.workspace.root, &cx.notices);
        }
        let repository = plan
            .repository
            .as_ref()
            .ok_or_else(|| Error::failed("the workspace was not examined"))?;
        let hiding = Hiding::plan(plan, repository, &targets)?;
        repository.warn_of_untrusted(&cx.notices);

        let skills = &targets[0];
        let extra = plan.imports_setup().map(|setup| setup.extra_folder(&view.join(SETUP_FOLDER)));
        let extra = extra.transpose()?;
        let environment = vec![
            (env::SESSION.into(), plan.id.as_str().into()),
            (env::SKILLS.into(), skills.into()),
            (env::IMPORTS.into(), extra.as_ref().map_or(skills.into(), OsString::from)),
            (env::LOCK.into(), view.join(LOCK_FILE).into()),
        ];
        let mut placement = Self {
            scratch,
            _lock: lock,
            stood_in_for: None,
            folders: Folders { own: skills.to_string_lossy().into(), extra },
            mounts: Vec::new(),
            files: Vec::new(),
            command: spec.command.clone(),
            environment,
            hook: None,
            gate: None,
        };
        placement.hide_other_user_folders(plan, &targets)?;
        for target in &targets {
            placement.mounts.push((Contents::Folder(view.join(SKILLS).into()), target.into()));
        }
        placement.set_up_harness(cx, plan, spec, &targets)?;
        placement.set_up_git(&hiding)?;
        Ok((placement, hiding))
    }

    /// Returns where the whole view is mounted.
    pub fn view(&self) -> PathBuf {
        self.scratch.path().join(VIEW)
    }

    /// Hides the user folders that do not show the skills. A folder that is not there is not made.
    fn hide_other_user_folders(&mut self, plan: &Plan, targets: &[PathBuf]) -> Result<()> {
        let folders = &plan.profile.folders;
        let written = folders.written.as_ref().map(Folder::path).transpose()?.flatten();
        let mut mounted: Vec<_> = targets.iter().map(|target| real(target)).collect();
        for folder in folders.user()?.into_iter().filter(|folder| folder.is_dir()) {
            let path = real(&folder);
            if mounted.iter().any(|other| other.starts_with(&path) || path.starts_with(other)) {
                continue;
            }
            let contents = if written.as_ref() == Some(&folder) {
                let stand_in = self.scratch.path().join(STAND_IN);
                fs::create_dir(&stand_in)?;
                self.stood_in_for = Some(folder.clone());
                Contents::Folder(stand_in.into())
            } else {
                Contents::Empty
            };
            self.mounts.push((contents, folder.into()));
            mounted.push(path);
        }
        Ok(())
    }

    /// Gives the harness its hook, its preloaded text, and whatever else its lock needs.
    fn set_up_harness(
        &mut self,
        cx: &Context,
        plan: &Plan,
        spec: &CommandSpec,
        targets: &[PathBuf],
    ) -> Result<()> {
        let view = self.view();
        let skills = &plan.admitted.skills;
        let preloaded = skills.iter().filter(|skill| skill.body.is_some());
        let manual = skills.iter().filter(|skill| skill.activation == Activation::Manual);
        let wants_hook = !spec.no_hooks && plan.profile.hook.is_some();
        let needs = Needs {
            view: &view,
            hook: wants_hook.then(|| HookNeeds {
                known: self.known(plan, targets),
                notes: self.scratch.path().join(NOTES_FOLDER),
                attachment: None,
            }),
            preload: preloaded.filter_map(|skill| offered(skill, &self.folders).preload).collect(),
            manual: manual.map(|skill| &skill.locked.name).collect(),
            imports: self.folders.extra.as_deref(),
            is_sealed: plan.inputs.is_sealed(),
        };
        let installation = Installation::new(&plan.profile, &spec.command, needs, &cx.notices)?;

        plan.profile.add_arguments(&mut self.command, &installation);
        if let Some(config) = &installation.hook {
            self.files.push(ServedFile::text(hook::CONFIG, config.to_json()?));
        }
        self.hook = installation.hook;
        for (path, text) in installation.files {
            self.files.push(ServedFile::text(format!("{SETUP_FOLDER}/{path}"), text));
        }
        for (name, value) in installation.environment {
            self.environment.push((name.into(), value));
        }
        if let Some(folder) = installation.entry_in {
            let source = view.join(SETUP_FOLDER).into();
            self.mounts.push((Contents::ExtraEntry { name: ENTRY.into(), source }, folder.into()));
        }
        Ok(())
    }

    /// Returns the skills and the folders that the hook may name.
    fn known(&self, plan: &Plan, targets: &[PathBuf]) -> Known {
        let mut roots = targets.to_vec();
        roots.push(self.view().join(SKILLS));
        roots.extend(self.folders.extra.iter().map(PathBuf::from));

        let locked = || plan.admitted.skills.iter().map(|skill| &skill.locked);
        let mut in_repository = Vec::new();
        for own in plan.repository.iter().flat_map(|repository| repository.candidates()) {
            if locked()
                .any(|skill| skill.digest == own.version.digest && skill.repository.is_some())
            {
                let folder = real(&plan.workspace.root.join(own.source));
                in_repository.push((folder, own.version.name.to_string()));
            }
        }
        let names = locked().map(|skill| skill.name.to_string());
        let hook = plan.imports_setup().and(plan.profile.hook.as_ref());
        Known {
            roots: roots.iter().map(|root| real(root)).collect(),
            import_prefix: hook.and_then(|hook| hook.import_prefix.clone()),
            repository: in_repository,
            contested: names.filter(|name| plan.survey.contests(name).is_some()).collect(),
            ..Known::besides(&plan.survey, plan.workspace.nearby_folders(&plan.profile.folders))
        }
    }

    /// Has git find its repository from inside a cover, and wait at the gate before it exits.
    fn set_up_git(&mut self, hiding: &Hiding) -> Result<()> {
        const ACROSS: &str = "GIT_DISCOVERY_ACROSS_FILESYSTEM";
        const TRACES: [&str; 3] = ["GIT_TRACE2", "GIT_TRACE2_PERF", "GIT_TRACE2_EVENT"];
        let is_unset = |name: &&str| std::env::var_os(name).is_none();
        let is_git = hiding.workspace.is_git;
        if is_unset(&ACROSS) && (is_git || !hiding.folders.is_empty()) {
            self.environment.push((ACROSS.into(), "1".into()));
        }
        if is_git && let Some(trace) = TRACES.into_iter().find(is_unset) {
            let gate = path::absolute(self.scratch.path().join(GATE))?;
            File::create(&gate)?;
            self.environment.push((trace.into(), gate.clone().into()));
            self.gate = Some(gate);
        }
        Ok(())
    }

    /// Returns how the hook stands at the start.
    pub fn hook(&self) -> Hook {
        if self.hook.is_some() { Hook::Silent } else { Hook::Off }
    }

    /// Returns the tree to serve, and gives up the files that go in it.
    pub fn layout(&mut self, plan: &Plan) -> Layout {
        let extra = plan.imports_setup().map(|setup| format!("{SETUP_FOLDER}/{}", setup.skills()));
        let mut layout = Layout { is_bare: false, extra, ..plan.layout(&self.folders) };
        layout.beside.append(&mut self.files);
        layout
    }

    /// Returns what the hook would send if it ran once more.
    pub fn last_messages(&mut self, plan: &Plan) -> Vec<Message> {
        let names = plan.admitted.skills.iter().map(|skill| skill.locked.name.to_string());
        self.hook.take().map(|config| config.last_messages(names)).unwrap_or_default()
    }

    /// Removes the temporary folder, unless the session has put a skill of its own in the stand-in.
    pub fn clear(self, notices: &Notices) {
        let Some(user_folder) = &self.stood_in_for else { return };
        let mut entries =
            fs::read_dir(self.scratch.path().join(STAND_IN)).into_iter().flatten().flatten();
        if entries.any(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
            notices.warn(format_args!(
                "what the session wrote to {} is not there, but in {}",
                user_folder.display(),
                self.scratch.keep().join(STAND_IN).display()
            ));
        }
    }
}

/// Returns the folders that show the skills, of which there is at least one.
fn targets(cx: &Context, plan: &Plan, spec: &CommandSpec) -> Result<Vec<PathBuf>> {
    let mut targets = spec.at.iter().map(path::absolute).collect::<io::Result<Vec<_>>>()?;
    if targets.is_empty() {
        let Some(first) = plan.profile.folders.user()?.into_iter().next() else {
            let message = format!("{} has no user folder for skills", plan.profile.id);
            return Err(Error::invalid(message).with_hint("say where it looks with --at DIR"));
        };
        targets.push(first);
    }
    let home = cx.home.path();
    for target in &targets {
        ensure_outside_home(home, target)?;
        if home.starts_with(real(target)) {
            return Err(home_in_the_way(format!(
                "the skills cannot show at {}, since the home, {}, is in it",
                target.display(),
                home.display()
            )));
        }
    }
    Ok(targets)
}

/// Refuses a folder that the command needs if it is in the home, which is hidden from the command.
fn ensure_outside_home(home: &Path, needed: &Path) -> Result<()> {
    if real(needed).starts_with(home) {
        return Err(home_in_the_way(format!(
            "the command needs {}, but the home, {}, is hidden from it",
            needed.display(),
            home.display()
        )));
    }
    Ok(())
}

fn home_in_the_way(message: String) -> Error {
    Error::conflict(message).with_hint("give --home a folder of its own")
}

/// Removes the temporary folders of sessions that were killed, but not what they wrote to a stand-in.
pub fn clear_leftovers() {
    for entry in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
        let folder = entry.path();
        let is_ours = entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.file_type().is_ok_and(|kind| kind.is_dir());
        // A session makes the view's folder only once it holds the lock.
        if is_ours
            && folder.join(VIEW).exists()
            && let Ok(lock) = File::open(&folder)
            && lock.try_lock().is_ok()
            && fs::remove_dir(folder.join(VIEW)).is_ok()
        {
            let _ = fs::remove_dir_all(folder.join(NOTES_FOLDER));
            let _ = fs::remove_file(folder.join(GATE));
            let _ = fs::remove_dir(&folder);
        }
    }
}

//! What a command is told: where its skills are, and how its hook is installed.

use std::ffi::OsString;
use std::fs::File;
use std::path::{self, Path, PathBuf};
use std::{io, mem};

use lockmount_accesslog::{Hook, RouterInput};
use lockmount_lockfile::ServedFile;
use lockmount_lockfile::catalog::Folders;
use lockmount_sandbox::mounts::Contents;
use lockmount_sandbox::{Bound, HOME as SANDBOX_HOME};
use lockmount_skill::Activation;

use super::hiding::Hiding;
use super::scratch::Scratch;
use crate::error::{Error, Result};
use crate::fs::view::{DESCRIPTIONS_FILE, HOOK_ENTRY, LOCK_FILE, Layout, SKILLS};
use crate::harness::hook::{self, Known, Message, Status, route};
use crate::harness::setup::{ENTRY, HookNeeds, Installation, Need, Needs, SETUP_FOLDER, Setup};
use crate::home::paths::{real, user_home};
use crate::home::{Context, env};
use crate::session::inside::{Door, Terms};
use crate::session::plan::{Mode, Plan};
use crate::session::sandboxed::Additions;
use crate::session::server::router::Address;
use crate::session::{CommandSpec, Ready};

/// The command line and the environment that a session's command starts with.
pub struct Placement {
    pub scratch: Scratch,
    /// The folders that show the lock, or that an open session takes for the first user folder.
    /// There is at least one, unless the command has a sandbox, which shows the lock by itself.
    pub targets: Vec<PathBuf>,
    /// Where the harness finds the skills.
    pub folders: Folders,
    /// The mounts that the harness's set-up needs.
    pub mounts: Vec<(Contents, OsString)>,
    /// The files that are served beside the skills.
    files: Vec<ServedFile>,
    pub command: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    hook: Option<hook::Config>,
    /// The file at which git commands wait, if the session has one.
    pub gate: Option<PathBuf>,
    /// Where lockmount's commands reach the session from inside, once the harness is set up.
    door: Option<Door>,
}

impl Placement {
    /// Decides where everything goes, and tells the user of the harness's other skills.
    pub fn new(cx: &Context, plan: &Plan, spec: &CommandSpec) -> Result<Self> {
        let scratch = Scratch::new()?;
        let view = scratch.view();
        let targets = targets(plan, spec)?;
        if plan.mode == Mode::Open {
            plan.survey.tell_of_unversioned(&cx.notices);
        } else {
            plan.survey.tell(&plan.admitted, &cx.notices);
        }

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
            folders: Folders { own: skills.to_string_lossy().into(), extra },
            targets,
            mounts: Vec::new(),
            files: Vec::new(),
            command: spec.command.clone(),
            environment,
            hook: None,
            gate: None,
            door: None,
        };
        placement.set_up_harness(cx, plan, spec)?;
        if spec.is_sandboxed {
            placement.move_to_sandbox()?;
        }
        Ok(placement)
    }

    /// Puts a go-between before the command, and leaves the harness's mounts to its sandbox.
    fn move_to_sandbox(&mut self) -> Result<()> {
        let view = self.scratch.view();
        let mut bound = vec![Bound { path: view.clone(), real: view.clone() }];
        for target in mem::take(&mut self.targets) {
            bound.push(Bound { path: target, real: view.join(SKILLS) });
        }
        for (contents, folder) in mem::take(&mut self.mounts) {
            if let Contents::ExtraEntry { name, source } = contents
                && let Ok(within) = Path::new(&folder).strip_prefix(user_home()?)
            {
                let path = Path::new(SANDBOX_HOME).join(within).join(name);
                bound.push(Bound { path, real: source.into() });
            }
        }
        let names = self.environment.iter().map(|(name, _)| name.to_string_lossy().into_owned());
        let additions =
            Additions { bound, variables: names.collect(), notes: self.scratch.notes() };
        self.command = additions.wrap(mem::take(&mut self.command))?;
        Ok(())
    }

    /// Plans the covers over the repository's skills, and tells the user which they hide. `mounted`
    /// are the user folders that have mounts of their own.
    pub fn hide_repository(
        &mut self,
        cx: &Context,
        plan: &Plan,
        mounted: &[PathBuf],
    ) -> Result<Hiding> {
        let repository = plan.repository.as_ref();
        let repository =
            repository.ok_or_else(|| Error::failed("the workspace was not examined"))?;
        let hiding = Hiding::plan(plan, repository, mounted)?;
        repository.warn_unless_postponed(&cx.home, &cx.notices)?;
        self.set_up_git(plan, &hiding, mounted)?;
        Ok(hiding)
    }

    /// Gives the harness its hook, its preloaded text, and whatever else its lock needs.
    fn set_up_harness(&mut self, cx: &Context, plan: &Plan, spec: &CommandSpec) -> Result<()> {
        let view = self.scratch.view();
        let skills = &plan.admitted.skills;
        let preloaded = skills.iter().filter(|skill| skill.body.is_some());
        let manual = skills.iter().filter(|skill| skill.activation == Activation::Manual);
        let hook_needs_mount = plan.profile.setup.get(&Need::Hook).is_some_and(Setup::needs_mount);
        let wants_hook =
            !spec.no_hooks && plan.profile.hook.is_some() && !(spec.no_mount && hook_needs_mount);
        let needs = Needs {
            view: &view,
            hook: wants_hook.then(|| HookNeeds {
                known: self.known(plan),
                notes: self.scratch.notes(),
                attachment: None,
                router: router_of_prompts(plan),
            }),
            standing_text: plan
                .router_text(&self.folders, &view.join(DESCRIPTIONS_FILE).to_string_lossy()),
            preload: preloaded
                .filter_map(|skill| plan.offered(skill, &self.folders).preload)
                .collect(),
            manual: manual.map(|skill| &skill.locked.name).collect(),
            imports: self.folders.extra.as_deref(),
            is_sealed: plan.mode.has_lock(),
        };
        let installation = Installation::new(&plan.profile, &spec.command, needs, &cx.notices)?;

        let terms = Terms::new(plan, &installation, &view);
        self.door =
            Some(Door::open(cx, if spec.no_mount { terms.without_mounts() } else { terms }));
        plan.profile.add_arguments(&mut self.command, &installation);
        if let Some(config) = &installation.hook {
            self.files.push(ServedFile::text(hook::CONFIG, config.to_json()?));
        }
        self.hook = installation.hook;
        let is_also_among_skills = plan.mode == Mode::Open
            && self.hook.is_some()
            && plan.profile.setup.get(&Need::Hook).is_some_and(|setup| setup.also_among_skills);
        for (path, text) in installation.files {
            if is_also_among_skills {
                self.files.push(ServedFile::text(format!("{HOOK_ENTRY}/{path}"), text.clone()));
            }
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
    fn known(&self, plan: &Plan) -> Known {
        let mut roots = vec![self.scratch.view().join(SKILLS)];
        roots.extend(self.targets.iter().filter(|_| plan.mode.has_lock()).cloned());
        roots.extend(self.folders.extra.iter().map(PathBuf::from));
        let mut elsewhere = plan.workspace.nearby_folders(&plan.profile.folders);
        elsewhere.extend(plan.scope.folders().map(PathBuf::from));

        let names = plan.admitted.skills.iter().map(|skill| skill.locked.name.to_string());
        let hook = plan.imports_setup().and(plan.profile.hook.as_ref());
        Known {
            roots: roots.iter().map(|root| real(root)).collect(),
            import_prefix: hook.and_then(|hook| hook.import_prefix.clone()),
            contested: names.filter(|name| plan.survey.contests(name).is_some()).collect(),
            ..Known::besides(&plan.survey, elsewhere)
        }
    }

    /// Has git find its repository from inside a mount, and wait at the gate before it exits.
    fn set_up_git(&mut self, plan: &Plan, hiding: &Hiding, mounted: &[PathBuf]) -> Result<()> {
        const ACROSS: &str = "GIT_DISCOVERY_ACROSS_FILESYSTEM";
        const TRACES: [&str; 3] = ["GIT_TRACE2", "GIT_TRACE2_PERF", "GIT_TRACE2_EVENT"];
        let is_unset = |name: &&str| std::env::var_os(name).is_none();
        let is_git = hiding.workspace.is_git;
        let is_in_repository =
            |folder: &PathBuf| real(folder).ancestors().any(|above| above.join(".git").exists());
        let may_cross = is_git
            || !hiding.folders.is_empty()
            || plan.mode.passes_through()
            || mounted.iter().any(is_in_repository);
        if is_unset(&ACROSS) && may_cross {
            self.environment.push((ACROSS.into(), "1".into()));
        }
        if is_git && let Some(trace) = TRACES.into_iter().find(is_unset) {
            let gate = self.scratch.gate();
            File::create(&gate)?;
            self.environment.push((trace.into(), gate.clone().into()));
            self.gate = Some(gate);
        }
        Ok(())
    }

    /// Returns the path of the setup folder, as the harness's variables have it.
    pub fn setup_folder(&self) -> String {
        self.scratch.view().join(SETUP_FOLDER).to_string_lossy().into_owned()
    }

    /// Returns what goes over the home.
    pub fn home_cover(&self) -> Contents {
        self.door.as_ref().map_or(Contents::Empty, Door::cover)
    }

    /// Returns how the hook stands at the start.
    pub fn hook(&self) -> Hook {
        if self.hook.is_some() { Hook::Silent } else { Hook::Off }
    }

    /// Returns where the hook expects the router, if it does.
    pub fn router(&self) -> Option<Address> {
        let hook = self.hook.as_ref()?;
        Some(Address { folder: hook.notes.clone().into(), router: hook.router? })
    }

    /// Returns the tree to serve, and gives up the files that go in it.
    pub fn layout(&mut self, plan: &Plan) -> Layout {
        let extra = plan.imports_setup().map(|setup| format!("{SETUP_FOLDER}/{}", setup.skills()));
        let mut layout = Layout { is_bare: false, extra, ..plan.layout(&self.folders) };
        layout.beside.append(&mut self.files);
        layout
    }

    /// Describes the session whose command has been started.
    pub fn ready(&self, plan: &Plan) -> Ready {
        let skills = plan.admitted.skills.len() + plan.stock.offered().count();
        Ready { session: plan.id.clone(), skills, folder: OsString::from(&self.folders.own) }
    }

    /// Returns what the hook would send if it ran once more, with the session's skills as in `status`.
    pub fn last_messages(&mut self, status: Option<Status>) -> Vec<Message> {
        let status = status.unwrap_or_default();
        self.hook.take().map(|config| config.last_messages(&status)).unwrap_or_default()
    }
}

/// Returns what the hook is to know of the router, if that ranks by prompts.
fn router_of_prompts(plan: &Plan) -> Option<route::Router> {
    let router =
        plan.router.as_ref().filter(|router| router.routing.input == RouterInput::Prompts)?;
    Some(route::Router { key: getrandom::u64().ok()?, is_on: router.is_on() })
}

fn targets(plan: &Plan, spec: &CommandSpec) -> Result<Vec<PathBuf>> {
    if spec.is_sandboxed {
        return Ok(vec![Path::new(SANDBOX_HOME).join(plan.profile.folders.usual_user_folder())]);
    }
    let mut targets = spec.at.iter().map(path::absolute).collect::<io::Result<Vec<_>>>()?;
    if targets.is_empty() {
        let Some(first) = plan.profile.folders.user()?.into_iter().next() else {
            let message = format!("{} has no user folder for skills", plan.profile.id);
            return Err(Error::invalid(message).with_hint("say where it looks with --at DIR"));
        };
        targets.push(first);
    }
    Ok(targets)
}

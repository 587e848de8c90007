//! The process that plans a command's session, and serves it for as long as its namespace lives.
//!
//! It leaves the terminal's session once the plan is made, so that neither Ctrl-C, Ctrl-Z nor a
//! closed terminal reaches it.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;
use std::{mem, thread};

use lockmount_accesslog::Start;
use lockmount_sandbox::sys;
use nix::poll::{PollFd, PollFlags};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use super::arrivals::Arrivals;
use super::covers::Covers;
use super::entrance::Entrance;
use super::hiding::{Hiding, warn_of_latecomers};
use super::judge::judge;
use super::mount_watch::MountWatch;
use super::mounter::{Namespace, Task};
use super::mounter_handle::Mounter;
use super::placement::Placement;
use super::user_folders::UserFolders;
use super::{make_plan, own_setup};
use crate::error::{Error, Result, ResultExt};
use crate::fs::fuse::gate;
use crate::harness::repository::cover::Judge;
use crate::home::{Actor, Context, Home};
use crate::notice::Notices;
use crate::session::helper::{Helper, raise_descriptor_limit};
use crate::session::plan::{Mode, Plan};
use crate::session::progress::{Caller, Progress};
use crate::session::socket::Socket;
use crate::session::ssh::SshFiles;
use crate::session::supervisor::{Service, Supervisor, Wake};
use crate::session::{CommandSpec, Exit, Options, own, signals};

/// How long what the command leaves behind has to end, before the session counts as going on. A
/// harness's own children often end a moment after it.
const GRACE: Duration = Duration::from_millis(50);

/// What the launcher sends first. The socket to the mounter follows.
#[derive(Serialize, Deserialize)]
pub(super) struct Launch {
    pub home: OsString,
    pub is_scratch: bool,
    pub actor: Actor,
    pub options: Options,
    pub spec: CommandSpec,
    /// The launcher's process id.
    pub launcher: u32,
    /// The id of the launcher's child that will become the command.
    pub mounter: u32,
}

/// The whole life of a supervisor.
pub fn main(socket: Socket) -> Result<()> {
    // Until the plan is made there is nothing to clean up, so whatever ends the launcher ends this too.
    set_pdeathsig(Signal::SIGKILL)?;
    signals::keep_from_workers();
    let Some(launch) = socket.receive::<Launch>()? else { return Ok(()) };
    let mounter = Helper::of_other_parent(launch.mounter, socket.receive_descriptor()?.into());
    let launcher = Caller::new(socket);
    let served = Home::reopen(launch.home.clone().into(), launch.is_scratch).and_then(|home| {
        let notices = Notices::new(launcher.clone());
        let cx = Context { home, actor: launch.actor.clone(), notices };
        serve(&cx, &launch, &launcher, mounter)
    });
    if let Err(error) = served {
        launcher.tell(&Progress::Failed(error));
    }
    Ok(())
}

/// A session whose command has been started.
struct Running<'a> {
    cx: &'a Context,
    mode: Mode,
    supervisor: Supervisor,
    namespace: Namespace,
    entrance: Arc<Entrance>,
    covers: Arc<Covers>,
    /// Whether a signal has asked this process to end.
    is_told_to_stop: bool,
}

#[tracing::instrument(level = "debug", name = "supervisor", skip_all)]
fn serve(cx: &Context, launch: &Launch, launcher: &Caller, mounter: Helper) -> Result<()> {
    let Launch { options, spec, .. } = launch;
    let inherited = sys::take_all_inherited();
    let (plan, hold) = make_plan(cx, options, spec)?;
    drop(inherited);
    let signals = signals::hold()?;
    detach(launcher)?;

    let mut placement = Placement::new(cx, &plan, spec)?;
    let user_folders = UserFolders::plan(cx, &plan, &placement)?;
    let hiding = placement.hide_repository(cx, &plan, &user_folders.mount_points())?;
    let namespace = namespace(cx, &plan, spec, &mut placement, &user_folders, &hiding);
    let beneath = user_folders.open_passed()?;
    let task = Task::Start {
        namespace: namespace.clone(),
        command: mem::take(&mut placement.command),
        environment: mem::take(&mut placement.environment),
    };
    let mounter = Mounter::with(mounter, &task)?;
    // Each cover takes two descriptors, and one more for each file that is open through it.
    raise_descriptor_limit();

    let judge = judge(cx, &plan, spec, mounter.pid())?;
    let names_at_start = hiding.names();
    let service = Service {
        layout: placement.layout(&plan),
        start: Start {
            confined: namespace.is_confined,
            hook: placement.hook(),
            ..plan.start_record(&options.labels, &placement.folders)
        },
        own: own::Setup {
            passed: user_folders.passed(),
            setup_folder: placement.setup_folder(),
            ..own_setup(cx, &plan, spec, mounter.pid())
        },
        router: placement.router(),
        folders: &placement.folders,
        launcher: launch.launcher,
        beneath,
        devices: mounter.devices(&namespace).map_err(|error| with_way_out(error, plan.mode))?,
    };
    let supervisor = Supervisor::start(cx, &plan, hold, signals, service)?;
    let Started { mut watch, entrance, covers } =
        match start_command(cx, mounter, &namespace, hiding, judge) {
            Ok(started) => started,
            Err(error) => {
                supervisor.cancel();
                return Err(error);
            }
        };
    launcher.tell_and_hold(&Progress::Ready(placement.ready(&plan)));

    let mode = plan.mode;
    let mut running =
        Running { cx, mode, supervisor, namespace, entrance, covers, is_told_to_stop: false };
    let exit = running.follow(&launcher.socket, &mut watch)?;
    let messages = placement.last_messages(running.supervisor.conclude());
    running.supervisor.record(messages);
    warn_of_latecomers(&running.covers.judge, &names_at_start, &plan.workspace, &cx.notices);

    // The mounts end with the namespace, so this process must not be what holds it.
    drop(watch);
    running.entrance.let_go();
    if running.supervisor.stays_mounted(GRACE) && !running.is_told_to_stop {
        user_folders.warn_of_writes(&mut placement.scratch, &cx.notices);
        let report = running.supervisor.linger(exit).of_plan(&plan);
        launcher.tell(&Progress::Ended(Box::new(report)));
        drop(plan);
        return running.linger(exit);
    }
    running.lift_if_stopped();
    user_folders.warn_of_writes(&mut placement.scratch, &cx.notices);
    drop(placement);
    let report = running.supervisor.finish(exit).of_plan(&plan);
    launcher.tell(&Progress::Ended(Box::new(report)));
    Ok(())
}

/// Leaves the launcher's session and its standard input, once the launcher holds its signals too.
fn detach(launcher: &Caller) -> Result<()> {
    set_pdeathsig(None)?;
    nix::unistd::setsid()?;
    nix::sys::prctl::set_name(c"lockmount-super")?;
    nix::unistd::dup2_stdin(File::open("/dev/null")?)?;
    launcher.tell(&Progress::Planned);
    launcher.socket.receive::<()>()?.ok_or_else(|| Error::failed("the launcher has gone"))
}

fn namespace(
    cx: &Context,
    plan: &Plan,
    spec: &CommandSpec,
    placement: &mut Placement,
    user_folders: &UserFolders,
    hiding: &Hiding,
) -> Namespace {
    Namespace {
        session: plan.id.clone(),
        view: placement.scratch.view().into(),
        passed: user_folders.passed_mount_points(),
        mounts: [user_folders.mounts.clone(), mem::take(&mut placement.mounts)].concat(),
        writable: user_folders.writable.clone(),
        covers: hiding.folders.iter().map(|folder| folder.path.clone().into()).collect(),
        gate: placement.gate.clone().map(Into::into),
        home: cx.home.path().into(),
        home_cover: placement.home_cover(),
        pins: placement.scratch.pins().into(),
        ssh: SshFiles::find(),
        is_confined: !(spec.privileged && nix::unistd::geteuid().is_root()),
    }
}

/// Adds to the error of a machine that cannot mount what an open session can do instead.
fn with_way_out(error: Error, mode: Mode) -> Error {
    match error.hint().filter(|_| mode == Mode::Open).map(str::to_owned) {
        Some(hint) => error.with_hint(format!("{hint}; or record by hooks alone, with --no-mount")),
        None => error,
    }
}

/// What is left of the mounter's work once it has become the command.
struct Started {
    watch: Option<MountWatch>,
    entrance: Arc<Entrance>,
    covers: Arc<Covers>,
}

/// Serves the rest of the mounter's mounts as it makes them, until it has become the command.
fn start_command(
    cx: &Context,
    mounter: Mounter,
    namespace: &Namespace,
    hiding: Hiding,
    judge: Judge,
) -> Result<Started> {
    let session = namespace.session.clone();
    let entrance = Entrance::new(mounter.confine()?, session.clone())?;
    let covers = Covers::new(session, judge, entrance.clone(), cx.notices.clone())?;
    for folder in &hiding.folders {
        covers.take_over(folder, &mounter)?;
        mounter.proceed()?;
    }
    let arrivals = Arrivals::start(covers.clone(), hiding).context("cannot start a thread")?;
    if namespace.gate.is_some() {
        gate::serve(move || arrivals.catch_up(), mounter.mounted()?)?;
    }
    Ok(Started { watch: mounter.execute()?, entrance, covers })
}

impl Running<'_> {
    /// Keeps the mounts served until the command ends. Returns how it did, unless the launcher was
    /// killed, which takes the command with it.
    fn follow(
        &mut self,
        launcher: &Socket,
        watch: &mut Option<MountWatch>,
    ) -> Result<Option<Exit>> {
        loop {
            let mut also = vec![PollFd::new(launcher.as_fd(), PollFlags::POLLIN)];
            also.extend(watch.as_ref().map(MountWatch::changes));
            let wake = self.supervisor.wait(&also)?;
            if let Wake::Ready = wake {
                for folder in watch.iter_mut().flat_map(MountWatch::lost) {
                    self.report_lost_mount(&folder.display().to_string());
                }
                if launcher.is_readable() {
                    let exit = launcher.receive().unwrap_or(None);
                    if exit.is_none() {
                        self.supervisor.fault("lockmount was killed");
                    }
                    return Ok(exit);
                }
            }
            self.handle(wake);
        }
    }

    fn report_lost_mount(&mut self, folder: &str) {
        let lost = format!("{folder} was removed or unmounted");
        if self.mode == Mode::Open {
            self.supervisor.lose_sight(format_args!("{lost}; from then on it was not recorded"));
        } else {
            self.supervisor.fault(format_args!("{lost}; the lock no longer holds there"));
        }
    }

    /// Keeps the mounts served until the last process has left the namespace.
    fn linger(mut self, exit: Option<Exit>) -> Result<()> {
        // Whoever reads the launcher's standard error waits for its end.
        nix::unistd::dup2_stderr(File::options().write(true).open("/dev/null")?)?;
        self.entrance.search_from_now_on();
        while self.supervisor.is_serving() && !self.is_told_to_stop {
            let wake = self.supervisor.wait(&[])?;
            self.handle(wake);
        }
        self.lift_if_stopped();
        self.supervisor.finish(exit);
        Ok(())
    }

    fn handle(&mut self, wake: Wake) {
        match wake {
            Wake::Signal(signal) => self.is_told_to_stop |= signals::is_stop(&signal),
            Wake::NeedsMount => self.remount(),
            Wake::Touch(paths) => self.entrance.touch(paths),
            Wake::Reviewed => self.covers.announce(),
            Wake::Ready | Wake::ServerEnded | Wake::Unmount { .. } => {}
        }
    }

    /// Takes off the mounts that hide nothing, if this process must end before the namespace does.
    /// What is still in there then finds the real folders, and not dead mounts.
    fn lift_if_stopped(&self) {
        if !self.is_told_to_stop {
            return;
        }
        self.entrance.search_from_now_on();
        self.covers.lift_harmless();
        if self.mode == Mode::Open {
            let _ = self.entrance.carry_out(&Task::Lift(self.namespace.passed.clone()));
        }
    }

    /// Mounts again, over mounts whose server has died on a kernel that cannot resend.
    fn remount(&mut self) {
        let mounter = self.entrance.start_mounter(&Task::Remount(self.namespace.clone()));
        let mounted = mounter.and_then(|mounter| Ok((mounter.devices(&self.namespace)?, mounter)));
        let (devices, mounter) = match mounted {
            Ok(mounted) => mounted,
            Err(error) => return self.supervisor.remounted(Err(error)),
        };
        self.supervisor.remounted(Ok(devices));
        // This thread must not wait: the mounter needs the new server, which may need the supervisor.
        let notices = self.cx.notices.clone();
        let _ = thread::Builder::new().spawn(move || {
            if let Err(error) = mounter.proceed().and_then(|()| mounter.finish()) {
                notices.error(error.context("mounting again failed"));
            }
        });
    }
}

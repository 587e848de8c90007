//! Joins a harness to a session that `mount` serves, as from another container. It needs no
//! privilege and no home: links stand in for mounts, and the hook speaks through the mount.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};
use lockmount_accesslog::{SessionId, SignalKind};
use lockmount_lockfile::ServedFile;
use lockmount_lockfile::catalog::Folders;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::{Deserialize, Serialize};

use super::placement::{NOTES, SETUP};
use super::plan::FRAME;
use super::run::CannotExecute;
use super::{Session, keep_credentials_from, signals};
use crate::error::Refusal;
use crate::harness::setup::{ENTRY, Installation, Need};
use crate::harness::survey::{Survey, name_of};
use crate::harness::{GENERIC, Profile, real, skills_in};
use crate::home::Home;
use crate::hook::{self, Known};
use crate::repository::workspace::Workspace;
use crate::sys;
use crate::terminal::{some_of, warn};
use crate::view::{HIDDEN, LOCK_FILE, Message, PRELOADS_FILE, SIGNALS, STATUS_FILE, Status};

const INVITATION: &str = "session.json";
const FORMAT: u32 = 1;
const PREFIX: &str = "lockmount-attach-";

#[derive(Serialize, Deserialize)]
struct Invitation {
    version: u32,
    session: SessionId,
    harness: String,
    /// Where the daemon has the mount.
    folder: String,
}

pub(super) fn invitation(session: &Session, folders: &Folders) -> ServedFile {
    let it = Invitation {
        version: FORMAT,
        session: session.id.clone(),
        harness: session.profile.id.clone(),
        folder: folders.own.clone(),
    };
    ServedFile::text(INVITATION, serde_json::json!(it).to_string())
}

fn read_invitation(folder: &Path) -> Result<Invitation> {
    let text = fs::read(folder.join(HIDDEN).join(INVITATION)).map_err(|error| {
        let hint = match error.kind() {
            io::ErrorKind::PermissionDenied => "mount it with --allow-other",
            _ => {
                "start `lockmount mount` there first; in a pod, the volume needs mount propagation"
            }
        };
        Refusal::new(format!("no session is served at {}: {error}", folder.display()), hint)
    })?;
    let invitation =
        serde_json::from_slice(&text).ok().filter(|it: &Invitation| it.version == FORMAT);
    Ok(invitation.ok_or_else(|| {
        Refusal::new(
            "another release of lockmount serves that session",
            "use the same one on both sides",
        )
    })?)
}

pub fn run(home: &Home, folder: &Path, mut words: Vec<OsString>) -> Result<ExitStatus> {
    let (invitation, folder) = (read_invitation(folder)?, folder.canonicalize()?);
    let (profile, own) = (
        Profile::find(home, Some(&invitation.harness), None)?,
        Profile::find(home, None, words.first().map(|it| &**it))?,
    );
    if own.id != GENERIC && own.id != profile.id {
        let message = format!(
            "session {} is mounted for {}, whose rules would misread {}",
            invitation.session, profile.id, own.id
        );
        bail!(Refusal::new(message, format!("mount it with --harness {}", own.id)));
    }
    let (scratch, beside) =
        (tempfile::Builder::new().prefix(PREFIX).tempdir()?, folder.join(HIDDEN));
    let (view, setup) = (scratch.path(), scratch.path().join(SETUP));
    [STATUS_FILE, SIGNALS]
        .iter()
        .try_for_each(|name| symlink(beside.join(name), view.join(name)))?;

    let user = profile.folders.user()?;
    let shown =
        user.iter().find(|it| real(it) == folder).or(user.first()).unwrap_or(&folder).clone();
    let mut links = vec![Link::new(&shown, &folder)?];
    let known = look_around(&profile, &words, &folder)?;
    let (mut installation, mut messages) = (Installation::default(), Vec::new());
    let places = (&*view.to_string_lossy(), &*setup.to_string_lossy());
    if let Some(config) =
        installation.add_hook(&profile, &words, places, || known, view.join(NOTES))
    {
        fs::write(view.join(hook::CONFIG), config)?;
        messages.push(SignalKind::Attached.into());
    }
    let (way, mut text) = (profile.setup_for(Need::Preload, &words), String::new());
    for (name, body) in hook::read::<Vec<(String, String)>>(&beside, PRELOADS_FILE)
        .context("the mount does not answer")?
    {
        let more = text.clone()
            + &body.replacen(
                &format!("folder=\"{}", invitation.folder),
                &format!("folder=\"{}", shown.display()),
                1,
            );
        if way.is_some_and(|it| {
            it.most_bytes
                .is_none_or(|most| serde_json::json!(more).to_string().len() + FRAME <= most)
        }) {
            text = more;
            messages.push(Message { skill: Some(name), ..SignalKind::Preloaded.into() });
        } else {
            warn(format_args!(
                "`{name}` cannot be in preload mode with this harness and command, and is auto instead"
            ));
        }
    }
    way.map(|way| installation.add_preload(way, places.1, &text)).transpose()?;
    for (path, text) in &installation.files {
        let path = setup.join(path);
        fs::create_dir_all(path.parent().unwrap_or(&setup))
            .and_then(|()| fs::write(&path, text))?;
    }
    links.extend(
        installation.entry_in.as_ref().map(|it| Link::new(&it.join(ENTRY), &setup)).transpose()?,
    );

    profile.add_arguments(&mut words, &installation);
    let mut command = Command::new(&words[0]);
    command
        .args(&words[1..])
        .envs(&installation.environment)
        .env("LOCKMOUNT_SESSION", invitation.session.as_str());
    command
        .env("LOCKMOUNT_SKILLS", &shown)
        .env("LOCKMOUNT_IMPORTS", &shown)
        .env("LOCKMOUNT_LOCK", beside.join(LOCK_FILE));
    keep_credentials_from(&mut command);
    sys::restore_default_action(libc::SIGCHLD);
    let child =
        command.spawn().map_err(|source| CannotExecute { program: words[0].clone(), source })?.id();
    let signals = signals::hold()?;
    messages.iter().for_each(|message| hook::send(view, message));
    loop {
        match sys::poll_child(child)?.map(|status| (status, status.stopped_signal())) {
            Some((_, Some(signal))) => signals::stop_as(signal),
            Some((status, None)) => return Ok(status),
            None => {
                _ = poll(&mut [PollFd::new(signals.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE)
            }
        }
        if let Some(signal) = signals.read_signal()?.filter(|it| signals::is_for_command(it, child))
        {
            sys::kill(child, signal.ssi_signo as i32);
        }
    }
}

/// With no mounts of its own it cannot hide other skills, so it names them.
fn look_around(profile: &Profile, command: &[OsString], mount: &Path) -> Result<Known> {
    let status: Status =
        hook::read(&mount.join(HIDDEN), STATUS_FILE).context("the mount does not answer")?;
    let (survey, workspace) = (Survey::outside(profile, command)?, Workspace::at(Path::new("."))?);
    let folders =
        profile.folders.user()?.into_iter().chain(workspace.nearby_folders(&profile.folders));
    let folders = Vec::from_iter(folders.filter(|it| real(it) != mount));
    let mut known =
        Known { roots: vec![mount.to_owned()], ..Known::besides(&survey, folders.clone()) };
    known
        .contested
        .extend(status.names.iter().filter(|name| survey.contests(name).is_some()).cloned());
    for folder in folders {
        let names =
            Vec::from_iter(skills_in(&folder, profile.folders.depth).iter().map(|it| name_of(it)));
        if !names.is_empty() {
            warn(format_args!(
                "`attach` cannot hide the skills in {}: {}",
                folder.display(),
                some_of(&names)
            ));
        }
        known.contested.extend(names.iter().filter(|name| status.names.contains(*name)).cloned());
        known.names.extend(names);
    }
    let twice = some_of(&known.contested);
    ensure!(
        twice.is_empty(),
        Refusal::new(
            format!("the harness has other skills with names of the lock: {twice}"),
            "remove them, or give the lock's an alias"
        )
    );
    Ok(known)
}

/// One that is taken away again, if it had to be made.
struct Link(Option<PathBuf>);

impl Link {
    fn new(at: &Path, to: &Path) -> Result<Self> {
        if real(at) == to {
            return Ok(Self(None));
        }
        // One that an `attach` left when it was killed, or an empty folder.
        let is_left = |old: PathBuf| !old.exists() || old.to_string_lossy().contains(PREFIX);
        let _ = if fs::read_link(at).is_ok_and(is_left) {
            fs::remove_file(at)
        } else {
            fs::remove_dir(at)
        };
        match fs::create_dir_all(at.parent().unwrap_or(at)).and_then(|()| symlink(to, at)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                bail!(Refusal::new(
                    format!("{} is in the way, and `attach` cannot cover it", at.display()),
                    "move it aside, or use `lockmount run`"
                ))
            }
            made => made
                .map(|()| Self(Some(at.to_owned())))
                .with_context(|| format!("cannot link {}", at.display())),
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.0.iter().filter(|at| at.is_symlink()).for_each(|at| _ = fs::remove_file(at));
    }
}

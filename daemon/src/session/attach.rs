//! Joins a harness to a session that `mount` serves, as from another container. It needs no
//! privilege and no home: links stand in for mounts, and the hook speaks through the mount.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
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
use super::{Session, signals};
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
    let inherited = sys::inherited();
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
    profile.ensure_works_here(&words)?;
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
    let names =
        hook::read::<Status>(&beside, STATUS_FILE).context("the mount does not answer")?.names;
    let known = look_around(&profile, &words, &folder, &names)?;
    let bound = || hook::Bound {
        file: beside.join(INVITATION),
        text: serde_json::json!(invitation).to_string(),
        names: names.clone(),
    };
    let (mut installation, mut messages) = (Installation::default(), Vec::new());
    let places = (&*view.to_string_lossy(), &*setup.to_string_lossy());
    if let Some(config) =
        installation.add_hook(&profile, &words, places, || known, view.join(NOTES), Some(bound()))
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
    if let Some(sealing) = profile.setup_for(Need::Sealed, &words) {
        installation.add(sealing, &serde_json::json!({ "folder": places.1 }))?;
    }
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
    sys::restore_default_action(libc::SIGCHLD);
    let child =
        command.spawn().map_err(|source| CannotExecute { program: words[0].clone(), source })?.id();
    let signals = signals::hold()?;
    drop(inherited);
    messages.iter().for_each(|message| hook::send(view, message));
    loop {
        match sys::poll_child(child)?.map(|status| (status, status.stopped_signal())) {
            Some((_, Some(signal))) => signals::stop_as(signal),
            Some((status, None)) => {
                if bound().holds() {
                    let config = hook::read::<hook::Config>(view, hook::CONFIG);
                    let last = config.map(|it| it.last_messages(names.clone()));
                    last.iter().flatten().for_each(|message| hook::send(view, message));
                } else {
                    warn(format_args!(
                        "session {} ended first; from then on its skills were refused, and the hook recorded nothing",
                        invitation.session
                    ));
                }
                return Ok(status);
            }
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
fn look_around(
    profile: &Profile,
    command: &[OsString],
    mount: &Path,
    locked: &BTreeSet<String>,
) -> Result<Known> {
    let current = Path::new(".");
    let moved = profile.directions(command, current).moved;
    let workspace = Workspace::at(moved.as_ref().map_or(current, Path::new))?;
    let survey = Survey::outside(profile, command, &workspace.current)?;
    let folders =
        profile.folders.user()?.into_iter().chain(workspace.nearby_folders(&profile.folders));
    let folders = Vec::from_iter(folders.filter(|it| real(it) != mount));
    let mut known =
        Known { roots: vec![mount.to_owned()], ..Known::besides(&survey, folders.clone()) };
    known.contested.extend(locked.iter().filter(|name| survey.contests(name).is_some()).cloned());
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
        known.contested.extend(names.iter().filter(|name| locked.contains(*name)).cloned());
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

/// One that the last `attach` to use it takes away again. Its target ends in `/.`, to tell it from a user's.
struct Link {
    at: PathBuf,
    /// Its folder, which each user has locked.
    shared: File,
}

impl Link {
    fn new(at: &Path, to: &Path) -> Result<Self> {
        let (folder, cannot) =
            (at.parent().unwrap_or(at), || format!("cannot link {}", at.display()));
        let shared =
            fs::create_dir_all(folder).and_then(|()| File::open(folder)).with_context(cannot)?;
        let this = Self { at: at.into(), shared };
        this.clear();
        this.shared.lock_shared().with_context(cannot)?;
        if real(at) != to {
            let _ = fs::remove_dir(at);
            match symlink(to.join("."), at) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(error).with_context(cannot);
                }
                _ if real(at) == to => {}
                _ => bail!(Refusal::new(
                    format!("{} is in the way, and `attach` cannot cover it", at.display()),
                    "move it aside, give this harness a HOME of its own, or use `lockmount run`"
                )),
            }
        }
        Ok(this)
    }

    fn clear(&self) {
        let is_ours = fs::read_link(&self.at)
            .is_ok_and(|to| to.as_os_str().as_encoded_bytes().ends_with(b"/."));
        if is_ours && self.shared.try_lock().is_ok() {
            let _ = fs::remove_file(&self.at);
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.clear();
    }
}

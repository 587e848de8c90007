//! Joins a harness to a session that `mount` serves, as from another container.
//!
//! It needs no privilege and no home: links stand in for mounts, and the hook speaks through the
//! mount.

mod invitation;
mod link;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use lockmount_accesslog::SignalKind;
use lockmount_sandbox::sys;
use lockmount_store::scratch::ScratchFolder;
use serde::de::DeserializeOwned;

use self::invitation::Invitation;
pub(super) use self::invitation::invitation;
use self::link::SharedLink;
use super::helper::cannot_run;
use super::plan::preload_fits;
use super::{Exit, signals};
use crate::error::{Error, Result};
use crate::fs::view::{HIDDEN, LOCK_FILE, PRELOADS_FILE};
use crate::harness::hook::{self, Known, Message, NOTES_FOLDER, SIGNALS, STATUS_FILE, Status};
use crate::harness::repository::workspace::Workspace;
use crate::harness::setup::{ENTRY, HookNeeds, Installation, Need, Needs, SETUP_FOLDER};
use crate::harness::survey::Survey;
use crate::harness::{GENERIC, Profile, skills_in};
use crate::home::paths::{name_of, real};
use crate::home::{Context, env};
use crate::notice::Notices;
use crate::text::some_of;

/// Runs `command` with the skills of the mount at `folder`, and returns how it ended.
///
/// Like [`super::supervise`], this takes over the process's signals.
pub fn run(cx: &Context, folder: &Path, command: &[OsString]) -> Result<Exit> {
    let inherited = sys::take_all_inherited();
    let invitation = Invitation::read(folder)?;
    let mount = folder.canonicalize()?;
    let profile = profile_for(cx, &invitation, command)?;

    // The hook takes this folder for the view. Its two ways into the mount are links.
    let scratch = ScratchFolder::new()?;
    let view = scratch.path();
    for name in [STATUS_FILE, SIGNALS] {
        symlink(mount.join(HIDDEN).join(name), view.join(name))?;
    }
    let user_folders = profile.folders.user()?;
    let linked = user_folders.iter().find(|folder| real(folder) == mount);
    let skills = linked.or(user_folders.first()).unwrap_or(&mount);
    let _skills_link = SharedLink::new(skills, &mount)?;

    let names = read_beside::<Status>(&mount, STATUS_FILE)?.names;
    let known = look_around(&profile, command, &mount, &names, &cx.notices)?;
    let attachment = hook::Attachment {
        file: Invitation::path(&mount),
        text: invitation.to_json(),
        names: names.clone(),
    };
    let preloads = Preloads::take(&profile, command, &invitation, &mount, skills, &cx.notices)?;
    let needs = Needs {
        view,
        hook: Some(HookNeeds {
            known,
            notes: view.join(NOTES_FOLDER),
            attachment: Some(attachment.clone()),
            router: None,
        }),
        preload: preloads.text,
        standing_text: String::new(),
        manual: Vec::new(),
        imports: None,
        is_sealed: true,
    };
    let installation = Installation::new(&profile, command, needs, &cx.notices)?;
    let _setup_link = write_setup(&installation, view)?;

    let mut words = command.to_vec();
    profile.add_arguments(&mut words, &installation);
    let (program, arguments) =
        words.split_first().ok_or_else(|| Error::invalid("there is no command to run"))?;
    let mut harness = Command::new(program);
    harness
        .args(arguments)
        .envs(&installation.environment)
        .env(env::SESSION, invitation.session.as_str())
        .env(env::SKILLS, skills)
        .env(env::IMPORTS, skills)
        .env(env::LOCK, mount.join(HIDDEN).join(LOCK_FILE));
    // Signals are held before the harness starts, so that none can end this process and leave it behind.
    let signals = signals::hold()?;
    sys::unblock_signals_in_child(&mut harness);
    let pid = harness.spawn().map_err(|error| cannot_run(program, &error))?.id();
    drop(inherited);
    if installation.hook.is_some() {
        hook::send(view, &SignalKind::Attached.into());
    }
    for name in preloads.names {
        hook::send(view, &Message { skill: Some(name), ..SignalKind::Preloaded.into() });
    }

    let exit = signals::follow(&signals, pid)?;
    if !attachment.is_live() {
        cx.notices.warn(format_args!(
            "session {} ended first; from then on its skills were refused, and the hook recorded nothing",
            invitation.session
        ));
    } else if let Some(config) = installation.hook {
        for message in config.last_messages(&Status { names, ..Status::default() }) {
            hook::send(view, &message);
        }
    }
    Ok(exit)
}

/// Returns the profile that the session was mounted with, unless `command` is another harness.
fn profile_for(cx: &Context, invitation: &Invitation, command: &[OsString]) -> Result<Profile> {
    let profile = Profile::named(&cx.home, &invitation.harness)?;
    let started = Profile::find(&cx.home, None, command)?.id;
    if started != GENERIC && started != profile.id {
        let message = format!(
            "session {} is mounted for {}, whose rules would misread {started}",
            invitation.session, profile.id
        );
        return Err(
            Error::conflict(message).with_hint(format!("mount it with --harness {started}"))
        );
    }
    profile.ensure_works_here(command)?;
    Ok(profile)
}

/// Reads one of the files that a mount serves beside its skills.
fn read_beside<T: DeserializeOwned>(mount: &Path, file: &str) -> Result<T> {
    let read = hook::read(&mount.join(HIDDEN), file);
    read.ok_or_else(|| Error::unreachable("the mount does not answer"))
}

/// The skills that the harness is given at its start.
#[derive(Default)]
struct Preloads {
    names: Vec<String>,
    text: String,
}

impl Preloads {
    /// Takes as many of the session's preloads as the harness can be given, and warns of the rest.
    /// `skills` is where the harness finds the mount.
    fn take(
        profile: &Profile,
        command: &[OsString],
        invitation: &Invitation,
        mount: &Path,
        skills: &Path,
        notices: &Notices,
    ) -> Result<Self> {
        let setup = profile.setup_for(Need::Preload, command);
        let as_mounted = format!("folder=\"{}", invitation.folder);
        let as_found = format!("folder=\"{}", skills.display());
        let mut preloads = Self::default();
        for (name, body) in read_beside::<Vec<(String, String)>>(mount, PRELOADS_FILE)? {
            let text = preloads.text.clone() + &body.replacen(&as_mounted, &as_found, 1);
            if setup.is_some_and(|setup| preload_fits(&text, setup.max_bytes)) {
                preloads.text = text;
                preloads.names.push(name);
            } else {
                notices.warn(format_args!(
                    "`{name}` cannot be in preload mode with this harness and command, and is auto instead"
                ));
            }
        }
        Ok(preloads)
    }
}

/// Writes the harness's setup into `view`, and links it into the harness's folder if it must be there.
fn write_setup(installation: &Installation, view: &Path) -> Result<Option<SharedLink>> {
    if let Some(config) = &installation.hook {
        fs::write(view.join(hook::CONFIG), config.to_json()?)?;
    }
    let setup = view.join(SETUP_FOLDER);
    for (path, text) in &installation.files {
        let path = setup.join(path);
        fs::create_dir_all(path.parent().unwrap_or(&setup))?;
        fs::write(&path, text)?;
    }
    let entry = installation.entry_in.as_ref().map(|folder| folder.join(ENTRY));
    entry.map(|entry| SharedLink::new(&entry, &setup)).transpose()
}

/// Finds the harness's other skills. With no mounts of its own, `attach` cannot hide them, so it
/// names them, and refuses one that has a name of the lock.
fn look_around(
    profile: &Profile,
    command: &[OsString],
    mount: &Path,
    locked: &BTreeSet<String>,
    notices: &Notices,
) -> Result<Known> {
    let current = Path::new(".");
    let moved = profile.directions(command, current).moved;
    let workspace = Workspace::at(moved.as_ref().map_or(current, Path::new))?;
    let survey = Survey::outside(profile, command, &workspace.current)?;
    let mut folders = profile.folders.user()?;
    folders.extend(workspace.nearby_folders(&profile.folders));
    folders.retain(|folder| real(folder) != mount);

    let mut known = Known { roots: vec![mount.into()], ..Known::besides(&survey, folders.clone()) };
    known.contested.extend(locked.iter().filter(|name| survey.contests(name).is_some()).cloned());
    for folder in folders {
        let skills = skills_in(&folder, profile.folders.depth);
        let names: Vec<_> = skills.iter().map(|skill| name_of(skill)).collect();
        if !names.is_empty() {
            notices.warn(format_args!(
                "`attach` cannot hide the skills in {}: {}",
                folder.display(),
                some_of(&names)
            ));
        }
        known.contested.extend(names.iter().filter(|name| locked.contains(*name)).cloned());
        known.names.extend(names);
    }
    if !known.contested.is_empty() {
        let names = some_of(&known.contested);
        let message = format!("the harness has other skills with names of the lock: {names}");
        return Err(Error::conflict(message).with_hint("remove them, or give the lock's an alias"));
    }
    Ok(known)
}

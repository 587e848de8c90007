//! What one client can get of its session's view.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use lockmount_accesslog::{Signal, SignalKind, Trigger};
use lockmount_skill::{Activation, SKILL_FILE};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::Door;
use crate::doors::Shown;
use crate::error::Result;
use crate::fs::view::{Listed, View};
use crate::harness::hook::{Message, reply};
use crate::harness::setup::PRELOAD_LEAD;
use crate::session::Recorder;
use crate::session::direct::Direct;

const ROOT: &str = "skill://lockmount";
const LEAD: &str = "This server has skills: instructions for particular tasks. Call skills_list before you begin one.\n";

/// What the skills extension has every host take, of one skill.
const MAX_FILES: usize = 512;
const MAX_MIB: u64 = 16;
const MAX_BYTES: u64 = MAX_MIB << 20;

const NOT_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub fn uri(skill: &str, path: &str) -> String {
    format!("{ROOT}/{}", utf8_percent_encode(&format!("{skill}/{path}"), NOT_IN_PATHS))
}

/// A skill, and a path in it.
pub fn place(uri: &str) -> Option<(String, String)> {
    let rest = percent_decode_str(uri.strip_prefix(ROOT)?.strip_prefix('/')?).decode_utf8().ok()?;
    rest.split_once('/').map(|(skill, path)| (skill.into(), path.into()))
}

impl Shown {
    pub(super) fn is_for_people(&self) -> bool {
        self.fields.typed().get("user-invocable").is_none_or(|it| it != false)
    }
}

/// Whether the skills extension can carry a skill of these files.
pub fn fits(files: &[Listed]) -> bool {
    files.len() <= MAX_FILES && files.iter().map(|file| file.size).sum::<u64>() <= MAX_BYTES
}

/// In words for a model.
pub enum Refusal {
    Absent(String),
    Failed(String),
}

pub struct Client {
    pub door: Arc<Door>,
    pub instructions: String,
    state: Mutex<Option<State>>,
}

struct State {
    session: Direct,
    is_used: bool,
    /// The slots whose revocation the model has heard of.
    told: HashSet<usize>,
}

impl Client {
    pub fn start(door: Arc<Door>) -> Result<Self> {
        let (plan, hold) = door.plan()?;
        let skills = plan.admitted.skills.iter();
        let wanted =
            skills.filter(|it| it.locked.activation == Activation::Preload && it.body.is_none());
        let wanted = Vec::from_iter(wanted.map(|it| it.locked.name.to_string())).join(", ");
        let session = Direct::start(&door.cx, &plan, hold, &door.options.labels, ROOT)?;
        drop(plan);
        let (view, mut instructions) = (session.view.lock(), LEAD.to_owned());
        for name in view.status().names {
            if view.files_of(&name).is_some_and(|files| !fits(&files)) {
                door.cx.notices.warn(format_args!(
                    "`{name}` has over {MAX_FILES} files or {MAX_MIB} MiB, so only the tools list it"
                ));
            }
        }
        let preloaded =
            String::from_iter(view.slots().iter().filter_map(|slot| slot.preload.as_deref()));
        if !preloaded.is_empty() {
            instructions += &format!("{PRELOAD_LEAD}{preloaded}");
        }
        // Last, so that a host's cut never falls in a body that counts as loaded.
        if !wanted.is_empty() {
            instructions += &format!("First of all, load these with skills_get: {wanted}.\n");
        }
        drop(view);
        Ok(Self {
            door,
            instructions,
            state: Mutex::new(Some(State { session, is_used: false, told: HashSet::new() })),
        })
    }

    pub fn finish(&self) {
        let state = self.state.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(report) = state.and_then(|state| state.session.finish(state.is_used)) {
            (self.door.on_end)(report);
        }
    }

    fn with<T>(
        &self,
        work: impl FnOnce(&mut View<Recorder>, &mut HashSet<usize>) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let state = state.as_mut().ok_or(Refusal::Failed("The session has ended.".into()))?;
        work(&mut state.session.view.lock(), &mut state.told)
    }

    /// From here on it is a session. A host may start a server only to ask what it has.
    pub fn note_use(&self) {
        self.state
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .iter_mut()
            .for_each(|it| it.is_used = true);
    }

    /// From here on they count as offered.
    pub fn note_listed<'a>(&self, skills: impl IntoIterator<Item = &'a Shown>) {
        let _ = self.with(|view, _| {
            skills.into_iter().for_each(|it| view.list(&it.name));
            Ok(())
        });
    }

    /// One that is damaged is left out, and the view has said so.
    pub fn skills(&self) -> Result<Vec<Shown>, Refusal> {
        self.with(|view, _| Ok(Shown::all(view).into_iter().flatten().collect()))
    }

    pub fn lock(&self) -> Result<lockmount_lockfile::Lock, Refusal> {
        self.with(|view, _| {
            view.current_lock().ok_or(Refusal::Failed("The lock cannot be read.".into()))
        })
    }

    pub fn skill(&self, name: &str) -> Result<Shown, Refusal> {
        self.with(|view, _| find(view, name))
    }

    /// With `as_text`, a file that is not is refused before it counts as read.
    pub fn read(
        &self,
        name: &str,
        path: &str,
        trigger: Trigger,
        as_text: bool,
    ) -> Result<(Shown, Vec<u8>), Refusal> {
        self.with(|view, _| {
            let skill = find(view, name)?;
            let failed = |cause: &dyn std::fmt::Display| {
                Refusal::Failed(format!("{name}/{path} cannot be read: {cause}."))
            };
            let file = skill.files.iter().find(|file| file.path == path);
            let file = file
                .ok_or_else(|| Refusal::Absent(format!("The skill `{name}` has no such file.")))?;
            if trigger != Trigger::Person && path == SKILL_FILE && skill.fields.is_manual() {
                return Err(Refusal::Absent(format!("Only a person can load the skill `{name}`.")));
            } else if file.size > MAX_BYTES {
                return Err(failed(&format_args!("it is over {MAX_MIB} MiB")));
            } else if as_text
                && view.peek(file.inode).is_ok_and(|bytes| str::from_utf8(&bytes).is_err())
            {
                return Err(failed(&format_args!(
                    "it is not text; it is the resource {}",
                    uri(name, path)
                )));
            }
            let bytes = view.fetch(file).map_err(|error| failed(&error))?;
            let signal = Signal { trigger: Some(trigger), ..SignalKind::Read.into() };
            view.tell(Message {
                signal,
                skill: Some(name.into()),
                path: Some(path.into()),
                ..SignalKind::Read.into()
            });
            Ok((skill, bytes))
        })
    }

    /// What the model has yet to hear of skills that it loaded, and that were then revoked.
    pub fn news(&self) -> Vec<String> {
        let news = self.with(|view, told| {
            Ok(Vec::from_iter(
                view.status()
                    .recalled
                    .iter()
                    .filter(|(slot, _)| told.insert(*slot))
                    .map(|(_, name)| reply::recalled(name)),
            ))
        });
        news.unwrap_or_default()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.finish();
    }
}

fn find(view: &mut View<Recorder>, name: &str) -> Result<Shown, Refusal> {
    match Shown::of(view, name) {
        Some(skill) => skill.map_err(|error| Refusal::Failed(format!("{error}."))),
        None if view.status().refused.contains(name) => Err(Refusal::Absent(reply::refused(name))),
        None => {
            if !name.starts_with('.') {
                view.tell(Message { skill: Some(name.into()), ..SignalKind::Missing.into() });
            }
            Err(Refusal::Absent("There is no such skill in this session.".into()))
        }
    }
}

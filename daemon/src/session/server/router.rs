//! Chooses the skills for each prompt that a hook reports, and records the choice.
//!
//! It has a thread of its own, and holds the view only to read the slots and to record. So neither
//! indexing nor a failure holds up a reader. A prompt lives only as long as its ranking takes.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::thread;
use std::time::Duration;

use lockmount_accesslog::{Access, Chosen, Ranking, Time};
use lockmount_lockfile::router;
use lockmount_skill::rank::Query;
use lockmount_skill::{SkillName, tokens};
use lockmount_store::Store;
use lockmount_store::search::{self, Searched};
use serde::{Deserialize, Serialize};

use super::{Event, HOME, Recorder};
use crate::error::{Error, Result};
use crate::fs::view::{Asker, SharedView, Slot, View};
use crate::harness::hook::route::{self, Question};
use crate::home::HeldFolder;

/// The most bytes of the lines for one prompt. Claude Code and Codex move a hook's text to a file
/// from about 10,000 on, and the same reply may have to tell of a revocation.
const MAX_LIST_BYTES: usize = 8_500;

/// The most bytes of a question. JSON can make six of each byte of a prompt.
const MAX_QUESTION_BYTES: u64 = 7 * route::MAX_TASK_BYTES as u64;

/// The most conversations that are remembered. Forgetting one only repeats some descriptions.
const MAX_CONVERSATIONS: usize = 1000;

/// How long one hook may hold up the others.
const HOOK_TIMEOUT: Duration = Duration::from_secs(1);

/// The id of the ranking for a session's task. Those for prompts have random ids above it.
const FIRST_ID: u64 = Access::OWN_IDS | 1 << 61;

/// Where a session's hook expects the router.
#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    /// The hook's notes folder.
    pub folder: OsString,
    /// What the hook has been told of the router.
    pub router: route::Router,
}

impl Address {
    /// Makes the router's socket.
    pub(super) fn listen(&self) -> io::Result<UnixListener> {
        fs::create_dir_all(&self.folder)?;
        let folder = HeldFolder::open(self.folder.as_ref())?;
        let path = folder.path().join(route::SOCKET);
        // An earlier server may have left its socket.
        let _ = fs::remove_file(&path);
        let listener = UnixListener::bind(&path)?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        Ok(listener)
    }
}

/// Records the skills that were `chosen` for the session's task. Each server does, with one id.
pub(super) fn record_task(view: &mut View<Recorder>, chosen: &[SkillName]) {
    let slot_of = |name: &SkillName| view.slots().iter().position(|slot| slot.name == *name);
    let chosen = chosen.iter().filter_map(slot_of).map(|slot| Chosen { slot, tokens: None });
    let ranking = Ranking { conversation: None, chosen: chosen.collect() };
    let by = Asker { thread: 0, request: FIRST_ID };
    view.observer.record(Access::of_ranking(Time::now(), ranking), by, None);
}

/// Starts to answer hooks. The session goes on if that fails, or if there is no `listener`.
pub(super) fn start(
    router: route::Router,
    listener: io::Result<UnixListener>,
    view: &SharedView<Recorder>,
) {
    let new = || Service { view: view.clone(), router, told: HashMap::new(), has_failed: false };
    let service = new();
    let started = listener
        .and_then(|listener| thread::Builder::new().spawn(move || service.serve(&listener)));
    if let Err(error) = started {
        new().report(&error.into());
    }
}

struct Service {
    view: SharedView<Recorder>,
    router: route::Router,
    /// The slots that each conversation has had described, or in shadow would have had.
    told: HashMap<Option<u32>, HashSet<usize>>,
    has_failed: bool,
}

fn is_candidate(slot: &Slot) -> bool {
    slot.is_current && slot.card.is_some()
}

impl Service {
    fn serve(mut self, listener: &UnixListener) {
        // This indexes whatever the kept index lacks, while the harness starts.
        if let Err(error) = self.rank("") {
            self.report(&error);
        }
        for hook in listener.incoming() {
            match hook {
                Ok(hook) => {
                    if let Err(error) = self.answer(&hook) {
                        self.report(&error);
                    }
                }
                // No descriptor may be free just now.
                Err(_) => thread::sleep(HOOK_TIMEOUT),
            }
        }
    }

    /// Tells the user of the first failure, if the model is missing anything by it.
    fn report(&mut self, error: &Error) {
        tracing::debug!(%error, "the router failed");
        if self.router.is_on && !std::mem::replace(&mut self.has_failed, true) {
            let message =
                format!("the router failed, so the model must search for its skills: {error:#}");
            self.view.lock().observer.outbox.post(Event::Fault(message), None);
        }
    }

    fn answer(&mut self, hook: &UnixStream) -> Result<()> {
        let question = receive(hook).filter(|question| question.key == self.router.key);
        let Some(Question { time, conversation, task, .. }) = question else { return Ok(()) };
        let Some(task) = task else {
            self.told.remove(&conversation);
            return Ok(());
        };
        let ranked = self.rank(&task)?;
        let (chosen, lines) = self.choose(ranked, conversation);
        let text = (self.router.is_on && !lines.is_empty()).then(|| {
            format!(
                "<suitable_skills>\nThese skills may suit this request, the likeliest first. If one \
                 does, load it by its name, or else read its file.\n{lines}</suitable_skills>"
            )
        });
        let has_arrived = deliver(hook, text.as_deref()).is_ok();
        // A hook that has given up has told the model nothing.
        if self.router.is_on && !has_arrived {
            return Ok(());
        }

        if self.told.len() >= MAX_CONVERSATIONS {
            self.told.retain(|other, _| *other == conversation);
        }
        let sent = chosen.iter().filter(|chosen| chosen.tokens.is_some());
        self.told.entry(conversation).or_default().extend(sent.map(|chosen| chosen.slot));
        let id = getrandom::u64().unwrap_or(time.0.cast_unsigned() << 8) >> 8;
        let access = Access::of_ranking(time, Ranking { conversation, chosen });
        let by = Asker { thread: 0, request: FIRST_ID + 1 + id };
        self.view.lock().observer.record(access, by, None);
        Ok(())
    }

    /// Lists the slots of the candidates that suit `task` best.
    fn rank(&self, task: &str) -> Result<Vec<usize>> {
        let mut slots = Vec::new();
        let mut searched = Vec::new();
        for (index, slot) in self.view.lock().slots().iter().enumerate() {
            if is_candidate(slot) {
                slots.push(index);
                searched.push(Searched { name: slot.name.clone(), digest: slot.digest });
            }
        }
        let store = Store::open(Path::new(HOME), Vec::new())?;
        let found =
            search::among(&store, &searched, &Query::new(task), router::CHOSEN, &|_, _| {})?;
        Ok(found.best.iter().map(|&(index, _)| slots[index]).collect())
    }

    /// Returns the choice for a ranking, and the lines of those skills that are new to the conversation.
    fn choose(&self, mut ranked: Vec<usize>, conversation: Option<u32>) -> (Vec<Chosen>, String) {
        let view = self.view.lock();
        let slots = view.slots();
        // A skill may have been revoked during the ranking.
        ranked.retain(|&slot| is_candidate(&slots[slot]));
        let base_of = |extension: usize| {
            let base = slots[extension].extends.as_ref()?;
            slots.iter().position(|slot| is_candidate(slot) && slot.name == *base)
        };
        let choices = router::choose(ranked, base_of);
        let mut chosen: Vec<_> =
            choices.iter().map(|choice| Chosen { slot: choice.position, tokens: None }).collect();

        let told = self.told.get(&conversation);
        let (new, cards): (Vec<_>, Vec<_>) = chosen
            .iter_mut()
            .filter(|chosen| told.is_none_or(|told| !told.contains(&chosen.slot)))
            .filter_map(|chosen| slots[chosen.slot].card.as_ref().map(|card| (chosen, card)))
            .unzip();
        let lines = router::lines_within(&cards, MAX_LIST_BYTES);
        for (chosen, line) in new.into_iter().zip(&lines) {
            chosen.tokens = Some(tokens::estimate(line));
        }
        (chosen, lines.concat())
    }
}

/// Reads a hook's question. What is wrong with a bad one is not said, since that could quote a prompt.
fn receive(hook: &UnixStream) -> Option<Question> {
    hook.set_read_timeout(Some(HOOK_TIMEOUT)).ok()?;
    hook.set_write_timeout(Some(HOOK_TIMEOUT)).ok()?;
    let mut line = String::new();
    BufReader::new(hook.take(MAX_QUESTION_BYTES)).read_line(&mut line).ok()?;
    serde_json::from_str(&line).ok()
}

/// Sends the text for the model, and waits for the hook to say that it has arrived.
fn deliver(mut hook: &UnixStream, text: Option<&str>) -> io::Result<()> {
    hook.write_all((serde_json::to_string(&text)? + "\n").as_bytes())?;
    hook.read_exact(&mut [0])
}

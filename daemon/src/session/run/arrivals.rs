//! Covers the spots that appear while a session runs: by a switch of branch, in a new worktree, or
//! by any other way.
//!
//! inotify tells of them within moments. That is too late for a harness that makes a worktree and
//! looks into it at once, so each git command also waits at its end until all is covered.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};

use super::covers::Covers;
use super::hiding::Hiding;
use crate::harness::repository::cannot_hide;
use crate::harness::repository::search::{Level, Search};
use crate::harness::repository::workspace::Workspace;

/// Closing an inotify instance takes the kernel some 10 ms, which the briefest sessions are spared.
const FIRST_LOOK: Duration = Duration::from_millis(100);

/// Watches count against a limit that the user's editor and the harness need too.
const MAX_WATCHES: usize = 4096;

/// How long a git command waits for the search of the sub-folders that it has made.
const GATE_PATIENCE: Duration = Duration::from_millis(100);

/// How long the watching thread searches before it lets a git command in.
const SLICE: Duration = Duration::from_millis(5);

/// What cannot be watched is searched again and again, for at most this share of the time.
const POLLING_SHARE: u32 = 50;
const MIN_PAUSE: Duration = Duration::from_secs(1);

type Searches = VecDeque<Box<dyn Iterator<Item = Level> + Send>>;

pub struct Arrivals {
    /// It holds `None` where the user has no instance to spare.
    inotify: OnceLock<Option<Inotify>>,
    /// Tells the watching thread that a search is left over.
    more_to_do: EventFd,
    state: Mutex<State>,
}

struct State {
    covers: Arc<Covers>,
    search: Search,
    workspace: Workspace,
    /// Those that are not below another.
    levels: Vec<Level>,
    worktrees: HashSet<PathBuf>,
    /// For each watched folder, the levels that it is, or is on the way from.
    watched: HashMap<WatchDescriptor, Vec<Watched>>,
    /// The folders that have just appeared below a downward level, and are yet to be looked at.
    news: Searches,
    /// The same for all the folders below such a level. No git command waits for these.
    sweeps: Searches,
    /// Whether some folder could not be watched.
    is_blind: bool,
    /// The spots that were reported as impossible to cover.
    reported: HashSet<PathBuf>,
}

#[derive(PartialEq)]
struct Watched {
    level: Level,
    is_its_folder: bool,
}

impl Arrivals {
    pub fn start(covers: Arc<Covers>, hiding: Hiding) -> io::Result<Arc<Self>> {
        let Hiding { search, workspace, levels, worktrees, .. } = hiding;
        let state = State {
            covers,
            search,
            workspace,
            levels,
            worktrees,
            watched: HashMap::new(),
            news: Searches::new(),
            sweeps: Searches::new(),
            is_blind: false,
            reported: HashSet::new(),
        };
        let this = Arc::new(Self {
            inotify: OnceLock::new(),
            more_to_do: EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?,
            state: Mutex::new(state),
        });
        let watching = this.clone();
        thread::Builder::new().spawn(move || watching.watch())?;
        Ok(this)
    }

    /// The state, with inotify set up and the first search under way.
    fn begun(&self) -> (MutexGuard<'_, State>, Option<&Inotify>) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let is_first = self.inotify.get().is_none();
        let flags = InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK;
        let inotify = self.inotify.get_or_init(|| Inotify::init(flags).ok()).as_ref();
        if is_first {
            state.look_everywhere(inotify);
        }
        (state, inotify)
    }

    /// Returns once all is covered that a git command may have brought.
    pub fn catch_up(&self) {
        let (mut state, inotify) = self.begun();
        state.add_worktrees();
        state.look_nearby(inotify);
        state.read_events(inotify);
        state.search(|state| &mut state.news, inotify, GATE_PATIENCE);
        if state.is_searching() || state.is_blind {
            let _ = self.more_to_do.write(1);
        }
    }

    fn watch(&self) {
        thread::sleep(FIRST_LOOK);
        let mut spent = Duration::ZERO;
        let mut next_pass = None;
        loop {
            let started = Instant::now();
            let (mut state, inotify) = self.begun();
            if next_pass.take_if(|due| *due <= started).is_some() {
                state.add_worktrees();
                state.look_everywhere(inotify);
            }
            state.read_events(inotify);
            state.search(|state| &mut state.news, inotify, SLICE);
            state.search(|state| &mut state.sweeps, inotify, SLICE);
            spent += started.elapsed();
            let pause = if state.is_searching() {
                Some(Duration::from_millis(1))
            } else if state.is_blind {
                let due = || started + MIN_PAUSE.max(std::mem::take(&mut spent) * POLLING_SHARE);
                Some(next_pass.get_or_insert_with(due).saturating_duration_since(started))
            } else {
                None
            };
            drop(state);

            let sources = inotify.map(AsFd::as_fd).into_iter().chain([self.more_to_do.as_fd()]);
            let mut sources = Vec::from_iter(sources.map(|fd| PollFd::new(fd, PollFlags::POLLIN)));
            let timeout = pause.map(|pause| pause.max(Duration::from_millis(1)).try_into());
            let _ = poll(&mut sources, timeout.and_then(Result::ok).unwrap_or(PollTimeout::NONE));
            let _ = self.more_to_do.read();
        }
    }
}

impl State {
    fn look_nearby(&mut self, inotify: Option<&Inotify>) {
        for level in self.levels.clone() {
            self.look_at(&level, inotify);
        }
    }

    fn look_everywhere(&mut self, inotify: Option<&Inotify>) {
        self.is_blind = false;
        self.look_nearby(inotify);
        self.sweeps.clear();
        for level in self.levels.clone() {
            self.search_below(level, None);
        }
    }

    fn add_worktrees(&mut self) {
        let present = self.workspace.other_worktrees();
        // One that was removed may be made anew, and must then be searched again.
        self.worktrees.retain(|root| present.iter().any(|worktree| worktree.root == *root));
        for worktree in present {
            if self.worktrees.insert(worktree.root.clone()) {
                for level in self.search.levels_in_worktree(&worktree) {
                    if !self.levels.contains(&level) {
                        self.levels.push(level.clone());
                    }
                    self.search_below(level, None);
                }
            }
        }
    }

    /// Plans a search below a downward level: of all its folders, or of those called `only`.
    fn search_below(&mut self, level: Level, only: Option<HashSet<OsString>>) {
        if level.is_downward {
            let searches = if only.is_some() { &mut self.news } else { &mut self.sweeps };
            let folders = self.workspace.folders_below(&level.folder, only);
            searches.push_back(Box::new(folders.map(move |folder| level.at(folder))));
        }
    }

    fn is_searching(&self) -> bool {
        !self.news.is_empty() || !self.sweeps.is_empty()
    }

    /// Goes on with one of the two lists of searches, for at most `patience`.
    fn search(
        &mut self,
        list: fn(&mut Self) -> &mut Searches,
        inotify: Option<&Inotify>,
        patience: Duration,
    ) {
        let started = Instant::now();
        while started.elapsed() < patience
            && let Some(search) = list(self).front_mut()
        {
            match search.next() {
                Some(level) => self.look_at(&level, inotify),
                None => drop(list(self).pop_front()),
            }
        }
    }

    /// Takes in what inotify has seen.
    fn read_events(&mut self, inotify: Option<&Inotify>) {
        let mut arrived = HashMap::<_, Vec<_>>::new();
        for event in std::iter::from_fn(|| inotify?.read_events().ok()).flatten() {
            if event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW) {
                return self.look_everywhere(inotify);
            } else if event.mask.contains(AddWatchFlags::IN_IGNORED) {
                self.watched.remove(&event.wd);
            } else if let Some(name) = event.name {
                let is_folder = event.mask.contains(AddWatchFlags::IN_ISDIR);
                arrived.entry(event.wd).or_default().push((name, is_folder));
            }
        }
        for (watch, names) in arrived {
            let watched = self.watched.get(&watch).into_iter().flatten();
            for (level, is_its_folder) in
                Vec::from_iter(watched.map(|it| (it.level.clone(), it.is_its_folder)))
            {
                let is_sought = |name| level.paths.iter().any(|path| path.starts_with(name));
                if !is_its_folder || names.iter().any(|(name, _)| is_sought(name)) {
                    self.look_at(&level, inotify);
                }
                let folders = names.iter().filter(|(_, is_folder)| *is_folder && is_its_folder);
                let folders = HashSet::from_iter(folders.map(|(name, _)| name.clone()));
                if !folders.is_empty() {
                    self.search_below(level, Some(folders));
                }
            }
        }
    }

    /// Watches first and looks then, so that nothing can come in between.
    fn look_at(&mut self, level: &Level, inotify: Option<&Inotify>) {
        self.add_watch(&level.folder, level, inotify);
        for path in level.paths.iter() {
            let mut folder = level.folder.clone();
            for step in path {
                folder.push(step);
                if !self.add_watch(&folder, level, inotify) {
                    break;
                }
            }
        }
        for spot in self.search.spots(level) {
            if self.search.can_cover(&spot) {
                self.covers.ensure(&spot);
            } else if self.reported.insert(spot.folder.clone()) {
                self.covers.notices.error(cannot_hide(&spot));
            }
        }
    }

    /// Returns whether there is such a folder.
    fn add_watch(&mut self, folder: &Path, level: &Level, inotify: Option<&Inotify>) -> bool {
        if !folder.is_dir() {
            return false;
        }
        let arrivals = AddWatchFlags::IN_CREATE | AddWatchFlags::IN_MOVED_TO;
        let has_room = self.watched.len() < MAX_WATCHES || self.levels.contains(level);
        match inotify.filter(|_| has_room).map(|inotify| inotify.add_watch(folder, arrivals)) {
            Some(Ok(watch)) => {
                let watched =
                    Watched { level: level.clone(), is_its_folder: folder == level.folder };
                let all = self.watched.entry(watch).or_default();
                if !all.contains(&watched) {
                    all.push(watched);
                }
            }
            // The harness cannot list such a folder either.
            Some(Err(nix::errno::Errno::EACCES | nix::errno::Errno::ENOENT)) => {}
            _ => self.is_blind = true,
        }
        true
    }
}

use std::sync::{Mutex, mpsc};
use std::{iter, panic, thread};

use crate::Core;

/// Each worker may hold a whole file in memory, and the disk is the limit well before this.
const MOST_THREADS: usize = 8;

/// Maps in parallel, keeping the order. The caller's thread draws the items, so they may come from
/// its database, and then helps. No thread outlives the call, so a caller that blocks signals
/// afterwards has blocked them for the whole process.
pub(crate) fn map<T: Send, U: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> U + Sync,
) -> Vec<U> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    spread(cores.min(MOST_THREADS), Some(Core::current()), items, work)
}

/// For work that mostly waits.
pub(crate) fn map_on<T: Send, U: Send>(
    threads: usize,
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> U + Sync,
) -> Vec<U> {
    spread(threads, None, items, work)
}

fn spread<T: Send, U: Send>(
    threads: usize,
    taken: Option<Core>,
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> U + Sync,
) -> Vec<U> {
    let (items, (queue, queued)) = (items.into_iter(), mpsc::channel());
    let threads = threads.min(items.size_hint().1.unwrap_or(threads));
    let queued = Mutex::new(queued);
    let next = || queued.lock().ok()?.recv().ok();
    let worker = || Vec::from_iter(iter::from_fn(next).map(|(at, item)| (at, work(item))));
    let mut done = thread::scope(|scope| {
        let help = move || {
            let _avoiding = taken.map(Core::avoid);
            worker()
        };
        let helper = |_| thread::Builder::new().spawn_scoped(scope, help).ok();
        let helpers = Vec::from_iter((1..threads).filter_map(helper));
        // Lets them move.
        thread::yield_now();
        items.enumerate().for_each(move |item| _ = queue.send(item));
        let mut done = worker();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        }
        done
    });
    done.sort_by_key(|(at, _)| *at);
    done.into_iter().map(|(_, result)| result).collect()
}

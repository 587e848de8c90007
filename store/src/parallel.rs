use rayon::prelude::*;

/// Each worker may hold a whole file in memory, and the disk is the limit well before this.
const MOST_THREADS: usize = 8;

/// Maps in parallel, keeping the order. No thread outlives the call, so a caller that blocks
/// signals afterwards has blocked them for the whole process.
pub(crate) fn map<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    map_on(cores.min(MOST_THREADS), items, work)
}

pub(crate) fn map_on<T: Sync, U: Send>(
    threads: usize,
    items: &[T],
    work: impl Fn(&T) -> U + Sync,
) -> Vec<U> {
    let threads = threads.min(items.len());
    let in_pool = |pool: &rayon::ThreadPool| {
        pool.install(|| items.par_iter().with_max_len(1).map(&work).collect())
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
    let mapped = (threads > 1).then(|| pool.build_scoped(|thread| thread.run(), in_pool).ok());
    mapped.flatten().unwrap_or_else(|| items.iter().map(&work).collect())
}

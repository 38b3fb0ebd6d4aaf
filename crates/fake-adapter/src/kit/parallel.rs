//! Playing many simulations on all cores. Each stays on one thread.

use std::{
    panic::resume_unwind,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

/// That of a main thread. A debug build's futures are large.
const STACK: usize = 8 << 20;

/// Runs `work` once on each core, but at most `limit` times, and gives the results.
pub(super) fn on_each_core<T: Send>(limit: usize, work: impl Fn() -> T + Sync) -> Vec<T> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().stack_size(STACK).spawn_scoped(scope, &work);
        let threads: Vec<_> =
            (0..cores.min(limit)).map(spawn).collect::<Result<_, _>>().expect("cannot start a thread");
        threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
    })
}

/// The lowest index below `count` for which `find` gives something, so the answer does not depend on the cores.
pub(super) fn first<T: Send>(count: usize, find: impl Fn(usize) -> Option<T> + Sync) -> Option<(usize, T)> {
    let (next, end) = (AtomicUsize::new(0), AtomicUsize::new(count));
    let found = on_each_core(count, || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        let found = indices
            .take_while(|index| *index < end.load(Relaxed))
            .find_map(|index| Some((index, find(index)?)));
        found.inspect(|(index, _)| _ = end.fetch_min(*index, Relaxed))
    });
    found.into_iter().flatten().min_by_key(|(index, _)| *index)
}

//! Two things at once.

/// Does `work` while `waiting`, which mostly waits for git, has a thread outside of the pool.
pub fn beside<A, B: Send>(work: impl FnOnce() -> A, waiting: impl FnOnce() -> B + Send) -> (A, B) {
    std::thread::scope(|scope| {
        let waiting = scope.spawn(waiting);
        (work(), waiting.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

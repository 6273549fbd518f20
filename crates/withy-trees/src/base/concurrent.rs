//! Running two closures concurrently.

/// Runs two closures concurrently. `waiting`, which mostly waits for git, gets its own thread so
/// that it does not occupy the thread pool.
pub fn concurrently<A, B: Send>(
    work: impl FnOnce() -> A,
    waiting: impl FnOnce() -> B + Send,
) -> (A, B) {
    std::thread::scope(|scope| {
        let waiting = scope.spawn(waiting);
        (work(), waiting.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

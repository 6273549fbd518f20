//! Cancelling work: on request, on a signal, or at a deadline.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fmt, io};

/// A cancellation flag with an optional deadline. Clones share the flag.
#[derive(Debug, Clone, Default)]
pub struct Cancel {
    flag: Arc<AtomicBool>,
    /// The flags of those that this is a child of.
    parents: Vec<Arc<AtomicBool>>,
    deadline: Option<Instant>,
}

/// Why work was interrupted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interrupted {
    Cancelled,
    TimedOut,
}

impl Cancel {
    /// From now on, SIGINT and SIGTERM set this flag instead of ending the process.
    pub fn on_signals(&self) -> io::Result<()> {
        crate::family::catch_signals(&self.flag)
    }

    /// Lets SIGINT and SIGTERM end the process again, and clears the flag.
    pub fn reset(&self) {
        crate::family::release_signals();
        self.flag.store(false, Ordering::Relaxed);
    }

    /// The same flag, with a deadline no later than `limit` from now.
    pub fn within(&self, limit: Duration) -> Self {
        let deadline = self.deadline.into_iter().chain(Instant::now().checked_add(limit)).min();
        Self { deadline, ..self.clone() }
    }

    /// One that is cancelled with this, and can also be cancelled alone.
    pub fn child(&self) -> Self {
        let parents = self.parents.iter().chain([&self.flag]).cloned().collect();
        Self { flag: Arc::default(), parents, deadline: self.deadline }
    }

    pub fn cancel(&self) {
        self.flag.store(true, Ordering::Relaxed);
    }

    pub fn check(&self) -> Result<(), Interrupted> {
        if self.parents.iter().chain([&self.flag]).any(|flag| flag.load(Ordering::Relaxed)) {
            Err(Interrupted::Cancelled)
        } else if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            Err(Interrupted::TimedOut)
        } else {
            Ok(())
        }
    }

    /// Repeats `attempt` until it returns a value: often at first, then five times a second.
    pub fn poll<T, E: From<Interrupted>>(
        &self,
        mut attempt: impl FnMut() -> Result<Option<T>, E>,
    ) -> Result<T, E> {
        let start = Instant::now();
        loop {
            if let Some(value) = attempt()? {
                return Ok(value);
            }
            self.check()?;
            let pause = start.elapsed() / 16;
            std::thread::sleep(pause.clamp(Duration::from_millis(1), Duration::from_millis(200)));
        }
    }
}

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cancelled => "was cancelled",
            Self::TimedOut => "timed out",
        })
    }
}

impl std::error::Error for Interrupted {}

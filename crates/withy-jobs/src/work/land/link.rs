//! A chain of threads, along which one value is passed on and changed.

use std::sync::mpsc::{self, Receiver, Sender};

use withy_os::Interrupted;
use withy_trees::Error;

use super::rejection::Rejection;

/// One thread's place in a chain.
pub(super) struct Link<T> {
    from: Receiver<T>,
    to: Sender<T>,
}

impl<T: Clone> Link<T> {
    /// Returns `length` links, of which the first gets `start`.
    pub(super) fn chain(start: T, length: usize) -> Vec<Self> {
        let (first, mut from) = mpsc::channel();
        let _ = first.send(start);
        let link = |_| {
            let (to, next) = mpsc::channel();
            Self { from: std::mem::replace(&mut from, next), to }
        };
        (0..length).map(link).collect()
    }

    /// Waits for the value, and passes on what `step` makes of it, or else the value as it came.
    pub(super) fn pass_on<R>(
        self,
        step: impl FnOnce(&T) -> Result<(T, R), Rejection>,
    ) -> Result<R, Rejection> {
        let given = self.from.recv().map_err(|_| Error::from(Interrupted::Cancelled))?;
        let (next, result) = match step(&given) {
            Ok((next, result)) => (next, Ok(result)),
            Err(rejection) => (given, Err(rejection)),
        };
        let _ = self.to.send(next);
        result
    }
}

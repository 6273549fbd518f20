//! Deleting directories while the process goes on with its work.

use std::io;
use std::sync::{Mutex, PoisonError};
use std::thread::{self, JoinHandle};

/// The threads that are deleting something. Dropping this waits for them.
#[derive(Debug, Default)]
pub(super) struct Deletions(Mutex<Vec<JoinHandle<()>>>);

impl Deletions {
    pub(super) fn start(&self, delete: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let mut threads = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        threads.retain(|thread| !thread.is_finished());
        threads.push(thread::Builder::new().spawn(delete)?);
        Ok(())
    }
}

impl Drop for Deletions {
    fn drop(&mut self) {
        let threads = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

//! The equivalents of SIGINT and SIGTERM: Ctrl-C, and a request through a [`Mark`](super::Mark).

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};

use super::call::check;

static FLAGS: Mutex<Vec<Arc<AtomicBool>>> = Mutex::new(Vec::new());

pub(crate) fn catch_signals(flag: &Arc<AtomicBool>) -> io::Result<()> {
    extern "system" fn handle(event: u32) -> i32 {
        (matches!(event, CTRL_C_EVENT | CTRL_BREAK_EVENT) && deliver()).into()
    }
    flags().push(Arc::clone(flag));
    // SAFETY: the handler lasts forever, and runs on a thread of its own.
    check(unsafe { SetConsoleCtrlHandler(Some(handle), 1) })
}

pub(crate) fn release_signals() {
    flags().clear();
}

/// Sets the registered flags. Returns whether there were any.
pub(super) fn deliver() -> bool {
    let flags = flags();
    flags.iter().for_each(|flag| flag.store(true, Ordering::Relaxed));
    !flags.is_empty()
}

fn flags() -> MutexGuard<'static, Vec<Arc<AtomicBool>>> {
    FLAGS.lock().unwrap_or_else(PoisonError::into_inner)
}

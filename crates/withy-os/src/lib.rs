//! Everything that depends on the operating system: processes, locks and no-follow file access.
//!
//! All of Withy's `unsafe` code and platform conditions live here. Names inside a [`Dir`] are
//! bytes, as they are in git. Each system has a module, and all of them provide the same items.

#![allow(unsafe_code)]

#[cfg(not(any(target_os = "linux", target_os = "macos", windows)))]
compile_error!("Withy runs on Linux, macOS and Windows only");

mod cancel;
mod dos;
mod environment;
mod fence;
pub mod file;
mod fs;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod process;
pub mod raw;
#[cfg(any(all(test, unix), target_os = "macos"))]
mod seatbelt;
mod trace;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
use linux as system;
#[cfg(target_os = "macos")]
use macos as system;
#[cfg(unix)]
use unix as family;
#[cfg(windows)]
use {windows as system, windows as family};

pub use cancel::{Cancel, Interrupted};
pub use dos::drives::{Drive, Drives};
pub use environment::Environment;
pub use family::{
    Child, Connection, Dir, FileLock, Listener, Rights, Streams, create_private_dir, detach,
    lower_priority, own_limits, prepare_process, raise_soft_limits, receive_streams, replace_input,
    run_in_foreground, send_streams, set_limits, sync_file,
};
pub use fence::Fence;
pub use fs::{
    Attributes, FileId, Kind, Space, Stat, Time, Timestamps, attributes, data_ranges, real_path,
    set_attributes, split_path,
};
pub use process::{Activity, Exit, Process, ProcessLimits, Session, Survivors, self_and_ancestors};
pub use system::{
    Copier, Mark, Scope, begin_sync, fence_advice, has_hung_up, nesting_advice, probe_nesting,
    processes_using, set_umask, umask,
};
pub use trace::LogFailure;

/// Whether this is Windows. Rules that test it are type-checked on every system, unlike `cfg` code.
pub const IS_WINDOWS: bool = cfg!(windows);

/// Whether others may hold a lock at the same time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    Exclusive,
    Shared,
}

/// A random string of `length` characters, in lower case and without look-alikes.
pub fn random_name(length: usize) -> std::io::Result<String> {
    const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    let mut bytes = vec![0; length];
    getrandom::fill(&mut bytes)?;
    Ok(bytes.iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect())
}

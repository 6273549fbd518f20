//! Everything that depends on the operating system: processes, locks and no-follow file access.
//!
//! All of Withy's `unsafe` code and platform conditions live here. Names inside a [`Dir`] are
//! bytes, as they are in git.

#![allow(unsafe_code)]

#[cfg(not(target_os = "linux"))]
compile_error!("Withy runs on Linux only");

mod cancel;
mod environment;
mod fence;
mod fs;
mod lock;
mod process;
pub mod raw;
mod socket;

pub use cancel::{Cancel, Interrupted};
pub use environment::Environment;
pub use fence::Fence;
pub use fs::{
    Copier, Dir, FileId, Kind, Space, Stat, Time, begin_sync, create_private_dir, split_path,
};
pub use lock::{FileLock, Sharing};
pub use process::{
    Activity, Child, Exit, Mark, Process, Scope, Session, Survivors, detach, lineage,
    lower_priority, occupants, reset_child_signal, run_in_foreground, set_umask, umask,
};
pub use socket::{Connection, Listener, Streams, has_hung_up, receive_streams, send_streams};

/// Random text of `length` characters, in lower case and without look-alikes.
pub fn random_name(length: usize) -> std::io::Result<String> {
    const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    let mut bytes = vec![0; length];
    getrandom::fill(&mut bytes)?;
    Ok(bytes.iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect())
}

use std::io;
use std::path::PathBuf;

use withy_os::Interrupted;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed call to git.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("git was not found on PATH")]
    Missing,
    #[error("{found} is too old: Withy needs git {}.{} or newer", needed.0, needed.1)]
    TooOld { found: String, needed: (u32, u32) },
    #[error("{} is not in a git repository", .0.display())]
    NotARepository(PathBuf),
    #[error("`git {command}` failed: {message}")]
    Failed { command: String, message: String },
    #[error("`git {command}` {cause}")]
    Interrupted {
        command: String,
        #[source]
        cause: Interrupted,
    },
    #[error("`git {command}` printed something that Withy cannot read")]
    Unreadable { command: &'static str },
    #[error("git cannot read {}: it is a fifo, not a file", .0.display())]
    Fifo(PathBuf),
    #[error("cannot run git in {}: {source}", place.display())]
    Io { place: PathBuf, source: io::Error },
}

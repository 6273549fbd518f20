//! What the crates above rely on, on every system. It needs no other program, not even a shell.

#![allow(clippy::disallowed_methods, clippy::panic, clippy::print_stderr, clippy::unwrap_used)]

mod actor;
mod files;
mod processes;
#[cfg(windows)]
mod windows;

use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;
use withy_os::{Cancel, Dir, Environment, Interrupted};

const TIMEOUT: Duration = Duration::from_secs(60);

struct Place {
    dir: Dir,
    path: PathBuf,
    _scratch: TempDir,
}

fn place() -> Place {
    let scratch = TempDir::with_prefix("withy-").unwrap();
    let path = withy_os::real_path(scratch.path()).unwrap();
    Place { dir: Dir::open(&path).unwrap(), path, _scratch: scratch }
}

fn environment() -> Environment {
    std::env::vars_os().collect()
}

#[track_caller]
fn until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    Cancel::default().within(TIMEOUT).poll(|| Ok::<_, Interrupted>(attempt())).unwrap()
}

//! Reads tasks and messages from files and from standard input.

use std::path::Path;

use withy_jobs::{Code, Error, MAX_TASK_BYTES, Result, read_text};
use withy_trees::IoContext;

/// Returns `text`, or the standard input if it is `-`.
pub(super) fn text_or_input(text: String, what: &str) -> Result<String> {
    if text == "-" { read_text(std::io::stdin(), MAX_TASK_BYTES, what) } else { Ok(text) }
}

/// Reads a task from a file, which may be a pipe. Signals are not caught yet, so Ctrl-C ends a
/// blocked read.
pub(super) fn read_task_file(path: &Path) -> Result<String> {
    let file = withy_os::file::open_input(path).at("read", path);
    match file.and_then(|file| read_text(file, MAX_TASK_BYTES, &path.display().to_string())) {
        Ok(text) if text.is_empty() && withy_os::file::is_fifo(path) => {
            let message = format!("{} is a fifo to which nothing was written", path.display());
            Err(Error::usage(Code::NoTask, message).hint("name a file, or start the writer first"))
        }
        Err(error) if error.code == Code::Io => Err(Error::usage(Code::NoTask, error.message)),
        other => other,
    }
}

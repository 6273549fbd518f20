//! Exit codes.

use std::process::ExitCode;

use withy_jobs::{Error, ErrorKind};

use crate::term::{self, PLAIN, Text};

/// Returns the exit code of a command that failed with `error`.
pub(super) fn exit_code(error: &Error) -> ExitCode {
    ExitCode::from(match error.kind {
        ErrorKind::Failed => 1,
        ErrorKind::Usage => 2,
        ErrorKind::Refused => 3,
    })
}

/// Returns the exit code of a command that succeeded for `done` trees and had `errors` for others. It
/// counts as refused only if every tree was refused.
pub(super) fn combined_exit_code(done: usize, errors: &[Error]) -> ExitCode {
    let Some(first) = errors.first() else { return ExitCode::SUCCESS };
    if done > 0 || errors.iter().any(|error| error.kind != first.kind) {
        return ExitCode::FAILURE;
    }
    if first.kind == ErrorKind::Refused {
        Text::default().line(PLAIN, term::UNCHANGED).eprint();
    }
    exit_code(first)
}

/// Passes on the exit code of another program.
pub(super) fn shell_exit_code(code: i32) -> ExitCode {
    u8::try_from(code).map_or(ExitCode::FAILURE, ExitCode::from)
}

//! Errors that say what happened, what is safe, and what to type next.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use withy_os::Interrupted;

use super::code::Code;
use super::hint;
use super::hint::{Flag, Hint, Verb};

/// The maximum number of list items that an error shows.
const MAX_LISTED: usize = 20;

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) fn rebuild_hint() -> Hint {
    hint![
        Verb::Doctor.with(Flag::Yes).in_terminal(),
        " will move withy.db aside, and rebuild it from the copy of its records"
    ]
}

/// An error for the user. Its text may quote a repository or an agent, and is not escaped.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Error {
    pub kind: ErrorKind,
    pub code: Code,
    pub message: String,
    pub hint: Option<Hint>,
    pub(crate) source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// What an [`Error`] means for the caller.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    Failed,
    /// The request or the configuration is wrong.
    Usage,
    /// It would not have been safe, and nothing was changed.
    Refused,
}

impl Error {
    pub fn failed(code: Code, message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Failed, code, message: message.into(), hint: None, source: None }
    }

    pub fn usage(code: Code, message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Usage, ..Self::failed(code, message) }
    }

    pub fn refused(code: Code, message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Refused, ..Self::failed(code, message) }
    }

    pub fn hint(self, hint: impl Into<Hint>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Adds a further step after the hint, if there is one.
    pub fn and_hint(mut self, more: impl Into<Hint>) -> Self {
        let before = self.hint.take().map(|hint| hint.then("; ")).unwrap_or_default();
        self.hint(before.then(more))
    }

    /// Keeps the lower-level error, for callers that need more than its text.
    pub fn caused_by(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(source)), ..self }
    }

    /// Changes the code, where a caller knows better what the failure means.
    pub fn with_code(self, code: Code) -> Self {
        Self { code, ..self }
    }

    /// Changes the kind, where a caller knows better whether anything was changed.
    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Prefixes the message with what was being done.
    pub fn during(self, doing: impl fmt::Display) -> Self {
        Self { message: format!("{doing}: {}", self.message), ..self }
    }

    /// Adds a line to the message.
    pub fn note(self, line: impl fmt::Display) -> Self {
        Self { message: format!("{}\n{line}", self.message), ..self }
    }

    /// Notes a change that was made before the error and remains, which turns a refusal into a failure.
    pub fn after(self, change: impl fmt::Display) -> Self {
        let kind = if self.kind == ErrorKind::Refused { ErrorKind::Failed } else { self.kind };
        Self { kind, ..self }.note(change)
    }

    /// Adds an indented line for each of the first `items`.
    pub fn listing(self, items: impl IntoIterator<Item = impl fmt::Display>) -> Self {
        Self { message: format_list(&self.message, items), ..self }
    }
}

/// Formats `heading`, followed by an indented line for each of the first `items`.
pub(crate) fn format_list(
    heading: &str,
    items: impl IntoIterator<Item = impl fmt::Display>,
) -> String {
    let mut items = items.into_iter();
    let shown: String = items.by_ref().take(MAX_LISTED).map(|item| format!("\n  {item}")).collect();
    match items.count() {
        0 => format!("{heading}{shown}"),
        more => format!("{heading}{shown}\n  and {more} more"),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

impl From<Interrupted> for Error {
    fn from(cause: Interrupted) -> Self {
        let code = if cause == Interrupted::TimedOut { Code::TimedOut } else { Code::Cancelled };
        Self::failed(code, format!("the wait {cause}"))
    }
}

impl From<withy_git::Error> for Error {
    fn from(error: withy_git::Error) -> Self {
        use withy_git::Error as Git;
        let message = error.to_string();
        let converted = match error {
            Git::Missing => Self::failed(Code::NoGit, message).hint("install git, then try again"),
            Git::TooOld { .. } => {
                Self::failed(Code::OldGit, message).hint("put a newer git on PATH")
            }
            Git::NotARepository(_) => Self::usage(Code::NotARepository, message)
                .hint("change into a repository, or make one with `git init`"),
            Git::Interrupted { cause, .. } => Self { message, ..cause.into() },
            _ => Self::failed(Code::Git, message),
        };
        converted.caused_by(error)
    }
}

impl From<withy_store::Error> for Error {
    fn from(error: withy_store::Error) -> Self {
        let message = error.to_string();
        let converted = match error {
            withy_store::Error::TooNew { .. } => {
                Self::refused(Code::NewerDatabase, message).hint("upgrade Withy")
            }
            _ if error.is_corruption() => {
                Self::failed(Code::DamagedDatabase, message).hint(rebuild_hint())
            }
            _ => Self::failed(Code::Database, message),
        };
        converted.caused_by(error)
    }
}

/// Adds what was being done to an I/O error.
pub trait IoContext<T> {
    /// Prefixes the error with "cannot `action`".
    fn cannot(self, action: impl fmt::Display) -> Result<T>;

    /// Prefixes the error with "cannot `verb` `path`".
    fn at(self, verb: &str, path: &Path) -> Result<T>
    where
        Self: Sized,
    {
        self.cannot(format_args!("{verb} {}", path.display()))
    }
}

impl<T> IoContext<T> for io::Result<T> {
    fn cannot(self, action: impl fmt::Display) -> Result<T> {
        self.map_err(|error| {
            let failed = Error::failed(Code::Io, format!("cannot {action}: {error}"));
            let failed = match error.kind() {
                io::ErrorKind::StorageFull => failed.hint("free some disk space, then try again"),
                _ => failed,
            };
            failed.caused_by(error)
        })
    }
}

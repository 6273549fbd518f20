//! Where `tracing` writes: to standard error for a command, to a file for a background process.
//!
//! A background process cannot log to its standard error. That of a supervisor or a host carries a
//! protocol, and that of a runner is quoted in the report of a lost job.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fmt, io, process};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{FmtSpan, Writer};
use tracing_subscriber::fmt::time::FormatTime;
use tracing_subscriber::fmt::writer::OptionalWriter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, reload};
use withy_jobs::{Code, Error, LOG_VARIABLE, Result};
use withy_os::{Environment, LogFailure, file};

/// A log of this size moves to `NAME.1`, replacing the one before.
const MAX_LOG_BYTES: u64 = 4 << 20;

/// The level of a log that is in use.
pub(crate) struct LogLevel(reload::Handle<Targets, Registry>);

/// The start of each line: the time, and which of the processes that share a log wrote it.
struct LinePrefix {
    process: &'static str,
}

/// A log that hides the credentials in URLs. Errors quote git, its helpers and servers, which may
/// print a remote's URL in full.
struct Redacted<W>(W);

/// The level that `environment` asks for.
pub(crate) fn requested_level(environment: &Environment) -> Result<LevelFilter> {
    let Some(level) = environment.get(LOG_VARIABLE).filter(|level| !level.is_empty()) else {
        return Ok(LevelFilter::OFF);
    };
    level.to_string_lossy().parse().map_err(|_| {
        Error::usage(Code::Usage, format!("{LOG_VARIABLE} is `{}`", level.display()))
            .hint("set it to off, error, warn, info or debug")
    })
}

/// Starts to log to standard error.
pub(crate) fn to_stderr(level: LevelFilter) {
    if level > LevelFilter::OFF {
        install(io::stderr, "withy", level);
    }
}

/// Starts to log to the file at `path`. Nobody watches a background process, so it logs at least
/// its warnings and what it removes, whatever `level` is.
pub(crate) fn to_file(path: PathBuf, process: &'static str, level: LevelFilter) -> LogLevel {
    // Opened for each line, so a process with nothing to say creates no file.
    let writer = move || OptionalWriter::from(open_log(&path).ok());
    install(writer, process, level.max(LevelFilter::INFO))
}

impl LogLevel {
    /// Raises the level to the one that `environment` asks for, if that is higher.
    pub(crate) fn raise_for(&self, environment: &Environment) {
        if let Ok(level) = requested_level(environment)
            && level > LevelFilter::current()
        {
            self.0.reload(own_crates(level)).or_warn("cannot raise the log level");
        }
    }
}

impl FormatTime for LinePrefix {
    fn format_time(&self, line: &mut Writer<'_>) -> fmt::Result {
        write!(line, "{:.3} {}[{}]", jiff::Timestamp::now(), self.process, process::id())
    }
}

impl<W: Write> Write for Redacted<W> {
    /// `tracing` writes each event in one call, so no URL is split between two.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = without_credentials(&String::from_utf8_lossy(event));
        self.0.write_all(text.as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Replaces the user and password of each URL in `text`. A token can be either.
fn without_credentials(text: &str) -> String {
    let redact = |rest: &str| {
        let authority = rest.split(|c: char| c == '/' || c.is_whitespace()).next().unwrap_or(rest);
        authority.rfind('@').map_or_else(|| rest.to_owned(), |at| format!("***{}", &rest[at..]))
    };
    let mut parts = text.split("://");
    let start = parts.next().map(str::to_owned);
    start.into_iter().chain(parts.map(redact)).collect::<Vec<_>>().join("://")
}

fn install<W: Write>(
    writer: impl Fn() -> W + Send + Sync + 'static,
    process: &'static str,
    level: LevelFilter,
) -> LogLevel {
    let (filter, handle) = reload::Layer::new(own_crates(level));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(move || Redacted(writer()))
        .with_timer(LinePrefix { process })
        .with_target(false)
        .with_span_events(FmtSpan::CLOSE)
        .log_internal_errors(false);
    tracing_subscriber::registry().with(filter).with(lines).init();
    LogLevel(handle)
}

/// Other crates log whole requests, which hold tasks and tokens.
fn own_crates(level: LevelFilter) -> Targets {
    Targets::new().with_target("withy", level)
}

fn open_log(path: &Path) -> io::Result<File> {
    let log = file::append(path)?;
    if log.metadata()?.len() >= MAX_LOG_BYTES {
        rotate(path)?;
    }
    Ok(log)
}

/// Moves a full log's content to `NAME.1`. The file itself stays, because other processes have it
/// open as their standard error. A line that one of them writes during the copy is lost.
fn rotate(path: &Path) -> io::Result<()> {
    let mut options = OpenOptions::new();
    let mut older =
        file::open_with(options.write(true).create(true), path.with_added_extension("1"))?;
    let mut log = file::open(path)?;
    // Another process may be rotating it, or may just have done so.
    if older.try_lock().is_err() || log.metadata()?.len() < MAX_LOG_BYTES {
        return Ok(());
    }
    older.set_len(0)?;
    // On a full disk, room for new lines matters more than the old ones.
    let _ = io::copy(&mut log, &mut older);
    file::create(path).map(drop)
}

#[cfg(test)]
mod tests {
    use super::without_credentials;

    #[test]
    fn only_the_credentials_of_urls_are_hidden() {
        assert_eq!(
            without_credentials(
                "me@home: https://me:p@ss@a.org/x@y, 'http://token@b' file:///c d@e"
            ),
            "me@home: https://***@a.org/x@y, 'http://***@b' file:///c d@e"
        );
    }
}

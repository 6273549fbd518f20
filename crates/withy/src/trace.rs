//! The log that `WITHY_LOG` turns on, on standard error.

use std::io;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;
use withy_jobs::{Code, Error, LOG_VARIABLE, Result};
use withy_os::Environment;

/// Starts to log at the level that `environment` names, or else at `default`.
pub(crate) fn install(environment: &Environment, default: LevelFilter) -> Result<()> {
    let level = match environment.get(LOG_VARIABLE).filter(|level| !level.is_empty()) {
        None => default,
        Some(level) => level.to_string_lossy().parse().map_err(|_| {
            Error::usage(Code::Usage, format!("{LOG_VARIABLE} is `{}`", level.display()))
                .hint("set it to off, error, warn, info or debug")
        })?,
    };
    if level > LevelFilter::OFF {
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(io::stderr)
            .with_target(false)
            .with_span_events(FmtSpan::CLOSE)
            .log_internal_errors(false);
        // Other crates log whole requests, which hold tasks and tokens.
        let only_ours = Targets::new().with_target("withy", level);
        tracing_subscriber::registry().with(lines).with(only_ours).init();
    }
    Ok(())
}

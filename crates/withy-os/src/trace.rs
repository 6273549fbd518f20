//! Logging a failure that the caller goes on without.

use std::fmt::Display;

/// Like [`Result::ok`], but the error goes to the log, after `what` failed.
pub trait LogFailure<T> {
    /// For a failure that someone may need to look into.
    fn or_warn(self, what: impl Display) -> Option<T>;

    /// For a failure that is expected now and then, and does no harm.
    fn or_debug(self, what: impl Display) -> Option<T>;
}

impl<T, E: Display> LogFailure<T> for Result<T, E> {
    fn or_warn(self, what: impl Display) -> Option<T> {
        self.inspect_err(|error| tracing::warn!("{what}: {error}")).ok()
    }

    fn or_debug(self, what: impl Display) -> Option<T> {
        self.inspect_err(|error| tracing::debug!("{what}: {error}")).ok()
    }
}

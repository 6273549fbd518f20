//! Reads a usage limit from Codex's error, which has it only as prose.
//!
//! The provider names the reset with its refusal. The windows that Codex reports alongside may be
//! missing, or read less than 100%.

use jiff::civil::{DateTime, Time};

use crate::progress::{Cause, Progress};
use crate::{LimitScope, Reset, UsageLimit};

/// Ends the turn with Codex's error `message`, and with the usage limit that it describes.
pub(crate) fn fail<T>(message: &str, cause: Cause, progress: &mut Progress<T>) {
    let is_of_model = message.contains("Switch to another model");
    let scope = if is_of_model { LimitScope::Model } else { LimitScope::Account };
    // The reset of a used-up window is exact. The message has only a minute of local time.
    let reset = progress.limit().map(|limit| limit.reset).or_else(|| reset_in(message));
    progress.set_limit(reset.map(|reset| UsageLimit { scope, reset }));
    progress.fail(message, cause);
}

/// Finds "try again at 3:21 PM." or, for another day, "Try again at Jan 2nd, 2027 3:21 PM."
fn reset_in(message: &str) -> Option<Reset> {
    let (_, rest) = message.rsplit_once("ry again at ")?;
    let when = rest.split('.').next()?;
    let Some((day, year_and_time)) = when.split_once(", ") else {
        return Time::strptime("%I:%M %p", when).ok().map(Reset::Today);
    };
    let day = day.trim_end_matches(char::is_alphabetic);
    DateTime::strptime("%b %d %Y %I:%M %p", format!("{day} {year_and_time}")).ok().map(Reset::Local)
}

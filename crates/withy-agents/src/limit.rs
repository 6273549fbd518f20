//! A provider's usage limit: what it covers, and when it resets.

use jiff::civil::{DateTime, Time};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

const MINUTE: SignedDuration = SignedDuration::from_mins(1);

/// A usage limit that has been reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct UsageLimit {
    pub scope: LimitScope,
    pub reset: Reset,
}

/// What a usage limit keeps from working.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LimitScope {
    Account,
    /// The model of the turn. Others may still work.
    Model,
}

/// When a limit resets, as the agent has said it. That may be past.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reset {
    At(Timestamp),
    /// During this minute of the agent's local time.
    Local(DateTime),
    /// During this minute of local time, on the day on which the agent said it.
    Today(Time),
}

impl Reset {
    /// Reads a Unix time. One after 2106 is taken for a mistake.
    pub(crate) fn from_unix(seconds: u64) -> Option<Self> {
        Timestamp::from_second(u32::try_from(seconds).ok()?.into()).ok().map(Self::At)
    }

    /// The time by which the limit has reset. `now` is in the agent's time zone.
    pub fn resolve(self, now: &ZonedDateTime) -> Option<Timestamp> {
        let minute = match self {
            Self::At(time) => return Some(time),
            Self::Local(minute) => minute,
            // It may have been said just before midnight, and a day too early costs only a retry.
            Self::Today(time) => now.checked_sub(MINUTE).ok()?.date().to_datetime(time),
        };
        now.time_zone().to_timestamp(minute).ok()?.checked_add(MINUTE).ok()
    }
}

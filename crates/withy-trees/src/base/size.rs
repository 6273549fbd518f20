//! Estimates of how much a step writes.

use std::iter::Sum;
use std::ops::Add;

use serde::{Deserialize, Serialize};

const BLOCK: u64 = 4 << 10;

/// A number of files, and the disk space that they take.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SizeEstimate {
    pub(crate) files: u64,
    pub(crate) bytes: u64,
}

impl SizeEstimate {
    pub(crate) fn of_file(size: u64) -> Self {
        Self { files: 1, bytes: size.max(1).checked_next_multiple_of(BLOCK).unwrap_or(size) }
    }

    /// Whether writing this much takes long enough for a spare to be worth its space.
    pub(crate) fn is_slow(self) -> bool {
        self.files >= 2_000 || self.bytes >= 200 << 20
    }
}

impl Add for SizeEstimate {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { files: self.files + other.files, bytes: self.bytes.saturating_add(other.bytes) }
    }
}

impl Sum for SizeEstimate {
    fn sum<I: Iterator<Item = Self>>(estimates: I) -> Self {
        estimates.fold(Self::default(), Add::add)
    }
}

//! Walking a directory, and the stat cache that tells which of its files git has already.

mod cached_file;
mod holes;
mod links;
mod record;
mod stat_cache;
mod used_checkout;
mod walk;

pub(crate) use cached_file::{CachedFile, Stamp, stamp};
pub(crate) use holes::{Layout, data_size, may_have_holes};
pub use links::{Link, Links};
pub(crate) use record::{
    FreshCheckout, build_stat_cache, match_stat_cache, record_stat_cache, save_stat_cache_of_copy,
    wait_for_clock_tick,
};
pub(crate) use stat_cache::{StatCache, set_stat_cache, stat_cache, stat_cache_digest};
pub(crate) use used_checkout::scan_into_stat_cache;
pub(crate) use walk::{Scan, ScanEntry, ScanOptions};

//! Sweeps, random tests and the browser, all left out of `scripts/test --fast`.

mod apply_random;
mod browser;
mod conformance;
mod direct_history;
mod faults;
mod fuzz;
mod isolation_random;
mod round_trip_random;
mod soak;
mod spares_random;

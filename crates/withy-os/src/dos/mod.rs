//! Windows rules that involve only text and bytes, so that every system can test them.

#[cfg(any(test, windows))]
pub(crate) mod access;
pub(crate) mod drives;
#[cfg_attr(unix, allow(dead_code))]
pub(crate) mod names;
#[cfg(any(test, windows))]
pub(crate) mod reparse;
#[cfg(any(test, windows))]
pub(crate) mod shim;

//! For tests only: dying, or pausing, between the steps of an operation.
//!
//! A point is given by its name, or as the number of points to pass first. At `WITHY_CRASH=POINT`
//! the process dies. At `WITHY_PAUSE=POINT:FILE` it creates the file, and waits until that is gone.

#![allow(clippy::disallowed_methods)]

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{env, fs, process, thread};

/// The exit code of a process that died at a point. No destructor has run.
const CRASHED: i32 = 99;

pub(crate) fn install() {
    let (crash, pause) = (env::var("WITHY_CRASH").ok(), env::var("WITHY_PAUSE").ok());
    let passed = AtomicUsize::new(0);
    withy_trees::crash::on_point(move |point| {
        let number = passed.fetch_add(1, Ordering::Relaxed).to_string();
        let is_here = |wanted: &str| wanted == point || wanted == number;
        if crash.as_deref().is_some_and(is_here) {
            crate::term::warn(format_args!("crashing at {point}"));
            process::exit(CRASHED);
        }
        if let Some((wanted, file)) = pause.as_ref().and_then(|pause| pause.split_once(':'))
            && is_here(wanted)
            && fs::write(file, "").is_ok()
        {
            while Path::new(file).exists() {
                thread::sleep(Duration::from_millis(5));
            }
        }
    });
}

//! For tests only: dying, or pausing, between the steps of an operation.
//!
//! `WITHY_CRASH` is the name of a point, or the number of points to pass first. `WITHY_PAUSE` is
//! `POINT:FILE`: at that point, the process creates the file and waits until it is gone.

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
        if crash.as_ref().is_some_and(|wanted| *wanted == point || *wanted == number) {
            crate::term::warn(format_args!("crashing at {point}"));
            process::exit(CRASHED);
        }
        if let Some((wanted, file)) = pause.as_ref().and_then(|pause| pause.split_once(':'))
            && wanted == point
            && fs::write(file, "").is_ok()
        {
            while Path::new(file).exists() {
                thread::sleep(Duration::from_millis(5));
            }
        }
    });
}

//! For tests only: crashes or pauses the process between the steps of an operation.
//!
//! A point is either a name or the number of points to pass first. With `WITHY_CRASH=POINT` the
//! process exits there. With `WITHY_PAUSE=POINT:FILE` it creates the file and waits for its removal.

#![allow(clippy::disallowed_methods)]

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{env, fs, process, thread};

/// The exit code of a simulated crash. No destructor has run.
const CRASH_EXIT_CODE: i32 = 99;

pub(crate) fn install() {
    let (crash, pause) = (env::var("WITHY_CRASH").ok(), env::var("WITHY_PAUSE").ok());
    let passed = AtomicUsize::new(0);
    withy_trees::crash::on_point(move |point| {
        let number = passed.fetch_add(1, Ordering::Relaxed).to_string();
        let is_here = |wanted: &str| wanted == point || wanted == number;
        if crash.as_deref().is_some_and(is_here) {
            crate::term::warn(format_args!("crashing at {point}"));
            process::exit(CRASH_EXIT_CODE);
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

//! Listing many trees with their true changes.

use std::path::PathBuf;

use crate::bench::{Bench, SCRATCH_DIR, Samples, verdict};
use crate::corpus::{Corpus, append, count_files, some_files};

const ROUNDS: usize = 15;
const TREES: usize = 27;

pub(crate) fn run() {
    let bench = Bench::new_in(SCRATCH_DIR);
    let source = Corpus::Medium.check_out(&bench);
    let files = some_files(&bench, &source, TREES);
    let trees: Vec<PathBuf> =
        (0..TREES).map(|_| bench.run(&source, &["withy", "new"]).into()).collect();
    println!("{TREES} trees of {} files, median of {ROUNDS}", count_files(&bench, &source));

    // A tree without changes takes longest, because all of it must be seen.
    for (label, changed) in [("none changed", 0), ("two in three changed", 2 * TREES / 3)] {
        for (number, tree) in trees.iter().enumerate().take(changed) {
            match number % 2 {
                0 => append(&bench, tree, &files[number..=number], "work"),
                _ => append(&bench, tree, &["new.c".into()], "work"),
            }
        }
        let status = || {
            trees
                .iter()
                .filter(|tree| !bench.run(tree, &["git", "status", "--short"]).is_empty())
                .count()
        };
        bench.sh(&source, "sleep 1");
        status();
        bench.await_quiet();
        let (mut git, mut withy) = (Samples::default(), Samples::default());
        for _ in 0..ROUNDS {
            assert_eq!(git.time(status), changed);
            let listed = withy.time(|| bench.run(&source, &["withy", "ls"]));
            assert_eq!(listed.matches(" unchanged ").count(), TREES - changed);
        }
        git.report_speed(&format!("git status in each, {label}"), &git);
        verdict("2x", withy.report_speed("withy ls", &git) >= 2.0);
    }
}

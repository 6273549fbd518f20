//! Snapshots and removal on the Linux source tree.

use std::path::{Path, PathBuf};

use crate::bench::{Bench, Samples, verdict};
use crate::corpus::{Corpus, append, count_files, some_files};

const ROUNDS: usize = 5;
const CHANGED_FILES: usize = 20;

pub(crate) fn run(place: &Path, file_system: &str) {
    let bench = Bench::new_in(place);
    let source = Corpus::Linux.check_out(&bench);
    let changed = some_files(&bench, &source, CHANGED_FILES);
    let [mut status, mut snapshot, mut rm] = [(); 3].map(|()| Samples::default());
    for round in 0..ROUNDS {
        let tree = PathBuf::from(bench.run(&source, &["withy", "new", &format!("work-{round}")]));
        for (samples, command) in [(&mut snapshot, "snapshot"), (&mut rm, "rm")] {
            // New content and a new index each time, so that nothing profits from what came before.
            append(&bench, &tree, &changed, &format!("before {command} {round}"));
            bench.sh(&tree, &format!("git add -f {}; sleep 1; git status", changed[0]));
            bench.await_quiet();
            status.time(|| bench.run(&tree, &["git", "status"]));
            samples.time(|| bench.run(&source, &["withy", command, &format!("work-{round}")]));
        }
        bench.await_quiet();
    }
    let count = count_files(&bench, &source);
    println!(
        "The Linux tree on {file_system}, {count} files of which {CHANGED_FILES} are changed, median of {ROUNDS}"
    );
    status.report("git status", &status);
    let ratios = [snapshot.report("withy snapshot", &status), rm.report("withy rm", &status)];
    verdict("a snapshot within 1.5x", ratios[0] <= 1.5);
    verdict("rm within 2x", ratios[1] <= 2.0);
}

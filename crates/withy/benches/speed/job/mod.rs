//! Command jobs in a small repository.

pub(crate) mod isolation;

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use crate::bench::{Bench, SCRATCH_DIR, Samples, verdict};

const ROUNDS: usize = 31;
pub(crate) const EDIT: [&str; 4] = ["sed", "-i", "s/old/new/", "README.md"];

/// Creates a repository of 51 files. It shares no content with one of another `name`.
pub(crate) fn small_repository(bench: &Bench, name: &str) -> PathBuf {
    let directory = bench.path(name);
    fs::create_dir_all(&directory).unwrap();
    fs::write(directory.join("README.md"), format!("old {name}\n")).unwrap();
    for first in 1..=50 {
        let lines: String = (first..=200).map(|number| format!("{number}\n")).collect();
        fs::write(directory.join(format!("file-{first}")), lines + name).unwrap();
    }
    bench.sh(&directory, "git init -q; git add .; git commit -qm base");
    directory
}

/// Measures from the start of `withy run` to its result, with no keeper running beforehand.
pub(crate) fn latency() {
    let bench = Bench::new_in(SCRATCH_DIR);
    let app = small_repository(&bench, "app");
    let (mut by_hand, mut job) = (Samples::default(), Samples::default());
    for round in 0..ROUNDS {
        let tree = bench.path(&format!("plain-{round}"));
        by_hand.time(|| {
            bench.run(&app, &["git", "worktree", "add", "-q", tree.to_str().unwrap()]);
            bench.run(&tree, &EDIT);
            bench.run(&tree, &["git", "commit", "-qam", "edit"])
        });
        job.time(|| bench.run(&app, &[&["withy", "run", "--"], &EDIT[..]].concat()));
        bench.await_quiet();
    }
    println!("A command job in a repository of 51 files, median of {ROUNDS}");
    by_hand.report("git worktree add, sed, git commit", &by_hand);
    job.report("withy run -- sed", &by_hand);
    verdict("under 250 ms", job.median() < 250.0);
}

/// The runner's peak memory, which the job itself reads just before it ends. Without the
/// fence, the runner is its parent.
pub(crate) fn flood() {
    let bench = Bench::new_in(SCRATCH_DIR);
    let app = small_repository(&bench, "app");
    let peak_mb = |name: &str, printing: &str| {
        let file = bench.path(name);
        let script = format!("{printing}; grep VmHWM /proc/$PPID/status > \"$0\"");
        let start = Instant::now();
        bench.run(
            &app,
            &[
                "withy",
                "run",
                "-d",
                "--no-fence",
                "--name",
                name,
                "--",
                "sh",
                "-c",
                &script,
                file.to_str().unwrap(),
            ],
        );
        bench.run(&app, &["withy", "wait", name]);
        let line = fs::read_to_string(file).unwrap();
        let kib: f64 = line.split_whitespace().nth(1).unwrap().parse().unwrap();
        (kib * 1024.0 / 1e6, start.elapsed().as_secs_f64())
    };
    let (quiet, _) = peak_mb("quiet", "true");
    let (flooded, seconds) =
        peak_mb("flood", "yes 'a line of some build output' | head -c 1000000000");
    bench.await_quiet();
    println!("The runner's peak memory");
    println!("  {:44} {quiet:8.1} MB", "a silent job");
    println!(
        "  {:44} {flooded:8.1} MB {:6.2}x, in {seconds:.1} s",
        "a job that prints 1 GB",
        flooded / quiet
    );
    verdict("under 30 MB", flooded < 30.0);
}

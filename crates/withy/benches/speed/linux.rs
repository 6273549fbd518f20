//! Snapshots and removal on the Linux source tree.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::bench::{Bench, PLACE, Samples, verdict};

const ROUNDS: usize = 9;
const CHANGED_FILES: usize = 20;

pub(crate) fn run() {
    let bench = Bench::new();
    let linux = bench.path("linux");
    let original = repository(&bench);
    bench.run(
        &bench.path(""),
        &["git", "clone", "-q", "--no-checkout", original.to_str().unwrap(), "linux"],
    );
    let tree = PathBuf::from(bench.run(&linux, &["withy", "new", "work"]));
    let files = bench.run(&tree, &["git", "ls-files", "*.c"]);
    let files: Vec<_> = files.lines().collect();
    let changed: Vec<_> =
        files.iter().step_by(files.len() / CHANGED_FILES).take(CHANGED_FILES).collect();

    // New content and a new index each time, so that no round profits from an earlier one.
    let edit = |mark: &str| {
        for file in &changed {
            writeln!(OpenOptions::new().append(true).open(tree.join(file)).unwrap(), "// {mark}")
                .unwrap();
        }
        bench.run(&tree, &["git", "add", "-f", changed[0]]);
        // Git reads every file that is as young as its index; a second later it need not.
        std::thread::sleep(Duration::from_millis(1100));
        bench.run(&tree, &["git", "status"]);
        bench.run(&tree, &["sync"]);
    };
    let [mut status, mut snapshot, mut rm, mut restore] = [(); 4].map(|()| Samples::default());
    for round in 0..ROUNDS {
        edit(&format!("before snapshot {round}"));
        status.time(|| bench.run(&tree, &["git", "status"]));
        snapshot.time(|| bench.run(&linux, &["withy", "snapshot", "work"]));
        edit(&format!("before rm {round}"));
        status.time(|| bench.run(&tree, &["git", "status"]));
        rm.time(|| bench.run(&linux, &["withy", "rm", "work"]));
        bench.await_quiet();
        restore.time(|| bench.run(&linux, &["withy", "restore", "work"]));
    }
    let count = bench.run(&tree, &["git", "ls-files"]).lines().count();
    println!(
        "The Linux tree, {count} files of which {CHANGED_FILES} are changed, median of {ROUNDS}"
    );
    status.report("git status", &status);
    let ratios = [snapshot.report("withy snapshot", &status), rm.report("withy rm", &status)];
    restore.report("withy restore", &status);
    verdict("a snapshot within 1.5x", ratios[0] <= 1.5);
    verdict("rm within 2x", ratios[1] <= 2.0);
}

/// A bare repository with Debian's `linux-source` as its one commit. It is made once, and kept.
fn repository(bench: &Bench) -> PathBuf {
    let kept = Path::new(PLACE).join("linux.git");
    if kept.exists() {
        return kept;
    }
    let mut sources =
        fs::read_dir("/usr/src").into_iter().flatten().flatten().map(|entry| entry.path());
    let archive = sources.find(|path| {
        path.to_str()
            .is_some_and(|path| path.contains("/linux-source-") && path.ends_with(".tar.xz"))
    });
    let Some(archive) = archive else { panic!("install Debian's linux-source package first") };
    let script = r#"mkdir unpacked && cd unpacked && tar xf "$0" --strip-components=1 &&
        git init -q && git add -f . && git commit -qm linux && git repack -adq --window=0 &&
        git config core.bare true && mv .git "$1""#;
    bench.run(
        &bench.path(""),
        &["sh", "-c", script, archive.to_str().unwrap(), kept.to_str().unwrap()],
    );
    kept
}

//! Copying a large ignored directory into a new tree.

use std::fs;
use std::path::Path;

use crate::bench::{Bench, Samples, verdict};

const ROUNDS: usize = 7;
const PACKAGES: usize = 900;
/// The directories of each package, which have ten files each.
const FOLDERS: [&str; 3] = ["", "lib", "lib/inner"];

pub(crate) fn run(place: &Path, file_system: &str) {
    let bench = Bench::new_in(place);
    let source = bench.path("source");
    let mut random = fastrand::Rng::with_seed(1);
    for (package, directory) in
        (0..PACKAGES).flat_map(|package| FOLDERS.map(|directory| (package, directory)))
    {
        let directory = source.join(format!("node_modules/package-{package}/{directory}"));
        fs::create_dir_all(&directory).unwrap();
        for file in 0..10 {
            // Most files are small, and a few are not: from 64 bytes to 64 KiB, 9 KiB on average.
            let size = (6.0 + 10.0 * random.f64()).exp2() as usize;
            fs::write(directory.join(format!("{file}.js")), vec![b'x'; size]).unwrap();
        }
    }
    bench.sh(&source, "echo node_modules | tee .gitignore .worktreeinclude; git init -q; git add .; git commit -qm base");

    let (mut cp, mut withy) = (Samples::default(), Samples::default());
    for round in 0..ROUNDS {
        bench.await_quiet();
        cp.time(|| bench.run(&source, &["cp", "-a", "node_modules", &format!("../copy-{round}")]));
        bench.await_quiet();
        withy.time(|| bench.run(&source, &["withy", "new"]));
    }
    println!(
        "A node_modules of {} files on {file_system}, no spare, median of {ROUNDS}",
        PACKAGES * 30
    );
    cp.report_speed("cp -a", &cp);
    verdict("2x", withy.report_speed("withy new, all of it", &cp) >= 2.0);
}

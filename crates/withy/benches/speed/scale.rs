//! A usual home beside one of ten times its size.

use std::fs;
use std::path::PathBuf;

use crate::bench::{Bench, SCRATCH_DIR, Samples, verdict};
use crate::job::small_repository;

/// The sizes of a usual home.
const JOBS: usize = 1000;
const TREES: usize = 30;
const SNAPSHOTS: usize = 100;
const FILE_MB: usize = 500;
const LARGER: usize = 10;

/// Commands that must not slow down with the size of the home.
const LOOKUPS: [&str; 3] = ["show tree-1", "show job-1", "path tree-1"];
/// Commands, each with the number of its runs. The last ones are about the large file.
const OTHERS: [(&str, usize); 11] = [
    ("ls", 5),
    ("ls --all --json", 5),
    ("snapshots tree-0", 5),
    ("snapshot tree-0", 5),
    ("gc", 3),
    ("doctor", 1),
    ("diff large --stat", 1),
    ("snapshot large", 1),
    ("discard large", 1),
    ("restore large", 1),
    ("apply large", 1),
];

struct Home {
    bench: Bench,
    source: PathBuf,
}

pub(crate) fn run() {
    let [usual, large] = [1, LARGER].map(Home::filled);
    println!(
        "{} jobs, {} trees, {} snapshots and a file of {} MB, beside a tenth of each",
        JOBS * LARGER,
        TREES * LARGER,
        SNAPSHOTS * LARGER,
        FILE_MB * LARGER
    );
    let (mut slowest_lookup, mut steepest, mut max_mb) = (0.0_f64, 0.0_f64, 0.0_f64);
    for (args, runs) in LOOKUPS.map(|args| (args, 21)).into_iter().chain(OTHERS) {
        if args.starts_with("diff") {
            usual.add_large_file(FILE_MB);
            large.add_large_file(FILE_MB * LARGER);
        }
        let [(few, few_mb), (many, many_mb)] = [&usual, &large].map(|it| it.measure(args, runs));
        steepest = steepest.max(many.report(&format!("withy {args}"), &few));
        println!("  {:44} {many_mb:8.1} MB ({few_mb:.1})", "  at its peak, git included");
        max_mb = max_mb.max(many_mb).max(few_mb);
        if LOOKUPS.contains(&args) {
            slowest_lookup = slowest_lookup.max(many.median());
        }
    }
    verdict("each lookup under 20 ms", slowest_lookup < 20.0);
    verdict(&format!("none more than {LARGER}x as long"), steepest <= LARGER as f64);
    verdict("each under 200 MB", max_mb < 200.0);
}

impl Home {
    fn filled(times: usize) -> Self {
        let bench = Bench::new_in(SCRATCH_DIR);
        let home = Self { source: small_repository(&bench, "source"), bench };
        home.withy("run --name job-1 -- touch new");
        // These jobs are recorded, and stopped while they are queued.
        home.withy(&format!("run -d --attempts {} --limit 1 -- sleep 600", JOBS * times));
        home.withy("stop --all");
        let trees = (0..TREES * times).map(|number| home.withy(&format!("new tree-{number}")));
        let trees: Vec<_> = trees.map(PathBuf::from).collect();
        trees.iter().for_each(|tree| fs::write(tree.join("new"), "work").unwrap());
        for number in 0..SNAPSHOTS * times {
            fs::write(trees[0].join("new"), number.to_string()).unwrap();
            home.withy("snapshot tree-0");
        }
        home
    }

    fn add_large_file(&self, megabytes: usize) {
        let tree = PathBuf::from(self.withy("new large"));
        self.bench.sh(&tree, &format!("head -c {megabytes}MB /dev/urandom > README.md"));
    }

    /// Returns the times, and the peak memory in MB.
    fn measure(&self, args: &str, runs: usize) -> (Samples, f64) {
        self.bench.await_quiet();
        let (mut times, file) = (Samples::default(), self.bench.path("peak"));
        let time = ["time", "-qf", "%M", "-o", file.to_str().unwrap(), env!("CARGO_BIN_EXE_withy")];
        let words: Vec<_> = time.into_iter().chain(args.split(' ')).collect();
        for _ in 0..runs {
            times.time(|| self.bench.run(&self.source, &words));
        }
        let kib: f64 = fs::read_to_string(&file).unwrap().trim().parse().unwrap();
        self.bench.await_quiet();
        (times, kib * 1024.0 / 1e6)
    }

    fn withy(&self, args: &str) -> String {
        let words: Vec<_> = ["withy"].into_iter().chain(args.split(' ')).collect();
        self.bench.run(&self.source, &words)
    }
}

//! Tab completion, in a home with a long history.

use crate::bench::{Bench, SCRATCH_DIR, Samples, verdict};
use crate::job::small_repository;

const JOBS: usize = 10_000;
const ROUNDS: usize = 51;
const TARGET_MS: f64 = 20.0;

/// Copies the rows of the one real job. Nine in ten are removed, as in a home that has been in use.
const MULTIPLY: &str = "
    WITH RECURSIVE number(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM number WHERE n < JOBS)
    INSERT INTO trees (id, name, repo, source, path, base, state, for_job, held, carried, no_setup,
                       created_at, used_at)
    SELECT printf('%08x', n * 400009), printf('fix-%x', n * 2654435761 % 16777213), repo, source,
           CAST(path || n AS BLOB), base, iif(n % 10, 'removed', 'ready'), 1, n % 100 = 0, 0, 0,
           created_at, used_at
    FROM number, trees;
    INSERT INTO jobs (id, convoy, spec, status, report, started_at, ended_at)
    SELECT trees.id, convoy, spec, status, report, started_at, ended_at
    FROM trees, jobs WHERE trees.id != jobs.id";

pub(crate) fn run() {
    let bench = Bench::new_in(SCRATCH_DIR);
    let source = small_repository(&bench, "source");
    bench.run(&source, &["withy", "run", "--", "true"]);
    bench.await_quiet();
    let database = rusqlite::Connection::open(bench.path("home/withy.db")).unwrap();
    database.execute_batch(&MULTIPLY.replace("JOBS", &JOBS.to_string())).unwrap();
    drop(database);

    println!("A Tab with {JOBS} jobs on record, median of {ROUNDS}");
    let mut slowest: f64 = 0.0;
    for (command, current) in [("cd", ""), ("logs", "fix-"), ("release", ""), ("rm", "0")] {
        let (mut start, mut tab) = (Samples::default(), Samples::default());
        let words = ["withy", "__complete", "--current", current, "--", command];
        for _ in 0..ROUNDS {
            start.time(|| bench.run(&source, &["withy", "--version"]));
            assert!(tab.time(|| bench.run(&source, &words)).lines().count() > 20);
        }
        tab.report(&format!("`withy {command} {current}`, beside `--version`"), &start);
        slowest = slowest.max(tab.median());
    }
    verdict(&format!("under {TARGET_MS} ms"), slowest < TARGET_MS);
}

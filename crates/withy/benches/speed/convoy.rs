//! One command over many small repositories.

use std::fs;
use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::Value;

use crate::bench::{Bench, SCRATCH_DIR, Samples, verdict};
use crate::job::{EDIT, small_repository};

const ROUNDS: usize = 3;
const REPOSITORIES: usize = 500;
/// The default of `[jobs] limit`.
pub(crate) const LIMIT: usize = 4;

pub(crate) fn run() {
    // All stay until the end, so that no round pays for deleting an earlier one.
    let benches = [(); ROUNDS].map(|()| Bench::new_in(SCRATCH_DIR));
    let (mut by_hand, mut convoy, mut refills) = Default::default();
    for bench in &benches {
        with_xargs(bench, &mut by_hand);
        add_refills(&with_withy(bench, &mut convoy), &mut refills);
    }
    println!("{REPOSITORIES} repositories of 51 files, {LIMIT} at once, median of {ROUNDS}");
    by_hand.report("xargs: git worktree add, sed, git commit", &by_hand);
    verdict("2.5x", convoy.report("withy run -- sed", &by_hand) <= 2.5);
    report_refills(&refills);
}

fn with_xargs(bench: &Bench, times: &mut Samples) {
    let sources = repositories(bench, "plain");
    let each = format!(
        r#"git -C "$0" worktree add -q "$0.tree"; cd "$0.tree"; {}; git commit -qam edit"#,
        EDIT.join(" ")
    );
    fs::write(bench.path("list"), words(&sources).collect::<Vec<_>>().join("\0")).unwrap();
    let xargs = ["xargs", "-0", "-a", "list", "-n1", &format!("-P{LIMIT}"), "sh", "-ec", &each];
    times.time(|| bench.run(&bench.path(""), &xargs));
}

/// Runs the convoy, and returns its jobs' entries.
fn with_withy(bench: &Bench, times: &mut Samples) -> Vec<Value> {
    let sources = repositories(bench, "source");
    let mut run = vec!["withy", "run", "--json"];
    run.extend(words(&sources).flat_map(|source| ["--repo", source]).chain(["--"]).chain(EDIT));
    let output = times.time(|| bench.run(&bench.path(""), &run));
    bench.await_quiet();

    let entries: Vec<Value> = serde_json::from_str(&output).unwrap();
    assert_eq!(entries.len(), REPOSITORIES);
    for entry in &entries {
        // A note would say that the fence, the snapshot or the commit was left out.
        let job = &entry["job"];
        assert!(job["snapshot"].is_string() && job["notes"] == Value::Array(vec![]), "{entry}");
        assert_eq!(entry["changes"], "changed");
    }
    entries
}

fn repositories(bench: &Bench, kind: &str) -> Vec<PathBuf> {
    let make = |number| small_repository(bench, &format!("{kind}-{number}"));
    let sources = (0..REPOSITORIES).map(make).collect();
    bench.await_quiet();
    sources
}

fn words(paths: &[PathBuf]) -> impl Iterator<Item = &str> {
    paths.iter().map(|path| path.to_str().unwrap())
}

/// Adds the time from each job's recorded end until the runner that gets its slot is up and has
/// claimed its job. `entries` are all the jobs of a home that have started.
pub(crate) fn add_refills(entries: &[Value], refills: &mut Samples) {
    let sorted = |field: &str| {
        let time = |entry: &Value| entry["job"][field].as_str().unwrap().parse().unwrap();
        let mut times: Vec<Timestamp> = entries.iter().map(time).collect();
        times.sort();
        times
    };
    for (end, start) in sorted("ended_at").into_iter().zip(&sorted("started_at")[LIMIT..]) {
        refills.add(start.duration_since(end).try_into().unwrap());
    }
}

pub(crate) fn report_refills(refills: &Samples) {
    let [median, most, longest] = [50, 95, 100].map(|percent| refills.percentile(percent));
    let label = format!("refilling a slot, {} times", refills.len());
    println!("  {label:44} {median:8.1} ms (95% within {most:.0}, all within {longest:.0})");
    verdict("95% within 50 ms", most <= 50.0);
}

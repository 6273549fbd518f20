//! A long queue behind jobs that do nothing.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;

use crate::bench::{Bench, SCRATCH_DIR, Samples, verdict};
use crate::convoy::{LIMIT, add_refills, report_refills};
use crate::job::small_repository;

const QUEUED: usize = 5000;
const REPOSITORIES: usize = 36;
const IDLE: Duration = Duration::from_secs(20);
/// How many jobs get to run before the others are stopped.
const LET_THROUGH: usize = 200;
/// The least share of a core that `top` shows, in percent.
const MEASURABLE: f64 = 0.1;

pub(crate) fn run() {
    let bench = Bench::new_in(SCRATCH_DIR);
    let (root, shared) = (bench.path(""), bench.writable_by_jobs("shared"));
    let arrivals = shared.join("arrivals");
    let gate = File::create(shared.join("gate")).unwrap();
    gate.lock().unwrap();
    let attempts = (QUEUED + LIMIT).div_ceil(REPOSITORIES);
    let mut command = bench.command(&root, &["withy", "run", "--attempts", &attempts.to_string()]);
    for number in 0..REPOSITORIES {
        command.arg("--repo").arg(small_repository(&bench, &format!("source-{number}")));
    }
    command.args(["--", "sh", "-c", r#"echo >> "$0/arrivals"; flock -s "$0/gate" true"#]);
    let mut submitter =
        command.arg(&shared).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut await_arrivals = |count: usize| {
        while arrivals.metadata().map_or(0, |file| file.len()) < count as u64 {
            assert!(submitter.try_wait().unwrap().is_none(), "the convoy has ended early");
            sleep(Duration::from_millis(100));
        }
    };

    await_arrivals(LIMIT);
    // A front end polls more often at the start of its wait.
    sleep(Duration::from_secs(3));
    let processes = processes_of(&bench);
    let shares = shares_of_a_core(&processes);
    drop(gate);
    await_arrivals(LET_THROUGH + 2 * LIMIT);
    let (_, keeper) = processes.iter().find(|(role, _)| role == "__keeper").unwrap();
    let peak = peak_mb(keeper);
    bench.run(&root, &["withy", "stop", "--all"]);
    submitter.wait().unwrap();
    bench.await_quiet();

    println!("{} jobs in the queue, behind {LIMIT} that wait", attempts * REPOSITORIES - LIMIT);
    println!("  {:44} {peak:8.1} MB", "the keeper's peak memory");
    verdict("under 50 MB", peak < 50.0);
    for ((role, _), share) in processes.iter().zip(&shares) {
        println!("  {:44} {share:8.3} % of a core", format!("withy {role}, idle for {IDLE:?}"));
    }
    verdict(&format!("each under {MEASURABLE}%"), shares.iter().all(|&it| it < MEASURABLE));
    let entries = bench.run(&root, &["withy", "ls", "--json"]);
    let mut entries: Vec<Value> = serde_json::from_str(&entries).unwrap();
    entries.retain(|entry| entry["job"]["started_at"].is_string());
    let mut refills = Samples::default();
    add_refills(&entries, &mut refills);
    report_refills(&refills);
}

/// Lists each `withy` process of `bench`'s home: its command, and its directory in `/proc`.
fn processes_of(bench: &Bench) -> Vec<(String, PathBuf)> {
    let home = format!("WITHY_HOME={}", bench.path("home").display());
    let describe = |directory: PathBuf| {
        directory.join("exe").read_link().ok().filter(|program| program.ends_with("withy"))?;
        let read = |name| fs::read_to_string(directory.join(name)).ok();
        read("environ")?.split('\0').find(|variable| *variable == home)?;
        Some((read("cmdline")?.split('\0').nth(1)?.to_owned(), directory))
    };
    let directories = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    let mut processes: Vec<_> = directories.filter_map(describe).collect();
    processes.sort();
    assert_eq!(processes.len(), LIMIT + 2, "{processes:?}");
    processes
}

/// Measures CPU use in percent, over the next [`IDLE`].
fn shares_of_a_core(processes: &[(String, PathBuf)]) -> Vec<f64> {
    let times =
        || processes.iter().map(|(_, directory)| processor_time(directory)).collect::<Vec<_>>();
    let before = times();
    sleep(IDLE);
    let spent = times().into_iter().zip(before).map(|(after, before)| after - before);
    spent.map(|time| 100.0 * time.div_duration_f64(IDLE)).collect()
}

/// The CPU time of all threads, from the scheduler. `stat` has only hundredths of a second.
fn processor_time(process: &Path) -> Duration {
    let of_thread = |thread: fs::DirEntry| {
        let counts = fs::read_to_string(thread.path().join("schedstat")).unwrap();
        Duration::from_nanos(counts.split(' ').next().unwrap().parse().unwrap())
    };
    fs::read_dir(process.join("task")).unwrap().flatten().map(of_thread).sum()
}

fn peak_mb(process: &Path) -> f64 {
    let status = fs::read_to_string(process.join("status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.split_whitespace().next().unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}

//! What isolation adds to a turn, and how a turn grows with a repository's refs.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::bench::{Bench, SCRATCH_DIR, Samples, verdict};
use crate::job::small_repository;

const ROUNDS: usize = 15;
const JOBS: [(&str, &str); 2] = [
    ("edits", "echo more >> README.md"),
    ("commits", "echo more >> README.md; git commit -qam more"),
];
/// Each way to store refs, with the commands that lead there from loose ones.
const FORMATS: [(&str, &str); 3] = [
    ("loose", ":"),
    ("packed", "git pack-refs --all"),
    ("reftable", "git pack-refs --all; rm -r .git/logs; git refs migrate --ref-format=reftable"),
];

/// No turn runs without a private git directory, so this adds up the spans of a turn's trace.
pub(crate) fn overhead() {
    println!("What isolation adds to a turn with 50 refs, median of {ROUNDS}");
    for (label, script) in JOBS {
        let bench = Bench::new_in(SCRATCH_DIR);
        let app = repository(&bench, "app", 50, "git pack-refs --all");
        let [mut bare, mut before, mut fenced, mut after, mut added] = <[Samples; 5]>::default();
        for _ in 0..ROUNDS {
            let free = span(&trace(&bench, &app, &["--no-fence"], script), "run");
            let log = trace(&bench, &app, &[], script);
            let [guard, run, leave] =
                ["guard", "run", "leave_private_git"].map(|it| span(&log, it));
            bare.add(free);
            before.add(guard);
            fenced.add(run);
            after.add(leave);
            added.add((guard + run + leave).saturating_sub(free));
        }
        bare.report(&format!("a command that {label}, without the fence"), &bare);
        fenced.report("… in the fence", &bare);
        before.report("making the git directory and the fence", &bare);
        after.report("bringing the git data back", &bare);
        added.report("added in all", &bare);
        verdict("at most 50 ms", added.median() <= 50.0);
    }
}

pub(crate) fn many_refs() {
    for (format, convert) in FORMATS {
        println!("50,000 {format} refs beside 50, median of {ROUNDS}");
        let bench = Bench::new_in(SCRATCH_DIR);
        let apps =
            [("few", 50), ("many", 50_000)].map(|it| repository(&bench, it.0, it.1, convert));
        let compare = |label: &str, rounds: usize, words: &[&str]| {
            let mut samples = <[Samples; 2]>::default();
            for _ in 0..rounds {
                for (app, samples) in apps.iter().zip(&mut samples) {
                    bench.sh(app, "git commit -q --allow-empty -m user");
                    bench.await_quiet();
                    samples.time(|| bench.run(app, words));
                }
            }
            let [few, many] = &samples;
            few.report(&format!("{label}, with 50"), few);
            many.report("… with 50,000", few)
        };
        compare("the first job ever (once)", 1, &["withy", "run", "--name", "first", "--", "true"]);
        let mut worst = 0.0_f64;
        for (label, script) in JOBS {
            for (kind, start) in [
                ("a job", &["withy", "run"][..]),
                ("an unfenced job", &["withy", "run", "--no-fence"]),
            ] {
                let words = [start, &["--", "sh", "-ec", script]].concat();
                worst = worst.max(compare(&format!("{kind} that {label}"), ROUNDS, &words));
            }
        }
        // A check that changes its tree would not pass.
        worst = worst.max(compare("a check", ROUNDS, &["withy", "check", "first", "--", "true"]));
        bench.await_quiet();
        verdict("at most twice as long", worst <= 2.0);
    }
}

/// Creates a repository with `count` more refs, each at a commit of its own: a fifth each are
/// branches, plain tags and annotated tags, and the rest are a remote's.
fn repository(bench: &Bench, name: &str, count: usize, convert: &str) -> PathBuf {
    let app = small_repository(bench, name);
    let base = bench.run(&app, &["git", "rev-parse", "HEAD"]);
    let mut stream = format!("reset refs/remotes/origin/main\nfrom {base}\n");
    for number in 1..=count {
        let by = format!("Bench <bench@example.invalid> {} +0000\ndata 0", 1_600_000_000 + number);
        let dir = ["heads", "tags", "tags", "remotes/origin", "remotes/origin"][number % 5];
        let branch = if number % 5 == 1 {
            "refs/heads/tagged".into()
        } else {
            format!("refs/{dir}/r{number}")
        };
        writeln!(stream, "commit {branch}\nmark :{number}\ncommitter {by}\nfrom {base}").unwrap();
        if number % 5 == 1 {
            writeln!(stream, "tag r{number}\nfrom :{number}\ntagger {by}").unwrap();
        }
    }
    fs::write(bench.path("stream"), stream).unwrap();
    let import = "git -c core.logAllRefUpdates=false fast-import --quiet < ../stream";
    bench.sh(&app, &format!("{import}; {convert}"));
    app
}

/// Runs a job, and returns its runner's trace.
fn trace(bench: &Bench, app: &Path, options: &[&str], script: &str) -> String {
    let words = [&["withy", "run"], options, &["--", "sh", "-ec", script]].concat();
    assert!(
        bench.command(app, &words).env("WITHY_LOG", "debug").output().unwrap().status.success()
    );
    bench.await_quiet();
    bench.sh(app, "cat ../home/data/*/runner.log; rm ../home/data/*/runner.log")
}

/// Returns the time of the step `name` of a turn.
fn span(trace: &str, name: &str) -> Duration {
    let time = |line: &str| {
        let (spans, time) = line.split_once(": close time.busy=")?;
        let step = spans.split_once(":run_turn:")?.1;
        let time = time.split(' ').next()?;
        let (number, unit) = time.split_at(time.find(char::is_alphabetic)?);
        let power = ["s", "ms", "µs", "ns"].iter().position(|it| *it == unit)?;
        let seconds = number.parse::<f64>().ok()? / 1000_f64.powi(power as i32);
        let is_wanted = !step.contains(':') && step.split('{').next() == Some(name);
        is_wanted.then(|| Duration::from_secs_f64(seconds))
    };
    trace.lines().find_map(time).unwrap()
}

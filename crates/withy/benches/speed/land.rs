//! Landing eight jobs, beside their checks in a row.

use crate::bench::{Bench, SCRATCH_DIR, Samples, verdict};

const ROUNDS: usize = 3;
const JOBS: usize = 8;
const CHECK: &str = "sleep 3";

pub(crate) fn run() {
    let bench = Bench::new_in(SCRATCH_DIR);
    let source = bench.path("source");
    let files = "for n in $(seq 200); do seq $n > file$n; done";
    bench.sh(
        &bench.path(""),
        &format!("git init -q source; cd source; {files}; git add .; git commit -qm base"),
    );
    println!("{JOBS} jobs with the check `{CHECK}` and 4 slots, median of {ROUNDS}");
    let mut in_a_row = Samples::default();
    in_a_row.time(|| (0..JOBS).for_each(|_| _ = bench.sh(&source, CHECK)));
    in_a_row.report("the checks in a row", &in_a_row);

    for (label, prepare) in [
        ("withy land, on the target", "true"),
        (
            "with a pre-commit hook",
            "echo '#!/bin/sh' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit",
        ),
    ] {
        bench.sh(&source, prepare);
        let mut landing = Samples::default();
        for _ in 0..ROUNDS {
            let before: usize = bench.sh(&source, "git rev-list --count HEAD").parse().unwrap();
            let names =
                Vec::from_iter((before..before + JOBS).map(|number| format!("job{number}")));
            for name in &names {
                bench.run(&source, &["withy", "run", "--name", name, "--", "touch", name]);
            }
            bench.await_quiet();
            let mut words = vec!["withy", "land", "--check", CHECK, "--limit", "4"];
            words.extend(names.iter().map(String::as_str));
            landing.time(|| bench.run(&source, &words));
            assert_eq!(bench.sh(&source, "git rev-list --count HEAD"), (before + JOBS).to_string());
        }
        verdict("0.4x", landing.report(label, &in_a_row) <= 0.4);
    }
}

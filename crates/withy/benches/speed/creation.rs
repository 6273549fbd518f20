//! New and restored trees, beside `git worktree add` and worktrunk.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use crate::bench::{Bench, Samples, verdict};
use crate::corpus::{Corpus, append, count_files, some_files};
use crate::volume::used;

const ROUNDS: usize = 3;
const BEHIND: usize = 50;
const BURST: usize = 8;

/// A source, and a counter for the names of its trees.
struct Site {
    bench: Bench,
    source: PathBuf,
    made: std::sync::atomic::AtomicUsize,
}

/// The times until a command returns, and until the first `git status` in its tree has found it clean.
#[derive(Default)]
struct Times {
    returned: Samples,
    usable: Samples,
}

impl Site {
    fn name(&self) -> String {
        format!("t{}", self.made.fetch_add(1, std::sync::atomic::Ordering::Relaxed))
    }

    fn withy(&self, words: &[&str]) -> String {
        self.bench.run(&self.source, &[&["withy"], words].concat())
    }

    fn by_git(&self) -> PathBuf {
        let path = self.bench.path(&self.name());
        self.bench.run(&self.source, &["git", "worktree", "add", "-q", path.to_str().unwrap()]);
        path
    }

    fn by_worktrunk(&self) -> PathBuf {
        let name = self.name();
        self.bench.run(&self.source, &["wt", "switch", "--create", &name, "--no-cd", "--yes"]);
        self.bench.path(&format!("source.{name}"))
    }

    fn by_withy(&self) -> PathBuf {
        self.withy(&["new", &self.name()]).into()
    }

    fn measure(&self, times: &mut Times, make: fn(&Self) -> PathBuf) -> PathBuf {
        self.bench.await_quiet();
        times.usable.time(|| {
            let tree = times.returned.time(|| make(self));
            assert_eq!(self.bench.run(&tree, &["git", "status", "--short"]), "");
            tree
        })
    }

    fn burst(&self, make: fn(&Self) -> PathBuf) -> Samples {
        let mut samples = Samples::default();
        self.bench.await_quiet();
        samples.time(|| {
            thread::scope(|scope| (0..BURST).for_each(|_| _ = scope.spawn(|| make(self))))
        });
        samples
    }
}

pub(crate) fn run(place: &Path, file_system: &str, corpus: Corpus) {
    let bench = Bench::new_in(place);
    let site = Site { source: corpus.check_out(&bench), bench, made: 0.into() };
    let (bench, source) = (&site.bench, &site.source);
    let has_worktrunk =
        Command::new("wt").arg("--version").output().is_ok_and(|output| output.status.success());
    let [mut git, mut worktrunk, mut first, mut spare, mut behind, mut used_up] =
        [(); 6].map(|()| Times::default());
    let mut restore = Samples::default();

    bench.set_spares(1);
    let before = {
        let _no_chores = bench.block_chores();
        site.measure(&mut first, Site::by_withy);
        bench.await_quiet();
        used(place)
    };
    site.withy(&["warm"]);
    bench.await_quiet();
    let cost = used(place) - before;

    let files = some_files(bench, source, BEHIND);
    for round in 0..ROUNDS {
        site.measure(&mut git, Site::by_git);
        if has_worktrunk {
            site.measure(&mut worktrunk, Site::by_worktrunk);
        }
        // Checking the spare brings it into memory, where the trees of the others are too.
        site.withy(&["warm"]);
        site.measure(&mut spare, Site::by_withy);

        bench.await_quiet();
        append(bench, source, &files, &format!("round {round}"));
        bench.run(source, &["git", "commit", "-qam", "move on"]);
        let tree = site.measure(&mut behind, Site::by_withy);

        append(bench, &tree, &files[..20], "work");
        let name = tree.file_name().unwrap().to_str().unwrap();
        site.withy(&["rm", name]);
        bench.await_quiet();
        site.withy(&["warm"]);
        bench.await_quiet();
        let no_chores = bench.block_chores();
        restore.time(|| site.withy(&["restore", name]));
        site.measure(&mut used_up, Site::by_withy);
        bench.await_quiet();
        drop(no_chores);
    }

    println!(
        "New trees of {} files on {file_system}, median of {ROUNDS}",
        count_files(bench, source)
    );
    let report = |label: &str, times: &Times| {
        [
            times.returned.report_speed(label, &git.returned),
            times.usable.report_speed("  and the first clean status", &git.usable),
        ]
    };
    report("git worktree add", &git);
    if !worktrunk.returned.is_empty() {
        report("wt switch --create", &worktrunk);
    }
    report("withy new, the first ever (once)", &first);
    let [returned, usable] = report("withy new, with a spare", &spare);
    let [_, behind] = report("withy new, with a spare 50 files behind", &behind);
    let [_, used_up] = report("withy new, spares used up", &used_up);
    let restore = restore.report_speed("withy restore, with a spare", &git.returned);
    println!("  {:44} {:8.1} MB", "disk for a spare, and any template", cost / 1e6);
    if corpus == Corpus::Medium {
        site.withy(&["warm"]);
        let [git, withy] = [Site::by_git, Site::by_withy].map(|make| site.burst(make));
        git.report_speed("8 at once, git worktree add (once)", &git);
        withy.report_speed("8 at once, withy new (once)", &git);
        bench.await_quiet();
    } else {
        let least = match file_system {
            "xfs" => 3.0,
            "btrfs" => 15.0,
            _ => 1.0,
        };
        verdict("with a spare returns 150x", returned >= 150.0);
        verdict("to the first status 25x", usable >= 25.0);
        verdict("50 files behind 15x", behind >= 15.0);
        verdict(&format!("spares used up {least}x"), used_up >= least);
        verdict("restore 15x", restore >= 15.0);
    }
}

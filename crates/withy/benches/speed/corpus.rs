//! The repositories to measure with, made from Debian's `linux-source`.

use std::fs;
use std::path::{Path, PathBuf};

use crate::bench::{Bench, SCRATCH_DIR};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Corpus {
    Linux,
    /// Its directories `fs`, `kernel`, `lib`, `mm` and `net`.
    Medium,
}

impl Corpus {
    /// Makes the checkout `source` in `bench`.
    pub(crate) fn check_out(self, bench: &Bench) -> PathBuf {
        let (original, source) = (linux(bench), bench.path("source"));
        bench.run(
            &bench.path(""),
            &["git", "clone", "-q", "--no-checkout", original.to_str().unwrap(), "source"],
        );
        if self == Self::Medium {
            bench.sh(&source, "git update-ref HEAD $(git commit-tree -m part $(git ls-tree HEAD fs kernel lib mm net | git mktree))");
        }
        // Git reads every file that is as young as its index; a second later it need not.
        bench.sh(&source, "git reset -q --hard; sleep 1; git status");
        source
    }
}

/// Picks `count` evenly spread C files of the checkout in `directory`.
pub(crate) fn some_files(bench: &Bench, directory: &Path, count: usize) -> Vec<String> {
    let files = bench.run(directory, &["git", "ls-files", "*.c"]);
    files.lines().step_by(files.lines().count() / count).take(count).map(String::from).collect()
}

pub(crate) fn append(bench: &Bench, directory: &Path, files: &[String], line: &str) {
    bench.sh(
        directory,
        &format!("for file in {}; do echo '// {line}' >> $file; done", files.join(" ")),
    );
}

pub(crate) fn count_files(bench: &Bench, directory: &Path) -> usize {
    bench.run(directory, &["git", "ls-files"]).lines().count()
}

/// A bare repository with Debian's `linux-source` as its one commit. It is made once, and kept.
fn linux(bench: &Bench) -> PathBuf {
    let kept = Path::new(SCRATCH_DIR).join("linux.git");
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

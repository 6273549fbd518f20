//! Queries and assertions that many tests share.

use std::path::PathBuf;

use super::{Run, World, until};

/// Every entry with its kind, mode and bytes; the index; HEAD; and all refs but Withy's own.
const SOURCE_STATE: &str = r"
    find . -path ./.git -prune -o -printf '%p %y %m %l\n' | sort
    find . -path ./.git -prune -o -type f -exec cksum {} + | sort
    git ls-files --stage -v
    cat .git/HEAD
    git for-each-ref refs/heads refs/stash
    ls .git | grep -E '^MERGE|lock$' || true";

impl World {
    /// All that a user could notice about the checkout `app`.
    pub(crate) fn source_state(&self) -> String {
        self.sh(SOURCE_STATE)
    }

    /// Asserts that `withy ARGS` exits with `code` and leaves the source exactly as it was.
    #[track_caller]
    pub(crate) fn changes_nothing(&self, args: &str, code: i32) -> Run {
        let before = self.source_state();
        let run = self.withy(args).exits(code);
        assert_eq!(self.source_state(), before, "{run}");
        run
    }

    /// The source's `git status`, on one line.
    pub(crate) fn source_status(&self) -> String {
        self.sh("git status --short --untracked-files=all").replace('\n', ",")
    }

    pub(crate) fn tree_path(&self, name: &str) -> PathBuf {
        self.entry(name)["path"].as_str().unwrap().into()
    }

    /// Runs a shell script in the tree `name`.
    #[track_caller]
    pub(crate) fn sh_in_tree(&self, name: &str, script: &str) -> String {
        self.sh_in(self.tree_path(name), script)
    }

    /// The job's status, the tree's state and its changes, as in `failed ready changed`.
    #[track_caller]
    pub(crate) fn states(&self, name: &str) -> String {
        let entry = self.entry(name);
        let words = [&entry["job"]["status"], &entry["tree"], &entry["changes"]];
        words.iter().filter_map(|word| word.as_str()).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub(crate) fn await_status(&self, name: &str, status: &str) {
        until(&format!("{name} is {status}"), || {
            self.withy(&format!("show {name} --json")).json()["job"]["status"] == status
        });
    }

    /// Installs a git hook of the source.
    pub(crate) fn hook(&self, name: &str, script: &str) {
        self.program(&format!("app/.git/hooks/{name}"), &format!("#!/bin/sh\n{script}\n"));
    }
}

impl Run {
    /// Asserts that `text` is on neither stdout nor stderr.
    #[track_caller]
    pub(crate) fn never_says(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "{text:?} in:\n{self}");
        self
    }
}

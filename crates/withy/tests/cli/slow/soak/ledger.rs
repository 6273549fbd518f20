//! What was written into each tree, kept on another disk and without asking Withy.
//!
//! The script that writes leaves a receipt once it is done. So a write counts even if the command that
//! ran it was killed, and one without a receipt may or may not have happened.

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

/// How many of the latest trees are used. It is small, so that operations collide.
const IN_PLAY: usize = 24;
const SCRIPT: &str = include_str!("writer.sh");

pub(super) struct Ledger {
    directory: PathBuf,
    job_limit: usize,
    trees: Mutex<Vec<String>>,
    writes: Mutex<Vec<Write>>,
}

#[derive(Clone)]
struct Write {
    tree: String,
    kind: Kind,
    /// How many lines a file has, each with the file's number.
    lines: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Untracked,
    Ignored,
    Staged,
    /// A line at the end of a tracked file.
    Appended,
    /// Committed, then deleted, so that only the history has it.
    Buried,
    /// Deletes the untracked file of that number.
    Deleted(usize),
}

/// The writes into a tree that had their receipt at some moment.
pub(super) struct Expected {
    command: String,
    writes: Vec<(usize, Write)>,
}

impl Ledger {
    pub(super) fn new(directory: PathBuf, job_limit: usize) -> Self {
        fs::create_dir_all(directory.join("receipts")).unwrap();
        fs::write(directory.join("writer.sh"), SCRIPT).unwrap();
        fs::write(directory.join("breaches"), "").unwrap();
        Self { directory, job_limit, trees: Mutex::default(), writes: Mutex::default() }
    }

    pub(super) fn add_tree(&self) -> String {
        let mut trees = self.trees.lock().unwrap();
        let name = format!("t{}", trees.len());
        trees.push(name.clone());
        name
    }

    pub(super) fn some_tree(&self, random: &mut fastrand::Rng) -> Option<String> {
        random.choice(self.trees.lock().unwrap().iter().rev().take(IN_PLAY)).cloned()
    }

    /// A command that writes something into `tree`.
    pub(super) fn write(&self, tree: &str, random: &mut fastrand::Rng) -> String {
        let done = self.expected(tree).writes.into_iter();
        let untracked: Vec<_> = done.filter(|(_, it)| it.kind == Kind::Untracked).collect();
        let deletion = random.choice(untracked).map_or(Kind::Untracked, |it| Kind::Deleted(it.0));
        let kinds =
            [Kind::Untracked, Kind::Ignored, Kind::Staged, Kind::Appended, Kind::Buried, deletion];
        let (kind, lines) = (random.choice(kinds).unwrap(), random.usize(..3000));
        let mut writes = self.writes.lock().unwrap();
        let number = writes.len();
        writes.push(Write { tree: tree.into(), kind, lines });
        match kind {
            Kind::Deleted(victim) => self.command(&format!("Deleted {number} {victim}")),
            _ => self.command(&format!("{kind:?} {number} {lines}")),
        }
    }

    /// A write that notes a breach if another like it runs in that tree.
    pub(super) fn alone(&self, tree: &str, random: &mut fastrand::Rng) -> String {
        self.command(&format!("within {tree} 1 {}", self.write(tree, random)))
    }

    /// Such a write that also notes a breach if too many jobs run. Some leave a process behind.
    pub(super) fn job(&self, tree: &str, random: &mut fastrand::Rng) -> String {
        let job =
            self.command(&format!("within jobs {} {}", self.job_limit, self.alone(tree, random)));
        if random.u8(..3) == 0 { self.command(&format!("littering {job}")) } else { job }
    }

    pub(super) fn breaches(&self) -> String {
        fs::read_to_string(self.directory.join("breaches")).unwrap()
    }

    pub(super) fn written_trees(&self) -> Vec<String> {
        let trees = self.trees.lock().unwrap().clone();
        trees.into_iter().filter(|tree| !self.expected(tree).writes.is_empty()).collect()
    }

    pub(super) fn expected(&self, tree: &str) -> Expected {
        let writes = self.writes.lock().unwrap();
        let receipt = |number: usize| self.directory.join(format!("receipts/{number}"));
        let own = writes.iter().enumerate().filter(|(_, write)| write.tree == tree);
        let done = own.filter(|(number, _)| receipt(*number).exists());
        let writes: Vec<_> = done.map(|(number, write)| (number, write.clone())).collect();
        let buried = writes.iter().filter(|(_, write)| write.kind == Kind::Buried);
        let buried: String = buried.map(|(number, _)| format!(" {number}")).collect();
        Expected { command: self.command(&format!("show{buried}")), writes }
    }

    fn command(&self, words: &str) -> String {
        format!("sh {}/writer.sh {words}", self.directory.display())
    }
}

impl Expected {
    /// A script that prints all that the tree holds, each line prefixed with its location.
    pub(super) fn command(&self) -> &str {
        &self.command
    }

    #[track_caller]
    pub(super) fn assert_met(&self, shown: &str, ledger: &Ledger) {
        let is_doomed = |number| ledger.directory.join(format!("doomed.{number}")).exists();
        let lines_in = |place: String| {
            shown.lines().filter_map(|it| it.strip_prefix(&place)).collect::<Vec<_>>()
        };
        for (number, Write { tree, kind, lines }) in &self.writes {
            let text = number.to_string();
            let holds = |place| lines_in(format!("{place}:")) == vec![&text; *lines];
            let is_met = match kind {
                Kind::Untracked => is_doomed(number) || holds(format!("f{number}")),
                Kind::Ignored => holds(format!("f{number}.log")),
                Kind::Staged => holds(format!("f{number}")) && holds(format!("index f{number}")),
                Kind::Appended => lines_in("README.md:".into()).contains(&&*format!("<{number}>")),
                Kind::Buried => holds(format!("history f{number}")),
                Kind::Deleted(victim) => lines_in(format!("f{victim}:")).is_empty(),
            };
            assert!(is_met, "{tree} has lost write {number}, {kind:?}");
        }
    }
}

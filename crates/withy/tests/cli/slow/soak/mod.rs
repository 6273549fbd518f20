//! Many clients do random things at once while faults are injected. Nothing may be lost.
//!
//! `WITHY_SOAK=10000` sets the number of operations, and `WITHY_TEST_SEED` chooses them. The seed does
//! not fix how they interleave.

mod client;
mod faults;
mod ledger;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, iter, thread};

use crate::world::{Run, World, on_a_small_disk, outside, seeds, until};
use client::Client;
use ledger::Ledger;

const CLIENTS: u64 = 16;
const SHORT_RUN: usize = 320;
const JOB_LIMIT: usize = 3;
const FOREIGN: &str = "echo mine >> README.md; echo staged > staged; git add staged
    echo secret > .env; git branch theirs; git worktree add -q ../foreign; echo draft > ../foreign/draft";
const FOREIGN_STATE: &str = "cat README.md staged .env ../foreign/draft; ls -A . ../foreign
    git ls-files --stage; git rev-parse HEAD theirs foreign; git -C ../foreign status --short";

struct Soak {
    world: World,
    ledger: Ledger,
    left: AtomicUsize,
    /// How often each thing has happened.
    tally: Mutex<BTreeMap<String, usize>>,
}

#[test]
fn nothing_is_lost_touched_or_leaked() {
    on_a_small_disk(|| {
        let operations = env::var("WITHY_SOAK").map_or(SHORT_RUN, |text| text.parse().unwrap());
        faults::make_room();
        seeds(1).into_iter().for_each(|seed| soak(seed, operations));
    });
}

fn soak(seed: u64, operations: usize) {
    let world = World::new();
    // A job's tree is always due, so gc races with everything.
    world.configure(&format!("[jobs]\nlimit = {JOB_LIMIT}\n[gc]\nidle = \"0s\""));
    world.sh(FOREIGN);
    let foreign = world.sh(FOREIGN_STATE);
    let ledger = Ledger::new(outside().join(seed.to_string()), JOB_LIMIT);
    let soak = Soak { world, ledger, left: 0.into(), tally: Mutex::default() };

    let mut random = fastrand::Rng::with_seed(seed);
    // Chance may have spared a short run one kind of fault.
    for operations in iter::once(operations).chain([SHORT_RUN / 4; 30]) {
        soak.run(operations, &mut random);
        if soak.missing_faults().is_empty() {
            break;
        }
    }
    assert_eq!(soak.missing_faults(), [""; 0]);
    println!("seed {seed}: {:#?}", soak.tally.lock().unwrap());

    soak.come_to_rest();
    soak.find_every_byte();
    assert_eq!(soak.world.sh(FOREIGN_STATE), foreign);
    assert_eq!(soak.ledger.breaches(), "");
    soak.find_no_leftovers();
}

impl Soak {
    fn run(&self, operations: usize, random: &mut fastrand::Rng) {
        self.left.store(operations, Ordering::Relaxed);
        thread::scope(|scope| {
            for _ in 0..CLIENTS {
                let client = Client { soak: self, random: random.fork() };
                scope.spawn(move || client.work());
            }
            faults::inject(self, random.fork());
        });
    }

    fn missing_faults(&self) -> Vec<&str> {
        let tally = self.tally.lock().unwrap();
        let is_missing = |fault: &&str| !tally.contains_key(&format!("fault: {fault}"));
        faults::REQUIRED.into_iter().filter(is_missing).collect()
    }

    fn is_going(&self) -> bool {
        self.left.load(Ordering::Relaxed) > 0
    }

    fn count(&self, what: impl Into<String>) {
        *self.tally.lock().unwrap().entry(what.into()).or_default() += 1;
    }

    /// Messages that a command must never print, even if it fails or is killed.
    fn withy(&self, args: &str) -> Run {
        let run = self.world.withy(args);
        run.never_says("database is locked").never_says("panicked")
    }

    fn names(&self, options: &str) -> Vec<String> {
        let names = self.withy(&format!("ls --json {options}")).ok().column("/name");
        names.split_whitespace().map(String::from).collect()
    }

    fn come_to_rest(&self) {
        self.world.configure("");
        self.withy("stop --all").ok();
        until("no process is left", || faults::processes(&self.world).is_empty());
    }

    /// Removes each tree with work once more, and has git drop all that it may.
    fn find_every_byte(&self) {
        let written = self.ledger.written_trees();
        assert!(written.len() >= 10, "too little was written to prove anything");
        for name in self.names("").iter().filter(|name| written.contains(name)) {
            self.withy(&format!("discard {name}")).ok();
        }
        self.world
            .sh("git reflog expire --expire=now --all; git worktree prune; git gc -q --prune=now");
        for name in &written {
            self.withy(&format!("restore {name}")).ok();
            assert!(self.verify(name), "{name} cannot be read");
        }
    }

    /// Checks a tree against the ledger. Returns whether the tree could be read.
    fn verify(&self, name: &str) -> bool {
        let expected = self.ledger.expected(name);
        let run = self.withy(&format!("exec {name} -- {}", expected.command()));
        if run.code == Some(0) {
            expected.assert_met(&run.stdout, &self.ledger);
        }
        run.code == Some(0)
    }

    /// Once all is removed and has expired, nothing of it may be left.
    fn find_no_leftovers(&self) {
        let world = &self.world;
        for name in self.names("") {
            self.withy(&format!("discard {name}")).ok();
        }
        assert_eq!(self.names(""), [""; 0]);
        world.await_quiet();
        self.withy("doctor").ok();
        world.configure("[snapshots]\nkeep = \"0s\"");
        self.withy("gc --yes").ok();
        until("no process is left", || faults::processes(world).is_empty());
        let leftovers = "git for-each-ref refs/withy; ls .git/worktrees | grep -vx foreign || true
            find ../home/trees -mindepth 2; find .git/withy ../home/scratch ../home/claims -mindepth 1 2>/dev/null || true
            find ../home/objects -type f; find . -name '.withy-*' -o -name '*.lock'
            for lock in ../home/locks/*; do flock -n $lock true || echo $lock; done
            grep -e 'database is locked' -e panicked -r ../home/keeper.log ../home/data || true";
        assert_eq!(world.sh(leftovers), "");
        world.sh("git fsck --no-dangling");
    }
}

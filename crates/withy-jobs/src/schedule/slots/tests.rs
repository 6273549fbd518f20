//! Seeded runs of whole queues. A failure prints its seed.

use std::collections::HashMap;

use fastrand::Rng;
use withy_store::{Id, JobStatus, QueueEntry, TreeState};

use super::schedule;
use crate::config::Limits;

const SEEDS: u64 = 300;

const AGENTS: &[&str] = &["codex", "claude", "command"];

const SOURCES: &[&str] = &["/a", "/a/inner", "/ab", "/c"];

/// Plays the keeper: it holds the jobs, and moves a convoy that was served to the back.
struct Queue {
    jobs: Vec<QueueEntry>,
    limits: Limits,
    counter: i64,
}

impl Queue {
    fn new(global: u32) -> Self {
        Self { jobs: Vec::new(), limits: Limits { global, ..Limits::default() }, counter: 0 }
    }

    fn random(rng: &mut Rng) -> Self {
        let mut queue = Self::new(rng.u32(1..5));
        for agent in AGENTS {
            queue.limits.agents.extend(rng.bool().then(|| (agent.to_string(), rng.u32(1..3))));
        }
        queue
    }

    fn next_id(&mut self) -> Id {
        self.counter += 1;
        format!("{:08}", self.counter).parse().unwrap()
    }

    fn add_convoy(&mut self, size: usize, mut adjust: impl FnMut(&mut QueueEntry)) -> Id {
        let convoy = self.next_id();
        let turn = self.counter;
        for _ in 0..size {
            let mut job = QueueEntry {
                id: self.next_id(),
                convoy: convoy.clone(),
                turn,
                at_once: None,
                agent: "command".into(),
                parent: None,
                status: JobStatus::Queued,
                has_environment: true,
                is_direct: false,
                tree: TreeState::Pending,
                repo: "".into(),
                source: "/c".into(),
            };
            adjust(&mut job);
            job.repo = job.source.join(".git");
            self.jobs.push(job);
        }
        convoy
    }

    fn add_random_convoy(&mut self, rng: &mut Rng, parent: Option<Id>) -> Id {
        let at_once = rng.bool().then(|| rng.u32(1..3));
        let is_direct = parent.is_none() && rng.u8(..5) == 0;
        self.add_convoy(rng.usize(1..5), |job| {
            job.agent = rng.choice(AGENTS).unwrap().to_string();
            job.source = rng.choice(SOURCES).unwrap().into();
            (job.at_once, job.is_direct, job.parent) = (at_once, is_direct, parent.clone());
        })
    }

    fn round(&mut self) -> Vec<QueueEntry> {
        let started: Vec<_> = schedule(&self.jobs, &self.limits, |job| job.has_environment)
            .into_iter()
            .cloned()
            .collect();
        for QueueEntry { id, convoy, .. } in &started {
            self.counter += 1;
            for job in self.jobs.iter_mut().filter(|job| job.convoy == *convoy) {
                job.turn = self.counter;
                if job.id == *id {
                    assert_eq!(job.status, JobStatus::Queued);
                    job.status = JobStatus::Running;
                }
            }
        }
        started
    }

    /// The jobs that run, and wait for nothing.
    fn working(&self) -> Vec<QueueEntry> {
        let waits =
            |job: &QueueEntry| self.jobs.iter().any(|other| other.parent.as_ref() == Some(&job.id));
        self.jobs
            .iter()
            .filter(|job| job.status == JobStatus::Running && !waits(job))
            .cloned()
            .collect()
    }

    fn end_one(&mut self, rng: &mut Rng) {
        let ending = rng.choice(self.working()).expect("nothing works, so nothing will ever end");
        self.jobs.retain(|job| job.id != ending.id);
    }

    /// Whether `job` and those of `working` that share a limit with it are within that limit.
    fn fits(&self, job: &QueueEntry, working: &[QueueEntry]) -> bool {
        let others = || working.iter().filter(|other| other.id != job.id);
        let has_room = |used: usize, limit: Option<u32>| used < limit.unwrap_or(u32::MAX) as usize;
        has_room(others().count(), Some(self.limits.global))
            && has_room(others().filter(|other| other.convoy == job.convoy).count(), job.at_once)
            && has_room(
                others().filter(|other| other.agent == job.agent).count(),
                self.limits.agents.get(&job.agent).copied(),
            )
    }
}

fn each_seed(test: impl Fn(&mut Rng)) {
    for seed in 0..SEEDS {
        let run = std::panic::AssertUnwindSafe(|| test(&mut Rng::with_seed(seed)));
        assert!(std::panic::catch_unwind(run).is_ok(), "with the seed {seed}");
    }
}

fn shares_repository(one: &QueueEntry, other: &QueueEntry) -> bool {
    let root = |job: &QueueEntry| job.source.to_str().unwrap().replace("/inner", "");
    root(one) == root(other)
}

#[test]
fn limits_hold_and_delegation_never_deadlocks() {
    each_seed(|rng| {
        let mut queue = Queue::random(rng);
        let mut newcomers = 12;
        while newcomers > 0 || !queue.jobs.is_empty() {
            if newcomers > 0 && (queue.jobs.is_empty() || rng.bool()) {
                let parent = rng.choice(queue.working()).filter(|_| rng.bool()).map(|job| job.id);
                queue.add_random_convoy(rng, parent);
                newcomers -= 1;
            } else {
                queue.end_one(rng);
            }
            let started = queue.round();
            let working = queue.working();
            for job in &started {
                assert!(queue.fits(job, &working), "{job:#?} exceeds a limit");
                let present = queue.jobs.iter().filter(|other| other.status == JobStatus::Running);
                let present =
                    if job.parent.is_some() { working.clone() } else { present.cloned().collect() };
                let clashes = |other: &QueueEntry| {
                    other.id != job.id
                        && (job.is_direct || other.is_direct)
                        && shares_repository(job, other)
                };
                assert!(!present.iter().any(clashes), "{job:#?} has company");
            }
            if !queue.jobs.iter().any(|job| job.is_direct) {
                let mut queued = queue.jobs.iter().filter(|job| job.status == JobStatus::Queued);
                assert!(!queued.any(|job| queue.fits(job, &working)), "a slot is left empty");
            }
            assert!(queue.round().is_empty(), "a second round starts more");
        }
    });
}

#[test]
fn convoys_take_turns_in_the_order_in_which_they_came() {
    each_seed(|rng| {
        let mut queue = Queue::new(rng.u32(1..6));
        let sizes: Vec<_> = (0..rng.usize(2..6)).map(|_| rng.usize(1..8)).collect();
        let convoys: Vec<_> = sizes.iter().map(|&size| queue.add_convoy(size, |_| ())).collect();
        let expected: Vec<_> = (0..8)
            .flat_map(|round| convoys.iter().zip(&sizes).filter(move |(_, size)| **size > round))
            .map(|(convoy, _)| convoy.clone())
            .collect();
        let mut served = queue.round();
        while !queue.jobs.is_empty() {
            queue.end_one(rng);
            served.extend(queue.round());
        }
        assert_eq!(served.iter().map(|job| job.convoy.clone()).collect::<Vec<_>>(), expected);
        let mut last = HashMap::new();
        assert!(served.iter().all(|job| last.insert(&job.convoy, &job.id) < Some(&job.id)));
    });
}

#[test]
fn no_stream_of_newcomers_starves_a_convoy() {
    each_seed(|rng| {
        let mut queue = Queue::random(rng);
        let early: Vec<_> = (0..4).map(|_| queue.add_random_convoy(rng, None)).collect();
        for step in 0.. {
            if !queue.jobs.iter().any(|job| early.contains(&job.convoy)) {
                break;
            }
            assert!(step < 400, "these starve: {:#?}", queue.jobs.first());
            // There is always more that wants to start than can.
            if queue.jobs.len() < 24 {
                queue.add_random_convoy(rng, None);
            }
            queue.round();
            queue.end_one(rng);
        }
    });
}

#[test]
fn a_slot_is_lent_kept_or_not_used() {
    let starts = |first: fn(&mut QueueEntry)| {
        let mut queue = Queue::new(1);
        queue.add_convoy(1, first);
        let second = queue.add_convoy(1, |_| ());
        queue.round().iter().any(|job| job.convoy == second)
    };
    assert!(!starts(|job| job.status = JobStatus::Preparing));
    assert!(!starts(|job| job.status = JobStatus::Lost));
    assert!(starts(|job| job.status = JobStatus::Waiting));
    assert!(starts(|job| (job.has_environment, job.is_direct) = (false, true)));
    assert!(!starts(|job| (job.status, job.is_direct) = (JobStatus::Waiting, true)));
}

#[test]
fn a_child_gets_the_slot_of_its_parent() {
    let mut queue = Queue::new(1);
    queue.add_convoy(2, |_| ());
    let parent = queue.round().remove(0).id;
    let child = queue.add_convoy(1, |job| job.parent = Some(parent.clone()));
    assert_eq!(queue.round().iter().map(|job| &job.convoy).collect::<Vec<_>>(), [&child]);
}

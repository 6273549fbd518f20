//! Deciding which queued jobs start now. This is a pure function of the queue and the limits.
//!
//! A job holds a slot from its preparation until its processes are proven gone, but lends it while
//! it waits for an approval or for jobs that it started. Convoys are served round-robin. A direct
//! job has its repository to itself, so jobs that cannot run together start in submission order.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::{iter, slice};

use withy_store::{Id, JobStatus, QueueEntry};

use crate::config::Limits;

/// The slots and the active jobs during one scheduling round.
struct Slots<'a> {
    limits: &'a Limits,
    used: u32,
    by_convoy: HashMap<&'a Id, u32>,
    by_agent: HashMap<&'a str, u32>,
    /// All active jobs, with or without a slot.
    active: Vec<&'a QueueEntry>,
    /// The jobs that wait for jobs that they started.
    delegating: HashSet<&'a Id>,
    /// The jobs that could start, and the direct ones among them, oldest first.
    ready: Vec<&'a QueueEntry>,
    ready_direct: Vec<usize>,
    started: Vec<usize>,
}

/// Returns the jobs to start, in order. `jobs` are oldest first; an ended one is there because its
/// processes are not proven gone. A queued job that is not `is_ready` is skipped, and delays no
/// other.
pub(crate) fn schedule<'a>(
    jobs: &'a [QueueEntry],
    limits: &'a Limits,
    is_ready: impl Fn(&QueueEntry) -> bool,
) -> Vec<&'a QueueEntry> {
    let mut slots = Slots::new(jobs, limits, is_ready);
    let mut queues: BTreeMap<_, VecDeque<_>> = BTreeMap::new();
    for (index, job) in slots.ready.iter().enumerate() {
        queues.entry((job.turn, &job.convoy)).or_default().push_back(index);
    }
    let mut queues: VecDeque<_> = queues.into_values().collect();

    // A lent slot goes to the lender's own child first. Otherwise waiting would let ever more jobs
    // start, which then wait too.
    for index in 0..slots.ready.len() {
        if slots.ready[index].parent.as_ref().is_some_and(|parent| slots.lends_to_nobody(parent)) {
            slots.try_start(index);
        }
    }
    while let Some(mut queue) = queues.pop_front() {
        // What cannot start now cannot later in this round either.
        if iter::from_fn(|| queue.pop_front()).any(|index| slots.try_start(index)) {
            queues.push_back(queue);
        }
    }
    slots.started.iter().map(|&index| slots.ready[index]).collect()
}

/// The queued jobs that the ended ones among `jobs` would block even if no other job were active.
pub(crate) fn blocked_by_quarantine<'a>(
    jobs: &'a [QueueEntry],
    limits: &Limits,
) -> Vec<&'a QueueEntry> {
    let quarantined: Vec<_> = jobs.iter().filter(|job| job.status.has_ended()).cloned().collect();
    let is_blocked = |job: &&QueueEntry| {
        let alone = [&quarantined[..], slice::from_ref(*job)].concat();
        schedule(&alone, limits, |_| true).is_empty()
    };
    if quarantined.is_empty() {
        return Vec::new();
    }
    jobs.iter().filter(|job| job.status == JobStatus::Queued).filter(is_blocked).collect()
}

/// Pairs each queued job with each active one that has a slot or the repository that it needs.
pub(crate) fn blocking_pairs<'a>(
    jobs: &'a [QueueEntry],
    limits: &'a Limits,
) -> Vec<(&'a QueueEntry, &'a QueueEntry)> {
    let slots = Slots::new(jobs, limits, |_| true);
    let pairs = slots.ready.iter().flat_map(|&job| slots.active.iter().map(move |&it| (job, it)));
    let blocks = |&(job, other): &(&QueueEntry, &QueueEntry)| {
        let shares_full_limit = slots.are_all_taken()
            || (other.convoy == job.convoy && slots.is_convoy_full(job))
            || (other.agent == job.agent && slots.is_agent_full(job));
        (shares_full_limit && slots.holds_slot(other)) || slots.excludes(other, job)
    };
    pairs.filter(blocks).collect()
}

impl<'a> Slots<'a> {
    fn new(
        jobs: &'a [QueueEntry],
        limits: &'a Limits,
        is_ready: impl Fn(&QueueEntry) -> bool,
    ) -> Self {
        let (queued, active): (Vec<_>, Vec<_>) =
            jobs.iter().partition(|job| job.status == JobStatus::Queued);
        let ready: Vec<_> = queued.into_iter().filter(|job| is_ready(job)).collect();
        let unfinished = jobs.iter().filter(|job| !job.status.has_ended());
        let mut slots = Self {
            limits,
            used: 0,
            by_convoy: HashMap::new(),
            by_agent: HashMap::new(),
            active: Vec::new(),
            delegating: unfinished.filter_map(|job| job.parent.as_ref()).collect(),
            ready_direct: (0..ready.len()).filter(|&index| ready[index].is_direct).collect(),
            ready,
            started: Vec::new(),
        };
        for job in active {
            if slots.holds_slot(job) {
                slots.take_slot(job);
            }
            slots.active.push(job);
        }
        slots
    }

    /// Whether the active `job` has not lent its slot.
    fn holds_slot(&self, job: &QueueEntry) -> bool {
        let lends = job.status == JobStatus::Waiting || self.delegating.contains(&job.id);
        job.status.has_ended() || !lends
    }

    /// Whether `parent` is active, and none of its children is.
    fn lends_to_nobody(&self, parent: &Id) -> bool {
        let mut working = self.active.iter().filter(|job| !job.status.has_ended());
        working.clone().any(|job| job.id == *parent)
            && working.all(|job| job.parent.as_ref() != Some(parent))
    }

    fn try_start(&mut self, index: usize) -> bool {
        let job = self.ready[index];
        let may_start = self.has_slot_for(job)
            && !self.started.contains(&index)
            && !self.active.iter().any(|other| self.excludes(other, job))
            && !self.must_yield(index);
        if may_start {
            self.take_slot(job);
            self.active.push(job);
            self.started.push(index);
        }
        may_start
    }

    fn has_slot_for(&self, job: &QueueEntry) -> bool {
        !(self.are_all_taken() || self.is_convoy_full(job) || self.is_agent_full(job))
    }

    fn are_all_taken(&self) -> bool {
        self.used >= self.limits.global
    }

    fn is_convoy_full(&self, job: &QueueEntry) -> bool {
        let used = self.by_convoy.get(&job.convoy).copied().unwrap_or(0);
        job.at_once.is_some_and(|limit| used >= limit)
    }

    fn is_agent_full(&self, job: &QueueEntry) -> bool {
        let used = self.by_agent.get(job.agent.as_str()).copied().unwrap_or(0);
        self.limits.agents.get(&job.agent).is_some_and(|&limit| used >= limit)
    }

    fn take_slot(&mut self, job: &'a QueueEntry) {
        self.used += 1;
        *self.by_convoy.entry(&job.convoy).or_default() += 1;
        *self.by_agent.entry(&job.agent).or_default() += 1;
    }

    /// Whether an older job in the queue wants the same repository. A delegated job goes ahead,
    /// because the older one may be waiting for its parent.
    fn must_yield(&self, index: usize) -> bool {
        let job = self.ready[index];
        let is_ahead = |older: usize| self.excludes(self.ready[older], job);
        match job.parent {
            Some(_) => false,
            None if job.is_direct => (0..index).any(is_ahead),
            None => {
                self.ready_direct.iter().copied().take_while(|&older| older < index).any(is_ahead)
            }
        }
    }

    /// Whether `job` cannot start while `other` is active.
    fn excludes(&self, other: &QueueEntry, job: &QueueEntry) -> bool {
        // A job that delegates may be waiting for this very job, or for one that waits for it.
        let is_exempt = job.parent.is_some() && self.delegating.contains(&other.id);
        (other.is_direct || job.is_direct)
            && (other.repo == job.repo
                || other.source.starts_with(&job.source)
                || job.source.starts_with(&other.source))
            && !is_exempt
    }
}

//! Which queued jobs start now. This is a pure function of the queue and the limits.
//!
//! A job has a slot from its preparation to the proof of its shutdown, but lends it while it waits
//! for an approval or for jobs that it started. Convoys take turns. A direct job has its repository
//! to itself, so jobs that cannot run together start in the order in which they came.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::{iter, slice};

use withy_store::{Contender, Id, JobStatus};

/// How many jobs may have a slot at once. Convoys bring their own limits.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Limits {
    pub(crate) global: u32,
    pub(crate) agents: BTreeMap<String, u32>,
}

/// The slots that are taken, and who else is at work.
struct Floor<'a> {
    limits: &'a Limits,
    used: u32,
    by_convoy: HashMap<&'a Id, u32>,
    by_agent: HashMap<&'a str, u32>,
    /// All that are under way, with or without a slot.
    present: Vec<&'a Contender>,
    /// Those that wait for jobs that they started.
    delegating: HashSet<&'a Id>,
    /// The jobs that could start, and the direct ones among them, oldest first.
    ready: Vec<&'a Contender>,
    ready_direct: Vec<usize>,
    started: Vec<usize>,
}

/// The jobs to start, in order. `jobs` are oldest first; one that has ended is there because its
/// shutdown is unproven. A queued job that is not `is_ready` is passed over, and delays no other.
pub(crate) fn schedule<'a>(
    jobs: &'a [Contender],
    limits: &'a Limits,
    is_ready: impl Fn(&Contender) -> bool,
) -> Vec<&'a Contender> {
    let mut floor = Floor::new(jobs, limits, is_ready);
    let mut lines: BTreeMap<_, VecDeque<_>> = BTreeMap::new();
    for (place, job) in floor.ready.iter().enumerate() {
        lines.entry((job.turn, &job.convoy)).or_default().push_back(place);
    }
    let mut lines: VecDeque<_> = lines.into_values().collect();

    // The slot that a job lends goes to its own child first, so that waiting does not open the
    // gate for ever more jobs that then wait too.
    for place in 0..floor.ready.len() {
        if floor.ready[place].parent.as_ref().is_some_and(|parent| floor.lends_to_nobody(parent)) {
            floor.try_start(place);
        }
    }
    while let Some(mut line) = lines.pop_front() {
        // What cannot start now cannot later in this round either.
        if iter::from_fn(|| line.pop_front()).any(|place| floor.try_start(place)) {
            lines.push_back(line);
        }
    }
    floor.started.iter().map(|&place| floor.ready[place]).collect()
}

/// The queued jobs that the ended ones among `jobs` would keep from starting even if all others had
/// ended for good.
pub(crate) fn blocked_by_quarantine<'a>(
    jobs: &'a [Contender],
    limits: &Limits,
) -> Vec<&'a Contender> {
    let quarantined: Vec<_> = jobs.iter().filter(|job| job.status.has_ended()).cloned().collect();
    let is_blocked = |job: &&Contender| {
        let alone = [&quarantined[..], slice::from_ref(*job)].concat();
        schedule(&alone, limits, |_| true).is_empty()
    };
    if quarantined.is_empty() {
        return Vec::new();
    }
    jobs.iter().filter(|job| job.status == JobStatus::Queued).filter(is_blocked).collect()
}

impl<'a> Floor<'a> {
    fn new(
        jobs: &'a [Contender],
        limits: &'a Limits,
        is_ready: impl Fn(&Contender) -> bool,
    ) -> Self {
        let (queued, present): (Vec<_>, Vec<_>) =
            jobs.iter().partition(|job| job.status == JobStatus::Queued);
        let ready: Vec<_> = queued.into_iter().filter(|job| is_ready(job)).collect();
        let unfinished = jobs.iter().filter(|job| !job.status.has_ended());
        let mut floor = Self {
            limits,
            used: 0,
            by_convoy: HashMap::new(),
            by_agent: HashMap::new(),
            present: Vec::new(),
            delegating: unfinished.filter_map(|job| job.parent.as_ref()).collect(),
            ready_direct: (0..ready.len()).filter(|&place| ready[place].is_direct).collect(),
            ready,
            started: Vec::new(),
        };
        for job in present {
            let lends = job.status == JobStatus::Waiting || floor.delegating.contains(&job.id);
            if job.status.has_ended() || !lends {
                floor.take_slot(job);
            }
            floor.present.push(job);
        }
        floor
    }

    /// Whether `parent` is under way, and none of its children is.
    fn lends_to_nobody(&self, parent: &Id) -> bool {
        let mut working = self.present.iter().filter(|job| !job.status.has_ended());
        working.clone().any(|job| job.id == *parent)
            && working.all(|job| job.parent.as_ref() != Some(parent))
    }

    fn try_start(&mut self, place: usize) -> bool {
        let job = self.ready[place];
        let may_start = self.has_slot_for(job)
            && !self.started.contains(&place)
            && !self.present.iter().any(|other| self.excludes(other, job))
            && !self.must_let_pass(place);
        if may_start {
            self.take_slot(job);
            self.present.push(job);
            self.started.push(place);
        }
        may_start
    }

    fn has_slot_for(&self, job: &Contender) -> bool {
        let is_below = |used: Option<&u32>, limit: Option<u32>| {
            limit.is_none_or(|limit| used.copied().unwrap_or(0) < limit)
        };
        self.used < self.limits.global
            && is_below(self.by_convoy.get(&job.convoy), job.at_once)
            && is_below(
                self.by_agent.get(job.agent.as_str()),
                self.limits.agents.get(&job.agent).copied(),
            )
    }

    fn take_slot(&mut self, job: &'a Contender) {
        self.used += 1;
        *self.by_convoy.entry(&job.convoy).or_default() += 1;
        *self.by_agent.entry(&job.agent).or_default() += 1;
    }

    /// Whether an older job in the queue wants the same repository. A delegated job goes ahead,
    /// because the older one may be waiting for its parent.
    fn must_let_pass(&self, place: usize) -> bool {
        let job = self.ready[place];
        let is_ahead = |older: usize| self.excludes(self.ready[older], job);
        match job.parent {
            Some(_) => false,
            None if job.is_direct => (0..place).any(is_ahead),
            None => {
                self.ready_direct.iter().copied().take_while(|&older| older < place).any(is_ahead)
            }
        }
    }

    /// Whether `job` cannot start while `other` is under way.
    fn excludes(&self, other: &Contender, job: &Contender) -> bool {
        // One that delegates may be waiting for just this job, or for one that waits for it.
        let is_exempt = job.parent.is_some() && self.delegating.contains(&other.id);
        (other.is_direct || job.is_direct)
            && (other.repo == job.repo
                || other.source.starts_with(&job.source)
                || job.source.starts_with(&other.source))
            && !is_exempt
    }
}

#[cfg(test)]
mod tests;

//! The resource limits and priorities that a process passes on to its children.

use serde::{Deserialize, Serialize};

/// A process's resource limits and priorities. What a system lacks stays at its default.
///
/// Without privileges, most of them can only be made worse. So a process can give a child only
/// those limits that its own [cover](Self::covers).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessLimits {
    /// In the order of the system's list of resources.
    pub(crate) resources: Vec<ResourceLimit>,
    pub(crate) nice: i32,
    pub(crate) oom_score_adj: i32,
    pub(crate) io_priority: i32,
    pub(crate) policy: i32,
    pub(crate) realtime_priority: i32,
    pub(crate) cpus: Vec<usize>,
}

/// One limit of `ulimit`. The largest number stands for none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ResourceLimit {
    pub(crate) soft: u64,
    pub(crate) hard: u64,
}

/// Linux's `SCHED_IDLE`, which a process cannot leave.
const IDLE_POLICY: i32 = 5;

impl ProcessLimits {
    /// Whether a process with these limits needs no privilege to give a child the `wanted` ones.
    pub fn covers(&self, wanted: &Self) -> bool {
        let has_policy =
            (self.policy, self.realtime_priority) == (wanted.policy, wanted.realtime_priority);
        let wants_realtime_io = wanted.io_priority >> 13 == 1;
        self.has_resources_of(wanted)
            && self.nice <= wanted.nice
            && self.oom_score_adj <= wanted.oom_score_adj
            && (has_policy || (self.policy != IDLE_POLICY && wanted.realtime_priority == 0))
            && (self.io_priority == wanted.io_priority || !wants_realtime_io)
    }

    /// Whether these limits are the better ones to work under. Resources count before priorities,
    /// since a lack of them makes work fail.
    pub fn outranks(&self, other: &Self) -> bool {
        self.has_resources_of(other)
            && (!other.has_resources_of(self) || (self.covers(other) && !other.covers(self)))
    }

    fn has_resources_of(&self, other: &Self) -> bool {
        self.resources.iter().zip(&other.resources).all(|(own, other)| own.hard >= other.hard)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits(hard: [u64; 2], nice: i32) -> ProcessLimits {
        let resources = hard.map(|hard| ResourceLimit { soft: 0, hard }).into();
        ProcessLimits { resources, nice, ..ProcessLimits::default() }
    }

    #[test]
    fn only_what_needs_a_privilege_is_not_covered() {
        let plain = limits([9, 9], 0);
        let with = |change: fn(&mut ProcessLimits)| {
            let mut other = plain.clone();
            change(&mut other);
            (plain.covers(&other), other.covers(&plain))
        };
        assert_eq!(with(|it| it.resources[1].hard = 8), (true, false));
        assert_eq!(with(|it| it.nice = 1), (true, false));
        assert_eq!(with(|it| it.oom_score_adj = 1), (true, false));
        assert_eq!(with(|it| it.policy = IDLE_POLICY), (true, false));
        assert_eq!(with(|it| (it.policy, it.realtime_priority) = (1, 1)), (false, true));
        assert_eq!(with(|it| it.io_priority = 1 << 13), (false, true));
        assert_eq!(with(|it| it.io_priority = 3 << 13), (true, true));
        assert_eq!(with(|it| it.resources[1].soft = 9), (true, true));
        assert_eq!(with(|it| it.cpus = vec![1]), (true, true));
    }

    #[test]
    fn of_two_limits_at_most_one_outranks_the_other() {
        let ranks = |one: ProcessLimits, other| (one.outranks(&other), other.outranks(&one));
        assert_eq!(ranks(limits([9, 9], 0), limits([9, 9], 0)), (false, false));
        assert_eq!(ranks(limits([9, 9], 0), limits([9, 9], 19)), (true, false));
        assert_eq!(ranks(limits([9, 9], 19), limits([9, 8], 0)), (true, false));
        assert_eq!(ranks(limits([8, 9], 0), limits([9, 8], 19)), (false, false));
    }
}

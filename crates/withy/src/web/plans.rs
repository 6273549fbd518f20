//! Holds plans while they are reviewed, so that exactly what was shown is launched.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use withy_jobs::{Code, Error, Plan, Result};
use withy_trees::{Expected, Fingerprint};

const MAX_PLANS: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Plans(Mutex<VecDeque<StoredPlan>>);

#[derive(Debug)]
pub(super) struct StoredPlan {
    pub(super) plan: Plan,
    /// For each source, how many uncommitted paths stay out, if that is known.
    pub(super) left_behind: Vec<Option<usize>>,
    /// Distinguishes it from a later plan for the same convoy.
    pub(super) fingerprint: Fingerprint,
}

impl Plans {
    pub(super) fn keep(&self, kept: StoredPlan) {
        let mut plans = self.lock();
        // Retries share the id of their convoy.
        plans.retain(|other| other.plan.convoy() != kept.plan.convoy());
        plans.truncate(MAX_PLANS - 1);
        plans.push_front(kept);
    }

    pub(super) fn with<T>(&self, id: &str, look: impl FnOnce(&StoredPlan) -> T) -> Result<T> {
        self.lock().iter().find(|kept| kept.is(id)).map(look).ok_or_else(unknown)
    }

    /// Only one caller ever gets a plan, so a repeated request launches nothing.
    pub(super) fn take(&self, id: &str, expected: &Expected) -> Result<StoredPlan> {
        let mut plans = self.lock();
        let position = plans.iter().position(|kept| kept.is(id)).ok_or_else(unknown)?;
        expected.require("the plan", [plans[position].fingerprint.as_str()])?;
        plans.remove(position).ok_or_else(unknown)
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<StoredPlan>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl StoredPlan {
    pub(super) fn new(left_behind: Vec<Option<usize>>, plan: Plan) -> Self {
        let fingerprint = Fingerprint::new(plan.convoy().as_str(), &Timestamp::now());
        Self { plan, left_behind, fingerprint }
    }

    fn is(&self, id: &str) -> bool {
        self.plan.convoy().as_str() == id
    }
}

fn unknown() -> Error {
    Error::usage(Code::UnknownPlan, "this plan has been launched already, or is no longer kept")
        .hint("look for it among the jobs, or review the launch again")
}

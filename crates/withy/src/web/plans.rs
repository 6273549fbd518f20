//! Plans that are being reviewed. What is launched is then just what was shown.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use withy_jobs::{Code, Error, Plan, Result};
use withy_trees::{Expected, Fingerprint};

const MOST_KEPT: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Plans(Mutex<VecDeque<Kept>>);

#[derive(Debug)]
pub(super) struct Kept {
    pub(super) plan: Plan,
    /// For each source, how many uncommitted paths stay out, if that is known.
    pub(super) left_behind: Vec<Option<usize>>,
    /// Tells it from a later plan for the same convoy.
    pub(super) fingerprint: Fingerprint,
}

impl Plans {
    pub(super) fn keep(&self, kept: Kept) {
        let mut plans = self.lock();
        // Retries share the id of their convoy.
        plans.retain(|other| other.plan.convoy() != kept.plan.convoy());
        plans.truncate(MOST_KEPT - 1);
        plans.push_front(kept);
    }

    pub(super) fn look<T>(&self, id: &str, look: impl FnOnce(&Kept) -> T) -> Result<T> {
        self.lock().iter().find(|kept| kept.is(id)).map(look).ok_or_else(unknown)
    }

    /// Only one caller ever gets a plan, so a repeated request launches nothing.
    pub(super) fn take(&self, id: &str, expected: &Expected) -> Result<Kept> {
        let mut plans = self.lock();
        let position = plans.iter().position(|kept| kept.is(id)).ok_or_else(unknown)?;
        expected.require("the plan", [plans[position].fingerprint.as_str()])?;
        plans.remove(position).ok_or_else(unknown)
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Kept>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Kept {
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

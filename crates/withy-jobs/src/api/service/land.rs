//! Landing many trees at once.

use withy_trees::Result;

use super::Service;
use crate::model::{LandPlan, LandResult};
use crate::work::land::{self, LandProgress, LandRequest};

impl Service {
    /// Validates a request, and puts its trees in order. This changes nothing.
    pub fn plan_land(&self, request: &LandRequest) -> Result<LandPlan> {
        land::plan_land(&self.cx, request)
    }

    /// What [`Self::land`] would do, if all hooks and checks passed.
    pub fn preview_land(&self, plan: &LandPlan) -> Result<Vec<LandResult>> {
        land::dry_run(&self.cx, plan)
    }

    /// Lands what it can of `plan`, and returns a result for each tree.
    pub fn land(
        &self,
        plan: &LandPlan,
        on_progress: impl FnMut(&LandProgress),
    ) -> Result<Vec<LandResult>> {
        land::land(&self.cx, plan, on_progress)
    }

    /// Leaves `plan` to a background process. Each tree's entry gets its result.
    pub fn start_land(&self, plan: &LandPlan) -> Result<Vec<LandResult>> {
        land::start_land(&self.cx, plan)
    }

    /// Takes the last run of [`Self::land`] back.
    pub fn undo_land(&self) -> Result<Vec<LandResult>> {
        land::undo_last(&self.cx)
    }
}

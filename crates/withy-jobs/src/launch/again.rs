//! Launching again: a retry of one job, or a new convoy with the settings of an earlier one.

use std::collections::HashSet;

use withy_store::{Id, TreeRecord};

use super::{Launch, Plan, Work};
use crate::{Code, Error, Result, Service, Verb, hint};

impl Service {
    /// Returns the launch settings of the convoy or job `name`, without the name and base of that
    /// run.
    pub fn settings_to_reuse(&self, name: &str) -> Result<Launch> {
        let convoy = match self.convoy_id(name)? {
            Some(convoy) => convoy,
            None => self.require_job(&self.resolve(Some(name))?.id)?.convoy,
        };
        let mut launch = self.saved_launch(&convoy)?;
        (launch.placement.name, launch.placement.base) = (None, None);
        Ok(launch)
    }

    /// Returns the jobs to retry for `names`. For a convoy, that is the last attempt of each
    /// repository and agent that has no successful or unfinished one.
    pub fn jobs_to_retry(&self, names: &[String]) -> Result<Vec<TreeRecord>> {
        let (mut chosen, mut jobs) = (Vec::new(), Vec::new());
        for name in names {
            match self.convoy_id(name)? {
                Some(convoy) => chosen.extend(self.failed_attempts(&convoy)?),
                None => jobs.push(name.clone()),
            }
        }
        if !jobs.is_empty() || names.is_empty() {
            chosen.extend(self.resolve_all(&jobs)?);
        }
        let mut seen = HashSet::new();
        chosen.retain(|tree| seen.insert(tree.id.clone()));
        Ok(chosen)
    }

    /// Plans another attempt at the job of `tree`: in its convoy, from its base, in a fresh tree.
    #[tracing::instrument(level = "debug", skip_all, fields(tree = %tree.id))]
    pub fn plan_retry(&self, tree: &TreeRecord) -> Result<Plan> {
        self.require_authority(&tree.id)?;
        let job = self.require_job(&tree.id)?;
        let mut launch = self.saved_launch(&job.convoy)?;
        let (agent, had_many_agents) = (job.spec.order.agent_name(), launch.agents.len() > 1);
        if matches!(launch.work, Work::Task(_)) {
            launch.agents = vec![agent.into()];
        }
        launch.repos = vec![tree.source.join(job.spec.subfolder.as_path()).as_path().into()];
        launch.attempts = 1;
        let keeps_base = tree.has_base() && !launch.direct;
        if keeps_base {
            (launch.placement.base, launch.placement.carry) = (Some(tree.base.to_string()), false);
        }
        let mut plan = self.plan(launch)?;
        for start in plan.sources.iter_mut().flat_map(|source| &mut source.start) {
            start.tree.new.carried |= keeps_base && tree.carried;
        }
        let naming = if had_many_agents { plan.naming.with_suffix(agent)? } else { plan.naming };
        Ok(Plan { convoy: job.convoy, is_retry: true, naming: naming.again(), ..plan })
    }

    fn failed_attempts(&self, convoy: &Id) -> Result<Vec<TreeRecord>> {
        let entries = self.convoy(convoy)?.jobs;
        let attempts = entries.iter().filter_map(|entry| Some((entry, entry.job.as_ref()?)));
        let mut covered: HashSet<_> = attempts
            .clone()
            .filter(|(entry, job)| entry.is_success() || !job.status.has_ended())
            .map(|(entry, job)| (&entry.repo, &job.agent))
            .collect();
        let last: Vec<_> = attempts
            .rev()
            .filter(|(entry, job)| covered.insert((&entry.repo, &job.agent)))
            .collect();
        last.into_iter().rev().map(|(entry, _)| self.trees.record(&entry.id)).collect()
    }

    /// Returns the settings that `convoy` was launched with.
    pub fn saved_launch(&self, convoy: &Id) -> Result<Launch> {
        self.trees.store().launch(convoy)?.ok_or_else(|| {
            let message = format!("the convoy {convoy} has no saved launch settings");
            Error::usage(Code::NoLaunch, message).hint(hint!["start it again with ", Verb::Run])
        })
    }
}

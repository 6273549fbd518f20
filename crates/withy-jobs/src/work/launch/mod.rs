//! Launching a convoy: one task over repositories × agents × attempts.
//!
//! Planning makes every check that could refuse the launch, and freezes the settings and bases. A
//! front end can show the [`Plan`]. Launching then records all of its jobs, or none.

pub(crate) mod direct;
pub(crate) mod plan;
pub(crate) mod retry;
pub(crate) mod spec;

use withy_os::LogFailure;
use withy_store::{Id, JobStatus, NewJob, TreeRecord};
use withy_trees::{Error, Naming, Result};

use super::location;
use super::queue::enqueue;
use crate::context::Context;
use crate::model::{Report, Spec, new_id};
use crate::state::authority::require_room_for_child;
use crate::state::transitions::record_end;
use plan::{Plan, PlannedRepo, StartPoint};

/// A convoy that has been launched.
#[derive(Debug)]
#[non_exhaustive]
pub struct Launched {
    pub convoy: Id,
    /// The trees of its new jobs, including those that have already failed.
    pub trees: Vec<TreeRecord>,
}

impl Launched {
    pub fn jobs(&self) -> Vec<Id> {
        self.trees.iter().map(|tree| tree.id.clone()).collect()
    }
}

/// Records the jobs of `plan` and queues them.
#[tracing::instrument(level = "debug", skip_all, fields(convoy = %plan.convoy, jobs = plan.job_count()))]
pub(crate) fn launch(cx: &Context, plan: &Plan) -> Result<Launched> {
    plan.require_accepted_loss(&[])?;
    plan.require_consent()?;
    let store = cx.store();
    let trees = store.transaction(|| {
        if !plan.is_retry {
            store.add_convoy(&plan.convoy, &plan.launch, plan.launch.limit)?;
        }
        let mut trees = Vec::new();
        // All repositories have their first attempt before any has its second.
        for attempt in 1..=plan.launch.attempts {
            for source in &plan.sources {
                for spec in &plan.specs {
                    let naming = plan.naming(spec, attempt)?;
                    trees.push(record_job(cx, plan, source, spec.clone(), &naming)?);
                }
            }
        }
        for source in &plan.sources {
            let Ok(StartPoint { included: Some(included), .. }) = &source.start else { continue };
            let own = trees.iter().filter(|tree| tree.has_base() && tree.source == source.root);
            included.keep_for(cx.home(), own.map(|tree| &tree.id))?;
        }
        Ok::<_, Error>(trees)
    })?;
    // The reflog of the source's HEAD keeps the default base, but any other base may lose its
    // last ref.
    let mut starts = plan.sources.iter().flat_map(|source| &source.start);
    let is_named = starts.any(|start| start.tree.is_base_named);
    for tree in trees.iter().filter(|tree| tree.carried || (is_named && tree.has_base())) {
        // Creating the tree pins it again, and fails only that job if it cannot.
        cx.trees.pin_reserved(tree).or_warn("cannot pin the base of a new job");
    }
    withy_trees::crash::point("launch.recorded");
    let launched = Launched { convoy: plan.convoy.clone(), trees };
    enqueue(cx, &launched.jobs())?;
    Ok(launched)
}

/// Records one job as queued. If its repository is unusable and there are others, records it as
/// failed.
fn record_job(
    cx: &Context,
    plan: &Plan,
    source: &PlannedRepo,
    mut spec: Spec,
    naming: &Naming,
) -> Result<TreeRecord> {
    // Counted inside the transaction, so that no other child can be added meanwhile.
    plan.parent.iter().try_for_each(|parent| require_room_for_child(cx, parent))?;
    let id = new_id()?;
    let reserved = source.start.as_ref().map_err(Error::clone).and_then(|start| {
        start.complete(&mut spec);
        spec.location = location::for_new_job(&start.location)?;
        cx.trees.reserve_for_job(&id, &start.tree.new, &start.site, naming)
    });
    let (tree, failure) = match reserved {
        Ok(tree) => (tree, None),
        Err(error) if plan.sources.len() == 1 => return Err(error),
        Err(error) => (cx.trees.reserve_placeholder(&id, &source.root, naming)?, Some(error)),
    };
    cx.store().add_job(&NewJob {
        id: &id,
        convoy: &plan.convoy,
        parent: plan.parent.as_ref().map(|parent| &parent.id),
        agent: spec.order.agent_name(),
        is_direct: spec.is_direct,
        spec: &spec,
    })?;
    if spec.is_direct {
        plan.accepted.write(cx.home(), &id)?;
    }
    location::record(cx.store(), &id, &spec.location)?;
    tracing::debug!(job = %id, is_failed = failure.is_some(), "recorded a job");
    if let Some(error) = failure {
        let mut report = Report::default();
        report.fail(error.message, error.hint);
        record_end(cx, &id, JobStatus::Failed, &report, true)?;
    }
    Ok(tree)
}

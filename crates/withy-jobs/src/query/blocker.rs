//! What keeps the work in a tree from going on.

use std::collections::{HashMap, HashSet};

use schemars::JsonSchema;
use serde::Serialize;
use withy_store::{Approval, Id, JobStatus};
use withy_trees::{Conflict, Result};

use crate::context::Context;
use crate::schedule::queue::{WaitReason, jobs_ahead, with_wait_reasons};
use crate::state::check::is_being_checked;
use crate::state::land::is_in_land;

/// Something that a tree or its job waits for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Blocker {
    /// The approval of an action.
    Approval { request: Id, action: String },
    /// The answer to a request's questions, of which this is the first.
    Answer { request: Id, question: String },
    /// Its start, while it is queued.
    Queue {
        #[serde(flatten)]
        reason: WaitReason,
        /// The jobs that have the slots or the repository that it needs, by name or id.
        behind: Vec<String>,
    },
    /// A connection to its host.
    Host,
    /// The resolution of the conflicts that a sync has left.
    Merge { conflicts: Vec<Conflict> },
    /// The end of a running check.
    Check,
    /// The end of a run of `land`.
    Land,
}

/// The blockers of those `trees` that have any, with requests first. This reads no working files.
pub(crate) fn blockers(cx: &Context, trees: &[Id]) -> Result<HashMap<Id, Vec<Blocker>>> {
    let store = cx.store();
    let wanted: HashSet<_> = trees.iter().collect();
    let among = |ids: Vec<Id>| Vec::from_iter(ids.into_iter().filter(|id| wanted.contains(id)));
    let mut found = HashMap::<_, Vec<_>>::new();
    let mut add = |id, blocker| found.entry(id).or_default().push(blocker);

    for request in store.approvals(false)?.into_iter().filter(|it| wanted.contains(&it.job)) {
        add(request.job.clone(), request.into());
    }
    for (id, blocker) in waiting_jobs(cx, &among(store.unfinished_jobs()?))? {
        add(id, blocker);
    }
    for id in among(store.trees_with_merge()?) {
        if let Some(conflicts) = cx.trees.open_conflicts(&id)?
            && !cx.trees.record(&id)?.state.is_gone()
        {
            add(id, Blocker::Merge { conflicts });
        }
    }
    for id in among(store.unfinished_checks()?) {
        if is_being_checked(cx, &id)? {
            add(id, Blocker::Check);
        }
    }
    for id in among(store.trees_in_land()?) {
        if is_in_land(cx, &id)? {
            add(id, Blocker::Land);
        }
    }
    Ok(found)
}

/// Those `jobs` that wait in the queue, or for their host.
fn waiting_jobs(cx: &Context, jobs: &[Id]) -> Result<Vec<(Id, Blocker)>> {
    if jobs.is_empty() {
        return Ok(Vec::new());
    }
    let jobs = with_wait_reasons(cx, jobs)?;
    let needs_slot = |reason| matches!(reason, Some(WaitReason::Turn | WaitReason::Quarantine));
    let in_line = jobs.iter().filter(|(_, reason)| needs_slot(*reason)).map(|(job, _)| &job.id);
    let mut ahead = jobs_ahead(cx, &in_line.collect())?;
    let blocked = jobs.into_iter().filter_map(|(job, reason)| {
        let behind = ahead.remove(&job.id).unwrap_or_default();
        match reason {
            Some(reason) => Some((job.id, Blocker::Queue { reason, behind })),
            None => (job.status == JobStatus::Unknown).then_some((job.id, Blocker::Host)),
        }
    });
    Ok(blocked.collect())
}

impl From<Approval> for Blocker {
    fn from(Approval { id: request, action, questions, .. }: Approval) -> Self {
        match questions.into_iter().next() {
            Some(question) => Self::Answer { request, question: question.text },
            None => Self::Approval { request, action },
        }
    }
}

//! All jobs, grouped by what the user has to do about them.

use std::collections::{BTreeMap, HashMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_store::{Id, JobStatus, Outline, Store, TreeState};
use withy_trees::Result;

use super::convoy::Tally;
use crate::context::Context;
use crate::model::CheckState;
use crate::schedule::keeper;

/// A section of the board. The most urgent sorts first.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Shelf")]
pub enum BoardSection {
    /// The job waits for the user, or has failed and still has its tree.
    Attention,
    #[serde(rename = "under_way")]
    InProgress,
    ///  The job has work that is not applied.
    Review,
    Done,
}

/// The ids of the jobs that match a search.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Board {
    pub sections: BTreeMap<BoardSection, Vec<Id>>,
    /// The convoys that have several jobs and are not done, newest first.
    pub convoys: Vec<(Id, Tally)>,
}

/// Counts of the work in progress.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Workload {
    pub queued: usize,
    pub preparing: usize,
    /// Includes those that wait for an approval.
    pub running: usize,
    pub checks: usize,
    pub approvals: usize,
}

impl BoardSection {
    pub const ALL: [Self; 4] = [Self::Attention, Self::InProgress, Self::Review, Self::Done];

    fn of(outline: &Outline, status: JobStatus, has_keeper: bool) -> Self {
        let check = |state: CheckState| outline.check.as_deref() == Some(state.as_str());
        match status {
            _ if outline.tree.is_gone() => Self::Done,
            _ if outline.tree == TreeState::Quarantined => Self::Attention,
            JobStatus::Waiting | JobStatus::Unknown => Self::Attention,
            JobStatus::Queued if !(has_keeper && outline.has_environment) => Self::Attention,
            _ if !status.has_ended() || check(CheckState::Running) => Self::InProgress,
            _ if outline.is_applied => Self::Done,
            JobStatus::Failed | JobStatus::Lost => Self::Attention,
            _ if check(CheckState::Failed) => Self::Attention,
            _ if outline.is_unchanged || outline.tree != TreeState::Ready => Self::Done,
            _ => Self::Review,
        }
    }
}

/// Sorts the jobs that match every word of `search` into sections. Each lists those that wait
/// for an answer, then those that run, then the newest.
pub(crate) fn board(cx: &Context, search: &str) -> Result<Board> {
    let outlines = cx.store().outlines(search)?;
    let has_keeper = keeper::has_keeper(cx.home())?;
    if outlines.is_empty()
        && let Some(lost) = cx.trees.lost_records()?
    {
        return Err(lost);
    }
    let mut jobs: Vec<_> = outlines.iter().filter_map(|it| Some((it, it.job.as_ref()?))).collect();
    let mut board = Board::default();
    let mut convoys = HashMap::<_, (usize, Vec<_>, bool)>::new();
    for (age, (outline, (status, convoy))) in jobs.iter().enumerate() {
        let (_, statuses, is_open) = convoys.entry(convoy).or_insert((age, Vec::new(), false));
        statuses.push(*status);
        *is_open |= BoardSection::of(outline, *status, has_keeper) != BoardSection::Done;
    }
    let mut convoys: Vec<_> = convoys.into_iter().collect();
    convoys.retain(|(_, (_, statuses, is_open))| *is_open && statuses.len() > 1);
    convoys.sort_by_key(|(_, (age, ..))| *age);
    for (convoy, (_, statuses, _)) in convoys {
        board.convoys.push((convoy.clone(), statuses.into_iter().collect()));
    }

    jobs.sort_by_key(|(_, (status, _))| match status {
        JobStatus::Waiting => 0,
        JobStatus::Running | JobStatus::Preparing => 1,
        _ => 2,
    });
    for (outline, (status, _)) in jobs {
        let section = BoardSection::of(outline, *status, has_keeper);
        board.sections.entry(section).or_default().push(outline.id.clone());
    }
    Ok(board)
}

pub(crate) fn workload(store: &Store) -> Result<Workload> {
    let stages = store.job_summaries(&store.unfinished_jobs()?)?;
    let count = |statuses: &[JobStatus]| {
        stages.iter().filter(|stage| statuses.contains(&stage.status)).count()
    };
    Ok(Workload {
        queued: count(&[JobStatus::Queued]),
        preparing: count(&[JobStatus::Preparing]),
        running: count(&[JobStatus::Running, JobStatus::Waiting]),
        checks: store.unfinished_checks()?.len(),
        approvals: store.approvals(false)?.len(),
    })
}

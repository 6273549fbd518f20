//! Summaries of convoys.

use schemars::JsonSchema;
use serde::Serialize;
use withy_store::{Id, JobStatus, Store};
use withy_trees::Result;

use super::entry::{Entry, entries};
use crate::context::Context;
use crate::state::usage::Totals;

/// A convoy, as front ends show it.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ConvoyEntry {
    pub id: Id,
    /// The task, or the command as one would type it.
    pub task: String,
    pub tally: Tally,
    #[serde(flatten)]
    pub totals: Totals,
    pub jobs: Vec<Entry>,
}

/// How many jobs have each status.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Tally(std::collections::BTreeMap<JobStatus, usize>);

impl Tally {
    pub fn counts(&self) -> impl Iterator<Item = (JobStatus, usize)> {
        self.0.iter().map(|(&status, &count)| (status, count))
    }

    pub fn ended(&self) -> usize {
        self.counts().filter(|(status, _)| status.has_ended()).map(|(_, count)| count).sum()
    }
}

impl FromIterator<JobStatus> for Tally {
    fn from_iter<I: IntoIterator<Item = JobStatus>>(statuses: I) -> Self {
        let mut tally = Self::default();
        statuses.into_iter().for_each(|status| *tally.0.entry(status).or_default() += 1);
        tally
    }
}

impl ConvoyEntry {
    /// Summarises the `jobs` of the convoy `id`.
    pub fn new(id: Id, jobs: Vec<Entry>) -> Self {
        let each = || jobs.iter().filter_map(|entry| entry.job.as_ref());
        Self {
            id,
            task: each().next().map(|job| job.task.clone()).unwrap_or_default(),
            tally: each().map(|job| job.status).collect(),
            totals: Totals::of(each().flat_map(|job| &job.turns)),
            jobs,
        }
    }
}

/// Parses `name` as the id of an existing convoy.
pub(crate) fn convoy_id(store: &Store, name: &str) -> Result<Option<Id>> {
    let Ok(id) = name.parse() else { return Ok(None) };
    Ok(store.first_of_convoy(&id)?.map(|_| id))
}

/// The task of a convoy, or its command as one would type it.
pub(crate) fn task_of(cx: &Context, convoy: &Id) -> Result<String> {
    let first = cx.store().first_of_convoy(convoy)?.map(|id| cx.job(&id));
    Ok(first.transpose()?.flatten().map(|job| job.spec.order.text()).unwrap_or_default())
}

/// The convoy `id`, with all its jobs checked against the disk.
pub(crate) fn convoy_entry(cx: &Context, id: &Id) -> Result<ConvoyEntry> {
    let trees = cx.store().trees_of_convoy(id.as_str())?;
    Ok(ConvoyEntry::new(id.clone(), entries(cx, trees)?))
}

//! Summaries of convoys.

use schemars::JsonSchema;
use serde::Serialize;
use withy_store::{Id, JobStatus};

use crate::{Entry, Result, Service, Totals};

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

impl Service {
    /// Parses `name` as the id of an existing convoy.
    pub fn convoy_id(&self, name: &str) -> Result<Option<Id>> {
        let Ok(id) = name.parse() else { return Ok(None) };
        Ok(self.trees.store().first_of_convoy(&id)?.map(|_| id))
    }

    /// The task of a convoy, or its command as one would type it.
    pub fn task_of(&self, convoy: &Id) -> Result<String> {
        let first = self.trees.store().first_of_convoy(convoy)?.map(|id| self.job(&id));
        Ok(first.transpose()?.flatten().map(|job| job.spec.order.text()).unwrap_or_default())
    }

    /// The convoy `id`, with all its jobs checked against the disk.
    pub fn convoy(&self, id: &Id) -> Result<ConvoyEntry> {
        let trees = self.trees.store().trees_of_convoy(id.as_str())?;
        Ok(ConvoyEntry::new(id.clone(), self.entries(trees)?))
    }
}

//! A tree and its job, as front ends show them.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use withy_agents::Access;
use withy_git::Oid;
use withy_store::{Id, JobStatus, Name, TreeRecord, TreeState};
use withy_trees::Changes;

use crate::job::Job;
use crate::{Report, Result, Service};

/// The entry of the JSON output.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Entry {
    pub id: Id,
    pub name: Name,
    #[serde(serialize_with = "lossy")]
    pub repo: PathBuf,
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    pub branch: Option<String>,
    pub base: Oid,
    pub tree: TreeState,
    pub changes: Changes,
    pub created_at: Timestamp,
    pub used_at: Timestamp,
    pub job: Option<JobEntry>,
}

/// The job of an [`Entry`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct JobEntry {
    pub status: JobStatus,
    pub agent: &'static str,
    pub convoy: Id,
    /// The task, or the command as one would type it.
    pub task: String,
    pub access: Access,
    pub session: Option<String>,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    #[serde(flatten)]
    pub report: Report,
}

impl Service {
    /// The entry of one tree, checked against the disk.
    pub fn entry(&self, id: &Id) -> Result<Entry> {
        let mut entries = self.entries(vec![self.trees.record(id)?])?;
        Ok(entries.remove(0))
    }

    /// The entries of all live trees; with `all`, of removed and closed ones too.
    pub fn list(&self, all: bool) -> Result<Vec<Entry>> {
        let store = self.trees.store();
        self.entries(if all { store.trees()? } else { store.live_trees()? })
    }

    pub(crate) fn entries(&self, trees: Vec<TreeRecord>) -> Result<Vec<Entry>> {
        let changes = self.trees.changes(&trees);
        let entry = |(tree, changes)| {
            let mut tree = self.review_quarantine(tree)?;
            tree.state = self.trees.observe(&tree);
            let job = self.job(&tree.id)?;
            Ok(Entry::new(tree, changes, job))
        };
        trees.into_iter().zip(changes).map(entry).collect()
    }
}

impl Entry {
    pub(crate) fn new(tree: TreeRecord, changes: Changes, job: Option<Job>) -> Self {
        Self {
            id: tree.id,
            name: tree.name,
            repo: tree.source,
            path: tree.path,
            branch: tree.branch,
            base: tree.base,
            tree: tree.state,
            changes,
            created_at: tree.created_at,
            used_at: tree.used_at,
            job: job.map(|job| JobEntry {
                status: job.status,
                agent: job.spec.order.agent_name(),
                convoy: job.convoy,
                task: job.spec.order.text(),
                access: job.spec.access,
                session: job.session,
                started_at: job.started_at,
                ended_at: job.ended_at,
                report: job.report.unwrap_or_default(),
            }),
        }
    }
}

fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

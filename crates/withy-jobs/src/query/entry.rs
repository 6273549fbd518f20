//! A tree and its job, as front ends show them.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Serialize, Serializer};
use withy_agents::{Access, Reviewer};
use withy_git::Oid;
use withy_os::Mark;
use withy_store::{Event, Id, JobStatus, Name, Store, TreeRecord, TreeState};
use withy_trees::{Changes, KeptWork, Result, Trees};

use super::blocker::{Blocker, blockers};
use crate::context::Context;
use crate::model::{Check, CheckState, Diffstat, Job, JobKind, LandResult, RemoteEntry, Report};
use crate::schedule::queue::{self, QueueState, WaitReason};
use crate::state::check::{current_check, recorded_check};
use crate::state::land::current_land;
use crate::state::survivors::lift_quarantine_if_clear;
use crate::state::usage::{self, Totals, Turn};

/// A tree and its job, as in the JSON output.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Entry {
    pub id: Id,
    pub name: Name,
    #[serde(serialize_with = "lossy")]
    pub repo: PathBuf,
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    pub branch: Option<String>,
    /// None if its repository had no commit.
    pub base: Option<Oid>,
    /// The branch that its work is meant for. None if it was started on a detached HEAD.
    pub target: Option<String>,
    pub tree: TreeState,
    pub changes: Changes,
    /// Whether its target has all of its work; for a direct job, its checkout.
    pub landed: bool,
    /// The commit that brought that work to the target.
    pub landed_as: Option<Oid>,
    /// What a removed or closed tree had changed by then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diffstat: Option<Diffstat>,
    /// The stash entries, tags and other branches that only this tree has. They count as changes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<KeptWork>,
    /// Its last check, if it has had one.
    pub check: Option<Check>,
    /// How it has fared in the last `land` that named it, unless its job has worked since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub land: Option<LandResult>,
    /// What it waits for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub blocked_on: Vec<Blocker>,
    /// The first of its ten ports, while it is live.
    pub port: Option<u16>,
    pub held: bool,
    /// When the snapshot of a removed or closed tree expires.
    #[schemars(with = "Option<String>")]
    pub restorable_until: Option<Timestamp>,
    /// Measured only on request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_bytes: Option<u64>,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    #[schemars(with = "String")]
    pub used_at: Timestamp,
    pub job: Option<JobEntry>,
}

/// The job of an [`Entry`].
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct JobEntry {
    pub status: JobStatus,
    /// What it waits for, while it is queued.
    pub queued_for: Option<WaitReason>,
    pub agent: String,
    /// The machine that it runs on, if not this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote: Option<RemoteEntry>,
    pub convoy: Id,
    /// The task, or the command as one would type it.
    pub task: String,
    /// What the agent has written to describe its work so far.
    pub commit_message: Option<String>,
    /// The job that started it.
    pub parent: Option<Id>,
    pub access: Access,
    pub reviewer: Reviewer,
    /// The command of the check that it was launched with.
    pub check: Option<String>,
    pub session: Option<String>,
    /// The command that opens the conversation in the agent's own interface, from the tree.
    pub open_command: Option<Vec<String>>,
    #[schemars(with = "Option<String>")]
    pub started_at: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub ended_at: Option<Timestamp>,
    #[serde(flatten)]
    pub totals: Totals,
    /// Oldest first.
    pub turns: Vec<Turn>,
    #[serde(flatten)]
    pub report: Report,
}

/// What is stored about a tree, without any check against the disk.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Recorded {
    #[serde(flatten)]
    pub entry: Entry,
    /// Always true, so that nobody takes this for a checked entry.
    pub unchecked: bool,
    pub runner_alive: bool,
    pub events: Vec<Event>,
}

/// What is stored about a tree. This changes nothing, and does not read the tree.
pub(crate) fn recorded(cx: &Context, tree: TreeRecord) -> Result<Recorded> {
    let job = cx.job(&tree.id)?;
    let runner_alive =
        job.as_ref().and_then(|job| job.mark.as_ref()).is_some_and(Mark::owner_is_alive);
    let events = cx.store().events(&tree.id)?;
    let check = recorded_check(cx.store(), &tree.id)?;
    Ok(Recorded {
        entry: Entry { check, ..bare_entry(cx.store(), tree, Changes::Unknown, job, None)? },
        unchecked: true,
        runner_alive,
        events,
    })
}

/// The entry of one tree, checked against the disk.
pub(crate) fn entry(cx: &Context, id: &Id) -> Result<Entry> {
    let mut entries = entries(cx, vec![cx.trees.record(id)?])?;
    Ok(entries.remove(0))
}

/// Like [`entry`], with the diffstat of a removed tree.
pub(crate) fn measured_entry(cx: &Context, id: &Id) -> Result<Entry> {
    Ok(measured_entries(cx, &[cx.trees.record(id)?])?.remove(0))
}

/// The first look at a removed tree reads its snapshot, which the removal itself does not wait for.
fn measured_entries(cx: &Context, trees: &[TreeRecord]) -> Result<Vec<Entry>> {
    let mut entries = entries(cx, trees.to_vec())?;
    for (entry, files) in entries.iter_mut().zip(cx.trees.stats_of_removed(trees)) {
        entry.diffstat = files.map(|files| Diffstat::new(files).shortened());
    }
    Ok(entries)
}

/// The entries of all live trees; with `all`, of removed and closed ones too.
pub(crate) fn list(cx: &Context, all: bool, with_disk_use: bool) -> Result<Vec<Entry>> {
    let store = cx.store();
    let trees = if all { store.trees()? } else { store.live_trees()? };
    if trees.is_empty()
        && let Some(lost) = cx.trees.lost_records()?
    {
        return Err(lost);
    }
    let mut entries = measured_entries(cx, &trees)?;
    if with_disk_use {
        for (entry, tree) in entries.iter_mut().zip(&trees) {
            entry.disk_bytes = cx.trees.disk_use(tree);
        }
    }
    Ok(entries)
}

/// The current entries of `trees`.
pub(crate) fn entries_of(cx: &Context, trees: &[TreeRecord]) -> Result<Vec<Entry>> {
    entries(cx, trees.iter().map(|tree| cx.trees.record(&tree.id)).collect::<Result<_>>()?)
}

/// The stored entries of those `ids` that still exist, without reading any tree. Their changes
/// are those that their jobs ended with.
pub(crate) fn entries_as_recorded(cx: &Context, ids: &[Id]) -> Result<Vec<Entry>> {
    let queue_state = queue::queue_state(cx)?;
    let mut entries = Vec::new();
    for id in ids {
        let Some(tree) = cx.store().tree(id)? else { continue };
        let job = cx.job(id)?;
        let restorable_until = restorable_until(&cx.trees, &tree);
        let stat = job.as_ref().and_then(|job| job.report.as_ref()?.diffstat.as_ref());
        let changes = match stat.map(|it| it.files_changed) {
            _ if tree.state.is_gone() => Changes::Unknown,
            Some(0) => Changes::Unchanged,
            Some(_) => Changes::Changed,
            None => Changes::Unknown,
        };
        let entry = bare_entry(cx.store(), tree, changes, job, Some(&queue_state))?;
        entries.push(Entry { restorable_until, check: recorded_check(cx.store(), id)?, ..entry });
    }
    Ok(entries)
}

/// An entry without its check and its expiry.
fn bare_entry(
    store: &Store,
    tree: TreeRecord,
    changes: Changes,
    job: Option<Job>,
    queue_state: Option<&QueueState>,
) -> Result<Entry> {
    let turns = job.as_ref().map(|job| usage::turns(store, &job.id)).transpose()?;
    let landed_as = store.landed_as(&tree.id)?;
    let entry = Entry::new(tree, changes, job, turns.unwrap_or_default(), queue_state);
    Ok(entry.with_landing(landed_as))
}

fn restorable_until(trees: &Trees, tree: &TreeRecord) -> Option<Timestamp> {
    tree.removal.as_ref()?;
    Some(trees.expiry(&trees.removal_snapshot(tree).ok()?))
}

#[tracing::instrument(level = "debug", skip_all, fields(trees = trees.len()))]
pub(super) fn entries(cx: &Context, mut trees: Vec<TreeRecord>) -> Result<Vec<Entry>> {
    let changes = cx.trees.changes(&trees);
    let landed_as = cx.trees.landed_as(&mut trees, &changes)?;
    let queue_state = queue::queue_state(cx)?;
    let mut blockers = blockers(cx, &Vec::from_iter(trees.iter().map(|tree| tree.id.clone())))?;
    let entry = |((tree, changes), landed_as): (_, Option<Oid>)| {
        let mut tree = lift_quarantine_if_clear(cx, tree)?;
        let blocked_on = blockers.remove(&tree.id).unwrap_or_default();
        tree.state = cx.trees.observed_state(&tree);
        let job = cx.job(&tree.id)?;
        let restorable_until = restorable_until(&cx.trees, &tree);
        let check = current_check(cx, &tree)?;
        let land = current_land(cx, &tree.id, job.as_ref(), landed_as.is_some())?;
        let kept = cx.trees.kept_work(&tree);
        let changes = if kept.is_empty() { changes } else { Changes::Changed };
        let entry = bare_entry(cx.store(), tree, changes, job, Some(&queue_state))?;
        Ok(Entry {
            kept,
            restorable_until,
            check,
            land,
            blocked_on,
            ..entry.with_landing(landed_as)
        })
    };
    trees.into_iter().zip(changes).zip(landed_as).map(entry).collect()
}

impl Entry {
    /// Its `changes`; for a removed or closed tree, those that it had by then.
    pub fn changes_of_work(&self) -> Changes {
        match &self.diffstat {
            Some(stat) if stat.files_changed == 0 => Changes::Unchanged,
            Some(_) => Changes::Changed,
            None => self.changes,
        }
    }

    /// Whether its job succeeded, its check has not failed, and a check that the job was launched
    /// with has passed.
    pub fn is_success(&self) -> bool {
        let found = self.check.as_ref().map(|check| match check.was {
            Some(was) if check.state == CheckState::Unknown && self.tree.is_gone() => was,
            _ => check.state,
        });
        self.job.as_ref().is_some_and(|job| {
            job.status == JobStatus::Succeeded
                && found != Some(CheckState::Failed)
                && (job.check.is_none() || found == Some(CheckState::Passed))
        })
    }

    fn with_landing(self, landed_as: Option<Oid>) -> Self {
        let is_in_source = self.tree == TreeState::Direct && self.changes == Changes::Changed;
        Self { landed: is_in_source || landed_as.is_some(), landed_as, ..self }
    }

    fn new(
        tree: TreeRecord,
        changes: Changes,
        job: Option<Job>,
        turns: Vec<Turn>,
        queue_state: Option<&QueueState>,
    ) -> Self {
        let is_on_host = job
            .as_ref()
            .is_some_and(|job| !job.spec.location.works_in_local_tree() && !job.status.has_ended());
        Self {
            tree: tree.shown_state(),
            base: tree.has_base().then_some(tree.base),
            id: tree.id,
            name: tree.name,
            repo: tree.source,
            path: tree.path,
            branch: tree.branch,
            target: tree.target,
            landed: false,
            landed_as: None,
            changes: if is_on_host { Changes::Unknown } else { changes },
            diffstat: None,
            kept: Vec::new(),
            check: None,
            land: None,
            blocked_on: Vec::new(),
            port: if tree.state.is_gone() { None } else { tree.port },
            held: tree.held,
            restorable_until: None,
            disk_bytes: None,
            created_at: tree.created_at,
            used_at: tree.used_at,
            job: job.map(|job| JobEntry {
                status: job.host_status.unwrap_or(job.status),
                queued_for: queue_state.and_then(|queue_state| {
                    queue_state.wait_reason_of(
                        &job.id,
                        job.host_status.unwrap_or(job.status),
                        job.has_environment,
                        job.spec.location.has_local_runner(),
                    )
                }),
                agent: job.spec.order.agent_name().into(),
                open_command: open_command(&job),
                remote: RemoteEntry::of(&job),
                host: job.spec.location.host().map(String::from),
                parent: job.parent,
                reviewer: job.spec.reviewer,
                check: job.spec.check.map(|plan| plan.command),
                convoy: job.convoy,
                task: job.spec.order.text(),
                commit_message: job.commit_message,
                access: job.spec.access,
                session: job.session,
                started_at: job.started_at,
                ended_at: job.ended_at,
                totals: Totals::of(turns.iter()),
                turns,
                report: job.report.unwrap_or_default(),
            }),
        }
    }
}

fn open_command(job: &Job) -> Option<Vec<String>> {
    if !job.spec.location.works_in_local_tree() {
        return None;
    }
    let JobKind::Task { profile, .. } = &job.spec.order else { return None };
    Some(
        [vec![profile.program.clone()], profile.agent.open_arguments(job.session.as_ref()?)?]
            .concat(),
    )
}

pub(crate) fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

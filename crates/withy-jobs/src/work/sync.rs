//! Bringing a tree up to date with its target, and handing the conflicts to its agent.

use std::fmt::Write;

use schemars::JsonSchema;
use serde::Serialize;
use withy_agents::Access;
use withy_git::Oid;
use withy_store::{Id, TreeRecord};
use withy_trees::{Code, Conflict, Error, Flag, OnConflict, Result, Verb, hint};

use super::send::{NewMessage, send};
use super::wait::wait;
use crate::context::Context;
use crate::model::{Diffstat, JobKind, validate_text};
use crate::state::authority::require_user;
use crate::state::lease::lease_without_survivors;

/// The agent can ask git for the others.
const MAX_CONFLICTS_LISTED: usize = 200;

/// How to sync a tree.
#[derive(Debug, Clone, Default)]
pub struct SyncRequest {
    /// The revision to merge, if not the tree's target. A branch becomes its target.
    pub onto: Option<String>,
    /// Leave conflicts in the files for the user, instead of handing them to an agent or refusing.
    pub by_hand: bool,
    /// Extra instructions for the agent, if there are conflicts.
    pub advice: Option<String>,
}

/// The result of a sync.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SyncReport {
    pub outcome: SyncOutcome,
    /// The name of the branch or commit that it was synced with.
    pub onto: String,
    /// The tree's new base.
    pub base: Oid,
    /// The snapshot of the tree as it was before.
    pub snapshot: Option<Id>,
    /// How the merge has changed the tree's files.
    pub diffstat: Diffstat,
    pub conflicts: Vec<Conflict>,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SyncOutcome {
    UpToDate,
    Merged,
    /// The job's agent has been given the conflicts.
    HandedOver,
    /// The agent has resolved them.
    Resolved,
    /// The merge is open, and nobody is working on it.
    Conflicted,
    /// The agent has aborted the merge, and the tree has its former base.
    Aborted,
}

/// Merges the tip of a tree's target into it, and makes that its base. Conflicts start a
/// turn of the job's agent, as do those that an earlier sync has left.
pub(crate) fn sync(cx: &Context, tree: &TreeRecord, new: &SyncRequest) -> Result<SyncReport> {
    new.advice.iter().try_for_each(|advice| validate_text(advice, "message"))?;
    if new.onto.is_some() {
        require_user(cx, "choose what a tree is synced with")?;
    }
    cx.trees.require_syncable(tree)?;
    let has_agent = has_agent(cx, tree)?;
    let on_conflict = if has_agent || new.by_hand { OnConflict::Mark } else { OnConflict::Refuse };
    let handle = tree.handle();
    let lease = lease_without_survivors(cx, tree)?;
    let synced = match &new.onto {
        Some(onto) => cx.trees.sync_onto(&lease, onto, on_conflict),
        None => cx.trees.sync(&lease, on_conflict),
    };
    let by_hand = Verb::Sync.on(handle).with(Flag::ByHand);
    let by_hand = new.onto.iter().fold(by_hand, |sync, onto| sync.with(Flag::Onto).value(onto));
    let synced = synced.map_err(|error| match error {
        Error { code: Code::Conflict, hint: None, .. } => error.hint(hint![
            "it has no agent that could edit them; ",
            by_hand,
            " leaves them to you"
        ]),
        error => error,
    })?;

    let tree = &cx.trees.record(&tree.id)?;
    let outcome = match (&synced.conflicts, &synced.snapshot) {
        (None, None) => SyncOutcome::UpToDate,
        (None, Some(_)) => SyncOutcome::Merged,
        (Some(conflicts), _) if has_agent && !new.by_hand => {
            cx.trees.hand_over_merge(&lease)?;
            drop(lease);
            let message =
                NewMessage { text: conflict_prompt(conflicts, new), ..NewMessage::default() };
            send(cx, tree, message, |_| ()).map_err(|error| {
                Error::failed(error.code, error.message)
                    .during(format_args!("the conflicts of {} did not reach its agent", tree.name))
                    .hint(hint!["its merge stays open; run ", Verb::Sync.on(handle), " again"])
            })?;
            SyncOutcome::HandedOver
        }
        (Some(_), _) => SyncOutcome::Conflicted,
    };
    Ok(SyncReport {
        outcome,
        onto: synced.onto,
        base: tree.base.clone(),
        snapshot: synced.snapshot,
        diffstat: Diffstat::new(synced.files).shortened(),
        conflicts: synced.conflicts.unwrap_or_default(),
        notes: synced.notes,
    })
}

/// Returns whether `tree` has a job whose agent can edit it.
pub(super) fn has_agent(cx: &Context, tree: &TreeRecord) -> Result<bool> {
    Ok(cx.job(&tree.id)?.is_some_and(|job| {
        matches!(job.spec.order, JobKind::Task { .. })
            && job.spec.access != Access::Read
            && job.spec.location.works_in_local_tree()
    }))
}

/// Waits for the agent that was handed the conflicts of `report`, and updates its outcome.
pub(crate) fn await_sync(cx: &Context, tree: &TreeRecord, report: &mut SyncReport) -> Result<()> {
    if report.outcome != SyncOutcome::HandedOver {
        return Ok(());
    }
    for job in wait(cx, std::slice::from_ref(tree), None)?.into_iter().filter_map(|entry| entry.job)
    {
        report
            .notes
            .extend(job.report.error.map(|error| format!("its turn failed: {}", error.message)));
        report.notes.extend(job.report.notes);
    }
    report.notes.extend(cx.trees.refresh_merges()?.into_iter().map(|error| error.message));
    report.outcome = match cx.trees.open_conflicts(&tree.id)? {
        Some(_) => SyncOutcome::Conflicted,
        None if cx.trees.record(&tree.id)?.base == report.base => SyncOutcome::Resolved,
        None => SyncOutcome::Aborted,
    };
    Ok(())
}

/// The prompt that asks the agent to resolve `conflicts`.
fn conflict_prompt(conflicts: &[Conflict], new: &SyncRequest) -> String {
    let mut text = String::from(
        "The repository has moved on since you began. Its new commits (the source) are being \
         merged into your work (the tree), and these files have conflicts:\n\n",
    );
    for conflict in conflicts.iter().take(MAX_CONFLICTS_LISTED) {
        let _ = writeln!(text, "- {conflict}");
    }
    if conflicts.len() > MAX_CONFLICTS_LISTED {
        text.push_str("- and more, which `git status` lists\n");
    }
    text.push_str(
        "\nEdit the files so that they do what both sides intended, and remove every conflict \
         marker. Your side starts at `<<<<<<<`, and the source's ends at `>>>>>>>`. Where there \
         are no markers, change or delete the file as is right, or `touch` it to keep it as it is; \
         `git show :2:PATH` is your version and `git show :3:PATH` the source's. You need not stage \
         or commit anything: the merge is concluded when your turn ends. Do not abort it.",
    );
    new.advice.iter().fold(text, |text, advice| format!("{text}\n\n{advice}"))
}

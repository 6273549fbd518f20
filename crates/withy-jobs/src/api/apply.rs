//! Bringing a tree's work out of it: checkpoint, apply, undo and pull request.

use schemars::JsonSchema;
use serde::Serialize;
use withy_git::Oid;
use withy_os::LogFailure;
use withy_store::{Id, JobStatus, TreeRecord};
use withy_trees::{
    Checkpoint, Code, Error, Expected, Fingerprint, Flag, Landing, Result, Verb, hint,
};

use crate::context::Context;
use crate::model::Diffstat;
use crate::work::apply::{self, ApplyRequest};
use crate::work::pull_request::{self, PrRequest, PullRequest};

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct CheckpointResponse {
    pub id: Id,
    /// `None` if there was nothing to commit.
    pub commit: Option<Oid>,
    /// The files that were left out, and why.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub struct UndoRequest {
    /// The fingerprint of the tree's [`UndoState`].
    pub expected: Expected,
}

/// The changes that an apply brought, or that an undo took back.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Applied")]
#[non_exhaustive]
pub struct ApplyResponse {
    pub id: Id,
    #[schemars(with = "Option<String>")]
    pub commit: Option<Oid>,
    /// `None` if there was nothing new.
    pub diffstat: Option<Diffstat>,
    pub notes: Vec<String>,
}

/// What an undo would take back.
#[derive(Debug)]
#[non_exhaustive]
pub struct UndoState {
    pub is_applied: bool,
    /// Changes with each apply and undo, and with each turn of a direct job.
    pub fingerprint: Fingerprint,
}

pub(crate) fn checkpoint(cx: &Context, tree: &TreeRecord) -> Result<CheckpointResponse> {
    let (commit, notes) = match apply::checkpoint(cx, tree)? {
        Checkpoint::Saved { commit, left_out } => (Some(commit), left_out),
        Checkpoint::NothingToSave { left_out } => (None, left_out),
        Checkpoint::Skipped(reason) => {
            let message = format!("{} got no checkpoint: {reason}", tree.name);
            return Err(Error::refused(Code::NoCheckpoint, message));
        }
    };
    Ok(CheckpointResponse { id: tree.id.clone(), commit, notes })
}

pub(crate) fn apply(
    cx: &Context,
    tree: &TreeRecord,
    request: &ApplyRequest,
) -> Result<ApplyResponse> {
    let applied = apply::apply(cx, tree, request).map_err(|error| match off_target(cx, tree) {
        // A plain sync would merge a branch that is not the one in the way.
        Some((current, note)) if error.code == Code::Conflict => error.note(note).hint(hint![
            "switch back, or commit your changes and run ",
            Verb::Sync.on(tree.handle()).with(Flag::Onto).value(current)
        ]),
        _ => error,
    })?;
    let mut response = ApplyResponse::new(tree, applied.landing, applied.notes);
    if response.diffstat.is_some() {
        response.notes.extend(off_target(cx, tree).map(|(_, note)| note));
    }
    if request.warn_if_partial && response.diffstat.is_some() {
        response.notes.extend(partial_work_note(cx, tree)?);
    }
    Ok(response)
}

pub(crate) fn undo(
    cx: &Context,
    tree: &TreeRecord,
    request: &UndoRequest,
) -> Result<ApplyResponse> {
    let landing = apply::undo(cx, tree, &request.expected)?;
    Ok(ApplyResponse::new(tree, Some(landing), Vec::new()))
}

pub(crate) fn undo_state(cx: &Context, tree: &TreeRecord) -> Result<UndoState> {
    // Computed first, so that it is never newer than what the caller shows.
    let fingerprint = cx.trees.undo_fingerprint(tree)?;
    Ok(UndoState { is_applied: cx.trees.has_landing(tree)?, fingerprint })
}

/// Pushes a tree's work, and opens or updates its pull request. Returns `None` if the tree has no
/// changes.
pub(crate) fn pull_request(
    cx: &Context,
    tree: &TreeRecord,
    request: &PrRequest,
) -> Result<Option<PullRequest>> {
    let Some(mut opened) = pull_request::pull_request(cx, tree, request)? else { return Ok(None) };
    opened.notes.extend(partial_work_note(cx, tree)?);
    Ok(Some(opened))
}

/// Returns what the source is on, and a note that says so, unless that is the tree's target.
fn off_target(cx: &Context, tree: &TreeRecord) -> Option<(String, String)> {
    let current = cx.trees.source_off_target(tree).or_debug("cannot read the source's HEAD")??;
    let (name, target, source) = (&tree.name, tree.target.as_ref()?, tree.source.display());
    let note = format!("{name} is meant for {target}, but {source} is on {current}");
    Some((current, note))
}

fn partial_work_note(cx: &Context, tree: &TreeRecord) -> Result<Option<String>> {
    let status = cx.job(&tree.id)?.map(|job| job.status);
    Ok(status.filter(|&status| status != JobStatus::Succeeded).map(|status| {
        let name = &tree.name;
        let source = tree.source.display();
        format!(
            "the status of {name} in {source} is `{}`, so its work may be partial",
            status.as_str()
        )
    }))
}

impl ApplyResponse {
    fn new(tree: &TreeRecord, landing: Option<Landing>, notes: Vec<String>) -> Self {
        let mut response = Self { id: tree.id.clone(), commit: None, diffstat: None, notes };
        if let Some(landing) = landing {
            response.commit = landing.commit;
            response.diffstat = Some(Diffstat::new(landing.files));
            response.notes.extend(landing.notes);
        }
        response
    }
}

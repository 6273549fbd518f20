//! Removing, discarding, closing and forgetting a tree.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use withy_git::Oid;
use withy_store::TreeRecord;
use withy_trees::{Error, Expected, Preview, Publication, RemoveOptions, Removed, Result};

use crate::context::Context;
use crate::query::entry::{self, Entry};
use crate::work::remove;

#[derive(Clone, Default)]
pub struct RemoveRequest<'a> {
    /// Also delete the branch. With `[close] enabled`, a job's tree is closed instead.
    pub discard: bool,
    /// Refuse unless its work has landed. That needs no closing.
    pub only_if_landed: bool,
    /// Delete the ignored files instead of saving them.
    pub drop_ignored: bool,
    /// Remove by force. This is called with each error that stands in the way, to confirm the loss.
    pub force: Option<&'a dyn Fn(&Error) -> bool>,
    /// The tree's removal fingerprint.
    pub expected: Expected,
}

/// A tree that has been removed or closed.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Removed")]
#[non_exhaustive]
pub struct RemoveResponse {
    #[serde(flatten)]
    pub entry: Entry,
    pub removal: Preview,
    /// Where the outcome differs from a plain removal.
    pub remarks: Vec<String>,
    /// What was pushed to origin, if the tree was closed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub publication: Option<Vec<PushedRef>>,
    #[serde(skip)]
    pub deleted_branch: bool,
    /// When the snapshot of this removal expires, if there is one.
    #[serde(skip)]
    pub snapshot_expiry: Option<Timestamp>,
}

/// A ref that closing a tree pushes to origin.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PushedRef {
    #[serde(rename = "ref")]
    pub name: String,
    pub commit: Oid,
}

/// What a [`RemoveRequest`] would do.
#[derive(Debug)]
#[non_exhaustive]
pub struct RemovalPreview {
    pub removal: Preview,
    /// What would be pushed to origin, if the tree would be closed.
    pub publication: Option<Vec<PushedRef>>,
    /// Why the request would be refused.
    pub refusal: Option<Error>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct ForgetRequest {
    /// Also delete the tree's snapshots.
    pub force: bool,
}

pub(crate) fn remove(
    cx: &Context,
    tree: &TreeRecord,
    request: &RemoveRequest<'_>,
) -> Result<RemoveResponse> {
    if would_close(cx, tree, request) {
        let (publication, removed) = remove::close(cx, tree, &request.expected)?;
        let mut response = respond(cx, tree, removed, Some(publication))?;
        response.remarks.push("it was closed instead, because `[close] enabled` is set".into());
        return Ok(response);
    }
    let removed = if request.only_if_landed {
        remove::remove_landed(cx, tree, &request.options())?
    } else {
        remove::remove(cx, tree, &request.options(), &request.expected)?
    };
    let mut response = respond(cx, tree, removed, None)?;
    if request.discard
        && !response.deleted_branch
        && let Some(branch) = &tree.branch
    {
        response.remarks.push(format!("the branch {branch} was left alone"));
    }
    if response.snapshot_expiry.is_none() {
        response.remarks.push("there is no snapshot of it".into());
    }
    Ok(response)
}

pub(crate) fn preview_removal(
    cx: &Context,
    tree: &TreeRecord,
    request: &RemoveRequest<'_>,
) -> Result<RemovalPreview> {
    let (removal, refusal) = remove::preview_removal(cx, tree, &request.options())?;
    let mut preview = RemovalPreview { removal, publication: None, refusal };
    if would_close(cx, tree, request) {
        match preview_close(cx, tree) {
            Ok(publication) => preview.publication = Some(publication),
            Err(refusal) => preview.refusal = Some(refusal),
        }
    }
    Ok(preview)
}

/// Whether `request` would close `tree` instead of removing it.
pub(crate) fn would_close(cx: &Context, tree: &TreeRecord, request: &RemoveRequest<'_>) -> bool {
    request.discard && !request.only_if_landed && remove::discard_closes(&cx.config, tree)
}

/// Pushes a clean tree's history to origin, and removes the tree.
pub(crate) fn close(cx: &Context, tree: &TreeRecord) -> Result<RemoveResponse> {
    let (publication, removed) = remove::close(cx, tree, &Expected::ANYTHING)?;
    respond(cx, tree, removed, Some(publication))
}

pub(crate) fn preview_close(cx: &Context, tree: &TreeRecord) -> Result<Vec<PushedRef>> {
    remove::preview_close(cx, tree).map(pushed_refs)
}

pub(crate) fn forget(cx: &Context, tree: &TreeRecord, request: ForgetRequest) -> Result<()> {
    if request.force { remove::forget_by_force(cx, tree) } else { remove::forget(cx, tree) }
}

fn respond(
    cx: &Context,
    tree: &TreeRecord,
    removed: Removed,
    publication: Option<Publication>,
) -> Result<RemoveResponse> {
    Ok(RemoveResponse {
        entry: entry::entry(cx, &tree.id)?,
        removal: removed.preview,
        remarks: Vec::new(),
        publication: publication.map(pushed_refs),
        deleted_branch: removed.deleted_branch,
        snapshot_expiry: removed.snapshot.map(|snapshot| cx.trees.expiry(&snapshot)),
    })
}

fn pushed_refs(publication: Publication) -> Vec<PushedRef> {
    publication.into_iter().map(|(name, commit)| PushedRef { name, commit }).collect()
}

impl RemoveRequest<'_> {
    /// The request that clears away a tree whose work has landed, with its branch.
    pub fn landed() -> Self {
        Self { discard: true, only_if_landed: true, ..Self::default() }
    }

    fn options(&self) -> RemoveOptions<'_> {
        let mut options = RemoveOptions::default();
        options.discard = self.discard;
        options.drop_ignored = self.drop_ignored;
        options.force = self.force;
        options
    }
}

impl fmt::Debug for RemoveRequest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RemoveRequest")
            .field("discard", &self.discard)
            .field("only_if_landed", &self.only_if_landed)
            .field("drop_ignored", &self.drop_ignored)
            .field("force", &self.force.is_some())
            .finish_non_exhaustive()
    }
}

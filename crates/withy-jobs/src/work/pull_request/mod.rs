//! Pull requests: pushing a tree's work, and asking the user's `gh` or `glab` for the rest.
//!
//! The forge is the only record of which requests there are. It is asked under the tree's lease
//! each time, so neither a second run nor a crash makes a duplicate.

mod api;
mod client;
mod project;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_git::Oid;
use withy_store::TreeRecord;
use withy_trees::{Error, Expected, Lease, Result, Split, crash};

use super::commit::committer;
use super::message::{commit_message, destination, split};
use crate::check::gate;
use crate::context::Context;
use crate::model::validate_text;
use crate::state::authority::require_user;
use crate::state::check::current_check;
use crate::state::lease::lease_without_survivors;
use api::{Api, RequestFields};
use client::Client;
use project::Project;

/// GitHub accepts 65,536 characters.
const MAX_BODY_BYTES: usize = 60_000;

/// The program through which a forge is reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Forge {
    Gh,
    Glab,
}

/// Options for a pull request. `None` means the default.
#[derive(Debug, Clone, Default)]
pub struct PrRequest {
    /// Replaces the tree's commit message.
    pub message: Option<String>,
    /// The title and body replace those of an open pull request. A new one defaults to the commit
    /// message.
    pub title: Option<String>,
    pub body: Option<String>,
    pub draft: bool,
    /// Push the agent's own commits, and not one for all the work.
    pub keep_commits: bool,
    /// Where to push.
    pub remote: Option<String>,
    pub branch: Option<String>,
    /// The remote and branch to merge into.
    pub into: Option<String>,
    pub base: Option<String>,
    pub via: Option<Forge>,
    /// Proceed even if the tree's check has failed.
    pub anyway: bool,
    /// The fingerprint of the tree's diff.
    pub expected: Expected,
}

/// A pull request with a tree's work.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PullRequest {
    pub outcome: PullOutcome,
    pub number: u64,
    pub url: String,
    pub remote: String,
    pub branch: String,
    pub commit: Oid,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PullOutcome {
    Opened,
    Updated,
    UpToDate,
    /// One with this very commit has been merged or closed.
    Ended,
}

/// Pushes a tree's work, and opens or updates its pull request. Returns `None` if the tree has
/// no changes.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %tree.id))]
pub(crate) fn pull_request(
    cx: &Context,
    tree: &TreeRecord,
    new: &PrRequest,
) -> Result<Option<PullRequest>> {
    require_user(cx, "push, or open a pull request")?;
    new.title.iter().try_for_each(|title| validate_text(title, "title"))?;
    new.message.iter().try_for_each(|message| validate_text(message, "message"))?;
    propose(cx, &lease_without_survivors(cx, tree)?, tree, new)
        .map_err(|error| error.during(format_args!("{} got no pull request", tree.name)))
}

fn propose(
    cx: &Context,
    lease: &Lease,
    tree: &TreeRecord,
    new: &PrRequest,
) -> Result<Option<PullRequest>> {
    cx.trees.require_pushable(tree)?;
    cx.trees.require_idle(tree)?;
    let check = current_check(cx, tree)?;
    if !new.anyway {
        gate::require_no_failure(cx, tree, check.as_ref())?;
    }
    let message = new.message.clone().map_or_else(|| commit_message(cx, tree), Ok)?;
    let to = destination(cx, tree, new.remote.as_deref(), new.branch.as_deref(), Some(&message))?;
    let into = new.into.as_ref().unwrap_or(&to.remote);
    let project = |remote: &str| Project::of(remote, &cx.trees.remote_urls(tree, remote)?);
    let from = project(&to.remote)?;
    let target = project(into)?;
    let client = Client::find(&cx.caller, lease, new.via, &target)?;
    // Before the push, so that nothing is published if the user is not logged in.
    let api = Api::open(client, &from, &target)?;
    let base = match &new.base {
        Some(base) => Some(base.clone()),
        None => cx.trees.target_on(tree, into)?.filter(|base| *base != to.branch),
    };

    let commits = if new.keep_commits { Split::OwnCommits } else { Split::Whole };
    let proposed = cx.trees.propose(
        lease,
        &to,
        commits,
        &mut committer(cx, tree, Some(&message)),
        &new.expected,
    );
    let Some(proposal) = proposed? else { return Ok(None) };
    let open_or_update = || {
        let mut known = api.requests(&to.branch)?;
        known.sort_by_key(|request| !request.is_open);
        let given = RequestFields {
            title: new.title.as_deref(),
            body: new.body.as_deref(),
            base: new.base.as_deref(),
        };
        match known.into_iter().find(|one| one.is_open || one.commit == proposal.commit.as_str()) {
            Some(ended) if !ended.is_open => Ok((PullOutcome::Ended, ended)),
            Some(open) if given != RequestFields::default() => {
                api.update(&open, &given).map(|()| (PullOutcome::Updated, open))
            }
            Some(open) if proposal.was_pushed => Ok((PullOutcome::Updated, open)),
            Some(open) => Ok((PullOutcome::UpToDate, open)),
            None => {
                let (title, body) = split(&message);
                let body = if new.title.is_some() { &message } else { body };
                let request_fields = RequestFields {
                    title: given.title.or(Some(title)),
                    body: given.body.or(Some(&body[..body.floor_char_boundary(MAX_BODY_BYTES)])),
                    base: base.as_deref(),
                };
                let opened = api.create(&to.branch, &request_fields, new.draft)?;
                crash::point("pr.opened");
                Ok((PullOutcome::Opened, opened))
            }
        }
    };
    let (outcome, request) = open_or_update().map_err(|error: Error| {
        Error::failed(error.code, error.message)
            .note(format_args!("Its work is on {}, as {}.", to.remote, to.branch))
            .hint("run it again when that is fixed; it makes no duplicate")
    })?;
    // That is where its work will land, if this repository knows the branch.
    let onto = new.base.as_ref().map(|base| cx.trees.target_named(tree, base));
    if let Some(Ok(branch)) = onto {
        cx.store().set_target(&tree.id, &branch)?;
    }
    Ok(Some(PullRequest {
        outcome,
        number: request.number,
        url: request.url,
        remote: to.remote,
        branch: to.branch,
        commit: proposal.commit,
        notes: proposal.notes.into_iter().chain(gate::warning(tree, check.as_ref())).collect(),
    }))
}

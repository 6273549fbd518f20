//! The commit message of a tree's work.
//!
//! Its agent writes it at the end of each turn, so landing calls no model. Without one, it comes
//! from the tree's own commits, or from its diff. It never comes from a task, a command line or a
//! tree's name, which are private.

mod block;
mod fallback;

use withy_git::{Oid, TreeChange};
use withy_os::raw::Bytes;
use withy_store::TreeRecord;
use withy_trees::{Code, Destination, Error, Result, slug};

use crate::context::Context;
use crate::model::Launch;
use crate::state::authority::require_user;
pub(crate) use block::{instructions, take_block, validate};

/// How the user edits a commit message.
#[derive(Debug)]
#[non_exhaustive]
pub struct Editor {
    /// A shell command, to which the file's path is added.
    pub command: String,
    /// The value of `core.commentChar`.
    pub comment: Option<char>,
}

/// Returns the message for all the work of `tree`. It takes no lease.
pub(crate) fn commit_message(cx: &Context, tree: &TreeRecord) -> Result<String> {
    commit_message_for(cx, tree, &[])
}

/// Like [`commit_message`], for the work at or below `paths` if there are any. What was written for
/// the whole would be wrong for a part.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %tree.id))]
pub(crate) fn commit_message_for(
    cx: &Context,
    tree: &TreeRecord,
    paths: &[Bytes],
) -> Result<String> {
    if let Some(message) = agents_message(cx, tree)?
        && (paths.is_empty() || !cx.trees.summarize(tree, paths)?.is_part)
    {
        return Ok(message);
    }
    let work = cx.trees.summarize(tree, paths)?;
    combined_message(cx, tree, &work.messages)?
        .map_or_else(|| describe(cx, tree, &work.changes), Ok)
}

/// Which of a tree's work one commit holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Share {
    Whole,
    /// What the tree's own commits leave, so their messages do not describe it.
    Uncommitted,
}

/// Like [`commit_message`], for a commit that changes the commit or git tree `from` into `to`.
pub(crate) fn message_of_change(
    cx: &Context,
    tree: &TreeRecord,
    share: Share,
    from: &Oid,
    to: &Oid,
) -> Result<String> {
    let mut message = agents_message(cx, tree)?;
    if message.is_none() && share == Share::Whole {
        message = combined_message(cx, tree, &cx.trees.summarize(tree, &[])?.messages)?;
    }
    let changes = || cx.trees.git().in_dir(&tree.source).changes(from, to);
    message.map_or_else(|| describe(cx, tree, &changes()?), Ok)
}

/// Returns the message that the agent has written, unless work has landed under it already.
fn agents_message(cx: &Context, tree: &TreeRecord) -> Result<Option<String>> {
    let Some(message) = cx.job(&tree.id)?.and_then(|job| job.commit_message) else {
        return Ok(None);
    };
    let is_used = cx.trees.landed_subjects(tree)?.iter().any(|used| used == split(&message).0);
    Ok((!is_used).then_some(message))
}

/// Combines the messages of a tree's own commits, unless one quotes its task.
fn combined_message(
    cx: &Context,
    tree: &TreeRecord,
    messages: &[String],
) -> Result<Option<String>> {
    let prompt = cx.job(&tree.id)?.map(|job| job.spec.order.text()).unwrap_or_default();
    let has_prompt = messages.iter().any(|message| block::quotes(message, &prompt));
    Ok((!messages.is_empty() && !has_prompt).then(|| fallback::combine(messages)))
}

fn describe(cx: &Context, tree: &TreeRecord, changes: &[TreeChange]) -> Result<String> {
    Ok(fallback::describe(changes, &cx.trees.recent_subjects(tree)?))
}

/// Splits `message` into its subject and its body.
pub(super) fn split(message: &str) -> (&str, &str) {
    let (subject, body) = message.trim().split_once('\n').unwrap_or((message.trim(), ""));
    (subject.trim_end(), body.trim_start_matches(['\r', '\n']))
}

/// Returns where to push a tree's work. A pull request shows its branch, so one whose name is made
/// from the task is pushed under a name made from the `message`, or else from the default one.
pub(crate) fn destination(
    cx: &Context,
    tree: &TreeRecord,
    remote: Option<&str>,
    branch: Option<&str>,
    message: Option<&str>,
) -> Result<Destination> {
    let is_settled = branch.is_some() || cx.store().proposal::<Destination>(&tree.id)?.is_some();
    if is_settled || !is_named_after_task(cx, tree)? {
        return cx.trees.destination(tree, remote, branch);
    }
    let message = message.map_or_else(|| commit_message(cx, tree), |given| Ok(given.into()))?;
    // The id keeps apart two jobs with the same subject.
    let words = slug(split(&message).0).map(|words| words + "-").unwrap_or_default();
    cx.trees.destination(tree, remote, Some(&format!("withy/{words}{}", tree.id)))
}

fn is_named_after_task(cx: &Context, tree: &TreeRecord) -> Result<bool> {
    let Some(job) = cx.job(&tree.id)? else { return Ok(false) };
    Ok(match cx.store().launch::<Launch>(&job.convoy)? {
        Some(launch) => launch.placement.name.is_none(),
        None => slug(&job.spec.order.text()).is_some_and(|it| tree.name.as_str().starts_with(&it)),
    })
}

/// Returns the editor that git would use in the caller's directory.
pub(crate) fn editor(cx: &Context) -> Result<Editor> {
    // A job's commands run outside its fence, with its environment.
    require_user(cx, "open an editor")?;
    let git = cx.trees.git();
    let git = cx.caller.cwd.as_ref().map_or_else(|| git.clone(), |cwd| git.in_dir(cwd));
    let command = git.editor()?.ok_or_else(|| {
        Error::usage(Code::NoProgram, "git has no editor")
            .hint("set `core.editor` or EDITOR, or give the message with `-m`")
    })?;
    let comment = git.config()?.get("core.commentchar").map(Bytes::to_string);
    Ok(Editor { command, comment: comment.and_then(|text| text.parse().ok()) })
}

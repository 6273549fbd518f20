//! Pushing a tree's work to a branch of a remote, for a pull request.
//!
//! The branch only ever moves forward, so each step can be repeated, and there is no journal. What
//! is pushed are new commits (`outgoing`), which are then merged into the tree. Until then a pin
//! tells that they are the tree's own.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use withy_git::{Git, Oid};
use withy_os::raw::Bytes;
use withy_store::{EventKind, TreeRecord};

use super::checkpoint::{self, Checkpoint};
use super::landing::{Committer, Series, find_source, finished_work};
use super::outgoing::{Outgoing, Split};
use super::{open_merge, sync};
use crate::base::{Code, Context, Error, Flag, Home, Lease, Result, Verb, crash, hint};
use crate::inspect::{Diff, Expected};
use crate::provision::include;
use crate::snapshot::{self, Ignored, Reason};
use crate::tree::{self, Base, CARRY_MESSAGE, MAIN_NAMES, Owned};

/// A remote that takes longer is assumed to hang.
const REMOTE_TIMEOUT: Duration = Duration::from_mins(10);

/// A branch of a remote.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Destination {
    pub remote: String,
    pub branch: String,
}

/// Work that has been pushed to a remote.
#[derive(Debug)]
#[non_exhaustive]
pub struct Proposal {
    pub commit: Oid,
    /// Whether the remote's branch has moved.
    pub was_pushed: bool,
    /// Notes for the user.
    pub notes: Vec<String>,
}

/// Returns where to push a tree's work: as requested, else where it went last, else to
/// `origin`.
pub(crate) fn destination(
    cx: &Context,
    record: &TreeRecord,
    remote: Option<&str>,
    branch: Option<&str>,
) -> Result<Destination> {
    let last = cx.store.proposal(&record.id)?;
    let last =
        last.unwrap_or(Destination { remote: "origin".into(), branch: default_branch(record) });
    let branch = branch.map_or(last.branch, Into::into);
    if !cx.git.is_branch_name(&branch)? {
        return Err(Error::usage(
            Code::BadBranch,
            format!("`{branch}` cannot be the name of a branch"),
        ));
    }
    Ok(Destination { remote: remote.map_or(last.remote, Into::into), branch })
}

/// Returns the URLs of one of the source's remotes: first as git pushes to it, then as
/// configured.
pub(crate) fn remote_urls(git: &Git, record: &TreeRecord, remote: &str) -> Result<Vec<Bytes>> {
    let git = git.in_dir(&record.source).past_stand_in();
    let mut urls = push_urls(&git, record, remote)?;
    urls.extend(git.config()?.get(format!("remote.{remote}.url")).cloned());
    Ok(urls)
}

/// Returns the branch of `remote` that a tree's work is to be proposed into, or `None` for the
/// project's default. Refuses a target that the remote lacks, whose own commits would go along.
pub(crate) fn target_on(cx: &Context, record: &TreeRecord, remote: &str) -> Result<Option<String>> {
    let git = cx.git.in_dir(&record.source).past_stand_in().within(REMOTE_TIMEOUT);
    find_source(&git, record)?;
    let Some(target) = &record.target else { return Ok(None) };
    let renamed = tree::find_target(&git, target)?.map(|tip| tip.branch);
    // The work of a tree that was made in another goes where that one's goes.
    let above = tree::target_for(&cx.store, &record.repo, Some(target.clone()), None)?;
    let mut names: Vec<_> = renamed.into_iter().chain([target.clone()]).chain(above).collect();
    names.dedup();
    for name in &names {
        if tip_on(&git, record, remote, &format!("refs/heads/{name}"))?.is_some() {
            return Ok(Some(name.clone()));
        }
    }
    // A request that is open already keeps its base.
    let is_main = names.iter().any(|name| MAIN_NAMES.contains(&name.as_str()));
    if is_main || cx.store.proposal::<Destination>(&record.id)?.is_some() {
        return Ok(None);
    }
    let message = format!("{remote} does not have its target, the branch {}", names[0]);
    Err(Error::refused(Code::NoTarget, message)
        .hint(hint!["push that first, or name another with ", Flag::Base.value("BRANCH")]))
}

/// Pushes everything that `diff` shows of a tree, never by force. Returns `None` if there is
/// nothing.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn propose(
    cx: &Context,
    lease: &Lease,
    to: &Destination,
    split: Split,
    committer: Committer<'_>,
    expected: &Expected,
) -> Result<Option<Proposal>> {
    open_merge::refresh_merge(cx, lease)?;
    let owned = Owned::idle(cx.record(lease.id())?)?;
    let record = &owned.record;
    // Run in the source, so that its hooks and relative URLs apply.
    let git = cx.git_for(lease).in_dir(&record.source).past_stand_in();
    let work = finished_work(cx, &owned, &git, expected)?;
    let changes = git.changes(&record.base, &work.result)?;
    if changes.is_empty() {
        return Ok(None);
    }
    let base = Base::read(&git, &record.base)?;
    let start = &base.start;
    let tip = work.head.as_ref().unwrap_or(&base.start);
    // A sync may have found carried changes committed, but the history still has them.
    let has_carried = record.carried
        || base.is_carried()
        || git.find_commit(start, tip, CARRY_MESSAGE)?.is_some();
    let outgoing = Outgoing::new(&cx.home, &git, record, &work)?;
    let history = if has_carried { &outgoing.upstream } else { tip };
    let added = changes.into_iter().filter(|change| change.after.is_some());
    require_no_secrets(&cx.home, &git, record, history, added.map(|change| change.path))?;

    let name = format!("refs/heads/{}", to.branch);
    let there = tip_on(&git.within(REMOTE_TIMEOUT), record, &to.remote, &name)?;
    let is_repeated = cx.store.proposal(&record.id)?.as_ref() == Some(to);
    if there.is_some() && !is_repeated && to.branch != default_branch(record) {
        let message = format!("{} already has a branch {}", to.remote, to.branch);
        return Err(Error::refused(Code::BranchTaken, message).hint(hint![
            "give ",
            Flag::Branch,
            " a new name"
        ]));
    }
    let mut notes = work.notes.clone();
    let pin = format!("refs/withy/trees/{}/proposed", record.id);
    if let Some(there) = &there {
        let ours: Vec<_> = [tip.clone()].into_iter().chain(git.tip(pin.as_bytes())?).collect();
        require_fast_forward(&git, record, to, there, &ours)?;
    }
    let series = match sync::last_pushed(&git, start, tip)? {
        // The forge deletes a merged branch, and knows its request by the commit.
        Some(last) if there.is_none() && is_repeated && git.tree_of(&last)? == outgoing.files => {
            Series { tip: last, unedited: outgoing.files.clone() }
        }
        _ => outgoing.commit(there.as_ref(), split, committer)?,
    };
    let commit = series.tip.clone();
    git.pin(&pin, &commit)?;
    cx.store.transaction(|| cx.store.set_proposal(&record.id, to))?;
    crash::point("propose.recorded");

    let was_pushed = there.as_ref() != Some(&commit);
    if was_pushed {
        notes.extend(match git.count_unpublished(&outgoing.upstream)? {
            0 => None,
            count => Some(format!(
                "{count} of the source's own commits were on no remote, and were pushed too"
            )),
        });
        git.within(REMOTE_TIMEOUT).push_with_hooks(&to.remote, &name, &commit)?;
        crash::point("propose.pushed");
    }
    if let Err(error) = take_into_tree(cx, lease, &git, &work, &series, &pin) {
        notes.push(format!("the tree does not have the commit that was pushed: {}", error.message));
    }
    let text = format!("{} has {name} at {commit}", to.remote);
    cx.store.add_event(&record.id, EventKind::Proposed, &text)?;
    cx.store.touch_tree(&record.id)?;
    Ok(Some(Proposal { commit, was_pushed, notes }))
}

/// Refuses if `paths`, or the commits up to `history`, contain files that the user has not
/// committed.
fn require_no_secrets(
    home: &Home,
    git: &Git,
    record: &TreeRecord,
    history: &Oid,
    paths: impl Iterator<Item = Bytes>,
) -> Result<()> {
    // This happens in a tree that was created from one with carried changes.
    if let Some(commit) = git.find_unpublished(history, CARRY_MESSAGE)? {
        let message =
            format!("its history has uncommitted changes of yours, as {}", commit.short());
        return Err(Error::refused(Code::Carried, message).hint(hint![
            "bring its work over with ",
            Verb::Apply.on(record.handle()).with(Flag::Commit)
        ]));
    }
    let provided = include::provided(home, &record.id)?;
    let paths = paths.chain(git.paths_written(&record.base, history)?);
    let copies: BTreeSet<_> = paths.filter(|path| provided.has(path)).collect();
    if copies.is_empty() {
        return Ok(());
    }
    Err(Error::refused(Code::Secret, "its commits or its index hold copies of your ignored files")
        .listing(copies)
        .hint(format!("take them out of its history, in {}", record.path.display())))
}

/// Merges the commits that were `pushed` into the tree, after a checkpoint, and drops their `pin`.
fn take_into_tree(
    cx: &Context,
    lease: &Lease,
    git: &Git,
    work: &Diff,
    pushed: &Series,
    pin: &str,
) -> Result<()> {
    let Some(head) = &work.head else { return Ok(()) };
    if !git.is_ancestor(&pushed.tip, head)? {
        if git.tree_of(head)? != work.result {
            snapshot::take(cx, lease, Reason::Checkpoint, Ignored::SaveIfFitting)?;
            if let Checkpoint::Skipped(reason) = checkpoint::commit_changes(cx, lease)? {
                return Err(Error::refused(Code::NoCheckpoint, reason));
            }
        }
        sync::merge_pushed(cx, lease, pushed)?;
    }
    Ok(git.drop_pin(pin)?)
}

fn default_branch(record: &TreeRecord) -> String {
    record.branch.clone().unwrap_or_else(|| format!("withy/{}", record.name))
}

/// Refuses if the remote's branch, which is at `there`, has commits that each of `ours` lacks.
fn require_fast_forward(
    git: &Git,
    record: &TreeRecord,
    Destination { remote, branch }: &Destination,
    there: &Oid,
    ours: &[Oid],
) -> Result<()> {
    if let [Some(_)] = &git.look_up(&[there.as_str()])?[..]
        && git.merge_base_with_any(there, &Vec::from_iter(ours))?.as_ref() == Some(there)
    {
        return Ok(());
    }
    let pull =
        Verb::Exec.on(record.handle()).value(format!("-- git pull --no-rebase {remote} {branch}"));
    Err(Error::refused(
        Code::Diverged,
        format!("{branch} on {remote} has commits that the tree lacks"),
    )
    .hint(hint!["run ", pull, ", or start afresh with ", Flag::Branch.value("NEW")]))
}

fn tip_on(git: &Git, record: &TreeRecord, remote: &str, name: &String) -> Result<Option<Oid>> {
    let urls = push_urls(git, record, remote)?;
    Ok(git.remote_refs(&urls[0], [name].into_iter())?.remove(name))
}

/// Returns the push URLs of `remote`, of which there is at least one.
fn push_urls(git: &Git, record: &TreeRecord, remote: &str) -> Result<Vec<Bytes>> {
    find_source(git, record)?;
    let urls = git.push_urls(remote)?;
    if urls.is_empty() {
        return Err(Error::refused(
            Code::NoRemote,
            format!("its repository has no remote `{remote}`"),
        )
        .hint(hint!["add one with `git remote add`, or name another with ", Flag::Remote]));
    }
    Ok(urls)
}

#[cfg(test)]
mod formats {
    use super::*;
    use crate::base::formats::assert_json;

    #[test]
    fn pull_request_destinations() {
        assert_json::<Destination>("trees/proposal");
    }
}

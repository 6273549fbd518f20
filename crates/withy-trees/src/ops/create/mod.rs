//! Creating a tree: claim space, register, check out, provision, set up, record.
//!
//! A failure up to the end of the checkout leaves everything in place. After that the tree is
//! complete, so a failure sends it through the ordinary removal.

mod carry;
mod check_out;
mod ready;
mod register;
mod request;
mod reserve;

use withy_os::LogFailure;
use withy_store::{Id, TreeRecord, TreeState};

use super::remove::{self, RemoveOptions, remove_tree};
use crate::base::{
    Code, Context, Error, ErrorKind, Flag, IoContext, Lease, Result, Verb, crash, hint, journal,
    locks,
};
use crate::provision::Cone;
use crate::provision::include::{FrozenIncludes, Selection, select_included};
use crate::tree::{self, InRepo, admin_path, new_token};
use check_out::{CreateInputs, check_out_files, prepare_inputs};
use ready::make_ready;

pub(crate) use carry::carry;
pub use ready::{Notes, SetUp};
pub(crate) use ready::{make_ready_again, relocate, relocate_fork};
pub(crate) use register::{CreateIntent, recover};
pub use request::NewTree;
pub use reserve::RepoLayout;
pub(crate) use reserve::{
    pin_reserved, repo_layout, reserve, reserve_for_job, reserve_placeholder,
};

/// A tree that is ready.
#[derive(Debug)]
#[non_exhaustive]
pub struct Created {
    pub tree: TreeRecord,
    pub notes: Notes,
}

/// Creates a manual tree.
pub(crate) fn create_manual(cx: &Context, new: &NewTree, set_up: SetUp<'_>) -> Result<Created> {
    let lease = locks::lease_new_tree(cx, &Id::random().cannot("make an id")?)?;
    create_leased(cx, &lease, new, set_up).inspect_err(|_| {
        if cx.store.tree(lease.id()).is_ok_and(|record| record.is_none()) {
            cx.home.remove_locks(lease.id()).or_debug("cannot delete a lock");
        }
    })
}

/// Creates a tree without a job, under the id of `lease`.
pub(crate) fn create_leased(
    cx: &Context,
    lease: &Lease,
    new: &NewTree,
    set_up: SetUp<'_>,
) -> Result<Created> {
    let id = lease.id();
    let repository = &new.source.repository;
    let selection = select_included(cx, repository)?;
    let inputs = prepare_inputs(cx, repository, &new.base, &new.cone, selection.wanted.size())?;
    let token = new_token()?;
    let intent = CreateIntent { token: token.clone() };
    let record = reserve::reserve(cx, id, new, |_| Ok(journal::write(&cx.store, id, &intent)?))?;
    run_creation(cx, lease, record, &token, selection, inputs, set_up)
}

/// Refuses a tree that would not fit on the disk.
pub(crate) fn check_space(cx: &Context, new: &NewTree, included: &FrozenIncludes) -> Result<()> {
    prepare_inputs(cx, &new.source.repository, &new.base, &new.cone, included.estimate).map(drop)
}

/// Creates a tree that was reserved for a job.
pub(crate) fn create_reserved(
    cx: &Context,
    lease: &Lease,
    cone: &Cone,
    set_up: SetUp<'_>,
) -> Result<Created> {
    let mut record = cx.record(lease.id())?;
    if let Some(base) = cx.store.resolved_base(lease.id())? {
        cx.git.cache_resolved(base);
    }
    let repository = record.repository();
    let selection = FrozenIncludes::load(&cx.home, &record)?
        .map_or_else(|| select_included(cx, &repository), Ok)?;
    let inputs = prepare_inputs(cx, &repository, &record.base, cone, selection.wanted.size())?;
    let token = new_token()?;
    // There are fewer ports than places in the queue, so a job gets its ports only when it
    // starts.
    record.port = Some(cx.store.transaction(|| {
        journal::write(&cx.store, lease.id(), &CreateIntent { token: token.clone() })?;
        tree::assign_ports(&cx.store, lease.id())
    })?);
    FrozenIncludes::discard(&cx.home, lease.id())?;
    run_creation(cx, lease, record, &token, selection, inputs, set_up)
}

/// Reserves an incomplete or removed tree again. Whatever exists of it is removed, and can be
/// restored.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn reserve_again(cx: &Context, lease: &Lease) -> Result<()> {
    let store = &cx.store;
    let record = cx.record(lease.id())?;
    if record.state.is_gone() && store.has_tree(&record.repo, &record.name, false)? {
        let message = format!("another tree is called {} by now", record.name);
        return Err(Error::refused(Code::NameTaken, message).hint("remove that one first"));
    }
    if record.state == TreeState::Incomplete && record.proof.is_some() {
        remove_tree(cx, lease, &RemoveOptions { discard: true, ..RemoveOptions::default() })?;
    }
    // Before there is a proof, a creation leaves only an empty directory and a branch at the
    // base. Anything else at those places is kept, and fails the next creation.
    std::fs::remove_dir(&record.path).or_debug("cannot remove the tree's empty directory");
    remove::delete_branch(&cx.home, &cx.git_for(lease), &record, &record.base)?;
    store.transaction(|| {
        store.set_proof(&record.id, None)?;
        store.set_removal(&record.id, None)?;
        Ok(store.set_tree_state(&record.id, TreeState::Pending)?)
    })
}

/// Marks a reserved tree as one that will never be created.
pub(crate) fn abandon(cx: &Context, id: &Id) -> Result<()> {
    if cx.record(id)?.state == TreeState::Pending {
        cx.store.set_tree_state(id, TreeState::Incomplete)?;
        // If this fails, the file is deleted together with the record.
        FrozenIncludes::discard(&cx.home, id).or_warn("cannot delete the frozen includes");
    }
    Ok(())
}

#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
fn run_creation(
    cx: &Context,
    lease: &Lease,
    record: TreeRecord,
    token: &str,
    selection: Selection,
    inputs: CreateInputs<'_>,
    set_up: SetUp<'_>,
) -> Result<Created> {
    crash::point("create.intent");
    let checked_out = check_out_files(cx, lease, &record, token, selection, inputs);
    let checked_out = checked_out.map_err(|error| leave_incomplete(cx, &record, token, error))?;
    let ready = make_ready(cx, lease, checked_out, set_up).and_then(|notes| {
        journal::finish(&cx.store, lease, || {
            Ok(cx.store.set_tree_state(&record.id, TreeState::Ready)?)
        })?;
        Ok(Created { tree: cx.record(&record.id)?, notes })
    });
    ready.map_err(|error| match cx.git.cancel().check() {
        // Its creator deletes it.
        _ if record.is_trial => error,
        Ok(()) if !matches!(error.code, Code::Survivors) => {
            remove_failed(cx, lease, &record, token, error)
        }
        _ => leave_incomplete(cx, &record, token, error),
    })
}

/// Removes a tree that could not be made ready, and returns `error` with a note on what
/// happened to it.
fn remove_failed(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    token: &str,
    error: Error,
) -> Error {
    let removal = RemoveOptions { discard: true, ..RemoveOptions::default() };
    let error = error.with_kind(ErrorKind::Failed);
    match register::recover(cx, record, token).and_then(|()| remove_tree(cx, lease, &removal)) {
        Ok(_) => error
            .during(format_args!("{} was not created", record.name))
            .note("The tree was removed.")
            .and_hint(hint![
                Verb::Restore.on(&record.id).with(Flag::NoSetup),
                " brings it back as it was"
            ]),
        Err(failure) => leave_incomplete(cx, record, token, error.note(failure)),
    }
}

/// Marks a tree as incomplete, and returns `error` with a list of what is left of it.
fn leave_incomplete(cx: &Context, record: &TreeRecord, token: &str, error: Error) -> Error {
    let recovered = register::recover(cx, record, token);
    let error = error.with_kind(ErrorKind::Failed);
    let error = error.during(format_args!("{} is incomplete", record.name));
    match (recovered, leftovers(cx, record)) {
        (Err(failure), _) => error.note(failure),
        (Ok(()), leftovers) if leftovers.is_empty() => error.note("Nothing of it is left."),
        (Ok(()), leftovers) => error.note("These stay as they are:").listing(leftovers),
    }
}

/// Lists the directory, branch and git data that an unfinished tree has left.
fn leftovers(cx: &Context, record: &TreeRecord) -> Vec<String> {
    let git = cx.git.uncancellable().in_repo_of(record);
    let exists = |branch: &&String| {
        git.refs(&format!("refs/heads/{branch}")).is_ok_and(|refs| !refs.is_empty())
    };
    let proof = cx.record(&record.id).ok().and_then(|record| record.proof);
    let places = [
        record
            .path
            .symlink_metadata()
            .is_ok()
            .then(|| format!("directory  {}", record.path.display())),
        record.branch.as_ref().filter(exists).map(|branch| format!("branch     {branch}")),
        proof.map(|proof| format!("git data   {}", admin_path(record, &proof).display())),
    ];
    places.into_iter().flatten().collect()
}

//! Creating a tree: claim space, register, check out, provision, set up, record.
//!
//! A failure up to the end of the checkout leaves everything in place. After that the tree is
//! complete, so a failure sends it through the ordinary removal.

#[path = "../adopt.rs"]
mod adopt;
#[path = "carry.rs"]
mod carry;
#[path = "../../provision/sparse.rs"]
mod cone;
#[path = "check_out.rs"]
mod fill;
#[path = "ready.rs"]
mod ready;
#[path = "register.rs"]
mod register;
#[path = "../../provision/submodules.rs"]
mod submodules;
#[path = "../../base/size.rs"]
mod weight;

use std::time::Duration;

use withy_git::Oid;
use withy_store::{Id, TreeRecord, TreeState};

pub use adopt::AdoptRequest;
pub(crate) use adopt::Adoption;
pub(crate) use carry::CARRY_MESSAGE;
pub use cone::Cone;
pub(crate) use ready::relocate;
pub use ready::{Notes, SetUp};
pub(crate) use register::{base_pin, lock_reason, new_token, stat_cache_pin};
pub(crate) use weight::SizeEstimate;

use crate::journal::Intent;
use crate::owned::admin_path;
use crate::provide::{FrozenIncludes, Selection};
use crate::{
    Code, Error, ErrorKind, Flag, IoContext, Lease, Naming, RemoveOptions, Result, Source, Trees,
    Verb, crash,
};
use fill::CreateInputs;
use withy_os::LogFailure;

/// A filter or a remote that takes longer is assumed to hang.
pub(crate) const CHECKOUT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// The tree to create.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NewTree {
    pub source: Source,
    pub base: Oid,
    pub naming: Naming,
    /// Put it on a branch of its own, rather than on a detached HEAD.
    pub on_branch: bool,
    pub cone: Cone,
    /// Skip the setup script, also when the tree is restored.
    pub no_setup: bool,
    /// Its base is a commit of the source's uncommitted changes.
    pub carried: bool,
    /// Create no worktree: the job works in the source itself.
    pub is_direct: bool,
}

/// A tree that is ready.
#[derive(Debug)]
#[non_exhaustive]
pub struct Created {
    pub tree: TreeRecord,
    pub notes: Notes,
}

impl NewTree {
    pub fn new(source: Source, base: Oid, naming: Naming) -> Self {
        Self {
            source,
            base,
            naming,
            on_branch: true,
            cone: Cone::default(),
            no_setup: false,
            carried: false,
            is_direct: false,
        }
    }
}

impl Trees {
    /// Creates a manual tree.
    pub fn create(&self, new: &NewTree, set_up: SetUp<'_>) -> Result<Created> {
        let repository = &new.source.repository;
        let selection = self.select_included(repository)?;
        let inputs =
            self.prepare_inputs(repository, &new.base, &new.cone, selection.wanted.weight())?;
        let id = Id::random().cannot("make an id")?;
        let lease = self.wait_for_lease(&id)?;
        let token = new_token()?;
        let intent = Intent::Create { token: token.clone() };
        let record = self.reserve(&id, new, |_| Ok(self.store.set_intent(&id, &intent)?))?;
        self.run_creation(&lease, record, &token, selection, inputs, set_up)
    }

    /// Refuses a tree that would not fit on the disk.
    pub fn check_space(&self, new: &NewTree, included: &FrozenIncludes) -> Result<()> {
        self.prepare_inputs(&new.source.repository, &new.base, &new.cone, included.weight).map(drop)
    }

    /// Creates a tree that was reserved for a job.
    pub fn create_reserved(
        &self,
        lease: &Lease,
        cone: &Cone,
        set_up: SetUp<'_>,
    ) -> Result<Created> {
        let mut record = self.record(lease.id())?;
        if let Some(base) = self.store.resolved_base(lease.id())? {
            self.git.cache_resolved(base);
        }
        let repository = record.repository();
        let selection = FrozenIncludes::load(&self.home, &record)?
            .map_or_else(|| self.select_included(&repository), Ok)?;
        let inputs =
            self.prepare_inputs(&repository, &record.base, cone, selection.wanted.weight())?;
        let token = new_token()?;
        // There are fewer ports than places in the queue, so a job gets its ports only when it
        // starts.
        record.port = Some(self.store.transaction(|| {
            self.store.set_intent(lease.id(), &Intent::Create { token: token.clone() })?;
            self.assign_ports(lease.id())
        })?);
        FrozenIncludes::discard(&self.home, lease.id())?;
        self.run_creation(lease, record, &token, selection, inputs, set_up)
    }

    /// Reserves an incomplete or removed tree again. Whatever exists of it is removed, and can be
    /// restored.
    #[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
    pub fn reserve_again(&self, lease: &Lease) -> Result<()> {
        let (store, record) = (&self.store, self.record(lease.id())?);
        if record.state.is_gone() && store.has_tree(&record.repo, &record.name, false)? {
            let message = format!("another tree is called {} by now", record.name);
            return Err(Error::refused(Code::NameTaken, message).hint("remove that one first"));
        }
        if record.state == TreeState::Incomplete && record.proof.is_some() {
            self.remove(lease, &RemoveOptions { discard: true, ..RemoveOptions::default() })?;
        }
        // Before there is a proof, a creation leaves only an empty directory and a branch at the
        // base. Anything else at those places is kept, and fails the next creation.
        std::fs::remove_dir(&record.path).or_debug("cannot remove the tree's empty directory");
        self.delete_branch(&self.git_for(lease), &record, &record.base)?;
        store.transaction(|| {
            store.set_proof(&record.id, None)?;
            store.set_removal(&record.id, None)?;
            Ok(store.set_tree_state(&record.id, TreeState::Pending)?)
        })
    }

    /// Marks a reserved tree as one that will never be created.
    pub fn abandon(&self, id: &Id) -> Result<()> {
        if self.record(id)?.state == TreeState::Pending {
            self.store.set_tree_state(id, TreeState::Incomplete)?;
            // If this fails, the file is deleted together with the record.
            FrozenIncludes::discard(&self.home, id).or_warn("cannot delete the frozen includes");
        }
        Ok(())
    }

    #[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
    fn run_creation(
        &self,
        lease: &Lease,
        record: TreeRecord,
        token: &str,
        selection: Selection,
        inputs: CreateInputs<'_>,
        set_up: SetUp<'_>,
    ) -> Result<Created> {
        crash::point("create.intent");
        let checked_out = self.check_out_files(lease, &record, token, selection, inputs);
        let checked_out =
            checked_out.map_err(|error| self.leave_incomplete(&record, token, error))?;
        let ready = self.make_ready(lease, checked_out, set_up).and_then(|notes| {
            self.finish(lease, || Ok(self.store.set_tree_state(&record.id, TreeState::Ready)?))?;
            Ok(Created { tree: self.record(&record.id)?, notes })
        });
        ready.map_err(|error| match self.git.cancel().check() {
            Ok(()) if !matches!(error.code, Code::Survivors) => {
                self.remove_failed(lease, &record, token, error)
            }
            _ => self.leave_incomplete(&record, token, error),
        })
    }

    /// Removes a tree that could not be made ready, and returns `error` with a note on what
    /// happened to it.
    fn remove_failed(
        &self,
        lease: &Lease,
        record: &TreeRecord,
        token: &str,
        error: Error,
    ) -> Error {
        let removal = RemoveOptions { discard: true, ..RemoveOptions::default() };
        let error = error.with_kind(ErrorKind::Failed);
        match self.abort_creation(record, token).and_then(|()| self.remove(lease, &removal)) {
            Ok(_) => {
                error.during(format_args!("{} was not created", record.name)).note(format_args!(
                    "The tree was removed; {} brings it back as it was.",
                    Verb::Restore.on(&record.id).with(Flag::NoSetup)
                ))
            }
            Err(kept) => self.leave_incomplete(record, token, error.note(kept)),
        }
    }

    /// Marks a tree as incomplete, and returns `error` with a list of what is left of it.
    fn leave_incomplete(&self, record: &TreeRecord, token: &str, error: Error) -> Error {
        let settled = self.abort_creation(record, token);
        let error = error.with_kind(ErrorKind::Failed);
        let error = error.during(format_args!("{} is incomplete", record.name));
        match (settled, self.leftovers(record)) {
            (Err(unsettled), _) => error.note(unsettled),
            (Ok(()), leftovers) if leftovers.is_empty() => error.note("Nothing of it is left."),
            (Ok(()), leftovers) => error.note("These stay as they are:").listing(leftovers),
        }
    }

    /// Lists the directory, branch and git data that an unfinished tree has left.
    fn leftovers(&self, record: &TreeRecord) -> Vec<String> {
        let git = self.git.uncancellable().in_git_dir(&record.repo);
        let exists = |branch: &&String| {
            git.refs(&format!("refs/heads/{branch}")).is_ok_and(|refs| !refs.is_empty())
        };
        let proof = self.record(&record.id).ok().and_then(|record| record.proof);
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
}

//! Making a tree: register it with git, check it out, and record its birth.

use std::io::Write;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use withy_git::{Git, Oid};
use withy_os::Dir;
use withy_os::raw::Bytes;
use withy_store::{Id, Name, Proof, TreeRecord, TreeState};

use crate::journal::Intent;
use crate::owned::{Owned, TOKEN_FILE, admin_path};
use crate::{Context, Error, Lease, Naming, Result, Source, Trees, crash};

/// Beyond this, a filter or a remote is taken to hang.
const CHECKOUT_LIMIT: Duration = Duration::from_secs(30 * 60);

/// The tree to make.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NewTree {
    pub source: Source,
    pub base: Oid,
    pub naming: Naming,
    /// Put it on a branch of its own, rather than on a detached HEAD.
    pub on_branch: bool,
}

impl NewTree {
    pub fn new(source: Source, base: Oid, naming: Naming) -> Self {
        Self { source, base, naming, on_branch: true }
    }
}

impl Trees {
    /// Makes a manual tree.
    pub fn create(&self, new: &NewTree) -> Result<TreeRecord> {
        let id = Id::random().cannot("make an id")?;
        let lease = self.wait_for_lease(&id)?;
        let token = new_token()?;
        let intent = Intent::Create { token: token.clone() };
        let record =
            self.reserve(&id, new, false, |_| Ok(self.store.set_intent(&id, &intent)?))?;
        self.carry_out(&lease, record, &token)
    }

    /// Records the tree of a job as pending, in one transaction with what `also` writes. The job
    /// then makes it with [`Self::create_reserved`], or gives up with [`Self::abandon`].
    pub fn reserve_for_job(
        &self,
        id: &Id,
        new: &NewTree,
        also: impl Fn() -> Result<()>,
    ) -> Result<TreeRecord> {
        self.reserve(id, new, true, |_| also())
    }

    pub fn create_reserved(&self, lease: &Lease) -> Result<TreeRecord> {
        let token = new_token()?;
        self.begin(lease, &Intent::Create { token: token.clone() })?;
        self.carry_out(lease, self.record(lease.id())?, &token)
    }

    /// Marks a reserved tree as one that will never be made.
    pub fn abandon(&self, id: &Id) -> Result<()> {
        if self.record(id)?.state == TreeState::Pending {
            self.store.set_tree_state(id, TreeState::Incomplete)?;
        }
        Ok(())
    }

    fn carry_out(&self, lease: &Lease, record: TreeRecord, token: &str) -> Result<TreeRecord> {
        crash::point("create.intent");
        match self.make(lease, &record, token) {
            Ok(()) => self.record(&record.id),
            Err(error) => {
                let settled = self.give_up_creation(&record, token);
                let error = error.during(format_args!("{} is incomplete", record.name));
                Err(match (settled, self.remains(&record)) {
                    (Err(unsettled), _) => error.note(unsettled),
                    (Ok(()), remains) if remains.is_empty() => error.note("Nothing of it is left."),
                    (Ok(()), remains) => error.note("These stay as they are:").listing(remains),
                })
            }
        }
    }

    fn make(&self, lease: &Lease, record: &TreeRecord, token: &str) -> Result<()> {
        let git = self.git_for(lease).within(CHECKOUT_LIMIT);
        git.in_git_dir(&record.repo).pin(&base_pin(&record.id), &record.base)?;
        crash::point("create.pinned");
        self.register(&git, record, token)?;
        let owned = Owned::prove(self.record(&record.id)?)?;
        let git = owned.checkout(&git).git;
        git.check_out()?;
        crash::point("create.checked-out");
        self.record_birth(&owned, &git.to_the_end())?;
        crash::point("create.born");
        self.finish(lease, || Ok(self.store.set_tree_state(&record.id, TreeState::Ready)?))
    }

    fn register(&self, git: &Git, record: &TreeRecord, token: &str) -> Result<()> {
        let git = self.administer(git, &record.repo)?.in_folder(&record.source);
        // Git would take over an empty folder that someone else has made meanwhile.
        fs::create_dir(&record.path).at("create", &record.path)?;
        crash::point("create.folder");
        let reason = lock_reason(&record.name, token);
        git.add_worktree(&record.path, record.branch.as_deref(), &record.base, &reason)?;
        crash::point("create.registered");
        if !self.claim(record, token)? {
            return Err(Error::failed("git", "git did not register the tree"));
        }
        crash::point("create.claimed");
        Ok(())
    }

    /// Finds the admin directory that git made for `record`, and records the proof of ownership.
    ///
    /// The token is in the reason for git's lock, so this works from git's first step on.
    fn claim(&self, record: &TreeRecord, token: &str) -> Result<bool> {
        let (Some(admin), Ok(dir)) = (find_admin(&record.repo, token), Dir::open(&record.path))
        else {
            return Ok(false);
        };
        let path = record.repo.join("worktrees").join(admin.as_path()).join(TOKEN_FILE);
        let write =
            |mut file: fs::File| file.write_all(token.as_bytes()).and_then(|()| file.sync_all());
        fs::File::create(&path).and_then(write).at("write", &path)?;
        let folder = dir.own_stat().at("read", &record.path)?.id;
        self.set_proof(record, &Proof { admin, token: token.into(), folder })?;
        Ok(true)
    }

    /// The recovery of a creation: all stays as it is, and the record says so.
    pub(crate) fn give_up_creation(&self, record: &TreeRecord, token: &str) -> Result<()> {
        if self.record(&record.id)?.proof.is_none() {
            self.claim(record, token)?;
        }
        crash::point("create.recovering");
        self.store.transaction(|| {
            self.store.set_tree_state(&record.id, TreeState::Incomplete)?;
            Ok(self.store.clear_intent(&record.id)?)
        })
    }

    /// The places where something of an unfinished tree is.
    fn remains(&self, record: &TreeRecord) -> Vec<String> {
        let git = self.git.to_the_end().in_git_dir(&record.repo);
        let exists = |branch: &&String| {
            git.refs(&format!("refs/heads/{branch}")).is_ok_and(|refs| !refs.is_empty())
        };
        let proof = self.record(&record.id).ok().and_then(|record| record.proof);
        let places = [
            record
                .path
                .symlink_metadata()
                .is_ok()
                .then(|| format!("folder    {}", record.path.display())),
            record.branch.as_ref().filter(exists).map(|branch| format!("branch    {branch}")),
            proof.map(|proof| format!("git data  {}", admin_path(record, &proof).display())),
        ];
        places.into_iter().flatten().collect()
    }
}

/// The ref that keeps a tree's base, even if all branches leave it.
pub(crate) fn base_pin(id: &Id) -> String {
    format!("refs/withy/trees/{id}/base")
}

pub(crate) fn new_token() -> Result<String> {
    withy_os::random_name(26).cannot("make a token")
}

pub(crate) fn lock_reason(name: &Name, token: &str) -> String {
    format!("managed by Withy as {name} ({token})")
}

fn find_admin(repo: &Path, token: &str) -> Option<Bytes> {
    let worktrees = Dir::open(&repo.join("worktrees")).ok()?;
    let reason = |name: &Bytes| io::read_to_string(worktrees.open_dir(name)?.open_file(b"locked")?);
    worktrees
        .names()
        .ok()?
        .into_iter()
        .find(|name| reason(name).is_ok_and(|reason| reason.contains(token)))
}

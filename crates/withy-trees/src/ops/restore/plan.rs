//! Deciding what a restore does, and refusing one that would overwrite something.

use std::cell::OnceCell;

use withy_git::{Git, Object};
use withy_store::{Id, Name, TreeRecord};

use super::{Fork, RefMove, RestoreIntent};
use crate::owned::own_branch;
use crate::snapshot::Manifest;
use crate::vault::ObjectStore;
use crate::{
    Code, Error, Flag, IoContext, Lease, Naming, NewTree, Result, Snapshot, Source, Trees, Verb,
    files, hint,
};

impl Trees {
    /// Returns the snapshot `id` of a tree, or the default one for a restore.
    pub fn snapshot_to_restore(
        &self,
        record: &TreeRecord,
        id: Option<&Id>,
        is_fork: bool,
    ) -> Result<Snapshot> {
        let name = &record.name;
        let handle = record.handle();
        let list = hint![Verb::Snapshots.on(handle), " lists its snapshots"];
        match id {
            Some(id) => self.find_snapshot(&record.id, id)?.ok_or_else(|| {
                Error::usage(Code::UnknownSnapshot, format!("{name} has no snapshot {id}"))
                    .hint(list)
            }),
            None if record.state.is_gone() => self
                .missing_snapshot_error(record)?
                .map_or_else(|| self.removal_snapshot(record), Err),
            None if is_fork => self.snapshots(&record.id)?.pop().ok_or_else(|| {
                Error::usage(Code::NoSnapshot, format!("{name} has no snapshot"))
                    .hint(hint!["take one with ", Verb::Snapshot.on(handle)])
            }),
            None => Err(Error::refused(Code::NotRemoved, "it has not been removed").hint(hint![
                "to rewind it, add ",
                Flag::Snapshot.value("ID"),
                ", or to copy it, ",
                Flag::As.value("NEW"),
                "; ",
                list
            ])),
        }
    }

    /// Returns the snapshot that was taken when a tree was removed.
    pub fn removal_snapshot(&self, record: &TreeRecord) -> Result<Snapshot> {
        let found =
            record.removal.as_ref().map(|id| self.find_snapshot(&record.id, id)).transpose()?;
        found.flatten().ok_or_else(|| {
            let why = if record.removal.is_some() {
                "its snapshot has expired"
            } else {
                "it was removed without a snapshot"
            };
            let error = Error::failed(Code::NoSnapshot, why);
            let earlier = self.snapshots(&record.id).ok().and_then(|mut all| all.pop());
            if let Some(earlier) = earlier {
                let restore =
                    Verb::Restore.on(record.handle()).with(Flag::Snapshot).value(earlier.id);
                let fork = restore.with(Flag::As).value("NEW");
                return error.hint(hint!["run ", fork, " for an earlier one"]);
            }
            match &record.branch {
                Some(branch) => error.hint(hint![
                    "if its branch is still there, ",
                    Verb::New.with(Flag::Base).value(branch),
                    " checks out its commits"
                ]),
                None => error,
            }
        })
    }

    pub(crate) fn manifest(
        &self,
        snapshot: &Snapshot,
        object_store: &ObjectStore,
    ) -> Result<Manifest> {
        object_store
            .value(snapshot.manifest)
            .cannot(format_args!("read the snapshot {}", snapshot.id))
    }

    /// Returns another live tree of the same repository that has taken this one's name.
    pub(crate) fn live_tree_with_same_name(
        &self,
        record: &TreeRecord,
    ) -> Result<Option<TreeRecord>> {
        let mut named = self.store.trees_named(record.name.as_str())?.into_iter();
        Ok(named.find(|other| {
            other.repo == record.repo && other.id != record.id && !other.state.is_gone()
        }))
    }

    /// Plans the branch moves that return a tree to the state of `manifest`.
    pub(super) fn plan_ref_moves(
        &self,
        record: &TreeRecord,
        snapshot: &Id,
        manifest: &Manifest,
        object_store: &ObjectStore,
    ) -> Result<Vec<RefMove>> {
        let mut fork = Verb::Restore.on(&record.id);
        if record.removal.as_ref() != Some(snapshot) {
            fork = fork.with(Flag::Snapshot).value(snapshot);
        }
        let hint = hint!["run ", fork.with(Flag::As).value("NEW"), " to get it under another name"];
        let refuse = |code, message: String| Err(Error::refused(code, message).hint(hint.clone()));
        require_repository(record)?;
        if let Some(other) = self.live_tree_with_same_name(record)? {
            return refuse(Code::NameTaken, format!("the tree {} has its name now", other.id));
        }
        if record.state.is_gone() && files::exists(&record.path)? {
            return refuse(
                Code::Occupied,
                format!("something else is at {}", record.path.display()),
            );
        }

        // Git cannot list the worktrees while one of them is half created.
        let git = self.lock_worktrees(&self.git, &record.repo)?.in_git_dir(&record.repo);
        let own = own_branch(record);
        let at_removal = self
            .removal_snapshot(record)
            .and_then(|snapshot| self.manifest(&snapshot, object_store))
            .ok();
        let mut moves = Vec::new();
        for branch in &manifest.branches {
            let name = &branch.name;
            let now = git.tip(&branch.name)?;
            let is_head = manifest.head.branch.as_ref() == Some(name);
            // The tree's own branch may be moved back, as long as a snapshot has its current tip.
            let is_saved = own.as_ref() == Some(name)
                && (!record.state.is_gone()
                    || at_removal
                        .as_ref()
                        .and_then(|last| last.branch(name))
                        .map(|last| &last.tip)
                        == now.as_ref());
            let elsewhere = git.worktrees_on(name)?.into_iter().find(|dir| *dir != record.path);
            let short = name.to_string().replacen("refs/heads/", "", 1);
            if now.is_none()
                && let Some(other) = conflicting_branch(&git, &short)?
            {
                return refuse(
                    Code::BranchInUse,
                    format!("the branch {short} cannot exist beside {other}"),
                );
            }
            let is_free = now.is_none() || now.as_ref() == Some(&branch.tip) || is_saved;
            match elsewhere {
                Some(dir) if is_head => {
                    return refuse(
                        Code::BranchInUse,
                        format!("the branch {short} is checked out in {}", dir.display()),
                    );
                }
                None if is_free => {
                    moves.push(RefMove { name: name.clone(), from: now, to: branch.tip.clone() })
                }
                _ if is_head => {
                    return refuse(
                        Code::BranchMoved,
                        format!("the branch {short} has moved since the snapshot"),
                    );
                }
                _ => {}
            }
        }
        Ok(moves)
    }

    /// Reserves the name of a fork, and writes its restore to the journal.
    pub(super) fn plan_fork(
        &self,
        lease: &Lease,
        original: &TreeRecord,
        name: Name,
        restore: RestoreIntent,
        manifest: &Manifest,
    ) -> Result<RestoreIntent> {
        require_repository(original)?;
        let original_branch = own_branch(original);
        // During a rebase HEAD is detached, and the branch is where the rebase began.
        let own_tip = original_branch
            .as_ref()
            .and_then(|name| manifest.branch(name))
            .map(|branch| &branch.tip);
        let tip =
            if manifest.head.branch.is_some() { manifest.head.commit.as_ref() } else { own_tip };
        let source = Source::at_root(original.repository());
        let mut new = NewTree::new(source, original.base.clone(), Naming::Exactly(name));
        (new.carried, new.no_setup) = (original.carried, original.no_setup);
        new.on_branch = manifest.head.branch.is_some() || tip.is_some();

        let planned = OnceCell::new();
        self.reserve(lease.id(), &new, |record| {
            let moves = own_branch(record).zip(tip).map(|(name, to)| RefMove {
                name,
                from: None,
                to: to.clone(),
            });
            let fork = Some(Fork {
                original: original.id.clone(),
                original_branch: original_branch.clone(),
            });
            let restore = planned.get_or_init(|| RestoreIntent {
                fork,
                moves: Vec::from_iter(moves),
                ..restore.clone()
            });
            Ok(self.store.set_intent(&record.id, &restore.intent())?)
        })?;
        Ok(planned.into_inner().unwrap_or(restore))
    }
}

/// Finds a branch whose name conflicts with `branch`, as `a` does with `a/b`.
fn conflicting_branch(git: &Git, branch: &str) -> Result<Option<String>> {
    let top = branch.split('/').next().unwrap_or(branch);
    let is_below = |inner: &str, outer: &str| {
        inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('/'))
    };
    let others = git.refs(&format!("refs/heads/{top}"))?.into_iter();
    Ok(others
        .map(|(name, _)| name.replacen("refs/heads/", "", 1))
        .find(|other| is_below(other, branch) || is_below(branch, other)))
}

fn require_repository(record: &TreeRecord) -> Result<()> {
    if record.repo.is_dir() {
        return Ok(());
    }
    Err(Error::refused(
        Code::SourceMissing,
        format!("its repository {} is gone", record.repo.display()),
    )
    .hint(hint![
        "run this in a clone of it; if it was moved, run ",
        Verb::Doctor.with(Flag::Yes),
        " in its new place; otherwise, ",
        Verb::Restore.on(record.handle()).with(Flag::To).value("DIR"),
        " exports everything that Withy has"
    ]))
}

/// Looks up the git objects that `manifest` needs. Fails if the repository has lost any.
pub(crate) fn require_objects(git: &Git, manifest: &Manifest) -> Result<Vec<Object>> {
    let found =
        git.look_up(&manifest.objects.iter().map(|oid| oid.as_str()).collect::<Vec<_>>())?;
    let missing: Vec<_> = manifest
        .objects
        .iter()
        .zip(&found)
        .filter_map(|(oid, found)| found.is_none().then_some(oid))
        .collect();
    if missing.is_empty() {
        Ok(found.into_iter().flatten().collect())
    } else {
        Err(Error::failed(Code::MissingObjects, "the repository no longer has these objects")
            .listing(missing))
    }
}

/// Adds the likely cause and a hint to an error about missing git objects.
pub(super) fn explain_missing(error: Error, git: &Git, tree: &Id) -> Error {
    let is_incomplete_clone = || git.uncancellable().is_incomplete_clone().unwrap_or(false);
    match error.code {
        Code::MissingObjects | Code::Git if is_incomplete_clone() => {
            let note =
                "The repository is a shallow or partial clone, which leaves objects on its remote.";
            error.note(note).hint(
                "reach the remote, run `git fetch --unshallow` or `git fetch --refetch`, \
                 and restore again",
            )
        }
        Code::MissingObjects => error.hint(hint![
            "fetch them from a clone that has them, or export the rest with ",
            Verb::Restore.on(tree).with(Flag::To).value("DIR")
        ]),
        _ => error,
    }
}

//! A tree's base: a commit of the source, or a commit of carried changes on top of one.
//!
//! Carried changes are neither the tree's work nor in the source's history. They are the user's
//! uncommitted changes, or commits that a sync found the source to have dropped.

use withy_git::{Git, Identity, Oid};
use withy_store::TreeRecord;

use crate::base::{Code, Error, Result};

pub(crate) const CARRY_MESSAGE: &str = "Carry uncommitted changes";
/// Patterns for the branches that Withy makes.
pub(crate) const TREE_BRANCHES: [&str; 2] = ["withy/*", "withy-*"];

#[derive(Debug, Clone)]
pub(crate) struct Base {
    pub(crate) commit: Oid,
    /// The commit's git tree.
    pub(crate) files: Oid,
    /// The commit itself, or the one below the carried changes.
    pub(crate) start: Oid,
}

impl Base {
    pub(crate) fn read(git: &Git, commit: &Oid) -> Result<Self> {
        let summary = git.summary(commit)?;
        let start = match &summary.parents[..] {
            [parent] if summary.subject == CARRY_MESSAGE => parent.clone(),
            _ => commit.clone(),
        };
        Ok(Self { commit: commit.clone(), files: summary.tree, start })
    }

    /// Returns `start` if its tree is `files`, or else a commit on top of it that carries the
    /// difference.
    pub(crate) fn commit_for(git: &Git, start: &Oid, files: &Oid) -> Result<Oid> {
        if git.tree_of(start)? == *files {
            return Ok(start.clone());
        }
        Ok(git.commit_tree(files, &[start], CARRY_MESSAGE, &identity(git)?)?)
    }

    pub(crate) fn is_carried(&self) -> bool {
        self.start != self.commit
    }

    /// Protects the base from `git gc` with the ref `name`. Carried changes go into a kept pack
    /// instead of under the ref, because `git push --mirror` would publish them.
    pub(crate) fn pin(&self, git: &Git, record: &TreeRecord, name: &str) -> Result<()> {
        let (anchor, mut objects) = self.anchor(git, record)?;
        if self.is_carried() {
            objects.extend(git.new_objects(&[(&git.tree_of(&self.start)?, &self.files)])?);
            objects.push(self.commit.clone());
        }
        if !objects.is_empty() {
            git.keep_pack(&record.repo, &pack_owner(record), &objects)?;
        }
        Ok(git.pin(name, &anchor)?)
    }

    /// Returns a commit that a ref may safely point to, and the objects from there up to `start`.
    /// There are such objects only if the tree was started from another tree with carried changes.
    pub(crate) fn anchor(&self, git: &Git, record: &TreeRecord) -> Result<(Oid, Vec<Oid>)> {
        let of_trees: Vec<_> = TREE_BRANCHES.into_iter().chain(record.branch.as_deref()).collect();
        let Some(carried) = git.find_first_off_branches(&self.start, CARRY_MESSAGE, &of_trees)?
        else {
            return Ok((self.start.clone(), Vec::new()));
        };
        let anchor = Self::read(git, &carried)?.start;
        let objects = git.objects_between(&anchor, &self.start)?;
        Ok((anchor, objects))
    }

    /// Lets `git gc` prune the carried changes of every base that the tree has had.
    pub(crate) fn release_carried(record: &TreeRecord) -> Result<()> {
        Ok(Git::release_packs(&record.repo, &pack_owner(record))?)
    }
}

fn pack_owner(record: &TreeRecord) -> String {
    format!("withy-{}", record.id)
}

/// Returns the identity to commit with in the checkout of `git`.
pub(crate) fn identity(git: &Git) -> Result<Identity> {
    git.identity()?.ok_or_else(|| {
        Error::refused(Code::NoIdentity, "git has no user.name and user.email to commit with")
            .hint("set them with `git config`")
    })
}

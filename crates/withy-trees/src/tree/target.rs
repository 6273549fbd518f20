//! A tree's target: the branch that its work is meant for.
//!
//! The record has a short name. That follows a rename, and stands for a remote's branch while
//! there is no local one. A tree that was started on a detached HEAD has no target.

use std::path::Path;

use withy_git::{Git, Head, Oid};
use withy_store::{Store, TreeRecord};

use super::git_data::{GitData, InRepo};
use super::gitlink;
use super::source::Source;
use crate::base::{Code, Context, Error, Flag, Result, Verb, hint};

/// The usual names of a repository's main branch.
pub(crate) const MAIN_NAMES: [&str; 2] = ["main", "master"];

/// A branch, where it is now.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct BranchTip {
    /// Its short name, without that of a remote.
    pub branch: String,
    /// The full name of its ref: a local branch, or a remote-tracking one.
    pub reference: String,
    pub commit: Oid,
}

impl BranchTip {
    pub(crate) fn read(git: &Git, branch: &str, reference: String) -> Result<Option<Self>> {
        let commit = git.resolve_commit(&reference)?;
        Ok(commit.map(|commit| Self { branch: branch.into(), reference, commit }))
    }

    fn local(git: &Git, branch: &str) -> Result<Option<Self>> {
        Self::read(git, branch, format!("refs/heads/{branch}"))
    }

    /// Finds `branch` on origin, or else on the only remote that has it.
    fn remote(git: &Git, branch: &str) -> Result<Option<Self>> {
        let mut found = git.refs(&format!("refs/remotes/*/{branch}"))?;
        let origin = format!("refs/remotes/origin/{branch}");
        if found.len() > 1 {
            found.retain(|(reference, _)| *reference == origin);
        }
        Ok(found.pop().map(|(reference, commit)| Self { branch: branch.into(), reference, commit }))
    }

    /// Its name in messages: `main`, or `origin/main`.
    pub fn label(&self) -> &str {
        self.reference.splitn(3, '/').last().unwrap_or(&self.reference)
    }

    fn is_local(&self) -> bool {
        self.reference.starts_with("refs/heads/")
    }
}

/// Returns the target of a new tree that starts from `base`, or else from the source's HEAD.
pub(crate) fn choose_target(
    cx: &Context,
    source: &Source,
    base: Option<&str>,
) -> Result<Option<String>> {
    let own = source_branch(&cx.git, source)?;
    let Some(base) = base else { return Ok(own) };
    let repository = &source.repository;
    let named = branch_named(&cx.git.in_dir(repository.root()), base)?;
    target_for(&cx.store, &repository.common_dir, named, own)
}

/// Returns the target of a tree whose base is the branch `named`, and whose source is on `own`.
pub(crate) fn target_for(
    store: &Store,
    repo: &Path,
    named: Option<String>,
    own: Option<String>,
) -> Result<Option<String>> {
    let Some(named) = named.filter(|named| Some(named) != own.as_ref()) else { return Ok(own) };
    // Another tree's branch ends with that tree, so work on top of it goes where that tree's goes.
    let below = tree_on_branch(store, repo, &named)?;
    Ok(below.map_or(Some(named), |tree| tree.target.or(own)))
}

/// Returns the newest tree for which Withy has made `branch`.
fn tree_on_branch(store: &Store, repo: &Path, branch: &str) -> Result<Option<TreeRecord>> {
    let Some(name) = branch.strip_prefix("withy/").or(branch.strip_prefix("withy-")) else {
        return Ok(None);
    };
    let mut trees = store.trees_named(name)?.into_iter();
    Ok(trees.rfind(|tree| tree.repo == repo && tree.branch.as_deref() == Some(branch)))
}

/// Returns the branch that `revision` names, if any. For a remote's branch, that is the local one
/// of the same name, which need not exist.
pub(crate) fn branch_named(git: &Git, revision: &str) -> Result<Option<String>> {
    let Some(name) = git.full_ref_name(revision)? else {
        // Git gives no name for a branch that is called like a tag.
        let is_branch = git.is_branch_name(revision)? && BranchTip::local(git, revision)?.is_some();
        return Ok(is_branch.then(|| revision.into()));
    };
    let Some((_, branch)) = git.split_remote_branch(&name)? else {
        return Ok(name.strip_prefix("refs/heads/").map(Into::into));
    };
    if BranchTip::local(git, branch)?.is_none() {
        // Any other branch that tracks it may be a feature that was only started from it.
        for main in MAIN_NAMES {
            if git.upstream(main)?.as_ref() == Some(&name) {
                return Ok(Some(main.into()));
            }
        }
    }
    Ok(Some(branch.into()))
}

/// Returns the short name of the branch that `head` is on.
pub(crate) fn branch_of(head: &Head) -> Option<&str> {
    str::from_utf8(head.branch.as_ref()?).ok()?.strip_prefix("refs/heads/")
}

/// Finds the target `branch` under its current name. Returns `None` if it has been deleted.
pub(crate) fn find_target(git: &Git, branch: &str) -> Result<Option<BranchTip>> {
    if let Some(tip) = BranchTip::local(git, branch)? {
        return Ok(Some(tip));
    }
    match git.renamed_branch(branch)? {
        Some(renamed) => BranchTip::local(git, &renamed),
        None => BranchTip::remote(git, branch),
    }
}

/// Finds the repository's main branch: the one that origin calls so, or else `main` or `master`.
pub(crate) fn main_branch(git: &Git) -> Result<Option<BranchTip>> {
    for branch in git.default_branch("origin")?.as_deref().into_iter().chain(MAIN_NAMES) {
        if let Some(tip) = find_target(git, branch)? {
            return Ok(Some(tip));
        }
    }
    Ok(None)
}

/// Returns the local branch that a tree's work is to land on, and records a new name of it.
pub(crate) fn require_target(cx: &Context, record: &TreeRecord) -> Result<BranchTip> {
    let git = cx.git.in_repo_of(record);
    let Some(branch) = &record.target else {
        let message = format!("{} was started on no branch, so it has no target", record.name);
        return Err(Error::refused(Code::NoTarget, message)
            .hint(hint!["name one with ", Flag::Onto.value("BRANCH")]));
    };
    let tip = find_target(&git, branch)?.ok_or_else(|| target_gone(&git, record, branch))?;
    if !tip.is_local() {
        let message = format!("there is no local branch {branch}, only {}", tip.label());
        return Err(Error::refused(Code::NoTarget, message).hint(hint![
            "create it with `git branch`, or name another with ",
            Flag::Onto.value("BRANCH")
        ]));
    }
    if tip.branch != *branch {
        cx.store.set_target(&record.id, &tip.branch)?;
    }
    Ok(tip)
}

/// Returns the target that `onto` names for a tree. Refuses anything but another branch.
pub(crate) fn target_named(git: &Git, record: &TreeRecord, onto: &str) -> Result<String> {
    // `HEAD` is that of the source.
    let is_there = git.discover(&record.source).is_ok_and(|it| it.common_dir == record.repo);
    let git = if is_there { git.in_dir(&record.source) } else { git.in_repo_of(record) };
    let branch = match branch_named(&git, onto)? {
        None if git.is_branch_name(onto)? => BranchTip::remote(&git, onto)?.map(|tip| tip.branch),
        branch => branch,
    };
    let (code, message) = match branch {
        Some(branch) if record.branch.as_ref() != Some(&branch) => return Ok(branch),
        Some(branch) => {
            (Code::BadBranch, format!("{branch} is the branch of {} itself", record.name))
        }
        None => {
            (Code::UnknownBase, format!("`{onto}` names no branch in {}", record.source.display()))
        }
    };
    Err(Error::usage(code, message).hint("name the branch that the work is meant for"))
}

/// Returns the error for a tree whose target `branch` has been deleted. Only the user knows whether
/// that was merged or given up, so the main branch is suggested but not assumed.
pub(crate) fn target_gone(git: &Git, record: &TreeRecord, branch: &str) -> Error {
    let main = main_branch(git).ok().flatten().map(|main| main.branch);
    let onto = Verb::Sync.on(record.handle()).with(Flag::Onto);
    Error::refused(Code::NoTarget, format!("its target, the branch {branch}, no longer exists"))
        .hint(hint!["give it another, as with ", onto.value(main.as_deref().unwrap_or("BRANCH"))])
}

/// Returns the branch that the source of a tree is on, or else its commit, unless that is the
/// tree's target.
pub(crate) fn source_off_target(git: &Git, record: &TreeRecord) -> Result<Option<String>> {
    let Some(target) = &record.target else { return Ok(None) };
    let git = git.in_dir(&record.source);
    let head = git.head()?;
    let branch = branch_of(&head);
    if branch == Some(target)
        || find_target(&git, target)?.is_some_and(|tip| Some(&*tip.branch) == branch)
    {
        return Ok(None);
    }
    Ok(branch.or(head.commit.as_ref().map(Oid::short)).map(Into::into))
}

fn source_branch(git: &Git, source: &Source) -> Result<Option<String>> {
    let repository = &source.repository;
    let root = repository.root();
    let is_main = root == repository.common_dir || root.join(".git") == repository.common_dir;
    let git_dir =
        if is_main { Some(repository.common_dir.clone()) } else { gitlink::git_dir_of(root) };
    // Git takes far longer than reading the file, but only it is safe with a private git directory.
    let from_files = git_dir
        .filter(|git_dir| git_dir.starts_with(&repository.common_dir))
        .and_then(|git_dir| GitData::of_admin_dir(&git_dir, &repository.common_dir).ref_files())
        .and_then(|refs| refs.head());
    let head = from_files.map_or_else(|| git.in_dir(root).head(), Ok)?;
    Ok(branch_of(&head).map(Into::into))
}

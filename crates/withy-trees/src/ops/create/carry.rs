//! Starting a tree from the source's uncommitted changes.
//!
//! They become a commit, which is the tree's base. So every comparison with the base sees only the
//! work done in the tree.

use withy_git::{Identity, Merge, Oid};
use withy_os::Dir;

use super::request::NewTree;
use crate::base::{Code, Context, Error, Flag, IoContext, Result, hint};
use crate::inspect::{self, add_staged, too_large_reason};
use crate::tree::{CARRY_MESSAGE, Checkout, GitData};

/// Commits the source's uncommitted changes on top of the base of `new`, and returns notes for
/// the user. The source's files and index stay unchanged.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn carry(cx: &Context, new: &mut NewTree) -> Result<Vec<String>> {
    let Some(root) = &new.source.repository.work_tree else {
        return Err(Error::usage(
            Code::NothingToCarry,
            "a bare repository has no uncommitted changes",
        )
        .hint(hint!["leave ", Flag::Carry, " out"]));
    };
    let git = cx.git.in_dir(root);
    let git_data = GitData::discover(&git, &new.source.repository.common_dir)?;
    let dir = Dir::open(root).at("open", root)?;
    let inspection = Checkout { git: git_data.git(&git, root), git_data: &git_data, dir: &dir }
        .inspect(&cx.home)?;
    let unmerged = inspection.paths(|dirty| dirty.worktree == withy_git::Worktree::Unmerged);
    let (Some(head), []) = (&inspection.status.head.commit, &unmerged[..]) else {
        return Err(Error::refused(
            Code::SourceBusy,
            "the source has unresolved conflicts, or no commit",
        )
        .listing(unmerged)
        .hint(hint!["resolve that first, or leave ", Flag::Carry, " out"]));
    };
    let too_large = inspect::too_large_files(&inspection, head)?;
    inspection.stage(&inspection.git, |path| !too_large.contains(path))?;
    let mut notes: Vec<_> =
        inspection.unstageable().map(|what| format!("not carried: {what}")).collect();
    notes.extend(too_large.iter().map(|path| format!("not carried, {}", too_large_reason(path))));
    let working = add_staged(&inspection, &inspection.git, head, &mut notes)?;

    let base = git.tree_of(&new.base)?;
    let tree = match git.merge_trees(&git.tree_of(head)?, &base, &working)? {
        Merge::Clean(tree) => tree,
        Merge::Conflicts(paths) => {
            return Err(Error::refused(
                Code::Conflict,
                "your uncommitted changes conflict with the base in",
            )
            .listing(paths)
            .hint(hint!["leave ", Flag::Base, " or ", Flag::Carry, " out"]));
        }
    };
    if tree == base {
        notes.push("there are no uncommitted changes to carry".into());
        return Ok(notes);
    }
    let by = git.identity()?.unwrap_or_else(Identity::withy);
    let commit: Oid =
        git.real_commit(git.commit_tree(&tree, &[&new.base], CARRY_MESSAGE, &by)?)?;
    notes.push(format!(
        "your uncommitted changes are in it as the commit {}, on top of {}",
        commit.short(),
        new.base.short()
    ));
    (new.base, new.carried) = (commit, true);
    Ok(notes)
}

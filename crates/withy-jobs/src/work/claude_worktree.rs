//! The trees that Claude Code asks for through its worktree hooks.

use std::path::Path;

use withy_store::{Name, TreeRecord};
use withy_trees::{
    Code, Created, Error, Expected, InRepo, Naming, RemoveOptions, Removed, Result, Verb, hint,
};

use super::create::create_in;
use super::remove::remove;
use crate::context::Context;
use crate::model::{Placement, new_id};
use crate::state::authority::require_user;

/// The tree for a session of Claude Code.
#[derive(Debug)]
pub enum ClaudeWorktree {
    Created(Created),
    /// An earlier session, or the user, created it.
    Reopened(TreeRecord),
}

/// Creates or reopens the manual tree that Claude Code calls `label`, in the repository that
/// contains `dir`.
///
/// Claude Code cannot be asked for another name, so where that one is taken, by a job or by a
/// branch, the tree is `LABEL-claude`.
pub(crate) fn create_claude_worktree(
    cx: &Context,
    dir: &Path,
    label: &str,
    say: impl Fn(&str),
) -> Result<ClaudeWorktree> {
    require_user(cx, "make a manual tree")?;
    let source = cx.source(Some(dir))?;
    let own = match label.replace('/', "-").parse() {
        Ok(name) => Naming::Exactly(name),
        Err(_) => Naming::after(label, &new_id()?),
    };
    let Naming::Exactly(name) = &own else {
        return create_in(cx, source, &Placement::default(), own, say).map(ClaudeWorktree::Created);
    };
    let stem = format!("{name}-claude");
    let is_stand_in = |other: &Name| match other.as_str().strip_prefix(&stem) {
        Some(rest) => rest.is_empty() || rest.strip_prefix('-').is_some_and(is_number),
        None => false,
    };
    let mut live = cx.store().live_trees_of(&source.repository.common_dir)?;
    live.retain(|tree| !tree.for_job && (tree.name == *name || is_stand_in(&tree.name)));
    if let Some(tree) = live.into_iter().min_by_key(|tree| tree.name != *name) {
        return Ok(ClaudeWorktree::Reopened(cx.trees.visit(&tree.id)?.1));
    }
    let create = |naming| create_in(cx, source.clone(), &Placement::default(), naming, &say);
    match create(own) {
        Err(error) if error.code == Code::NameTaken => create(Naming::Free { stem, from: 1 }),
        created => created,
    }
    .map(ClaudeWorktree::Created)
}

/// Removes the manual tree at `path` for Claude Code. Returns `None` if it is already gone.
///
/// Its branch is deleted too if that has no commits of its own, which frees the name.
pub(crate) fn remove_claude_worktree(
    cx: &Context,
    path: &Path,
) -> Result<Option<(TreeRecord, Removed)>> {
    let real = withy_os::real_path(path).unwrap_or(path.into());
    let mut known = cx.store().trees_at(&real)?;
    known.retain(|tree| !tree.for_job);
    let Some(tree) = known.iter().find(|tree| !tree.state.is_gone()) else {
        if !known.is_empty() && real.symlink_metadata().is_err() {
            return Ok(None);
        }
        let message = format!("{} is not one of Withy's manual trees", path.display());
        return Err(Error::refused(Code::NotOwned, message).hint(hint![
            Verb::Adopt,
            " takes a worktree over, and ",
            Verb::Rm,
            " then removes it"
        ]));
    };
    let git = cx.trees.git().in_repo_of(tree);
    // The branch of an adopted tree is the user's.
    let own = ["/", "-"].map(|separator| format!("withy{separator}{}", tree.name));
    let branch = tree.branch.as_ref().filter(|branch| own.contains(branch));
    let tip = branch.map(|branch| git.tip(format!("refs/heads/{branch}").as_bytes()));
    let mut removal = RemoveOptions::default();
    removal.discard = tip.transpose()?.flatten().as_ref() == Some(&tree.base);
    // The servers that Claude Code has started in the tree live for as long as it does.
    removal.even_if_in_use = true;
    Ok(Some((tree.clone(), remove(cx, tree, &removal, &Expected::ANYTHING)?)))
}

fn is_number(text: &str) -> bool {
    text.parse::<u32>().is_ok()
}

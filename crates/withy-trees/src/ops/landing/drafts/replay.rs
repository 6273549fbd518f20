//! Moving each point of a tree's history on top of what has landed.
//!
//! A point is moved whole, from the last commit of the source that the tree had by then. Unlike a
//! rebase, that keeps what a merge has resolved or changed.

use std::collections::HashSet;

use withy_git::{Commit, Git, Merge, Oid};
use withy_store::TreeRecord;

use super::{Step, is_own};
use crate::base::{Home, Result};
use crate::inspect::{merge_or_ours, take_files};
use crate::ops::landing::Work;
use crate::tree::{Base, CARRY_MESSAGE};

/// Returns a step for each commit of `line` that has not landed.
pub(super) fn steps(
    home: &Home,
    git: &Git,
    record: &TreeRecord,
    work: &Work,
    line: Vec<Commit>,
    published: Option<&Oid>,
) -> Result<Vec<Step>> {
    let origins = origins(git, record, &line, published)?;
    let mut points: Vec<_> = line.into_iter().zip(origins).collect();
    drop_landed(git, &work.landed, &mut points)?;

    // Newest first, because a file with a conflict takes the version that resolved it.
    let mut steps: Vec<Step> = Vec::new();
    let mut changed_next = HashSet::new();
    for (commit, origin) in points.into_iter().rev() {
        let next = steps.last().map_or(&work.to, |next| &next.files);
        let (files, is_folded) = match git.merge_trees(&origin, &work.landed, &commit.tree)? {
            Merge::Clean(files) => (files, false),
            Merge::Conflicts(paths) => {
                match merge_or_ours(home, git, &origin, &work.landed, &commit.tree)? {
                    Merge::Clean(rest) => (
                        take_files(home, git, &rest, next, |path| paths.contains(path))?,
                        // Then that version is not this commit's alone.
                        paths.iter().any(|path| changed_next.contains(path)),
                    ),
                    Merge::Conflicts(_) => (next.clone(), true),
                }
            }
        };
        if !is_folded {
            changed_next.clear();
        }
        let own = is_own(&commit).then_some(commit);
        if let Some(own) = &own {
            let changes = git.changes(own.parents.first().unwrap_or(&origin), &own.tree)?;
            changed_next.extend(changes.into_iter().map(|change| change.path));
        }
        steps.push(Step { files, own, is_folded });
    }
    steps.reverse();
    Ok(steps)
}

/// Returns, for each commit of `line`, its files without the tree's work.
fn origins(
    git: &Git,
    record: &TreeRecord,
    line: &[Commit],
    published: Option<&Oid>,
) -> Result<Vec<Oid>> {
    let upstream: Vec<_> = [&record.base].into_iter().chain(published).collect();
    let below = line.first().and_then(|first| first.parents.first());
    let mut origin = git.tree_of(below.unwrap_or(&record.base))?;
    let mut origins = Vec::new();
    for commit in line {
        if let [_, merged, ..] = &commit.parents[..] {
            let merged = Base::read(git, merged)?;
            if merged.is_carried() {
                origin = merged.files;
            } else if let Some(shared) = git.merge_base_with_any(&commit.id, &upstream)? {
                origin = git.tree_of(&shared)?;
            }
        } else if commit.message == CARRY_MESSAGE {
            origin = commit.tree.clone();
        }
        origins.push(origin.clone());
    }
    Ok(origins)
}

/// Drops the commits up to the last one whose work is all in the git tree `landed`, and makes that
/// the origin of those that continue it.
fn drop_landed(git: &Git, landed: &Oid, points: &mut Vec<(Commit, Oid)>) -> Result<()> {
    for at in (0..points.len()).rev() {
        let (Commit { tree, .. }, origin) = points[at].clone();
        if git.merge_trees(&origin, landed, &tree)? == Merge::Clean(landed.clone()) {
            points.drain(..=at);
            for (_, later) in points.iter_mut().take_while(|(_, later)| *later == origin) {
                later.clone_from(&tree);
            }
            break;
        }
    }
    Ok(())
}

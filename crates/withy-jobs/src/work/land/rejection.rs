//! Why a tree is left out, and how the user is told.

use withy_git::Oid;
use withy_os::raw::Bytes;
use withy_store::TreeRecord;
use withy_trees::{Code, Error, Flag, Hint, Verb, hint};

use super::checks::Failure;
use super::stack::Series;
use crate::model::{LandCheck, LandOutcome, LandResult};

#[derive(Debug)]
pub(super) enum Rejection {
    /// It conflicts in these files.
    Conflict(Vec<Bytes>),
    Check(Box<FailedCheck>),
    /// It was started from the work of this tree, which has not landed.
    BuildsOn(Box<TreeRecord>),
    Error(Error),
}

#[derive(Debug)]
pub(super) struct FailedCheck {
    pub(super) failure: Failure,
    pub(super) series: Series,
    /// The subject of the commit that has failed, unless that is the tree's last.
    pub(super) early_commit: Option<String>,
}

/// A tree that has landed in this run, between two commits or git trees.
#[derive(Debug, Clone)]
pub(super) struct Landed {
    pub(super) tree: TreeRecord,
    pub(super) check: Option<LandCheck>,
    pub(super) before: Oid,
    pub(super) after: Oid,
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<withy_git::Error> for Rejection {
    fn from(error: withy_git::Error) -> Self {
        Self::Error(error.into())
    }
}

impl Rejection {
    /// Returns the result for `tree`, which clashes with `others`. `has_agent` says whether a fix is
    /// worth suggesting.
    pub(super) fn into_result(
        self,
        tree: &TreeRecord,
        others: &[&TreeRecord],
        has_agent: bool,
    ) -> LandResult {
        let mut result = LandResult::new(tree, LandOutcome::LeftOut);
        result.clashes_with = others.iter().map(|other| other.id.clone()).collect();
        let target = tree.target.as_deref().unwrap_or_default();
        let names = Vec::from_iter(others.iter().map(|other| other.name.as_str())).join(" and ");
        let handle = tree.handle();
        let again = |by_hand: Hint| {
            if has_agent {
                hint!["add ", Flag::Fix.value("1"), " to have its agent fix that"]
            } else {
                hint![by_hand, ", then repeat this land"]
            }
        };
        let error = match self {
            Self::Error(error) => error,
            Self::BuildsOn(below) => {
                result.clashes_with.push(below.id.clone());
                let message = format!("it builds on {}, which has not landed", below.name);
                Error::failed(Code::OtherBase, message)
                    .hint(hint!["land that too, or take just its own work with ", Flag::Anyway])
            }
            Self::Conflict(paths) => {
                let with = if others.is_empty() { target } else { &names };
                let error = Error::failed(Code::Conflict, format!("it conflicts with {with} in"))
                    .listing(&paths);
                result.conflicts = paths;
                if tree.carried {
                    error.hint(hint![
                        "if it builds on the changes that it carried, commit those first; then run ",
                        Verb::Sync.on(handle)
                    ])
                } else {
                    error.hint(again(hint![
                        "resolve that after ",
                        Verb::Sync.on(handle).with(Flag::ByHand)
                    ]))
                }
            }
            Self::Check(failed) => {
                let FailedCheck { failure, early_commit, .. } = *failed;
                let Failure { check, cause, output, notes } = failure;
                (result.output, result.notes) = (Some(output), notes);
                let command = &check.plan.command;
                let (message, hint) = match early_commit {
                    Some(subject) => (
                        format!("its commit \"{subject}\" fails"),
                        hint!["land it as one commit, without ", Flag::KeepCommits],
                    ),
                    None => (
                        if others.is_empty() {
                            format!("on {target}, it fails")
                        } else {
                            format!("together with {names}, it fails")
                        },
                        again(hint!["fix that after ", Verb::Sync.on(handle)]),
                    ),
                };
                Error::failed(Code::CheckFailed, format!("{message} `{command}`: {cause}"))
                    .hint(hint)
            }
        };
        result.left_out(error)
    }
}

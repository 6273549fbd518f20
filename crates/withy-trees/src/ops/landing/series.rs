//! Making a line of commits from drafts.

use withy_git::{Git, Merge, Oid};

use super::drafts::Draft;
use crate::base::{Home, Result};
use crate::inspect::keep_hook_edits;

/// A commit to make as the user would.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct NewCommit<'a> {
    /// The commit that hooks compare it with.
    pub parent: &'a Oid,
    /// For a merge, the parent that comes before that one.
    pub merged_into: Option<&'a Oid>,
    pub files: &'a Oid,
    /// `None` stands for the message of the tree's work.
    pub message: Option<&'a str>,
    /// A commit of the tree that already has this parent, these files and this message.
    pub original: Option<&'a Oid>,
}

/// Makes a commit with the user's hooks, which may change its files.
pub type Committer<'a> = &'a mut dyn FnMut(NewCommit<'_>) -> Result<Oid>;

/// A line of commits that no ref points to yet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Series {
    pub(crate) tip: Oid,
    /// The files that the tip would have without the edits of hooks.
    pub(crate) unedited: Oid,
}

/// Commits `drafts` on top of `onto`. Returns `None`, before any hook has run, if their work
/// conflicts with that. A draft that conflicts only by itself is folded into the next.
pub(crate) fn commit_series(
    home: &Home,
    git: &Git,
    onto: &Oid,
    drafts: &[Draft],
    committer: Committer<'_>,
) -> Result<Option<Series>> {
    let start = git.tree_of(onto)?;
    let merge = |draft: &Draft| git.merge_trees(&drafts[0].from, &start, &draft.to);
    let merged = drafts.iter().map(merge).collect::<Result<Vec<_>, _>>()?;
    if let Some(Merge::Conflicts(_)) = merged.last() {
        return Ok(None);
    }
    let mut series = Series { tip: onto.clone(), unedited: start };
    let mut messages = Vec::new();
    for (draft, merged) in drafts.iter().zip(merged) {
        messages.extend(draft.message.as_deref());
        let Merge::Clean(unedited) = merged else { continue };
        let message = std::mem::take(&mut messages).join("\n\n");
        let committed = git.tree_of(&series.tip)?;
        let files = keep_hook_edits(home, git, &series.unedited, &committed, &unedited)?;
        if files != committed {
            let parent = &series.tip;
            let original = draft.original.as_ref().filter(|original| {
                original.parents == [parent.clone()]
                    && original.tree == files
                    && original.message == message
            });
            series.tip = committer(NewCommit {
                parent,
                merged_into: None,
                files: &files,
                message: (!message.is_empty()).then_some(&message),
                original: original.map(|original| &original.id),
            })?;
        }
        series.unedited = unedited;
    }
    Ok(Some(series))
}

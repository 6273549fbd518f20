//! Checking that a tree's work is ready to be applied or pushed.

use withy_git::Git;

use crate::base::{Code, Context, Error, Result, Verb, hint};
use crate::inspect::{self, Diff, Expected, Objects};
use crate::tree::{self, MARKER_LABEL, Owned};

/// Captures a tree's work. Refuses if it may contain conflict markers, is incomplete, or is not
/// what was `expected`.
pub(crate) fn finished_work(
    cx: &Context,
    owned: &Owned,
    git: &Git,
    expected: &Expected,
) -> Result<Diff> {
    let record = &owned.record;
    let busy = |why: String| Error::refused(Code::TreeBusy, why);
    let handle = record.handle();
    let path = record.path.display();
    if let Some(conflicts) = tree::open_conflicts(&cx.store, &record.id)? {
        return Err(busy("the merge of its last sync is still open, for conflicts in".into())
            .listing(conflicts)
            .hint(hint![
                format!("resolve them in {path}, then run "),
                Verb::Checkpoint.on(handle)
            ]));
    }
    let work = inspect::capture(&cx.home, owned, git, Objects::Repository)?;
    expected.require_diff(record, &work)?;
    let finish = format!("finish or abort that in {path}");
    if let Some(operation) = owned.git_data.operation(work.git())? {
        return Err(busy(format!("the tree is in the middle of {operation}")).hint(finish));
    }
    if !work.unmerged.is_empty() {
        let refusal = busy("the tree has unresolved conflicts".into());
        return Err(refusal.listing(&work.unmerged).hint(finish));
    }
    // Git does not stop anyone from staging and committing conflict markers.
    let marked = work.git().files_gaining_markers(MARKER_LABEL, &record.base, &work.result)?;
    if !marked.is_empty() {
        return Err(busy("the conflict markers of a sync are still in".into())
            .listing(marked)
            .hint(format!("resolve them in {path}")));
    }
    Ok(work)
}

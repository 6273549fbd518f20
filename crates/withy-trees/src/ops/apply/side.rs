//! The commits that a merge brings, which are made before the source is locked.

use withy_git::{Git, Merge, Oid};

use crate::base::{Code, Context, Error, Flag, Lease, Result, hint};
use crate::ops::landing::{
    self, Committer, MergeSide, commit_series, drafts, find_source, no_commits,
};
use crate::tree::{Base, CARRY_MESSAGE};

/// Commits the work that the source's HEAD lacks, split as the agent has split it. Returns `None` if
/// there is none, or if it conflicts.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn commit_merge_side(
    cx: &Context,
    lease: &Lease,
    committer: Committer<'_>,
) -> Result<Option<MergeSide>> {
    let record = &cx.record(lease.id())?;
    let git = &cx.git_for(lease).in_dir(&record.source);
    find_source(git, record)?;
    let source = git.head()?;
    let head = source.commit.as_ref().ok_or_else(no_commits)?;
    let work = landing::work(cx, lease, &source)?;
    let base = Base::read(git, &record.base)?;
    let tip = work.tip.as_ref().unwrap_or(&base.commit);
    let files = git.tree_of(head)?;
    require_only_work(git, &base, tip, head)?;
    if !matches!(git.merge_trees(&work.from, &files, &work.to)?, Merge::Clean(new) if new != files)
    {
        return Ok(None);
    }
    // Where the work has branched off, unless some of it has landed since.
    let parent = match git.merge_base(head, tip)? {
        Some(fork) if git.tree_of(&fork)? == work.from => fork,
        _ => head.clone(),
    };
    let drafts = drafts(&cx.home, git, record, &work, None)?;
    let series = commit_series(&cx.home, git, &parent, &drafts, committer)?;
    let series = series.filter(|series| series.tip != parent);
    Ok(series.map(|series| MergeSide { series, parent, work: work.to }))
}

/// Refuses a tree whose commits were made on top of changes that the commit `head` lacks.
fn require_only_work(git: &Git, base: &Base, tip: &Oid, head: &Oid) -> Result<()> {
    let refuse = |code, message: String| {
        Err(Error::refused(code, message).hint(hint![
            "use ",
            Flag::Commit,
            ", which takes only the tree's own work"
        ]))
    };
    let has_base = git.is_ancestor(&base.commit, head)?;
    if (base.is_carried() && !has_base) || git.find_commit(head, tip, CARRY_MESSAGE)?.is_some() {
        return refuse(Code::Carried, "a merge would commit the changes that were carried".into());
    }
    if !has_base && git.merge_commits(head, &base.commit)? != Merge::Clean(git.tree_of(head)?) {
        let base = base.commit.short();
        let message = format!("a merge would also bring its base {base}, which the source lacks");
        return refuse(Code::OtherBase, message);
    }
    Ok(())
}

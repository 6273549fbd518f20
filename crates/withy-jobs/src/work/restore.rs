//! Taking snapshots, and restoring or exporting them.

use std::path::Path;
use std::time::Duration;

use withy_os::Cancel;
use withy_store::{Id, Name, TreeRecord, TreeState};
use withy_trees::{
    Code, Expected, Exported, Fingerprint, Ignored, Lease, Reason, Restored, Result, Snapshot,
    worktree_path,
};

use crate::check::setup::{self, plan_setup};
use crate::context::Context;
use crate::schedule::chores::request_chores_if_any;
use crate::state::authority::{require_authority, require_user};
use crate::state::lease::{lease_ended, lease_without_survivors};

/// How long a snapshot waits for a turn that is just beginning or ending.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(30);

/// How to restore a tree.
#[derive(Debug, Clone, Default)]
pub struct RestoreRequest {
    /// The snapshot to use, if not the tree's last.
    pub snapshot: Option<Id>,
    /// Create a new tree with this name, and leave the original as it is.
    pub fork_as: Option<Name>,
    pub no_setup: bool,
    /// The tree's [`RestoreRequest::fingerprint`].
    pub expected: Expected,
}

impl RestoreRequest {
    /// Changes when `tree` is removed or restored, which decides whether a restore is a rewind.
    pub fn fingerprint(tree: &TreeRecord) -> Fingerprint {
        Fingerprint::new(tree.id.as_str(), &tree.state.is_gone().then_some([&tree.removal]))
    }
}

pub(crate) fn snapshot(cx: &Context, tree: &TreeRecord, ignored: Ignored) -> Result<Snapshot> {
    require_authority(cx, &tree.id)?;
    let has_files = worktree_path(tree).is_some() && tree.state == TreeState::Ready;
    let patience = Cancel::default().within(HANDOVER_TIMEOUT);
    cx.caller.cancel.poll(|| {
        if has_files && let Some(snapshot) = cx.trees.snapshot_midway(&tree.id, ignored)? {
            return Ok(Some(snapshot));
        }
        let is_changing_hands =
            has_files && cx.trees.is_leased(&tree.id) && patience.check().is_ok();
        match lease_ended(cx, tree) {
            Err(error) if error.code == Code::Running && is_changing_hands => Ok(None),
            lease => cx.trees.snapshot(&lease?, Reason::Manual, ignored).map(Some),
        }
    })
}

/// Restores a removed tree, rewinds a live one, or forks one. `say` is told of each slow step.
pub(crate) fn restore(
    cx: &Context,
    tree: &TreeRecord,
    options: &RestoreRequest,
    say: impl Fn(&str),
) -> Result<Restored> {
    let id = options.snapshot.as_ref();
    let is_fork = options.fork_as.is_some();
    if is_fork {
        require_user(cx, "make a manual tree")?;
    }
    let here = if cx.caller.on_behalf_of.is_none() { cx.caller.cwd.as_ref() } else { None };
    let moved = here.map(|here| cx.trees.find_in_clone(tree, here)).transpose()?.flatten();
    let mut remarks = Vec::from_iter(moved.as_ref().map(|moved| {
        let was = tree.source.display();
        let is = moved.source.display();
        format!("{was} is gone, so the clone at {is} takes its place")
    }));
    let tree = moved.as_ref().unwrap_or(tree);
    let may_set_up = !options.no_setup
        && !tree.no_setup
        && (is_fork || worktree_path(tree).is_some())
        && tree.source.is_dir();
    let is_rewind = !is_fork && !tree.state.is_gone();
    // The restore itself reports any problem with the snapshot.
    let snapshot = cx.trees.snapshot_to_restore(tree, id, is_fork);
    let setup = if may_set_up && !is_rewind && snapshot.as_ref().is_ok_and(|it| it.lacks_files()) {
        plan_setup(cx, &tree.repository(), &mut remarks)?
    } else {
        None
    };
    let set_up = |lease: &Lease, tree: &TreeRecord| {
        if may_set_up && is_rewind {
            // Few rewinds need the script, so only these ask whether it is trusted.
            let setup = plan_setup(cx, &tree.repository(), &mut Vec::new())?;
            return setup::set_up(cx, setup.as_ref(), lease, tree, &say);
        }
        setup::set_up(cx, setup.as_ref(), lease, tree, &say)
    };
    let restored = match options.fork_as.clone() {
        Some(name) => cx.trees.fork(tree, id, name, &set_up),
        None => {
            let lease = lease_without_survivors(cx, tree)?;
            let now = || Ok(RestoreRequest::fingerprint(&cx.trees.record(&tree.id)?));
            options.expected.verify(tree.name.as_str(), now)?;
            moved.iter().try_for_each(|moved| cx.trees.move_to_clone(&lease, moved))?;
            cx.trees.restore(&lease, id, &set_up)
        }
    };
    request_chores_if_any(cx);
    let mut restored = restored?;
    if let (Ok(snapshot), false) = (snapshot, is_fork) {
        cx.store().rewind_commit_message(&tree.id, snapshot.created_at)?;
    }
    restored.notes.remarks.extend(remarks);
    Ok(restored)
}

/// Writes a snapshot of `tree` to the directory `to`, even if the tree's repository is gone.
pub(crate) fn export(
    cx: &Context,
    tree: &TreeRecord,
    snapshot: Option<&Id>,
    to: &Path,
) -> Result<Exported> {
    require_user(cx, "restore to a directory")?;
    cx.trees.export(tree, snapshot, to)
}

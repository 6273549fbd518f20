//! How the turn of a direct job differs from that of a job in a worktree.

use withy_store::TreeRecord;
use withy_trees::{Lease, Trees};

use super::logs::Logs;
use super::save::{save_source, save_worktree};
use crate::model::{Report, Spec};

/// What the runner does differently for one kind of tree.
pub(super) struct TurnRules {
    /// What the agent is told about the place that it works in.
    pub(super) instructions: &'static str,
    /// Whether the first turn starts by creating a worktree.
    pub(super) creates_tree: bool,
    /// Returns the log line for the start of each turn, if there is one.
    pub(super) start_line: fn(&TreeRecord) -> Option<String>,
    /// What the fence protects, for the note that there is none.
    pub(super) fenced_off: &'static str,
    /// Whether changes to the source are reported if there is no fence.
    pub(super) watches_source: bool,
    /// Whether the check runs before the turn is saved, so that an undo covers what it changes.
    pub(super) checks_before_saving: bool,
    /// Saves and measures the work at the end of a turn.
    pub(super) save: fn(&Trees, &Lease, &TreeRecord, &Spec, &mut Logs, &mut Report),
}

const WORKTREE: TurnRules = TurnRules {
    instructions: "\
        You are working in a git worktree of your own, made by Withy. Change files only inside it, \
        never in the main checkout, in another worktree or in the user's settings. Its git \
        directory is yours alone, so you may commit, stash, rebase and make branches. Only the \
        branch that you start on is handed to the user, so end on it. You need not commit: Withy \
        saves your changes when your turn ends. If you need a cache or dependencies from \
        elsewhere, copy them; do not link to anything outside the worktree. Every process that \
        you start is ended when your turn ends.",
    creates_tree: true,
    start_line: |_| None,
    fenced_off: "your checkout",
    watches_source: true,
    checks_before_saving: false,
    save: save_worktree,
};

const DIRECT: TurnRules = TurnRules {
    instructions: "\
        You are working in the user's own checkout, not in a copy. It may have uncommitted changes \
        of theirs: keep them, and never reset, clean or stash them away. Change files only inside \
        it. Unless the task asks for it, do not commit or switch branches: your changes stay as \
        you leave them, for the user to review. Every process that you start is ended when your \
        turn ends.",
    creates_tree: false,
    start_line: |tree| Some(format!("working directly in {}, which is saved", tree.path.display())),
    fenced_off: "Withy's home and trees",
    watches_source: false,
    checks_before_saving: true,
    save: |trees, lease, tree, _, _, report| save_source(trees, lease, tree, report),
};

impl TurnRules {
    pub(super) fn of(spec: &Spec) -> &'static Self {
        if spec.is_direct { &DIRECT } else { &WORKTREE }
    }
}

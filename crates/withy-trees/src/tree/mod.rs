//! One tree's identity: where its files and git data are, the proof that they are Withy's, its
//! name, ports, source, base and target.
//!
//! It uses only `base`.

mod admin_dir;
mod base_commit;
mod base_state;
mod checkout;
mod claim;
mod conflict;
mod direct;
mod git_data;
pub(crate) mod gitlink;
mod hold;
mod kept;
mod kind;
mod location;
mod naming;
mod owned;
mod pins;
mod ports;
pub(crate) mod record_file;
mod resolution;
mod search;
mod source;
mod target;
mod unfiltered;

pub(crate) use admin_dir::{
    LOCK_FILE, TOKEN_FILE, admin_path, admin_root, has_token, hidden_admin_path, lock_reason,
    new_token, relative_admin_path,
};
pub(crate) use base_commit::{Base, CARRY_MESSAGE, TREE_BRANCHES, identity};
pub(crate) use base_state::{BaseState, OpenMerge, base_state, open_conflicts, set_base_state};
pub(crate) use checkout::{Checkout, Inspection, MAX_UNTRACKED_BYTES};
pub(crate) use claim::claim;
pub use conflict::Conflict;
pub(crate) use conflict::MARKER_LABEL;
pub(crate) use direct::{OPERATION_FILES, SourceCheckout, TurnIntent, require_no_direct_job};
pub(crate) use git_data::GitData;
pub use git_data::InRepo;
pub(crate) use hold::{hold, require_released};
pub(crate) use kept::{
    KEPT_BUNDLE, KEPT_DIR, KEPT_FILES, KEPT_LFS, KEPT_WORKTREES, Kept, KeptHead, KeptKey, KeptRef,
    KeptWorktree, RefOrigin, STASH, private_marker,
};
pub use kind::{TreeKind, worktree_path};
pub(crate) use kind::{no_tree_error, require_created, worktrees};
pub(crate) use location::{trees_dir_for, trees_dir_of, trees_root};
pub(crate) use naming::live_tree_with_same_name;
pub use naming::{Naming, slug};
pub(crate) use owned::{Owned, observed_state, own_branch, require_no_quarantine};
pub(crate) use pins::{base_pin, stat_cache_pin};
pub(crate) use ports::assign_ports;
pub(crate) use resolution::Resolution;
pub use search::Found;
pub(crate) use search::{is_tree, search};
pub(crate) use source::{INCLUDE_FILE, bases, discover, resolve_base, source, uncommitted};
pub use source::{SETUP_SCRIPT, Source};
pub use target::BranchTip;
pub(crate) use target::{
    MAIN_NAMES, branch_named, branch_of, choose_target, find_target, main_branch, require_target,
    source_off_target, target_for, target_gone, target_named,
};
pub(crate) use unfiltered::{Unfiltered, missing_filters};

//! What `apply`, `sync`, `push` and `trial_merge` share: plans, history, checkouts and saved copies.
//!
//! All merging happens first, among git objects. The files that differ are then copied aside in
//! both versions (`saved`), the `plan` goes into the journal, and only then does the checkout
//! change. So a refusal changes nothing, and a crash can go either way.

mod capture;
mod drafts;
mod history;
pub(crate) mod hook_files;
mod locked_checkout;
pub(crate) mod objects;
pub(crate) mod obstacles;
mod onto;
mod outcome;
mod plan;
mod saved;
mod series;
mod work;

pub(crate) use crate::inspect::{merge_or_ours, take_files};
pub(crate) use capture::finished_work;
pub use drafts::Draft;
pub(crate) use drafts::drafts;
pub(crate) use history::{History, Layer};
pub use hook_files::{HookFiles, MAX_HOOK_RUNS};
pub(crate) use locked_checkout::{LockedCheckout, find_source, lock_source_checkout};
pub(crate) use onto::Onto;
pub use outcome::{Applied, Landing, LandingMode, MergeSide};
pub(crate) use plan::{CommitPlan, Plan, Step, no_commits};
pub(crate) use saved::{
    load_landings, release_landing, release_unrecorded, save_both_sides, save_hook_edits, swap_for,
};
pub(crate) use series::Series;
pub(crate) use series::commit_series;
pub use series::{Committer, NewCommit};
pub use work::Work;
pub(crate) use work::work;

//! Git worktrees that never lose work.
//!
//! [`Trees`] creates, lands, removes and restores the trees of one [`Home`]. Whatever changes a tree
//! takes its [`Lease`], and whatever touches its files first proves that they are Withy's own. An
//! operation of several steps is written to the journal first, and the next holder of the lease
//! finishes or undoes it. This crate knows no agents, prints nothing and reads no environment.
//!
//! Each layer uses only those listed before it:
//!
//! | Layer | What it holds |
//! |---|---|
//! | `base` | The context, errors, locks, the journal, file helpers |
//! | `tree` | One tree's identity: where its git data is, ownership, name, ports, base |
//! | `snapshot` | Saving a tree exactly, and writing it out again |
//! | `provision` | What a new checkout gets: included files, spares, submodules, disk space |
//! | `inspect` | Reading a tree: status, diff, fingerprints, disk use |
//! | `isolation` | Keeping a job from what is not its own |
//! | `ops` | The operations, each on a tree whose lease the caller holds |
//! | `maintain` | Taking leases, recovery, `gc`, `close`, `doctor` |
//! | `facade` | [`Trees`], which forwards each call to one of the above |

mod base;
mod facade;
mod inspect;
mod isolation;
mod maintain;
mod ops;
mod provision;
mod snapshot;
mod tree;

pub use base::{
    Action, Argument, CacheRule, Code, Error, ErrorKind, Flag, Hint, HintPart, Home, IoContext,
    Lease, Result, Scratch, Settings, Verb, concurrently, crash, format_paths, read_text,
};
pub use facade::Trees;
pub use inspect::direct::{Baseline, UncommittedChanges};
pub use inspect::{Changes, Content, Diff, DiskUse, Expected, Fingerprint, Part, SourceUse};
pub use isolation::Watch;
pub use isolation::private::{KeptWork, Returned};
pub use maintain::close::Publication;
pub use maintain::doctor::{Finding, FindingKind};
pub use maintain::gc::{Collected, Collection};
pub use maintain::{Closed, PathIssue, Repair};
pub use ops::adopt::AdoptRequest;
pub use ops::checkpoint::Checkpoint;
pub use ops::create::{Created, NewTree, Notes, RepoLayout, SetUp};
pub use ops::describe::WorkSummary;
pub use ops::direct::{AcceptedLoss, EndedTurn, Unsaved};
pub use ops::land::{LandRun, Reach};
pub use ops::landing::{
    Applied, Committer, Draft, HookFiles, Landing, LandingMode, MAX_HOOK_RUNS, MergeSide,
    NewCommit, Work,
};
pub use ops::outgoing::Split;
pub use ops::push::{Destination, Proposal};
pub use ops::remove::{RemoveOptions, Removed};
pub use ops::restore::{Exported, Restored};
pub use ops::review::{Span, TurnContent};
pub use ops::sync::{Bundle, OnConflict, Synced, TreeRevision};
pub use ops::trial_merge::TrialMerge;
pub use ops::visit::Visit;
pub use provision::include::FrozenIncludes;
pub use provision::spare::{Method, Warmed};
pub use provision::{Cone, RepositoryFile};
pub use snapshot::{Dropped, DroppedKind, Ignored, Link, Links, Preview, Reason, Snapshot};
pub use tree::{
    BranchTip, Conflict, Found, InRepo, Naming, SETUP_SCRIPT, Source, TreeKind, slug, worktree_path,
};
pub use withy_git::{FileChange, Oid};

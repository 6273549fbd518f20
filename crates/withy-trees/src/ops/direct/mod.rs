//! Jobs that work in the source itself.
//!
//! Such a job has a record like a tree's, but never a proof, so nothing that moves or deletes trees
//! can take it. Each `turn` lies between two snapshots of the source, which its turn log names. What
//! differs between the two is the job's work, and `plan` and `reverse` take it back, path by path.
//! That is the only way in which this module changes the source's files. No turn begins while
//! anything is `unsaved` against the user's will, and `isolation::backup` covers the repository.

mod check;
mod index;
mod nested;
mod plan;
mod reversal;
mod reverse;
mod summary;
mod switch;
mod turn;
mod unsaved;

pub(crate) use check::{begin_check, end_check};
pub(crate) use reversal::Reversal;
pub(crate) use reverse::{recover_reversal, redo, undo};
pub use turn::EndedTurn;
pub(crate) use turn::{begin_turn, end_turn, recover_turn, unsaved_turn};
pub(crate) use unsaved::find_unsaved;
pub use unsaved::{AcceptedLoss, Unsaved};

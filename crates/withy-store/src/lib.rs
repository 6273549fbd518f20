//! Withy's records and journal, in SQLite. No other crate has SQL.
//!
//! Many processes share one database in WAL mode. A single write survives a killed process; a
//! [`transaction`](Store::transaction) survives a power cut too. Values that only a higher crate
//! understands, such as a journal entry, are stored as JSON.

mod advice;
mod approvals;
mod checks;
mod chores;
mod column;
mod convoys;
mod copies;
mod errands;
mod error;
mod events;
mod failures;
#[cfg(test)]
mod formats;
mod groups;
mod id;
mod jobs;
mod journal;
mod landings;
mod merges;
mod messages;
mod names;
mod notices;
mod open;
mod outline;
mod proposals;
mod queue;
mod repairs;
mod resolved;
mod templates;
mod trash;
mod trees;
mod trust;
mod turns;
mod warm;

pub use approvals::{Approval, NewApproval, Question, QuestionOption, Verdict};
pub use checks::CheckRecord;
pub use chores::Chore;
pub use copies::SavedRecords;
pub use errands::RemoteJobRow;
pub use error::{Error, Result};
pub use events::{Event, EventKind};
pub use failures::Failure;
pub use id::{BadName, Id, Name};
pub use jobs::{JobRecord, JobStatus, NewJob};
pub use names::TreeFilter;
pub use open::Store;
pub use outline::Outline;
pub use queue::{JobSummary, QueueEntry};
pub use trees::{Proof, TreeRecord, TreeState};
pub use turns::TurnRecord;
pub use warm::WarmRecord;

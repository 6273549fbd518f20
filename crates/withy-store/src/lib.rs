//! Withy's records and journal, in SQLite. No other crate has SQL.
//!
//! Many processes share one database in WAL mode. A single write survives a killed process; a
//! [`transaction`](Store::transaction) survives a power cut too. Values that only a higher crate
//! understands, such as a journal entry, are stored as JSON.
//!
//! [`Store`] is a connection, and `open` runs its statements. Each module below `trees`, `jobs` and
//! `home` adds the statements for one table, and has no state of its own.

mod column;
mod copies;
mod error;
mod feed;
#[cfg(test)]
mod formats;
mod home;
mod id;
mod jobs;
mod open;
mod trees;

pub use copies::SavedRecords;
pub use error::{Error, Result};
pub use feed::{Change, ChangeKind, FeedCursor};
pub use home::chores::Chore;
pub use home::failures::Failure;
pub use home::warm::WarmRecord;
pub use id::{BadName, Id, Name};
pub use jobs::approvals::{Approval, NewApproval, Question, QuestionOption, Verdict};
pub use jobs::convoys::Probe;
pub use jobs::queue::{JobSummary, Models, QueueEntry};
pub use jobs::remote::RemoteJobRow;
pub use jobs::state::JobState;
pub use jobs::turns::TurnRecord;
pub use jobs::{JobRecord, JobStatus, NewJob};
pub use open::Store;
pub use trees::checks::CheckRecord;
pub use trees::completion::TreeFilter;
pub use trees::events::{Event, EventKind};
pub use trees::lands::LandRecord;
pub use trees::outline::Outline;
pub use trees::untargeted::Untargeted;
pub use trees::{Proof, TreeRecord, TreeState};

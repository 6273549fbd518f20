//! Withy's records and journal, in SQLite. No other crate has SQL.
//!
//! Many processes share one database in WAL mode. A lone write survives a killed process; a
//! [`transaction`](Store::transaction) survives a power cut too. What only one of the crates above
//! understands, such as a journal entry, is stored for it as JSON.

mod column;
mod error;
mod id;
mod jobs;
mod journal;
mod landings;
mod open;
mod trees;

pub use error::{Error, Result};
pub use id::{BadName, Id, Name};
pub use jobs::{JobRecord, JobStatus};
pub use open::Store;
pub use trees::{Proof, TreeRecord, TreeState};

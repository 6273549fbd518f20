//! The keeper: one detached process per home, and the only one that starts runners.
//!
//! It is started on demand and exits when idle. Its lock is its standard input, so there is never a
//! second keeper, and a killed one is simply replaced.

mod client;
mod dispatch;
mod quarantine;
mod relay;
mod server;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use withy_os::Environment;
use withy_os::raw::Bytes;
use withy_store::Id;

use crate::Service;
pub use relay::relay;

const LOCK: &str = "keeper";
const SOCKET: &str = "keeper.sock";
/// In a tree's data directory: its runner's standard error, which is empty unless the runner dies.
pub(crate) const RUNNER_STDERR: &str = "runner.stderr";

/// The subject under which the keeper records its own failures.
pub(crate) const KEEPER_FAILURE: &str = "keeper";

/// What a runner inherits from the process that submitted its job.
#[derive(Debug, Serialize, Deserialize)]
struct Submitter {
    program: Bytes,
    environment: Environment,
    umask: u32,
}

/// A client's request, as one line of JSON. The reply is a `Result<(), String>`. Repeating a
/// request is harmless.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    /// Start these queued jobs when they get a slot, with the submitter's environment.
    Queue { jobs: Vec<Id>, submitter: Submitter },
    /// Check the queue now.
    #[serde(rename = "look")]
    Wake,
    /// Run the chores.
    Chores,
    /// Run a command for the client's job. If accepted, the client then sends its standard streams.
    Relay(relay::Invocation),
}

impl Service {
    /// The log of the keeper, and of the other background processes that belong to no single job.
    pub fn keeper_log(&self) -> PathBuf {
        self.trees.home().path().join("keeper.log")
    }

    pub fn runner_log(&self, job: &Id) -> PathBuf {
        self.trees.home().data(job).join("runner.log")
    }
}

#[cfg(all(test, unix))]
mod formats {
    #[test]
    fn match_their_samples() {
        crate::formats::assert_json::<super::Request>("jobs/keeper-request");
    }
}

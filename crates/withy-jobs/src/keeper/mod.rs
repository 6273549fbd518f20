//! The keeper: one detached process per home, which alone starts runners.
//!
//! It is started on demand and leaves when it has nothing to do. It holds its lock as its standard
//! input, so there is never a second one, and a killed one is simply replaced.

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

/// What a runner has from whoever submitted its job.
#[derive(Debug, Serialize, Deserialize)]
struct Submitter {
    program: Bytes,
    environment: Environment,
    umask: u32,
}

/// One line of JSON from a client. The answer is a `Result<(), String>`. Repeating one is harmless.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    /// Start the runners of these queued jobs in their turn, as if the client had started them.
    Queue { jobs: Vec<Id>, submitter: Submitter },
    /// Look at the queue now.
    Look,
    /// Empty the trash, and do whatever else is due.
    Chores,
    /// Run a command for the job that the client is in. After a yes, the client sends its streams.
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

//! The keeper: one detached process per home, which alone starts runners.
//!
//! It is started on demand and leaves when it has nothing to do. It holds its lock as its standard
//! input, so there is never a second one, and a killed one is simply replaced.

mod client;
mod dispatch;
mod quarantine;
mod relay;
mod server;

use serde::{Deserialize, Serialize};
use withy_os::Environment;
use withy_os::raw::Bytes;
use withy_store::Id;

pub use relay::relay;

const LOCK: &str = "keeper";
const SOCKET: &str = "keeper.sock";
/// In the home: what the keeper has to say.
pub(crate) const KEEPER_LOG: &str = "keeper.log";
/// In a job's folder: what its runner prints, which is nothing unless it dies.
pub(crate) const RUNNER_LOG: &str = "runner.log";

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

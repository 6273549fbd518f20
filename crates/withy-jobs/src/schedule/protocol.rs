//! What clients send to the keeper's socket, and what it answers.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use withy_os::raw::Bytes;
use withy_os::{Connection, Environment};
use withy_store::Id;
use withy_trees::Result;

pub(crate) const LOCK: &str = "keeper";

pub(crate) const SOCKET: &str = "keeper.sock";

/// What a runner inherits from the process that submitted its job.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Submitter {
    pub(crate) program: Bytes,
    pub(crate) environment: Environment,
    pub(crate) umask: u32,
}

/// A client's request, as one line of JSON. The reply is a `Result<(), String>`. Repeating a
/// request is harmless.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    /// Start these queued jobs when they get a slot, with the submitter's environment.
    Queue { jobs: Vec<Id>, submitter: Submitter },
    /// Check the queue now.
    #[serde(rename = "look")]
    Wake,
    /// Run the chores.
    Chores,
    /// Run a command for the client's job. If accepted, the client then sends its standard streams.
    Relay(Invocation),
}

/// A command line, with the directory, environment and umask to run it in.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Invocation {
    pub(crate) program: Bytes,
    pub(crate) args: Vec<Bytes>,
    pub(crate) cwd: Bytes,
    pub(crate) environment: Environment,
    pub(crate) umask: u32,
}

pub(crate) fn reply(connection: &mut Connection, answer: Result<(), String>) -> io::Result<()> {
    connection.write_all(&[serde_json::to_vec(&answer)?, vec![b'\n']].concat())
}

#[cfg(all(test, unix))]
mod formats {
    #[test]
    fn match_their_samples() {
        crate::model::formats::assert_json::<super::Request>("jobs/keeper-request");
    }
}

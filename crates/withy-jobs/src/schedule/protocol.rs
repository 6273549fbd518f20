//! What clients send to the keeper's socket, and what it answers.

use std::io::{self, BufRead, BufReader, Write};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use withy_os::raw::Bytes;
use withy_os::{Connection, Environment, ProcessLimits};
use withy_store::Id;

pub(crate) const LOCK: &str = "keeper";

pub(crate) const SOCKET: &str = "keeper.sock";

/// What a runner inherits from the process that submitted its job.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Submitter {
    pub(crate) program: Bytes,
    pub(crate) environment: Environment,
    pub(crate) umask: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) limits: Option<ProcessLimits>,
}

/// A client's request, as one line of JSON. Repeating a request is harmless.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    /// Start these queued jobs when they get a slot, with the submitter's environment.
    Queue {
        jobs: Vec<Id>,
        submitter: Submitter,
        /// If not, the jobs are accepted even if no process covers their limits.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        can_start_standby: bool,
    },
    /// Check the queue now.
    #[serde(rename = "look")]
    Wake,
    /// Run the chores.
    Chores,
    /// Run a command for the client's job. If accepted, the client then sends its standard streams.
    Relay(Invocation),
    /// Ask for a standby if these limits outrank the keeper's.
    Compare(ProcessLimits),
    /// From a standby: use it from now on. This has no reply.
    Offer(Standby),
    /// To a standby: start the runner of a job that has got its slot.
    Start { job: Id, submitter: Submitter },
    /// To a standby: become the keeper. If accepted, the keeper then sends its standard streams.
    TakeOver(Handover),
}

/// The answer to a request, as one line of JSON.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    Ok(()),
    Err(String),
    /// The client's limits are better than those at hand. It should start a standby.
    NeedsStandby,
    /// Ask the process that listens on this socket.
    Redirect(String),
}

/// A process that starts jobs for the keeper.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Standby {
    pub(crate) socket: String,
    pub(crate) limits: ProcessLimits,
}

/// What a keeper knows that is not in the database.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Handover {
    pub(crate) queued: Vec<(Vec<Id>, Submitter)>,
    pub(crate) standbys: Vec<Standby>,
    pub(crate) wants_chores: bool,
}

/// A command line, with the directory, environment, umask and limits to run it in.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Invocation {
    pub(crate) program: Bytes,
    pub(crate) args: Vec<Bytes>,
    pub(crate) cwd: Bytes,
    pub(crate) environment: Environment,
    pub(crate) umask: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) limits: Option<ProcessLimits>,
}

/// Sends a request or a reply.
pub(crate) fn send(mut connection: &Connection, message: &impl Serialize) -> io::Result<()> {
    connection.write_all(&[serde_json::to_vec(message)?, vec![b'\n']].concat())
}

/// Sends `request`, and reads the reply.
pub(crate) fn exchange_within(
    connection: &Connection,
    request: &Request,
    timeout: Duration,
) -> io::Result<Reply> {
    connection.set_read_timeout(Some(timeout))?;
    connection.set_write_timeout(Some(timeout))?;
    send(connection, request)?;
    let mut line = String::new();
    BufReader::new(connection).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

#[cfg(all(test, unix))]
mod formats {
    #[test]
    fn match_their_samples() {
        crate::model::formats::assert_json::<super::Request>("jobs/keeper-request");
        crate::model::formats::assert_json::<super::Reply>("jobs/keeper-reply");
    }
}

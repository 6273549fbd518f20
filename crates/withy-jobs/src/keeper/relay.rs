//! Running a `withy` command for a job, outside of that job.
//!
//! The fence makes the home read-only, and all that a job starts ends with it. So inside a job,
//! `withy` hands its arguments and standard streams to the keeper. The keeper sees from the
//! connection which job is asking, and starts the command on its behalf.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use withy_os::raw::Bytes;
use withy_os::{Child, Connection, Dir, Environment, Listener, LogFailure, Mark};
use withy_trees::IoContext;

use super::client::exchange;
use super::{Request, SOCKET};
use crate::{Caller, Code, Error, ON_BEHALF_VARIABLE, Result, Service};

/// How long a command gets to clean up after its job has gone.
const GRACE: Duration = Duration::from_secs(1);

/// A command line, with the directory, environment and umask to run it in.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Invocation {
    program: Bytes,
    args: Vec<Bytes>,
    cwd: Bytes,
    environment: Environment,
    umask: u32,
}

/// A command that the keeper is running for a job.
#[derive(Debug)]
pub(super) struct Relayed {
    pub(super) child: Child,
    connection: Connection,
}

/// Asks the keeper to run `withy` with `args`, if `caller` is inside one of its jobs. Returns the
/// exit code.
pub fn relay(caller: &Caller, args: impl Iterator<Item = OsString>) -> Result<Option<i32>> {
    if caller.on_behalf_of.is_some() || !Mark::is_any_on_caller() {
        return Ok(None);
    }
    let connection =
        Dir::open(&caller.home.join(".")).and_then(|home| Listener::connect(&home, SOCKET));
    let Some(Some(connection)) = connection.or_debug("cannot reach the keeper") else {
        return Ok(None);
    };
    let request = Request::Relay(Invocation {
        program: caller.program.as_path().into(),
        args: args.map(|arg| arg.as_os_str().into()).collect(),
        cwd: caller.cwd.as_deref().unwrap_or("/".as_ref()).into(),
        environment: caller.environment.clone(),
        umask: withy_os::umask().cannot("read the umask")?,
    });
    // The job belongs to another home, or this keeper is exiting.
    if !matches!(exchange(&connection, &request), Ok(Ok(()))) {
        return Ok(None);
    }
    let finish = || {
        // Set first, because macOS refuses once the command has ended and the keeper has hung up.
        connection.set_read_timeout(None)?;
        withy_os::send_streams(&connection)?;
        let mut line = String::new();
        BufReader::new(&connection).read_line(&mut line)?;
        io::Result::Ok(line.trim().parse().ok())
    };
    let code = finish().cannot("reach the keeper")?;
    code.map(Some).ok_or_else(|| {
        Error::failed(Code::Keeper, "the keeper has died, or cannot run this command")
    })
}

impl Relayed {
    /// Replies to the request on `connection`, and starts its command if it comes from a job.
    pub(super) fn start(
        service: &Service,
        mut connection: Connection,
        invocation: Invocation,
    ) -> io::Result<Option<Self>> {
        let job = service
            .find_job_by_mark(|mark| mark.is_on_peer(&connection))
            .map_err(io::Error::other)?;
        super::server::reply(
            &mut connection,
            job.as_ref().map(drop).ok_or("no job of this home".into()),
        )?;
        let Some(job) = job else { return Ok(None) };
        tracing::debug!(job = %job.id, "running a command for a job");
        let [stdin, stdout, stderr] = withy_os::receive_streams(&connection)?;
        let Invocation { program, args, cwd, environment, umask } = invocation;
        let mut command = environment.command(program.as_path());
        command.args(args.iter().map(Bytes::as_path)).current_dir(cwd.as_path());
        command.env(ON_BEHALF_VARIABLE, job.id.as_str()).stdin(stdin).stdout(stdout).stderr(stderr);
        Ok(Some(Self { child: withy_os::detach(command, umask)?, connection }))
    }

    /// Sends the exit code once the command ends, or kills it if the client has gone. Returns
    /// whether it is still running.
    pub(super) fn tick(&mut self) -> bool {
        if withy_os::has_hung_up(&self.connection)
            || self.child.next(Duration::ZERO).or_warn("cannot watch a job's command").is_none()
        {
            self.child.end(GRACE).or_warn("cannot end a job's command");
            return false;
        }
        let Some(exit) = self.child.exit() else { return true };
        writeln!(self.connection, "{}", exit.shell_code()).or_debug("cannot pass an exit code on");
        false
    }
}

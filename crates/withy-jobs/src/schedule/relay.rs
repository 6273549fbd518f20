//! Running a `withy` command for a job, outside of that job.
//!
//! The fence makes the home read-only, and all that a job starts ends with it. So inside a job,
//! `withy` hands its arguments and standard streams to the keeper. The keeper sees from the
//! connection which job is asking, and starts the command on its behalf.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};

use withy_os::{Dir, LogFailure, Mark};
use withy_trees::{Code, Error, IoContext, Result};

use super::keeper::exchange;
use super::protocol::{Invocation, Reply, Request};
use crate::model::Caller;

/// Asks the keeper to run `withy` with `args`, if `caller` is inside one of its jobs. Returns the
/// exit code.
pub fn relay(caller: &Caller, args: impl Iterator<Item = OsString>) -> Result<Option<i32>> {
    if caller.on_behalf_of.is_some() || !Mark::is_any_on_caller() {
        return Ok(None);
    }
    let request = Request::Relay(Invocation {
        program: caller.program.as_path().into(),
        args: args.map(|arg| arg.as_os_str().into()).collect(),
        cwd: caller.cwd.as_deref().unwrap_or("/".as_ref()).into(),
        environment: caller.environment.clone(),
        umask: withy_os::umask().cannot("read the umask")?,
        limits: Some(withy_os::own_limits()),
    });
    let answer = Dir::open(&caller.home.join(".")).and_then(|home| exchange(&home, &request));
    // The job belongs to another home, or this keeper is exiting.
    let Some(Some((connection, Reply::Ok(())))) = answer.or_debug("cannot reach the keeper") else {
        return Ok(None);
    };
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

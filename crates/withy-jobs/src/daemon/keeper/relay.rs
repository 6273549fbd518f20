//! The keeper's side of a relayed command: starting it, and passing its exit code back.

use std::io::{self, Write};
use std::time::Duration;

use withy_os::raw::Bytes;
use withy_os::{Child, Connection, LogFailure};

use crate::context::Context;
use crate::model::ON_BEHALF_VARIABLE;
use crate::schedule::protocol::{Invocation, Reply, send};
use crate::state::authority::find_job_by_mark;

/// How long a command gets to clean up after its job has gone.
const GRACE: Duration = Duration::from_secs(1);

/// A command that the keeper is running for a job.
#[derive(Debug)]
pub(super) struct Relayed {
    pub(super) child: Child,
    connection: Connection,
}

impl Relayed {
    /// Replies to the request on `connection`, and starts its command if it comes from a job.
    pub(super) fn start(
        cx: &Context,
        connection: Connection,
        invocation: Invocation,
    ) -> io::Result<Option<Self>> {
        let job =
            find_job_by_mark(cx, |mark| mark.is_on_peer(&connection)).map_err(io::Error::other)?;
        let Some(job) = job else {
            return send(&connection, &Reply::Err("no job of this home".into())).map(|()| None);
        };
        send(&connection, &Reply::Ok(()))?;
        tracing::debug!(job = %job.id, "running a command for a job");
        let [stdin, stdout, stderr] = withy_os::receive_streams(&connection)?;
        let Invocation { program, args, cwd, environment, umask, limits } = invocation;
        let mut command = environment.command(program.as_path());
        command.args(args.iter().map(Bytes::as_path)).current_dir(cwd.as_path());
        command.env(ON_BEHALF_VARIABLE, job.id.as_str()).stdin(stdin).stdout(stdout).stderr(stderr);
        if let Some(limits) = &limits {
            withy_os::set_limits(&mut command, limits);
        }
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

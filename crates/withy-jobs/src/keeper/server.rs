//! The keeper's own loop.

use std::fs::OpenOptions;
use std::io::{self, BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Duration;

use withy_os::{Cancel, Child, Connection, Dir, Listener, Sharing};
use withy_trees::Context;

use super::{RUNNER_LOG, Request, SOCKET};
use crate::control::life_lock;
use crate::{RUNNER_COMMAND, Result, Service};

/// How often it looks after runners that an earlier keeper started.
const TICK: Duration = Duration::from_secs(1);
const CLIENT_PATIENCE: Duration = Duration::from_secs(2);

impl Service {
    /// Is the keeper until there is nothing left to do. `log` gets what went wrong on the way.
    pub fn keep(&self, log: impl Fn(&str)) -> Result<()> {
        let home = self.trees.home().path();
        let dir = Dir::open(home).at("open", home)?;
        let listener = Listener::bind(&dir, SOCKET).cannot("listen for jobs")?;
        let mut runners: Vec<Child> = Vec::new();
        loop {
            if let Some(connection) = listener.accept(&runners, TICK).cannot("accept a job")?
                && let Err(error) = self.serve(connection, &mut runners)
            {
                log(&format!("a request failed: {error}"));
            }
            runners.retain_mut(|runner| {
                runner.next(Duration::ZERO).is_ok() && runner.exit().is_none()
            });
            let unfinished = self.trees.store().unfinished_jobs()?;
            // Each of its own runners stands for one job, so only other jobs can be lost.
            if unfinished.len() > runners.len() {
                unfinished
                    .iter()
                    .filter_map(|id| self.settle_job(id).err())
                    .for_each(|error| log(&error.message));
            }
            if runners.is_empty() && self.trees.store().unfinished_jobs()?.is_empty() {
                // A client that connects just now gets no answer, and starts the next keeper.
                return dir.remove_file(SOCKET.as_bytes()).cannot("remove the keeper's socket");
            }
        }
    }

    fn serve(&self, mut connection: Connection, runners: &mut Vec<Child>) -> io::Result<()> {
        connection.set_read_timeout(Some(CLIENT_PATIENCE))?;
        let mut line = String::new();
        BufReader::new(&connection).read_line(&mut line)?;
        // The parser's own message could quote the client's environment.
        let request = serde_json::from_str(&line).map_err(|_| {
            "the keeper is of another version of Withy; try again once its jobs have ended"
                .to_owned()
        });
        let answer =
            request.and_then(|request| self.start_runner(request).map_err(|error| error.message));
        let answer = answer.map(|runner| runners.push(runner));
        connection.write_all(&[serde_json::to_vec(&answer)?, vec![b'\n']].concat())
    }

    fn start_runner(&self, request: Request) -> Result<Child> {
        let Request::Run { job, program, environment, umask } = request;
        let home = self.trees.home();
        let life = home.lock(&life_lock(&job), Sharing::Shared, &Cancel::default())?;
        let folder = home.data(&job);
        withy_os::create_private_dir(&folder).at("create", &folder)?;
        let path = folder.join(RUNNER_LOG);
        let log = OpenOptions::new().append(true).create(true).open(&path).at("open", &path)?;
        let mut command = environment.command(program.as_path());
        command.args([RUNNER_COMMAND, job.as_str()]).current_dir("/");
        command.stdin(life.hand_over()).stdout(Stdio::null()).stderr(log);
        withy_os::detach(command, umask).at("start", program.as_path())
    }
}

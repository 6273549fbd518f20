//! The keeper's own loop.

use std::io::{self, BufRead, BufReader, Write};
use std::process::Stdio;
use std::rc::Rc;
use std::time::{Duration, Instant};

use withy_os::{Child, Connection, Dir, Listener};
use withy_store::EventKind;
use withy_trees::Context;

use super::dispatch::Dispatcher;
use super::relay::Relayed;
use super::{Request, SOCKET};
use crate::config::Config;
use crate::{CHORES_COMMAND, Result, Service};

/// How often it looks at the clock, the config, and runners that an earlier keeper started.
const TICK: Duration = Duration::from_secs(1);
const NOTIFY_LIMIT: Duration = Duration::from_secs(30);
const CLIENT_PATIENCE: Duration = Duration::from_secs(2);
/// Chores that fail before they are marked as begun stay due.
const RETRY_AFTER: Duration = Duration::from_secs(60);
const OTHER_VERSION: &str =
    "the keeper is of another version of Withy; try again once its jobs have ended";

struct Keeper<'a> {
    service: &'a Service,
    config: Rc<Config>,
    dispatcher: Dispatcher<'a>,
    relayed: Vec<Relayed>,
    /// The notify commands, each with its start.
    notifiers: Vec<(Child, Instant)>,
    chores: Option<Child>,
    wants_chores: bool,
    last_chores: Option<Instant>,
    last_look_at_couriers: Instant,
    /// Until then, it waits for the submitter that may have started it.
    expects_jobs_until: Option<Instant>,
}

impl Service {
    /// Is the keeper until there is nothing left to do. `log` gets what went wrong on the way.
    pub fn keep(&self, log: impl Fn(&str)) -> Result<()> {
        let (home, store) = (self.trees.home().path(), self.trees.store());
        let dir = Dir::open(home).at("open", home)?;
        let dispatcher = Dispatcher::new(self)?;
        let listener = Listener::bind(&dir, SOCKET).cannot("listen for jobs")?;
        let wants_chores = !store.trees_with_trash()?.is_empty()
            || self.trees.is_refill_due()
            || !store.trees_whose_last_event_is(EventKind::CloseRequested)?.is_empty();
        let has_jobs = !store.unfinished_jobs()?.is_empty();
        let mut keeper = Keeper {
            service: self,
            config: Rc::default(),
            dispatcher,
            relayed: Vec::new(),
            notifiers: Vec::new(),
            chores: None,
            wants_chores,
            last_chores: None,
            last_look_at_couriers: Instant::now(),
            expects_jobs_until: has_jobs.then(|| Instant::now() + CLIENT_PATIENCE),
        };
        while keeper.tend(&log)? {
            let children = keeper.dispatcher.runners().chain(&keeper.chores);
            let children = children.chain(keeper.relayed.iter().map(|relayed| &relayed.child));
            let children = children.chain(keeper.notifiers.iter().map(|(child, _)| child));
            if let Some(connection) = listener.accept(children, TICK).cannot("accept a request")?
                && let Err(error) = keeper.serve(connection)
            {
                log(&format!("a request failed: {error}"));
            }
        }
        // A client that connects just now gets no answer, and starts the next keeper.
        dir.remove_file(SOCKET.as_bytes()).cannot("remove the keeper's socket")
    }
}

impl Keeper<'_> {
    /// Sees to the jobs and the chores. Says whether there is a reason to stay.
    fn tend(&mut self, log: impl Fn(&str)) -> Result<bool> {
        let (service, store) = (self.service, self.service.trees.store());
        let caller = &service.caller;
        // A config that is being edited must not lift a limit.
        if let Ok(config) = Config::load(&caller.config_file, &caller.environment) {
            self.config = Rc::new(config);
        }
        let config = Rc::clone(&self.config);
        // Read first: a job that ends after this has its notice seen to in another round.
        let had_jobs = !store.jobs_under_way()?.is_empty();
        self.relayed.retain_mut(Relayed::tend);
        self.chores.take_if(|chores| !lives(chores));
        self.dispatcher.tend(config.limits(), |error| log(&error.message))?;

        if self.last_look_at_couriers.elapsed() >= TICK {
            self.last_look_at_couriers = Instant::now();
            service.revive_couriers().unwrap_or_else(|error| log(&error.message));
        }
        self.notify(&config.notify.command, &log)?;
        let may_retry = self.last_chores.is_none_or(|last| last.elapsed() > RETRY_AFTER);
        if self.chores.is_none()
            && (self.wants_chores || (may_retry && service.is_chore_due(&config)?))
        {
            (self.wants_chores, self.last_chores) = (false, Some(Instant::now()));
            self.chores = self
                .start_chores()
                .inspect_err(|error| log(&format!("cannot start the chores: {error}")))
                .ok();
        }
        Ok(self.dispatcher.is_busy()
            || self.expects_jobs_until.is_some_and(|until| Instant::now() < until)
            || self.chores.is_some()
            || !self.relayed.is_empty()
            || !self.notifiers.is_empty()
            || !store.jobs_under_way()?.is_empty()
            || (had_jobs && !config.notify.command.is_empty())
            || service.has_trees_to_close(&config)?)
    }

    /// Starts `command` for each notice, and ends those that take too long.
    fn notify(&mut self, command: &[String], log: impl Fn(&str)) -> Result<()> {
        self.notifiers.retain_mut(|(child, start)| {
            if start.elapsed() > NOTIFY_LIMIT {
                let _ = child.end(Duration::ZERO);
            }
            lives(child)
        });
        while let Some(notice) = self.service.trees.store().take_notice()? {
            match command
                .split_first()
                .map(|(program, args)| self.service.deliver(notice, program, args))
            {
                Some(Ok(child)) => self.notifiers.push((child, Instant::now())),
                Some(Err(error)) => log(&error.message),
                None => {}
            }
        }
        Ok(())
    }

    fn serve(&mut self, mut connection: Connection) -> io::Result<()> {
        connection.set_read_timeout(Some(CLIENT_PATIENCE))?;
        let mut line = String::new();
        BufReader::new(&connection).read_line(&mut line)?;
        let answer = match serde_json::from_str(&line) {
            Ok(Request::Queue { jobs, submitter }) => {
                self.expects_jobs_until = None;
                self.dispatcher.take(jobs, submitter).map_err(|error| error.message)
            }
            Ok(Request::Look) => Ok(()),
            Ok(Request::Chores) => {
                self.wants_chores = true;
                Ok(())
            }
            Ok(Request::Relay(invocation)) => {
                self.relayed.extend(Relayed::start(self.service, connection, invocation)?);
                return Ok(());
            }
            // The parser's own message could quote the client's environment.
            Err(_) => Err(OTHER_VERSION.to_owned()),
        };
        reply(&mut connection, answer)
    }

    fn start_chores(&self) -> io::Result<Child> {
        let caller = &self.service.caller;
        let mut command = caller.environment.command(&caller.program);
        command.arg(CHORES_COMMAND).stdin(Stdio::null());
        withy_os::detach(command, withy_os::umask()?)
    }
}

pub(super) fn reply(connection: &mut Connection, answer: Result<(), String>) -> io::Result<()> {
    connection.write_all(&[serde_json::to_vec(&answer)?, vec![b'\n']].concat())
}

fn lives(child: &mut Child) -> bool {
    child.next(Duration::ZERO).is_ok() && child.exit().is_none()
}

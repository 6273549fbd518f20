//! The keeper: one detached process per home, and the only one that gives jobs their slots.
//!
//! It is started on demand and exits when idle. Its lock is its standard input, so there is never a
//! second keeper, and a killed one is simply replaced. A [standby] is the same program on another
//! duty.

mod dispatch;
mod quarantine;
mod relay;
mod standby;

use std::io::{self, BufRead, BufReader};
use std::process::Stdio;
use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use withy_os::{Child, Connection, Dir, Environment, Exit, Listener, LogFailure};
use withy_store::EventKind;
use withy_trees::{IoContext, Result};

use crate::config::{Config, Limits};
use crate::context::Context;
use crate::model::CHORES_COMMAND;
use crate::remote::sync::restart_host_syncs;
use crate::schedule::chores::{has_trees_to_close, is_chore_due};
use crate::schedule::keeper::{KEEPER_FAILURE, background_command};
use crate::schedule::protocol::{Handover, Reply, Request, SOCKET, Standby, send};
use crate::state::notice::{notify_failure_subject, start_notifier};
use dispatch::Dispatcher;
use relay::Relayed;
use standby::{Standbys, Starter};

/// How often the keeper checks the clock, the config, and runners that an earlier keeper started.
const TICK: Duration = Duration::from_secs(1);

const NOTIFY_TIMEOUT: Duration = Duration::from_secs(30);

const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);

/// Chores that fail before recording their start stay due, so retries are spaced out.
const RETRY_AFTER: Duration = Duration::from_secs(60);

const OTHER_VERSION: &str =
    "the keeper is of another version of Withy; try again once its jobs have ended";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Duty {
    Keep,
    StandBy,
}

struct Keeper<'a> {
    cx: &'a Context,
    duty: Duty,
    standbys: Standbys<'a>,
    config: Rc<Config>,
    is_config_valid: bool,
    dispatcher: Dispatcher<'a>,
    relayed: Vec<Relayed>,
    notifiers: Vec<Notifier>,
    chores: Option<Child>,
    wants_chores: bool,
    last_chores: Option<Instant>,
    last_host_sync_check: Instant,
    /// Until then the keeper waits for a request from the submitter that may have started it.
    expects_jobs_until: Option<Instant>,
    /// The errors of the last round, which are not logged again.
    errors: Vec<String>,
}

/// A run of the user's notify command.
struct Notifier {
    child: Child,
    start: Instant,
    command: Vec<String>,
}

/// Runs the keeper until it has nothing left to do. `on_submit` is given the environment of each
/// submitter, which may ask for a more detailed log.
pub(super) fn run(cx: &Context, duty: Duty, on_submit: impl Fn(&Environment)) -> Result<()> {
    withy_os::raise_soft_limits();
    let home = cx.home().path();
    let store = cx.store();
    let dir = Dir::open(home).at("open", home)?;
    if duty == Duty::Keep {
        store.drop_environments()?;
    }
    let wants_chores = !store.trees_with_trash()?.is_empty()
        || cx.trees.is_refill_due()
        || !store.trees_whose_last_event_is(EventKind::CloseRequested)?.is_empty();
    let has_jobs = !store.unfinished_jobs()?.is_empty();
    let mut keeper = Keeper {
        cx,
        duty,
        standbys: Standbys::new(&dir).cannot("name a socket")?,
        config: Rc::default(),
        is_config_valid: true,
        dispatcher: Dispatcher::new(cx),
        relayed: Vec::new(),
        notifiers: Vec::new(),
        chores: None,
        wants_chores,
        last_chores: None,
        last_host_sync_check: Instant::now(),
        expects_jobs_until: has_jobs.then(|| Instant::now() + CLIENT_TIMEOUT),
        errors: Vec::new(),
    };
    let listener = Listener::bind(&dir, keeper.socket()).cannot("listen for jobs")?;
    tracing::debug!(?duty, "keeper started");
    while if keeper.duty == Duty::Keep { keeper.tick() } else { keeper.tick_standby() } {
        let children = keeper.dispatcher.runners().chain(&keeper.chores);
        let children = children.chain(keeper.relayed.iter().map(|relayed| &relayed.child));
        let children = children.chain(keeper.notifiers.iter().map(|notifier| &notifier.child));
        let accepted = listener.accept(children, TICK);
        // Otherwise it would watch a database that no other process uses.
        if store.is_replaced() {
            tracing::warn!("exiting, because the database was replaced");
            break;
        }
        match accepted {
            Ok(None) => {}
            Ok(Some(connection)) => {
                keeper.serve(connection, &on_submit).or_warn("a request failed");
            }
            Err(error) => {
                tracing::warn!("cannot accept a request: {error}");
                thread::sleep(TICK);
            }
        }
    }
    tracing::debug!("keeper exiting");
    // A client that connects just now gets no answer, and starts the next keeper.
    dir.remove_file(keeper.socket().as_bytes()).cannot("remove the keeper's socket")
}

impl Keeper<'_> {
    fn socket(&self) -> &str {
        if self.duty == Duty::Keep { SOCKET } else { &self.standbys.own.socket }
    }

    /// Looks after a standby's children. It stays while it has any, or there is a keeper.
    fn tick_standby(&mut self) -> bool {
        let mut errors = Vec::new();
        self.dispatcher.reap(&mut errors);
        self.relayed.retain_mut(Relayed::tick);
        self.reap_chores();
        errors.extend(self.reap_notifiers().err());
        errors.iter().for_each(|error| tracing::warn!("{error}"));
        self.standbys.offer() || self.is_busy()
    }

    fn is_busy(&self) -> bool {
        self.dispatcher.is_busy()
            || self.chores.is_some()
            || !self.relayed.is_empty()
            || !self.notifiers.is_empty()
    }

    /// Does one round of work on jobs, notifications and chores. Returns whether to keep running.
    ///
    /// No error stops the keeper, because the environments of queued jobs would be lost with it.
    fn tick(&mut self) -> bool {
        let cx = self.cx;
        let store = self.cx.store();
        let limits = self.reload_config();
        let config = Rc::clone(&self.config);
        // Read first: a job that ends after this gets another round for its notification.
        let has_jobs = || store.active_jobs().is_ok_and(|jobs| !jobs.is_empty());
        let had_jobs = has_jobs();
        self.relayed.retain_mut(Relayed::tick);
        let mut errors = Vec::new();
        let outcomes = [
            self.dispatcher.tick(limits, &mut self.standbys, &mut errors),
            self.restart_host_syncs(),
            self.notify(&config.notify.command),
            self.tick_chores(&config),
        ];
        errors.extend(outcomes.into_iter().filter_map(Result::err));
        self.report_errors(errors.into_iter().map(|error| error.message).collect());
        self.is_busy()
            || self.expects_jobs_until.is_some_and(|until| Instant::now() < until)
            || has_jobs()
            || (had_jobs && !config.notify.command.is_empty())
            || has_trees_to_close(cx.store(), &config).or_warn("cannot look for trees to close")
                == Some(true)
    }

    /// Reads the config again and returns its limits. While it is invalid, as during an edit, there
    /// are none: the defaults could be higher, and no runner could start anyway.
    fn reload_config(&mut self) -> Option<Limits> {
        let caller = &self.cx.caller;
        let loaded = Config::load(&caller.config_file, &caller.environment);
        let was_valid = std::mem::replace(&mut self.is_config_valid, loaded.is_ok());
        if was_valid && !self.is_config_valid {
            // The error itself quotes the file.
            tracing::warn!("no job starts until {} is valid", caller.config_file.display());
        }
        self.config = Rc::new(loaded.ok()?);
        Some(self.config.limits())
    }

    /// Logs new errors, and records the first for `doctor`.
    fn report_errors(&mut self, errors: Vec<String>) {
        for message in errors.iter().filter(|message| !self.errors.contains(message)) {
            tracing::warn!("{message}");
        }
        if errors.is_empty() || errors != self.errors {
            let first = errors.first().map(String::as_str);
            self.cx
                .store()
                .set_failure(KEEPER_FAILURE, first)
                .or_debug("cannot record the keeper's state");
        }
        self.errors = errors;
    }

    fn restart_host_syncs(&mut self) -> Result<()> {
        if self.last_host_sync_check.elapsed() < TICK {
            return Ok(());
        }
        self.last_host_sync_check = Instant::now();
        restart_host_syncs(self.cx)
    }

    fn reap_chores(&mut self) {
        if let Some(chores) = self.chores.take_if(|chores| !is_running(chores))
            && chores.exit() != Some(Exit::Code(0))
        {
            tracing::warn!(exit = ?chores.exit(), "the chores failed");
        }
    }

    fn tick_chores(&mut self, config: &Config) -> Result<()> {
        self.reap_chores();
        let may_retry = self.last_chores.is_none_or(|last| last.elapsed() > RETRY_AFTER);
        if self.chores.is_none()
            && (self.wants_chores || (may_retry && is_chore_due(self.cx, config)?))
        {
            (self.wants_chores, self.last_chores) = (false, Some(Instant::now()));
            self.chores = Some(self.start_chores().cannot("start the chores")?);
        }
        Ok(())
    }

    /// Runs `command` for each notice.
    fn notify(&mut self, command: &[String]) -> Result<()> {
        self.reap_notifiers()?;
        while let Some(notice) = self.cx.store().take_notice()? {
            let Some((program, args)) = command.split_first() else { continue };
            match start_notifier(&self.cx.caller, notice, program, args) {
                Ok(child) => self.notifiers.push(Notifier {
                    child,
                    start: Instant::now(),
                    command: command.into(),
                }),
                Err(error) => self.record_notification(command, Some(&error.message))?,
            }
        }
        Ok(())
    }

    /// Kills the runs of the notify command that time out, and records the outcomes.
    fn reap_notifiers(&mut self) -> Result<()> {
        let ended: Vec<_> = self.notifiers.extract_if(.., Notifier::has_ended).collect();
        ended
            .iter()
            .try_for_each(|it| self.record_notification(&it.command, it.failure().as_deref()))
    }

    fn record_notification(&self, command: &[String], failure: Option<&str>) -> Result<()> {
        // Its output goes to the log too, which is rotated only when a line is logged.
        match failure {
            Some(failure) => tracing::warn!("{failure}"),
            None => tracing::info!("the notify command succeeded"),
        }
        Ok(self.cx.store().set_failure(&notify_failure_subject(command), failure)?)
    }

    fn serve(
        &mut self,
        connection: Connection,
        on_submit: impl Fn(&Environment),
    ) -> io::Result<()> {
        connection.set_read_timeout(Some(CLIENT_TIMEOUT))?;
        let mut line = String::new();
        // The keeper connects just to see whether a standby lives.
        if BufReader::new(&connection).read_line(&mut line)? == 0 {
            return Ok(());
        }
        // The parser's own message could quote the client's environment.
        let Ok(request) = serde_json::from_str(&line) else {
            tracing::warn!("cannot parse a request");
            return send(&connection, &Reply::Err(OTHER_VERSION.into()));
        };
        let reply_to =
            |result: Result<()>| result.map_or_else(|it| Reply::Err(it.message), Reply::Ok);
        let reply = match (self.duty, request) {
            (duty, Request::Relay(invocation)) => {
                match (duty, self.standbys.starter_for(invocation.limits.as_ref())) {
                    (_, Starter::Standby(socket)) => Reply::Redirect(socket),
                    (Duty::StandBy, Starter::Nobody) => Reply::Redirect(SOCKET.into()),
                    _ => {
                        self.relayed.extend(Relayed::start(self.cx, connection, invocation)?);
                        return Ok(());
                    }
                }
            }
            (_, Request::Start { job, submitter }) => {
                let life = self.dispatcher.lock_life(&job);
                reply_to(life.and_then(|life| self.dispatcher.start_runner(&job, &submitter, life)))
            }
            (Duty::Keep, Request::Queue { jobs, submitter, can_start_standby }) => {
                on_submit(&submitter.environment);
                let starter = self.standbys.starter_for(submitter.limits.as_ref());
                if can_start_standby && matches!(starter, Starter::Nobody) {
                    Reply::NeedsStandby
                } else {
                    self.expects_jobs_until = None;
                    reply_to(self.dispatcher.take(jobs, submitter))
                }
            }
            (Duty::Keep, Request::Compare(limits)) if self.standbys.lack(&limits) => {
                Reply::NeedsStandby
            }
            (Duty::Keep, Request::Wake | Request::Compare(_)) => Reply::Ok(()),
            (Duty::Keep, Request::Chores) => {
                self.wants_chores = true;
                Reply::Ok(())
            }
            (Duty::Keep, Request::Offer(standby)) => return self.accept_offer(standby),
            (Duty::Keep, Request::TakeOver(_)) => Reply::Err("this is the keeper".into()),
            (Duty::StandBy, Request::TakeOver(handover)) => {
                return self.take_over(&connection, handover);
            }
            // These came before it handed over. An offer is repeated anyway.
            (Duty::StandBy, Request::Offer(_)) => return Ok(()),
            (Duty::StandBy, _) => Reply::Redirect(SOCKET.into()),
        };
        send(&connection, &reply)
    }

    /// Notes `standby`, and hands over to it if it is new and outranks this process.
    fn accept_offer(&mut self, standby: Standby) -> io::Result<()> {
        if self.standbys.add(standby.clone()) && standby.limits.outranks(&self.standbys.own.limits)
        {
            let handover = Handover {
                queued: self.dispatcher.queued(),
                standbys: self.standbys.all(),
                wants_chores: self.wants_chores,
            };
            self.standbys.hand_over(&standby.socket, handover)?;
            self.dispatcher.forget_queued();
            (self.duty, self.wants_chores) = (Duty::StandBy, false);
            tracing::debug!("handed over to a keeper with better limits");
        }
        Ok(())
    }

    fn take_over(&mut self, connection: &Connection, handover: Handover) -> io::Result<()> {
        send(connection, &Reply::Ok(()))?;
        self.standbys.take_over(connection)?;
        self.duty = Duty::Keep;
        self.wants_chores |= handover.wants_chores;
        for (jobs, submitter) in handover.queued {
            self.dispatcher.hold(jobs, submitter);
        }
        for standby in handover.standbys {
            self.standbys.add(standby);
        }
        Ok(())
    }

    fn start_chores(&self) -> io::Result<Child> {
        let mut command = background_command(&self.cx.caller, &[CHORES_COMMAND]);
        command.stdin(Stdio::null());
        withy_os::detach(command, withy_os::umask()?)
    }
}

impl Notifier {
    fn has_ended(&mut self) -> bool {
        if self.start.elapsed() > NOTIFY_TIMEOUT {
            self.child.end(Duration::ZERO).or_warn("cannot end the notify command");
        }
        !is_running(&mut self.child)
    }

    fn failure(&self) -> Option<String> {
        let how = match self.child.exit()? {
            Exit::Code(0) => return None,
            _ if self.start.elapsed() > NOTIFY_TIMEOUT => {
                format!("was ended after {} s", NOTIFY_TIMEOUT.as_secs())
            }
            exit => format!("exited with {}", exit.shell_code()),
        };
        Some(format!("the notify command {} {how}", self.command.first()?))
    }
}

fn is_running(child: &mut Child) -> bool {
    child.next(Duration::ZERO).or_warn("cannot watch a child process").is_some()
        && child.exit().is_none()
}

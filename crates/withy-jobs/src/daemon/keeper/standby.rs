//! Standbys: processes that start jobs whose limits the keeper cannot give.
//!
//! Without privileges a process cannot raise a hard limit or lower its niceness. So a submitter
//! whose limits the keeper does not cover starts a standby, which inherits them. If that outranks
//! the keeper, the two swap roles, so that the keeper's own work gets the better limits too.
//!
//! Only the keeper waits for a reply from the other, so they cannot deadlock.

use std::io;
use std::time::Duration;

use withy_os::{Connection, Dir, Listener, LogFailure, ProcessLimits};

use crate::schedule::protocol::{Handover, Reply, Request, SOCKET, Standby, exchange_within, send};

/// A standby may have the lowest priority on a busy machine.
const TIMEOUT: Duration = Duration::from_secs(30);

/// The standbys that the keeper knows.
pub(super) struct Standbys<'a> {
    home: &'a Dir,
    /// This process, as a standby.
    pub(super) own: Standby,
    known: Vec<Standby>,
}

/// Which process can start a child with some limits.
pub(super) enum Starter {
    This,
    /// The standby that listens on this socket.
    Standby(String),
    Nobody,
}

impl<'a> Standbys<'a> {
    pub(super) fn new(home: &'a Dir) -> io::Result<Self> {
        let socket = format!("standby-{}.sock", withy_os::random_name(8)?);
        let own = Standby { socket, limits: withy_os::own_limits() };
        Ok(Self { home, own, known: Vec::new() })
    }

    /// Returns whether `standby` is new.
    pub(super) fn add(&mut self, standby: Standby) -> bool {
        let is_new = standby != self.own && !self.known.contains(&standby);
        self.known.extend(is_new.then_some(standby));
        is_new
    }

    /// The standbys, and this process as one.
    pub(super) fn all(&self) -> Vec<Standby> {
        self.known.iter().chain([&self.own]).cloned().collect()
    }

    /// Whether `limits` outrank those of this process, and no standby has offered them yet.
    pub(super) fn lack(&self, limits: &ProcessLimits) -> bool {
        limits.outranks(&self.own.limits) && !self.known.iter().any(|it| it.limits.covers(limits))
    }

    /// Finds a process that covers `limits`, and forgets those that have died.
    pub(super) fn starter_for(&mut self, limits: Option<&ProcessLimits>) -> Starter {
        let Some(limits) = limits.filter(|limits| !self.own.limits.covers(limits)) else {
            return Starter::This;
        };
        while let Some(index) = self.known.iter().position(|it| it.limits.covers(limits)) {
            if self.connect(&self.known[index].socket).is_ok() {
                return Starter::Standby(self.known[index].socket.clone());
            }
            let dead = self.known.remove(index);
            self.home.remove_file(dead.socket.as_bytes()).or_debug("cannot remove a socket");
        }
        Starter::Nobody
    }

    /// Sends `request` to the standby on `socket`, which must accept it.
    pub(super) fn ask(&self, socket: &str, request: &Request) -> io::Result<Connection> {
        let connection = self.connect(socket)?;
        match exchange_within(&connection, request, TIMEOUT)? {
            Reply::Ok(()) => Ok(connection),
            other => Err(io::Error::other(format!("the standby answers {other:?}"))),
        }
    }

    /// Tells the keeper of this standby, which also wakes it. Returns whether there is a keeper.
    pub(super) fn offer(&self) -> bool {
        let Ok(connection) = self.connect(SOCKET) else { return false };
        send(&connection, &Request::Offer(self.own.clone())).or_debug("cannot reach the keeper");
        true
    }

    /// Makes the standby on `socket` the keeper, and this process a standby. An error changes
    /// nothing.
    pub(super) fn hand_over(&mut self, socket: &str, handover: Handover) -> io::Result<()> {
        let name = self.own.socket.as_bytes();
        self.home.hard_link(SOCKET.as_bytes(), self.home, name)?;
        // The lock is the standard input. It changes hands without ever being free.
        let sent = self
            .ask(socket, &Request::TakeOver(handover))
            .and_then(|connection| withy_os::send_streams(&connection));
        if sent.is_err() {
            return self.home.remove_file(name).and(sent);
        }
        withy_os::replace_input(None).or_warn("cannot let go of the keeper's lock");
        self.known.clear();
        Ok(())
    }

    /// Takes the lock from the keeper on `connection`, and then its socket's name.
    pub(super) fn take_over(&self, connection: &Connection) -> io::Result<()> {
        connection.set_read_timeout(None)?;
        withy_os::replace_input(Some(&withy_os::receive_streams(connection)?))?;
        let renamed = self.home.replace(self.own.socket.as_bytes(), self.home, SOCKET.as_bytes());
        // Nobody could reach this keeper, so another must be able to start.
        renamed.or_else(|error| withy_os::replace_input(None).and(Err(error)))
    }

    fn connect(&self, socket: &str) -> io::Result<Connection> {
        Listener::connect(self.home, socket)?.ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

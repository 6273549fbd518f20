//! A child process whose pipes never block its parent.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, FdFlags};
use rustix::process::{Pid, Signal, WaitOptions};

use super::start::IS_LOWERED;
use super::wait_for_any;
use crate::system::{ChildHandle, pass_marks_on};
use crate::{Activity, Exit, FileLock, Session};

const CHUNK: usize = 64 << 10;

/// What the child becomes the leader of.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Leads {
    Nothing,
    Group,
    Session,
}

impl Session {
    fn leads(self) -> Leads {
        match self {
            // A new session would get a full CPU share again, and ours has no terminal either.
            Self::Own | Self::NoTerminal if IS_LOWERED.load(Ordering::Relaxed) => Leads::Group,
            Self::NoTerminal if *HAS_NO_TERMINAL => Leads::Group,
            Self::Own | Self::NoTerminal => Leads::Session,
            Self::Parent => Leads::Nothing,
        }
    }
}

static HAS_NO_TERMINAL: LazyLock<bool> = LazyLock::new(|| {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    matches!(rustix::fs::open("/dev/tty", flags, Mode::empty()), Err(Errno::NXIO))
});

/// A running or ended child.
#[derive(Debug)]
pub struct Child {
    pub(crate) handle: ChildHandle,
    input: Option<OwnedFd>,
    unsent: VecDeque<u8>,
    closes_input: bool,
    outputs: [Option<OwnedFd>; 2],
    /// The output that was read last; they take turns, so that a flood hides nothing.
    turn: usize,
    buffer: Vec<u8>,
}

impl Child {
    /// Starts `command` with three pipes. It inherits `locks`.
    pub fn spawn(mut command: Command, session: Session, locks: &[&FileLock]) -> io::Result<Self> {
        let inherited: Vec<_> = locks.iter().filter_map(|lock| lock.descriptor()).collect();
        let leads = session.leads();
        let prepare = move || {
            match leads {
                Leads::Group => rustix::process::setpgid(None, None)?,
                Leads::Session => _ = rustix::process::setsid()?,
                Leads::Nothing => {}
            }
            for &descriptor in &inherited {
                // SAFETY: `locks` is borrowed, and so open, until `spawn` has returned.
                let descriptor = unsafe { BorrowedFd::borrow_raw(descriptor) };
                rustix::io::fcntl_setfd(descriptor, FdFlags::empty())?;
            }
            Ok(())
        };
        // SAFETY: `prepare` makes only async-signal-safe system calls, and allocates nothing.
        unsafe { command.pre_exec(prepare) };
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self::start(command, session)
    }

    /// Like [`Self::spawn`], and quicker if the program is named by its absolute path. `command`
    /// must come from [`Environment::command`](crate::Environment::command).
    pub fn spawn_quickly(
        command: Command,
        session: Session,
        locks: &[&FileLock],
    ) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        if std::path::Path::new(command.get_program()).is_absolute() {
            let inherited: Vec<_> = locks.iter().filter_map(|lock| lock.descriptor()).collect();
            let (stdin, input) = io::pipe()?;
            let (output, stdout) = io::pipe()?;
            let (errors, stderr) = io::pipe()?;
            // On failure, fall back to `spawn`, which can also run a script without a shebang.
            if let Ok(pid) = crate::linux::spawn(
                &command,
                session.leads(),
                [&stdin, &stdout, &stderr],
                &inherited,
            ) {
                let outputs = [Some(output.into()), Some(errors.into())];
                return Self::hold(pid, session, Some(input.into()), outputs);
            }
        }
        Self::spawn(command, session, locks)
    }

    pub(super) fn start(mut command: Command, session: Session) -> io::Result<Self> {
        pass_marks_on(&mut command);
        let child = command.spawn()?;
        let pid = Pid::from_child(&child);
        let outputs = [child.stdout.map(OwnedFd::from), child.stderr.map(OwnedFd::from)];
        Self::hold(pid, session, child.stdin.map(OwnedFd::from), outputs)
    }

    /// Wraps the unreaped child `pid`.
    fn hold(
        pid: Pid,
        session: Session,
        input: Option<OwnedFd>,
        outputs: [Option<OwnedFd>; 2],
    ) -> io::Result<Self> {
        let handle = ChildHandle::new(pid, session != Session::Parent).inspect_err(|_| {
            let _ = rustix::process::kill_process(pid, Signal::KILL)
                .and_then(|()| rustix::process::waitpid(Some(pid), WaitOptions::empty()));
        })?;
        for pipe in outputs.iter().chain([&input]).flatten() {
            rustix::io::ioctl_fionbio(pipe, true)?;
        }
        Ok(Self {
            handle,
            input,
            unsent: VecDeque::new(),
            closes_input: false,
            outputs,
            turn: 0,
            buffer: Vec::new(),
        })
    }

    /// Queues `bytes` for the child's input.
    pub fn send(&mut self, bytes: &[u8]) {
        if self.input.is_some() {
            self.unsent.extend(bytes);
        }
    }

    /// Closes the child's input once all that is queued has been sent.
    pub fn close_input(&mut self) {
        self.closes_input = true;
    }

    /// How the child ended, once [`Self::next`] has seen it end.
    pub fn exit(&self) -> Option<Exit> {
        self.handle.exit()
    }

    /// Sends what it can, and waits up to `timeout` for output or the child's end.
    pub fn next(&mut self, timeout: Duration) -> io::Result<Activity<'_>> {
        self.flush();
        let mut watched = Vec::with_capacity(4);
        if self.exit().is_none() {
            watched.push(self.exit_event());
        }
        watched.extend(self.outputs.iter().flatten().map(|pipe| PollFd::new(pipe, PollFlags::IN)));
        if let Some(input) = &self.input
            && !self.unsent.is_empty()
        {
            watched.push(PollFd::new(input, PollFlags::OUT));
        }
        wait_for_any(&mut watched, timeout)?;
        if self.exit().is_none() && !watched[0].revents().is_empty() {
            self.handle.poll_exit()?;
        }
        self.read()
    }

    /// Ends the child, with its process group if it leads one, giving it `grace` to clean up.
    pub fn end(&mut self, grace: Duration) -> io::Result<()> {
        if self.handle.is_reaped() {
            return Ok(());
        }
        self.handle.signal(Signal::TERM);
        let deadline = Instant::now() + grace;
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            let mut watched = [self.exit_event()];
            wait_for_any(&mut watched, left)?;
            if !watched[0].revents().is_empty() {
                break;
            }
        }
        self.handle.signal(Signal::KILL);
        self.handle.reap()
    }

    pub(crate) fn exit_event(&self) -> PollFd<'_> {
        PollFd::new(self.handle.exit_fd(), PollFlags::IN)
    }

    fn flush(&mut self) {
        while let Some(input) = &self.input
            && !self.unsent.is_empty()
        {
            match rustix::io::write(input, self.unsent.as_slices().0) {
                Ok(count) => drop(self.unsent.drain(..count)),
                Err(Errno::AGAIN | Errno::INTR) => return,
                // The child no longer reads; its exit will tell why.
                Err(_) => (self.input, self.unsent) = (None, VecDeque::new()),
            }
        }
        if self.closes_input {
            self.input = None;
        }
    }

    pub(crate) fn read(&mut self) -> io::Result<Activity<'_>> {
        self.buffer.clear();
        self.buffer.reserve(CHUNK);
        for _ in 0..2 {
            self.turn ^= 1;
            let Some(pipe) = &self.outputs[self.turn] else { continue };
            match rustix::io::read(pipe, spare_capacity(&mut self.buffer)) {
                Ok(0) => self.outputs[self.turn] = None,
                Ok(_) if self.turn == 0 => return Ok(Activity::Stdout(&self.buffer)),
                Ok(_) => return Ok(Activity::Stderr(&self.buffer)),
                Err(Errno::AGAIN) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Activity::Quiet)
    }
}

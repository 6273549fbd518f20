//! A child process whose pipes never block its parent.

use std::collections::VecDeque;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle};
use std::os::windows::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{io, ptr};

use windows_sys::Win32::Foundation::{
    DUPLICATE_SAME_ACCESS, DuplicateHandle, ERROR_OPERATION_ABORTED, HANDLE, NTSTATUS,
};
use windows_sys::Win32::System::Threading::{
    CREATE_NO_WINDOW, CREATE_SUSPENDED, GetCurrentProcess,
};

use super::FileLock;
use super::call::{check_status, is, wait_for_any};
use super::job::Job;
use super::pipe::{self, CHUNK, End, Operation};
use crate::{Activity, Exit, Session};

// `Command` does not expose the first thread, which `ResumeThread` would need.
#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtResumeProcess(process: HANDLE) -> NTSTATUS;
}

/// A running or ended child.
#[derive(Debug)]
pub struct Child {
    process: std::process::Child,
    /// Contains all of its descendants, as a process group would.
    job: Option<Job>,
    exit: Option<Exit>,
    input: Option<Stream>,
    unsent: VecDeque<u8>,
    closes_input: bool,
    outputs: [Option<Stream>; 2],
    /// The output that was read last; they take turns, so that a flood hides nothing.
    turn: usize,
    buffer: Vec<u8>,
}

#[derive(Debug)]
struct Stream {
    end: End,
    pending: Option<Operation>,
}

impl Child {
    /// Starts `command` with three pipes. It gets `locks`.
    pub fn spawn(mut command: Command, session: Session, locks: &[&FileLock]) -> io::Result<Self> {
        let [(input, stdin), (output, stdout), (errors, stderr)] =
            [pipe::pair()?, pipe::pair()?, pipe::pair()?];
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        let mut child = Self::start(&mut command, session, 0)?;
        for FileLock(file) in locks {
            let (lock, to) = (file.as_raw_handle(), child.process.as_raw_handle());
            // SAFETY: the new handle is the child's. This fails only if that has ended.
            unsafe {
                DuplicateHandle(
                    GetCurrentProcess(),
                    lock,
                    to,
                    &mut ptr::null_mut(),
                    0,
                    0,
                    DUPLICATE_SAME_ACCESS,
                )
            };
        }
        let stream = |end| Some(Stream { end, pending: None });
        (child.input, child.outputs) = (stream(input), [output, errors].map(stream));
        Ok(child)
    }

    /// The same as [`Self::spawn`] here.
    pub fn spawn_quickly(
        command: Command,
        session: Session,
        locks: &[&FileLock],
    ) -> io::Result<Self> {
        Self::spawn(command, session, locks)
    }

    pub(super) fn start(command: &mut Command, session: Session, flags: u32) -> io::Result<Self> {
        let job = (session != Session::Parent).then(Job::for_child).transpose()?;
        // It gets a hidden console of its own, and runs only once it is in the job, so nothing
        // escapes.
        let apart = if job.is_some() { CREATE_NO_WINDOW | CREATE_SUSPENDED } else { 0 };
        let mut process = command.creation_flags(apart | flags).spawn()?;
        if let Some(job) = &job {
            // SAFETY: the handle is the child's.
            let resume = |()| check_status(unsafe { NtResumeProcess(process.as_raw_handle()) });
            job.add(process.as_handle()).and_then(resume).inspect_err(|_| drop(process.kill()))?;
        }
        Ok(Self {
            process,
            job,
            exit: None,
            input: None,
            unsent: VecDeque::new(),
            closes_input: false,
            outputs: [None, None],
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
        self.exit
    }

    /// Sends what it can, and waits up to `timeout` for output or the child's end.
    pub fn next(&mut self, timeout: Duration) -> io::Result<Activity<'_>> {
        self.flush();
        if self.read()? == Activity::Quiet {
            let streams = self.outputs.iter().chain([&self.input]).flatten();
            let events = streams.filter_map(|stream| stream.pending.as_ref().map(Operation::event));
            let watched: Vec<_> =
                events.chain(self.exit.is_none().then(|| self.exit_event())).collect();
            wait_for_any(&watched, timeout)?;
            self.poll_exit()?;
            return self.read();
        }
        self.poll_exit()?;
        Ok(self.last_read())
    }

    /// Ends the child and all of its descendants. Windows has no SIGTERM, so the child gets `grace`
    /// to notice that its input has closed.
    pub fn end(&mut self, grace: Duration) -> io::Result<()> {
        if self.exit.is_some() {
            return Ok(());
        }
        self.input = None;
        wait_for_any(&[self.exit_event()], grace)?;
        match &self.job {
            Some(job) => job.end()?,
            None => self.process.kill()?,
        }
        self.process.wait()?;
        self.poll_exit()
    }

    pub(super) fn exit_event(&self) -> BorrowedHandle<'_> {
        self.process.as_handle()
    }

    pub(super) fn poll_exit(&mut self) -> io::Result<()> {
        self.exit = self.process.try_wait()?.and_then(|status| status.code()).map(Exit::Code);
        Ok(())
    }

    fn flush(&mut self) {
        while let Some(input) = &mut self.input
            && !self.unsent.is_empty()
        {
            match input.advance(|end| Operation::write(end, self.unsent.as_slices().0)) {
                Ok(Some(sent)) => drop(self.unsent.drain(..sent.len())),
                Ok(None) => return,
                // The child no longer reads; its exit will tell why.
                Err(_) => (self.input, self.unsent) = (None, VecDeque::new()),
            }
        }
        if self.closes_input {
            self.input = None;
        }
    }

    pub(crate) fn read(&mut self) -> io::Result<Activity<'_>> {
        for _ in 0..2 {
            self.turn ^= 1;
            while let Some(output) = &mut self.outputs[self.turn] {
                match output.advance(|end| Operation::read(end, CHUNK)) {
                    Ok(None) => break,
                    // A write of nothing is not the end.
                    Ok(Some(bytes)) if bytes.is_empty() => {}
                    Ok(Some(bytes)) => {
                        self.buffer = bytes;
                        return Ok(self.last_read());
                    }
                    Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                        self.outputs[self.turn] = None
                    }
                    // The thread that began it has ended.
                    Err(error) if is(&error, &[ERROR_OPERATION_ABORTED]) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(Activity::Quiet)
    }

    fn last_read(&self) -> Activity<'_> {
        if self.turn == 0 { Activity::Stdout(&self.buffer) } else { Activity::Stderr(&self.buffer) }
    }
}

impl Stream {
    /// Returns the bytes of the pending operation if it is complete. Calls `begin` if none is
    /// pending.
    fn advance(
        &mut self,
        begin: impl FnOnce(&End) -> io::Result<Operation>,
    ) -> io::Result<Option<Vec<u8>>> {
        let mut operation = self.pending.take().map_or_else(|| begin(&self.end), Ok)?;
        let outcome = operation.outcome();
        self.pending = outcome.is_none().then_some(operation);
        outcome.transpose()
    }
}

//! A local connection: a named pipe, whose random name is kept in a private directory.

use std::cell::{Cell, RefCell};
use std::io::{self, Read, Write};
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use windows_sys::Win32::Foundation::{
    DUPLICATE_SAME_ACCESS, DuplicateHandle, ERROR_NO_DATA, ERROR_OPERATION_ABORTED,
    ERROR_PIPE_BUSY, ERROR_PIPE_CONNECTED, HANDLE,
};
use windows_sys::Win32::Storage::FileSystem::FILE_FLAG_OVERLAPPED;
use windows_sys::Win32::System::Pipes::{
    GetNamedPipeClientProcessId, GetNamedPipeServerProcessId, PeekNamedPipe,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, PROCESS_DUP_HANDLE};

use super::call::{check, is, own, wait_for_any};
use super::pipe::{self, End, Operation};
use super::{Child, Dir, table};
use crate::{Cancel, Interrupted, Process};

/// How long to wait for a listener that is serving another client.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// One end of a connection.
#[derive(Debug)]
pub struct Connection {
    end: End,
    read_timeout: Cell<Option<Duration>>,
    write_timeout: Cell<Option<Duration>>,
}

/// Accepts connections from this user.
#[derive(Debug)]
pub struct Listener {
    name: String,
    /// The pipe that the next client gets.
    next: RefCell<End>,
}

/// A process's standard input, output and error.
pub type Streams = [OwnedHandle; 3];

impl Listener {
    /// Listens on `name` in `dir`, in place of any address left there. The caller holds the lock
    /// that makes it the only listener.
    pub fn bind(dir: &Dir, name: &str) -> io::Result<Self> {
        let (pipe, own) = (pipe::new_name()?, Process::current()?);
        let next = RefCell::new(pipe::serve(&pipe, true)?);
        dir.remove_file(name.as_bytes())?;
        let address = format!("{} {} {pipe}\n", own.pid, own.started);
        dir.create_file(name.as_bytes(), 0o600)?.write_all(address.as_bytes())?;
        Ok(Self { name: pipe, next })
    }

    /// Connects to the listener on `name` in `dir`, if there is one.
    pub fn connect(dir: &Dir, name: &str) -> io::Result<Option<Connection>> {
        let connect = || {
            let address = io::read_to_string(dir.open_file(name.as_bytes())?)?;
            let (server, name) = parse_address(&address).ok_or(io::ErrorKind::NotFound)?;
            let open = || match pipe::open(name, FILE_FLAG_OVERLAPPED) {
                Err(error) if is(&error, &[ERROR_PIPE_BUSY]) => Ok::<_, Interrupted>(None),
                other => Ok(Some(other)),
            };
            let pipe = Cancel::default()
                .within(BUSY_TIMEOUT)
                .poll(open)
                .map_err(|_| io::ErrorKind::TimedOut)??;
            let connection = Connection::new(Arc::new(pipe.into()));
            // Anyone could take the name of a listener that has died, and would be sent the
            // environment.
            let is_it =
                connection.peer(GetNamedPipeServerProcessId)? == server.pid && server.is_alive();
            io::Result::Ok(is_it.then_some(connection))
        };
        connect().or_else(|error| {
            if error.kind() == io::ErrorKind::NotFound { Ok(None) } else { Err(error) }
        })
    }

    /// Accepts the next connection. Returns `None` after `timeout`, or as soon as one of `children`
    /// exits.
    pub fn accept<'a>(
        &'a self,
        children: impl IntoIterator<Item = &'a Child>,
        timeout: Duration,
    ) -> io::Result<Option<Connection>> {
        let accepted = Operation::accept(&self.next.borrow()).and_then(|mut accepting| {
            let mut watched = vec![accepting.event()];
            children.into_iter().for_each(|child| watched.push(child.exit_event()));
            wait_for_any(&watched, timeout)?;
            accepting.cancel()
        });
        match accepted {
            Err(error) if is(&error, &[ERROR_OPERATION_ABORTED]) => Ok(None),
            // These say that a client came before the call.
            Err(error) if !is(&error, &[ERROR_PIPE_CONNECTED, ERROR_NO_DATA]) => Err(error),
            _ => Ok(Some(Connection::new(self.next.replace(pipe::serve(&self.name, false)?)))),
        }
    }
}

impl Connection {
    pub fn set_read_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.read_timeout.set(timeout);
        Ok(())
    }

    pub fn set_write_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.write_timeout.set(timeout);
        Ok(())
    }

    pub(super) fn client(&self) -> io::Result<i32> {
        self.peer(GetNamedPipeClientProcessId)
    }

    fn new(end: End) -> Self {
        Self { end, read_timeout: Cell::default(), write_timeout: Cell::default() }
    }

    fn peer(&self, ask: unsafe extern "system" fn(HANDLE, *mut u32) -> i32) -> io::Result<i32> {
        let mut pid = 0;
        // SAFETY: both of its callers' functions write one number.
        check(unsafe { ask(self.end.as_raw_handle(), &raw mut pid) })?;
        Ok(pid.cast_signed())
    }
}

impl Read for &Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match Operation::read(&self.end, buffer.len())
            .and_then(|it| finish(it, self.read_timeout.get()))
        {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(0),
            bytes => bytes?.as_slice().read(buffer),
        }
    }
}

impl Write for &Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(finish(Operation::write(&self.end, bytes)?, self.write_timeout.get())?.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Write for Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sends the numbers of this process's standard streams. It must live until they are received.
pub fn send_streams(mut connection: &Connection) -> io::Result<()> {
    let streams =
        [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()];
    connection.write_all(streams.map(|stream| stream.addr().to_le_bytes()).as_flattened())
}

/// Fails. Only a process that another outranks hands its input over, and here none does.
pub fn replace_input(_: Option<&Streams>) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Receives what [`send_streams`] has sent.
pub fn receive_streams(mut connection: &Connection) -> io::Result<Streams> {
    let mut numbers = [[0; size_of::<usize>()]; 3];
    connection.read_exact(numbers.as_flattened_mut())?;
    let client = table::open(connection.client()?, PROCESS_DUP_HANDLE)?;
    let [stdin, stdout, stderr] = numbers.map(|number| {
        let theirs: HANDLE = ptr::without_provenance_mut(usize::from_le_bytes(number));
        if theirs.is_null() {
            return std::fs::File::options()
                .read(true)
                .write(true)
                .open("NUL")
                .map(OwnedHandle::from);
        }
        let (client, mut ours) = (client.as_raw_handle(), ptr::null_mut());
        // SAFETY: the system checks the client's number, and the new handle is this process's.
        unsafe {
            check(DuplicateHandle(
                client,
                theirs,
                GetCurrentProcess(),
                &raw mut ours,
                0,
                0,
                DUPLICATE_SAME_ACCESS,
            ))?;
            own(ours)
        }
    });
    Ok([stdin?, stdout?, stderr?])
}

/// Whether the other end of `connection` has closed it.
pub fn has_hung_up(connection: &Connection) -> bool {
    let (pipe, none) = (connection.end.as_raw_handle(), ptr::null_mut());
    // SAFETY: it asks for nothing but how much there is to read.
    unsafe { PeekNamedPipe(pipe, ptr::null_mut(), 0, none, &mut 0, none) == 0 }
}

fn finish(mut operation: Operation, timeout: Option<Duration>) -> io::Result<Vec<u8>> {
    wait_for_any(&[operation.event()], timeout.unwrap_or(Duration::MAX))?;
    match operation.cancel() {
        Err(error) if is(&error, &[ERROR_OPERATION_ABORTED]) => Err(io::ErrorKind::TimedOut.into()),
        other => other,
    }
}

/// Parses an address file. Returns `None` for one that is still being written.
fn parse_address(text: &str) -> Option<(Process, &str)> {
    let mut words = text.strip_suffix('\n')?.split(' ');
    let (pid, started) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
    Some((Process { pid, started, name: String::new() }, words.next()?))
}

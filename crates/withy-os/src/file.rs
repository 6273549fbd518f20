//! Opening a file by its path, without waiting forever on a fifo in its place.
//!
//! These replace the functions of the same names in `std::fs`, and follow links as those do. They
//! refuse everything but a regular file or the null device.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::Path;

pub fn open(path: impl AsRef<Path>) -> io::Result<File> {
    open_with(OpenOptions::new().read(true), path)
}

pub fn create(path: impl AsRef<Path>) -> io::Result<File> {
    open_with(OpenOptions::new().write(true).create(true).truncate(true), path)
}

/// Opens a file to add to its end, and creates it if needed.
pub fn append(path: impl AsRef<Path>) -> io::Result<File> {
    open_with(OpenOptions::new().append(true).create(true), path)
}

pub fn read(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes).map(|_| bytes)
}

pub fn read_to_string(path: impl AsRef<Path>) -> io::Result<String> {
    io::read_to_string(open(path)?)
}

pub fn write(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    create(path)?.write_all(bytes.as_ref())
}

pub use system::{is_fifo, open_input, open_with};

#[cfg(unix)]
mod system {
    use std::fs::{File, Metadata, OpenOptions};
    use std::io::{self, IsTerminal};
    use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
    use std::path::Path;
    use std::time::Duration;

    use rustix::event::{PollFd, PollFlags};
    use rustix::fs::OFlags;

    use crate::unix::wait_for_any;

    const NO_WAIT: i32 = libc::O_NONBLOCK | libc::O_NOCTTY;
    /// For the writer of a named pipe, which a shell may start after its reader.
    const WRITER_TIMEOUT: Duration = Duration::from_secs(2);

    pub fn open_with(options: &mut OpenOptions, path: impl AsRef<Path>) -> io::Result<File> {
        let path = path.as_ref();
        match options.custom_flags(NO_WAIT).open(path) {
            Ok(file) => require_regular(&file.metadata()?).map(|()| file),
            // The error for a socket, and for a fifo without a reader.
            Err(error) if error.raw_os_error() == Some(libc::ENXIO) => {
                require_regular(&path.metadata()?).and(Err(error))
            }
            Err(error) => Err(error),
        }
    }

    /// Opens a file that the user has named, which may also be a pipe or a terminal. A pipe without
    /// a writer reads as empty.
    pub fn open_input(path: &Path) -> io::Result<File> {
        let file = OpenOptions::new().read(true).custom_flags(NO_WAIT).open(path)?;
        let metadata = file.metadata()?;
        if metadata.file_type().is_fifo() {
            wait_for_any(&mut [PollFd::new(&file, PollFlags::IN)], WRITER_TIMEOUT)?;
        } else if !file.is_terminal() {
            require_regular(&metadata)?;
        }
        rustix::fs::fcntl_setfl(&file, OFlags::empty())?;
        Ok(file)
    }

    pub fn is_fifo(path: &Path) -> bool {
        path.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo())
    }

    fn require_regular(metadata: &Metadata) -> io::Result<()> {
        let is_null =
            || Path::new("/dev/null").metadata().is_ok_and(|null| null.rdev() == metadata.rdev());
        let what = match metadata.file_type() {
            kind if kind.is_file() || (kind.is_char_device() && is_null()) => return Ok(()),
            kind if kind.is_dir() => {
                return Err(io::Error::new(
                    io::ErrorKind::IsADirectory,
                    "it is a directory, not a file",
                ));
            }
            kind if kind.is_fifo() => "a fifo",
            kind if kind.is_socket() => "a socket",
            _ => "a device",
        };
        Err(io::Error::new(io::ErrorKind::InvalidInput, format!("it is {what}, not a file")))
    }
}

/// Windows keeps its pipes out of the file system.
#[cfg(windows)]
mod system {
    use std::fs::{File, OpenOptions};
    use std::io;
    use std::path::Path;

    pub fn open_with(options: &mut OpenOptions, path: impl AsRef<Path>) -> io::Result<File> {
        options.open(path)
    }

    /// Opens a file that the user has named.
    pub fn open_input(path: &Path) -> io::Result<File> {
        File::open(path)
    }

    pub fn is_fifo(_: &Path) -> bool {
        false
    }
}

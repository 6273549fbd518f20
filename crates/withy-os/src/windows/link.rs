//! Reading and making symbolic links and junctions.

use std::io;
use std::os::windows::fs::{symlink_dir, symlink_file};

use windows_sys::Wdk::Storage::FileSystem::{FILE_CREATE, FILE_DIRECTORY_FILE};
use windows_sys::Win32::Storage::FileSystem::{
    DELETE, FILE_ATTRIBUTE_DIRECTORY, FILE_GENERIC_WRITE, MAXIMUM_REPARSE_DATA_BUFFER_SIZE,
};
use windows_sys::Win32::System::Ioctl::{FSCTL_GET_REPARSE_POINT, FSCTL_SET_REPARSE_POINT};

use super::{Dir, entry};
use crate::dos::reparse::{self, Link};
use crate::fs::require_file_name;
use crate::raw::{self, Bytes};

impl Dir {
    /// Fails for a reparse point that [`Self::create_link`] could not make again.
    pub fn read_link(&self, name: &[u8]) -> io::Result<Bytes> {
        let (link, mut buffer) =
            (self.entry(name, 0)?, vec![0; MAXIMUM_REPARSE_DATA_BUFFER_SIZE as usize]);
        let size = entry::control(&link, FSCTL_GET_REPARSE_POINT, &(), &mut buffer)?;
        let is_dir = entry::attributes(&link)? & FILE_ATTRIBUTE_DIRECTORY != 0;
        let other = || io::Error::other("it is a reparse point, but no symbolic link or junction");
        Ok(Link::read(&buffer[..size], is_dir).ok_or_else(other)?.text().into_bytes().into())
    }

    /// A symbolic link needs Developer Mode, or the privilege; a junction needs neither.
    pub fn create_link(&self, name: &[u8], target: &[u8]) -> io::Result<()> {
        let place =
            || io::Result::Ok(entry::path(&self.0)?.join(raw::path(require_file_name(name)?)));
        match Link::parse(str::from_utf8(target).map_err(|_| io::ErrorKind::InvalidFilename)?) {
            Link::File(target) => symlink_file(target, place()?),
            Link::Dir(target) => symlink_dir(target, place()?),
            Link::Junction(target) => {
                let data = reparse::junction(&target).ok_or(io::ErrorKind::InvalidFilename)?;
                let access = FILE_GENERIC_WRITE | DELETE;
                let dir = self.entry_as(name, access, FILE_CREATE, FILE_DIRECTORY_FILE)?;
                let made = entry::control(&dir, FSCTL_SET_REPARSE_POINT, &data[..], &mut []);
                made.map(drop).inspect_err(|_| drop(entry::delete(&dir)))
            }
        }
    }
}

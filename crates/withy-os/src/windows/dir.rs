//! An open directory, and calls on single names in it. Each means what it does on Unix.

use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::mem::offset_of;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::{io, ptr};

use windows_sys::Wdk::Storage::FileSystem::{
    FILE_CREATE, FILE_DIRECTORY_FILE, FILE_INFORMATION_CLASS, FILE_NON_DIRECTORY_FILE, FILE_OPEN,
    FILE_RENAME_IGNORE_READONLY_ATTRIBUTE, FILE_RENAME_POSIX_SEMANTICS,
    FILE_RENAME_REPLACE_IF_EXISTS, FileLinkInformation, FileRenameInformation,
    FileRenameInformationEx,
};
use windows_sys::Win32::Foundation::{ERROR_FILE_NOT_FOUND, ERROR_NO_MORE_FILES, HANDLE};
use windows_sys::Win32::Storage::FileSystem::{
    DELETE, FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT, FILE_GENERIC_READ,
    FILE_GENERIC_WRITE, FILE_ID_BOTH_DIR_INFO, FILE_LIST_DIRECTORY, FILE_READ_ATTRIBUTES,
    FILE_WRITE_ATTRIBUTES, FileIdBothDirectoryInfo, FileIdBothDirectoryRestartInfo,
    GetDiskFreeSpaceExW, GetFileInformationByHandleEx, SYNCHRONIZE,
};

use super::call::{check, is, wide};
use super::entry;
use crate::fs::require_file_name;
use crate::raw::{self, Bytes};
use crate::{Kind, Space, Stat, Time};

const LISTING: u32 = FILE_LIST_DIRECTORY | FILE_READ_ATTRIBUTES | SYNCHRONIZE;

/// An open directory. It stays the same directory when it is moved, or a link is put in its place.
#[derive(Debug)]
pub struct Dir(pub(super) File);

/// `FILE_RENAME_INFORMATION` and `FILE_LINK_INFORMATION`, with room for any one name.
#[repr(C)]
struct NewName {
    flags: u32,
    dir: HANDLE,
    size: u32,
    name: [u16; 256],
}

impl Dir {
    /// Opens `path`, whose last name must not be a link. That of `link\.` is the dot.
    pub fn open(path: &Path) -> io::Result<Self> {
        let text = raw::slashed(path);
        let follows = text.ends_with(b"/") || text.ends_with(b"/.");
        let flags =
            FILE_FLAG_BACKUP_SEMANTICS | if follows { 0 } else { FILE_FLAG_OPEN_REPARSE_POINT };
        Self::new(OpenOptions::new().access_mode(LISTING).custom_flags(flags).open(path)?)
    }

    pub fn open_dir(&self, name: &[u8]) -> io::Result<Self> {
        Self::new(self.entry_as(name, LISTING, FILE_OPEN, FILE_DIRECTORY_FILE)?)
    }

    pub(crate) fn reopen(&self) -> io::Result<Self> {
        entry::reopen(&self.0, LISTING).map(Self)
    }

    /// The names in this directory, sorted.
    pub fn names(&self) -> io::Result<Vec<Bytes>> {
        #[repr(align(8))]
        struct Buffer([u8; 32 << 10]);
        let (mut buffer, mut names) = (Box::new(Buffer([0; _])), Vec::new());
        let mut class = FileIdBothDirectoryRestartInfo;
        loop {
            let (place, size) = (buffer.0.as_mut_ptr().cast(), buffer.0.len() as u32);
            // SAFETY: the buffer is aligned, and has the given size.
            match check(unsafe {
                GetFileInformationByHandleEx(self.0.as_raw_handle(), class, place, size)
            }) {
                Err(error) if is(&error, &[ERROR_NO_MORE_FILES, ERROR_FILE_NOT_FOUND]) => break,
                other => other?,
            }
            read_names(&buffer.0, &mut names).ok_or(io::ErrorKind::InvalidData)?;
            class = FileIdBothDirectoryInfo;
        }
        names.retain(|name| !matches!(&name[..], b"." | b".."));
        names.sort_unstable();
        Ok(names)
    }

    /// The metadata of this directory itself.
    pub fn own_stat(&self) -> io::Result<Stat> {
        entry::stat(&self.0)
    }

    /// The metadata of `name`, if it exists.
    pub fn stat(&self, name: &[u8]) -> io::Result<Option<Stat>> {
        if_present(self.entry_as(name, 0, FILE_OPEN, 0))?.as_ref().map(entry::stat).transpose()
    }

    /// Opens a file for reading.
    pub fn open_file(&self, name: &[u8]) -> io::Result<File> {
        refuse_link(self.entry_as(name, FILE_GENERIC_READ, FILE_OPEN, FILE_NON_DIRECTORY_FILE)?)
    }

    /// Creates a file that did not exist. It is read-only unless `mode` lets its owner write.
    pub fn create_file(&self, name: &[u8], mode: u32) -> io::Result<File> {
        let access = FILE_GENERIC_READ | FILE_GENERIC_WRITE;
        let file = self.entry_as(name, access, FILE_CREATE, FILE_NON_DIRECTORY_FILE)?;
        if mode & 0o200 == 0 {
            entry::set_read_only(&file, true)?;
        }
        Ok(file)
    }

    /// Creates a directory that did not exist.
    pub fn create_dir(&self, name: &[u8]) -> io::Result<()> {
        self.entry_as(name, LISTING, FILE_CREATE, FILE_DIRECTORY_FILE).map(drop)
    }

    /// Creates `new_name` in `to` as a hard link to the file `name`.
    pub fn hard_link(&self, name: &[u8], to: &Self, new_name: &[u8]) -> io::Result<()> {
        to.set_name(&self.entry(name, FILE_WRITE_ATTRIBUTES)?, new_name, FileLinkInformation, 0)
    }

    /// Windows has none.
    pub fn create_fifo(&self, _: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Only Btrfs has these.
    pub fn create_subvolume(&self, _: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Only Btrfs has these.
    pub fn create_snapshot(&self, _: &[u8], _: &Self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Windows cannot swap two entries in one step.
    pub fn exchange(&self, _: &[u8], _: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Makes the file `name` read-only or not. It must not be a link; a directory has no mode.
    pub fn set_mode(&self, name: &[u8], mode: u32) -> io::Result<()> {
        let entry = refuse_link(self.entry(name, FILE_WRITE_ATTRIBUTES)?)?;
        match entry::kind(&entry)? {
            Kind::File => entry::set_read_only(&entry, mode & 0o200 == 0),
            _ => Ok(()),
        }
    }

    pub fn set_modified(&self, name: &[u8], time: Time) -> io::Result<()> {
        entry::set_modified(&self.entry(name, FILE_WRITE_ATTRIBUTES)?, time)
    }

    /// Sets the mtime of this directory itself.
    pub fn set_own_metadata(&self, _mode: u32, modified: Time) -> io::Result<()> {
        entry::set_modified(&entry::reopen(&self.0, FILE_WRITE_ATTRIBUTES)?, modified)
    }

    /// Updates only this directory's change time, which then shows the file system's own time.
    pub fn touch(&self) -> io::Result<Stat> {
        let own = entry::reopen(&self.0, FILE_WRITE_ATTRIBUTES)?;
        entry::set_modified(&own, self.own_stat()?.modified)?;
        drop(own);
        self.own_stat()
    }

    /// Moves `name` to `new_name` in `to`, in place of a file that is there.
    pub fn replace(&self, name: &[u8], to: &Self, new_name: &[u8]) -> io::Result<()> {
        let (entry, replacing) = (self.entry(name, DELETE)?, FILE_RENAME_REPLACE_IF_EXISTS);
        let as_on_unix = FILE_RENAME_POSIX_SEMANTICS | FILE_RENAME_IGNORE_READONLY_ATTRIBUTE;
        match to.set_name(&entry, new_name, FileRenameInformationEx, replacing | as_on_unix) {
            Err(error) if entry::is_unsupported(&error) => {
                to.set_name(&entry, new_name, FileRenameInformation, replacing)
            }
            other => other,
        }
    }

    /// Moves `name` to `new_name` in `to`, unless something is there, or something in it is open.
    pub fn rename(&self, name: &[u8], to: &Self, new_name: &[u8]) -> io::Result<()> {
        to.set_name(&self.entry(name, DELETE)?, new_name, FileRenameInformation, 0)
    }

    /// Removes anything but a directory. One that is gone already counts as removed.
    pub fn remove_file(&self, name: &[u8]) -> io::Result<()> {
        self.unlink(name, false)
    }

    /// Removes an empty directory. One that is gone already counts as removed.
    pub fn remove_dir(&self, name: &[u8]) -> io::Result<()> {
        self.unlink(name, true)
    }

    pub fn space(&self) -> io::Result<Space> {
        let (path, mut free, mut total) = (wide(entry::path(&self.0)?.join("")), 0, 0);
        // SAFETY: the path is null-terminated, and the other pointers are to locals or null.
        check(unsafe {
            GetDiskFreeSpaceExW(path.as_ptr(), &raw mut free, &raw mut total, ptr::null_mut())
        })?;
        Ok(Space { total, free })
    }

    /// Creates the file `name` with `size` bytes of the disk set aside for it.
    pub fn create_ballast(&self, name: &[u8], size: u64) -> io::Result<()> {
        self.create_file(name, 0o600)?.set_len(size)
    }

    pub(super) fn entry(&self, name: &[u8], access: u32) -> io::Result<File> {
        self.entry_as(name, access | SYNCHRONIZE, FILE_OPEN, 0)
    }

    pub(super) fn entry_as(
        &self,
        name: &[u8],
        access: u32,
        disposition: u32,
        options: u32,
    ) -> io::Result<File> {
        entry::open_as(&self.0, &units(name)?, access, disposition, options)
    }

    fn new(entry: File) -> io::Result<Self> {
        match entry::kind(&entry)? {
            Kind::Dir => Ok(Self(entry)),
            _ => Err(io::ErrorKind::NotADirectory.into()),
        }
    }

    fn unlink(&self, name: &[u8], is_dir: bool) -> io::Result<()> {
        let Some(entry) = if_present(self.entry(name, DELETE))? else { return Ok(()) };
        match (is_dir, entry::kind(&entry)? == Kind::Dir) {
            (false, true) => Err(io::ErrorKind::IsADirectory.into()),
            (true, false) => Err(io::ErrorKind::NotADirectory.into()),
            _ => entry::delete(&entry),
        }
    }

    fn set_name(
        &self,
        entry: &File,
        name: &[u8],
        class: FILE_INFORMATION_CLASS,
        flags: u32,
    ) -> io::Result<()> {
        let name = units(name)?;
        let size = size_of_val(&name[..]) as u32;
        let mut new = NewName { flags, dir: self.0.as_raw_handle(), size, name: [0; _] };
        new.name
            .get_mut(..name.len())
            .ok_or(io::ErrorKind::InvalidFilename)?
            .copy_from_slice(&name);
        entry::set(entry, class, &new)
    }
}

pub(super) fn refuse_link(entry: File) -> io::Result<File> {
    match entry::kind(&entry)? {
        Kind::Link => Err(io::Error::other("it is a link")),
        _ => Ok(entry),
    }
}

fn units(name: &[u8]) -> io::Result<Vec<u16>> {
    let name =
        str::from_utf8(require_file_name(name)?).map_err(|_| io::ErrorKind::InvalidFilename)?;
    Ok(name.encode_utf16().collect())
}

/// Adds the names in a chain of `FILE_ID_BOTH_DIR_INFO`.
fn read_names(mut chain: &[u8], names: &mut Vec<Bytes>) -> Option<()> {
    loop {
        let number =
            |at: usize| Some(u32::from_le_bytes(*chain.get(at..)?.first_chunk()?) as usize);
        let size = number(offset_of!(FILE_ID_BOTH_DIR_INFO, FileNameLength))?;
        let name = chain.get(offset_of!(FILE_ID_BOTH_DIR_INFO, FileName)..)?.get(..size)?;
        let name: Vec<_> =
            name.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair)).collect();
        names.push(OsString::from_wide(&name).as_os_str().into());
        match number(offset_of!(FILE_ID_BOTH_DIR_INFO, NextEntryOffset))? {
            0 => return Some(()),
            next => chain = chain.get(next..)?,
        }
    }
}

fn if_present(entry: io::Result<File>) -> io::Result<Option<File>> {
    match entry {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

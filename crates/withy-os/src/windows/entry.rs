//! Operations on one open file, directory or link, never on a link's target.

use std::ffi::OsString;
use std::fs::File;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle};
use std::path::PathBuf;
use std::{io, mem, ptr};

use windows_sys::Wdk::Foundation::OBJECT_ATTRIBUTES;
use windows_sys::Wdk::Storage::FileSystem::{
    FILE_INFORMATION_CLASS, FILE_OPEN, FILE_OPEN_REPARSE_POINT, FILE_SYNCHRONOUS_IO_NONALERT,
    FileBasicInformation, FileDispositionInformation, FileDispositionInformationEx, NtCreateFile,
    NtSetInformationFile,
};
use windows_sys::Win32::Foundation::{
    ERROR_CALL_NOT_IMPLEMENTED, ERROR_INVALID_FUNCTION, ERROR_INVALID_PARAMETER,
    ERROR_NOT_SUPPORTED, OBJ_CASE_INSENSITIVE, STATUS_DELETE_PENDING, UNICODE_STRING,
};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_ATTRIBUTE_DIRECTORY, FILE_ATTRIBUTE_NORMAL,
    FILE_ATTRIBUTE_READONLY, FILE_ATTRIBUTE_REPARSE_POINT, FILE_BASIC_INFO,
    FILE_DISPOSITION_FLAG_DELETE, FILE_DISPOSITION_FLAG_IGNORE_READONLY_ATTRIBUTE,
    FILE_DISPOSITION_FLAG_POSIX_SEMANTICS, FILE_ID_INFO, FILE_INFO_BY_HANDLE_CLASS,
    FILE_READ_ATTRIBUTES, FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE, FILE_STANDARD_INFO,
    FILE_WRITE_ATTRIBUTES, FileBasicInfo, FileIdInfo, FileStandardInfo, GetFileInformationByHandle,
    GetFileInformationByHandleEx, GetFinalPathNameByHandleW, SYNCHRONIZE,
};
use windows_sys::Win32::System::IO::DeviceIoControl;

use super::call::{MAX_PATH_UNITS, check, check_status, is};
use crate::{FileId, Kind, Stat, Time};

const TICKS_PER_SECOND: i64 = 10_000_000;
const SECONDS_FROM_1601_TO_1970: i64 = 11_644_473_600;

/// Opens `name` in the directory `base`, or with no name, reopens `base`. It shares all access with
/// other handles, and has no limit on path length.
pub(super) fn open_as(
    base: &File,
    name: &[u16],
    access: u32,
    disposition: u32,
    options: u32,
) -> io::Result<File> {
    let size = u16::try_from(size_of_val(name)).map_err(|_| io::ErrorKind::InvalidFilename)?;
    let name =
        UNICODE_STRING { Length: size, MaximumLength: size, Buffer: name.as_ptr().cast_mut() };
    let object = OBJECT_ATTRIBUTES {
        Length: size_of::<OBJECT_ATTRIBUTES>() as u32,
        RootDirectory: base.as_raw_handle(),
        ObjectName: &raw const name,
        Attributes: OBJ_CASE_INSENSITIVE,
        SecurityDescriptor: ptr::null(),
        SecurityQualityOfService: ptr::null(),
    };
    // An entry that allows nothing still shows its attributes, but does not allow this.
    let waits = if access & SYNCHRONIZE == 0 { 0 } else { FILE_SYNCHRONOUS_IO_NONALERT };
    let mut handle = ptr::null_mut();
    // SAFETY: all pointers are to locals or null, and the new handle is owned from here on.
    unsafe {
        let status = NtCreateFile(
            &raw mut handle,
            access | FILE_READ_ATTRIBUTES,
            &raw const object,
            &mut mem::zeroed(),
            ptr::null(),
            FILE_ATTRIBUTE_NORMAL,
            FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
            disposition,
            options | waits | FILE_OPEN_REPARSE_POINT,
            ptr::null(),
            0,
        );
        if status == STATUS_DELETE_PENDING {
            return Err(io::ErrorKind::NotFound.into());
        }
        check_status(status).map(|()| File::from_raw_handle(handle))
    }
}

pub(super) fn reopen(entry: &File, access: u32) -> io::Result<File> {
    open_as(entry, &[], access | SYNCHRONIZE, FILE_OPEN, 0)
}

/// Every reparse point is a link, whatever its tag.
pub(super) fn kind(entry: &File) -> io::Result<Kind> {
    Ok(kind_of(attributes(entry)?))
}

pub(super) fn attributes(entry: &File) -> io::Result<u32> {
    Ok(query::<FILE_BASIC_INFO>(entry, FileBasicInfo)?.FileAttributes)
}

pub(super) fn stat(entry: &File) -> io::Result<Stat> {
    let basic: FILE_BASIC_INFO = query(entry, FileBasicInfo)?;
    let standard: FILE_STANDARD_INFO = query(entry, FileStandardInfo)?;
    let kind = kind_of(basic.FileAttributes);
    let time = |ticks: i64| Time {
        seconds: ticks.div_euclid(TICKS_PER_SECOND) - SECONDS_FROM_1601_TO_1970,
        nanos: ticks.rem_euclid(TICKS_PER_SECOND) as u32 * 100,
    };
    Ok(Stat {
        kind,
        mode: match kind {
            Kind::File if basic.FileAttributes & FILE_ATTRIBUTE_READONLY != 0 => 0o444,
            Kind::File => 0o644,
            _ => 0o755,
        },
        size: standard.EndOfFile.cast_unsigned(),
        allocated: standard.AllocationSize.cast_unsigned(),
        modified: time(basic.LastWriteTime),
        changed: time(basic.ChangeTime),
        id: id(entry)?,
        links: standard.NumberOfLinks,
        // A mounted volume is a reparse point.
        is_mount: false,
    })
}

/// The file's identity. It has no birth time, because a new file inherits that from one that just
/// had its name.
fn id(entry: &File) -> io::Result<FileId> {
    let (device, inode) = match query::<FILE_ID_INFO>(entry, FileIdInfo) {
        // Only ReFS uses the upper half.
        Ok(FILE_ID_INFO { VolumeSerialNumber: volume, FileId: id }) => {
            let id = u128::from_le_bytes(id.Identifier);
            (volume, id as u64 ^ ((id >> 64) as u64).rotate_left(32))
        }
        Err(_) => {
            let mut old = BY_HANDLE_FILE_INFORMATION::default();
            // SAFETY: it writes exactly this structure.
            check(unsafe { GetFileInformationByHandle(entry.as_raw_handle(), &raw mut old) })?;
            let index = u64::from(old.nFileIndexHigh) << 32 | u64::from(old.nFileIndexLow);
            (old.dwVolumeSerialNumber.into(), index)
        }
    };
    Ok(FileId { device, inode, born: None, subvolume: None })
}

/// The entry's current path, in the form that starts with `\\?\`.
pub(super) fn path(entry: &File) -> io::Result<PathBuf> {
    let (handle, mut path) = (entry.as_raw_handle(), vec![0; MAX_PATH_UNITS]);
    // SAFETY: the buffer has the given length.
    let length =
        unsafe { GetFinalPathNameByHandleW(handle, path.as_mut_ptr(), MAX_PATH_UNITS as u32, 0) };
    check(length.cast_signed())?;
    let path = path.get(..length as usize).ok_or(io::ErrorKind::InvalidFilename)?;
    Ok(OsString::from_wide(path).into())
}

pub(super) fn set_read_only(entry: &File, is_read_only: bool) -> io::Result<()> {
    let others = attributes(entry)? & !(FILE_ATTRIBUTE_READONLY | FILE_ATTRIBUTE_NORMAL);
    // Zero would mean "as they are".
    set_attributes(
        entry,
        others | if is_read_only { FILE_ATTRIBUTE_READONLY } else { FILE_ATTRIBUTE_NORMAL },
    )
}

pub(super) fn set_attributes(entry: &File, attributes: u32) -> io::Result<()> {
    let basic = FILE_BASIC_INFO { FileAttributes: attributes, ..Default::default() };
    set(entry, FileBasicInformation, &basic)
}

pub(super) fn set_modified(entry: &File, time: Time) -> io::Result<()> {
    let seconds = time.seconds.saturating_add(SECONDS_FROM_1601_TO_1970);
    let ticks = seconds.saturating_mul(TICKS_PER_SECOND).saturating_add((time.nanos / 100).into());
    let basic = FILE_BASIC_INFO { LastWriteTime: ticks.max(1), ..Default::default() };
    set(entry, FileBasicInformation, &basic)
}

/// Deletes it, also if it is read-only. Where it can, its name is free at once.
pub(super) fn delete(entry: &File) -> io::Result<()> {
    let flags = FILE_DISPOSITION_FLAG_DELETE
        | FILE_DISPOSITION_FLAG_POSIX_SEMANTICS
        | FILE_DISPOSITION_FLAG_IGNORE_READONLY_ATTRIBUTE;
    match set(entry, FileDispositionInformationEx, &flags) {
        Err(error) if is_unsupported(&error) => {
            if attributes(entry)? & FILE_ATTRIBUTE_READONLY != 0 {
                set_read_only(&reopen(entry, FILE_WRITE_ATTRIBUTES)?, false)?;
            }
            set(entry, FileDispositionInformation, &true)
        }
        other => other,
    }
}

/// Whether `error` means that an older system or a simpler file system lacks the operation.
pub(super) fn is_unsupported(error: &io::Error) -> bool {
    let codes = [
        ERROR_CALL_NOT_IMPLEMENTED,
        ERROR_INVALID_FUNCTION,
        ERROR_INVALID_PARAMETER,
        ERROR_NOT_SUPPORTED,
    ];
    is(error, &codes)
}

pub(super) fn set<T>(entry: &File, class: FILE_INFORMATION_CLASS, value: &T) -> io::Result<()> {
    let (value, size) = (ptr::from_ref(value).cast(), size_of::<T>() as u32);
    // SAFETY: it reads at most `size` bytes, and is done when it returns.
    check_status(unsafe {
        NtSetInformationFile(entry.as_raw_handle(), &mut mem::zeroed(), value, size, class)
    })
}

/// Sends a control request to the file system. Returns the size of its answer.
pub(super) fn control<T: ?Sized>(
    entry: &File,
    code: u32,
    request: &T,
    answer: &mut [u8],
) -> io::Result<usize> {
    let (size, room, mut written) = (size_of_val(request) as u32, answer.len() as u32, 0);
    let request = if size == 0 { ptr::null() } else { ptr::from_ref(request).cast() };
    let answer = if room == 0 { ptr::null_mut() } else { answer.as_mut_ptr().cast() };
    let handle = entry.as_raw_handle();
    // SAFETY: both buffers have the given sizes, and the call waits for its end.
    check(unsafe {
        DeviceIoControl(
            handle,
            code,
            request,
            size,
            answer,
            room,
            &raw mut written,
            ptr::null_mut(),
        )
    })?;
    Ok(written as usize)
}

/// `T` is the structure of `class`.
fn query<T: Default>(entry: &File, class: FILE_INFO_BY_HANDLE_CLASS) -> io::Result<T> {
    let (mut value, size) = (T::default(), size_of::<T>() as u32);
    // SAFETY: it writes at most `size` bytes, and the callers name the class's own structure.
    check(unsafe {
        GetFileInformationByHandleEx(entry.as_raw_handle(), class, (&raw mut value).cast(), size)
    })?;
    Ok(value)
}

fn kind_of(attributes: u32) -> Kind {
    if attributes & FILE_ATTRIBUTE_REPARSE_POINT != 0 {
        Kind::Link
    } else if attributes & FILE_ATTRIBUTE_DIRECTORY != 0 {
        Kind::Dir
    } else {
        Kind::File
    }
}

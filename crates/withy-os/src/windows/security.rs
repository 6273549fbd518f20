//! Security descriptors, and objects that only this user may use.

use std::ffi::c_void;
use std::fs::{File, OpenOptions};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::sync::OnceLock;
use std::{io, ptr, slice};

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{
    ConvertSecurityDescriptorToStringSecurityDescriptorW, ConvertSidToStringSidW,
    ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GROUP_SECURITY_INFORMATION, GetKernelObjectSecurity,
    GetTokenInformation, OWNER_SECURITY_INFORMATION, SECURITY_ATTRIBUTES, SetKernelObjectSecurity,
    TOKEN_QUERY, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_BACKUP_SEMANTICS, READ_CONTROL, WRITE_DAC,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::call::{check, own, wide};
use super::entry;
use crate::dos::access::AccessList;

const PARTS: u32 =
    OWNER_SECURITY_INFORMATION | GROUP_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION;

/// Memory that the system allocated.
pub(super) struct Local(pub(super) *mut c_void);

impl Local {
    /// Parses the SDDL `text` into a descriptor.
    pub(super) fn descriptor(text: &str) -> io::Result<Self> {
        let (text, mut made) = (wide(text), Self(ptr::null_mut()));
        // SAFETY: the text is null-terminated.
        check(unsafe {
            let convert = ConvertStringSecurityDescriptorToSecurityDescriptorW;
            convert(text.as_ptr(), SDDL_REVISION_1, &raw mut made.0, ptr::null_mut())
        })?;
        Ok(made)
    }

    /// Returns the string that `write` makes the system allocate.
    fn text(write: impl FnOnce(*mut *mut u16) -> i32) -> io::Result<String> {
        let mut text = Self(ptr::null_mut());
        check(write((&raw mut text.0).cast()))?;
        let start = text.0.cast::<u16>();
        // SAFETY: the system has written a string that is null-terminated.
        Ok(String::from_utf16_lossy(unsafe {
            slice::from_raw_parts(start, (0..).take_while(|&at| *start.add(at) != 0).count())
        }))
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        // SAFETY: it is null, or from `LocalAlloc` and not used again.
        unsafe { LocalFree(self.0) };
    }
}

/// Makes sure that `path` is a directory whose access list inherits nothing. A new list allows only
/// this user and the system, and counts for what is made in it from then on.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    std::fs::create_dir_all(path)?;
    let mut options = OpenOptions::new();
    let dir =
        options.access_mode(READ_CONTROL).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)?;
    // A file system such as FAT has no lists.
    if AccessList::of(&read(&dir)?).is_some_and(|list| !list.is_protected) {
        let private = format!("D:P(A;OICI;FA;;;{})(A;OICI;FA;;;SY)", user()?);
        write_list(&entry::reopen(&dir, WRITE_DAC)?, &private)?;
    }
    Ok(())
}

/// Calls `create` with attributes for an object that only this user may open, elevated or not.
pub(super) fn with_private_attributes<T>(
    create: impl FnOnce(*const SECURITY_ATTRIBUTES) -> io::Result<T>,
) -> io::Result<T> {
    let descriptor = Local::descriptor(&format!("D:P(A;;GA;;;{})", user()?))?;
    create(&SECURITY_ATTRIBUTES {
        nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
        lpSecurityDescriptor: descriptor.0,
        bInheritHandle: 0,
    })
}

/// This user's id, as it appears in SDDL.
pub(super) fn user() -> io::Result<&'static str> {
    static USER: OnceLock<String> = OnceLock::new();
    if let Some(user) = USER.get() {
        return Ok(user);
    }
    let (mut token, mut buffer, mut size) = (ptr::null_mut(), [0_usize; 64], 0);
    // SAFETY: the buffer is aligned and has the given size; the id that it points to lies within
    // it.
    let id = unsafe {
        check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &raw mut token))?;
        let (token, room) = (own(token)?, size_of_val(&buffer) as u32);
        let place = buffer.as_mut_ptr().cast();
        check(GetTokenInformation(token.as_raw_handle(), TokenUser, place, room, &raw mut size))?;
        Local::text(|text| ConvertSidToStringSidW((*place.cast::<TOKEN_USER>()).User.Sid, text))?
    };
    // Some accounts have a short name there.
    let owned = Local::descriptor(&format!("O:{id}"))?;
    // SAFETY: it is a descriptor.
    let spelled = unsafe { to_sddl(owned.0, OWNER_SECURITY_INFORMATION) }?;
    Ok(USER.get_or_init(|| spelled.strip_prefix("O:").map_or(id, String::from)))
}

/// The owner, group and access list of `entry`.
pub(super) fn read(entry: &File) -> io::Result<String> {
    // A list has at most 64 KiB.
    let (mut buffer, mut size) = (vec![0_u32; 17 << 10], 0);
    let (room, place) = (size_of_val(&buffer[..]) as u32, buffer.as_mut_ptr().cast());
    // SAFETY: the buffer has the given size, and then holds a descriptor.
    unsafe {
        check(GetKernelObjectSecurity(entry.as_raw_handle(), PARTS, place, room, &raw mut size))?;
        to_sddl(place, PARTS)
    }
}

/// Sets the access list of `entry` alone. `SetSecurityInfo` would also rewrite all below it.
pub(super) fn write_list(entry: &File, list: &str) -> io::Result<()> {
    let descriptor = Local::descriptor(list)?;
    // SAFETY: it is a descriptor.
    check(unsafe {
        SetKernelObjectSecurity(entry.as_raw_handle(), DACL_SECURITY_INFORMATION, descriptor.0)
    })
}

/// # Safety
///
/// `descriptor` points to one.
pub(super) unsafe fn to_sddl(descriptor: *mut c_void, parts: u32) -> io::Result<String> {
    let convert = ConvertSecurityDescriptorToStringSecurityDescriptorW;
    // SAFETY: as the caller promises.
    Local::text(|text| unsafe {
        convert(descriptor, SDDL_REVISION_1, parts, text, ptr::null_mut())
    })
}

//! Giving this user full control of one entry.

use std::fs::File;
use std::{fmt, io, ptr};

use windows_sys::Wdk::Storage::FileSystem::FILE_OPEN;
use windows_sys::Win32::Security::{
    CreatePrivateObjectSecurityEx, DACL_SECURITY_INFORMATION, DestroyPrivateObjectSecurity,
    GENERIC_MAPPING, SEF_AVOID_OWNER_CHECK, SEF_AVOID_PRIVILEGE_CHECK, SEF_DACL_AUTO_INHERIT,
};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_ALL_ACCESS, FILE_GENERIC_EXECUTE, FILE_GENERIC_READ, FILE_GENERIC_WRITE, READ_CONTROL,
    WRITE_DAC,
};

use super::call::check;
use super::dir::refuse_link;
use super::security::{self, Local};
use super::{Dir, entry};
use crate::dos::access::AccessList;
use crate::{Kind, Stat};

/// The permissions of a file or directory. They display as a security descriptor in SDDL.
#[derive(Debug)]
pub struct Rights {
    descriptor: String,
    is_dir: bool,
    user: &'static str,
}

impl Rights {
    /// Whether it inherits, and this user has full control.
    pub fn is_full(&self) -> bool {
        AccessList::of(&self.descriptor).is_none_or(|list| list.is_open_to(self.user))
    }

    /// Always false: the access list itself may let this user change it, whoever owns the entry.
    pub fn is_owned_by_other(&self) -> bool {
        false
    }

    /// The access list that a new entry with this one's owner would get in `parent`.
    fn fresh_in(&self, parent: &Dir) -> io::Result<String> {
        let parent = Local::descriptor(&security::read(&entry::reopen(&parent.0, READ_CONTROL)?)?)?;
        let owner = self.descriptor.split("D:").next().unwrap_or_default();
        let (creator, mut made) = (Local::descriptor(&format!("{owner}D:"))?, ptr::null_mut());
        let mapping = GENERIC_MAPPING {
            GenericRead: FILE_GENERIC_READ,
            GenericWrite: FILE_GENERIC_WRITE,
            GenericExecute: FILE_GENERIC_EXECUTE,
            GenericAll: FILE_ALL_ACCESS,
        };
        // SAFETY: both are descriptors; with these flags it needs no token. The third is freed
        // once.
        unsafe {
            check(CreatePrivateObjectSecurityEx(
                parent.0,
                creator.0,
                &raw mut made,
                ptr::null(),
                self.is_dir.into(),
                SEF_DACL_AUTO_INHERIT | SEF_AVOID_OWNER_CHECK | SEF_AVOID_PRIVILEGE_CHECK,
                ptr::null_mut(),
                &raw const mapping,
            ))?;
            let text = security::to_sddl(made, DACL_SECURITY_INFORMATION);
            DestroyPrivateObjectSecurity(&raw const made);
            text
        }
    }
}

impl fmt::Display for Rights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.descriptor)
    }
}

impl Dir {
    /// The permissions of the file or directory `name`, whose metadata is `stat`.
    pub fn rights(&self, name: &[u8], stat: &Stat) -> io::Result<Rights> {
        let descriptor = security::read(&self.secured(name, READ_CONTROL)?)?;
        Ok(Rights { descriptor, is_dir: stat.kind == Kind::Dir, user: security::user()? })
    }

    /// Makes the `rights` of `name` [full](Rights::is_full), and changes nothing below it.
    pub fn grant(&self, name: &[u8], rights: &Rights) -> io::Result<()> {
        let Some(list) = AccessList::of(&rights.descriptor) else { return Ok(()) };
        let fresh = AccessList::of(&rights.fresh_in(self)?);
        let list = list.opened(rights.user, rights.is_dir, fresh.as_ref());
        security::write_list(&self.secured(name, READ_CONTROL | WRITE_DAC)?, &list)
    }

    /// Opens `name` with only the access that an owner always has.
    fn secured(&self, name: &[u8], access: u32) -> io::Result<File> {
        refuse_link(self.entry_as(name, access, FILE_OPEN, 0)?)
    }
}

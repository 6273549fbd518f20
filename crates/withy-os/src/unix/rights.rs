//! The owner's permission bits.

use std::{fmt, io};

use rustix::fs::{Access, AtFlags};

use crate::fs::require_file_name;
use crate::{Dir, Kind, Stat};

/// The permissions of a file or directory. They display as a `chmod` mode.
#[derive(Debug)]
pub struct Rights {
    mode: u32,
    needed: u32,
    is_full: bool,
    is_owned_by_other: bool,
}

impl Rights {
    /// Whether this user has full access. A file need not be executable.
    pub fn is_full(&self) -> bool {
        self.is_full
    }

    /// Whether another user owns the entry, so that this user cannot change its permissions.
    pub fn is_owned_by_other(&self) -> bool {
        self.is_owned_by_other
    }
}

impl fmt::Display for Rights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04o}", self.mode)
    }
}

impl Dir {
    /// The permissions of the file or directory `name`, whose metadata is `stat`.
    pub fn rights(&self, name: &[u8], stat: &Stat) -> io::Result<Rights> {
        let owner =
            rustix::fs::statat(&self.0, require_file_name(name)?, AtFlags::SYMLINK_NOFOLLOW)?
                .st_uid;
        let is_owned_by_other = owner != rustix::process::geteuid().as_raw();
        let (needed, access) = match stat.kind {
            Kind::Dir => (0o700, Access::READ_OK | Access::WRITE_OK | Access::EXEC_OK),
            _ => (0o600, Access::READ_OK | Access::WRITE_OK),
        };
        let is_full = if is_owned_by_other {
            rustix::fs::accessat(&self.0, name, access, AtFlags::empty()).is_ok()
        } else {
            stat.mode & needed == needed
        };
        Ok(Rights { mode: stat.mode, needed, is_full, is_owned_by_other })
    }

    /// Makes the `rights` of `name` [full](Rights::is_full), and changes nothing below it.
    pub fn grant(&self, name: &[u8], rights: &Rights) -> io::Result<()> {
        self.set_mode(name, rights.mode | rights.needed)
    }
}

//! The owner's permission bits.

use std::{fmt, io};

use crate::{Dir, Kind, Stat};

/// Who may do what with a file or folder. It shows as what `chmod` takes.
#[derive(Debug)]
pub struct Rights {
    mode: u32,
    needed: u32,
}

impl Rights {
    /// Whether its owner may do all with it. A file need not be executable.
    pub fn is_full(&self) -> bool {
        self.mode & self.needed == self.needed
    }
}

impl fmt::Display for Rights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04o}", self.mode)
    }
}

impl Dir {
    /// The rights of the file or folder `name`, whose data is `stat`.
    pub fn rights(&self, _name: &[u8], stat: &Stat) -> io::Result<Rights> {
        Ok(Rights { mode: stat.mode, needed: if stat.kind == Kind::Dir { 0o700 } else { 0o600 } })
    }

    /// Makes the `rights` of `name` [full](Rights::is_full), and changes nothing below it.
    pub fn grant(&self, name: &[u8], rights: &Rights) -> io::Result<()> {
        self.set_mode(name, rights.mode | rights.needed)
    }
}

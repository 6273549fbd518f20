//! Deleting a whole directory.

use std::io;

use crate::{Dir, Kind};

/// The error from unlinking a directory.
const IS_A_DIRECTORY: io::ErrorKind = if cfg!(target_os = "macos") {
    io::ErrorKind::PermissionDenied
} else {
    io::ErrorKind::IsADirectory
};

impl Dir {
    /// Removes `name` recursively, read-only directories too. It removes links rather than their
    /// targets, and stops at another volume.
    pub fn remove_all(&self, name: &[u8]) -> io::Result<()> {
        // A subvolume has a device number of its own.
        let top = self.open_dir(name).and_then(|dir| dir.own_stat()).ok();
        let top = top.filter(|top| top.id.subvolume.is_some());
        self.remove_on(top.map_or_else(|| self.own_stat(), Ok)?.id.device, name)
    }

    fn remove_on(&self, device: u64, name: &[u8]) -> io::Result<()> {
        // Nearly every entry is a file, so this saves a `stat` for each.
        match self.remove_file(name) {
            Err(error) if error.kind() == IS_A_DIRECTORY => {}
            other => return other,
        }
        let Some(stat) = self.stat(name)?.filter(|stat| stat.kind == Kind::Dir) else {
            return self.remove_file(name);
        };
        if stat.id.device != device || stat.is_mount {
            return Err(io::ErrorKind::CrossesDevices.into());
        }
        if stat.mode & 0o700 != 0o700 {
            self.set_mode(name, stat.mode | 0o700)?;
        }
        let dir = self.open_dir(name)?;
        for child in dir.names()? {
            dir.remove_on(device, &child)?;
        }
        self.remove_dir(name)
    }
}

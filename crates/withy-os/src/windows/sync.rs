//! Making what was written durable. Windows flushes only what is open for writing.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION};
use windows_sys::Win32::Storage::FileSystem::FILE_APPEND_DATA;

use super::call::is;
use super::{Dir, entry};

/// The system writes its cache out within seconds, so anything older is long on the disk.
const RECENT: Duration = Duration::from_mins(5);

/// There is no way to begin a sync without waiting for it.
pub fn begin_sync(_: &File) {}

/// Makes `file` durable, also if it is open only for reading. One that nobody may write to is left
/// to the system.
pub fn sync_file(file: &File) -> io::Result<()> {
    match entry::reopen(file, FILE_APPEND_DATA).and_then(|file| file.sync_all()) {
        Err(error) if is(&error, &[ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION]) => Ok(()),
        other => other,
    }
}

impl Dir {
    /// Makes this directory's list of names durable, where the file system has a way to.
    pub fn sync(&self) -> io::Result<()> {
        sync_file(&self.0)
            .or_else(|error| if entry::is_unsupported(&error) { Ok(()) } else { Err(error) })
    }

    /// Only an administrator may flush a volume, so this flushes the recent files below this
    /// directory.
    pub fn sync_volume(&self) -> io::Result<()> {
        sync_below(&entry::path(&self.0)?)?;
        self.sync()
    }
}

/// Syncs the recent files below `dir`. Others work there meanwhile, so missing and inaccessible
/// entries are skipped.
fn sync_below(dir: &Path) -> io::Result<()> {
    for entry in dir.read_dir().into_iter().flatten().flatten() {
        let Ok(data) = entry.metadata() else { continue };
        // A copy is as new as its birth, whatever time it was given.
        let written = data.modified()?.max(data.created()?);
        let is_old = written.elapsed().is_ok_and(|age| age > RECENT);
        if data.is_dir() {
            sync_below(&entry.path())?;
        } else if data.is_file()
            // Locks are empty, and one that is open here would pass for taken.
            && data.len() > 0
            && !is_old
            && let Ok(file) = File::open(entry.path())
        {
            sync_file(&file)?;
        }
    }
    Ok(())
}

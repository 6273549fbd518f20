//! A second copy of the records, from which a lost, damaged or older database is rebuilt.
//!
//! Each tree has a file with all of its rows, and one more file has the rows that belong to no
//! tree. Triggers mark files as due, and the process that commits a change writes them. The files
//! are not synced: they replace the database's rows only where they are newer.

mod rows;

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};
use withy_os::{Dir, LogFailure, file};

use crate::open::VERSION;
use crate::{Error, Id, Name, Result, Store, TreeRecord};
use rows::Rows;
pub(crate) use rows::Table;

const DATA_DIR: &str = "data";
const TREE_FILE: &str = "records.json";
const SHARED_FILE: &str = "shared.json";
/// Holds the newest stamp of any file, so that one read shows whether the database is behind.
const STAMP_FILE: &str = "stamp";

#[derive(Debug, Serialize, Deserialize)]
struct File {
    format: u32,
    /// The write time, in microseconds. It always increases, even if the clock goes back.
    stamp: i64,
    /// The tree's row id.
    position: i64,
    rows: Rows,
}

/// The rows of a tree, as read from its copy.
#[derive(Debug)]
pub struct SavedRecords {
    pub tree: TreeRecord,
    /// Orders the trees that were recorded in the same moment.
    pub position: i64,
    file: File,
}

impl Store {
    /// Reads the copy of a tree's records, if there is a readable one.
    pub fn saved_records(&self, tree: &Id) -> Option<SavedRecords> {
        let file = read(&self.copy_path(Some(tree)))?;
        Some(SavedRecords { tree: file.rows.tree(self).ok()??, position: file.position, file })
    }

    /// Adds the records of a tree that the database has lost, under `name`.
    pub fn restore_records(&self, saved: &SavedRecords, name: &Name) -> Result<()> {
        let rows = saved.file.rows.renamed(name);
        self.transaction(|| rows.insert(self, Some(&saved.tree.id)))
    }

    /// Whether the home may have trees that the database lacks, because it is new or was outdated.
    pub fn may_lack_trees(&self) -> Result<bool> {
        Ok(!self.read("SELECT 1 FROM last_copy WHERE NOT is_complete", [], |_| Ok(()))?.is_empty())
    }

    /// Records that the database has every tree in the home.
    pub fn mark_complete(&self) -> Result<()> {
        self.write("UPDATE last_copy SET is_complete = 1", []).map(drop)
    }

    /// Loads the copy of a tree's records if it is newer, which happens when a runner kept writing
    /// to a database that was replaced. Returns whether it was newer.
    pub fn restore_newer_copy(&self, tree: &Id) -> Result<bool> {
        self.load_newer_copy(Some(tree))
    }

    /// Updates an outdated database from the copies, before anything acts on it.
    pub(crate) fn restore_from_copies(&self) -> Result<()> {
        // Read first, because a writer changes it last.
        let newest = file::read(self.home.join(DATA_DIR).join(STAMP_FILE)).ok();
        let newest = newest.and_then(|bytes| bytes.try_into().ok()).map_or(0, i64::from_le_bytes);
        if newest <= self.last_stamp()? {
            return Ok(());
        }
        tracing::debug!("the database is older than its copies, and is updated from them");
        // Removed trees first, because another tree may have taken their name.
        let mut trees = self.trees()?;
        trees.sort_by_cached_key(|tree| {
            self.saved_records(&tree.id).is_some_and(|saved| !saved.tree.state.is_gone())
        });
        for owner in trees.iter().map(|tree| Some(&tree.id)).chain([None]) {
            match self.load_newer_copy(owner) {
                Err(error) if error.is_conflict() => {
                    tracing::warn!(?owner, "cannot restore records from their copy: {error}");
                }
                taken => _ = taken?,
            }
        }
        self.write("UPDATE last_copy SET stamp = max(stamp, ?), is_complete = 0", [newest])
            .map(drop)
    }

    fn load_newer_copy(&self, owner: Option<&Id>) -> Result<bool> {
        let Some(file) = read(&self.copy_path(owner)) else { return Ok(false) };
        let key = owner.map_or("", Id::as_str);
        // A due row has changed since its copy, unless only the migration marked it as due.
        let sql =
            "SELECT 1 FROM copies WHERE owner = ? AND stamp < ? AND (NOT is_due OR stamp = 0)";
        self.atomically(|| {
            let is_newer = !self.read(sql, params![key, file.stamp], |_| Ok(()))?.is_empty();
            if is_newer {
                file.rows.insert(self, owner)?;
                self.mark_copied(key, file.stamp)?;
            }
            Ok(is_newer)
        })
    }

    /// Like [`Self::save_copies`], after a commit that a failure here must not undo or hide.
    pub(crate) fn try_save_copies(&self) {
        self.save_copies().or_debug("cannot save the copies of the records");
    }

    /// Writes the files that are due. One that cannot be written stays due.
    pub fn save_copies(&self) -> Result<()> {
        let due = || self.read("SELECT owner FROM copies WHERE is_due", [], |row| row.get(0));
        if Vec::<String>::is_empty(&due()?) {
            return Ok(());
        }
        // Under the write lock, so that an older state never replaces a newer one.
        let stamp = self.atomically(|| {
            let stamp = Timestamp::now().as_microsecond().max(self.last_stamp()?.saturating_add(1));
            for key in due()? {
                match self.save_copy(&key, stamp) {
                    Err(error) if matches!(error, Error::Io(_)) || error.is_corruption() => {
                        tracing::debug!(
                            owner = key,
                            "cannot save the copy of the records: {error}"
                        );
                    }
                    saved => saved?,
                }
            }
            self.write("UPDATE last_copy SET stamp = ?", [stamp]).map(|_| stamp)
        })?;
        let dir = self.home.join(DATA_DIR);
        // In place, so that no reader finds it empty.
        let mut out = match file::open_with(OpenOptions::new().write(true), dir.join(STAMP_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Dir::open(&dir)?.create_file(STAMP_FILE.as_bytes(), 0o600)?
            }
            opened => opened?,
        };
        Ok(out.write_all(&stamp.to_le_bytes())?)
    }

    fn save_copy(&self, key: &str, stamp: i64) -> Result<()> {
        let owner: Option<Id> = key.parse().ok();
        let path = self.copy_path(owner.as_ref());
        let rows = Rows::select(self, owner.as_ref())?;
        let position =
            self.read("SELECT rowid FROM trees WHERE id = ?", [key], |row| row.get(0))?.pop();
        if owner.is_some() && position.is_none() {
            remove(&path)?;
            return self.write("DELETE FROM copies WHERE owner = ?", [key]).map(drop);
        }
        write(
            &self.home,
            &path,
            &File { format: VERSION, stamp, position: position.unwrap_or(0), rows },
        )?;
        self.mark_copied(key, stamp)
    }

    fn mark_copied(&self, key: &str, stamp: i64) -> Result<()> {
        let sql = "UPDATE copies SET stamp = ?, is_due = 0 WHERE owner = ?";
        self.write(sql, params![stamp, key]).map(drop)
    }

    fn last_stamp(&self) -> Result<i64> {
        Ok(self.read("SELECT stamp FROM last_copy", [], |row| row.get(0))?.pop().unwrap_or(0))
    }

    fn copy_path(&self, owner: Option<&Id>) -> PathBuf {
        let dir = self.home.join(DATA_DIR);
        match owner {
            Some(tree) => dir.join(tree.as_str()).join(TREE_FILE),
            None => dir.join(SHARED_FILE),
        }
    }
}

/// Reads a copy. A power cut may have left it empty.
fn read(path: &Path) -> Option<File> {
    serde_json::from_slice(&file::read(path).ok()?)
        .ok()
        .filter(|file: &File| file.format <= VERSION)
}

fn write(home: &Path, path: &Path, file: &File) -> io::Result<()> {
    let dir = path.with_file_name("");
    let draft = path.with_extension("new");
    // A process that outlives its home must not recreate it.
    Dir::open(&home.join(DATA_DIR))?;
    withy_os::create_private_dir(&dir)?;
    let name = withy_os::raw::bytes(draft.file_name().unwrap_or_default());
    let dir = Dir::open(&dir)?;
    dir.remove_file(name)?;
    dir.create_file(name, 0o600)
        .and_then(|mut out| out.write_all(&serde_json::to_vec(file)?))
        .and_then(|()| fs::rename(&draft, path))
        .inspect_err(|_| drop(dir.remove_file(name)))
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => {
            let _ = fs::remove_dir(path.with_file_name(""));
            Ok(())
        }
    }
}

#[cfg(test)]
mod formats {
    #[test]
    fn match_their_samples() {
        crate::formats::assert_json::<super::File>("store/record-copy");
    }
}

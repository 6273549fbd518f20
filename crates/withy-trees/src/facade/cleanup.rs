//! Snapshots, removal, restore, `gc` and `doctor`.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use withy_store::{Id, Name, TreeRecord};

use super::Trees;
use crate::base::{Error, Lease, Result};
use crate::inspect::Expected;
use crate::isolation::private;
use crate::maintain::close::{self, Publication};
use crate::maintain::doctor::{self, Accepts, Finding};
use crate::maintain::gc::{self, Collection};
use crate::maintain::{self, Repair, backups};
use crate::ops::create::SetUp;
use crate::ops::remove::{RemoveOptions, Removed};
use crate::ops::restore::{self, Exported, Restored};
use crate::snapshot::{self, Ignored, Preview, Reason, Snapshot};
use crate::tree;

impl Trees {
    pub fn is_backup_due(&self) -> bool {
        backups::is_backup_due(&self.cx.home)
    }

    /// Completes the backup of each snapshot, and deletes the refs that are then unnecessary.
    pub fn complete_backups(&self) -> Result<Vec<Error>> {
        backups::complete_backups(&self.cx)
    }

    /// Returns what [`Self::close`] would publish, or why it would keep the tree.
    pub fn preview_close(&self, lease: &Lease) -> Result<Publication> {
        close::preview(&self.cx, lease)
    }

    /// Pushes a tree's history to origin, and removes the tree.
    pub fn close(&self, lease: &Lease) -> Result<(Publication, Removed)> {
        close::close_tree(&self.cx, lease)
    }

    /// Finds every inconsistency.
    pub fn examine(
        &self,
        here: Option<&Path>,
        fixes: bool,
        expected: &Expected,
    ) -> Result<Vec<Finding>> {
        doctor::examine(&self.cx, here, fixes, expected)
    }

    /// Returns an error that points to `doctor` if the home has trees that the database lacks.
    pub fn lost_records(&self) -> Result<Option<Error>> {
        doctor::lost_records(&self.cx)
    }

    /// Removes an unrecoverable operation from the journal, if the user `accepts` that, and moves
    /// its data to `lost+found`.
    pub fn abandon_interrupted(&self, record: &TreeRecord, accepts: Accepts<'_>) -> Result<bool> {
        doctor::abandon_interrupted(&self.cx, record, accepts)
    }

    /// Removes a tree so that it can be restored.
    pub fn remove(&self, lease: &Lease, removal: &RemoveOptions<'_>) -> Result<Removed> {
        maintain::remove(&self.cx, lease, removal)
    }

    /// Drops a tree from the history, with its job's logs.
    pub fn forget(&self, lease: &Lease) -> Result<()> {
        maintain::forget(&self.cx, lease)
    }

    /// Returns when a job's tree that was last used at `used_at` becomes due, unless it lands
    /// first.
    pub fn idle_from(&self, used_at: Timestamp) -> Timestamp {
        gc::idle_from(&self.cx.settings, used_at)
    }

    /// Finds what is due, and removes it if `act` is set.
    pub fn collect(&self, act: bool) -> Result<Collection> {
        gc::collect(&self.cx, act)
    }

    /// Removes what is due, or refuses if that is more than `expected`.
    pub fn collect_expected(&self, expected: &Expected) -> Result<Collection> {
        gc::collect_expected(&self.cx, expected)
    }

    /// Whether a tree is eligible for automatic cleanup, and has been unused for `limit`.
    pub fn is_idle(&self, record: &TreeRecord, limit: Duration) -> Result<bool> {
        gc::is_idle(&self.cx.home, record, limit)
    }

    /// Deletes all snapshots of a removed tree, whatever they hold.
    pub fn delete_all_snapshots(&self, lease: &Lease) -> Result<()> {
        gc::delete_all_snapshots(&self.cx, lease)
    }

    /// Examines everything below the absolute path `root`.
    pub fn repair_permissions(&self, root: &Path, changes: bool) -> Result<Repair> {
        maintain::repair_permissions(&self.cx, root, changes)
    }

    /// Deletes the files of removed trees.
    pub fn empty_trash(&self) -> Result<Vec<Error>> {
        maintain::empty_trash(&self.cx)
    }

    /// Creates a manual tree called `name` from a snapshot of `original`, by default its last.
    pub fn fork(
        &self,
        original: &TreeRecord,
        snapshot: Option<&Id>,
        name: Name,
        set_up: SetUp<'_>,
    ) -> Result<Restored> {
        maintain::fork(&self.cx, original, snapshot, name, set_up)
            .map_err(|error| maintain::explain_shortage(&self.cx, error))
    }

    /// Writes a snapshot, by default the last, to the new or empty directory `to`.
    pub fn export(
        &self,
        record: &TreeRecord,
        snapshot: Option<&Id>,
        to: &Path,
    ) -> Result<Exported> {
        maintain::export(&self.cx, record, snapshot, to)
    }

    /// Returns what [`Self::remove`] would do, and the refusal that it would meet, if any.
    pub fn preview_removal(
        &self,
        lease: &Lease,
        removal: &RemoveOptions<'_>,
    ) -> Result<(Preview, Option<Error>)> {
        self.operations(lease)?.preview_removal(&self.cx, lease, removal)
    }

    /// Returns `record` with its paths changed to the clone that contains `here`, if the tree's own
    /// repository is gone and that clone has the commits that its last snapshot builds on.
    pub fn find_in_clone(&self, record: &TreeRecord, here: &Path) -> Result<Option<TreeRecord>> {
        restore::find_in_clone(&self.cx, record, here)
    }

    /// Saves the paths from [`Self::find_in_clone`], if the tree is removed.
    pub fn move_to_clone(&self, lease: &Lease, moved: &TreeRecord) -> Result<()> {
        restore::move_to_clone(&self.cx, lease, moved)
    }

    /// Restores a removed tree, or rewinds a live one to `snapshot`.
    pub fn restore(
        &self,
        lease: &Lease,
        snapshot: Option<&Id>,
        set_up: SetUp<'_>,
    ) -> Result<Restored> {
        self.operations(lease)?
            .restore(&self.cx, lease, snapshot, set_up)
            .map_err(|error| maintain::explain_shortage(&self.cx, error))
    }

    /// Returns the snapshot `id` of a tree, or the default one for a restore.
    pub fn snapshot_to_restore(
        &self,
        record: &TreeRecord,
        id: Option<&Id>,
        is_fork: bool,
    ) -> Result<Snapshot> {
        if is_fork {
            restore::snapshot_to_copy(&self.cx, record, id)
        } else {
            restore::snapshot_to_restore(&self.cx, record, id)
        }
    }

    /// Returns the snapshot that was taken when a tree was removed.
    pub fn removal_snapshot(&self, record: &TreeRecord) -> Result<Snapshot> {
        snapshot::removal_snapshot(&self.cx.home, record)
    }

    /// Returns the readable snapshots of a tree, oldest first, and an error for each of the others.
    pub fn readable_snapshots(&self, tree: &Id) -> Result<(Vec<Snapshot>, Vec<Error>)> {
        snapshot::list_readable(&self.cx.home, tree)
    }

    /// Returns the time from which `gc` may delete `snapshot`, unless its tree is held or it has
    /// the only copy of some work.
    pub fn expiry(&self, snapshot: &Snapshot) -> Timestamp {
        snapshot::expiry(&self.cx.settings, snapshot)
    }

    /// Takes a snapshot of a tree without removing it.
    pub fn snapshot(&self, lease: &Lease, reason: Reason, ignored: Ignored) -> Result<Snapshot> {
        self.operations(lease)?.snapshot(&self.cx, lease, reason, ignored)
    }

    /// Saves a tree in the middle of a turn, a check or a script. Returns `None` at other times.
    pub fn snapshot_midway(&self, id: &Id, ignored: Ignored) -> Result<Option<Snapshot>> {
        private::snapshot_midway(&self.cx, id, ignored)
    }

    /// Sets or clears the hold that excludes a tree from `gc` and `close`.
    pub fn hold(&self, id: &Id, held: bool) -> Result<()> {
        tree::hold(&self.cx.store, id, held)
    }
}

//! Whether each snapshot could be restored.

use std::collections::HashMap;
use std::io;

use withy_store::TreeRecord;

use super::{Doctor, Finding};
use crate::snapshot::pin_prefix;
use crate::vault::{Digest, Vault};
use crate::{Error, Result, Snapshot};

impl Doctor<'_> {
    pub(super) fn examine_snapshots(&mut self) -> Result<()> {
        let vault = Vault::open(&self.trees.home)?;
        let mut verdicts = HashMap::new();
        for record in self.trees.store.trees()? {
            let read = self.trees.readable_snapshots(&record.id);
            let (snapshots, mut errors) = read.unwrap_or_else(|error| (Vec::new(), vec![error]));
            errors.extend(self.trees.lost_snapshot(&record).unwrap_or_else(Some));
            for snapshot in snapshots {
                let error = self.examine_snapshot(&record, &snapshot, &vault, &mut verdicts).err();
                let context = format!("the snapshot {} cannot be restored", snapshot.id);
                errors.extend(error.map(|error| error.during(context)));
            }
            let about = |error: Error| Finding {
                hint: error.hint,
                ..Finding::about(&record, "damaged-snapshot", error.message)
            };
            self.findings.extend(errors.into_iter().map(about));
        }
        Ok(())
    }

    fn examine_snapshot(
        &mut self,
        record: &TreeRecord,
        snapshot: &Snapshot,
        vault: &Vault,
        verdicts: &mut HashMap<Digest, Option<String>>,
    ) -> Result<()> {
        let manifest = self.trees.manifest(snapshot, vault)?;
        // Content that the disk had no room to copy is in the trash until that is emptied.
        let may_be_deferred = self.trees.store.trees_with_trash()?.contains(&record.id);
        for digest in manifest.digests().filter(|&digest| !may_be_deferred || vault.has(digest)) {
            let read =
                || if self.mends { vault.check(digest) } else { vault.copy_to(digest, io::sink()) };
            if let Some(damage) = verdicts
                .entry(digest)
                .or_insert_with(|| read().err().map(|error| error.to_string()))
            {
                return Err(Error::failed("damaged-snapshot", damage.clone()));
            }
        }
        if !record.repo.is_dir() {
            return Ok(());
        }
        let git = self.trees.git.in_git_dir(&record.repo);
        let objects = crate::restore::require_objects(&git, &manifest)?;
        let prefix = pin_prefix(&snapshot.id);
        if git.refs(&prefix)?.is_empty() {
            let what = format!(
                "the refs of the snapshot {} were deleted, so `git gc` may take its commits",
                snapshot.id
            );
            self.mendable(Finding::about(record, "unpinned", what), || {
                Ok(git.keep(&prefix, &objects)?)
            });
        }
        Ok(())
    }
}

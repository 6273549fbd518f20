//! Interrupted applies that can never be recovered, because their checkout is gone.

use withy_store::TreeRecord;

use super::orphans::entries;
use super::{Doctor, Finding};
use crate::journal::Intent;
use crate::{Result, files, gitlink};

impl Doctor<'_> {
    pub(super) fn find_stranded_applies(&mut self) -> Result<()> {
        let trees = self.trees;
        for id in trees.store.trees_with_intent()? {
            let record = trees.record(&id)?;
            if matches!(
                trees.store.intent(&id),
                Ok(Some(Intent::Apply(_) | Intent::Undo(_) | Intent::Reverse(_)))
            ) && has_lost_its_source(&record)
            {
                let what = format!(
                    "an interrupted apply cannot be recovered, because the worktree {} was removed",
                    record.source.display()
                );
                self.add_fixable(Finding::about(&record, "stranded-apply", what), || {
                    trees.store.transaction(|| Ok(trees.store.clear_intent(&id)?))
                });
            }
        }
        Ok(())
    }
}

/// Whether the source is gone and unregistered. A worktree on an unmounted disk is still
/// registered.
fn has_lost_its_source(record: &TreeRecord) -> bool {
    let mut registered =
        entries(&record.repo.join("worktrees")).map(|admin| gitlink::registered_worktree(&admin));
    record.repo.is_dir()
        && files::exists(&record.source).is_ok_and(|exists| !exists)
        && registered.all(|dir| dir.is_some_and(|dir| dir != record.source))
}

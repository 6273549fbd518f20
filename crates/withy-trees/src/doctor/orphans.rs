//! What is on the disk or registered with git, and on no record.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use withy_store::{EventKind, TreeRecord, TreeState};

use super::places::is_the_tree;
use super::{Doctor, Finding};
use crate::owned::{TOKEN_FILE, admin_path};
use crate::trash::Trash;
use crate::{Error, Reason, Result, gitlink};

impl Doctor<'_> {
    /// Finds the trees that the database has lost, and gives their records.
    pub(super) fn find_lost_records(&mut self) -> Result<Vec<TreeRecord>> {
        let trees = self.trees;
        let mut lost = Vec::new();
        for id in trees.ids_on_disk()? {
            if trees.store.tree(&id)?.is_some() {
                continue;
            }
            let mut record = match trees.record_from_disk(&id) {
                Ok(Some(record)) => record,
                Ok(None) => continue,
                Err(error) => {
                    self.findings.push(Finding::of("lost-record", error));
                    continue;
                }
            };
            let is_there =
                record.proof.as_ref().is_some_and(|proof| is_the_tree(&record.path, proof));
            let last = trees.snapshots(&id).unwrap_or_default().pop();
            let last = last.filter(|last| {
                !is_there && last.reason.precedes_deletion() && last.reason != Reason::Rewind
            });
            // A removal is what deletes the birth record.
            let was_removed = last.is_some()
                || (!is_there && trees.birth_digest(&id).is_ok_and(|birth| birth.is_none()));
            record.state = if was_removed { TreeState::Removed } else { TreeState::Ready };
            record.removal = last.map(|last| last.id);
            let what = format!(
                "the database has lost this {} tree of {}",
                record.state.as_str(),
                record.source.display()
            );
            self.mendable(Finding::about(&record, "lost-record", what), || {
                match trees.store.add_tree(&record)? {
                    true => Ok(()),
                    false => Err(Error::failed("name-taken", "another tree has its name now")),
                }
            });
            lost.push(record);
        }
        Ok(lost)
    }

    /// Reports trash that could not be emptied. With `--yes`, it is tried again first.
    pub(super) fn examine_trash(&mut self) -> Result<()> {
        if self.mends {
            let errors = self.trees.empty_trash()?;
            self.findings.extend(errors.into_iter().map(|error| Finding::of("trash", error)));
            return Ok(());
        }
        for id in self.trees.store.trees_with_trash()? {
            if let Some(last) =
                self.trees.store.events(&id)?.pop().filter(|last| last.kind == EventKind::Kept)
            {
                self.findings.push(Finding { tree: Some(id), ..Finding::new("trash", last.text) });
            }
        }
        Ok(())
    }

    pub(super) fn find_orphans(&mut self, lost: &[TreeRecord]) -> Result<()> {
        let (trees, store) = (self.trees, &self.trees.store);
        // Listed before the records are read, so that a tree that is being made is no orphan.
        let first = store.trees()?;
        let root = withy_os::real_path(&trees.trees_root()).unwrap_or_default();
        let folders: Vec<_> = entries(&root).flat_map(|folder| entries(&folder)).collect();
        let here =
            self.here.and_then(|here| trees.git.discover(here).ok()).map(|found| found.common_dir);
        let repos: BTreeSet<_> =
            first.iter().chain(lost).map(|record| record.repo.clone()).chain(here).collect();
        let admins: Vec<_> =
            repos.iter().flat_map(|repo| entries(&repo.join("worktrees"))).collect();

        let records: Vec<_> = store.trees()?.into_iter().chain(lost.iter().cloned()).collect();
        let live = || records.iter().filter(|record| !record.state.is_gone());
        let proofs = || live().filter_map(|record| record.proof.as_ref());
        let mut known: HashSet<_> = live().map(|record| record.path.clone()).collect();
        known.extend(live().filter_map(|record| Some(admin_path(record, record.proof.as_ref()?))));
        known.extend(trees.spare_folders()?);
        for id in store.trees_with_trash()? {
            known.extend(
                store.trash_of::<Trash>(&id)?.iter().map(|trash| trash.folder.as_path().into()),
            );
        }
        let is_busy = !store.trees_with_intent()?.is_empty();
        let is_in_transit = |folder: &Path| {
            is_busy
                && folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        };

        for folder in folders {
            if !known.contains(&folder)
                && !is_in_transit(&folder)
                && folder.exists()
                && !proofs().any(|proof| is_the_tree(&folder, proof))
            {
                let finding = Finding::new(
                    "orphaned",
                    format!("{} is among the trees, but on no record", folder.display()),
                );
                self.findings.push(finding.hint("Withy leaves it alone"));
            }
        }
        let tokens: HashSet<_> = proofs().map(|proof| proof.token.as_bytes()).collect();
        for admin in admins.into_iter().filter(|admin| !known.contains(admin) && !is_busy) {
            if std::fs::read(admin.join(TOKEN_FILE)).is_ok_and(|token| !tokens.contains(&token[..]))
            {
                let folder = gitlink::registered_folder(&admin).unwrap_or(admin);
                let finding = Finding::new(
                    "orphaned",
                    format!(
                        "git has a worktree {} that Withy made, but this home has no record of",
                        folder.display()
                    ),
                );
                self.findings.push(
                    finding.hint("it may belong to another WITHY_HOME; Withy leaves it alone"),
                );
            }
        }
        Ok(())
    }
}

pub(super) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths: BTreeSet<_> =
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.into_iter()
}

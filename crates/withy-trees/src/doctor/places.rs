//! Whether each tree and its repository are where the record says.

use std::fs;
use std::path::{Path, PathBuf};

use withy_os::Dir;
use withy_store::{Proof, TreeRecord, TreeState};

use super::{Doctor, Finding};
use crate::create::{base_pin, lock_reason};
use crate::owned::{admin_path, has_token};
use crate::{Context, Result, files, gitlink};

impl Doctor<'_> {
    pub(super) fn examine_places(&mut self, mut record: TreeRecord) -> Result<()> {
        let handle = record.handle();
        match record.state {
            // As for a job that was stopped in the queue.
            TreeState::Incomplete
                if record.proof.is_none() && self.trees.has_nothing(&record)? => {}
            TreeState::Incomplete if !record.is_direct() => self.findings.push(
                Finding::about(
                    &record,
                    "incomplete",
                    format_args!("making {} failed", record.path.display()),
                )
                .hint(format!("`withy rm {handle}` saves and removes what is there")),
            ),
            TreeState::Quarantined => self.findings.push(
                Finding::about(&record, "quarantined", "processes of its job may still be running")
                    .hint(format!("run `withy stop {handle}`")),
            ),
            _ => {}
        }
        let Some(proof) = record.proof.clone().filter(|_| record.state != TreeState::Pending)
        else {
            return Ok(());
        };
        let is_gone = record.state.is_gone();
        let is_registered = has_token(&admin_path(&record, &proof), &proof);
        if if is_gone { !record.repo.is_dir() } else { !is_registered }
            && let Some(moved) = self.find_source(&record, &proof)
        {
            let what = format!(
                "its source has moved from {} to {}",
                record.source.display(),
                moved.source.display()
            );
            let trees = self.trees;
            self.mendable(Finding::about(&record, "moved-source", what), || {
                trees.relink(&record, &moved, &proof)
            });
            if !self.mends {
                return Ok(());
            }
            record = self.trees.record(&record.id)?;
        }
        // Any other tree with an intent is between two places at this moment.
        if self.trees.store.trees_with_intent()?.contains(&record.id) {
            return Ok(());
        }
        if !record.repo.is_dir() && (!is_gone || !self.trees.snapshots(&record.id)?.is_empty()) {
            let finding = Finding::about(
                &record,
                "missing-source",
                format_args!("its repository {} is gone", record.repo.display()),
            );
            self.findings
                .push(finding.hint("if it was moved, run `withy doctor --yes` in its new place"));
        } else if !is_gone {
            self.examine_folder(&record, &proof)?;
        }
        Ok(())
    }

    fn examine_folder(&mut self, record: &TreeRecord, proof: &Proof) -> Result<()> {
        let (admin, path, trees) = (admin_path(record, proof), record.path.display(), self.trees);
        let is_registered = has_token(&admin, proof);
        let rescue = format!(
            "`withy restore {} --as NEW` gives its last snapshot, if it has one",
            record.handle()
        );
        if is_the_tree(&record.path, proof) {
            if is_registered {
                self.examine_links(record, proof);
            } else {
                let what = format!(
                    "its files are in {path}, but its git data in {} is gone or not Withy's",
                    admin.display()
                );
                self.findings.push(
                    Finding::about(record, "unregistered", what)
                        .hint(format!("the files stay as they are; {rescue}")),
                );
            }
        } else if let Some(found) = self.find_folder(record, proof).filter(|_| is_registered) {
            let mut moved = record.clone();
            moved.path = found;
            let what = format!("it has moved from {path} to {}", moved.path.display());
            self.mendable(Finding::about(record, "moved", what), || {
                trees.relink(record, &moved, proof)
            });
        } else if files::exists(&record.path)? {
            let finding = Finding::about(
                record,
                "replaced",
                format_args!("{path} is not the folder that Withy made"),
            );
            self.findings.push(finding.hint(format!("Withy leaves it alone; {rescue}")));
        } else {
            let unregister = if is_registered {
                "`git worktree remove --force --force` on that path, then "
            } else {
                ""
            };
            self.findings.push(Finding::about(record, "missing", format_args!("{path} is gone")).hint(format!(
                "if it was moved, run `withy doctor --yes` in its new place; if it was deleted, run \
                 {unregister}`withy rm {}`; {rescue}",
                record.handle()
            )));
        }
        Ok(())
    }

    /// What git needs to find a tree that is in its place, and to leave it alone.
    fn examine_links(&mut self, record: &TreeRecord, proof: &Proof) {
        let (admin, trees) = (admin_path(record, proof), self.trees);
        let lock = admin.join("locked");
        if !lock.exists() {
            let finding = Finding::about(
                record,
                "unlocked",
                "git may prune it, because it has been unlocked",
            );
            self.mendable(finding, || {
                fs::write(&lock, lock_reason(&record.name, &proof.token)).at("write", &lock)
            });
        }
        if git_dir_of(&record.path).as_ref() != Some(&admin)
            || gitlink::registered_folder(&admin).as_ref() != Some(&record.path)
        {
            let finding = Finding::about(
                record,
                "unlinked",
                "its `.git` and its git data do not lead to each other",
            );
            match record.path.join(".git").is_dir() {
                true => self.findings.push(
                    finding.hint("it has become a repository of its own, which Withy leaves alone"),
                ),
                false => self.mendable(finding, || trees.relink(record, record, proof)),
            }
        }
    }

    /// Where a tree has gone: where git was told, beside its old place, or around the caller.
    fn find_folder(&self, record: &TreeRecord, proof: &Proof) -> Option<PathBuf> {
        let registered = gitlink::registered_folder(&admin_path(record, proof));
        let siblings = record
            .path
            .with_file_name("")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let around = self.here.into_iter().flat_map(Path::ancestors).map(Path::to_owned);
        registered.into_iter().chain(siblings).chain(around).find(|place| is_the_tree(place, proof))
    }

    /// The record with the new places of its repository: around the caller, or where git was told.
    fn find_source(&self, record: &TreeRecord, proof: &Proof) -> Option<TreeRecord> {
        let git = &self.trees.git;
        let around = self.here.and_then(|here| git.discover(here).ok());
        let linked =
            git_dir_of(&record.path).and_then(|admin| git.discover(admin.parent()?.parent()?).ok());
        around.into_iter().chain(linked).filter(|found| found.common_dir != record.repo).find_map(
            |found| {
                let mut moved = record.clone();
                moved.repo = found.common_dir;
                let is_proven = match record.state.is_gone() {
                    true => git
                        .in_git_dir(&moved.repo)
                        .tip(base_pin(&record.id).as_bytes())
                        .is_ok_and(|pin| pin.is_some()),
                    // A copy of the repository has the token too, so the original must be without it.
                    false => has_token(&admin_path(&moved, proof), proof),
                };
                if !record.source.is_dir() || record.repo.starts_with(&record.source) {
                    moved.source = git.discover(&moved.repo).ok()?.root().into();
                }
                is_proven.then_some(moved)
            },
        )
    }
}

pub(super) fn is_the_tree(place: &Path, proof: &Proof) -> bool {
    Dir::open(place).and_then(|dir| dir.own_stat()).is_ok_and(|stat| stat.id.is_same(&proof.folder))
}

fn git_dir_of(folder: &Path) -> Option<PathBuf> {
    let file = folder.join(".git");
    gitlink::target(&file, &file.is_file().then(|| fs::read(&file))?.ok()?)
}

//! A copy of each tree's record in a file, and forgetting records.
//!
//! The file is read only by `doctor`, which can rebuild a lost database from it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use withy_git::{Oid, Repository};
use withy_os::raw::Bytes;
use withy_store::{Id, Name, Proof, TreeRecord};

use crate::owned::{admin_path, has_token};
use crate::{Code, Error, Flag, Hint, Lease, Result, Trees, Verb, files, hint};

/// The contents of `tree.json`.
#[derive(Debug, Serialize, Deserialize)]
struct RecordFile {
    name: Name,
    repo: Bytes,
    source: Bytes,
    path: Bytes,
    branch: Option<String>,
    base: Oid,
    carried: bool,
    no_setup: bool,
    port: Option<u16>,
    /// `None` for a direct job.
    proof: Option<Proof>,
    created_at: Timestamp,
}

impl Trees {
    /// Records the proof that a tree is Withy's, along with the paths in `record`.
    pub(crate) fn set_proof(&self, record: &TreeRecord, proof: &Proof) -> Result<()> {
        self.write_record_file(record, Some(proof))?;
        Ok(self.store.set_proof(&record.id, Some(proof))?)
    }

    pub(crate) fn write_record_file(
        &self,
        record: &TreeRecord,
        proof: Option<&Proof>,
    ) -> Result<()> {
        let file = RecordFile {
            name: record.name.clone(),
            repo: record.repo.as_path().into(),
            source: record.source.as_path().into(),
            path: record.path.as_path().into(),
            branch: record.branch.clone(),
            base: record.base.clone(),
            carried: record.carried,
            no_setup: record.no_setup,
            port: record.port,
            proof: proof.cloned(),
            created_at: record.created_at,
        };
        files::write_json(&self.home.data(&record.id).join("tree.json"), &file)
    }

    /// Reads the record of the tree `id` from its file, as a manual tree. The file has no state.
    pub(crate) fn read_record_file(&self, id: &Id) -> Result<Option<TreeRecord>> {
        let file: Option<RecordFile> = files::read_json(&self.home.data(id).join("tree.json"))?;
        Ok(file.map(|file| {
            let repository = Repository {
                common_dir: file.repo.as_path().into(),
                work_tree: Some(file.source.as_path().into()),
            };
            let mut record = TreeRecord::pending(
                id.clone(),
                file.name,
                &repository,
                file.path.as_path().into(),
                file.base,
            );
            (record.branch, record.proof, record.created_at) =
                (file.branch, file.proof, file.created_at);
            (record.carried, record.no_setup, record.port) =
                (file.carried, file.no_setup, file.port);
            record
        }))
    }

    /// Drops a tree from the history, with its job's logs. It touches none of the user's files.
    #[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
    pub fn forget(&self, lease: &Lease) -> Result<()> {
        let record = self.record(lease.id())?;
        let name = &record.name;
        let handle = record.handle();
        let refuse = |why: &str, hint: Hint| {
            Err(Error::refused(Code::Needed, format!("{name} was not forgotten: {why}")).hint(hint))
        };
        if !record.state.is_gone()
            && let Some(proof) = &record.proof
        {
            let stat = withy_os::Dir::open(&record.path).and_then(|dir| dir.own_stat());
            if stat.is_ok_and(|stat| stat.id.is_same(&proof.folder))
                || has_token(&admin_path(&record, proof), proof)
            {
                return refuse(
                    "its tree still needs the record",
                    hint![
                        "run ",
                        Verb::Rm.on(handle),
                        " first, or ",
                        Verb::Doctor,
                        " if it is missing"
                    ],
                );
            }
        }
        if let Some(last) = self.snapshots(&record.id)?.last() {
            let until = self.expiry(last).strftime("%Y-%m-%d");
            return refuse(
                "its snapshots still need the record",
                hint![
                    format!("they stay at least until {until}; "),
                    Verb::Forget.on(handle).with(Flag::Force),
                    " gives them up, with any work that only they have"
                ],
            );
        }
        if self.store.trees_with_trash()?.contains(&record.id) {
            return refuse(
                "its files are still in the trash",
                hint!["run ", Verb::Gc.with(Flag::Yes), " first"],
            );
        }
        let set_aside = self.home.data(&record.id).join("set-aside");
        if files::exists(&set_aside)? {
            let hint = format!("look through {}, then delete it", set_aside.display());
            return refuse("it has files that a failed apply set aside", hint.into());
        }
        self.release_base_and_landings(lease, &record)?;
        files::remove_dir_all(&self.home.data(&record.id))?;
        crate::crash::point("forget.files");
        self.store.forget_tree(&record.id)?;
        self.home.remove_locks(&record.id)
    }
}

#[cfg(test)]
mod formats {
    #[test]
    fn match_their_samples() {
        crate::formats::assert_json::<super::RecordFile>("trees/tree");
    }
}

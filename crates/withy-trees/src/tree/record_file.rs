//! A copy of each tree's record, in a file of its own.
//!
//! Only `doctor` reads the file, to rebuild a lost database.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use withy_git::{Oid, Repository};
use withy_os::raw::Bytes;
use withy_store::{Id, Name, Proof, TreeRecord};

use crate::base::{Context, Home, Result, files};

/// The contents of `tree.json`.
#[derive(Debug, Serialize, Deserialize)]
struct RecordFile {
    name: Name,
    repo: Bytes,
    source: Bytes,
    path: Bytes,
    branch: Option<String>,
    base: Oid,
    #[serde(default)]
    target: Option<String>,
    carried: bool,
    no_setup: bool,
    port: Option<u16>,
    /// `None` for a direct job.
    proof: Option<Proof>,
    created_at: Timestamp,
}

/// Records the proof that a tree is Withy's, along with the paths in `record`.
pub(crate) fn set_proof(cx: &Context, record: &TreeRecord, proof: &Proof) -> Result<()> {
    write_record_file(&cx.home, record, Some(proof))?;
    Ok(cx.store.set_proof(&record.id, Some(proof))?)
}

pub(crate) fn write_record_file(
    home: &Home,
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
        target: record.target.clone(),
        carried: record.carried,
        no_setup: record.no_setup,
        port: record.port,
        proof: proof.cloned(),
        created_at: record.created_at,
    };
    files::write_json(&home.data(&record.id).join("tree.json"), &file)
}

/// Reads the record of the tree `id` from its file, as a manual tree. The file has no state.
pub(crate) fn read_record_file(home: &Home, id: &Id) -> Result<Option<TreeRecord>> {
    let file: Option<RecordFile> = files::read_json(&home.data(id).join("tree.json"))?;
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
        record.branch = file.branch;
        record.target = file.target;
        record.proof = file.proof;
        record.created_at = file.created_at;
        record.carried = file.carried;
        record.no_setup = file.no_setup;
        record.port = file.port;
        record
    }))
}

/// Returns the ids of the trees that have a data directory, whether or not the database knows them.
pub(crate) fn ids_on_disk(home: &Home) -> Result<Vec<Id>> {
    files::ids_in(&home.path().join("data"))
}

#[cfg(test)]
mod formats {
    #[test]
    fn match_their_samples() {
        crate::base::formats::assert_json::<super::RecordFile>("trees/tree");
    }
}

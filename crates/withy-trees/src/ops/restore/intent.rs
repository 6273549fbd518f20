//! What the journal records about a restore.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use withy_git::Oid;
use withy_os::raw::Bytes;
use withy_store::{Id, Proof, TreeRecord};

use crate::base::journal::Intent;
use crate::base::{Home, IoContext, Result};
use crate::ops::remove::trash::Trash;
use crate::snapshot::{self, Digest, Snapshot};
use crate::tree::{BaseState, hidden_admin_path};

/// The journal entry of a restore.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct RestoreIntent {
    /// Part of the names of the temporary directories.
    pub(crate) id: Id,
    pub(super) snapshot: Id,
    pub(crate) manifest: Digest,
    #[serde(default, rename = "footing")]
    pub(super) base_state: Option<BaseState>,
    pub(super) fork: Option<Fork>,
    /// The live tree that it replaces.
    pub(super) replaces: Option<Trash>,
    pub(super) moves: Vec<RefMove>,
    /// Set once everything is built and verified, which commits the restore.
    pub(super) built: Option<Built>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Fork {
    pub(super) original: Id,
    pub(super) original_branch: Option<Bytes>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct RefMove {
    pub(crate) name: Bytes,
    pub(super) from: Option<Oid>,
    pub(super) to: Oid,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Built {
    pub(super) proof: Proof,
    /// The stat cache and its commit.
    #[serde(rename = "birth")]
    pub(super) stat_cache: Option<(Digest, Oid)>,
    /// Whether the index has current stat data for nearly all files.
    pub(super) is_indexed: bool,
}

impl Intent for RestoreIntent {
    const OPERATION: &str = "restore";
}

impl RestoreIntent {
    pub(super) fn new(home: &Home, snapshot: &Snapshot) -> Result<Self> {
        // A snapshot without a base state predates every sync. The next one that has a base state
        // was taken by the first sync, before the base changed.
        let base_state = match &snapshot.base_state {
            Some(base_state) => Some(base_state.clone()),
            None => {
                snapshot::list(home, &snapshot.tree)?.into_iter().find_map(|later| later.base_state)
            }
        };
        Ok(Self {
            id: Id::random().cannot("make an id")?,
            snapshot: snapshot.id.clone(),
            manifest: snapshot.manifest,
            base_state,
            fork: None,
            replaces: None,
            moves: Vec::new(),
            built: None,
        })
    }

    pub(super) fn staging_dir(&self, record: &TreeRecord) -> PathBuf {
        record.path.with_file_name(format!(".restore-{}", self.id))
    }

    pub(super) fn staging_admin(&self, record: &TreeRecord) -> PathBuf {
        hidden_admin_path(record, &format!("restore-{}", self.id))
    }
}

//! Recording that a worktree is Withy's.

use std::fs;
use std::io::Write;
use std::path::Path;

use withy_os::Dir;
use withy_store::{Proof, TreeRecord};

use super::admin_dir::TOKEN_FILE;
use super::record_file;
use crate::base::{Context, IoContext, Result};

/// Records that the tree's directory and `admin` belong together, and to Withy.
pub(crate) fn claim(cx: &Context, record: &TreeRecord, admin: &Path, token: &str) -> Result<()> {
    let directory =
        Dir::open(&record.path).and_then(|dir| dir.own_stat()).at("read", &record.path)?.id;
    let path = admin.join(TOKEN_FILE);
    let write =
        |mut file: fs::File| file.write_all(token.as_bytes()).and_then(|()| file.sync_all());
    withy_os::file::create(&path).and_then(write).at("write", &path)?;
    let admin = admin.file_name().unwrap_or_default().into();
    record_file::set_proof(cx, record, &Proof { admin, token: token.into(), dir_id: directory })
}

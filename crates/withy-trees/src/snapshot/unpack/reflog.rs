//! Putting a branch's saved reflog back.

use std::fs;

use bstr::ByteSlice;
use withy_git::RefFormat;
use withy_store::TreeRecord;

use crate::base::{IoContext, Result, files};
use crate::snapshot::format::Branch;
use crate::tree::{GitData, hidden_admin_path};

/// Writes a branch's saved reflog back. Keeps newer entries, unless the branch `is_new`.
pub(crate) fn write_reflog(record: &TreeRecord, branch: &Branch, is_new: bool) -> Result<()> {
    let (Some(saved), RefFormat::Files) = (&branch.log, RefFormat::of(&record.repo)) else {
        return Ok(());
    };
    let path = GitData::of_repository(&record.repo).reflog(&branch.name);
    let present = if is_new {
        Vec::new()
    } else {
        files::if_present(withy_os::file::read(&path)).at("read", &path)?.unwrap_or_default()
    };
    let known: std::collections::HashSet<_> = saved.lines_with_terminator().collect();
    let newer = present.lines_with_terminator().filter(|line| !known.contains(line));
    let log: Vec<u8> = saved.iter().chain(newer.flatten()).copied().collect();
    if log == present {
        return Ok(());
    }
    // The temporary file is elsewhere, because git takes any file among the reflogs for a ref's.
    let temporary = hidden_admin_path(record, &format!("reflog-{}", record.id));
    files::create_parent(&temporary)?;
    files::create_parent(&path)?;
    withy_os::file::write(&temporary, log)
        .and_then(|()| fs::rename(&temporary, &path))
        .at("write", &path)
}

//! Keeping a tree from being removed while a command runs in it.

use withy_os::{FileLock, Sharing};
use withy_store::{Id, TreeRecord};

use super::kind::operations;
use crate::base::locks::visit_lock;
use crate::base::{Context, Result};

/// A guard that prevents a tree's removal, and nothing else.
#[derive(Debug)]
pub struct Visit {
    _lock: FileLock,
}

/// Protects a tree from removal while a command runs in it, and returns its record.
pub(crate) fn visit(cx: &Context, id: &Id) -> Result<(Visit, TreeRecord)> {
    let lock = cx.home.lock(&visit_lock(id), Sharing::Shared, cx.git.cancel())?;
    let record = cx.record(id)?;
    operations(&record).require_present(&cx.git, &record)?;
    cx.store.touch_tree(id)?;
    Ok((Visit { _lock: lock }, record))
}

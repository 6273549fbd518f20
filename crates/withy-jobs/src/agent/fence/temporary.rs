//! The temporary directories and the general cache, which a job shares with the outside.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use withy_os::Fence;
use withy_store::TreeRecord;

use super::{Opening, Places};

const SYSTEM: &[&str] = if cfg!(target_os = "macos") {
    &["/tmp", "/var/tmp", "/var/folders"]
} else {
    &["/tmp", "/var/tmp", "/dev/shm", "/run/lock", "/run/user"]
};

const VARIABLES: [&str; 4] = ["TMPDIR", "TMP", "TEMP", "XDG_RUNTIME_DIR"];

/// The entries by which a checkout or a Python environment is known.
const SIGNS: [&str; 3] = [".git", "pyvenv.cfg", "conda-meta"];

/// Each takes a mount, and test suites leave thousands.
const MAX_UNKNOWN: usize = 32;

pub(super) fn openings(places: &Places<'_>) -> Vec<Opening> {
    // A variable that names the home, or a directory around it, does not make that temporary.
    let is_apart = |dir: &PathBuf| places.is_apart_from_home(dir);
    let named = VARIABLES.map(|name| places.variable(name));
    // Many tools ignore `XDG_CACHE_HOME`.
    let caches = [places.in_home(".cache"), places.in_home("Library/Caches")];
    let existing = named.into_iter().chain(caches).flatten().filter(is_apart);
    let existing = SYSTEM.iter().map(PathBuf::from).chain(existing).map(Opening::existing);
    existing.chain(places.cache().filter(is_apart).map(Opening::dir)).collect()
}

/// Closes the checkouts and environments that Withy does not know, directly in a temporary directory
/// or beside the source. One that has a rule of its own keeps that, and one that is younger than
/// `tree` may be its job's.
pub(super) fn close_unknown(fence: &mut Fence, places: &Places<'_>, tree: &TreeRecord) {
    let named = VARIABLES.iter().filter_map(|name| places.variable(name));
    let dirs =
        SYSTEM.iter().map(PathBuf::from).chain(named).chain(tree.source.parent().map(Into::into));
    let dirs: BTreeSet<_> = dirs.filter_map(|dir| withy_os::real_path(&dir).ok()).collect();
    let entries = dirs.iter().filter(|dir| fence.is_writable(dir)).flat_map(|dir| dir.read_dir());
    let mut found: Vec<_> = entries
        .flatten()
        .flatten()
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
        .filter(|dir| fence.rule_for(dir).is_some_and(|(decisive, _)| decisive != dir))
        .filter_map(|dir| Some((made_at(&dir)?, dir)))
        .filter(|(made, _)| *made < tree.created_at)
        .collect();
    found.sort_by_key(|(made, _)| Reverse(*made));
    found.iter().take(MAX_UNKNOWN).for_each(|(_, dir)| fence.set(dir, false));
}

/// When `dir` became a checkout or an environment, if it is one.
fn made_at(dir: &Path) -> Option<Timestamp> {
    let sign = SIGNS.iter().find_map(|name| dir.join(name).symlink_metadata().ok())?;
    sign.created().or_else(|_| sign.modified()).ok()?.try_into().ok()
}

//! The temporary directories and the general cache, which a job shares with the outside.

use std::path::PathBuf;

use super::{Opening, Places};

const SYSTEM: &[&str] = if cfg!(target_os = "macos") {
    &["/tmp", "/var/tmp", "/var/folders"]
} else {
    &["/tmp", "/var/tmp", "/dev/shm", "/run/lock", "/run/user"]
};

pub(super) fn openings(places: &Places<'_>) -> Vec<Opening> {
    // A variable that names the home, or a directory around it, does not make that temporary.
    let is_apart = |dir: &PathBuf| places.is_apart_from_home(dir);
    let named = ["TMPDIR", "TMP", "TEMP", "XDG_RUNTIME_DIR"].map(|name| places.variable(name));
    // Many tools ignore `XDG_CACHE_HOME`.
    let caches = [places.in_home(".cache"), places.in_home("Library/Caches")];
    let existing = named.into_iter().chain(caches).flatten().filter(is_apart);
    let existing = SYSTEM.iter().map(PathBuf::from).chain(existing).map(Opening::existing);
    existing.chain(places.cache().filter(is_apart).map(Opening::dir)).collect()
}

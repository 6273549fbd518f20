//! The user's own files, which are closed even in a temporary directory.

use std::path::PathBuf;

use super::Places;

/// The home, its dotfiles wherever they lead, and the directories for settings and data.
pub(super) fn home(places: &Places<'_>) -> Vec<PathBuf> {
    let entries = places.home.iter().flat_map(|home| home.read_dir()).flatten().flatten();
    let dotfiles = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"."));
    let named = ["GIT_CONFIG_GLOBAL", "ZDOTDIR", "GNUPGHOME"].map(|name| places.variable(name));
    let dirs = [places.home.clone(), places.config(), places.data(), places.state()];
    dirs.into_iter().chain(named).flatten().chain(dotfiles.map(|entry| entry.path())).collect()
}

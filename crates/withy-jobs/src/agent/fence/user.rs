//! The user's own files, which are closed even in a temporary directory.

use std::path::PathBuf;

use withy_os::Fence;

use super::Places;

/// Closes the home, its dotfiles wherever they lead, and the directories for settings and data,
/// apart from what lies in the `configured` paths.
pub(super) fn close_home(fence: &mut Fence, places: &Places<'_>, configured: &[PathBuf]) {
    let entries = places.home.iter().flat_map(|home| home.read_dir()).flatten().flatten();
    let dotfiles = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"."));
    let named = ["GIT_CONFIG_GLOBAL", "ZDOTDIR", "GNUPGHOME"].map(|name| places.variable(name));
    let dirs = [places.home.clone(), places.config(), places.data(), places.state()];
    // GNOME mounts the user's network drives here.
    let drives = places.variable("XDG_RUNTIME_DIR").map(|dir| dir.join("gvfs"));
    let paths = dirs.into_iter().chain(named).chain([drives]).flatten();

    let real = |path: &PathBuf| withy_os::real_path(path).ok();
    let configured: Vec<_> = configured.iter().filter_map(real).collect();
    for path in paths.chain(dotfiles.map(|entry| entry.path())).filter_map(|path| real(&path)) {
        if !configured.iter().any(|open| path.starts_with(open)) {
            fence.set(&path, false);
        }
    }
}

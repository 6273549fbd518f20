//! The user's own files, which are closed even in a temporary directory.

use std::path::PathBuf;

use withy_os::Fence;

use super::Places;

/// Variables that move settings, credentials or a toolchain out of the home.
const MOVED_BY: [&str; 10] = [
    "CARGO_HOME",
    "DOTNET_ROOT",
    "GIT_CONFIG_GLOBAL",
    "GNUPGHOME",
    "GOROOT",
    "JAVA_HOME",
    "NVM_DIR",
    "PYENV_ROOT",
    "RUSTUP_HOME",
    "ZDOTDIR",
];

/// Where desktops mount the user's network drives and documents, in `XDG_RUNTIME_DIR`.
const MOUNTS: [&str; 2] = ["gvfs", "doc"];

/// Closes the home, its dotfiles wherever they lead, and the directories for settings, data and
/// toolchains, apart from what lies in the `open` paths.
pub(super) fn close_home<'a>(
    fence: &mut Fence,
    places: &Places<'_>,
    open: impl Iterator<Item = &'a PathBuf>,
) {
    let entries = places.home.iter().flat_map(|home| home.read_dir()).flatten().flatten();
    let dotfiles = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"."));
    let named = MOVED_BY.map(|name| places.variable(name));
    let dirs = [places.home.clone(), places.config(), places.data(), places.state()];
    let mounts = MOUNTS.map(|name| Some(places.variable("XDG_RUNTIME_DIR")?.join(name)));
    let paths = dirs.into_iter().chain(named).chain(mounts).flatten();

    let real = |path: &PathBuf| withy_os::real_path(path).ok();
    let open: Vec<_> = open.filter_map(real).collect();
    for path in paths.chain(dotfiles.map(|entry| entry.path())).filter_map(|path| real(&path)) {
        if !open.iter().any(|open| path.starts_with(open)) {
            fence.set(&path, false);
        }
    }
}

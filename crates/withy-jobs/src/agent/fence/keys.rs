//! Keeping gpg and ssh working, which make locks and sockets beside the user's keys.

use std::path::{Path, PathBuf};

use withy_os::Fence;

use super::Places;

/// gpg updates it when it verifies a signature.
const TRUST_DATABASE: &str = "trustdb.gpg";

/// `scratch` takes what they make.
pub(super) fn add_to(fence: &mut Fence, places: &Places<'_>, scratch: &Path) {
    let gnupg = places.variable_or("GNUPGHOME", ".gnupg");
    let gnupg = gnupg.filter(|dir| dir.join("private-keys-v1.d").is_dir());
    let keybox = gnupg.as_ref().map(|dir| dir.join("public-keys.d"));
    let dirs = gnupg.into_iter().chain(keybox).chain(control_dirs(places));
    let dirs = dirs.filter(|dir| places.is_apart_from_home(dir));
    let mut dirs: Vec<_> = dirs.filter_map(|dir| fence.blocks(&dir)).collect();
    // Outer ones first.
    dirs.sort();
    dirs.dedup();
    for (number, dir) in dirs.iter().filter(|dir| dir.is_dir()).enumerate() {
        fence.allow_locks_in(dir, TRUST_DATABASE, &scratch.join(number.to_string()));
    }
}

/// The directories of ssh's shared connections. It gives up if it cannot make a socket there.
fn control_dirs(places: &Places<'_>) -> Vec<PathBuf> {
    let Some(ssh) = places.in_home(".ssh") else { return Vec::new() };
    let included = ["config.d", "conf.d"].into_iter().flat_map(|dir| ssh.join(dir).read_dir());
    let files = included.flatten().flatten().map(|entry| entry.path()).chain([ssh.join("config")]);
    let configs: Vec<_> =
        files.flat_map(withy_os::file::read).flat_map(String::from_utf8).collect();
    let dir = |line: &str| {
        let (key, value) = line.trim().split_once([' ', '\t', '='])?;
        key.eq_ignore_ascii_case("ControlPath").then_some(())?;
        let path = value.trim_matches([' ', '\t', '=', '"']);
        let in_home = ["~/", "%d/", "${HOME}/"].iter().find_map(|home| path.strip_prefix(home));
        let path = in_home.map_or(Some(path.into()), |rest| places.in_home(rest))?;
        path.parent().filter(|dir| dir.is_absolute()).map(PathBuf::from)
    };
    configs.iter().flat_map(|config| config.lines()).filter_map(dir).collect()
}

//! Recognising cache directories, which a tool can regenerate.

use std::io::Read;

use withy_os::{Dir, split_path};

use crate::base::CacheRule;

/// See <https://bford.info/cachedir/>.
const TAG: &[u8] = b"CACHEDIR.TAG";
const SIGNATURE: &[u8; 43] = b"Signature: 8a477f597d28d172789f06886806bc55";
/// The names of known cache directories, each with a sibling file that identifies its tool.
const KNOWN: &[(&str, Option<&str>)] = &[
    ("node_modules", Some("package.json")),
    (".next", Some("package.json")),
    ("target", Some("Cargo.toml")),
    ("target", Some("pom.xml")),
    (".gradle", Some("settings.gradle")),
    (".gradle", Some("settings.gradle.kts")),
    (".venv", Some("pyproject.toml")),
    (".venv", Some("requirements.txt")),
    ("__pycache__", None),
    ("Library", Some("ProjectSettings/ProjectVersion.txt")),
];

/// The file that marks a directory as a Python virtualenv.
pub(super) const VIRTUALENV: &[u8] = b"pyvenv.cfg";
/// The names of caches that hold third-party code, which people sometimes patch.
const DEPENDENCIES: &[&[u8]] =
    &[b"node_modules", b".venv", b"venv", b"vendor", b"Pods", b"deps", b"bower_components"];

/// The names of build output directly inside a dependency directory.
const OUTPUT: &[&[u8]] = &[b".cache", b".vite", b".vite-temp"];

/// Whether the directory at `path` looks like a cache. It counts as one only if it is also ignored.
pub(super) fn is_cache(root: &Dir, path: &[u8], is_tagged: bool, extra: &[CacheRule]) -> bool {
    let (parent, name) = split_path(path);
    let extra = extra.iter().map(|rule| (rule.name.as_str(), rule.marker.as_deref()));
    let is_beside = |marker: &str| {
        root.descend(parent)
            .and_then(|dir| dir.stat_path(marker.as_bytes()))
            .is_ok_and(|stat| stat.is_some())
    };
    let mut rules = KNOWN.iter().copied().chain(extra);
    rules.any(|(known, marker)| known.as_bytes() == name && marker.is_none_or(is_beside))
        || (is_tagged && has_signature(root, path))
}

/// Whether the directory at `path` looks like a cache of dependencies, rather than of build output.
pub(super) fn is_dependency_dir(root: &Dir, path: &[u8], extra: &[CacheRule]) -> bool {
    let Ok(dir) = root.descend(path) else { return false };
    (has_dependency_dir_name(path) || dir.stat(VIRTUALENV).is_ok_and(|stat| stat.is_some()))
        && is_cache(root, path, true, extra)
}

pub(super) fn has_dependency_dir_name(path: &[u8]) -> bool {
    DEPENDENCIES.contains(&split_path(path).1)
}

/// Whether `path`, relative to a dependency directory, is build output.
pub(super) fn is_build_output(path: &[u8]) -> bool {
    let names = || path.split(|&byte| byte == b'/');
    names().take(1).any(|name| OUTPUT.contains(&name)) || names().any(|name| name == b"__pycache__")
}

/// Returns the directory that `path` tags as a cache, if it is a `CACHEDIR.TAG`.
pub(super) fn tagged_by(path: &[u8]) -> Option<&[u8]> {
    let (parent, name) = split_path(path);
    (name == TAG).then_some(parent)
}

fn has_signature(root: &Dir, path: &[u8]) -> bool {
    let mut start = [0; SIGNATURE.len()];
    let read = root.descend(path).and_then(|dir| dir.open_file(TAG)?.read_exact(&mut start));
    read.is_ok() && start == *SIGNATURE
}

//! Copying the repository's hooks and `info` files into a private git directory, and keeping those
//! that a job writes there.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;

use bstr::ByteSlice;
use withy_os::raw::{self, Bytes};
use withy_os::{Dir, Kind, split_path};

use super::files::{self as own, Digests};
use super::site::Site;
use crate::base::{IoContext, Result, files};
use crate::snapshot::Digest;
use crate::tree::KEPT_FILES;

/// Other files that git reads from a repository.
const SINGLE_FILES: [&str; 1] = ["shallow"];

/// Of this file, only the added lines are kept, so that the repository's later ones count too.
const EXCLUDE: &str = "info/exclude";
/// The recorded resolutions of conflicts. That the directory exists turns `git rerere` on.
const RESOLUTIONS: &str = "rr-cache";

/// A file that is about to be written.
struct Content {
    bytes: Vec<u8>,
    mode: u32,
}

/// Copies the repository's files, and then the kept ones over them. Returns the former.
pub(super) fn copy_in(site: &Site<'_>, hooks_dir: &Path, admin: &Path) -> Result<Digests> {
    let repo = &site.record.repo;
    let dir = Dir::open(&site.git_dir).at("open", &site.git_dir)?;
    let mut copied = Digests::new();
    let (info, resolutions) = (repo.join("info"), repo.join(RESOLUTIONS));
    if resolutions.is_dir() {
        dir.create_path(RESOLUTIONS.as_bytes()).at("copy", &resolutions)?;
    }
    for (top, from) in [("hooks", hooks_dir), ("info", &info), (RESOLUTIONS, &resolutions)] {
        for (name, kind) in own::list(from, |_| true).at("read", from)? {
            let path = Bytes::from(top.as_bytes()).join(&name);
            let original = from.join(name.as_path());
            if !is_shared(&path) || !original.is_file() {
                continue;
            }
            let mut content = read(&original).at("read", &original)?;
            // Such a hook finds other files from its own place.
            let is_bound = kind != Kind::File || content.bytes.contains_str("/..");
            if top == "hooks" && is_bound && (content.mode & 0o100 != 0 || withy_os::IS_WINDOWS) {
                content.bytes = forwarding_to(&original);
            }
            copied.push((path.clone(), Digest::of(&content.bytes[..]).at("read", &original)?));
            write(&dir, &path, &content).at("copy", &original)?;
        }
    }
    for name in SINGLE_FILES {
        let original = repo.join(name);
        files::if_present(files::copy_with_time(&original, &site.git_dir.join(name)))
            .at("copy", &original)?;
    }
    let kept = admin.join(KEPT_FILES);
    for (path, _) in own::list(&kept, |_| true).at("read", &kept)? {
        let original = kept.join(path.as_path());
        let mut content = read(&original).at("read", &original)?;
        if &path[..] == EXCLUDE.as_bytes() {
            content.bytes = [&users_excludes(site)[..], b"\n", &content.bytes].concat();
        }
        write(&dir, &path, &content).at("copy", &original)?;
    }
    Ok(copied)
}

/// Keeps the files of the private git directory that are not those of `copied`.
pub(super) fn keep(site: &Site<'_>, copied: &Digests, admin: &Path) -> Result<()> {
    let is_entered =
        |path: &[u8]| matches!(path, b"hooks" | b"info" | b"rr-cache") || is_shared(path);
    let kept = admin.join(KEPT_FILES);
    files::remove_dir_all(&kept)?;
    for (path, _) in own::list(&site.git_dir, is_entered).at("read", &site.git_dir)? {
        let file = site.git_dir.join(path.as_path());
        // A link to a script in the tree is a common way to install a hook.
        let mut content = match file.read_link() {
            Ok(target) => {
                let target = file.with_file_name("").join(target);
                Content { bytes: forwarding_to(&target), mode: 0o755 }
            }
            Err(_) if file.is_file() => read(&file).at("read", &file)?,
            Err(_) => continue,
        };
        let digest = Digest::of(&content.bytes[..]).at("read", &file)?;
        if &path[..] == EXCLUDE.as_bytes() {
            let users = users_excludes(site);
            let users: HashSet<_> = users.lines().collect();
            let added = content.bytes.lines().filter(|it| !it.is_empty() && !users.contains(it));
            content.bytes = added.flat_map(|line| [line, b"\n"].concat()).collect();
            if content.bytes.is_empty() {
                continue;
            }
        }
        if is_shared(&path) && !copied.contains(&(path.clone(), digest)) {
            withy_os::create_private_dir(&kept)
                .and_then(|()| write(&Dir::open(&kept)?, &path, &content))
                .at("write", &kept)?;
        }
    }
    Ok(())
}

fn users_excludes(site: &Site<'_>) -> Vec<u8> {
    withy_os::file::read(site.record.repo.join(EXCLUDE)).unwrap_or_default()
}

fn is_shared(path: &[u8]) -> bool {
    matches!(path.split_once_str("/"), Some((b"hooks" | b"info" | b"rr-cache", _)))
        && !own::is_own(path)
        && !path.ends_with(b".sample")
        // Git makes this list of refs anew.
        && path != b"info/refs"
}

/// Returns a hook that runs `program`. Unlike a link, it lets no write through.
fn forwarding_to(program: &Path) -> Vec<u8> {
    let quoted = raw::slashed(program).replace("'", r"'\''");
    [b"#!/bin/sh\nexec '", &quoted[..], b"' \"$@\"\n"].concat()
}

fn read(file: &Path) -> io::Result<Content> {
    let real = withy_os::real_path(file)?;
    let (dir, name) = files::open_parent(&real)?;
    let mode = dir.stat(name)?.ok_or(io::ErrorKind::NotFound)?.mode;
    Ok(Content { bytes: withy_os::file::read(&real)?, mode: mode | 0o600 })
}

fn write(root: &Dir, path: &[u8], content: &Content) -> io::Result<()> {
    let (parent, name) = split_path(path);
    let dir = root.create_path(parent)?;
    files::if_present(dir.remove_file(name))?;
    dir.create_file(name, content.mode)?.write_all(&content.bytes)
}

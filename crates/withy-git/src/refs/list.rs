//! All the shared refs of a repository at once, and the files that hold them; see
//! gitrepository-layout(5).

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::Path;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, split_path};

use super::storage::RefFormat;
use crate::{Error, Git, Oid, Result};

/// The refs that each worktree has for itself.
const PER_WORKTREE: [&[u8]; 3] = [b"refs/bisect", b"refs/rewritten", b"refs/worktree"];
const MAX_LOOSE_BYTES: u64 = 8 << 10;

/// What a ref points at.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RefTarget {
    Object(Oid),
    /// The full name of another ref.
    Ref(Bytes),
}

/// Refs by their full names.
pub type RefList = BTreeMap<Bytes, RefTarget>;

impl RefTarget {
    /// Parses the content of a loose ref, or of HEAD.
    pub fn parse(text: &[u8]) -> Option<Self> {
        match text.trim_ascii().strip_prefix(b"ref:").map(<[u8]>::trim_ascii) {
            Some(name) => is_ref_name(name).then(|| Self::Ref(name.into())),
            None => Oid::parse(text.trim_ascii()).map(Self::Object),
        }
    }

    /// The content of a loose ref with this target.
    pub fn to_text(&self) -> Vec<u8> {
        match self {
            Self::Object(oid) => format!("{oid}\n").into_bytes(),
            Self::Ref(name) => [b"ref: ", &name[..], b"\n"].concat(),
        }
    }

    pub fn object(&self) -> Option<&Oid> {
        if let Self::Object(oid) = self { Some(oid) } else { None }
    }
}

impl Git {
    /// Lists the shared refs of the repository at `common_dir`, except those at or below one of
    /// `skipped`. Some may name missing objects.
    pub fn list_refs(&self, common_dir: &Path, skipped: &[&[u8]]) -> Result<RefList> {
        if RefFormat::of(common_dir) == RefFormat::Files {
            return read_ref_files(common_dir, skipped)
                .map_err(|source| Error::Io { place: common_dir.into(), source });
        }
        // The checkout that a submodule's config names may be gone.
        let git = self.in_worktree(common_dir, common_dir);
        let output = git.call("for-each-ref --format=%(refname):%(objectname):%(symref)").run()?;
        let parse = |line: &[u8]| {
            let (name, rest) = line.split_once_str(":")?;
            let target = match rest.split_once_str(":")? {
                (oid, b"") => RefTarget::Object(Oid::parse(oid)?),
                (_, other) => RefTarget::Ref(other.into()),
            };
            is_wanted(name, skipped).then(|| (name.into(), target))
        };
        Ok(output.lines().filter_map(parse).collect())
    }
}

/// Like [`Git::list_refs`], for refs that are kept in files. Broken ones are left out, as git does.
pub fn read_ref_files(common_dir: &Path, skipped: &[&[u8]]) -> io::Result<RefList> {
    let mut refs = RefList::new();
    // Loose refs come first, because git packs a ref before it deletes its file.
    let mut pending = vec![Bytes::from(&b"refs"[..])];
    while let Some(path) = pending.pop() {
        let Some(dir) = if_present(Dir::open(&common_dir.join(path.as_path())))? else { continue };
        for last in dir.names()? {
            let name = path.join(&last);
            if !is_wanted(&name, skipped) {
                continue;
            }
            match dir.stat(&last)?.map(|stat| stat.kind) {
                Some(Kind::Dir) => pending.push(name),
                Some(Kind::File) => refs.extend(read_loose(&dir, &last)?.map(|it| (name, it))),
                _ => {}
            }
        }
    }
    let packed = if_present(withy_os::file::read(common_dir.join("packed-refs")))?;
    for (oid, name) in
        packed.iter().flat_map(|it| it.lines()).filter_map(|it| it.split_once_str(" "))
    {
        if let Some(oid) = Oid::parse(oid).filter(|_| is_wanted(name, skipped)) {
            refs.entry(name.into()).or_insert(RefTarget::Object(oid));
        }
    }
    Ok(refs)
}

/// Writes `refs` into the new git directory `git_dir`.
pub fn write_ref_files(git_dir: &Dir, refs: &RefList) -> io::Result<()> {
    let mut packed = b"# pack-refs with: sorted \n".to_vec();
    for (name, target) in refs {
        if let RefTarget::Object(oid) = target {
            packed.extend([oid.as_str().as_bytes(), b" ", name, b"\n"].concat());
        } else {
            let (parent, last) = split_path(name);
            git_dir.create_path(parent)?.create_file(last, 0o644)?.write_all(&target.to_text())?;
        }
    }
    git_dir.create_file(b"packed-refs", 0o644)?.write_all(&packed)
}

fn read_loose(dir: &Dir, name: &[u8]) -> io::Result<Option<RefTarget>> {
    let Some(file) = if_present(dir.open_file(name))? else { return Ok(None) };
    let mut text = Vec::new();
    file.take(MAX_LOOSE_BYTES).read_to_end(&mut text)?;
    Ok(RefTarget::parse(&text))
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn is_wanted(name: &[u8], skipped: &[&[u8]]) -> bool {
    let is_below =
        |top: &&[u8]| name.strip_prefix(*top).is_some_and(|it| matches!(it, [] | [b'/', ..]));
    !PER_WORKTREE.iter().chain(skipped).any(is_below) && is_ref_name(name)
}

/// See git-check-ref-format(1). A trailing dot passes, since a directory may have one.
fn is_ref_name(name: &[u8]) -> bool {
    let is_part = |part: &[u8]| !matches!(part, [] | [b'.', ..]) && !part.ends_with(b".lock");
    name.starts_with(b"refs/")
        && name.split_str("/").all(is_part)
        && !name.iter().any(|byte| byte.is_ascii_control() || b" ~^:?*[\\".contains(byte))
        && !name.contains_str("..")
        && !name.contains_str("@{")
}

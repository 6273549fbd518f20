//! Letting one ref keep any number of commits, through commits that have them as parents.

use std::io::{self, Write};
use std::path::Path;

use bstr::ByteSlice;
use sha1::{Digest, Sha1};
use sha2::Sha256;
use withy_os::{Dir, LogFailure};

use super::bundle::revisions;
use super::keep::holder_commit;
use crate::{Error, Git, Object, ObjectKind, Oid, Result};

/// Begins the name of a pack that is left for the next turn.
const REUSABLE: &str = "withy-holder";
/// Ends the name of a link to one.
pub(super) const LINKED: &str = "-link";

/// A pack that is being put together; see gitformat-pack(5).
struct Pack {
    id_bytes: usize,
    count: u32,
    entries: Vec<u8>,
}

impl Git {
    /// Returns a commit that reaches all of `commits`, which are the ids of existing ones. It is in
    /// a pack that is kept for `owner`, so not even a `git gc` that is running can prune it.
    pub fn hold(&self, common_dir: &Path, owner: &str, commits: Vec<&[u8]>) -> Result<Oid> {
        self.write_holder(common_dir, owner, commits).map(|(holder, _)| holder)
    }

    /// Like [`Self::hold`], and leaves the pack for [`Self::hold_again`], in place of the last one
    /// of that `kind`. No ref leads there, so `git gc` may delete it.
    pub fn hold_for_reuse(
        &self,
        common_dir: &Path,
        (owner, kind): (&str, &str),
        commits: Vec<&[u8]>,
    ) -> Result<Oid> {
        let (holder, stem) = self.write_holder(common_dir, owner, commits)?;
        let replace = |dir: Dir| {
            let family = format!("{REUSABLE}-{kind}-");
            for name in dir.names()?.iter().filter(|name| name.starts_with(family.as_bytes())) {
                name.strip_suffix(b".idx").into_iter().try_for_each(|it| remove_pack(&dir, it))?;
            }
            link_pack(&dir, &stem, &format!("{family}{holder}"))
        };
        Dir::open(&common_dir.join("objects/pack"))
            .and_then(replace)
            .or_debug("cannot save a pack");
        Ok(holder)
    }

    /// Keeps the pack of an earlier `holder` for `owner`, by links that go when that is released.
    /// Returns whether it was still there. All that it holds must exist.
    pub fn hold_again(common_dir: &Path, (owner, kind): (&str, &str), holder: &Oid) -> bool {
        let link = |dir: Dir| {
            let stem = format!("{owner}-{}{LINKED}", withy_os::random_name(12)?);
            dir.create_file(format!("{stem}.keep").as_bytes(), 0o644)?;
            link_pack(&dir, &format!("{REUSABLE}-{kind}-{holder}"), &stem)
        };
        Dir::open(&common_dir.join("objects/pack")).and_then(link).is_ok()
    }

    /// Also returns the name of the pack, without its extension.
    fn write_holder(
        &self,
        common_dir: &Path,
        owner: &str,
        commits: Vec<&[u8]>,
    ) -> Result<(Oid, String)> {
        let place = common_dir.join("objects/pack");
        let write = || {
            let (holder, pack) = Pack::holding(commits).ok_or(io::ErrorKind::InvalidInput)?;
            let name = format!("{owner}-{}", withy_os::random_name(12)?);
            std::fs::create_dir_all(&place)?;
            let dir = Dir::open(&place)?;
            dir.create_file(format!("{name}.keep").as_bytes(), 0o644)?;
            let mut file = dir.create_file(format!("{name}.pack").as_bytes(), 0o444)?;
            file.write_all(&pack)?;
            withy_os::sync_file(&file).map(|()| (holder, name))
        };
        let (holder, name) =
            write().map_err(|source| Error::Io { place: place.clone(), source })?;
        self.call("index-pack --threads=1").arg(place.join(format!("{name}.pack"))).run()?;
        Ok((holder, name))
    }

    /// The commit that each of the existing `tags` points at, if it points straight at one.
    pub fn tagged_commits(&self, tags: &[Oid]) -> Result<Vec<Option<Oid>>> {
        let call = self.call("--no-replace-objects cat-file --batch --buffer");
        let output = call.input(revisions(tags, &[])).run()?;
        let mut rest = &output[..];
        let next = |_| {
            let (header, after) = rest.split_once_str("\n")?;
            let tag = Object::parse(header).filter(|it| it.kind == ObjectKind::Tag)?;
            let (content, after) = after.split_at_checked(tag.size.try_into().ok()?)?;
            rest = after.get(1..)?;
            let (object, kind) = content.strip_prefix(b"object ")?.split_once_str("\n")?;
            Some(Oid::parse(object).filter(|_| kind.starts_with(b"type commit\n")))
        };
        let commits: Option<_> = tags.iter().map(next).collect();
        commits.ok_or(Error::Unreadable { command: "cat-file" })
    }

    /// Writes just `objects` to packs whose paths begin with `stem`.
    pub fn pack_listed(&self, objects: &[Oid], stem: &Path) -> Result<()> {
        let call = self.call("pack-objects --window=0 --delta-base-offset --quiet").arg(stem);
        call.env("GIT_NO_LAZY_FETCH", "1").input(revisions(objects, &[])).run().map(drop)
    }
}

/// The index comes last, because git finds a pack by it.
fn link_pack(dir: &Dir, from: &str, to: &str) -> io::Result<()> {
    ["pack", "idx"].iter().try_for_each(|extension| {
        let [from, to] = [from, to].map(|stem| format!("{stem}.{extension}"));
        dir.hard_link(from.as_bytes(), dir, to.as_bytes())
    })
}

/// Removes a pack of holders, unless a multi-pack index may name it.
pub(super) fn remove_pack(dir: &Dir, stem: &[u8]) -> io::Result<()> {
    if dir.names()?.iter().any(|name| name.starts_with(b"multi-pack-index")) {
        return Ok(());
    }
    [&b".idx"[..], b".pack"].iter().try_for_each(|extension| {
        match dir.remove_file(&[stem, extension].concat()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    })
}

impl Pack {
    fn holding(mut commits: Vec<&[u8]>) -> Option<(Oid, Vec<u8>)> {
        commits.sort_unstable();
        commits.dedup();
        let mut pack = Self { id_bytes: commits.first()?.len() / 2, count: 0, entries: Vec::new() };
        let tree = pack.add("tree", 2, b"")?;
        // Grouped by their first digits, most holders are the same objects in the next turn.
        let digits = match commits.len() {
            ..=256 => 0,
            257..=4096 => 1,
            _ => 2,
        };
        let groups = commits.chunk_by(|one, other| one.get(..digits) == other.get(..digits));
        let holders = groups.map(|group| pack.add_commit(&tree, group.iter().copied()));
        let holder = match &holders.collect::<Option<Vec<_>>>()?[..] {
            [only] => only.clone(),
            all => pack.add_commit(&tree, all.iter().map(|it| it.as_str().as_bytes()))?,
        };
        let mut file = [b"PACK\0\0\0\x02", &pack.count.to_be_bytes()[..], &pack.entries].concat();
        file.extend(pack.hash(&[&file]));
        Some((holder, file))
    }

    fn add_commit<'a>(&mut self, tree: &Oid, ids: impl Iterator<Item = &'a [u8]>) -> Option<Oid> {
        let mut parents = Vec::new();
        for part in ids.flat_map(|id| [b"parent ", id, b"\n"]) {
            parents.extend_from_slice(part);
        }
        self.add("commit", 1, holder_commit(tree, str::from_utf8(&parents).ok()?).as_bytes())
    }

    fn add(&mut self, kind: &str, code: u8, content: &[u8]) -> Option<Oid> {
        let mut byte = code << 4 | (content.len() & 15) as u8;
        let mut rest = content.len() >> 4;
        while rest > 0 {
            self.entries.push(byte | 0x80);
            (byte, rest) = ((rest & 0x7f) as u8, rest >> 7);
        }
        self.entries.push(byte);
        // Compressing would take longer than all the rest of a turn.
        self.entries.extend(miniz_oxide::deflate::compress_to_vec_zlib(content, 0));
        self.count += 1;
        Oid::from_raw(&self.hash(&[format!("{kind} {}\0", content.len()).as_bytes(), content]))
    }

    fn hash(&self, parts: &[&[u8]]) -> Vec<u8> {
        fn with<Hasher: Digest>(parts: &[&[u8]]) -> Vec<u8> {
            parts.iter().fold(Hasher::new(), Hasher::chain_update).finalize().to_vec()
        }
        if self.id_bytes == 20 { with::<Sha1>(parts) } else { with::<Sha256>(parts) }
    }
}

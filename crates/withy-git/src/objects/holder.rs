//! Letting one ref keep any number of commits, through commits that have them as parents.

use std::io::{self, Write};
use std::path::Path;

use bstr::ByteSlice;
use sha1::{Digest, Sha1};
use sha2::Sha256;
use withy_os::Dir;

use super::bundle::revisions;
use super::keep::holder_commit;
use crate::{Error, Git, Object, ObjectKind, Oid, Result};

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
        let place = common_dir.join("objects/pack");
        let write = || {
            let (holder, pack) = Pack::holding(commits).ok_or(io::ErrorKind::InvalidInput)?;
            let name = format!("{owner}-{}", withy_os::random_name(12)?);
            std::fs::create_dir_all(&place)?;
            let dir = Dir::open(&place)?;
            dir.create_file(format!("{name}.keep").as_bytes(), 0o644)?;
            let name = format!("{name}.pack");
            let mut file = dir.create_file(name.as_bytes(), 0o444)?;
            file.write_all(&pack)?;
            withy_os::sync_file(&file).map(|()| (holder, name))
        };
        let (holder, name) =
            write().map_err(|source| Error::Io { place: place.clone(), source })?;
        self.call("index-pack --threads=1").arg(place.join(name)).run().map(|_| holder)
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

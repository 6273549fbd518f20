//! Copying objects that only this repository has into a file, and back.
//!
//! The file is a bundle without prerequisites, which `git bundle unbundle` reads.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, Read, Write};
use std::path::Path;

use bstr::ByteSlice;
use withy_os::raw::Bytes;

use crate::call::{Call, SMALL_WINDOWS};
use crate::{Error, Git, Oid, Result};

/// Git's own `transfer.unpackLimit`: fewer objects are not worth a pack in the repository.
const MAX_LOOSE_OBJECTS: u32 = 100;
const MAX_LOOSE_BYTES: u64 = 8 << 20;
const PACK_HEADER_BYTES: usize = 12;

impl Git {
    /// Splits `commits` and their history in two: the commits that `known` does not reach, newest
    /// first, and the boundary, which reaches all the others.
    pub fn split(&self, commits: &[Oid], known: &[Oid]) -> Result<(Vec<Oid>, BTreeSet<Oid>)> {
        let call = self.call("--no-replace-objects rev-list --boundary --stdin");
        let mut beyond = Vec::new();
        let mut boundary = BTreeSet::new();
        for line in call.input(revisions(commits, known)).run()?.lines() {
            match line.strip_prefix(b"-") {
                Some(commit) => boundary.extend(Oid::parse(commit)),
                None => beyond.extend(Oid::parse(line)),
            }
        }
        let listed: HashSet<_> = beyond.iter().collect();
        boundary.extend(commits.iter().filter(|commit| !listed.contains(commit)).cloned());
        Ok((beyond, boundary))
    }

    /// The commits in the history of `commits` that no branch, tag or remote branch reaches.
    pub fn unreferenced(&self, commits: &[Oid]) -> Result<Vec<Oid>> {
        let call = self.call("--no-replace-objects rev-list --stdin");
        let call = call.args(["--not", "--branches", "--tags", "--remotes", "--"]);
        Ok(call.input(revisions(commits, &[])).run()?.lines().filter_map(Oid::parse).collect())
    }

    /// Writes every object that `wanted` reaches and `known` does not. Returns whether there was
    /// any.
    ///
    /// Git leaves out the files of a known commit only for the commits that follow it. To leave
    /// them out of a wanted tree too, name that commit's tree as well.
    pub fn write_objects(
        &self,
        wanted: &[Oid],
        known: &[Oid],
        sink: &mut dyn Write,
    ) -> Result<bool> {
        self.write_objects_and_refs(&[], wanted, known, sink)
    }

    /// Like [`Self::write_objects`], and lists `refs` in the file, for `git fetch`.
    pub fn write_objects_and_refs(
        &self,
        refs: &[(Bytes, Oid)],
        wanted: &[Oid],
        known: &[Oid],
        sink: &mut dyn Write,
    ) -> Result<bool> {
        let call = self.call_without_refs(&pack_objects()).args(["--revs", "--missing=allow-any"]);
        write_bundle(call, refs, wanted, known, sink)
    }

    /// Like [`Self::write_objects`], for just `objects` and nothing that they refer to.
    pub fn write_listed(&self, objects: &[Oid], sink: &mut dyn Write) -> Result<bool> {
        write_bundle(self.call(&pack_objects()), &[], objects, &[], sink)
    }

    /// Imports a file that [`Self::write_objects`] wrote. Objects that already exist count as new
    /// again, so that a running `git gc` keeps them.
    pub fn read_objects(&self, file: &Path) -> Result<()> {
        let mut start = Vec::new();
        let length = withy_os::file::open(file)
            .and_then(|file| file.take(MAX_LOOSE_BYTES).read_to_end(&mut start))
            .map_err(|source| Error::Io { place: file.into(), source })?;
        let pack = start.split_once_str("\n\n").map_or(&[][..], |(_, pack)| pack);
        let is_small = (length as u64) < MAX_LOOSE_BYTES
            && object_count(pack).is_some_and(|count| count < MAX_LOOSE_OBJECTS);
        if is_small {
            self.call("unpack-objects -q").input(pack).run().map(drop)
        } else {
            self.unbundle(file)
        }
    }

    /// The disk space used by the repository's objects.
    pub fn object_bytes(&self) -> Result<u64> {
        let output = self.call("count-objects -v").run()?;
        let kibibytes = |line: &[u8]| match line.split_once_str(": ")? {
            (b"size" | b"size-pack", number) => number.to_str().ok()?.parse::<u64>().ok(),
            _ => None,
        };
        Ok(output.lines().filter_map(kibibytes).sum::<u64>() << 10)
    }

    /// Creates a repository in this git directory, with the hash algorithm of `sample`. Existing
    /// files stay.
    pub fn init_like(&self, sample: &Oid) -> Result<()> {
        let call = self.call("init --quiet --template=").env("GIT_DEFAULT_REF_FORMAT", "files");
        call.arg(format!("--object-format={}", object_format(sample))).run().map(drop)
    }

    /// The commits that have a missing parent.
    pub fn commits_lacking_parents(&self) -> Result<Vec<Oid>> {
        let all = self.call("cat-file --batch-all-objects --batch-check --unordered").run()?;
        let objects = all.lines().filter_map(crate::Object::parse);
        let commits = objects.filter(|object| object.kind == crate::ObjectKind::Commit);
        let commits: Vec<_> = commits.map(|commit| commit.oid).collect();
        let call = self.call("rev-list --no-walk=unsorted --parents --stdin");
        let output = call.input(revisions(&commits, &[])).run()?;
        let present: HashSet<_> = commits.iter().collect();
        let if_lacking = |line: &[u8]| {
            let mut ids = line.split_str(" ").filter_map(Oid::parse);
            let commit = ids.next()?;
            ids.any(|parent| !present.contains(&parent)).then_some(commit)
        };
        Ok(output.lines().filter_map(if_lacking).collect())
    }
}

/// Existing deltas are reused, and no new ones are computed.
fn pack_objects() -> String {
    format!("{SMALL_WINDOWS} pack-objects --window=0")
}

fn write_bundle(
    pack_objects: Call<'_>,
    refs: &[(Bytes, Oid)],
    wanted: &[Oid],
    known: &[Oid],
    sink: &mut dyn Write,
) -> Result<bool> {
    let Some(sample) = wanted.first() else { return Ok(false) };
    let start = format!("# v3 git bundle\n@object-format={}\n", object_format(sample));
    let refs = refs.iter().map(|(name, oid)| [oid.as_str().as_bytes(), b" ", name, b"\n"].concat());
    sink.write_all(&[start.into_bytes(), refs.flatten().collect(), b"\n".into()].concat())
        .map_err(|source| Error::Io { place: "a bundle".into(), source })?;
    let call = pack_objects.args(["--compression=1", "--delta-base-offset", "--quiet", "--stdout"]);
    let mut sink = HeaderCapture::new(sink);
    call.input(revisions(wanted, known)).stream(&mut sink)?.success()?;
    Ok(sink.has_objects())
}

/// Forwards a pack, and keeps its header.
pub(super) struct HeaderCapture<'a> {
    sink: &'a mut dyn Write,
    start: Vec<u8>,
}

impl<'a> HeaderCapture<'a> {
    pub(super) fn new(sink: &'a mut dyn Write) -> Self {
        Self { sink, start: Vec::new() }
    }

    pub(super) fn has_objects(&self) -> bool {
        object_count(&self.start) != Some(0)
    }
}

impl Write for HeaderCapture<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.sink.write(bytes)?;
        self.start.extend(bytes.iter().take(written.min(PACK_HEADER_BYTES - self.start.len())));
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

/// See gitformat-pack(5).
fn object_count(pack: &[u8]) -> Option<u32> {
    Some(u32::from_be_bytes(pack.get(8..PACK_HEADER_BYTES)?.try_into().ok()?))
}

fn object_format(sample: &Oid) -> &'static str {
    if sample.raw_len() == 20 { "sha1" } else { "sha256" }
}

pub(crate) fn revisions(wanted: &[Oid], known: &[Oid]) -> String {
    let wanted = wanted.iter().map(|oid| format!("{oid}\n"));
    wanted.chain(known.iter().map(|oid| format!("^{oid}\n"))).collect()
}

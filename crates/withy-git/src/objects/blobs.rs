//! Reading and hashing blobs as they are stored, without filters.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};

use bstr::ByteSlice;

use super::bundle::revisions;
use crate::{Error, Git, Object, ObjectKind, Oid, Result};

/// Every Git LFS pointer is smaller than this.
const MAX_POINTER_BYTES: u64 = 1024;

/// Receives the blobs that [`Git::read_blobs`] was asked for, in that order.
pub trait BlobSink {
    /// Returns the writer for blob number `position`.
    fn open(&mut self, position: usize) -> io::Result<Box<dyn Write>>;
}

/// Splits the output of `cat-file --batch`.
struct Splitter<'a> {
    sink: &'a mut dyn BlobSink,
    header: Vec<u8>,
    position: usize,
    /// The open blob, and how much of it is still to come.
    blob: Option<(Box<dyn Write>, u64)>,
    missing: Vec<usize>,
}

impl Git {
    /// Streams `blobs` into `sink`. Returns the positions of those that the repository lacks.
    pub fn read_blobs(&self, blobs: &[Oid], sink: &mut dyn BlobSink) -> Result<Vec<usize>> {
        let input: String = blobs.iter().flat_map(|oid| [oid.as_str(), "\n"]).collect();
        let mut splitter =
            Splitter { sink, header: Vec::new(), position: 0, blob: None, missing: Vec::new() };
        let call = self.call("--no-replace-objects cat-file --batch --buffer").input(input);
        call.stream(&mut splitter)?.success()?;
        if splitter.position != blobs.len() {
            return Err(Error::Unreadable { command: "cat-file" });
        }
        Ok(splitter.missing)
    }

    /// The content of each of `blobs` that exists and is no larger than `max_bytes`.
    pub fn small_blobs(&self, blobs: &[&Oid], max_bytes: u64) -> Result<HashMap<Oid, Vec<u8>>> {
        let names: Vec<_> = blobs.iter().map(|oid| oid.as_str()).collect();
        let mut small: Vec<_> = self.look_up(&names)?.into_iter().flatten().collect();
        small.retain(|object| object.kind == ObjectKind::Blob && object.size <= max_bytes);
        let input: String = small.iter().map(|blob| format!("{}\n", blob.oid)).collect();
        let output =
            self.call("--no-replace-objects cat-file --batch --buffer").input(input).run()?;
        let mut rest = &output[..];
        let take = |blob: Object| {
            let (content, after) =
                rest.split_once_str("\n")?.1.split_at_checked(blob.size.try_into().ok()?)?;
            rest = after.get(1..)?;
            Some((blob.oid, content.to_vec()))
        };
        let contents: Option<_> = small.into_iter().map(take).collect();
        contents.ok_or(Error::Unreadable { command: "cat-file" })
    }

    /// The LFS ids in the Git LFS pointers among `objects`, and in the commits of their history
    /// that neither `base` nor a remote has.
    pub fn lfs_pointers(&self, objects: &[Object], base: &Oid) -> Result<BTreeSet<Oid>> {
        self.find_pointers(objects, std::slice::from_ref(base), &["--not", "--remotes"])
    }

    /// Like [`Self::lfs_pointers`], for all of their history that is not reachable from `known`.
    pub fn lfs_pointers_beyond(&self, objects: &[Object], known: &[Oid]) -> Result<BTreeSet<Oid>> {
        self.find_pointers(objects, known, &[])
    }

    /// Like [`Self::lfs_pointers`], for all of their history that no remote has.
    pub fn unpushed_lfs_pointers(&self, objects: &[Object]) -> Result<BTreeSet<Oid>> {
        self.find_pointers(objects, &[], &["--not", "--remotes"])
    }

    fn find_pointers(
        &self,
        objects: &[Object],
        known: &[Oid],
        options: &[&str],
    ) -> Result<BTreeSet<Oid>> {
        let commits = objects.iter().filter(|object| object.kind == ObjectKind::Commit);
        let commits: Vec<_> = commits.map(|commit| commit.oid.clone()).collect();
        let call = self
            .call("--no-replace-objects rev-list --objects --no-object-names --missing=allow-any")
            .args([&format!("--filter=blob:limit={MAX_POINTER_BYTES}"), "--stdin"])
            .args(options);
        let listed = call.input(revisions(&commits, known)).run()?;
        let listed: Vec<_> = listed.lines().map(|line| line.to_str_lossy()).collect();
        let committed = self.look_up(&listed)?;

        let small = objects.iter().chain(committed.iter().flatten());
        let input: String = small
            .filter(|object| object.kind == ObjectKind::Blob && object.size < MAX_POINTER_BYTES)
            .map(|blob| format!("{}\n", blob.oid))
            .collect();
        let texts =
            self.call("--no-replace-objects cat-file --batch --buffer").input(input).run()?;
        Ok(texts
            .lines()
            .filter_map(|line| Oid::parse(line.strip_prefix(b"oid sha256:")?))
            .collect())
    }

    /// Streams `blob` into `sink` as a checkout would write it at `path`. Git LFS fetches nothing.
    pub fn read_filtered(&self, blob: &Oid, path: &[u8], sink: &mut dyn Write) -> Result<()> {
        let call = self.call("cat-file --filters --path").arg(withy_os::raw::path(path));
        call.arg(blob.as_str()).env("GIT_LFS_SKIP_SMUDGE", "1").stream(sink)?.success().map(drop)
    }

    /// Hashes the files at `paths` without filters. Nothing is stored.
    pub fn hash_files<'a>(&self, paths: impl Iterator<Item = &'a [u8]>) -> Result<Vec<Oid>> {
        // `hash-object` has no `-z`, but accepts quoted lines.
        let quoted = |path: &[u8]| {
            let escaped = path.replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n");
            [b"\"", &escaped[..], b"\"\n"].concat()
        };
        let input: Vec<u8> = paths.flat_map(quoted).collect();
        let output = self.call("hash-object --no-filters --stdin-paths").input(input).run()?;
        output.lines().map(|line| Oid::from_output(line, "hash-object")).collect()
    }
}

impl Write for Splitter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.blob {
            // The newline after a blob.
            Some((_, 0)) => {
                (self.blob, self.position) = (None, self.position + 1);
                Ok(1)
            }
            Some((file, left)) => {
                let count = bytes.len().min(usize::try_from(*left).unwrap_or(usize::MAX));
                *left -= count as u64;
                file.write_all(&bytes[..count]).map(|()| count)
            }
            None => {
                let Some(end) = bytes.find_byte(b'\n') else { return self.header.write(bytes) };
                self.header.extend(&bytes[..end]);
                match Object::parse(&std::mem::take(&mut self.header)) {
                    Some(object) => self.blob = Some((self.sink.open(self.position)?, object.size)),
                    None => {
                        self.missing.push(self.position);
                        self.position += 1;
                    }
                }
                Ok(end + 1)
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

//! The object store: file contents, compressed and named by their hash, so that each is stored
//! once.
//!
//! An object gets its name only after its bytes are on disk, so every named object is complete.

use std::collections::HashSet;
use std::io::{self, BufReader, Read, Seek, Write};
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{fs, thread};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempPath};
use withy_os::{Cancel, Dir, FileLock, LogFailure, Sharing};

use crate::base::{Home, IoContext, Result, files};

const ZSTD_LEVEL: i32 = 1;
/// Above this many files, syncing the whole volume is faster than syncing each one.
const MAX_SINGLE_SYNCS: usize = 200;
const SYNCING_THREADS: usize = 16;
/// The suffix of an object that is not compressed.
const RAW: &str = "raw";
/// Below this size, compression is too fast to be worth postponing.
const MIN_POSTPONED_BYTES: u64 = 256 << 10;

/// When an object is compressed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Compression {
    Now,
    /// Left to `gc`. For objects that every snapshot of a large tree writes or reads, where
    /// compression would take half as long as the walk.
    Later,
}

/// The BLAKE3 hash of some content.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Digest(#[serde(with = "hex_or_bytes")] blake3::Hash);

/// An open object store. It holds a shared lock that keeps sweeps out, or an exclusive one for a
/// sweep.
#[derive(Debug)]
pub(crate) struct ObjectStore {
    path: PathBuf,
    dir: Dir,
    /// The temporary files that [`Self::persist`] will rename, each with its final path.
    pending: Mutex<Vec<(TempPath, PathBuf)>>,
    _lock: FileLock,
}

/// An object whose content is still being written.
pub(crate) type ObjectWriter = HashingWriter<zstd::Encoder<'static, NamedTempFile>>;

/// A writer that hashes everything it passes on.
pub(crate) struct HashingWriter<W> {
    sink: W,
    hasher: blake3::Hasher,
}

impl<W> HashingWriter<W> {
    fn new(sink: W) -> Self {
        Self { sink, hasher: blake3::Hasher::new() }
    }

    fn digest(&self) -> Digest {
        Digest(self.hasher.finalize())
    }
}

impl<W: Write> Write for HashingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.hasher.update(bytes);
        self.sink.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

impl From<blake3::Hash> for Digest {
    fn from(hash: blake3::Hash) -> Self {
        Self(hash)
    }
}

impl Digest {
    pub(crate) fn of(content: impl Read) -> io::Result<Self> {
        Ok(Self(blake3::Hasher::new().update_reader(content)?.finalize()))
    }

    pub(crate) fn of_value(value: &impl Serialize) -> io::Result<Self> {
        Ok(Self(blake3::hash(&postcard::to_stdvec(value).map_err(io::Error::other)?)))
    }

    fn name(self) -> String {
        self.0.to_hex().to_string()
    }
}

impl ObjectStore {
    pub(crate) fn open(home: &Home) -> Result<Self> {
        Self::with_lock(home, home.lock("objects", Sharing::Shared, &Cancel::default())?)
    }

    /// Opens the store exclusively for a sweep. Returns `None` if it is in use.
    pub(crate) fn try_open_exclusive(home: &Home) -> Result<Option<Self>> {
        home.try_lock("objects", Sharing::Exclusive)?
            .map(|lock| Self::with_lock(home, lock))
            .transpose()
    }

    fn with_lock(home: &Home, lock: FileLock) -> Result<Self> {
        let path = home.path().join("objects");
        Ok(Self {
            dir: Dir::open(&path).at("open", &path)?,
            path,
            pending: Mutex::default(),
            _lock: lock,
        })
    }

    pub(crate) fn dir(&self) -> &Dir {
        &self.dir
    }

    pub(crate) fn has(&self, digest: Digest) -> bool {
        self.paths(digest).iter().any(|path| path.exists())
    }

    /// Adds `content`, whose hash is `digest`. It is visible once [`Self::persist`] returns.
    pub(crate) fn add(
        &self,
        digest: Digest,
        mut content: impl Read + Seek,
        compression: Compression,
    ) -> io::Result<()> {
        if self.has(digest) {
            return Ok(());
        }
        let size = content.seek(io::SeekFrom::End(0))?;
        content.rewind()?;
        let compression = if size > MIN_POSTPONED_BYTES { compression } else { Compression::Now };
        self.write(digest, content, size, compression)
    }

    pub(crate) fn add_value(
        &self,
        value: &impl Serialize,
        compression: Compression,
    ) -> io::Result<Digest> {
        let bytes = postcard::to_stdvec(value).map_err(io::Error::other)?;
        let digest = Digest(blake3::hash(&bytes));
        self.add(digest, io::Cursor::new(bytes), compression).map(|()| digest)
    }

    /// Starts an object whose size and digest are not known yet.
    pub(crate) fn writer(&self) -> io::Result<ObjectWriter> {
        zstd::Encoder::new(NamedTempFile::new_in(&self.path)?, ZSTD_LEVEL).map(HashingWriter::new)
    }

    /// Like [`Self::add`], for the content written to `writer`.
    pub(crate) fn add_written(&self, writer: ObjectWriter) -> io::Result<Digest> {
        let digest = writer.digest();
        let file = writer.sink.finish()?;
        if !self.has(digest) {
            let [_, compressed] = self.paths(digest);
            self.queue(file, compressed);
        }
        Ok(digest)
    }

    fn write(
        &self,
        digest: Digest,
        content: impl Read,
        size: u64,
        compression: Compression,
    ) -> io::Result<()> {
        let [raw, compressed] = self.paths(digest);
        let file = NamedTempFile::new_in(&self.path)?;
        let (actual, path) = if compression == Compression::Later {
            (copy_hashing(content, &file)?, raw)
        } else {
            let mut encoder = zstd::Encoder::new(&file, ZSTD_LEVEL)?;
            // Given the size, zstd allocates smaller tables for a small file.
            encoder.set_pledged_src_size(Some(size))?;
            let actual = copy_hashing(content.take(size), &mut encoder)?;
            encoder.finish().map(|_| (actual, compressed))?
        };
        if actual != digest {
            return Err(io::Error::other("it changed while it was read"));
        }
        self.queue(file, path);
        Ok(())
    }

    /// Queues `file` to be renamed to `path` by the next [`Self::persist`].
    fn queue(&self, file: NamedTempFile, path: PathBuf) {
        let mut pending = self.pending.lock().unwrap_or_else(PoisonError::into_inner);
        if pending.len() < MAX_SINGLE_SYNCS {
            withy_os::begin_sync(file.as_file());
        }
        pending.push((file.into_temp_path(), path));
    }

    /// Compresses an uncompressed object, if the disk has enough free space.
    pub(crate) fn compress(&self, digest: Digest) -> Result<()> {
        let [raw, _] = self.paths(digest);
        let Ok(file) = withy_os::file::open(&raw) else { return Ok(()) };
        let size = file.metadata().at("read", &raw)?.len();
        if self.dir.free_space().is_ok_and(|free| free / 4 > size) {
            self.write(digest, file, size, Compression::Now).at("compress", &raw)?;
            self.persist()?;
            files::remove(&raw)?;
        }
        Ok(())
    }

    /// Makes every added object durable and visible.
    #[tracing::instrument(name = "persist_objects", level = "debug", skip_all)]
    pub(crate) fn persist(&self) -> Result<()> {
        let added =
            std::mem::take(&mut *self.pending.lock().unwrap_or_else(PoisonError::into_inner));
        let persist = || {
            match added.len() {
                0 => return Ok(()),
                1..=MAX_SINGLE_SYNCS => sync_together(&added)?,
                _ => self.dir.sync_volume()?,
            }
            for (file, path) in added {
                file.persist(path)?;
            }
            self.dir.sync()
        };
        persist().at("write to", &self.path)
    }

    /// Hard-links the file `name` into the store, which needs no space. Nothing may write to it
    /// again.
    pub(crate) fn link_in(&self, digest: Digest, from: &Dir, name: &[u8]) -> io::Result<()> {
        let raw = format!("{}.{RAW}", digest.name());
        from.set_mode(name, 0o600)?;
        from.hard_link(name, &self.dir, raw.as_bytes())
    }

    /// Writes an object's content to `sink`. Fails if it does not match its digest.
    pub(crate) fn copy_to(&self, digest: Digest, sink: impl Write) -> io::Result<()> {
        let [raw, compressed] = self.paths(digest);
        // Try the raw file first: compression creates the other one before it deletes this one.
        let actual = match withy_os::file::open(raw).map_err(|_| withy_os::file::open(&compressed))
        {
            Ok(file) => copy_hashing(file, sink),
            Err(Ok(file)) => copy_hashing(zstd::Decoder::new(file)?, sink),
            Err(Err(_)) => return Err(damaged(&compressed, "is missing")),
        };
        match actual {
            Ok(actual) if actual == digest => Ok(()),
            // System errors have an error number, and the decoder's errors do not.
            Err(error) if error.raw_os_error().is_some() => Err(error),
            _ => Err(damaged(&compressed, "is damaged")),
        }
    }

    /// Returns whether an object has more than `limit` bytes, and reads no more than that.
    pub(crate) fn exceeds(&self, digest: Digest, limit: u64) -> io::Result<bool> {
        let [raw, compressed] = self.paths(digest);
        if let Ok(raw) = raw.metadata() {
            return Ok(raw.len() > limit);
        }
        let content = zstd::Decoder::new(withy_os::file::open(compressed)?)?;
        Ok(io::copy(&mut content.take(limit + 1), &mut io::sink())? > limit)
    }

    pub(crate) fn bytes(&self, digest: Digest) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy_to(digest, &mut bytes).map(|()| bytes)
    }

    pub(crate) fn value<T: DeserializeOwned>(&self, digest: Digest) -> io::Result<T> {
        postcard::from_bytes(&self.bytes(digest)?).map_err(io::Error::other)
    }

    /// Verifies an object. A damaged one is renamed, so that the next snapshot writes it again.
    pub(crate) fn check(&self, digest: Digest) -> io::Result<()> {
        self.copy_to(digest, io::sink()).inspect_err(|error| {
            if error.kind() != io::ErrorKind::InvalidData {
                return;
            }
            for path in self.paths(digest) {
                files::if_present(fs::rename(&path, path.with_extension("damaged")))
                    .or_warn("cannot move a damaged object aside");
            }
        })
    }

    /// Deletes every object except `wanted`, and returns the bytes freed. The store must be locked
    /// exclusively.
    #[tracing::instrument(name = "sweep_objects", level = "debug", skip_all)]
    pub(crate) fn sweep(&self, wanted: &HashSet<Digest>) -> Result<u64> {
        let sweep = || {
            let mut freed = 0;
            for name in self.dir.names()? {
                let stem = name.split(|&byte| byte == b'.').next().unwrap_or_default();
                if !blake3::Hash::from_hex(stem).is_ok_and(|hash| wanted.contains(&Digest(hash))) {
                    freed += self.dir.stat(&name)?.map_or(0, |stat| stat.allocated);
                    self.dir.remove_file(&name)?;
                }
            }
            Ok(freed)
        };
        sweep().at("sweep", &self.path)
    }

    /// The paths of an object: uncompressed, and compressed.
    fn paths(&self, digest: Digest) -> [PathBuf; 2] {
        let compressed = self.path.join(digest.name());
        [compressed.with_extension(RAW), compressed]
    }
}

/// Syncs `files` concurrently. Concurrent syncs share one commit of the file system's journal, so
/// this uses more threads than there are cores.
fn sync_together(files: &[(TempPath, PathBuf)]) -> io::Result<()> {
    let sync = |files: &[(TempPath, _)]| {
        files.iter().try_for_each(|(file, _)| withy_os::sync_file(&withy_os::file::open(file)?))
    };
    thread::scope(|scope| {
        let mut shares = files.chunks(files.len().div_ceil(SYNCING_THREADS));
        let own = shares.next().unwrap_or_default();
        let threads: Vec<_> = shares.map(|share| scope.spawn(move || sync(share))).collect();
        sync(own)?;
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

fn copy_hashing(content: impl Read, sink: impl Write) -> io::Result<Digest> {
    let mut sink = HashingWriter::new(sink);
    io::copy(&mut BufReader::with_capacity(128 << 10, content), &mut sink)?;
    Ok(sink.digest())
}

fn damaged(object: &Path, how: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("{} {how}", object.display()))
}

/// Serializes a hash as hex in JSON, and as bytes in a manifest.
mod hex_or_bytes {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(super) fn serialize<S: Serializer>(hash: &blake3::Hash, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() {
            hash.to_hex().as_str().serialize(to)
        } else {
            hash.as_bytes().serialize(to)
        }
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<blake3::Hash, D::Error> {
        if from.is_human_readable() {
            return String::deserialize(from)?.parse().map_err(D::Error::custom);
        }
        <[u8; 32]>::deserialize(from).map(Into::into)
    }
}

//! The private store of file contents: compressed, named by their hash, and so kept once.
//!
//! An object gets its name only after its bytes are on disk, so whatever has a name is whole.

use std::collections::HashSet;
use std::fs;
use std::io::{self, BufReader, Read, Seek, Write};
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::thread;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempPath};
use withy_os::{Cancel, Dir, FileLock, Sharing};

use crate::{Home, IoContext, Result, files};

const LEVEL: i32 = 1;
/// Past this many files, one sync of the volume is quicker than one for each.
const MOST_SINGLE_SYNCS: usize = 200;
const SYNCING_THREADS: usize = 16;
/// The suffix of an object that is not compressed.
const RAW: &str = "raw";
/// Below this size, compressing takes no time to speak of.
const WORTH_POSTPONING: u64 = 256 << 10;

/// When an object is compressed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Packing {
    Now,
    /// By `gc`. For what every snapshot of a large tree writes or reads: that would take half as
    /// long as the walk.
    Later,
}

/// The BLAKE3 hash of some content.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Digest(#[serde(with = "hex_or_bytes")] blake3::Hash);

/// The store, locked against a sweep, or for one.
#[derive(Debug)]
pub(crate) struct Vault {
    path: PathBuf,
    dir: Dir,
    unsealed: Mutex<Vec<(TempPath, PathBuf)>>,
    _lock: FileLock,
}

/// An object whose content is still being written.
pub(crate) struct Draft {
    encoder: zstd::Encoder<'static, NamedTempFile>,
    hasher: blake3::Hasher,
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.hasher.update(bytes);
        self.encoder.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.encoder.flush()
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

impl Vault {
    pub(crate) fn open(home: &Home) -> Result<Self> {
        Self::with(home, home.lock("objects", Sharing::Shared, &Cancel::default())?)
    }

    /// The store for a sweep, unless it is in use.
    pub(crate) fn open_alone(home: &Home) -> Result<Option<Self>> {
        home.try_lock("objects", Sharing::Exclusive)?.map(|lock| Self::with(home, lock)).transpose()
    }

    fn with(home: &Home, lock: FileLock) -> Result<Self> {
        let path = home.path().join("objects");
        Ok(Self {
            dir: Dir::open(&path).at("open", &path)?,
            path,
            unsealed: Mutex::default(),
            _lock: lock,
        })
    }

    pub(crate) fn dir(&self) -> &Dir {
        &self.dir
    }

    pub(crate) fn has(&self, digest: Digest) -> bool {
        self.places(digest).iter().any(|place| place.exists())
    }

    /// Adds `content`, which is known to have `digest`. It is there once [`Self::seal`] returns.
    pub(crate) fn add(
        &self,
        digest: Digest,
        mut content: impl Read + Seek,
        packing: Packing,
    ) -> io::Result<()> {
        if self.has(digest) {
            return Ok(());
        }
        let size = content.seek(io::SeekFrom::End(0))?;
        content.rewind()?;
        self.write(digest, content, size, packing == Packing::Later && size > WORTH_POSTPONING)
    }

    pub(crate) fn add_value(&self, value: &impl Serialize, packing: Packing) -> io::Result<Digest> {
        let bytes = postcard::to_stdvec(value).map_err(io::Error::other)?;
        let digest = Digest(blake3::hash(&bytes));
        self.add(digest, io::Cursor::new(bytes), packing).map(|()| digest)
    }

    /// Starts an object whose size and digest are not known yet.
    pub(crate) fn draft(&self) -> io::Result<Draft> {
        let encoder = zstd::Encoder::new(NamedTempFile::new_in(&self.path)?, LEVEL)?;
        Ok(Draft { encoder, hasher: blake3::Hasher::new() })
    }

    /// Like [`Self::add`], for all that was written to `draft`.
    pub(crate) fn add_draft(&self, draft: Draft) -> io::Result<Digest> {
        let (digest, file) = (Digest(draft.hasher.finalize()), draft.encoder.finish()?);
        if !self.has(digest) {
            let [_, compressed] = self.places(digest);
            self.queue(file, compressed);
        }
        Ok(digest)
    }

    fn write(&self, digest: Digest, content: impl Read, size: u64, is_raw: bool) -> io::Result<()> {
        let ([raw, compressed], file) = (self.places(digest), NamedTempFile::new_in(&self.path)?);
        let (found, place) = if is_raw {
            (copy_hashing(content, &file)?, raw)
        } else {
            let mut encoder = zstd::Encoder::new(&file, LEVEL)?;
            // Knowing the size, it sets up no larger tables than a small file needs.
            encoder.set_pledged_src_size(Some(size))?;
            let found = copy_hashing(content.take(size), &mut encoder)?;
            encoder.finish().map(|_| (found, compressed))?
        };
        if found != digest {
            return Err(io::Error::other("it changed while it was read"));
        }
        self.queue(file, place);
        Ok(())
    }

    /// Has the next seal give `file` its `place`.
    fn queue(&self, file: NamedTempFile, place: PathBuf) {
        let mut unsealed = self.unsealed.lock().unwrap_or_else(PoisonError::into_inner);
        if unsealed.len() < MOST_SINGLE_SYNCS {
            withy_os::begin_sync(file.as_file());
        }
        unsealed.push((file.into_temp_path(), place));
    }

    /// Compresses an object that is not compressed yet, if the disk has room to spare for that.
    pub(crate) fn pack(&self, digest: Digest) -> Result<()> {
        let [raw, _] = self.places(digest);
        let Ok(file) = withy_os::file::open(&raw) else { return Ok(()) };
        let size = file.metadata().at("read", &raw)?.len();
        if self.dir.free_space().is_ok_and(|free| free / 4 > size) {
            self.write(digest, file, size, false).at("compress", &raw)?;
            self.seal()?;
            files::remove(&raw)?;
        }
        Ok(())
    }

    /// Makes all that was added durable.
    pub(crate) fn seal(&self) -> Result<()> {
        let added =
            std::mem::take(&mut *self.unsealed.lock().unwrap_or_else(PoisonError::into_inner));
        let seal = || {
            match added.len() {
                0 => return Ok(()),
                1..=MOST_SINGLE_SYNCS => sync_together(&added)?,
                _ => self.dir.sync_volume()?,
            }
            for (file, place) in added {
                file.persist(place)?;
            }
            self.dir.sync()
        };
        seal().at("write to", &self.path)
    }

    /// Takes the file `name` in as it is, which needs no space. Nothing may write to it again.
    pub(crate) fn adopt(&self, digest: Digest, from: &Dir, name: &[u8]) -> io::Result<()> {
        let raw = format!("{}.{RAW}", digest.name());
        from.set_mode(name, 0o600)?;
        from.hard_link(name, &self.dir, raw.as_bytes())
    }

    /// Writes an object's content to `sink`, and fails if it is not what its name says.
    pub(crate) fn copy_to(&self, digest: Digest, sink: impl Write) -> io::Result<()> {
        let [raw, compressed] = self.places(digest);
        // In this order, because packing puts the second there before it deletes the first.
        let found = match withy_os::file::open(raw).map_err(|_| withy_os::file::open(&compressed)) {
            Ok(file) => copy_hashing(file, sink),
            Err(Ok(file)) => copy_hashing(zstd::Decoder::new(file)?, sink),
            Err(Err(_)) => return Err(damaged(&compressed, "is missing")),
        };
        match found {
            Ok(found) if found == digest => Ok(()),
            // The system's errors have a number, and the decoder's have none.
            Err(error) if error.raw_os_error().is_some() => Err(error),
            _ => Err(damaged(&compressed, "is damaged")),
        }
    }

    pub(crate) fn bytes(&self, digest: Digest) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy_to(digest, &mut bytes).map(|()| bytes)
    }

    pub(crate) fn value<T: DeserializeOwned>(&self, digest: Digest) -> io::Result<T> {
        postcard::from_bytes(&self.bytes(digest)?).map_err(io::Error::other)
    }

    /// Checks an object. A damaged one is renamed, so that the next snapshot writes it afresh.
    pub(crate) fn check(&self, digest: Digest) -> io::Result<()> {
        self.copy_to(digest, io::sink()).inspect_err(|error| {
            for place in
                self.places(digest).iter().filter(|_| error.kind() == io::ErrorKind::InvalidData)
            {
                let _ = fs::rename(place, place.with_extension("damaged"));
            }
        })
    }

    /// Deletes all but `wanted`, and gives the bytes freed. The store must be open alone.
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

    fn places(&self, digest: Digest) -> [PathBuf; 2] {
        let compressed = self.path.join(digest.name());
        [compressed.with_extension(RAW), compressed]
    }
}

/// Syncs that wait at the same time share one commit of the file system's journal, so this takes
/// more threads than there are cores.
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

fn copy_hashing(content: impl Read, mut sink: impl Write) -> io::Result<Digest> {
    let mut content = BufReader::with_capacity(128 << 10, content);
    let mut hasher = blake3::Hasher::new();
    loop {
        let chunk = io::BufRead::fill_buf(&mut content)?;
        if chunk.is_empty() {
            return Ok(Digest(hasher.finalize()));
        }
        hasher.update(chunk);
        sink.write_all(chunk)?;
        let length = chunk.len();
        io::BufRead::consume(&mut content, length);
    }
}

fn damaged(object: &Path, how: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("{} {how}", object.display()))
}

/// A hash as hex in JSON, and as its bytes in a manifest.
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

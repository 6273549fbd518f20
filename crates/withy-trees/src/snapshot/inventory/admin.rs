//! Reading a worktree's admin directory, and collecting the git object ids that its files mention.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use bstr::ByteSlice;
use withy_git::{IndexFile, Oid};
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, split_path};

use super::tracked::Tracked;
use crate::base::{Code, Error, IoContext, Result};
use crate::snapshot::scan::{Scan, ScanOptions, StatCache};
use crate::tree::{KEPT_DIR, KEPT_WORKTREES, Kept};

/// Git never abbreviates an id to fewer digits than this.
const MIN_ID_LEN: usize = 4;

/// The prefixes of the paths that hold refs and reflogs.
const REF_FILES: [&[u8]; 4] = [b"logs/", b"refs/", b"HEAD", b"ORIG_HEAD"];

/// The scanned contents of one admin directory.
#[derive(Debug)]
pub(crate) struct AdminDir {
    pub(crate) name: Bytes,
    pub(crate) scan: Scan,
    pub(crate) tracked: Tracked,
    /// The ids in its refs and reflogs.
    pub(crate) history: BTreeSet<String>,
    /// The ids in its index and its other files, except the objects that the stat cache lists.
    pub(crate) other_ids: BTreeSet<String>,
}

impl AdminDir {
    /// Reads the admin directory at `path`, looking for ids as long as `sample`. Calls `stat_cache`
    /// as late as possible, because another thread may still be loading it.
    pub(crate) fn read<'a>(
        path: &Path,
        skip: Option<&HashSet<Bytes>>,
        sample: &Oid,
        stat_cache: impl Fn() -> Option<&'a StatCache>,
    ) -> Result<Self> {
        let options = ScanOptions { skip, ..ScanOptions::unlocking() };
        let scan = Dir::open(path)
            .and_then(|dir| Scan::new(&dir, options))
            .at("read", path)?
            .require_complete()?;
        let mut tracked = Tracked::default();
        let mut history = BTreeSet::new();
        let mut other_ids = BTreeSet::new();

        // Submodules have their own object databases, which are saved in full.
        let own = scan
            .entries
            .iter()
            .filter(|entry| entry.stat.kind == Kind::File && !entry.path.starts_with(b"modules/"));
        for file in own {
            let place = path.join(file.path.as_path());
            let inner = file.path.as_path();
            if inner.starts_with(KEPT_DIR) {
                // The user may have committed in an added worktree since the bundle was written.
                if inner.starts_with(KEPT_WORKTREES) && inner.ends_with("HEAD") {
                    other_ids.extend(full_ids(&scan.read(file).at("read", &place)?, sample));
                }
                continue;
            }
            let bytes = scan.read(file).at("read", &place)?;
            if &file.path[..] == b"index" || file.path.starts_with(b"sharedindex.") {
                let damaged = || {
                    Error::failed(
                        Code::DamagedIndex,
                        format!("{} is not an index that Withy can read", place.display()),
                    )
                };
                let index = IndexFile::parse(&bytes, sample.raw_len()).ok_or_else(damaged)?;
                tracked.add(index.files.iter().map(|file| &file.path[..]));
                let known: foldhash::HashSet<_> = stat_cache()
                    .map(|stat_cache| stat_cache.objects().collect())
                    .unwrap_or_default();
                let new = index.objects().filter(|object| !known.contains(object));
                other_ids.extend(new.filter_map(Oid::from_raw).map(|oid| oid.to_string()));
            } else if REF_FILES.iter().any(|start| file.path.starts_with(start)) {
                history.extend(full_ids(&bytes, sample));
            } else {
                other_ids.extend(ids_in_file(&file.path, &bytes, sample));
            }
        }
        let kept = Kept::read(path)?;
        let bundled = kept.bundled().into_iter().map(|(_, oid)| oid).chain(kept.base);
        other_ids.extend(bundled.map(|oid| oid.to_string()));
        let name = path.file_name().unwrap_or_default().into();
        Ok(Self { name, scan, tracked, history, other_ids })
    }

    /// Whether its refs are in the reftable format, which only git can read.
    pub(crate) fn has_ref_tables(&self) -> bool {
        self.scan.position(b"reftable").is_some()
    }
}

/// Returns each word that may be an object id in `text`, the content of git's file `path`.
pub(crate) fn ids_in_file(path: &[u8], text: &[u8], sample: &Oid) -> Vec<String> {
    if split_path(path).1.contains_str("todo") {
        // The todo list of a rebase or a cherry-pick has abbreviated ids.
        hex_words(text).filter(|word| word.len() >= MIN_ID_LEN).collect()
    } else {
        full_ids(text, sample).collect()
    }
}

/// Returns each word in `text` that looks like a full object id. False positives are dropped later,
/// when the ids are looked up.
pub(super) fn full_ids(text: &[u8], sample: &Oid) -> impl Iterator<Item = String> {
    let length = sample.as_str().len();
    hex_words(text).filter(move |word| word.len() == length && word.contains(|digit| digit != '0'))
}

fn hex_words(text: &[u8]) -> impl Iterator<Item = String> {
    let words = text.split(|byte| !byte.is_ascii_alphanumeric());
    words
        .filter(|word| word.iter().all(u8::is_ascii_hexdigit))
        .map(|word| word.to_str_lossy().into_owned())
}

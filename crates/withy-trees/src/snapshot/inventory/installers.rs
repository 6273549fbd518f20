//! Using a package manager's metadata to prove that a file is unchanged since its install.

use std::io::{self, BufRead, BufReader, Read};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bstr::ByteSlice;
use rayon::prelude::*;
use sha2::{Digest, Sha256};
use withy_os::raw::Bytes;
use withy_os::{Kind, Stat, Timestamps, split_path};

use crate::snapshot::scan::{Scan, ScanEntry};

/// npm creates this at the end of the first install, and later rewrites it in place.
const NPM_LOCK: &[u8] = b".package-lock.json";
/// The state files of yarn and pnpm. What they installed may have been edited before npm first ran.
const OTHER_LOCKS: &[&[u8]] = &[b".yarn-integrity", b".yarn-state.yml", b".modules.yaml"];

/// Returns the positions of the entries in `dir` that are untouched since npm's first install.
pub(super) fn installed_by_npm(scan: &Scan, dir: &ScanEntry) -> Vec<usize> {
    let find = |name: &[u8]| scan.position(&dir.path.join(name));
    // A copied or restored file keeps its mtime, so its creation time is later than that.
    let created = |stat: &Stat| stat.id.born.filter(|&born| born <= stat.modified);
    let Some(lock) = find(NPM_LOCK) else { return Vec::new() };
    let (Some(start), Some(end)) = (dir.stat.id.born, created(&scan.entries[lock].stat)) else {
        return Vec::new();
    };
    if OTHER_LOCKS.iter().any(|name| find(name).is_some())
        || scan.root.timestamps() == Timestamps::InMemory
    {
        return Vec::new();
    }
    let is_from_install = |stat: &Stat| created(stat) >= Some(start) && stat.changed <= end;
    scan.below(&dir.path)
        .filter(|&at| at == lock || is_from_install(&scan.entries[at].stat))
        .collect()
}

/// Returns the positions of the files in the virtualenv `dir` that match the hash in their
/// package's `RECORD`. Excludes pip's own files, since pip is needed to reinstall the others.
pub(super) fn installed_by_pip(scan: &Scan, dir: &ScanEntry) -> Vec<usize> {
    let is_record = |&at: &usize| {
        let (package, _) = split_path(&scan.entries[at].path);
        scan.entries[at].stat.kind == Kind::File
            && scan.entries[at].path.ends_with(b".dist-info/RECORD")
            && !split_path(package).1.starts_with(b"pip-")
    };
    let records: Vec<_> = scan.below(&dir.path).filter(is_record).collect();
    records.into_par_iter().flat_map(|at| matching_record(scan, at).unwrap_or_default()).collect()
}

/// Returns the positions of the `RECORD` file at `record` and of the files that match it. See
/// <https://packaging.python.org/specifications/recording-installed-packages/>.
fn matching_record(scan: &Scan, record: usize) -> io::Result<Vec<usize>> {
    let text = scan.read(&scan.entries[record])?;
    let site = split_path(split_path(&scan.entries[record].path).0).0;
    let intact = |line: &[u8]| {
        let (path, hash) = line.rsplit_once_str(",")?.0.rsplit_once_str(",sha256=")?;
        let at = scan.position(&resolve(site, path))?;
        let entry = Some(&scan.entries[at]).filter(|entry| entry.stat.kind == Kind::File)?;
        (scan.open(entry).and_then(sha256).ok()?.as_bytes() == hash).then_some(at)
    };
    Ok(ByteSlice::lines(&text[..]).filter_map(intact).chain([record]).collect())
}

fn resolve(dir: &[u8], relative: &[u8]) -> Bytes {
    relative.split_str("/").fold(dir.into(), |path: Bytes, name| {
        if name == b".." { split_path(&path).0.into() } else { path.join(name) }
    })
}

fn sha256(content: impl Read) -> io::Result<String> {
    let mut content = BufReader::with_capacity(64 << 10, content);
    let mut hasher = Sha256::new();
    loop {
        let chunk = content.fill_buf()?;
        let length = chunk.len();
        if length == 0 {
            return Ok(BASE64_URL_SAFE_NO_PAD.encode(hasher.finalize()));
        }
        hasher.update(chunk);
        content.consume(length);
    }
}

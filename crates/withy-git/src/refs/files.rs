//! Reading refs straight from their files; see gitrepository-layout(5).
//!
//! This takes a hundredth of the time of starting git. It returns `None` for anything unusual, such
//! as reftable, links, or a symbolic branch. It reads no objects, so unlike git it does not notice
//! a ref to a missing one: trust only commits that are known to exist.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use bstr::ByteSlice;
use withy_os::{Dir, Kind};

use crate::{Head, Oid};

/// Git searches a larger `packed-refs` faster than this reads it.
const MAX_BYTES: u64 = 1 << 20;
const MAX_DEPTH: usize = 16;

/// The refs of one checkout.
#[derive(Debug)]
pub struct RefFiles {
    common: Dir,
    head: Target,
}

#[derive(Debug)]
enum Target {
    Branch(String),
    Commit(Oid),
}

impl RefFiles {
    pub fn open(git_dir: &Path, common_dir: &Path) -> Option<Self> {
        let text = read(&Dir::open(git_dir).ok()?, b"HEAD").ok()?;
        let text = text.strip_suffix('\n')?;
        // With another ref format, this file names a branch that cannot exist.
        let head = match text.strip_prefix("ref: ") {
            Some(name) if name.starts_with("refs/heads/") && is_plain(name) => {
                Target::Branch(name.into())
            }
            _ => Target::Commit(Oid::parse(text.as_bytes())?),
        };
        Some(Self { common: Dir::open(common_dir).ok()?, head })
    }

    /// The same result as [`Git::head`](crate::Git::head).
    pub fn head(&self) -> Option<Head> {
        Some(match &self.head {
            Target::Commit(commit) => Head { branch: None, commit: Some(commit.clone()) },
            Target::Branch(name) => {
                let commit = match self.loose(name) {
                    Some(commit) => Some(commit),
                    None => self.refs_of(&[name])?.remove(name),
                };
                Head { branch: Some(name.as_bytes().into()), commit }
            }
        })
    }

    /// Reads the ref `name` if it has a file of its own, however large `packed-refs` is.
    fn loose(&self, name: &str) -> Option<Oid> {
        let (dir, last) = withy_os::split_path(name.as_bytes());
        let text = read(&self.common.descend(dir).ok()?, last).ok()?;
        Oid::parse(text.strip_suffix('\n')?.as_bytes())
    }

    /// The same result as [`Git::refs_of`](crate::Git::refs_of), for refs that all worktrees share.
    pub fn refs_of(&self, prefixes: &[&str]) -> Option<BTreeMap<String, Oid>> {
        let mut refs = BTreeMap::new();
        // In this order, because git packs a ref before it deletes its file.
        for prefix in prefixes {
            let mut dir = self.common.descend(b"").ok()?;
            let (above, _) = prefix.rsplit_once('/')?;
            let mut parts = above.split('/').map(str::as_bytes);
            let missing = parts.try_for_each(|part| dir.open_dir(part).map(|next| dir = next));
            match missing {
                Ok(()) => collect_loose(&dir, prefix, &mut refs)?,
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(_) => return None,
            }
        }
        let packed = match read(&self.common, b"packed-refs") {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            packed => packed.ok().filter(|text| text.is_empty() || text.ends_with('\n'))?,
        };
        for line in packed.split_terminator('\n').filter(|line| !line.starts_with(['#', '^'])) {
            let (oid, name) = line.split_once(' ')?;
            let mut rests = prefixes.iter().filter_map(|prefix| name.strip_prefix(prefix));
            if rests.any(|rest| rest.is_empty() || rest.starts_with('/')) {
                if !is_plain(name) {
                    return None;
                }
                refs.entry(name.into()).or_insert(Oid::parse(oid.as_bytes())?);
            }
        }
        Some(refs)
    }
}

/// Adds the loose ref `name`, whose last component is in `dir`, or else the refs below it.
fn collect_loose(dir: &Dir, name: &str, refs: &mut BTreeMap<String, Oid>) -> Option<()> {
    let (_, last) = name.rsplit_once('/')?;
    if !is_plain(name) || name.split('/').count() > MAX_DEPTH {
        return None;
    }
    match dir.stat(last.as_bytes()).ok()?.map(|stat| stat.kind) {
        None => {}
        Some(Kind::Dir) => {
            let dir = dir.open_dir(last.as_bytes()).ok()?;
            for inner in dir.names().ok()?.iter().filter(|inner| !inner.ends_with(b".lock")) {
                collect_loose(&dir, &format!("{name}/{}", inner.to_str().ok()?), refs)?;
            }
        }
        Some(_) => {
            let text = read(dir, last.as_bytes()).ok()?;
            refs.insert(name.into(), Oid::parse(text.strip_suffix('\n')?.as_bytes())?);
        }
    }
    Some(())
}

/// Reads a small text file, without following a link.
fn read(dir: &Dir, name: &[u8]) -> io::Result<String> {
    let file = dir.open_file(name)?;
    if file.metadata()?.len() > MAX_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    io::read_to_string(file.take(MAX_BYTES))
}

/// A stricter test than that of git-check-ref-format(1).
fn is_plain(name: &str) -> bool {
    let is_allowed = |c: char| !c.is_ascii() || c.is_ascii_alphanumeric() || "-_.+#".contains(c);
    name.split('/').all(|part| {
        part.chars().all(is_allowed)
            && !part.split('.').any(str::is_empty)
            && !part.ends_with(".lock")
    })
}

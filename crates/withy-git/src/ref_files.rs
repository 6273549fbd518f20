//! Reading refs straight from their files; see gitrepository-layout(5).
//!
//! This takes a hundredth of the time of starting git. It gives no answer for anything unusual,
//! such as ref tables, links, or a branch that is symbolic. It reads no object, so unlike git it
//! does not notice a ref to one that is missing: believe only commits that are known to be there.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use bstr::ByteSlice;
use withy_os::{Dir, Kind};

use crate::{Head, Oid};

/// Git searches a longer list of packed refs faster than this reads it.
const MOST_BYTES: u64 = 1 << 20;
const MOST_DEPTH: usize = 16;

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
        // Where refs are kept in another way, this file names a branch that cannot exist.
        let head = match text.strip_prefix("ref: ") {
            Some(name) if name.starts_with("refs/heads/") && is_plain(name) => {
                Target::Branch(name.into())
            }
            _ => Target::Commit(Oid::parse(text.as_bytes())?),
        };
        Some(Self { common: Dir::open(common_dir).ok()?, head })
    }

    /// What [`Git::head`](crate::Git::head) gives.
    pub fn head(&self) -> Option<Head> {
        Some(match &self.head {
            Target::Commit(commit) => Head { branch: None, commit: Some(commit.clone()) },
            Target::Branch(name) => Head {
                branch: Some(name.as_bytes().into()),
                commit: self.refs_of(&[name])?.remove(name),
            },
        })
    }

    /// What [`Git::refs_of`](crate::Git::refs_of) gives, for refs that all worktrees share.
    pub fn refs_of(&self, prefixes: &[&str]) -> Option<BTreeMap<String, Oid>> {
        let mut refs = BTreeMap::new();
        // In this order, because git packs a ref before it deletes its file.
        for prefix in prefixes {
            let mut folder = self.common.descend(b"").ok()?;
            let (above, _) = prefix.rsplit_once('/')?;
            let mut parts = above.split('/').map(str::as_bytes);
            let missing =
                parts.try_for_each(|part| folder.open_dir(part).map(|next| folder = next));
            match missing {
                Ok(()) => gather(&folder, prefix, &mut refs)?,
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
                let oid = Oid::parse(oid.as_bytes()).filter(|_| is_plain(name))?;
                refs.entry(name.into()).or_insert(oid);
            }
        }
        Some(refs)
    }
}

/// Adds the loose ref `name`, whose last part is in `folder`, or else those below it.
fn gather(folder: &Dir, name: &str, refs: &mut BTreeMap<String, Oid>) -> Option<()> {
    let (_, last) = name.rsplit_once('/')?;
    if !is_plain(name) || name.split('/').count() > MOST_DEPTH {
        return None;
    }
    match folder.stat(last.as_bytes()).ok()?.map(|stat| stat.kind) {
        None => {}
        Some(Kind::Dir) => {
            let folder = folder.open_dir(last.as_bytes()).ok()?;
            for inner in folder.names().ok()?.iter().filter(|inner| !inner.ends_with(b".lock")) {
                gather(&folder, &format!("{name}/{}", inner.to_str().ok()?), refs)?;
            }
        }
        Some(_) => {
            let text = read(folder, last.as_bytes()).ok()?;
            refs.insert(name.into(), Oid::parse(text.strip_suffix('\n')?.as_bytes())?);
        }
    }
    Some(())
}

/// The whole of a small text file that is no link.
fn read(folder: &Dir, name: &[u8]) -> io::Result<String> {
    let file = folder.open_file(name)?;
    if file.metadata()?.len() > MOST_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    io::read_to_string(file.take(MOST_BYTES))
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

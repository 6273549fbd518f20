//! Listing the files of a git directory, and telling their kinds apart.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound;

use bstr::ByteSlice;
use withy_git::Oid;
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, Stat, split_path};

use super::record::OWN_DIRECTORY;
use crate::base::files;

/// The entries below a directory, by relative path. A directory sorts before its contents.
pub(super) type Listing = BTreeMap<Bytes, Stat>;

/// Lists `root`, without git's locks and temporary files, and without its entries named `skip`.
pub(super) fn list(root: &Dir, skip: &[&[u8]]) -> io::Result<Listing> {
    let mut listing = Listing::new();
    add_entries(root, &Bytes::default(), skip, &mut listing).map(|()| listing)
}

fn add_entries(dir: &Dir, path: &Bytes, skip: &[&[u8]], listing: &mut Listing) -> io::Result<()> {
    for name in dir.names()? {
        let is_temporary = name.ends_with(b".lock")
            || (path.contains_str("objects") && name.starts_with(b"tmp_"))
            || name.starts_with(OWN_DIRECTORY.as_bytes()) && path.is_empty();
        if is_temporary || skip.contains(&&name[..]) {
            continue;
        }
        // Git may delete entries meanwhile.
        let Some(stat) = dir.stat(&name)? else { continue };
        let path = path.join(&name);
        if stat.kind == Kind::Dir
            && let Some(inner) = files::if_present(dir.open_dir(&name))?
        {
            add_entries(&inner, &path, &[], listing)?;
        }
        if matches!(stat.kind, Kind::Dir | Kind::File | Kind::Link) {
            listing.insert(path, stat);
        }
    }
    Ok(())
}

/// Returns the entries of `listing` below `directory`.
pub(super) fn below<'a>(
    listing: &'a Listing,
    directory: &[u8],
) -> impl Iterator<Item = (&'a Bytes, &'a Stat)> + use<'a> {
    let prefix = Bytes::from([directory, b"/"].concat());
    let rest = listing.range::<Bytes, _>((Bound::Included(&prefix), Bound::Unbounded));
    rest.take_while(move |(path, _)| path.starts_with(&prefix))
}

/// A file that is named after its content, so that git never changes it.
#[derive(Debug)]
pub(super) enum ObjectFile {
    Loose(Oid),
    /// A pack or its index.
    Pack,
    /// An object of git-lfs or git-annex.
    Large,
}

impl ObjectFile {
    /// Classifies the file at `path` in a git directory.
    pub(super) fn at(path: &[u8]) -> Option<Self> {
        let (directory, name) = split_path(path);
        let (above, parent) = split_path(directory);
        if ["lfs/objects/", "annex/objects/"].iter().any(|store| path.contains_str(store)) {
            // A branch can have such a name too.
            return (!path.contains_str("refs/")).then_some(Self::Large);
        }
        if split_path(above).1 != b"objects" || path.contains_str("refs/") {
            return None;
        }
        if parent == b"pack" {
            return (name.ends_with(b".pack") || name.ends_with(b".idx")).then_some(Self::Pack);
        }
        Oid::parse(&[parent, name].concat()).map(Self::Loose)
    }
}

/// Returns `path` up to and including the dot before its extension. The files of a pack share that.
pub(super) fn stem(path: &[u8]) -> &[u8] {
    path.rfind_byte(b'.').map_or(path, |dot| &path[..=dot])
}

//! The commit that each ref of a repository leads to. Git takes long to say that for very many.

use std::collections::HashMap;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use withy_git::{Git, ObjectKind, Oid, RefLines};
use withy_os::Dir;
use withy_os::raw::Bytes;

use crate::base::{Home, IoContext, Result};

/// Begins the names of the files in [`Peeled::tag_files`].
pub(crate) const TAG_PACK: &str = "tags";

/// Refs whose objects were there. An entry is true for as long as its ref has that value, because
/// an id always means the same object, and git keeps what a ref leads to.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Peeled {
    /// A [`RefLines`] whose values are `COMMIT`, `TAG^COMMIT`, or `OBJECT^` for anything else.
    pub(super) refs: Bytes,
    /// The names and contents of the files of a pack with those tags.
    pub(super) tag_files: Vec<(Bytes, Bytes)>,
    /// The commit that reaches all those commits, once one has been made.
    pub(super) holder: Option<Oid>,
}

/// What keeps the object of a ref.
pub(super) enum Holding {
    /// A commit, with a copy of the tag if there is one in between.
    Commit,
    /// Only a ref to that very object.
    Itself,
}

impl Peeled {
    pub(super) fn build(home: &Home, git: &Git, refs: &RefLines) -> Result<Self> {
        let refs = refs.iter().filter_map(|(name, value)| Some((name, Oid::parse(value)?)));
        let (names, ids): (Vec<_>, Vec<_>) = refs.unzip();
        let objects = git.look_up(&Vec::from_iter(ids.iter().map(Oid::as_str)))?;
        let tags = objects.iter().flatten().filter(|object| object.kind == ObjectKind::Tag);
        let tags: Vec<_> = tags.map(|tag| tag.oid.clone()).collect();
        let (commits, tag_files) =
            crate::base::concurrently(|| git.tagged_commits(&tags), || pack(home, git, &tags));
        let commits: HashMap<_, _> = tags.iter().zip(commits?).collect();

        let mut text = Vec::new();
        for (name, object) in names.into_iter().zip(&objects) {
            let Some(object) = object else { continue };
            let mut value = object.oid.to_string();
            if object.kind != ObjectKind::Commit {
                value.push('^');
                value.extend(commits.get(&object.oid).into_iter().flatten().map(Oid::as_str));
            }
            RefLines::push_line(&mut text, name, value.as_bytes());
        }
        Ok(Self { refs: text.into(), tag_files: tag_files?, holder: None })
    }
}

impl Holding {
    /// Returns the commit that `entry` names, if any.
    pub(super) fn commit_in(entry: &[u8]) -> Option<&[u8]> {
        entry.rsplit_str("^").next().filter(|commit| !commit.is_empty())
    }

    /// Returns `None` unless `entry` is for a ref that has this `value`.
    pub(super) fn of(value: &[u8], entry: &[u8]) -> Option<Self> {
        match entry.strip_prefix(value)? {
            b"^" => Some(Self::Itself),
            [] | [b'^', ..] => Some(Self::Commit),
            _ => None,
        }
    }
}

fn pack(home: &Home, git: &Git, tags: &[Oid]) -> Result<Vec<(Bytes, Bytes)>> {
    if tags.is_empty() {
        return Ok(Vec::new());
    }
    let scratch = home.scratch()?;
    let place = scratch.join("");
    git.pack_listed(tags, &scratch.join(TAG_PACK))?;
    let names = Dir::open(&place).and_then(|dir| dir.names()).at("read", &place)?;
    let read = |name: Bytes| {
        let content = withy_os::file::read(place.join(name.as_path())).at("read", &place)?;
        Ok((name, content.into()))
    };
    names.into_iter().filter(|name| name.starts_with_str(TAG_PACK)).map(read).collect()
}

//! Translating a worktree's own refs and reflog, where the repository keeps those in reftables. A
//! private git directory always has files.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use bstr::ByteSlice;
use withy_git::{Oid, RefFormat, RefTarget};
use withy_os::Dir;
use withy_os::raw::Bytes;

use crate::base::{IoContext, Result, files};
use crate::isolation::private::files::{self as own, Changes, Digests};
use crate::isolation::private::site::Site;
use crate::snapshot::Digest;

const HEAD_LOG: &str = "logs/HEAD";

/// Writes the refs in the tables of `admin` as files of the private git directory.
pub(in super::super) fn copy_in(site: &Site<'_>, admin: &Path) -> Result<Digests> {
    let git = site.git.in_git_dir(admin);
    let dir = Dir::open(&site.git_dir).at("open", &site.git_dir)?;
    let refs = git.worktree_refs()?.into_iter().map(|(name, target)| (name, target.to_text()));
    let log = (Bytes::from(HEAD_LOG.as_bytes()), git.head_reflog_text()?);
    let write = |(path, text): (Bytes, Vec<u8>)| {
        let digest = own::write(&dir, &path, &text).and_then(|()| Digest::of(&text[..]));
        Ok((path, digest.at("write", &site.git_dir)?))
    };
    refs.chain([log]).map(write).collect()
}

/// Takes the refs and reflogs out of `changes`, and repeats them in the tables of `admin`, as far
/// as their objects are `whole`. This moves HEAD, which the caller must set afterwards.
pub(in super::super) fn bring_back(
    site: &Site<'_>,
    admin: &Path,
    changes: &mut Changes,
    whole: &BTreeSet<Oid>,
) -> Result<()> {
    let git = site.git.in_git_dir(admin);
    let is_in_tables =
        |path: &mut Bytes| RefFormat::is_worktree_ref(path) || path.starts_with(b"logs/");
    let deleted =
        changes.deleted.extract_if(.., is_in_tables).filter(|it| RefFormat::is_worktree_ref(it));
    let mut refs: Vec<_> = deleted.map(|name| (name, None)).collect();
    for path in changes.written.extract_if(.., is_in_tables) {
        let file = site.git_dir.join(path.as_path());
        let text = files::if_present(withy_os::file::read(&file)).at("read", &file)?;
        let text = text.unwrap_or_default();
        if &path[..] == HEAD_LOG.as_bytes() {
            let present = git.head_reflog_text()?;
            let present: HashSet<_> = present.lines().filter_map(entry).collect();
            for entry in text.lines().filter_map(entry).filter(|it| !present.contains(it)) {
                if let Some((commit, rest)) = entry.split_once_str(" ")
                    && let Some(commit) = Oid::parse(commit).filter(|it| whole.contains(it))
                {
                    git.replay_head_move(&commit, rest)?;
                }
            }
        } else if let Some(target) = RefTarget::parse(&text)
            && RefFormat::is_worktree_ref(&path)
            && target.object().is_none_or(|object| whole.contains(object))
        {
            refs.push((path, Some(target)));
        }
    }
    Ok(git.set_worktree_refs(&refs)?)
}

/// Returns a line of a reflog without the old id, which git does not print.
fn entry(line: &[u8]) -> Option<&[u8]> {
    line.split_once_str(" ").map(|(_, entry)| entry.trim_ascii_end())
}

//! How a checkout differs from its HEAD.

use bstr::ByteSlice;
use withy_os::raw::Bytes;

use crate::call::records;
use crate::{Entry, Error, Git, Head, Oid, Result};

/// The result of `git status`, independent of the user's settings for it.
#[derive(Debug, Clone)]
pub struct Status {
    pub head: Head,
    pub dirty: Vec<Dirty>,
    /// Git's message about a file or directory that it could not read, and so left out.
    pub read_error: Option<String>,
}

/// A path at which HEAD, the index and the working file are not all the same.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Dirty {
    pub path: Bytes,
    pub head: Option<Entry>,
    pub index: Option<Entry>,
    pub worktree: Worktree,
    /// It is a submodule with changes that are not committed in it.
    pub has_work_inside: bool,
}

/// How a working file differs from the index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Worktree {
    Same,
    Changed,
    Deleted,
    Unmerged,
    Untracked,
    /// An untracked directory with a repository of its own.
    Repository,
}

impl Git {
    pub fn status(&self) -> Result<Status> {
        let words = "status --porcelain=v2 -z --branch --no-ahead-behind --no-renames";
        let call = self.call_with(&self.overrides, words);
        let call = call.args(["--untracked-files=all", "--ignore-submodules=none"]);
        let output = call.output()?.success()?;
        let is_read_error = |line: &&[u8]| {
            line.contains_str("could not open directory") || line.ends_with(b"Permission denied")
        };
        // A global ignore or attributes file that cannot be read hides nothing.
        let mut read_errors = output.stderr.lines().filter(is_read_error);
        let read_error = read_errors.find(|line| !line.contains_str("unable to access '/"));
        let mut status = parse(&output.stdout).ok_or(Error::Unreadable { command: "status" })?;
        status.read_error = read_error.map(|line| line.to_str_lossy().into_owned());
        if !self.excludes.is_empty() {
            let is_untracked = |dirty: &Dirty| {
                matches!(dirty.worktree, Worktree::Untracked | Worktree::Repository)
            };
            let untracked = status.dirty.iter().filter(|dirty| is_untracked(dirty));
            let ignored = self.ignored(untracked.map(|dirty| &dirty.path))?;
            status.dirty.retain(|dirty| !is_untracked(dirty) || !ignored.contains(&dirty.path));
        }
        Ok(status)
    }
}

/// See "Porcelain Format Version 2" in git-status(1).
fn parse(output: &[u8]) -> Option<Status> {
    let mut head = Head { branch: None, commit: None };
    let mut dirty = Vec::new();
    let plain = |path: &[u8], worktree| Dirty {
        path: path.into(),
        head: None,
        index: None,
        worktree,
        has_work_inside: false,
    };
    for record in records(output) {
        match record.split_once_str(" ")? {
            (b"#", header) => match header.split_once_str(" ")? {
                (b"branch.oid", oid) => head.commit = Oid::parse(oid),
                (b"branch.head", name) if name != b"(detached)" => {
                    head.branch = Some([b"refs/heads/", name].concat().into());
                }
                _ => {}
            },
            (b"?", path) => dirty.push(match path.strip_suffix(b"/") {
                Some(dir) => plain(dir, Worktree::Repository),
                None => plain(path, Worktree::Untracked),
            }),
            (b"u", fields) => {
                dirty.push(plain(fields.splitn_str(10, " ").nth(9)?, Worktree::Unmerged))
            }
            (b"1", fields) => dirty.push(parse_tracked(fields)?),
            _ => return None,
        }
    }
    Some(Status { head, dirty, read_error: None })
}

fn parse_tracked(fields: &[u8]) -> Option<Dirty> {
    let fields: Vec<_> = fields.splitn_str(8, " ").collect();
    let [&[_, unstaged], submodule, head_mode, index_mode, _, head, index, path] = fields[..]
    else {
        return None;
    };
    let worktree = match (unstaged, submodule) {
        (b'.', _) | (b'M', [b'S', b'.', ..]) => Worktree::Same,
        (b'D', _) => Worktree::Deleted,
        _ => Worktree::Changed,
    };
    Some(Dirty {
        path: path.into(),
        head: Entry::parse(head_mode, head),
        index: Entry::parse(index_mode, index),
        worktree,
        has_work_inside: matches!(submodule, [b'S', _, b'M', _] | [b'S', _, _, b'U']),
    })
}

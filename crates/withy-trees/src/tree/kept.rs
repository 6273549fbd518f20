//! What a tree's turns have made in their private git directories, and its repository does not get:
//! stash entries, tags, other branches, settings and hooks.
//!
//! It is kept in the tree's admin directory, so snapshots have it too:
//!
//! | In `withy/` | What |
//! |---|---|
//! | `kept.json` | [`Kept`] |
//! | `refs.bundle` | The refs that are work, with their objects. `git fetch` reads it |
//! | `files/` | Hooks, `info` files and recorded resolutions |
//! | `lfs/` | The Git LFS content that the bundle's objects point to |
//! | `worktrees/` | The admin directories of the worktrees that it has added |
//! | `private` | While the tree has a private git directory, its path |

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use withy_git::{Oid, RefTarget};
use withy_os::raw::Bytes;

use crate::base::{Result, files, format_list};

/// The directory in an admin directory that holds all this.
pub(crate) const KEPT_DIR: &str = "withy";
pub(crate) const KEPT_BUNDLE: &str = "withy/refs.bundle";
pub(crate) const KEPT_FILES: &str = "withy/files";
/// The lines that were added to the repository's `info/exclude`.
pub(crate) const KEPT_EXCLUDE: &str = "withy/files/info/exclude";
pub(crate) const KEPT_LFS: &str = "withy/lfs";
pub(crate) const KEPT_WORKTREES: &str = "withy/worktrees";
pub(crate) const STASH: &[u8] = b"refs/stash";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Kept {
    /// The kept branch that HEAD was left on. Between turns, HEAD is detached instead.
    pub(crate) head: Option<KeptHead>,
    pub(crate) refs: Vec<KeptRef>,
    /// The keys whose values differ from the repository's.
    pub(crate) config: Vec<KeptKey>,
    /// The same for `config.worktree`, which git reads in the admin directory.
    #[serde(default)]
    pub(crate) worktree_config: Vec<KeptKey>,
    /// The commit whose history the bundle leaves out.
    pub(crate) base: Option<Oid>,
    #[serde(default)]
    pub(crate) worktrees: Vec<KeptWorktree>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct KeptWorktree {
    pub(crate) name: Bytes,
    /// The branch that it was left on. Between turns, its HEAD is detached at `commit`.
    pub(crate) branch: Option<Bytes>,
    pub(crate) commit: Oid,
    /// What its index, its reflog and any operation in progress name.
    pub(crate) objects: Vec<Oid>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct KeptHead {
    pub(crate) branch: Bytes,
    /// Where HEAD is detached. Once it has moved, it is no longer on that branch.
    pub(crate) commit: Oid,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct KeptRef {
    pub(crate) name: Bytes,
    pub(crate) target: RefTarget,
    pub(crate) origin: RefOrigin,
    /// Its reflog. That of the stash lists its entries.
    pub(crate) log: Bytes,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RefOrigin {
    /// It is work, and hides the repository's ref of that name.
    Made,
    /// A remote has it too. It lapses once the repository's ref is no longer at `replaces`.
    Fetched { replaces: Option<RefTarget> },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct KeptKey {
    pub(crate) key: Bytes,
    /// Empty if it was unset.
    pub(crate) values: Vec<Option<Bytes>>,
}

impl Kept {
    pub(crate) fn read(admin: &Path) -> Result<Self> {
        Ok(files::read_json(&file(admin))?.unwrap_or_default())
    }

    pub(crate) fn write(&self, admin: &Path) -> Result<()> {
        if *self == Self::default() {
            return files::remove(&file(admin));
        }
        files::write_json(&file(admin), self)
    }

    /// Returns the kept branch that a tree is on, if its HEAD is detached at `commit`.
    pub(crate) fn branch_at(&self, commit: &Oid) -> Option<&Bytes> {
        self.head.as_ref().filter(|head| head.commit == *commit).map(|head| &head.branch)
    }

    /// Returns the refs that are work.
    pub(crate) fn made(&self) -> impl Iterator<Item = &KeptRef> {
        self.refs.iter().filter(|kept| kept.origin == RefOrigin::Made)
    }

    /// Returns the refs of the bundle. Each stash entry has one, numbered as in `git stash list`.
    pub(crate) fn bundled(&self) -> Vec<(Bytes, Oid)> {
        let mut refs = Vec::new();
        for kept in self.made() {
            if &kept.name[..] == STASH {
                let name = |number| Bytes::from(format!("refs/stashes/{number}").into_bytes());
                refs.extend((0..).map(name).zip(kept.entries()));
            } else {
                refs.extend(kept.target.object().map(|oid| (kept.name.clone(), oid.clone())));
            }
        }
        for KeptWorktree { name, commit, .. } in &self.worktrees {
            refs.push(([b"refs/worktrees/", &name[..]].concat().into(), commit.clone()));
        }
        refs
    }

    /// Returns the objects that the bundle has, with all that they reach.
    pub(crate) fn objects(&self) -> Vec<Oid> {
        let of_worktrees =
            self.worktrees.iter().flat_map(|it| it.objects.iter().chain([&it.commit]));
        self.made().flat_map(KeptRef::entries).chain(of_worktrees.cloned()).collect()
    }

    /// Returns the keys that the tree has set, in rising precedence.
    pub(crate) fn settings(&self) -> impl DoubleEndedIterator<Item = &KeptKey> {
        self.config.iter().chain(&self.worktree_config).filter(|it| !it.values.is_empty())
    }

    /// Returns the tree's own `core.excludesFile`, if it has set one.
    pub(crate) fn excludes_file(&self) -> Option<&Path> {
        let key = self.settings().rfind(|it| &it.key[..] == b"core.excludesfile")?;
        key.values.last()?.as_ref().map(Bytes::as_path)
    }

    /// Returns a note that names the work in the bundle of `admin`, if there is any.
    pub(crate) fn note(&self, admin: &Path) -> Option<String> {
        let (work, bundle) = (self.describe(), admin.join(KEPT_BUNDLE));
        let heading = "your repository does not get these, which stay with the tree";
        (!work.is_empty())
            .then(|| format_list(&format!("{heading}, in {}", bundle.display()), work))
    }

    /// Describes each piece of work, such as "the tag v1, at 0123456789".
    pub(crate) fn describe(&self) -> Vec<String> {
        const KINDS: [(&str, &str); 4] = [
            ("refs/heads/", "branch"),
            ("refs/tags/", "tag"),
            ("refs/stashes/", "stash entry"),
            ("refs/worktrees/", "worktree"),
        ];
        let describe = |(name, oid): (Bytes, Oid)| {
            let known = KINDS.iter().find_map(|(prefix, kind)| {
                Some((*kind, Bytes::from(name.strip_prefix(prefix.as_bytes())?)))
            });
            let (kind, name) = known.unwrap_or(("ref", name));
            format!("the {kind} {name}, at {}", oid.short())
        };
        self.bundled().into_iter().map(describe).collect()
    }
}

impl KeptRef {
    /// Returns what the ref has pointed at, newest first.
    pub(crate) fn entries(&self) -> Vec<Oid> {
        let lines = self.log.lines().rev();
        let mut entries: Vec<_> =
            lines.filter_map(|line| Oid::parse(line.split_str(" ").nth(1)?)).collect();
        if let Some(tip) = self.target.object().filter(|tip| entries.first() != Some(tip)) {
            entries.insert(0, tip.clone());
        }
        entries
    }
}

fn file(admin: &Path) -> PathBuf {
    admin.join(KEPT_DIR).join("kept.json")
}

/// Returns the file that names the private git directory of the tree registered at `admin`.
pub(crate) fn private_marker(admin: &Path) -> PathBuf {
    admin.join(KEPT_DIR).join("private")
}

/// Returns the private git directory of the tree registered at `admin`, if it has one now.
pub(crate) fn private_dir(admin: &Path) -> Option<PathBuf> {
    let path = withy_os::file::read(private_marker(admin)).ok()?;
    // The newline shows that the file was written to its end.
    Some(withy_os::raw::path(path.strip_suffix(b"\n")?).into())
}

#[cfg(test)]
mod formats {
    #[test]
    fn match_their_samples() {
        crate::base::formats::assert_json::<super::Kept>("trees/kept");
    }
}

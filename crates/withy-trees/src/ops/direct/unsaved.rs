//! Files that a direct job could destroy permanently, and the user's acceptance of that risk per
//! path.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use bytesize::ByteSize;
use withy_git::{Oid, Repository};
use withy_os::raw::Bytes;
use withy_store::{Id, TreeRecord};

use crate::base::{
    Action, Code, Context, Error, Flag, Home, IoContext, Result, ancestors, files, hint,
};
use crate::inspect::direct::turn_log;
use crate::isolation::backup::{self, Contents};
use crate::snapshot::{self, Dropped, DroppedKind};

/// The name of the repository in a list of unsaved paths.
const REPOSITORY: &[u8] = b".git";
/// Longer lists of paths are summarised by directory.
const MAX_NAMED: usize = 10;

/// The files and directories of a source that exceed the snapshot budget, with their sizes.
#[derive(Debug, Clone, Default)]
pub struct Unsaved(BTreeMap<Bytes, u64>);

/// The paths in a source whose loss the user has accepted. A directory covers its contents.
#[derive(Debug, Clone, Default)]
pub struct AcceptedLoss(Vec<Bytes>);

/// Finds what a snapshot of `repository`'s checkout, which is at `head`, would leave out.
pub(crate) fn find_unsaved(cx: &Context, repository: &Repository, head: &Oid) -> Result<Unsaved> {
    let id = Id::random().cannot("make an id")?;
    let name = id.as_str().parse().map_err(std::io::Error::other).cannot("make a name")?;
    let record = TreeRecord::pending(id, name, repository, repository.root().into(), head.clone());
    Unsaved::new(cx, &record, &snapshot::dropped_from_source(cx, &record)?)
}

impl Unsaved {
    pub(super) fn new(cx: &Context, record: &TreeRecord, dropped: &[Dropped]) -> Result<Self> {
        let ignored = dropped.iter().filter(|dropped| dropped.kind == DroppedKind::Ignored);
        let ignored = ignored.map(|dropped| (dropped.path.clone(), dropped.bytes));
        let git = backup::size_over_budget(cx, record)?.map(|bytes| (REPOSITORY.into(), bytes));
        Ok(Self(ignored.chain(git).collect()))
    }

    /// Returns what a backup of the repository can hold.
    pub(super) fn backup_contents(&self) -> Contents {
        if self.0.contains_key(REPOSITORY) { Contents::WithoutObjects } else { Contents::All }
    }

    /// Returns the paths that are not `accepted`, grouped by directory until a person can check the
    /// list.
    pub fn named(&self, accepted: &AcceptedLoss) -> Vec<(Bytes, u64)> {
        let rest: Vec<_> = self.0.iter().filter(|(path, _)| !accepted.covers(path)).collect();
        let by_directory = |depth: usize| {
            let mut named = BTreeMap::<Bytes, u64>::new();
            for &(path, bytes) in &rest {
                let names: Vec<_> = path.split(|&byte| byte == b'/').take(depth).collect();
                *named.entry(names.join(&b'/').into()).or_default() += bytes;
            }
            named
        };
        let deepest = rest.iter().map(|(path, _)| ancestors(path).count()).max().unwrap_or(1);
        let few = (2..=deepest).rev().map(by_directory).find(|named| named.len() <= MAX_NAMED);
        few.unwrap_or_else(|| by_directory(1)).into_iter().collect()
    }

    /// Refuses, with a list, if the source `root` has unsaved paths that are not `accepted`.
    pub fn require_accepted(&self, accepted: &AcceptedLoss, root: &Path) -> Result<()> {
        let named = self.named(accepted);
        if named.is_empty() {
            return Ok(());
        }
        let no_flags = Action::default();
        let accept = named.iter().fold(no_flags, |action, (path, _)| {
            // A path that starts with a dash would be taken for a flag.
            let prefix = if path.starts_with(b"-") { "./" } else { "" };
            let path = format!("{prefix}{}", String::from_utf8_lossy(path));
            action.with(Flag::AcceptLoss).value(shlex::try_quote(&path).unwrap_or_default())
        });
        let message = format!(
            "these files of {} exceed the snapshot budget, so no undo could bring them back",
            root.display()
        );
        Err(Error::refused(Code::Unsaved, message)
            .listing(named.iter().map(|(path, bytes)| format!("{}  {path}", ByteSize(*bytes))))
            .hint(hint![
                "raise `[snapshots] ignored-budget` in the config; ",
                "or, to take that risk, repeat this with ",
                accept
            ]))
    }
}

impl AcceptedLoss {
    /// Adds `paths`, which are relative to the top of the checkout.
    pub fn add(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        for path in paths {
            let path = path.as_ref();
            let names = path.components().filter(|name| *name != Component::CurDir);
            let plain: PathBuf = names.clone().collect();
            if plain.as_os_str().is_empty()
                || !names.into_iter().all(|name| matches!(name, Component::Normal(_)))
            {
                let message = format!("`{}` names nothing inside the checkout", path.display());
                return Err(Error::usage(Code::Usage, message)
                    .hint("give the path from the top of the checkout, as Withy lists it"));
            }
            self.0.push(plain.as_path().into());
        }
        Ok(())
    }

    /// Reads the paths accepted for the direct job `id`.
    pub fn read(home: &Home, id: &Id) -> Result<Self> {
        Ok(Self(files::read_json(&file(home, id))?.unwrap_or_default()))
    }

    /// Stores these paths for all later turns of the direct job `id`.
    pub fn write(&self, home: &Home, id: &Id) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { files::write_json(&file(home, id), &self.0) }
    }

    fn covers(&self, path: &[u8]) -> bool {
        ancestors(path).any(|above| self.0.iter().any(|accepted| &accepted[..] == above))
    }
}

fn file(home: &Home, id: &Id) -> PathBuf {
    turn_log::directory(home, id).join("accepted.json")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(unsaved: &Unsaved, accepted: &[&str]) -> Vec<String> {
        let mut loss = AcceptedLoss::default();
        loss.add(accepted).unwrap();
        unsaved.named(&loss).iter().map(|(path, bytes)| format!("{path} {bytes}")).collect()
    }

    #[test]
    fn many_files_are_named_by_their_directory_which_covers_only_what_is_in_it() {
        let frames = (0..20).map(|number| format!("data/frames/{number}"));
        let paths = frames.chain(["data/db".into(), "database".into()]);
        let unsaved = Unsaved(paths.map(|path| (path.into_bytes().into(), 1)).collect());
        assert_eq!(named(&unsaved, &[]), ["data/db 1", "data/frames 20", "database 1"]);
        assert_eq!(named(&unsaved, &["./data/"]), ["database 1"]);
    }
}

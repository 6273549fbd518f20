//! Selecting the files to copy from a source. Git does all pattern matching.

use std::fs;
use std::path::Path;

use foldhash::HashSet;
use rayon::prelude::*;
use withy_git::Repository;
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, LogFailure, split_path};

use super::links::{interpreter, retarget};
use super::record::{FileGroup, IncludedFiles};
use crate::base::{
    Context, Home, IoContext, Item, ItemKind, Result, Scratch, ancestors, files, read_text,
};
use crate::snapshot::{Scan, ScanOptions};
use crate::tree::{INCLUDE_FILE, SETUP_SCRIPT};

const MAX_BYTES: u64 = 1 << 20;
/// Ignored paths that most projects need, each with the path that shows whether git ignores it. A
/// virtualenv may ignore only its own content.
const USUAL_INCLUDES: [(&str, &str); 4] = [
    (".env", ".env"),
    ("node_modules", "node_modules"),
    (".venv", ".venv/pyvenv.cfg"),
    ("venv", "venv/pyvenv.cfg"),
];

/// The files to copy from a source.
#[derive(Debug, Default)]
pub(crate) struct Selection {
    /// The source's directory, or `None` if nothing is selected.
    pub(super) source: Option<Dir>,
    pub(crate) wanted: IncludedFiles,
    /// The selected paths that will not be copied, each with the reason.
    pub(super) skipped: Vec<String>,
    /// The selected files that are left out because git does not ignore them.
    pub(super) unignored: HashSet<Bytes>,
    pub(super) kept: Option<FrozenCopies>,
    /// The paths that have changed since the launch, and were too large to freeze.
    pub(crate) changed: Vec<Bytes>,
}

/// Groups that are copied from `dir`, because they have changed in the source since the launch.
#[derive(Debug)]
pub(super) struct FrozenCopies {
    pub(super) paths: HashSet<Bytes>,
    pub(super) dir: Dir,
    pub(super) _scratch: Scratch,
}

impl Selection {
    /// Returns the directory from which to copy `group`.
    pub(super) fn origin(&self, group: &FileGroup) -> Option<&Dir> {
        let kept = self.kept.as_ref().filter(|kept| kept.paths.contains(&group.path));
        kept.map(|kept| &kept.dir).or(self.source.as_ref())
    }

    /// Drops `unignored`, and Withy's home if that is in the source `root`.
    pub(super) fn leave_out(&mut self, unignored: HashSet<Bytes>, home: &Home, root: &Path) {
        // Even reading the database here would release this process's locks on it.
        let home = home.path().strip_prefix(root).ok();
        let is_ours = |path: &Bytes| home.is_some_and(|home| path.as_path().starts_with(home));
        self.wanted.groups.retain_mut(|group| {
            let before = group.items.len();
            group.items.retain(|item| !unignored.contains(&item.path) && !is_ours(&item.path));
            (before > 0 && group.items.len() == before)
                || group.items.iter().any(|item| item.kind != ItemKind::Directory)
        });
        self.unignored = unignored;
    }
}

/// Selects the ignored and untracked files of a source that its include file matches.
pub(crate) fn select_included(cx: &Context, repository: &Repository) -> Result<Selection> {
    let Some(root) = &repository.work_tree else { return Ok(Selection::default()) };
    let path = root.join(INCLUDE_FILE);
    let Some(file) = files::if_present(withy_os::file::open(&path)).at("read", &path)? else {
        return Ok(Selection::default());
    };
    let text = read_text(file, MAX_BYTES, &path.display().to_string())?;
    let scratch = cx.home.scratch()?;
    let patterns = scratch.join("include");
    fs::write(&patterns, text).at("write", &patterns)?;
    select_paths(cx, root, cx.git.in_dir(root).untracked_matching(&patterns)?)
}

/// Selects the ignored files among the untracked `paths` of the source `root`.
#[tracing::instrument(level = "debug", skip_all, fields(paths = paths.len()))]
pub(crate) fn select_paths(cx: &Context, root: &Path, paths: Vec<Bytes>) -> Result<Selection> {
    let mut selection = gather_all(root, paths)?;
    let unignored = selection.wanted.unignored(&cx.git.in_dir(root))?;
    selection.leave_out(unignored, &cx.home, root);
    Ok(selection)
}

/// Returns advice on getting the usual ignored files into new trees, once per repository.
pub(crate) fn advice_on_including(cx: &Context, repository: &Repository) -> Option<String> {
    let root = repository.work_tree.as_ref().filter(|root| !root.join(INCLUDE_FILE).exists())?;
    let present: Vec<_> = USUAL_INCLUDES
        .into_iter()
        .filter(|(name, sign)| root.join(sign).exists() && !root.join(name).is_symlink())
        // A setup script probably installs these.
        .filter(|(name, _)| *name == ".env" || !root.join(SETUP_SCRIPT).exists())
        .map(|(name, sign)| (name, Bytes::from(sign.as_bytes())))
        .collect();
    present.first()?;
    let ignored = cx
        .git
        .in_dir(root)
        .ignored(present.iter().map(|(_, sign)| sign))
        .or_debug("cannot check for ignored files")?;
    let lacking = present.iter().filter(|(_, sign)| ignored.contains(sign));
    let names: Vec<_> = lacking.map(|(name, _)| *name).collect();
    let applies = !names.is_empty()
        && cx
            .store
            .record_advice(&repository.common_dir, "include")
            .or_warn("cannot record the advice")?;
    applies.then(|| {
        let listed = names.join(", ");
        let words = names.join(" ");
        let root = root.display();
        format!("new trees lack your ignored {listed}; to get copies, run `printf '%s\\n' {words} > {INCLUDE_FILE}` in {root}")
    })
}

/// Selects everything at `paths` in the source `root`, ignored or not.
pub(super) fn gather_all(root: &Path, mut paths: Vec<Bytes>) -> Result<Selection> {
    paths.sort();
    let source = Dir::open(root).at("open", root)?;
    let gathered = paths.into_par_iter().map(|path| gather(&source, root, path));
    let (groups, skipped): (_, Vec<_>) = gathered.collect::<Result<Vec<_>>>()?.into_iter().unzip();
    let wanted = IncludedFiles { groups };
    let skipped = skipped.concat();
    Ok(Selection { source: Some(source), wanted, skipped, ..Selection::default() })
}

/// Lists `path` and its contents. Also returns the entries that cannot be copied.
fn gather(source: &Dir, root: &Path, path: Bytes) -> Result<(FileGroup, Vec<String>)> {
    let (directory, name) = split_path(&path);
    let place = root.join(path.as_path());
    let mut entries = Vec::new();
    if let Some(dir) = source.try_descend(directory).at("read", &place)? {
        match dir.stat(name).at("read", &place)? {
            Some(stat) if stat.kind == Kind::Dir => {
                let scan =
                    dir.open_dir(name).and_then(|dir| Scan::new(&dir, ScanOptions::default()));
                let scan = scan.at("read", &place)?.require_complete();
                let scan = scan.map_err(|error| {
                    error.during(format_args!("cannot copy {}", place.display()))
                })?;
                let full =
                    |inner: &Bytes| if inner.is_empty() { path.clone() } else { path.join(inner) };
                entries.extend(
                    scan.entries
                        .into_iter()
                        .map(|found| (full(&found.path), found.stat, found.target)),
                );
            }
            Some(stat) => {
                let target = (stat.kind == Kind::Link).then(|| dir.read_link(name));
                entries.push((path.clone(), stat, target.transpose().at("read", &place)?));
            }
            None => {}
        }
    }

    // A copy of a worktree or submodule would share the original's index and HEAD.
    let checkouts = entries.iter().filter(|(_, stat, _)| stat.kind != Kind::Dir);
    let checkouts: HashSet<Bytes> =
        checkouts.filter_map(|(path, ..)| Some(path.strip_suffix(b"/.git")?.into())).collect();
    let mut items = Vec::new();
    let mut skipped = Vec::new();
    for (path, stat, target) in entries {
        if checkouts.contains(&path) {
            skipped.push(format!("{path}: it is a worktree or submodule"));
        }
        if !checkouts.is_empty() && ancestors(&path).any(|up| checkouts.contains(up)) {
            continue;
        }
        let copied = target.as_ref().and_then(|target| {
            retarget(root, &path, target).or_else(|| interpreter(root, &path, target))
        });
        match (Item::new(path.clone(), &stat, copied), target) {
            (Some(item), _) => items.push(item),
            (None, Some(target)) => {
                skipped.push(format!("{path} -> {target}: the link leaves the source"))
            }
            (None, None) => skipped.push(format!("{path}: it is a socket, fifo or device")),
        }
    }
    Ok((FileGroup { path, items }, skipped))
}

//! Finding out whether a snapshot holds work that exists nowhere else. When in doubt, assume it
//! does.

use std::collections::{HashMap, HashSet};

use withy_git::{Entry, Git, ObjectKind, Oid};
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, split_path};
use withy_store::TreeRecord;

use crate::base::{Context, Home, IoContext, Result};
use crate::ops::landed::is_in_target;
use crate::provision::include;
use crate::snapshot::{
    self, Content, Digest, Manifest, ObjectStore, Reason, SavedEntry, Snapshot, backup,
};

/// Describes one piece of work of which `snapshot` has the only copy, if there is any. Work that
/// the `later` snapshot still has does not count.
#[tracing::instrument(level = "debug", skip_all, fields(snapshot = %snapshot.id))]
pub(super) fn find_unique_work(
    cx: &Context,
    record: &TreeRecord,
    snapshot: &Snapshot,
    later: Option<&Snapshot>,
) -> Option<String> {
    if !record.repo.is_dir() {
        return Some("a tree whose repository is gone".into());
    }
    search(cx, record, snapshot, later)
        .unwrap_or_else(|error| Some(format!("work that could not be checked ({error})")))
}

fn search(
    cx: &Context,
    record: &TreeRecord,
    snapshot: &Snapshot,
    later: Option<&Snapshot>,
) -> Result<Option<String>> {
    let object_store = ObjectStore::open(&cx.home)?;
    let scratch = cx.home.scratch()?;
    let mut manifest = snapshot::read_manifest(snapshot, &object_store)?;
    let dir = if record.source.is_dir() { &record.source } else { &record.repo };
    let git = cx.git.in_dir(dir).past_stand_in();
    let git = git.with_scratch_objects(&scratch.join("objects"), &record.repo)?;
    if let Some(backup) = &snapshot.backup
        && git.present(&manifest.objects)?.len() < manifest.objects.len()
    {
        for packs in [&backup.base, &backup.own] {
            backup::load_packs(&cx.home, &git, None, packs, &object_store)?;
        }
    }
    if let Some(later) = later {
        let later = snapshot::read_manifest(later, &object_store)?;
        let files: HashMap<_, _> = later.files.iter().map(|it| (&it.path, &it.content)).collect();
        let objects: HashSet<_> = later.objects.iter().collect();
        manifest.files.retain(|file| files.get(&file.path) != Some(&&file.content));
        manifest.objects.retain(|object| !objects.contains(object));
    }
    let objects = backup::require_objects(&git, &manifest)?;
    let of_kind = |kind| objects.iter().filter(move |it| it.kind == kind).map(|it| &it.oid);

    // A tree is closed only if it holds nothing but commits.
    if snapshot.reason != Reason::Close {
        let committed =
            manifest.head.commit.as_ref().map(|head| git.list_tree(head)).transpose()?;
        let committed: HashMap<_, _> = committed.into_iter().flatten().collect();
        if let Some(path) = unsaved_file(&cx.home, record, &git, &manifest, &committed)? {
            return Ok(Some(format!("the file {path}")));
        }
        if later.is_none()
            && let Some(path) = deleted_file(&manifest, &committed, &object_store)?
        {
            return Ok(Some(format!("the deletion of {path}")));
        }
        if manifest.admin.files.iter().any(|file| file.path.starts_with(b"modules/")) {
            return Ok(Some("the git data of its submodules".into()));
        }
        let blobs: HashSet<_> = committed.values().map(|entry| &entry.oid).collect();
        if of_kind(ObjectKind::Blob).any(|blob| !blobs.contains(blob)) {
            return Ok(Some("staged changes".into()));
        }
    }
    let commits: Vec<_> = of_kind(ObjectKind::Commit).cloned().collect();
    let base = snapshot.base_state.as_ref().map_or(&record.base, |base_state| &base_state.base);
    let lost = unsaved_commit(record, &git, &commits, base, snapshot.head.as_ref())?;
    Ok(lost.map(|commit| format!("the commit {}, which is on no branch", commit.short())))
}

/// Finds a file that is neither committed nor just a copy of a file in the source.
fn unsaved_file<'m>(
    home: &Home,
    record: &TreeRecord,
    git: &Git,
    manifest: &'m Manifest,
    committed: &HashMap<Bytes, Entry>,
) -> Result<Option<&'m Bytes>> {
    let provided = include::provided(home, &record.id)?;
    let source = Dir::open(&record.source).ok();
    for file in &manifest.files {
        let is_elsewhere = file.content == Content::Dir
            || (&file.path[..] == b".git" && file.digest().is_some())
            || (provided.was_copied_with(&file.path, file.modified)
                && !manifest.extras.edits.has(&file.path))
            || source.as_ref().is_some_and(|source| is_in(source, file).unwrap_or(false))
            || committed
                .get(&file.path)
                .map_or(Ok(false), |entry| is_checkout_of(git, entry, file))?;
        if !is_elsewhere {
            return Ok(Some(&file.path));
        }
    }
    Ok(None)
}

/// Finds a committed file that was deleted from the tree.
fn deleted_file<'c>(
    manifest: &Manifest,
    committed: &'c HashMap<Bytes, Entry>,
    object_store: &ObjectStore,
) -> Result<Option<&'c Bytes>> {
    let stat_cache = manifest.read_stat_cache(object_store)?;
    let is_sparse = manifest.admin.files.iter().any(|it| &it.path[..] == b"info/sparse-checkout");
    let is_deleted = |path: &Bytes| {
        let (parent, name) = split_path(path);
        let cached = stat_cache
            .as_ref()
            .and_then(|stat_cache| stat_cache.find(stat_cache.dir(parent)?, name));
        manifest.file(path).is_none()
            && cached.map_or(!is_sparse, |position| manifest.unchanged.get(position) != Some(&true))
    };
    let files = committed.iter().filter(|(_, entry)| !entry.is_submodule());
    Ok(files.map(|(path, _)| path).filter(|path| is_deleted(path)).min())
}

/// Finds a commit that is on no branch or tag, and whose changes have not landed.
fn unsaved_commit(
    record: &TreeRecord,
    git: &Git,
    commits: &[Oid],
    base: &Oid,
    head: Option<&Oid>,
) -> Result<Option<Oid>> {
    let mut lost = git.unreferenced(commits)?;
    if let Some(head) = head
        && lost.contains(head)
        && is_in_target(git, record, base, head)?
    {
        let landed = git.unreferenced(std::slice::from_ref(head))?;
        lost.retain(|commit| !landed.contains(commit));
    }
    Ok(lost.into_iter().next())
}

/// Whether `root` has an identical file at the same path.
fn is_in(root: &Dir, file: &SavedEntry) -> std::io::Result<bool> {
    let (parent, name) = split_path(&file.path);
    let dir = root.descend(parent)?;
    Ok(match (&file.content, dir.stat(name)?) {
        (Content::Link(target), _) => dir.read_link(name)? == *target,
        (_, Some(stat))
            if stat.kind == Kind::File && is_executable(stat.mode) == is_executable(file.mode) =>
        {
            Some(Digest::of(dir.open_file(name)?)?) == file.digest()
        }
        _ => false,
    })
}

fn is_executable(mode: u32) -> bool {
    mode & 0o100 != 0
}

/// Whether `file` is what git would write for `entry`.
fn is_checkout_of(git: &Git, entry: &Entry, file: &SavedEntry) -> Result<bool> {
    let digest = match &file.content {
        Content::Link(target) => Some(Digest::of(&target[..]).cannot("read a link")?),
        _ if is_executable(file.mode) != is_executable(entry.mode) => return Ok(false),
        _ => file.digest(),
    };
    let mut hasher = blake3::Hasher::new();
    git.read_filtered(&entry.oid, &file.path, &mut hasher)?;
    Ok(digest == Some(hasher.finalize().into()))
}

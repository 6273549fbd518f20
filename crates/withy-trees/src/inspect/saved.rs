//! Reading a snapshot as `diff` would have shown its tree.
//!
//! A snapshot has bytes, and only git knows which of them are ignored and how they are filtered. So
//! the files that may differ from the saved index are written to a scratch directory, and staged
//! there. The repository is only read.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use bstr::ByteSlice;
use withy_git::{Dirty, Entry, Git, Oid, Worktree};
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, split_path};
use withy_store::TreeRecord;

use super::diff::Diff;
use super::staging::{add_only_staged, too_large_reason};
use crate::base::{Code, Error, Flag, Home, IoContext, Result, Verb, ancestors, hint};
use crate::provision::include::IncludedFiles;
use crate::snapshot::{self, Listing, Manifest, ObjectStore, Snapshot, Version, backup};
use crate::tree::{GitData, KEPT_BUNDLE, KEPT_DIR, KEPT_LFS, MAX_UNTRACKED_BYTES, Unfiltered};

/// The files that tell git how to treat the others.
const RULE_FILES: [&[u8]; 2] = [b".gitignore", b".gitattributes"];

/// A snapshot that is being staged in a scratch checkout.
struct Staging<'a> {
    git: Git,
    root: Dir,
    admin: PathBuf,
    manifest: &'a Manifest,
    listing: &'a Listing,
    object_store: &'a ObjectStore,
    written: HashSet<&'a Bytes>,
    notes: Vec<String>,
}

/// Returns what the tree `record` had changed since its base when `snapshot` was taken.
#[tracing::instrument(level = "debug", skip_all, fields(snapshot = %snapshot.id))]
pub(crate) fn diff_of_snapshot(
    home: &Home,
    git: &Git,
    record: &TreeRecord,
    snapshot: &Snapshot,
) -> Result<Diff> {
    require_repository(record)?;
    let object_store = &ObjectStore::open(home)?;
    let manifest = &snapshot::read_manifest(snapshot, object_store)?;
    if !manifest.is_complete {
        return Err(Error::refused(Code::Incomplete, "its tree was never finished"));
    }
    let scratch = home.scratch()?;
    let [files, admin] = ["files", "admin"].map(|name| scratch.join(name));
    let create = |path| withy_os::create_private_dir(path).and_then(|()| Dir::open(path));
    let root = create(&files).at("create", &files)?;
    let git = git.with_scratch_objects(&scratch.join("objects"), &record.repo)?;
    let git = git.in_worktree(&record.repo, &files);
    backup::borrow(home, &git, snapshot, manifest, object_store)?;

    // Not its config: that could name programs.
    let saved_admin = Listing::of_admin(manifest);
    let needed = saved_admin
        .entries
        .iter()
        .filter(|(path, version)| is_file(version) && is_needed_from_admin_dir(path));
    Version::write_into(needed, &create(&admin).at("create", &admin)?, &git, object_store)?;
    let git = git.with_index(&admin.join("index"));
    if saved_admin.entries.keys().any(|path| path.starts_with(b"sharedindex.")) {
        // Git looks for the other half in its git directory, and writes the index back whole.
        let link = admin.join("commondir");
        withy_os::file::write(&link, withy_os::raw::bytes(&record.repo)).at("write", &link)?;
        git.in_worktree(&admin, &files).refresh_index()?;
    }
    let git = GitData::of_admin_dir(&admin, &record.repo).with_own_excludes(git);

    let listing = &Listing::of_files(manifest, object_store)?;
    let (written, notes) = Default::default();
    let mut staging = Staging { git, root, admin, manifest, listing, object_store, written, notes };
    let base = snapshot.base_state.as_ref().map_or(&record.base, |state| &state.base);
    let result = staging.stage(&IncludedFiles::of(home, &record.id)?, base)?;
    let mut diff = Diff::between(&staging.git, base, &result).keeping(scratch);
    diff.notes = staging.notes;
    Ok(diff)
}

/// Refuses a tree whose repository is gone.
pub(crate) fn require_repository(record: &TreeRecord) -> Result<()> {
    if record.repo.is_dir() {
        return Ok(());
    }
    let export = Verb::Restore.on(record.handle()).with(Flag::To).value("DIR");
    Err(Error::refused(Code::SourceMissing, format!("{} is gone", record.repo.display()))
        .hint(hint!["move it back, or get the files with ", export]))
}

impl<'a> Staging<'a> {
    /// Stages the files by the rules of a live capture, and returns their git tree.
    fn stage(&mut self, provided: &IncludedFiles, base: &Oid) -> Result<Oid> {
        let listing = self.listing;
        let stages = self.git.index_entries()?;
        let unmerged = stages.windows(2).filter(|pair| pair[0].0 == pair[1].0);
        let unmerged: HashSet<_> = unmerged.map(|pair| pair[0].0.clone()).collect();
        let mut index: BTreeMap<_, _> = stages.into_iter().collect();
        let hidden = self.git.hidden_entries()?;
        let head = self.manifest.head.commit.as_ref().map(|head| self.git.list_tree(head));
        let head: HashMap<_, _> = head.transpose()?.into_iter().flatten().collect();
        let files = || listing.entries.iter().filter(|(_, version)| is_file(version));
        // A filter's program may be one of the tracked files.
        let has_own_filter = self.git.config()?.filters().any(|name| name != b"lfs");
        self.write(files().map(|(path, _)| path).filter(|path| {
            (RULE_FILES.contains(&split_path(path).1) && !is_git_data(path))
                || (has_own_filter && index.contains_key(*path))
        }))?;

        let mut present = self.untracked(&index, provided)?;
        self.leave_out_large(&mut present, &head, base)?;
        let mut edits = Vec::new();
        let sparse = hidden.iter().filter(|entry| entry.may_be_absent);
        let sparse: HashSet<_> = sparse.map(|entry| &entry.path).collect();
        for (path, entry) in &index {
            match listing.entries.get_key_value(path) {
                Some((_, version)) if version.is_checkout_of(entry) && !unmerged.contains(path) => {
                }
                Some((path, version)) if is_file(version) => present.push(path),
                Some(_) if entry.is_submodule() => {
                    let head = snapshot::submodule_head(self.manifest, path, self.object_store);
                    let oid = head.unwrap_or_else(|| entry.oid.clone());
                    edits.push((path, Some(Entry { oid, ..*entry })));
                }
                None if sparse.contains(path) => {}
                None if ancestors(path).any(|up| listing.skipped.contains(up)) => {}
                _ => edits.push((path, None)),
            }
        }
        let paths: Vec<_> = present.iter().copied().cloned().collect();
        let unfiltered = Unfiltered::among(&paths, &self.git, &self.admin)?;
        self.notes.extend(unfiltered.describe().map(left_out));
        present.retain(|path| !unfiltered.contains(path));
        self.write(present.iter().copied())?;

        let git = &self.git;
        let hidden = hidden.iter().map(|entry| &entry.path).filter(|it| self.written.contains(it));
        git.unhide(&Vec::from_iter(hidden.map(|path| &path[..])))?;
        git.edit_index(&Vec::from_iter(edits.iter().map(|(path, to)| (&path[..], to.as_ref()))))?;
        git.stage(&Vec::from_iter(present.iter().map(|path| &path[..])), &[])?;
        index.retain(|path, entry| !unmerged.contains(path) && !entry.is_submodule());
        let only_staged = only_staged(git, &head, &index)?;
        add_only_staged(only_staged.iter().collect(), git, base, &mut self.notes)
    }

    /// Returns the untracked files that are not ignored, not copies from the source, and not in a
    /// repository of their own.
    fn untracked(
        &mut self,
        index: &BTreeMap<Bytes, Entry>,
        provided: &IncludedFiles,
    ) -> Result<Vec<&'a Bytes>> {
        let entries = &self.listing.entries;
        let tracked: HashSet<_> = index.keys().flat_map(|path| ancestors(path)).collect();
        let links = entries.keys().filter(|path| split_path(path).1 == b".git");
        let nested = links.map(|link| split_path(link).0);
        let nested: HashSet<_> =
            nested.filter(|it| !it.is_empty() && !tracked.contains(it)).collect();
        let is_foreign =
            |dir: &[u8]| nested.contains(dir) || index.get(dir).is_some_and(Entry::is_submodule);
        let mut untracked = Vec::new();
        for (path, version) in entries {
            let is_wanted = is_file(version) || nested.contains(&path[..]);
            if is_wanted
                && !index.contains_key(path)
                && !is_git_data(path)
                && !ancestors(path).skip(1).any(is_foreign)
                && !provided.has(path)
            {
                untracked.push(path);
            }
        }
        // A rule that ends in `/` matches only a directory that is there.
        for dir in untracked.iter().filter(|path| nested.contains(&path[..])) {
            self.root.create_path(dir).at("create", dir.as_path())?;
        }
        let ignored = self.git.ignored(untracked.iter().copied())?;
        untracked.retain(|path| !ignored.contains(*path));
        let repositories = untracked.extract_if(.., |path| nested.contains(&path[..]));
        let describe = |path| left_out(format!("{path} is a repository of its own"));
        self.notes.extend(repositories.map(describe));
        Ok(untracked)
    }

    /// Takes the large files out of `untracked`, except those that are meant for git.
    fn leave_out_large(
        &mut self,
        untracked: &mut Vec<&'a Bytes>,
        head: &HashMap<Bytes, Entry>,
        base: &Oid,
    ) -> Result<()> {
        let mut large = Vec::new();
        for &path in untracked.iter().filter(|path| !head.contains_key(**path)) {
            let is_large =
                self.listing.entries[path].exceeds(MAX_UNTRACKED_BYTES, self.object_store);
            large.extend(is_large.at("read", path.as_path())?.then(|| path.clone()));
        }
        if large.is_empty() {
            return Ok(());
        }
        let mut in_git = self.git.in_lfs(&large)?;
        in_git.extend(self.git.list_tree(base)?.into_iter().map(|(path, _)| path));
        large.retain(|path| !in_git.contains(path));
        untracked.retain(|path| !large.contains(path));
        self.notes.extend(large.iter().map(|path| format!("left out, {}", too_large_reason(path))));
        Ok(())
    }

    /// Writes those of `paths` that are not in the checkout yet.
    fn write(&mut self, paths: impl Iterator<Item = &'a Bytes>) -> Result<()> {
        let entries = &self.listing.entries;
        let new = paths.filter(|path| self.written.insert(path)).map(|path| (path, &entries[path]));
        Version::write_into(new, &self.root, &self.git, self.object_store)
    }
}

/// Returns the entries of `index` whose content is neither in `head` nor in the working files,
/// which `git` has staged.
fn only_staged(
    git: &Git,
    head: &HashMap<Bytes, Entry>,
    index: &BTreeMap<Bytes, Entry>,
) -> Result<Vec<Dirty>> {
    let mut staged: Vec<_> =
        index.iter().filter(|(path, it)| head.get(*path) != Some(it)).collect();
    if staged.is_empty() {
        return Ok(Vec::new());
    }
    let working: HashMap<_, _> = git.index_entries()?.into_iter().collect();
    let moved = head.iter().filter(|(path, entry)| working.get(*path) != Some(entry));
    let moved: HashSet<_> = moved.map(|(_, entry)| &entry.oid).collect();
    staged.retain(|(path, entry)| working.get(*path) != Some(entry) && !moved.contains(&entry.oid));
    let dirty = |(path, entry): (&Bytes, &Entry)| Dirty {
        path: path.clone(),
        head: head.get(path).cloned(),
        index: Some(entry.clone()),
        worktree: Worktree::Changed,
        has_work_inside: false,
    };
    Ok(staged.into_iter().map(dirty).collect())
}

fn is_needed_from_admin_dir(path: &Bytes) -> bool {
    let is_below = |dir| path.as_path().starts_with(dir);
    matches!(&path[..], b"index" | b"HEAD")
        || path.starts_with(b"sharedindex.")
        || (is_below(KEPT_DIR) && !is_below(KEPT_BUNDLE) && !is_below(KEPT_LFS))
}

fn is_file(version: &Version) -> bool {
    matches!(version.kind(), Kind::File | Kind::Link)
}

fn is_git_data(path: &[u8]) -> bool {
    path.split_str("/").any(|name| name == b".git")
}

fn left_out(what: String) -> String {
    format!("left out, and still in the snapshot: {what}")
}

//! Detecting what a job in a worktree changes in its source, where no fence prevents that. A direct
//! job has a [backup](super::backup) instead.
//!
//! Its state is recorded before a turn, and its commits are pinned during the turn. If nothing has
//! changed afterwards, the record is deleted. Otherwise it stays with the tree, so that anything
//! can be restored by hand. Staged and stashed changes are the user's uncommitted work, so they go
//! into a file and get no ref.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use withy_git::{Git, Head, Oid, RefLines, RefTarget, is_ref_within};
use withy_os::raw::Bytes;
use withy_os::{Dir, LogFailure, Stat};
use withy_store::{Id, TreeRecord};

use super::tips::{PinRequest, Tips, pack_owner};
use crate::base::{Context, Home, IoContext, Lease, Result, files, format_list, format_paths};
use crate::snapshot::backup::{Trunk, bundle_file};
use crate::tree::{GitData, base_pin};

const STASH: &str = "refs/stash";
/// The files of a record that hold git objects.
pub(crate) const COMMITS: &str = "commits.bundle";
const UNCOMMITTED: &str = "uncommitted.bundle";

/// The state of a tree's source before a turn.
#[derive(Debug)]
pub struct Watch {
    record: TreeRecord,
    home: Home,
    git: Git,
    git_data: GitData,
    /// The directory with copies of its index and config, and a list of its refs.
    directory: PathBuf,
    pin_prefix: String,
    pack_owner: String,
    pinned: BTreeSet<Oid>,
    /// The branches of trees, which are expected to move.
    of_trees: BTreeSet<String>,
    /// The tree branches that snapshots already hold, or that contain the user's uncommitted work.
    unpinned_branches: BTreeSet<Bytes>,
    before: Option<State>,
    /// The source's uncommitted files, if no fence protects them from the job.
    files: Option<BTreeMap<Bytes, Option<Stat>>>,
}

#[derive(Debug)]
struct State {
    head: Head,
    branches: RefLines,
    stashes: Vec<Oid>,
    config: Vec<u8>,
}

/// Returns a watch that has not begun. A watch does not use the store, so it can run on another
/// thread.
pub(crate) fn watch(cx: &Context, lease: &Lease) -> Result<Watch> {
    let record = cx.record(lease.id())?;
    let id = Id::random().cannot("make an id")?;
    let siblings = cx.store.live_trees_of(&record.repo)?;
    let unpinned = siblings.iter().filter(|tree| tree.for_job || tree.carried);
    let unpinned = unpinned.filter_map(|tree| tree.branch.as_ref());
    // The source may be a tree whose own turn ends first.
    let git = cx.git_for(lease).uncancellable().in_dir(&record.source);
    let registered = git.stood_in_for().map(|admin| GitData::of_admin_dir(&admin, &record.repo));
    Ok(Watch {
        unpinned_branches: unpinned
            .map(|branch| format!("refs/heads/{branch}").into_bytes().into())
            .collect(),
        of_trees: siblings.into_iter().filter_map(|tree| tree.branch).collect(),
        git: git.past_stand_in(),
        git_data: registered.unwrap_or_else(|| GitData::of_source(&record)),
        directory: cx.home.data(&record.id).join(format!("before-{id}")),
        pin_prefix: format!("refs/withy/trees/{}/before-{id}", record.id),
        pack_owner: pack_owner(format_args!("before-{id}")),
        home: cx.home.clone(),
        pinned: BTreeSet::new(),
        before: None,
        files: None,
        record,
    })
}

impl Watch {
    /// Records the source's state and pins its commits.
    #[tracing::instrument(name = "begin_watch", level = "debug", skip_all, fields(tree = %self.record.id))]
    pub fn begin(&mut self) -> Result<()> {
        let base = &self.record.base;
        let state = self.state()?;
        let directory = &self.directory;
        let index = self.directory.join("index");
        let stashes = state
            .stashes
            .iter()
            .enumerate()
            .map(|(number, oid)| format!("{oid} stash@{{{number}}}\n"));
        let head = state.head.commit.iter().map(|commit| format!("{commit} HEAD\n"));
        let [head, stashes]: [String; 2] = [head.collect(), stashes.collect()];
        let write = || {
            withy_os::create_private_dir(directory)?;
            withy_os::file::write(
                directory.join("refs"),
                [head.as_bytes(), &state.branches.to_text(), stashes.as_bytes()].concat(),
            )?;
            withy_os::file::write(directory.join("config"), &state.config)?;
            files::if_present(files::copy_with_time(&self.git_data.index(), &index))
        };
        write().at("write", directory)?;

        let mut branches = self.branches_to_pin(&state);
        let safe = self.is_base_pinned().then_some(base);
        let head = Vec::from_iter(&state.head.commit);
        let (prefix, owner) = (&self.pin_prefix, &self.pack_owner);
        let request = PinRequest { cache: "branches", extra: &head, safe, prefix, owner };
        self.pinned = self.source().pin(&mut branches, &request)?.pins;

        let committed =
            state.head.commit.as_ref().map(|head| self.git.tree_of(head)).transpose()?;
        let staged = self.staged(&index).filter(|staged| Some(staged) != committed.as_ref());
        let uncommitted: Vec<_> = state.stashes.iter().cloned().chain(staged).collect();
        if !uncommitted.is_empty() {
            let known: Vec<_> =
                self.pinned.iter().chain(safe).chain(head).cloned().chain(committed).collect();
            bundle_file::write(&self.git, &directory.join(UNCOMMITTED), &uncommitted, &known)?;
        }
        self.before = Some(state);
        Ok(())
    }

    /// Also watches the source's working files.
    pub fn include_files(&mut self) -> Result<()> {
        self.files = Some(self.uncommitted()?);
        Ok(())
    }

    /// Ends the watch. Returns notes on what has changed, no matter by whom, and where the earlier
    /// state is.
    #[tracing::instrument(name = "end_watch", level = "debug", skip_all, fields(tree = %self.record.id))]
    pub fn end(self) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        if let Some(before) = &self.files {
            let now = self.uncommitted()?;
            let changed: BTreeSet<_> = before
                .keys()
                .chain(now.keys())
                .filter(|path| before.get(*path) != now.get(*path))
                .collect();
            notes.extend((!changed.is_empty()).then(|| {
                format!(
                    "these files of the source changed during the turn: {}",
                    format_paths(changed)
                )
            }));
        }
        let changed = match &self.before {
            Some(before) => {
                let now = self.state()?;
                let changes = self.differences(before, &now)?;
                (!changes.is_empty()).then_some((before, now, changes))
            }
            None => None,
        };
        match changed {
            Some((before, now, changes)) => {
                self.keep_objects(before, &now)?;
                let heading = format!(
                    "the source's git data changed during the turn; {} has it as it was",
                    self.directory.display()
                );
                notes.push(format_list(&heading, changes));
            }
            None => files::remove_dir_all(&self.directory)?,
        }
        self.source().release_packs(&self.pack_owner, &self.record.base)?;
        let pins = self.pinned.iter().map(|commit| format!("{}/{commit}", self.pin_prefix));
        self.git.drop_pins(&pins.collect::<Vec<_>>())?;
        Ok(notes)
    }

    fn source(&self) -> Tips<'_> {
        Tips { home: &self.home, git: &self.git, repo: &self.record.repo }
    }

    fn branches_to_pin(&self, state: &State) -> RefLines {
        let mut branches = state.branches.clone();
        branches.retain(|name, _| !self.unpinned_branches.contains(name));
        branches
    }

    /// Saves the commits that the branches have left, and puts every object that the record names
    /// into the repository, where it lasts until git prunes it.
    fn keep_objects(&self, before: &State, now: &State) -> Result<()> {
        let (was, is) = (self.branches_to_pin(before), self.branches_to_pin(now));
        let left = was.changed_since(&is).filter_map(|(_, target)| target.object().cloned());
        let wanted = self.git.present(&Vec::from_iter(left.chain(before.head.commit.clone())))?;
        let tips = is.iter().filter_map(|(_, value)| Oid::parse(value));
        let mut known = self.git.present(&Vec::from_iter(tips.chain(now.head.commit.clone())))?;
        known.extend(Trunk::of(&self.git, &self.record.repo)?.tips);
        bundle_file::write(&self.git, &self.directory.join(COMMITS), &wanted, &known)?;
        [COMMITS, UNCOMMITTED]
            .iter()
            .try_for_each(|name| bundle_file::read(&self.git, &self.directory.join(name)))
    }

    fn is_base_pinned(&self) -> bool {
        let name = base_pin(&self.record.id);
        let pins = self.git_data.ref_files().and_then(|files| files.refs_of(&[&name]));
        pins.is_some_and(|pins| pins.get(&name) == Some(&self.record.base))
    }

    /// Reads the state, which may name missing commits.
    fn state(&self) -> Result<State> {
        let mut branches = self.source().read()?;
        let has_stash = branches.get(STASH.as_bytes()).is_some();
        let stashes = if has_stash { self.git.stashes()? } else { Vec::new() };
        branches.retain(|name, _| is_ref_within(name, b"refs/heads"));
        let head = self.git_data.ref_files().and_then(|files| files.head());
        let head = head.map_or_else(|| self.git.head(), Ok)?;
        let config = self.git_data.config();
        Ok(State {
            head,
            branches,
            stashes,
            config: withy_os::file::read(&config).at("read", &config)?,
        })
    }

    fn differences(&self, before: &State, now: &State) -> Result<Vec<String>> {
        let mut changes = Vec::new();
        // A branch that only moves is reported below.
        let has_left = now.head.branch != before.head.branch
            || (now.head.branch.is_none() && now.head != before.head);
        if has_left {
            let commit = before.head.commit.as_ref().map_or("", Oid::short);
            changes.push(format!(
                "HEAD left {}",
                before.head.branch.as_ref().map_or(commit.into(), Bytes::to_string)
            ));
        }
        let (was, is) = (&before.branches, &now.branches);
        let changed = was.changed_since(is).chain(is.changed_since(was));
        for name in changed.map(|(name, _)| name).collect::<BTreeSet<_>>() {
            let [was, is] = [was, is].map(|branches| branches.get(&name));
            let name = name.to_string();
            let short = name.strip_prefix("refs/heads/").unwrap_or(&name);
            changes.extend(match (was.as_ref().map(describe), is.as_ref().map(describe)) {
                _ if self.of_trees.contains(short) => None,
                (None, _) if short.starts_with("withy/") || short.starts_with("withy-") => None,
                (Some(was), None) => Some(format!("the branch {short} was deleted, at {was}")),
                (Some(was), Some(is)) => {
                    Some(format!("the branch {short} moved from {was} to {is}"))
                }
                (None, _) => Some(format!("the branch {short} is new")),
            });
        }
        let lost = before.stashes.iter().filter(|entry| !now.stashes.contains(entry));
        changes.extend(lost.map(|entry| format!("the stash entry {} is gone", entry.short())));
        let added = now.stashes.iter().filter(|entry| !before.stashes.contains(entry));
        changes.extend(added.map(|entry| format!("the stash entry {} is new", entry.short())));
        changes.extend((now.config != before.config).then(|| "the config was edited".into()));
        changes.extend(self.is_index_changed()?.then(|| "the index was changed".into()));
        Ok(changes)
    }

    /// Returns whether the index has different entries. A rewrite by `git status` does not count.
    fn is_index_changed(&self) -> Result<bool> {
        let [was, is] = [self.directory.join("index"), self.git_data.index()];
        let stamp =
            |index: &PathBuf| index.metadata().ok().map(|file| (file.len(), file.modified().ok()));
        Ok(stamp(&was) != stamp(&is)
            && self.git.with_index(&was).index_entries()? != self.git.index_entries()?)
    }

    /// Returns a git tree with the content of the index at `copy`, without changing that file.
    fn staged(&self, copy: &Path) -> Option<Oid> {
        let bytes = withy_os::file::read(copy).ok()?;
        let noted = withy_git::IndexFile::parse(&bytes, self.record.base.raw_len())?
            .tree
            .and_then(Oid::from_raw);
        noted.or_else(|| {
            let draft = copy.with_extension("draft");
            let git = self.git.with_index(&draft);
            // An index with conflicts cannot be written as an ordinary tree.
            let write = |()| {
                git.write_tree()
                    .or_else(|_| git.tree_holding_index())
                    .or_warn("cannot save the source's index")
            };
            let tree = withy_os::file::write(&draft, &bytes)
                .or_warn("cannot copy the source's index")
                .and_then(write);
            fs::remove_file(draft).ok().and(tree)
        })
    }

    fn uncommitted(&self) -> Result<BTreeMap<Bytes, Option<Stat>>> {
        let Some(root) = self.record.repository().work_tree else { return Ok(BTreeMap::new()) };
        let dir = Dir::open(&root).at("open", &root)?;
        let with_stat = |path: Bytes| (path.clone(), dir.stat_path(&path).ok().flatten());
        Ok(self.git.status()?.dirty.into_iter().map(|dirty| with_stat(dirty.path)).collect())
    }
}

fn describe(target: &RefTarget) -> String {
    match target {
        RefTarget::Object(commit) => commit.short().into(),
        RefTarget::Ref(name) => name.to_string(),
    }
}

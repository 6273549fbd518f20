//! Keeping out of the agent's commits what nobody has chosen to commit.
//!
//! A checkpoint takes whatever lies in the tree, and each later commit inherits that. If it is gone
//! by the end, no diff has shown it to the user, and it may be a secret. So a step may hold only
//! lines that the work has at its start or its end, or that a commit of the agent has added.

use std::collections::{BTreeSet, HashMap, HashSet};

use bstr::ByteSlice;
use withy_git::{Entry, Git, Merge, Oid, TreeChange};
use withy_os::raw::Bytes;
use withy_store::TreeRecord;

use super::Step;
use crate::base::{Home, Result};
use crate::inspect::{differing, merge_or_ours, take_files};
use crate::ops::landing::Work;
use crate::provision::include;

/// A larger file is judged as a whole.
const MAX_READ_BYTES: u64 = 4 << 20;

/// Takes such content out of `steps`, and the copies of ignored files too.
pub(super) fn from_steps(
    home: &Home,
    git: &Git,
    record: &TreeRecord,
    work: &Work,
    steps: &mut [Step],
) -> Result<()> {
    let provided = include::provided(home, &record.id)?;
    let mut chosen = Chosen::new(git, work)?;
    // For each file, the last step in which the agent changes it.
    let mut last_change = HashMap::new();
    for (at, step) in steps.iter_mut().enumerate() {
        step.files = take_files(home, git, &step.files, &work.from, |path| provided.has(path))?;
        let Some(own) = &step.own else { continue };
        let changes = git.file_changes(own.parents.first().unwrap_or(&work.from), &own.tree)?;
        let mut changes: Vec<_> = changes.into_iter().map(|file| file.change).collect();
        changes.retain(|change| !provided.has(&change.path));
        chosen.add_written(&changes)?;
        last_change.extend(changes.into_iter().map(|change| (change.path, at)));
    }

    // The files after the previous step: as they were, and as they land.
    let (mut was, mut lands) = (work.landed.clone(), work.landed.clone());
    for (at, step) in steps.iter_mut().enumerate() {
        let files = step.files.clone();
        let withheld = chosen.lacking(&files)?;
        if !withheld.is_empty() {
            let mut instead = lands.clone();
            if step.own.is_some() {
                // The agent's own edit of such a file often applies without the rest.
                if let Merge::Clean(edited) = merge_or_ours(home, git, &was, &lands, &files)? {
                    let lacking = chosen.lacking(&edited)?;
                    instead = take_files(home, git, &edited, &lands, |it| lacking.contains(it))?;
                }
                let mut stuck = &differing(git, &was, &files)? & &withheld;
                stuck = &stuck - &differing(git, &lands, &instead)?;
                // Nothing is missing of a file that already is as it ends.
                stuck = &stuck & &differing(git, &lands, &work.to)?;
                if stuck.iter().any(|path| last_change.get(path).is_some_and(|&last| last > at)) {
                    step.is_folded = true;
                } else {
                    instead = take_files(home, git, &instead, &work.to, |it| stuck.contains(it))?;
                }
            }
            step.files = take_files(home, git, &files, &instead, |path| withheld.contains(path))?;
        }
        (was, lands) = (files, step.files.clone());
    }
    Ok(())
}

/// The content that may be in a commit.
struct Chosen<'a> {
    git: &'a Git,
    start: &'a Oid,
    paths: HashSet<Bytes>,
    blobs: HashSet<Oid>,
    lines: HashSet<Vec<u8>>,
}

impl<'a> Chosen<'a> {
    /// Starts with what `work` has at its end.
    fn new(git: &'a Git, work: &'a Work) -> Result<Self> {
        let (paths, blobs, lines) = Default::default();
        let mut chosen = Self { git, start: &work.landed, paths, blobs, lines };
        let changes = git.changes(&work.landed, &work.to)?;
        chosen.blobs.extend(changes.iter().flat_map(sides).cloned());
        for content in chosen.read(&changes)?.values() {
            chosen.lines.extend(content.lines().map(Vec::from));
        }
        chosen.paths.extend(changes.into_iter().map(|change| change.path));
        Ok(chosen)
    }

    /// Adds what a commit with these `changes` has written.
    fn add_written(&mut self, changes: &[TreeChange]) -> Result<()> {
        let contents = self.read(changes)?;
        for TreeChange { path, before, after } in changes {
            let Some(after) = after else { continue };
            self.paths.insert(path.clone());
            if before.as_ref().is_none_or(|before| self.blobs.contains(&before.oid)) {
                self.blobs.insert(after.oid.clone());
            } else if before.as_ref().is_some_and(|it| !contents.contains_key(&it.oid)) {
                continue;
            }
            let inherited: HashSet<_> = lines(&contents, before.as_ref()).collect();
            let added = lines(&contents, Some(after)).filter(|line| !inherited.contains(line));
            self.lines.extend(added.map(Vec::from));
        }
        Ok(())
    }

    /// Returns the paths at which the git tree `files` has anything else.
    fn lacking(&self, files: &Oid) -> Result<BTreeSet<Bytes>> {
        let mut changes = self.git.changes(self.start, files)?;
        let is_stray = |it: &TreeChange| it.before.is_none() && !self.paths.contains(&it.path);
        changes.retain(|change| {
            let is_new = |after: &Entry| !self.blobs.contains(&after.oid);
            is_stray(change) || change.after.as_ref().is_some_and(is_new)
        });
        let contents = self.read(&changes)?;
        changes.retain(|change| {
            let at_start: HashSet<_> = lines(&contents, change.before.as_ref()).collect();
            let is_chosen = |line| at_start.contains(line) || self.lines.contains(line);
            is_stray(change)
                || change.after.as_ref().is_some_and(|it| !contents.contains_key(&it.oid))
                || !lines(&contents, change.after.as_ref()).all(is_chosen)
        });
        Ok(changes.into_iter().map(|change| change.path).collect())
    }

    fn read(&self, changes: &[TreeChange]) -> Result<HashMap<Oid, Vec<u8>>> {
        let blobs: Vec<_> = changes.iter().flat_map(sides).collect();
        if blobs.is_empty() {
            return Ok(HashMap::new());
        }
        Ok(self.git.small_blobs(&blobs, MAX_READ_BYTES)?)
    }
}

fn sides(change: &TreeChange) -> impl Iterator<Item = &Oid> {
    change.before.iter().chain(&change.after).map(|entry| &entry.oid)
}

fn lines<'a>(
    contents: &'a HashMap<Oid, Vec<u8>>,
    entry: Option<&Entry>,
) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    entry.and_then(|entry| contents.get(&entry.oid)).into_iter().flat_map(|it| it.lines())
}

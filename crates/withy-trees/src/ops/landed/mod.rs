//! Finding out whether a tree's work has landed on its target, by any route, and as which commit.
//!
//! The answer is cached with what it rests on, so a list starts no git for a tree unless that or
//! its target has changed. A removed tree keeps the answer that it had.

mod search;
mod tips;

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use withy_git::{Git, Oid};
use withy_os::raw::Bytes;
use withy_os::{LogFailure, Time};
use withy_store::TreeRecord;

use super::landing::Plan;
use crate::base::{Context, Home, Result};
use crate::inspect::{self, Changes, INSPECT_TIMEOUT, Objects};
use crate::tree::{GitData, Kept, Owned, TreeKind};
use search::Change;
use tips::Tips;

/// An answer, and what it rests on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Finding {
    commit: Option<Oid>,
    base: Oid,
    tips: Vec<Oid>,
    /// The tree's files, unless some of its work was left out of them.
    content: Option<Oid>,
    /// A changed file that the target has not touched. While it stays as it is, so does the answer.
    unlanded: Option<FileState>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct FileState {
    path: Bytes,
    /// Its size, mtime and ctime, or `None` if it is deleted.
    stat: Option<(u64, Time, Time)>,
}

/// One tree, with what the store knows of it.
struct Subject<'a> {
    record: &'a TreeRecord,
    landings: Vec<Plan>,
    cached: Option<Finding>,
    /// It has no changes, and has never had any that landed.
    is_idle: bool,
}

/// Returns the commit as which each of `trees` has landed, if it has and that can be told in time.
/// Records the new name of a target that has been renamed.
#[tracing::instrument(level = "debug", skip_all, fields(trees = trees.len()))]
pub(crate) fn landed_as(
    cx: &Context,
    trees: &mut [TreeRecord],
    changes: &[Changes],
) -> Result<Vec<Option<Oid>>> {
    let mut groups: HashMap<_, Vec<_>> = HashMap::new();
    let mut commits = vec![None; trees.len()];
    for (position, (record, &changes)) in trees.iter().zip(changes).enumerate() {
        if record.state.is_gone() {
            commits[position] = cx.store.landed_as(&record.id)?;
        } else if TreeKind::of(record) == TreeKind::Worktree && changes != Changes::Unknown {
            let subject = Subject::read(cx, record, changes)?;
            groups.entry((&record.source, &record.target)).or_default().push((position, subject));
        }
    }
    let (home, git) = (&cx.home, &cx.git);
    let examine = |group: Vec<(usize, Subject<'_>)>| {
        let tips = Tips::read(&git.within(INSPECT_TIMEOUT), group[0].1.record);
        let Some(tips) = tips.or_debug("cannot read a target") else { return Vec::new() };
        let examine = |(position, subject): (usize, Subject<'_>)| {
            let found = subject.examine(home, &git.within(INSPECT_TIMEOUT), &tips);
            let found = found.or_debug("cannot tell whether a tree has landed")?;
            Some((position, found != subject.cached, found, tips.renamed.clone()))
        };
        // Most lists have nothing to find out, and need no threads.
        if group.len() == 1 || tips.commits.iter().all(|tip| *tip == group[0].1.record.base) {
            group.into_iter().filter_map(examine).collect()
        } else {
            group.into_par_iter().filter_map(examine).collect()
        }
    };
    let findings: Vec<_> = if groups.len() == 1 {
        groups.into_values().flat_map(examine).collect()
    } else {
        groups.into_par_iter().flat_map_iter(|(_, group)| examine(group)).collect()
    };
    for (position, is_new, finding, renamed) in findings {
        let record = &mut trees[position];
        commits[position] = finding.as_ref().and_then(|finding| finding.commit.clone());
        if is_new {
            let saved = cx.store.set_landed(&record.id, finding.as_ref());
            saved.or_debug("cannot record whether a tree has landed");
        }
        if let Some((old, new)) = record.target.as_ref().zip(renamed) {
            cx.store.rename_target(&record.id, old, &new).or_debug("cannot rename a target");
            record.target = Some(new);
        }
    }
    Ok(commits)
}

/// Like [`landed_as`], for one tree whose changes are not known.
pub(crate) fn has_landed(cx: &Context, record: &TreeRecord) -> Result<bool> {
    let commits = landed_as(cx, &mut [record.clone()], &[Changes::Changed])?;
    Ok(commits.iter().any(Option::is_some))
}

/// Returns whether the target of `record` has the changes from the commit `base` to `head`.
pub(crate) fn is_in_target(git: &Git, record: &TreeRecord, base: &Oid, head: &Oid) -> Result<bool> {
    let Some(change) = Change::new(git, base, head)? else { return Ok(false) };
    for tip in Tips::read(git, record)?.newest(git)? {
        if change.follow(base, None, tip)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

impl<'a> Subject<'a> {
    fn read(cx: &Context, record: &'a TreeRecord, changes: Changes) -> Result<Self> {
        let cached = cx.store.landed::<Finding>(&record.id).or_debug("cannot read a cache");
        let landings = cx.store.landings(&record.id)?;
        let mut subject = Self { record, landings, cached: cached.flatten(), is_idle: false };
        subject.is_idle = changes == Changes::Unchanged && subject.earlier_commit().is_none();
        Ok(subject)
    }

    /// Returns `None` if there was nothing to look for.
    fn examine(&self, home: &Home, git: &Git, tips: &Tips) -> Result<Option<Finding>> {
        let base = &self.record.base;
        let has_moved = tips.commits.iter().any(|tip| tip != base);
        if self.is_idle || (!has_moved && self.earlier_commit().is_none()) {
            return Ok(None);
        }
        let owned = Owned::usable(self.record.clone())?;
        // A stash or another branch never lands.
        if Kept::read(&owned.admin())?.made().next().is_some() {
            return Ok(None);
        }
        let cached =
            self.cached.as_ref().filter(|it| (&it.base, &it.tips) == (base, &tips.commits));
        if let Some(cached) = cached.filter(|cached| cached.holds_for(git, &owned)) {
            return Ok(Some(cached.clone()));
        }

        let work = inspect::capture(home, &owned, git, Objects::Scratch)?;
        let mut finding = Finding {
            commit: None,
            base: base.clone(),
            tips: tips.commits.clone(),
            content: work.notes.is_empty().then(|| work.result.clone()),
            unlanded: None,
        };
        if let Some(cached) =
            cached.filter(|it| it.content == finding.content && it.unlanded.is_none())
        {
            return Ok(Some(cached.clone()));
        }
        let Some(content) = &finding.content else { return Ok(Some(finding)) };
        let source_objects = GitData::of_source(self.record).git_dir().join("objects");
        let git = &work.git().clone().borrowing(source_objects);
        let change = Change::new(git, base, content)?;
        for tip in tips.newest(git)? {
            finding.commit = match &change {
                Some(change) => self.find(git, change, content, tip)?,
                None => self.find_in_base(git, tip)?,
            };
            if finding.commit.is_some() {
                return Ok(Some(finding));
            }
        }
        let mut touched = HashSet::new();
        for tip in &tips.commits {
            touched.extend(git.changes(base, tip)?.into_iter().map(|change| change.path));
        }
        let mut paths = change.iter().flat_map(|change| &change.paths);
        let unlanded = paths.find(|&path| !touched.contains(path));
        finding.unlanded = unlanded.and_then(|path| FileState::read(&owned, path));
        Ok(Some(finding))
    }

    /// Finds the commit as which `tip` has `change`, which leads from the base to `content`.
    fn find(
        &self,
        git: &Git,
        change: &Change<'_>,
        content: &Oid,
        tip: &Oid,
    ) -> Result<Option<Oid>> {
        // A hook may have edited the work on its way, so the commit that was made of it counts.
        let last = self.landings.last().filter(|plan| plan.result == *content && !plan.is_partial);
        let made = last.and_then(Plan::made_commit);
        if let Some(made) = made.filter(|&made| is_present(git, made))
            && let Some(committed) = Change::of_commit(git, made)?
        {
            if git.is_ancestor(made, tip)? {
                return committed.follow(made, Some(made.clone()), tip);
            }
            // It may have been rebased since, which is enough only if it had all of the work.
            if self.landings.len() == 1
                && let Some(commit) = committed.follow(&self.record.base, None, tip)?
            {
                return Ok(Some(commit));
            }
        }
        change.follow(self.searched_up_to(git, content, tip)?, None, tip)
    }

    /// Like [`Self::find`], for a tree without changes: a sync makes landed work a part of the base.
    fn find_in_base(&self, git: &Git, tip: &Oid) -> Result<Option<Oid>> {
        let Some(commit) = self.earlier_commit().filter(|&commit| is_present(git, commit)) else {
            return Ok(None);
        };
        if !git.is_ancestor(commit, &self.record.base)? || !git.is_ancestor(commit, tip)? {
            return Ok(None);
        }
        let Some(change) = Change::of_commit(git, commit)? else { return Ok(None) };
        change.follow(commit, Some(commit.clone()), tip)
    }

    /// Returns the ancestor of `tip` up to which `content` is known not to have landed.
    fn searched_up_to(&self, git: &Git, content: &Oid, tip: &Oid) -> Result<&Oid> {
        let base = &self.record.base;
        if let Some(Finding { commit: None, base: then, content: Some(files), tips, .. }) =
            &self.cached
            && (then, files) == (base, content)
            && let [earlier] = &tips[..]
            && is_present(git, earlier)
            && git.is_ancestor(earlier, tip)?
        {
            return Ok(earlier);
        }
        Ok(base)
    }

    /// The last commit that work of this tree is known to have landed as.
    fn earlier_commit(&self) -> Option<&Oid> {
        let found = self.cached.as_ref().and_then(|cached| cached.commit.as_ref());
        found.or(self.landings.last().and_then(Plan::made_commit))
    }
}

impl Finding {
    /// Whether the tree is still as this needs it, as far as that can be told quickly.
    fn holds_for(&self, git: &Git, owned: &Owned) -> bool {
        let is_as_it_was =
            |file: &FileState| FileState::read(owned, &file.path).as_ref() == Some(file);
        self.unlanded.as_ref().is_some_and(is_as_it_was)
            || inspect::is_committed_content(git, owned, self.content.as_slice())
    }
}

impl FileState {
    fn read(owned: &Owned, path: &Bytes) -> Option<Self> {
        let stat = owned.dir.stat_path(path).ok()?;
        let stat = stat.map(|stat| (stat.size, stat.modified, stat.changed));
        Some(Self { path: path.clone(), stat })
    }
}

/// Nothing keeps a commit that the user has dropped from being pruned.
fn is_present(git: &Git, commit: &Oid) -> bool {
    git.present(std::slice::from_ref(commit)).is_ok_and(|present| !present.is_empty())
}

#[cfg(test)]
mod formats {
    #[test]
    fn match_their_samples() {
        crate::base::formats::assert_json::<super::Finding>("trees/landed");
    }
}

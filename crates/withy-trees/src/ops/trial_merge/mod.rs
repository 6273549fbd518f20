//! Trial merges: which trees conflict with their target, and with one another.
//!
//! The work of each tree is merged onto its tip as `apply --commit` would merge it. Two trees
//! conflict if those two results do, which makes their bases irrelevant. All objects go to a
//! scratch directory, so nothing is left in a repository.
//!
//! A direct job's work is in the source already, so others can conflict only with its uncommitted
//! part.

mod changed_paths;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rayon::prelude::*;
use withy_git::{FileStat, Git, Merge, Oid};
use withy_os::raw::Bytes;
use withy_store::{Id, TreeRecord};

use super::landing::{History, Layer, Onto, Plan, objects};
use crate::base::{Context, Home, Result};
use crate::inspect::{self, Diff, Objects};
use crate::isolation::private;
use crate::tree::{Base, Owned, SourceCheckout};
use changed_paths::ChangedPaths;

/// Enough merges to be worth starting git, and few enough to keep all cores busy.
const MERGES_PER_CALL: usize = 256;

/// The result of the trial merges for one tree.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct TrialMerge {
    /// The tree's changes from its base.
    pub files: Vec<FileStat>,
    /// The name of the branch or commit that it was merged with.
    pub onto: Option<String>,
    /// Whether it has work that this lacks.
    pub has_new_work: bool,
    /// The files in which it conflicts with that, if it does.
    pub with_source: Option<Vec<Bytes>>,
    /// The trees that it conflicts with, each with the conflicting files.
    pub with_trees: BTreeMap<Id, Vec<Bytes>>,
    /// The trees that have made exactly the same change.
    pub identical: Vec<Id>,
}

/// A change from one git tree to another.
struct Change {
    from: Oid,
    to: Oid,
    paths: ChangedPaths,
}

/// One tree, prepared for comparison with the others.
struct Candidate {
    result: TrialMerge,
    /// Its work that its target lacks: on its own base, and on the target if it merges
    /// cleanly.
    own: Change,
    on_head: Option<Change>,
    /// No file was left out of those changes because of its size.
    is_whole: bool,
}

/// The base, ours and theirs of a merge, as git trees.
type Trial<'a> = (&'a Oid, &'a Oid, &'a Oid);

/// One tree to examine: its position in the input, its record, and what it has landed in its
/// source.
type Subject<'a> = (usize, &'a TreeRecord, Result<Landed>);

/// What a tree has put into its source.
pub(crate) enum Landed {
    Landings(Vec<Plan>),
    /// A direct job's own changes, and whether they were undone.
    Direct {
        files: Vec<FileStat>,
        is_undone: bool,
    },
}

/// Trial-merges each of `trees` with its target and with the others of its repository,
/// including uncommitted work.
#[tracing::instrument(level = "debug", skip_all, fields(trees = trees.len()))]
pub(crate) fn try_all_trees(
    cx: &Context,
    trees: &[TreeRecord],
    landed: impl Fn(&TreeRecord) -> Result<Landed>,
) -> Result<Vec<Result<TrialMerge>>> {
    let mut repositories: BTreeMap<_, Vec<Subject<'_>>> = BTreeMap::new();
    for (position, tree) in trees.iter().enumerate() {
        let subject = (position, tree, landed(tree));
        repositories.entry(&tree.repo).or_default().push(subject);
    }
    let home = &cx.home;
    let git = &cx.git;
    let scratch = cx.home.scratch()?;
    let repositories = Vec::from_iter(repositories).into_par_iter().enumerate();
    let results = repositories.flat_map_iter(|(number, (repo, subjects))| {
        let results = git
            .with_scratch_objects(&scratch.join(&number.to_string()), repo)
            .map_err(Into::into)
            .and_then(|git| trial_merge_in(home, &git, &subjects))
            .unwrap_or_else(|error| vec![Err(error); subjects.len()]);
        subjects.into_iter().map(|(position, ..)| position).zip(results)
    });
    let results: BTreeMap<_, _> = results.collect();
    git.cancel().check()?;
    Ok(results.into_values().collect())
}

/// Runs the trial merges for the trees of one repository.
fn trial_merge_in(
    home: &Home,
    git: &Git,
    subjects: &[Subject<'_>],
) -> Result<Vec<Result<TrialMerge>>> {
    let private = subjects.iter().map(|(_, tree, _)| private::objects_dir(home, &tree.id));
    let git = &private.fold(git.clone(), Git::borrowing);
    let mut targets = HashMap::new();
    for (_, tree, _) in subjects {
        let key = (&tree.source, &tree.target);
        targets.entry(key).or_insert_with(|| Onto::target_or_main(git, tree));
    }
    let examine = |(_, tree, landed): &Subject<'_>| {
        let head = || targets[&(&tree.source, &tree.target)].clone();
        match landed.as_ref().map_err(Clone::clone)? {
            Landed::Landings(landings) => {
                Candidate::new(home, git, &Owned::usable((*tree).clone())?, &head()?, landings)
            }
            Landed::Direct { files, is_undone } => {
                let result = TrialMerge {
                    files: files.clone(),
                    has_new_work: *is_undone,
                    ..TrialMerge::default()
                };
                Candidate::direct(home, git, tree, &Onto::source_head(git, tree)?.commit, result)
            }
        }
    };
    let candidates: Vec<_> = subjects.par_iter().map(examine).collect();
    let mut results: Vec<_> = candidates
        .iter()
        .map(|candidate| candidate.as_ref().map(|one| one.result.clone()).map_err(Clone::clone))
        .collect();
    let found: Vec<_> =
        (0..).zip(&candidates).filter_map(|(at, one)| Some((at, one.as_ref().ok()?))).collect();

    let mut identical = Vec::new();
    let mut overlapping = Vec::new();
    for (position, &(a, one)) in found.iter().enumerate() {
        for &(b, other) in &found[position + 1..] {
            // Work for different branches never meets.
            if one.result.onto.as_ref().zip(other.result.onto.as_ref()).is_some_and(|(a, b)| a != b)
            {
                continue;
            }
            let (ours, theirs) = one.against(other);
            if ours.to == theirs.to && ours.from == theirs.from && ours.from != ours.to {
                if one.is_whole && other.is_whole {
                    identical.extend([(a, b), (b, a)]);
                }
            } else if ours.paths.overlaps(&theirs.paths) {
                overlapping.push((a, b, ours, theirs));
            }
        }
    }
    let id = |at: usize| subjects[at].1.id.clone();
    for (a, b) in identical {
        results[a].iter_mut().for_each(|result| result.identical.push(id(b)));
    }
    let Some(&(first, _)) = found.first() else { return Ok(results) };
    // Run in the source, whose attributes say how files are merged.
    let git = git.in_dir(&subjects[first].1.source).past_stand_in();
    let outcomes = try_all(&git, overlapping.iter().map(|(.., ours, theirs)| theirs.onto(ours)))?;
    for &(a, b, ours, theirs) in &overlapping {
        let Some(mut paths) = outcomes.get(&theirs.onto(ours)).cloned() else { continue };
        if ours.from != theirs.from {
            // Any other conflicts come from the commits between the two bases.
            paths.retain(|path| ours.paths.covers(path) && theirs.paths.covers(path));
            if paths.is_empty() {
                continue;
            }
        }
        for (one, other) in [(a, b), (b, a)] {
            if let Ok(result) = &mut results[one] {
                result.with_trees.insert(id(other), paths.clone());
            }
        }
    }
    Ok(results)
}

/// Returns the `trials` that conflict, with their files. Duplicates are tried once, and one git
/// process handles many.
fn try_all<'a>(
    git: &Git,
    trials: impl Iterator<Item = Trial<'a>>,
) -> Result<HashMap<Trial<'a>, Vec<Bytes>>> {
    let trials = Vec::from_iter(trials.collect::<BTreeSet<_>>());
    // Git merges commits, and accepts an explicit base only from 2.40 on.
    let bases: BTreeSet<_> = trials.iter().map(|&(base, ..)| base).collect();
    let roots = bases.into_par_iter().map(|base| Ok((base, git.internal_commit(base, &[])?)));
    let roots = roots.collect::<Result<HashMap<_, _>>>()?;
    let sides: BTreeSet<_> =
        trials.iter().flat_map(|&(base, ours, theirs)| [(base, ours), (base, theirs)]).collect();
    let commit = |(base, side)| Ok(((base, side), git.internal_commit(side, &[&roots[base]])?));
    let commits = sides.into_par_iter().map(commit).collect::<Result<HashMap<_, _>>>()?;

    let try_some = |trials: &[Trial<'a>]| {
        let pair = |&(base, ours, theirs): &Trial<'a>| {
            (&commits[&(base, ours)], &commits[&(base, theirs)])
        };
        git.try_merges(&trials.iter().map(pair).collect::<Vec<_>>())
    };
    let outcomes =
        trials.par_chunks(MERGES_PER_CALL).map(try_some).collect::<Result<Vec<_>, _>>()?;
    let outcomes = trials.into_iter().zip(outcomes.into_iter().flatten());
    Ok(outcomes.filter_map(|(trial, paths)| Some((trial, paths?))).collect())
}

impl Candidate {
    fn new(home: &Home, git: &Git, owned: &Owned, head: &Onto, landings: &[Plan]) -> Result<Self> {
        let work = inspect::capture(home, owned, git, Objects::Repository)?;
        let git = &git.in_dir(&owned.record.source).past_stand_in();
        let record = &owned.record;
        let tip = work.head.as_ref();
        objects::restore(home, git, record, landings)?;
        let base = Base::read(git, &record.base)?;
        let history = History { home, git, record, base, tip, landings, source: &head.head };
        let onto = history.with_carried(&head.commit)?;
        let landed = history.landed(&history.origin(&head.commit)?, Layer::Committed(&onto))?;
        let own = Change::new(git, landed, work.result.clone())?;
        let mut result = TrialMerge {
            files: work.stat()?,
            onto: Some(head.label.clone()),
            has_new_work: true,
            ..TrialMerge::default()
        };
        let is_whole = work.too_large.is_empty();
        let on_head = match git.merge_trees(&own.from, &onto, &own.to)? {
            Merge::Clean(merged) => {
                result.has_new_work = merged != onto || !is_whole;
                Some(Change::new(git, onto, merged)?)
            }
            Merge::Conflicts(paths) => {
                result.with_source = Some(paths);
                None
            }
        };
        Ok(Self { result, own, on_head, is_whole })
    }

    /// Prepares a direct job, whose change is the source's uncommitted part of the files in
    /// `result`.
    fn direct(
        home: &Home,
        git: &Git,
        tree: &TreeRecord,
        head: &Oid,
        result: TrialMerge,
    ) -> Result<Self> {
        let source = SourceCheckout::open(tree, git)?;
        let captured = Diff::of_checkout(home, tree, &source.checkout(), Objects::Repository)?;
        let git = captured.git();
        let from = captured.git().tree_of(head)?;
        let paths: BTreeSet<_> = result.files.iter().map(|file| &file.path).collect();
        let mut changes = git.changes(&from, &captured.result)?;
        changes.retain(|change| paths.contains(&change.path));
        let to = inspect::edit_tree(git, &from, changes.iter().map(|it| (&it.path, &it.after)))?;
        let change =
            || Change { from: from.clone(), to: to.clone(), paths: ChangedPaths::of(&changes) };
        Ok(Self { own: change(), on_head: Some(change()), result, is_whole: true })
    }

    /// Returns the changes by which two trees are compared: those on the same HEAD, if possible.
    fn against<'a>(&'a self, other: &'a Self) -> (&'a Change, &'a Change) {
        let on_head = self.on_head.as_ref().zip(other.on_head.as_ref());
        on_head.filter(|(ours, theirs)| ours.from == theirs.from).unwrap_or((&self.own, &other.own))
    }
}

impl Change {
    fn new(git: &Git, from: Oid, to: Oid) -> Result<Self> {
        Ok(Self { paths: ChangedPaths::of(&git.changes(&from, &to)?), from, to })
    }

    /// Returns the merge that brings this change into the result of `other`.
    fn onto<'a>(&'a self, other: &'a Self) -> Trial<'a> {
        (&self.from, &other.to, &self.to)
    }
}

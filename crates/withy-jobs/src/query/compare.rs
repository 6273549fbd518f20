//! Ranking attempts, and suggesting an order in which to land them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;
use withy_os::raw::Bytes;
use withy_store::{Id, JobStatus, TreeRecord};
use withy_trees::{Result, TrialMerge};

use super::entry::{Entry, entries};
use super::resolve::{resolve_all, trees_here};
use crate::context::Context;
use crate::model::{CheckState, Diffstat};

/// An entry, compared with its target and the other trees of its repository.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Compared {
    #[serde(flatten)]
    pub entry: Entry,
    /// Its rank within its repository, from 1.
    pub rank: usize,
    /// The tree against its base, as it is now.
    pub diffstat: Option<Diffstat>,
    /// The trees that it conflicts with, and for each the files.
    pub conflicts: Vec<Id>,
    pub conflict_files: BTreeMap<Id, Vec<Bytes>>,
    /// The branch or commit that it was compared with: as a rule, its target.
    pub onto: Option<String>,
    /// The files in which it conflicts with that, if it does.
    pub source_conflicts: Option<Vec<Bytes>>,
    /// The trees that have made exactly the same change.
    pub identical: Vec<Id>,
    /// Its place in the suggested order, if it has one.
    pub landing: Option<LandingStep>,
    /// Why it could not be compared.
    pub problem: Option<String>,
    /// It has changes, but landing it would bring nothing: as when the user has applied its work, and
    /// committed their own version of it.
    #[serde(skip)]
    pub is_spent: bool,
    #[serde(skip)]
    repository: PathBuf,
}

/// One step of the suggested landing order of a repository.
#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct LandingStep {
    /// From 1.
    pub position: usize,
    /// It conflicts with its target, or will after the steps before it.
    pub needs_sync: bool,
}

/// Compares the trees that `names` select, best first. Without names, those of the caller's
/// repository.
pub(crate) fn compare(cx: &Context, names: &[String]) -> Result<Vec<Compared>> {
    let trees = if names.is_empty() { trees_here(cx)? } else { resolve_all(cx, names)? };
    let mut ranked = rank(cx, trees)?;
    let mut repositories: HashMap<_, Vec<_>> = HashMap::new();
    for one in &mut ranked {
        let siblings = repositories.entry(one.repository.clone()).or_default();
        one.rank = siblings.len() + 1;
        siblings.push(one);
    }
    repositories.into_values().for_each(suggest_order);
    Ok(ranked)
}

/// Puts `trees`, which have one repository, in the suggested order. Those that have landed come
/// first, and those without a place in it last.
pub(crate) fn landing_order(cx: &Context, mut trees: Vec<TreeRecord>) -> Result<Vec<TreeRecord>> {
    if trees.len() < 2 {
        return Ok(trees);
    }
    let mut ranked = rank(cx, trees.clone())?;
    suggest_order(ranked.iter_mut().collect());
    let place = |one: &Compared| (!one.is_spent, one.landing.map_or(usize::MAX, |it| it.position));
    let places: HashMap<_, _> = ranked.iter().map(|one| (&one.entry.id, place(one))).collect();
    trees.sort_by_key(|tree| places.get(&tree.id).copied());
    Ok(trees)
}

/// Ranks `trees`, best first.
#[tracing::instrument(level = "debug", skip_all, fields(trees = trees.len()))]
pub(super) fn rank(cx: &Context, trees: Vec<TreeRecord>) -> Result<Vec<Compared>> {
    let forecasts = cx.trees.trial_merge(&trees)?;
    let repositories: Vec<_> = trees.iter().map(|tree| tree.repo.clone()).collect();
    let all = entries(cx, trees)?.into_iter().zip(forecasts).zip(repositories);
    let mut ranked: Vec<_> =
        all.map(|((entry, forecast), repo)| Compared::new(entry, forecast, repo)).collect();
    ranked.sort_by_key(Compared::sort_key);
    Ok(ranked)
}

impl Compared {
    fn new(entry: Entry, forecast: Result<TrialMerge>, repository: PathBuf) -> Self {
        let problem = forecast.as_ref().err().map(|error| error.message.clone());
        let TrialMerge { files, onto, has_new_work, with_source, with_trees, identical, .. } =
            forecast.unwrap_or_default();
        Self {
            rank: 0,
            is_spent: entry.landed || (!files.is_empty() && !has_new_work),
            onto,
            diffstat: problem.is_none().then(|| Diffstat::new(files).shortened()),
            conflicts: with_trees.keys().cloned().collect(),
            conflict_files: with_trees,
            // Later edits of the same lines are no conflict.
            source_conflicts: if entry.landed { None } else { with_source },
            identical,
            landing: None,
            problem,
            repository,
            entry,
        }
    }

    /// The sort key, where less is better: the check, the status, then the size. No change at all
    /// ranks last.
    fn sort_key(&self) -> impl Ord + use<> {
        let check = match self.check() {
            Some(CheckState::Passed) => 0,
            Some(CheckState::Failed) => 2,
            _ => 1,
        };
        let status = match self.status() {
            JobStatus::Succeeded => 0,
            status if !status.has_ended() => 1,
            _ => 2,
        };
        let size = self.size().unwrap_or((u64::MAX, usize::MAX));
        (self.problem.is_some(), check, status, size)
    }

    /// Whether it has changes, has succeeded, and has not failed its check.
    pub fn is_landable(&self) -> bool {
        self.size().is_some()
            && self.status() == JobStatus::Succeeded
            && self.check() != Some(CheckState::Failed)
    }

    /// The numbers of lines and files that it changes, if any.
    fn size(&self) -> Option<(u64, usize)> {
        let stat = self.diffstat.as_ref().filter(|stat| stat.files_changed > 0)?;
        Some((stat.insertions + stat.deletions, stat.files_changed))
    }

    fn check(&self) -> Option<CheckState> {
        let check = self.entry.check.as_ref()?;
        Some(if check.has_failed() { CheckState::Failed } else { check.state })
    }

    /// A manual tree counts as succeeded.
    fn status(&self) -> JobStatus {
        self.entry.job.as_ref().map_or(JobStatus::Succeeded, |job| job.status)
    }
}

/// Assigns landing steps to the trees of one repository, which come best first.
///
/// Attempts at one task are alternatives, so only the best gets a step, and none does once one has
/// landed. The tree that conflicts with the fewest others goes first, which minimises syncs.
fn suggest_order(mut waiting: Vec<&mut Compared>) {
    let task =
        |one: &Compared| one.entry.job.as_ref().map_or(&one.entry.id, |job| &job.convoy).clone();
    let mut tasks: HashSet<_> =
        waiting.iter().filter(|one| one.is_spent).map(|one| task(one)).collect();
    let mut open = HashSet::new();
    waiting.retain(|one| {
        one.is_landable()
            && tasks.insert(task(one))
            && one.identical.iter().all(|other| !open.contains(other))
            && open.insert(one.entry.id.clone())
    });

    // From here on, `open` holds the trees that could still land without a sync.
    for one in waiting.iter().filter(|one| one.source_conflicts.is_some()) {
        open.remove(&one.entry.id);
    }
    for position in 1.. {
        let cost = |one: &Compared| {
            if open.contains(&one.entry.id) {
                one.conflicts.iter().filter(|&other| open.contains(other)).count()
            } else {
                usize::MAX
            }
        };
        let Some(next) = (0..waiting.len()).min_by_key(|&at| cost(waiting[at])) else { return };
        let next = waiting.remove(next);
        next.landing = Some(LandingStep { position, needs_sync: !open.remove(&next.entry.id) });
        next.conflicts.iter().for_each(|other| _ = open.remove(other));
    }
}

//! Planning a convoy: each repository gets a base, or an error.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use withy_agents::Access;
use withy_git::{Oid, Repository};
use withy_os::LogFailure;
use withy_store::Id;
use withy_trees::{
    AcceptedLoss, Code, Error, Flag, FrozenIncludes, Naming, RepoLayout, Result, Source,
    UncommittedChanges, Unsaved, hint,
};

use super::direct::{plan_direct, validate_direct};
use super::spec;
use crate::check::plan;
use crate::context::Context;
use crate::model::{CheckPlan, Job, Launch, Location, Placement, Spec, Work, new_id};
use crate::state::authority::{calling_job, require_right_to_check};
use crate::work::create::{TreePlan, plan_tree};
use crate::work::location::LaunchTarget;

const MAX_JOBS: usize = 10_000;

/// Each job stores its own copy of the task.
const MAX_TOTAL_TASK_BYTES: usize = 256 << 20;

/// A convoy that is ready to launch. Nothing of it is recorded yet.
#[derive(Debug)]
pub struct Plan {
    pub sources: Vec<PlannedRepo>,
    /// Notes for the user.
    pub notes: Vec<String>,
    /// The settings, with absolute paths and the chosen agents.
    pub(super) launch: Launch,
    pub(super) specs: Vec<Spec>,
    pub(super) parent: Option<Job>,
    pub(super) convoy: Id,
    pub(super) naming: Naming,
    /// Whether its jobs join an existing convoy.
    pub(super) is_retry: bool,
    pub(super) has_consent: bool,
    pub(super) accepted: AcceptedLoss,
}

/// One repository of a [`Plan`].
#[derive(Debug)]
#[non_exhaustive]
pub struct PlannedRepo {
    pub root: PathBuf,
    /// If this is an error, the repository's jobs fail and the others still run.
    pub start: Result<StartPoint>,
}

/// Where the trees of one repository start.
#[derive(Debug)]
pub struct StartPoint {
    pub(super) tree: TreePlan,
    pub(super) site: RepoLayout,
    /// The files to copy into the new worktrees, or `None` if none is created.
    pub(super) included: Option<FrozenIncludes>,
    pub(super) check: Option<CheckPlan>,
    /// The check is the repository's default, which is only for jobs that may write.
    pub(super) is_default_check: bool,
    /// Set for a direct job.
    pub(super) uncommitted: Option<UncommittedChanges>,
    pub(super) unsaved: Unsaved,
    pub(super) location: Location,
}

impl Plan {
    pub fn launch(&self) -> &Launch {
        &self.launch
    }

    pub fn convoy(&self) -> &Id {
        &self.convoy
    }

    /// The notes of each repository, and then those of the whole plan.
    pub fn all_notes(&self) -> impl Iterator<Item = &String> {
        let starts = self.sources.iter().flat_map(|source| &source.start);
        starts.flat_map(StartPoint::notes).chain(&self.notes)
    }

    pub fn job_count(&self) -> usize {
        self.sources.len() * self.specs.len() * self.launch.attempts as usize
    }

    /// Returns the naming of one job, with suffixes that tell it from the others in its repository.
    pub(super) fn naming(&self, spec: &Spec, attempt: u32) -> Result<Naming> {
        let mut naming = self.naming.clone();
        if self.specs.len() > 1 {
            naming = naming.with_suffix(spec.order.agent_name())?;
        }
        if self.launch.attempts > 1 { naming.with_suffix(&attempt.to_string()) } else { Ok(naming) }
    }
}

impl StartPoint {
    pub fn base(&self) -> &Oid {
        &self.tree.new.base
    }

    pub fn notes(&self) -> &[String] {
        &self.tree.notes
    }

    /// Returns the uncommitted paths that a direct job would work on, in the format of `git status
    /// --short`.
    pub fn uncommitted_changes(&self) -> &[String] {
        self.uncommitted.as_ref().map_or(&[], |uncommitted| &uncommitted.lines)
    }

    /// Fills in the parts of `spec` that depend on the repository.
    pub(super) fn complete(&self, spec: &mut Spec) {
        let TreePlan { new, setup, .. } = &self.tree;
        if !self.is_default_check || spec.access != Access::Read {
            spec.check = self.check.clone();
        }
        spec.subdir = new.source.subdir.as_path().into();
        (spec.cone, spec.setup) = (new.cone.clone(), setup.clone());
        spec.baseline = self.uncommitted.as_ref().map(|uncommitted| uncommitted.baseline);
    }
}

/// Plans a convoy, and makes every check that could refuse it. An unusable repository is an
/// error only if it is the only one.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn plan_launch(cx: &Context, mut launch: Launch) -> Result<Plan> {
    let parent = calling_job(cx)?;
    let mut target = LaunchTarget::open(cx, &mut launch)?;
    let specs = spec::specs(cx, &target, &launch, parent.as_ref())?;
    validate_size(&launch, &specs)?;
    validate_direct(cx, &launch, specs.len())?;
    let sources = discover_sources(cx, &launch)?;

    launch.repos = sources.iter().map(|(dir, _)| dir.as_path().into()).collect();
    launch.attach = launch.attach.iter().map(|path| cx.absolute(path).as_path().into()).collect();
    if parent.is_some() {
        // Save the access as the parent capped it: whoever launches this again may have more.
        launch.access = specs.iter().map(|spec| spec.access).min();
    }
    let title = match &launch.work {
        Work::Task(text) => {
            launch.agents = specs.iter().map(|spec| spec.order.agent_name().into()).collect();
            text.clone()
        }
        Work::Command { program, .. } => {
            (launch.agents, launch.attach, launch.model) = Default::default();
            program.as_path().file_name().unwrap_or_default().display().to_string()
        }
    };
    let convoy = new_id()?;
    let naming = launch.placement.naming(&title, &convoy);

    let placement = target.placement(&launch);
    let takes_default_check = !launch.no_check
        && specs.iter().any(|spec| spec.access != Access::Read)
        && parent.iter().all(|parent| require_right_to_check(parent).is_ok());
    let starts = cx.in_parallel(&sources, |cx, (_, source)| {
        let source = source.clone()?;
        let check = choose_check(cx, &source.repository, &launch, takes_default_check)?;
        let start = plan_start(cx, source, &launch, &placement, &naming)?;
        Ok(StartPoint { check, is_default_check: launch.check.is_none(), ..start })
    });
    cx.caller.cancel.check()?;
    let planned = |((dir, source), start): ((_, Result<Source>), _)| PlannedRepo {
        root: source.map_or(dir, |source| source.repository.root().into()),
        start,
    };
    let mut sources: Vec<_> = sources.into_iter().zip(starts).map(planned).collect();
    for source in &mut sources {
        if let Ok(start) = &mut source.start {
            match target.locate(cx, &launch, &start.tree.new)? {
                Ok(location) => start.location = location,
                Err(error) => source.start = Err(error),
            }
        }
    }
    if let [PlannedRepo { start: Err(error), .. }] = &sources[..] {
        return Err(error.clone());
    }
    if let [PlannedRepo { start: Ok(start), .. }] = &mut sources[..]
        && let Some(included) = &start.included
    {
        let TreePlan { new, notes, .. } = &mut start.tree;
        cx.trees.check_space(new, included)?;
        notes.extend(cx.trees.advice_on_including(&new.source.repository));
    }
    let mut notes = Vec::new();
    if let Some(global) = target.global_limit(&cx.config)
        && launch.limit.is_some_and(|limit| limit > global)
    {
        notes.push(format!(
            "at most {global} jobs run at once in all; `[jobs] limit` in the config changes that"
        ));
    }
    Ok(Plan {
        sources,
        notes,
        launch,
        specs,
        parent,
        convoy,
        naming,
        is_retry: false,
        has_consent: false,
        accepted: AcceptedLoss::default(),
    })
}

/// Counts, for each source of `plan`, the uncommitted paths that stay out of its trees. `None`
/// means unknown.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn left_behind(cx: &Context, plan: &Plan) -> Vec<Option<usize>> {
    let counts = cx.in_parallel(&plan.sources, |cx, source| {
        Ok(match &source.start {
            Ok(start) if start.included.is_some() && !plan.launch.placement.carry => {
                cx.trees.uncommitted(&start.tree.new.source)
            }
            _ => Some(0),
        })
    });
    counts
        .into_iter()
        .map(|count| count.or_warn("cannot count uncommitted changes").flatten())
        .collect()
}

/// Returns the check of `launch` in one repository.
fn choose_check(
    cx: &Context,
    repository: &Repository,
    launch: &Launch,
    takes_default: bool,
) -> Result<Option<CheckPlan>> {
    if let Some(command) = &launch.check {
        return plan::plan_check(cx, repository, command, launch.check_timeout).map(Some);
    }
    let offer_no_check = |error: Error| error.and_hint(hint!["or add ", Flag::NoCheck]);
    let check = if takes_default {
        plan::default_check(cx, repository).map_err(offer_no_check)?
    } else {
        None
    };
    if check.is_none() && (launch.fixes > 0 || launch.check_timeout.is_some()) {
        return Err(Error::usage(Code::NoCheck, "there is no check to fix or to time").hint(
            hint!["add ", Flag::Check.value("CMD"), " or ", Flag::CheckPreset.value("NAME")],
        ));
    }
    Ok(check.map(|check| check.within(launch.check_timeout)))
}

#[tracing::instrument(level = "debug", skip_all, fields(repo = %source.repository.root().display()))]
fn plan_start(
    cx: &Context,
    source: Source,
    launch: &Launch,
    placement: &Placement,
    naming: &Naming,
) -> Result<StartPoint> {
    if launch.direct {
        return plan_direct(&cx.trees, source, naming);
    }

    let tree = plan_tree(cx, source, placement, naming.clone())?;
    let site = cx.trees.repo_layout(&tree.new.source.repository)?;
    let included = cx.trees.freeze_included(&tree.new.source.repository)?;
    Ok(StartPoint {
        site,
        tree,
        included: Some(included),
        check: None,
        is_default_check: false,
        uncommitted: None,
        unsaved: Unsaved::default(),
        location: Location::Local,
    })
}

/// Returns each chosen directory with its repository, without duplicate repositories.
fn discover_sources(cx: &Context, launch: &Launch) -> Result<Vec<(PathBuf, Result<Source>)>> {
    if launch.repos.is_empty() {
        let source = cx.source(None)?;
        return Ok(vec![(source.repository.root().join(&source.subdir), Ok(source))]);
    }
    cx.trees.git().check_version()?;
    let dirs: Vec<_> = launch.repos.iter().map(|dir| cx.absolute(dir)).collect();
    let found = cx.in_parallel(&dirs, |cx, dir| cx.trees.discover(dir));
    let (mut sources, mut seen): (Vec<_>, _) =
        (dirs.into_iter().zip(found).collect(), HashSet::new());
    sources.retain(|(dir, source)| {
        seen.insert(source.as_ref().map_or(dir, |source| &source.repository.common_dir).clone())
    });
    let good = sources.iter().filter_map(|(_, source)| source.as_ref().ok());
    refuse_nesting(&good.map(|source| source.repository.root()).collect())?;
    Ok(sources)
}

fn validate_size(launch: &Launch, specs: &[Spec]) -> Result<()> {
    if launch.attempts == 0 || launch.limit == Some(0) {
        return Err(Error::usage(Code::Usage, "the attempts and the limit must be at least 1"));
    }
    let jobs = (launch.repos.len().max(1) * specs.len()).saturating_mul(launch.attempts as usize);
    let task = specs.first().map_or(0, |spec| spec.order.text().len());
    let problem = if jobs > MAX_JOBS {
        format!("a convoy has at most {MAX_JOBS} jobs, and this would have {jobs}")
    } else if jobs * task > MAX_TOTAL_TASK_BYTES {
        format!("{jobs} copies of this task would take more than 256 MiB")
    } else {
        return Ok(());
    };
    Err(Error::usage(Code::TooLarge, problem).hint("split it into several convoys"))
}

/// Refuses nested repositories, whose work could not be landed independently.
fn refuse_nesting(roots: &BTreeSet<&Path>) -> Result<()> {
    // In sorted order, the paths inside a directory come right after it.
    match roots.iter().zip(roots.iter().skip(1)).find(|(outer, next)| next.starts_with(outer)) {
        Some((outer, inner)) => {
            let message =
                format!("{} is inside the repository {}", inner.display(), outer.display());
            Err(Error::usage(Code::Nested, message).hint("choose one of the two"))
        }
        None => Ok(()),
    }
}

//! Turning a request into one ordered queue for each target. Nothing here changes anything.

use std::num::NonZeroUsize;
use std::time::Duration;

use withy_store::TreeRecord;
use withy_trees::{Code, Error, Flag, Result, Verb, hint};

use crate::check::plan::{default_check, plan_check};
use crate::check::setup::plan_setup;
use crate::context::Context;
use crate::model::{
    CheckCommand, LandCheck, LandOutcome, LandPlan, LandResult, Member, Queue, new_id,
    validate_text,
};
use crate::query::choice::{Choice, Chosen, Pick, choose};
use crate::query::compare::landing_order;
use crate::query::resolve::resolve;
use crate::state::authority::{
    calling_job, require_authority, require_right_to_check, require_right_to_land, require_user,
};
use crate::state::check::check_record;

/// What to land, and how.
#[derive(Debug, Clone, Default)]
pub struct LandRequest {
    /// Trees and convoys. Of a convoy's attempts in one repository, the best lands, unless one is
    /// named.
    pub names: Vec<String>,
    /// Only this agent's attempts count.
    pub agent: Option<String>,
    /// The branch that becomes the target of all.
    pub onto: Option<String>,
    /// Defaults to the trees' own, or else their repository's.
    pub check: Option<CheckCommand>,
    pub check_timeout: Option<Duration>,
    /// How many times a job may be sent back to its agent.
    pub fixes: u32,
    pub keep_commits: bool,
    /// None, one for all, or one for each of `names`.
    pub messages: Vec<String>,
    /// Land without a check if there is none, and take the work of jobs that have not succeeded.
    pub anyway: bool,
    /// How many checks run at once. Defaults to the limit on jobs.
    pub limit: Option<NonZeroUsize>,
}

#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn plan_land(cx: &Context, request: &LandRequest) -> Result<LandPlan> {
    validate(cx, request)?;
    let choice = Choice { agent: request.agent.clone(), pick: Pick::SoleOrBest };
    let mut refusals = Vec::new();
    let mut groups: Vec<Vec<TreeRecord>> = Vec::new();
    for Chosen { repo, tree } in choose(cx, &request.names, &choice)?.chosen {
        let left_out = match &tree {
            Ok(tree) => LandResult::new(tree, LandOutcome::LeftOut),
            Err(_) => LandResult::in_repo(repo.display().to_string(), LandOutcome::LeftOut),
        };
        match tree.and_then(|tree| with_target(cx, tree, request)) {
            Ok(tree) => {
                let is_its =
                    |first: &TreeRecord| (&first.repo, &first.target) == (&tree.repo, &tree.target);
                match groups.iter_mut().find(|group| is_its(&group[0])) {
                    Some(group) => group.push(tree),
                    None => groups.push(vec![tree]),
                }
            }
            Err(error) => refusals.push((vec![left_out], error)),
        }
    }

    require_independent(&groups)?;
    let mut queues = Vec::new();
    let planned = cx.in_parallel(&groups, |cx, trees| plan_queue(cx, trees, request));
    for (trees, queue) in groups.iter().zip(planned) {
        let left_out = trees.iter().map(|tree| LandResult::new(tree, LandOutcome::LeftOut));
        match queue {
            Ok(queue) => queues.push(queue),
            Err(error) => refusals.push((left_out.collect(), error)),
        }
    }
    if let ([], [(_, error)]) = (&queues[..], &refusals[..]) {
        return Err(error.clone());
    }
    let refused = refusals.into_iter().flat_map(|(results, error)| {
        results.into_iter().map(move |result: LandResult| result.left_out(error.clone()))
    });
    let jobs_limit = NonZeroUsize::new(cx.config.limits().global as usize);
    Ok(LandPlan {
        id: new_id()?,
        queues,
        fixes: request.fixes,
        keep_commits: request.keep_commits,
        anyway: request.anyway,
        limit: request.limit.or(jobs_limit).unwrap_or(NonZeroUsize::MIN),
        refused: refused.collect(),
    })
}

fn validate(cx: &Context, request: &LandRequest) -> Result<()> {
    request.check.iter().try_for_each(CheckCommand::validate)?;
    for text in &request.messages {
        validate_text(text, "commit message").map_err(|error| error.hint("describe the change"))?;
    }
    let (messages, names) = (request.messages.len(), request.names.len());
    if messages > 1 && messages != names {
        return Err(Error::usage(
            Code::Usage,
            format!("there are {messages} messages for {names} names"),
        )
        .hint("give one for each name, in their order, or one for all"));
    }
    if request.onto.is_some() {
        require_user(cx, "choose the branch that work lands on")?;
    }
    Ok(())
}

/// Returns `tree` with the branch that it is to land on, if the caller may land it there.
fn with_target(cx: &Context, mut tree: TreeRecord, request: &LandRequest) -> Result<TreeRecord> {
    require_authority(cx, &tree.id)?;
    require_right_to_land(cx, &tree)?;
    cx.trees.require_pushable(&tree)?;
    if let Some(onto) = &request.onto {
        tree.target = Some(cx.trees.target_named(&tree, onto)?);
    }
    if calling_job(cx)?.is_some() && cx.trees.source_off_target(&tree)?.is_some() {
        require_user(cx, "land on any branch but the one that it is on")?;
    }
    tree.target = Some(cx.trees.target_tip(&tree)?.branch);
    Ok(tree)
}

/// Refuses a tree that would land on the branch of another, whose work is taken at the same time.
fn require_independent(groups: &[Vec<TreeRecord>]) -> Result<()> {
    for child in groups.iter().flat_map(|group| group.first()) {
        let is_parent =
            |tree: &&TreeRecord| (&tree.repo, &tree.branch) == (&child.repo, &child.target);
        if let Some(parent) = groups.iter().flatten().find(is_parent) {
            let message = format!("{} is meant for the branch of {}", child.name, parent.name);
            return Err(Error::usage(Code::Usage, message).hint(hint![
                "run ",
                Verb::Land.on(child.handle()),
                " first, or give them one target with ",
                Flag::Onto
            ]));
        }
    }
    Ok(())
}

/// Plans the queue of `trees`, which have one repository and one target.
fn plan_queue(cx: &Context, trees: &[TreeRecord], request: &LandRequest) -> Result<Queue> {
    let repository = trees[0].repository();
    let target = trees[0].target.clone().unwrap_or_default();
    let at_root = |plan| LandCheck { plan, subdir: Default::default() };
    let given = request.check.as_ref().map(|check| plan_check(cx, &repository, check, None));
    let given = given.transpose()?.map(at_root);
    let mut members = Vec::new();
    let mut is_unfenced = true;
    for tree in landing_order(cx, trees.to_vec())? {
        let job = cx.job(&tree.id)?;
        is_unfenced &= job.as_ref().is_some_and(|job| !job.spec.is_fenced);
        let message = message_for(cx, &tree, job.as_ref().map(|job| job.convoy.as_str()), request);
        let (own, subdir) = job.map(|job| (job.spec.check, job.spec.subdir)).unwrap_or_default();
        let last = check_record(cx.store(), &tree.id)?.map(|record| record.run.plan);
        let in_subdir = |plan| LandCheck { plan, subdir: subdir.clone() };
        let check = match given.clone().or(own.map(in_subdir)) {
            None => default_check(cx, &repository)?.map(at_root).or(last.map(in_subdir)),
            check => check,
        };
        let check = check.map(|it| LandCheck { plan: it.plan.within(request.check_timeout), ..it });
        let builds_on = if request.anyway { None } else { cx.trees.builds_on(&tree)? };
        members.push(Member { tree: tree.id, message, check, builds_on });
    }
    put_below_first(&mut members);
    if members.iter().any(|member| member.check.is_some()) {
        calling_job(cx)?.iter().try_for_each(require_right_to_check)?;
        if trees.iter().any(|tree| !tree.no_setup) {
            plan_setup(cx, &repository, &mut Vec::new())?;
        }
    } else if !request.anyway {
        let message = format!("there is no check for what would land on {target}");
        return Err(Error::refused(Code::NoCheck, message).hint(hint![
            "name one with ",
            Flag::Check.value("COMMAND"),
            ", or land without one with ",
            Flag::Anyway
        ]));
    }
    Ok(Queue { target, members, is_unfenced })
}

/// Moves each member behind the one that it builds on.
fn put_below_first(members: &mut Vec<Member>) {
    let mut waiting = std::mem::take(members);
    while !waiting.is_empty() {
        let is_free =
            |one: &Member| waiting.iter().all(|it| Some(&it.tree) != one.builds_on.as_ref());
        members.push(waiting.remove(waiting.iter().position(is_free).unwrap_or(0)));
    }
}

/// Returns the message that was given for the name that selects `tree`.
fn message_for(
    cx: &Context,
    tree: &TreeRecord,
    convoy: Option<&str>,
    request: &LandRequest,
) -> Option<String> {
    if request.messages.len() <= 1 {
        return request.messages.first().cloned();
    }
    let names_it = |name: &String| {
        name == tree.name.as_str() || resolve(cx, Some(name)).is_ok_and(|it| it.id == tree.id)
    };
    let names = || request.names.iter();
    let position = names().position(names_it).or(names().position(|name| Some(&**name) == convoy));
    request.messages.get(position?).cloned()
}

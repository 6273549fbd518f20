//! The runner: one detached process that runs one job.
//!
//! It holds the tree's lease from before the tree exists until every process of the job is proven
//! gone and the result is recorded. SIGTERM asks it to stop the job.

mod check;
mod commit_message;
mod fence;
mod kind;
mod logs;
mod prepare;
mod recap;
mod requests;
mod save;
mod turn;
mod usage_limit;

use std::time::Duration;

use withy_agents::Access;
use withy_git::Git;
use withy_os::{Cancel, LogFailure, Mark, Scope, Survivors};
use withy_store::{EventKind, Id, JobStatus, TreeState};
use withy_trees::{
    Code, Error, IoContext, Lease, Result, Trees, TurnContent, Watch, concurrently, crash,
};

use crate::context::Context;
use crate::model::{Message, Report, Spec};
use crate::schedule::keeper::{ask_running_keeper_for_chores, return_to_keeper};
use crate::state::survivors::describe_survivors;
use crate::state::transitions::{Transition, record_end};
use crate::state::wait::await_checks_in_dir;
use check::check_turn;
use kind::TurnRules;
use logs::Logs;
use turn::ProgramState;
use usage_limit::{Pause, wait_in_queue};

/// For saving a job's work after its turn. A stop does not interrupt that, so a hang needs a bound.
const WRAP_UP_TIMEOUT: Duration = Duration::from_secs(120);

/// The state of a running turn.
struct Runner<'a> {
    cx: &'a Context,
    id: &'a Id,
    spec: Spec,
    cancel: Cancel,
    scope: Scope,
    logs: Logs,
    report: Report,
    watch: Option<Watch>,
    program_state: ProgramState,
}

/// The outcome of one turn.
struct TurnOutcome {
    status: JobStatus,
    report: Report,
    survivors: Option<Survivors>,
    /// Whether its program was started.
    has_started: bool,
    /// What to tell the agent, if its check has failed and it may try again.
    fix: Option<Message>,
    pause: Option<Pause>,
}

/// What follows a turn.
enum NextStep {
    Turn,
    Queue,
    End,
}

/// Runs the job `id`. Returns at once if another runner has claimed it.
#[tracing::instrument(level = "debug", skip_all, fields(job = %id))]
pub(super) fn run(mut cx: Context, id: &Id) -> Result<()> {
    cx.caller.cancel.on_signals().cannot("handle signals")?;
    let scope = Scope::enter().cannot("become the reaper of the job's processes")?;
    let mut mark = Mark::apply().cannot("mark the job's processes")?;
    if !Transition::Claim(mark.clone()).apply(cx.store(), id)?.is_applied() {
        tracing::debug!("the job was stopped, or has another runner");
        return Ok(());
    }
    crash::point("runner.claimed");
    if let Some(policy) = cx.require_job(id)?.spec.policy {
        cx.config.restrict(&policy);
    }
    let git = cx.trees.git().clone();
    let mut lease = None;
    let mut pending_fix = None;
    // A job that has waited for a usage limit already has a report.
    let mut earlier = cx.require_job(id)?.report.unwrap_or_default();
    // This wait does not count toward the timeout. The first turn notices a stop.
    await_checks_in_dir(&cx, id, &cx.caller.cancel).or_debug("cannot wait for a check");
    let status = loop {
        let mut outcome = run_turn(&mut cx, id, &git, scope, &mut lease, pending_fix)?;
        let report = &mut outcome.report;
        report.merge_earlier(earlier);
        if let Some(survivors) = &outcome.survivors {
            tracing::warn!("{}", describe_survivors(&survivors.0));
            mark.include(survivors);
            cx.store().set_mark(id, &mark)?;
            report
                .notes
                .push(format!("the tree is quarantined: {}", describe_survivors(&survivors.0)));
        }
        crash::point("runner.wrapped-up");
        match conclude_turn(&cx, id, &outcome)? {
            NextStep::Turn => (earlier, pending_fix) = (outcome.report, outcome.fix),
            NextStep::Queue => return return_to_keeper(&cx, id),
            NextStep::End => break outcome.status,
        }
    };
    let state = cx.trees.record(id)?.shown_state();
    let closes =
        status == JobStatus::Cancelled && state == TreeState::Ready && cx.config.close.enabled;
    if closes {
        cx.store().add_event(id, EventKind::CloseRequested, "its job was cancelled")?;
    }
    // A tree whose setup failed is in the trash.
    if closes || state.is_gone() {
        drop(lease);
        ask_running_keeper_for_chores(cx.home());
    }
    Ok(())
}

/// Runs one turn, creating the tree before the first, then saves and checks its work. A waiting
/// message takes priority over `fix`, since the check runs again after it anyway.
#[tracing::instrument(level = "debug", skip_all)]
fn run_turn(
    cx: &mut Context,
    id: &Id,
    git: &Git,
    scope: Scope,
    lease: &mut Option<Lease>,
    fix: Option<Message>,
) -> Result<TurnOutcome> {
    let mut spec = cx.require_job(id)?.spec;
    let message = take_message(cx, id, &mut spec, fix)?;
    let asked = message.clone().unwrap_or_default();
    spec.rules.deny = cx.config.approvals.deny.clone();
    if spec.access == Access::Read {
        spec.rules.allow.extend(cx.config.approvals.allow_read.clone());
    }
    let limit = spec.timeout.unwrap_or(Duration::MAX);
    cx.trees.set_git(git.within(limit));
    let mut runner = Runner {
        cx,
        id,
        spec,
        cancel: cx.caller.cancel.within(limit),
        scope,
        logs: Logs::open(&cx.home().data(id))?,
        report: Report::default(),
        watch: None,
        program_state: ProgramState::default(),
    };
    let status = runner.run(lease, message);
    let Runner { mut spec, mut logs, mut report, watch, program_state, .. } = runner;
    let ProgramState { has_started, survivors, limit } = program_state;
    let pause = match (status, limit) {
        (JobStatus::Failed, Some(limit)) => Pause::new(&spec.order, limit, asked.clone()),
        _ => None,
    };
    crash::point("runner.turn-ended");
    if let (Some(lease), None) = (&*lease, &survivors) {
        fence::leave_private_git(&cx.trees, lease, &mut report);
    }
    // Not every conflict has markers, so only an agent that has finished can have resolved them.
    spec.checkpoint &=
        status == JobStatus::Succeeded || !matches!(cx.trees.open_conflicts(id), Ok(Some(_)));
    let mut outcome = TurnOutcome { status, report, survivors, has_started, fix: None, pause };
    let check = |cx: &mut Context, outcome: &mut TurnOutcome, logs: &mut Logs| {
        if let (Some(lease), Some(_), JobStatus::Succeeded, None) =
            (&*lease, &spec.check, status, &outcome.survivors)
            && cx.store().next_message::<Message>(id)?.is_none()
        {
            cx.trees.set_git(git.clone());
            outcome.fix = check_turn(cx, lease, &spec, asked.fixes(), logs, &mut outcome.report);
            cx.trees.set_git(git.uncancellable().within(WRAP_UP_TIMEOUT));
            outcome.survivors = scope.end(None, |_| ()).err();
            if outcome.survivors.is_none() {
                // A check whose supervisor has died could not do this.
                cx.trees.leave_private_git(lease).or_warn("cannot bring a check's git data back");
            }
        }
        Ok::<_, Error>(())
    };

    let rules = TurnRules::of(&spec);
    if rules.checks_before_saving {
        check(cx, &mut outcome, &mut logs)?;
    }
    cx.trees.set_git(git.uncancellable().within(WRAP_UP_TIMEOUT));
    let TurnOutcome { report, survivors, .. } = &mut outcome;
    let quiet = if survivors.is_none() { lease.as_ref() } else { None };
    let wrap_up = || quiet.map(|lease| wrap_up(&cx.trees, lease, &spec, &mut logs, report));
    let (wrapped_up, watched) = concurrently(wrap_up, || watch.map_or(Ok(Vec::new()), Watch::end));
    report.notes.extend(
        watched.unwrap_or_else(|error| {
            vec![format!("the source could not be looked at again: {error}")]
        }),
    );
    if wrapped_up.is_some() {
        // Git's filters and helpers may have left processes too.
        *survivors = scope.end(None, |_| ()).err();
    }
    if !rules.checks_before_saving {
        check(cx, &mut outcome, &mut logs)?;
    }
    if status == JobStatus::Succeeded && outcome.report.error.is_some() {
        // Its work could not be saved.
        (outcome.status, outcome.fix) = (JobStatus::Failed, None);
    }
    outcome.report.notes.extend(logs.incomplete_note());
    if outcome.pause.is_some() {
        logs.say("a usage limit is reached");
    } else {
        logs.say(check::final_line(cx, id, &spec, outcome.status));
    }
    Ok(outcome)
}

/// The message for a job that has had its first turn. The settings that it changes are applied
/// to `spec`. It stays in the store until the agent has started.
fn take_message(
    cx: &Context,
    id: &Id,
    spec: &mut Spec,
    fix: Option<Message>,
) -> Result<Option<Message>> {
    let store = cx.store();
    if cx.trees.record(id)?.state == TreeState::Pending {
        return Ok(None);
    }
    let lost = || Error::failed(Code::NoMessage, "the job was continued without a message");
    let mut message: Message = store.next_message(id)?.or(fix).ok_or_else(lost)?;
    spec.access = message.access.unwrap_or(spec.access);
    spec.reviewer = message.reviewer.unwrap_or(spec.reviewer);
    message.drives.retain(|drive| !spec.drives.contains(drive));
    spec.drives.extend(message.drives.clone());
    store.set_spec(id, spec)?;
    Ok(Some(message))
}

/// Ends the job, unless its tree can take another turn and there is a reason for one: a usage
/// limit to wait for, a message, or a fix.
#[tracing::instrument(level = "debug", skip_all)]
fn conclude_turn(cx: &Context, id: &Id, outcome: &TurnOutcome) -> Result<NextStep> {
    let TurnOutcome { status, report, survivors, has_started, fix, pause } = outcome;
    let store = cx.store();
    // The job may have ended because it filled the disk.
    cx.home().release_ballast_if_full();
    store.transaction(|| {
        let may_continue = survivors.is_none()
            && *has_started
            && *status != JobStatus::Cancelled
            && !cx.require_job(id)?.stopping
            && cx.trees.record(id)?.state == TreeState::Ready;
        if let Some(pause) = pause {
            if wait_in_queue(cx.store(), id, pause, report, may_continue)? {
                return Ok(NextStep::Queue);
            }
        } else if may_continue && (fix.is_some() || store.next_message::<Message>(id)?.is_some()) {
            return Ok(NextStep::Turn);
        }
        record_end(cx, id, *status, report, survivors.is_none()).map(|()| NextStep::End)
    })
}

/// Saves and measures a job's work, if its tree was created.
#[tracing::instrument(level = "debug", skip_all)]
fn wrap_up(trees: &Trees, lease: &Lease, spec: &Spec, logs: &mut Logs, report: &mut Report) {
    let Some(tree) = trees.record(lease.id()).or_warn("cannot save the job's work") else {
        return;
    };
    if tree.state == TreeState::Ready {
        (TurnRules::of(spec).save)(trees, lease, &tree, spec, logs, report);
        if let Some(number) = trees.store().last_turn(&tree.id).or_warn("cannot count the turns") {
            let saved = report.snapshot.as_ref().map(TurnContent::Snapshot);
            trees.record_turn_end(&tree, number, saved.unwrap_or(TurnContent::WorkingFiles));
        }
    }
}

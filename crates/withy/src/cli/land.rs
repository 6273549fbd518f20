use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Duration;

use withy_jobs::{
    CheckCommand, Code, Error, LandOutcome, LandProgress, LandRequest, LandResult, Result,
};

use super::Context;
use super::editor::edit_message;
use super::exit::combined_exit_code;
use crate::term::{self, PLAIN, Text};

/// Land trees on their target branches, each as a commit that has passed the check
///
/// The trees are stacked in the order that `withy compare` suggests, and checked in parallel in trees
/// of their own. One that conflicts or fails is left out, and the exit code is then 1. A checkout that
/// is on the target follows it, and keeps your uncommitted work. Nothing is pushed.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Trees or convoys; of several attempts in a repository the best lands, unless one is named
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// For a convoy, use only this agent's attempts
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Land on this branch, and make it their target
    #[arg(long, value_name = "BRANCH")]
    onto: Option<String>,
    /// The shell command that each commit must pass [default: the jobs' own, or the repository's]
    #[arg(long, value_name = "CMD")]
    check: Option<String>,
    /// Like `--check`, with the command of this `[checks.NAME]` in the config
    #[arg(long, value_name = "NAME", conflicts_with = "check")]
    check_preset: Option<String>,
    /// Fail a check that takes this long [default: the check's own, or 30m]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    check_timeout: Option<Duration>,
    /// Send a conflict or a failure back to the job's agent, up to this many times
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    fix: u32,
    /// Keep the agents' own commits, instead of making one for each job
    #[arg(long)]
    keep_commits: bool,
    /// The commit message: one for all, or repeated for each NAME [default: the agent's]
    #[arg(short, long, value_name = "TEXT")]
    message: Vec<String>,
    /// Edit each commit message first
    #[arg(short, long)]
    edit: bool,
    /// Land without a check if there is none, and take jobs that have not succeeded
    #[arg(long)]
    anyway: bool,
    /// Run at most this many checks at once [default: `[jobs] limit`]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Show the order, the messages and the conflicts, and change nothing
    #[arg(long, conflicts_with_all = ["background", "edit"])]
    dry_run: bool,
    /// Return at once; `withy wait NAME` has the result
    #[arg(short = 'd', long)]
    background: bool,
    /// Take back the last land, or the last of NAME, unless something is built on it
    #[arg(long, conflicts_with_all = [
        "agent", "onto", "check", "check_preset", "check_timeout", "fix", "keep_commits",
        "message", "edit", "anyway", "limit", "dry_run", "background",
    ])]
    undo: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let service = &context.service;
    if args.undo {
        let tree = match &args.names[..] {
            [] => None,
            [name] => Some(service.resolve(Some(name))?),
            _ => {
                return Err(Error::usage(Code::Usage, "`--undo` takes one name")
                    .hint("name any tree of that land"));
            }
        };
        context.catch_interrupts()?;
        return conclude(context, &show_all(context, service.undo_land(tree.as_ref())?)?);
    }
    let request = LandRequest {
        names: args.names,
        agent: args.agent,
        onto: args.onto,
        check: args.check.map(CheckCommand::Line).or(args.check_preset.map(CheckCommand::Preset)),
        check_timeout: args.check_timeout,
        fixes: args.fix,
        keep_commits: args.keep_commits,
        messages: args.message,
        anyway: args.anyway,
        limit: args.limit,
    };
    let mut plan = context.with_trust_prompt(None, || service.plan_land(&request))?;
    if args.edit {
        for (id, message) in plan.messages() {
            let tree = service.resolve(Some(id.as_str()))?;
            let draft = message.take().map_or_else(|| service.commit_message(&tree), Ok)?;
            *message = Some(edit_message(context, tree.name.as_str(), &draft)?);
        }
    }
    context.catch_interrupts()?;
    let results = if args.dry_run {
        show_all(context, service.preview_land(&plan)?)?
    } else if args.background {
        show_all(context, service.start_land(&plan)?)?
    } else {
        service.land(&plan, |progress| match progress {
            LandProgress::Step(step) => term::say(step),
            // A closed pipe must not stop the land.
            LandProgress::Ended(result) => _ = show(context, result),
            LandProgress::Quiet => {}
        })?
    };
    conclude(context, &results)
}

fn show_all(context: &Context, results: Vec<LandResult>) -> Result<Vec<LandResult>> {
    results.iter().try_for_each(|result| show(context, result))?;
    Ok(results)
}

fn show(context: &Context, result: &LandResult) -> Result<()> {
    let cwd = context.service.caller().cwd.as_deref();
    let is_here = cwd.is_some_and(|cwd| cwd.starts_with(&result.repo));
    let mut text = Text::default();
    if !is_here {
        text.put(PLAIN, format_args!("{}: ", result.repo));
    }
    term::land::result(&mut text, result);
    context.print_unless_json(&text)
}

fn conclude(context: &Context, results: &[LandResult]) -> Result<ExitCode> {
    let with = |outcome| results.iter().filter(move |result| result.outcome == outcome);
    let handles = |outcome| {
        let ids = with(outcome).filter_map(|result| result.id.as_ref());
        Vec::from_iter(ids.map(|id| context.service.handle(id)))
    };
    let errors = Vec::from_iter(results.iter().filter_map(|it| it.error.as_ref().map(Error::from)));
    if context.json {
        term::print_json(&results)?;
    } else if let queued @ [_, ..] = &handles(LandOutcome::Queued)[..] {
        term::say(format_args!("`withy wait {}` waits for the results", queued.join(" ")));
    } else if let landed @ 1.. = with(LandOutcome::Landed).count() {
        let left_out = match &handles(LandOutcome::LeftOut)[..] {
            [] => String::new(),
            names => format!(", without {}", names.join(", ")),
        };
        let total = landed + errors.len();
        term::say(format_args!(
            "landed {landed} of {total}{left_out}; `withy land --undo` takes that back"
        ));
    }
    Ok(combined_exit_code(results.len() - errors.len(), &errors))
}

use std::collections::HashMap;
use std::process::ExitCode;

use serde_json::json;
use withy_jobs::{Choice, Pick, Result, SyncOutcome, SyncReport, SyncRequest};
use withy_store::TreeRecord;

use super::Context;
use crate::term::{self, PLAIN, Text, count};

/// Merge the branch that trees are meant for into them, and make it their base
///
/// A snapshot is taken first, and uncommitted work is kept. Conflicts go to the job's agent. A tree
/// with conflicts and no agent is left unchanged, unless you use `--by-hand`.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Trees, or a convoy's id for all of its attempts
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Merge this instead of their target; a branch becomes their target
    #[arg(long, value_name = "REF")]
    onto: Option<String>,
    /// Leave conflicts in the files, for you to resolve
    #[arg(long)]
    by_hand: bool,
    /// Extra instructions for the agent, if there are conflicts
    #[arg(short, long, value_name = "TEXT", conflicts_with = "by_hand")]
    message: Option<String>,
    /// Do not wait for an agent to resolve conflicts
    #[arg(short = 'd', long)]
    background: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let service = &context.service;
    let mut choice = Choice::default();
    choice.pick = Pick::AllBut(Vec::new());
    let new = SyncRequest { onto: args.onto.clone(), by_hand: args.by_hand, advice: args.message };
    let selection = service.choose(&args.names, &choice)?;
    context.catch_interrupts()?;

    // All agents get their conflicts before any is waited for.
    let begin = |tree: &TreeRecord| {
        let report = service.sync(tree, &new)?;
        if report.outcome == SyncOutcome::HandedOver && !args.background {
            let files = count(report.conflicts.len(), "file");
            let handle = service.handle(&tree.id);
            term::say(format_args!(
                "its agent has the conflicts in {files}; see `withy logs -f {handle}`"
            ));
        }
        Ok(report)
    };
    let trees = selection.chosen.iter().filter_map(|chosen| chosen.tree.as_ref().ok());
    let mut begun: HashMap<_, Result<_>> =
        trees.map(|tree| (tree.id.clone(), begin(tree))).collect();
    // From here on Ctrl-C only ends the waiting.
    service.caller().cancel.reset();

    let is_single = selection.is_single;
    let mut is_unresolved = false;
    let code = context.for_each_chosen(selection, |tree| {
        let mut report = begun.remove(&tree.id).unwrap_or_else(|| begin(tree))?;
        if !args.background {
            service.await_sync(tree, &mut report)?;
        }
        is_unresolved |= matches!(report.outcome, SyncOutcome::Conflicted | SyncOutcome::Aborted);
        tell(context, tree, &report, is_single)?;
        let mut result = json!(service.entry(&tree.id)?);
        result["sync"] = json!(report);
        Ok(result)
    })?;
    Ok(if is_unresolved { ExitCode::FAILURE } else { code })
}

fn tell(context: &Context, tree: &TreeRecord, report: &SyncReport, is_single: bool) -> Result<()> {
    let name = if is_single {
        tree.name.to_string()
    } else {
        format!("{} in {}", tree.name, tree.source.display())
    };
    let onto = &report.onto;
    let base = report.base.short();
    let base = if onto == base { base.into() } else { format!("{onto} ({base})") };
    let files = count(report.diffstat.files_changed, "file");
    let mut text = Text::default();
    text.line(
        PLAIN,
        match report.outcome {
            SyncOutcome::UpToDate => format!("{name} is up to date with {onto}."),
            SyncOutcome::Merged => format!("Synced {name} to {base}, which changed {files}."),
            SyncOutcome::Resolved => format!("Synced {name} to {base}; its agent resolved:"),
            SyncOutcome::HandedOver => format!("Syncing {name} to {base}; its agent is resolving:"),
            SyncOutcome::Conflicted => format!("The merge of {base} into {name} is open, for:"),
            SyncOutcome::Aborted => format!("The agent of {name} aborted the merge of {base}, at:"),
        },
    );
    for conflict in &report.conflicts {
        text.line(PLAIN, format_args!("  {conflict}"));
    }
    context.print_unless_json(&text)?;
    report.notes.iter().for_each(term::warn);
    if report.outcome == SyncOutcome::Conflicted || (is_single && report.snapshot.is_some()) {
        let handle = context.service.handle(&tree.id);
        if report.outcome == SyncOutcome::Conflicted {
            let path = tree.path.display();
            term::say(format_args!("resolve them in {path}, then run `withy checkpoint {handle}`"));
        }
        if let Some(snapshot) = &report.snapshot {
            term::say(format_args!("`withy restore {handle} --snapshot {snapshot}` takes it back"));
        }
    }
    Ok(())
}

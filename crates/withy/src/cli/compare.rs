use std::collections::{BTreeMap, HashMap};
use std::process::ExitCode;

use withy_jobs::{CheckState, Compared, Result};
use withy_store::Id;

use super::Context;
use crate::term::summary::{duration, status_style, usage_with_unit};
use crate::term::table::{Cell, table};
use crate::term::{self, ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, Text, WARNING, count};

const HEADINGS: &[&str] = &[
    "#",
    "NAME",
    "ID",
    "AGENT",
    "CHECK",
    "JOB",
    "CHANGE",
    "TIME",
    "TOKENS",
    "SAME AS",
    "CONFLICTS WITH",
];
const MAX_NAMED: usize = 4;

/// Rank attempts, predict their conflicts, and suggest an order for landing them
///
/// Attempts rank by check result, then job status, then smallest change. Conflicts are found by trial
/// merges, with the branch that each is meant for and between the trees. Nothing is changed.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Trees, or a convoy's id [default: all trees of this repository]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    context.catch_interrupts()?;
    let ranked = context.service.compare(&args.names)?;
    if context.json {
        term::print_json(&ranked)?;
        return Ok(ExitCode::SUCCESS);
    }
    if ranked.is_empty() {
        term::say("there are no trees to compare here; name some, or a convoy");
    }
    let names: HashMap<_, _> =
        ranked.iter().map(|one| (&one.entry.id, one.entry.name.as_str())).collect();
    let mut sources: BTreeMap<_, Vec<_>> = BTreeMap::new();
    ranked.iter().for_each(|one| sources.entry(&one.entry.repo).or_default().push(one));
    let mut text = Text::default();
    for (position, (source, trees)) in sources.into_iter().enumerate() {
        if position > 0 {
            text.line(PLAIN, "");
        }
        text.line(BOLD, source.display());
        table(&mut text, HEADINGS, trees.iter().map(|one| row(one, &names)).collect());
        remarks(&mut text, &trees);
    }
    text.print()?;
    Ok(ExitCode::SUCCESS)
}

fn row(one: &Compared, names: &HashMap<&Id, &str>) -> Vec<Cell> {
    let entry = &one.entry;
    let job = one.entry.job.as_ref();
    let named = |ids: &[Id]| ids.iter().filter_map(|id| names.get(id).copied()).collect::<Vec<_>>();
    let source = one.source_conflicts.iter().map(|_| onto(one));
    let check = entry.check.as_ref().map(|check| match check.state {
        CheckState::Passed => (GOOD, check.state.as_str().into()),
        CheckState::Failed => (BAD, check.state.as_str().into()),
        state => (WARNING, state.as_str().into()),
    });
    let change = match &one.diffstat {
        None => (WARNING, "unknown".into()),
        Some(stat) if stat.files_changed == 0 => (DIM, "none".into()),
        Some(stat) => {
            let files = count(stat.files_changed, "file");
            let landed = if entry.landed { ", landed" } else { "" };
            (PLAIN, format!("{files} +{} -{}{landed}", stat.insertions, stat.deletions))
        }
    };
    let time = job.and_then(|job| job.totals.seconds).map(duration);
    let tokens = job.and_then(|job| job.totals.usage).map(|usage| usage_with_unit(usage, ""));
    vec![
        (DIM, one.rank.to_string()),
        (BOLD, entry.name.to_string()),
        (DIM, entry.id.to_string()),
        (PLAIN, job.map_or("", |job| &job.agent).into()),
        check.unwrap_or_default(),
        job.map(|job| (status_style(job.status), job.status.as_str().into())).unwrap_or_default(),
        change,
        (DIM, time.unwrap_or_default()),
        (DIM, tokens.unwrap_or_default()),
        (PLAIN, format_paths(&named(&one.identical))),
        (WARNING, format_paths(&source.chain(named(&one.conflicts)).collect::<Vec<_>>())),
    ]
}

fn remarks(text: &mut Text, trees: &[&Compared]) {
    for one in trees {
        if let Some(problem) = &one.problem {
            text.labelled(WARNING, "not compared", problem);
        }
        if let Some(paths) = &one.source_conflicts {
            text.labelled(
                WARNING,
                one.entry.name.as_str(),
                format_args!("conflicts with {} in {}", onto(one), format_paths(paths)),
            );
        }
    }
    let mut steps: Vec<_> =
        trees.iter().filter_map(|one| Some((one.landing?, &one.entry.name))).collect();
    steps.sort_by_key(|(step, _)| step.position);
    let steps: Vec<_> = steps
        .iter()
        .map(|(step, name)| {
            format!("{name}{}", if step.needs_sync { " (sync it first)" } else { "" })
        })
        .collect();
    if !steps.is_empty() {
        text.labelled(ACCENT, "landing order", steps.join(", "));
    }
}

fn onto(one: &Compared) -> &str {
    one.onto.as_deref().unwrap_or("the source")
}

fn format_paths(items: &[impl ToString]) -> String {
    let shown: Vec<_> = items.iter().take(MAX_NAMED).map(ToString::to_string).collect();
    match items.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

//! Follows several jobs: a live table on a terminal, otherwise one line per change.

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use jiff::Timestamp;
use withy_jobs::{
    ActivityReader, Check, ConvoyEntry, Error, Result, Service, Tally, Update, WaitReason,
};
use withy_store::{Id, JobStatus, JobSummary, TreeRecord};

use super::prompter::Prompter;
use super::{Context, follow_or_stop};
use crate::term::summary::{elapsed, status_style, wait_reason};
use crate::term::table::{Cell, table};
use crate::term::{self, ACCENT, BOLD, DIM, PLAIN, Text, activity, check, convoy};

const HEADINGS: &[&str] = &["NAME", "REPO", "AGENT", "JOB", "CHECK", "TIME", "DOING"];
const MAX_ROWS: usize = 16;
const MAX_ACTIVITY_WIDTH: usize = 32;

/// The state of the jobs at the last poll.
struct Board<'a> {
    service: &'a Service,
    ids: Vec<Id>,
    trees: HashMap<&'a Id, &'a TreeRecord>,
    stages: Vec<(JobSummary, Option<WaitReason>)>,
    checks: HashMap<Id, Check>,
    /// The activity reader and latest line of each running job.
    activities: HashMap<Id, (ActivityReader, String)>,
}

/// Shows the jobs of `trees` until all have ended, and then their results.
pub(in crate::cli) fn follow_all(
    context: &Context,
    trees: Vec<TreeRecord>,
    opening: Text,
) -> Result<ExitCode> {
    let service = &context.service;
    let mut board = Board::new(service, &trees);
    let ids = board.ids.clone();
    let (lines, to_print) = mpsc::channel::<Text>();
    let is_terminal = io::stderr().is_terminal();
    let printer = thread::spawn(move || to_print.iter().for_each(|text| text.eprint()));
    let mut bar = if is_terminal {
        opening.eprint();
        Some(progress_bar(ids.len()))
    } else {
        let _ = lines.send(opening);
        None
    };
    let mut prompter = term::is_interactive().then(Prompter::default);
    let handle = |update: &Update| {
        let changed = board.refresh(update)?;
        let request =
            prompter.as_mut().map(|it| it.next(service, &ids, update)).transpose()?.flatten();
        if let Some((prompter, request)) = prompter.as_mut().zip(request) {
            bar.take().inspect(ProgressBar::finish_and_clear);
            let tree = board.trees[&request.job];
            prompter.put(service, &request, &format!("{} in {}", tree.name, tree.source.display()));
        } else if is_terminal {
            board.draw(bar.get_or_insert_with(|| progress_bar(ids.len())))?;
        } else if let Some(changed) = changed {
            let _ = lines.send(changed);
        }
        Ok::<_, Error>(board.stages.iter().all(|(job, _)| job.status.has_ended()).then_some(()))
    };
    let deadline = follow_or_stop(context, &ids, handle);
    bar.inspect(ProgressBar::finish_and_clear);
    drop(lines);
    if !super::has_finished(&printer, &deadline?) {
        return Ok(ExitCode::FAILURE);
    }

    let entries = service.entries_of(&trees)?;
    let convoys: Vec<_> =
        entries.iter().filter_map(|entry| Some(&entry.job.as_ref()?.convoy)).collect();
    match convoys.first() {
        Some(&id) if !context.json && convoys.iter().all(|&other| other == id) => {
            let summary = ConvoyEntry::new(id.clone(), entries);
            context.exit_code_of_jobs(&summary.jobs, convoy::summary(&summary).print())
        }
        _ => context.conclude(&entries, &entries, true),
    }
}

impl<'a> Board<'a> {
    fn new(service: &'a Service, trees: &'a [TreeRecord]) -> Self {
        Self {
            service,
            ids: trees.iter().map(|tree| tree.id.clone()).collect(),
            trees: trees.iter().map(|tree| (&tree.id, tree)).collect(),
            stages: Vec::new(),
            checks: HashMap::new(),
            activities: HashMap::new(),
        }
    }

    /// Reads what `update` may have changed, and returns a line for each notable change.
    fn refresh(&mut self, update: &Update) -> Result<Option<Text>> {
        let service = self.service;
        let has_changed = match update {
            Update::Quiet => false,
            // This costs far less than reading the jobs of a large convoy again.
            Update::Sweep => {
                let queue_state = service.queue_state()?;
                self.stages.iter().any(|(job, why)| queue_state.wait_reason(job) != *why)
            }
            Update::Reset | Update::Replaced | Update::Changes(_) => true,
        };
        if !has_changed {
            return Ok(None);
        }
        let stages = service.poll_submitted(&self.ids)?;
        let before: HashMap<_, _> =
            self.stages.iter().map(|(job, why)| (&job.id, (job.status, *why))).collect();
        for (job, _) in stages.iter().filter(|(job, _)| job.status != JobStatus::Queued) {
            if before.get(&job.id).is_none_or(|(status, _)| !status.has_ended()) {
                self.checks.extend(service.recorded_check(&job.id)?.map(|it| (job.id.clone(), it)));
            }
        }
        let mut changed = Text::default();
        let ended = tally(&stages).ended();
        for (job, why) in
            stages.iter().filter(|(job, why)| before.get(&job.id) != Some(&(job.status, *why)))
        {
            let what = match (job.status, why) {
                (_, Some(WaitReason::Turn)) | (JobStatus::Preparing, _) => continue,
                (_, Some(why)) => format!("waits {}", wait_reason(*why)),
                (JobStatus::Waiting, _) => "waits for an answer; see `withy approvals`".into(),
                (status, _) if status.has_ended() => {
                    let check =
                        self.checks.get(&job.id).map(|it| format!(", check {}", it.state.as_str()));
                    let status = status.as_str();
                    let check = check.unwrap_or_default();
                    format!("{status}{check} ({ended} of {} have ended)", stages.len())
                }
                (status, _) => format!("is {}", status.as_str()),
            };
            let tree = self.trees[&job.id];
            let repo = convoy::repo_name(&tree.source);
            changed.labelled(ACCENT, "withy", format_args!("{} in {repo} {what}", tree.name));
        }
        self.stages = stages;
        Ok(Some(changed))
    }

    fn draw(&mut self, bar: &ProgressBar) -> Result<()> {
        // If not all fit, show the running jobs first, then the next in the queue.
        let mut shown: Vec<_> = self.stages.iter().collect();
        if shown.len() > MAX_ROWS {
            shown.retain(|(job, _)| !job.status.has_ended());
            shown.sort_by_key(|(job, _)| job.status == JobStatus::Queued);
            shown.truncate(MAX_ROWS);
        }
        let mut rows = Vec::new();
        let mut activities = HashMap::new();
        for (job, why) in shown {
            let line = match why {
                Some(why) => format!("waits {}", wait_reason(*why)),
                None if job.status.has_ended() => String::new(),
                None => {
                    let (mut reader, mut line) = match self.activities.remove(&job.id) {
                        Some(known) => known,
                        None => (self.service.activity(&job.id)?, String::new()),
                    };
                    while let Some(next) = reader.next_activity()? {
                        line = activity::headline(&next.what, MAX_ACTIVITY_WIDTH).unwrap_or(line);
                    }
                    activities.insert(job.id.clone(), (reader, line.clone()));
                    line
                }
            };
            rows.push(row(self.trees[&job.id], job, self.checks.get(&job.id), line));
        }
        self.activities = activities;
        let mut text = Text::default();
        let tally = tally(&self.stages);
        table(&mut text, HEADINGS, rows);
        let sums = convoy::tally(&tally).append(&check::tally(self.checks.values())).for_stderr();
        let rows = text.for_stderr();
        if bar.message() != rows || bar.prefix() != sums {
            bar.set_position(tally.ended() as u64);
            bar.set_prefix(sums);
            bar.set_message(rows);
            // The bar skips updates that come too fast, and this may be the last one.
            bar.force_draw();
        }
        Ok(())
    }
}

fn row(
    tree: &TreeRecord,
    job: &JobSummary,
    check: Option<&Check>,
    activities: String,
) -> Vec<Cell> {
    let took =
        job.started_at.map(|start| elapsed(start, job.ended_at.unwrap_or_else(Timestamp::now)));
    vec![
        (BOLD, tree.name.to_string()),
        (PLAIN, convoy::repo_name(&tree.source)),
        (PLAIN, job.agent.clone()),
        (status_style(job.status), job.status.as_str().into()),
        check::cell(check),
        (DIM, took.unwrap_or_default()),
        (DIM, activities),
    ]
}

fn tally(stages: &[(JobSummary, Option<WaitReason>)]) -> Tally {
    stages.iter().map(|(job, _)| job.status).collect()
}

fn progress_bar(jobs: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg}{bar:24} {pos}/{len}  {prefix}");
    ProgressBar::with_draw_target(Some(jobs as u64), ProgressDrawTarget::stderr_with_hz(1))
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

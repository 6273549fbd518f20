use std::process::ExitCode;

use serde_json::json;
use withy_jobs::{Forge, Pick, PrRequest, PullOutcome, Result};

use super::Context;
use super::args::{Attempts, one_of};
use super::editor::with_message;
use super::input::text_or_input;
use crate::term::{self, PLAIN, Text};

/// Push the work of trees, or of a convoy, and open or update pull requests
///
/// This uses your `gh` or `glab`. It never force-pushes, and never opens a duplicate. Uncommitted work
/// in the tree is committed first.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    attempts: Attempts,
    /// The commit message [default: the agent's, or a description of the change]
    #[arg(short, long, value_name = "TEXT")]
    message: Option<String>,
    /// Edit each commit message first
    #[arg(short, long)]
    edit: bool,
    /// The title [default: the message's subject]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// The description; `-` reads it from standard input [default: the rest of the message]
    #[arg(long, value_name = "TEXT")]
    body: Option<String>,
    /// Push the agent's own commits, and not one for all the work
    #[arg(long)]
    keep_commits: bool,
    /// Open it as a draft
    #[arg(long)]
    draft: bool,
    /// The branch to merge into, which becomes the tree's target [default: its target]
    #[arg(long, visible_alias = "onto", value_name = "BRANCH")]
    base: Option<String>,
    /// The remote to push to [default: the last one, or origin]
    #[arg(long, value_name = "NAME")]
    remote: Option<String>,
    /// The branch to push to [default: the last one, or withy/NAME if you named the tree]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// The remote to open the pull request on, if you push to a fork
    #[arg(long, value_name = "REMOTE")]
    into: Option<String>,
    /// The program to use [default: chosen by the remote's host]
    #[arg(long, value_parser = one_of::<Forge>(["gh", "glab"]))]
    via: Option<Forge>,
    /// Push a tree's work even if its check has failed
    #[arg(long)]
    anyway: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let selection = args.attempts.choose(context, Pick::Sole)?;
    let body = args.body.map(|body| text_or_input(body, "the description")).transpose()?;
    let Args { message, edit, title, draft, base, remote, branch, into, via, anyway, .. } = args;
    let new = PrRequest {
        title,
        body,
        draft,
        keep_commits: args.keep_commits,
        base,
        remote,
        branch,
        into,
        via,
        anyway,
        ..PrRequest::default()
    };
    context.catch_interrupts()?;
    context.for_each_chosen(selection, |tree| {
        let request = with_message(context, tree, message.clone(), edit, |message| {
            context.service.pull_request(tree, &PrRequest { message, ..new.clone() })
        })?;
        let name = &tree.name;
        let source = tree.source.display();
        let line = match &request {
            Some(request) => {
                request.notes.iter().for_each(term::warn);

                let state = match request.outcome {
                    PullOutcome::Opened => "opened",
                    PullOutcome::Updated => "updated",
                    PullOutcome::UpToDate => "up to date",
                    PullOutcome::Ended => "merged or closed",
                };
                format!("{}  {state}: {name} in {source}", request.url)
            }
            None => format!("{name} in {source} has no changes to propose."),
        };
        context.print_unless_json(Text::default().line(PLAIN, line))?;
        Ok(json!({ "name": name, "pull_request": request }))
    })
}

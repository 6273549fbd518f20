use std::process::ExitCode;

use withy_jobs::{Choice, Pick, RemoveRequest, Result};

use super::{Context, rm};
use crate::term;

/// Remove trees and delete their branches; `withy restore` brings both back
///
/// If a convoy has several attempts in a repository, name the one to discard as well, or use `--all`
/// or `--except`. With `[close] enabled`, a job is closed instead.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub(super) struct Args {
    #[command(flatten)]
    rm: rm::Options,
    /// For a convoy, discard only this agent's attempts
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// For a convoy, discard every attempt
    #[arg(long)]
    all: bool,
    /// For a convoy, discard every attempt except this one; may be repeated
    #[arg(long, value_name = "NAME")]
    except: Vec<String>,
}

pub(super) fn run(context: &Context, Args { rm, agent, all, except }: Args) -> Result<ExitCode> {
    let mut choice = Choice::default();
    choice.agent = agent;
    if all || !except.is_empty() {
        choice.pick = Pick::AllBut(except);
    }
    let selection = context.service.choose(&rm.names, &choice)?;
    let is_single = selection.is_single;
    if selection.chosen.is_empty() {
        term::say("there is nothing left to discard");
    }
    rm.catch_interrupts(context)?;
    context.for_each_chosen(selection, |tree| {
        if !is_single {
            term::say(format_args!("in {}", tree.source.display()));
        }
        rm.remove(context, tree, RemoveRequest { discard: true, ..RemoveRequest::default() })
    })
}

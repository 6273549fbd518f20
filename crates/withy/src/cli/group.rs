use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;
use withy_jobs::{Group, Result};
use withy_store::Name;
use withy_trees::Expected;

use super::Context;
use crate::term::{self, BAD, BOLD, PLAIN, Text};

/// Manage named sets of repositories, for `withy run --group`
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Add repositories to a group, creating it if needed
    #[command(alias = "create")]
    Add {
        /// The group
        name: Name,
        /// A directory in each repository
        #[arg(value_name = "PATH", required_unless_present = "scan")]
        paths: Vec<PathBuf>,
        /// Add every repository below this directory; may be repeated
        #[arg(long, value_name = "DIR")]
        scan: Vec<PathBuf>,
    },
    /// Remove repositories from a group, or delete the group. No repository is touched
    #[command(visible_alias = "remove", alias = "delete")]
    Rm {
        /// The group
        name: String,
        /// A directory in each repository [default: all]
        #[arg(value_name = "PATH")]
        paths: Vec<PathBuf>,
    },
    /// List the groups, or the repositories of one
    #[command(visible_aliases = ["list", "show"])]
    Ls {
        /// The group
        name: Option<String>,
    },
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let service = &context.service;
    let mut text = Text::default();
    match args.action.unwrap_or(Action::Ls { name: None }) {
        Action::Add { name, paths, scan } => {
            let added = service.add_to_group(&name, &paths, &scan)?;
            added.skipped.iter().for_each(|why| term::warn(format_args!("left out: {why}")));
            let new = repositories(added.new);
            let all = added.group.repos.len();
            text.line(PLAIN, format_args!("Added {new} to {name}, which has {all}:"));
            list(&mut text, &added.group, "  ");
            print(context, &text, &added.group)
        }
        Action::Rm { name, paths } => {
            let group = service.remove_from_group(&name, &paths, &Expected::ANYTHING)?;
            match group.repos.len() {
                0 => text.line(PLAIN, format_args!("Deleted the group {name}.")),
                left => text.line(PLAIN, format_args!("{name} has {} left.", repositories(left))),
            };
            print(context, &text, &group)
        }
        Action::Ls { name: Some(name) } => {
            let group = service.describe_group(&name)?;
            list(&mut text, &group, "");
            print(context, &text, &group)
        }
        Action::Ls { name: None } => {
            let groups = service.groups()?;
            if groups.is_empty() && !context.json {
                term::say("there are no groups; make one with `withy group add NAME PATH...`");
            }
            for group in &groups {
                list(text.line(BOLD, &group.name), group, "  ");
            }
            print(context, &text, &groups)
        }
    }
}

fn list(text: &mut Text, group: &Group, margin: &str) {
    for member in &group.repos {
        let path = withy_os::raw::Bytes::from(member.path.as_path());
        text.put(PLAIN, format_args!("{margin}{path}"));
        text.line(BAD, if member.missing { " (missing)" } else { "" });
    }
}

fn print(context: &Context, text: &Text, json: &impl Serialize) -> Result<ExitCode> {
    if context.json { term::print_json(json) } else { text.print() }.map(|()| ExitCode::SUCCESS)
}

fn repositories(number: usize) -> String {
    format!("{number} {}", if number == 1 { "repository" } else { "repositories" })
}

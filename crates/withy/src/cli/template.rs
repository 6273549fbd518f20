use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;
use withy_jobs::{Result, Template};
use withy_store::Name;
use withy_trees::Expected;

use super::Context;
use super::input::{read_task_file, text_or_input};
use crate::term::table::{table, truncate};
use crate::term::{self, BOLD, PLAIN, Text};

/// The width of a task in the list.
const MAX_TASK_WIDTH: usize = 72;

/// Manage saved tasks, for `withy run --template`
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Save a task under a name
    #[command(alias = "create")]
    Add {
        /// The template's name
        name: Name,
        /// The task; `-` reads it from standard input
        #[arg(required_unless_present = "file")]
        text: Option<String>,
        /// Read the task from a file, once
        #[arg(long, alias = "task-file", conflicts_with = "text")]
        file: Option<PathBuf>,
        /// Replace an existing template of that name
        #[arg(long, alias = "force")]
        replace: bool,
    },
    /// Delete a template
    #[command(visible_alias = "remove", alias = "delete")]
    Rm {
        /// The template
        name: String,
    },
    /// List the templates
    #[command(visible_alias = "list")]
    Ls,
    /// Print a template's text
    Show {
        /// The template
        name: String,
    },
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let service = &context.service;
    let mut shown = Text::default();
    let json = match args.action.unwrap_or(Action::Ls) {
        Action::Add { name, text, file, replace } => {
            let text = match file {
                Some(path) => read_task_file(&path)?,
                None => text_or_input(text.unwrap_or_default(), "the task")?,
            };
            service.add_template(&name, &text, replace, &Expected::ANYTHING)?;
            shown.line(PLAIN, format_args!("Saved. Use it with `withy run --template {name}`."));
            json!({ "name": name, "text": text })
        }
        Action::Rm { name } => {
            let text = service.remove_template(&name, &Expected::ANYTHING)?;
            shown.line(PLAIN, format_args!("Deleted the template {name}."));
            json!({ "name": name, "text": text })
        }
        Action::Show { name } => {
            let text = service.template(&name)?;
            shown.line(PLAIN, text.strip_suffix('\n').unwrap_or(&text));
            json!({ "name": name, "text": text })
        }
        Action::Ls => {
            let templates = service.templates()?;
            if !templates.is_empty() {
                table(&mut shown, &["TEMPLATE", "TASK"], templates.iter().map(row).collect());
            } else if !context.json {
                term::say("there are no templates; make one with `withy template add NAME TEXT`");
            }
            json!(templates)
        }
    };
    if context.json { term::print_json(&json) } else { shown.print() }.map(|()| ExitCode::SUCCESS)
}

fn row(Template { name, text, .. }: &Template) -> Vec<term::table::Cell> {
    let text = text.trim();
    let start = truncate(text.lines().next().unwrap_or_default(), MAX_TASK_WIDTH);
    let rest = if start.len() < text.len() { "…" } else { "" };
    vec![(BOLD, name.to_string()), (PLAIN, format!("{start}{rest}"))]
}

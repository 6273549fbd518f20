use std::path::PathBuf;
use std::process::ExitCode;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use withy_jobs::{ClaudeWorktree, Code, Error, Result, read_text};

use super::Context;
use crate::term::summary::describe_start;
use crate::term::{self, BOLD, PLAIN, Text, removal};

const MAX_INPUT_BYTES: u64 = 1 << 20;

/// Let Withy create and remove the trees of `claude --worktree`
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Show the settings that Claude Code needs, and write them if you confirm
    #[command(alias = "claude-install")]
    Install(Consent),
    /// Remove Withy's hooks from Claude Code's settings, if you confirm
    #[command(alias = "claude-uninstall")]
    Uninstall(Consent),
    /// The WorktreeCreate hook: read `name` and `cwd` as JSON, and print a tree's path
    ClaudeCreate,
    /// The WorktreeRemove hook: read `worktree_path` as JSON, and remove that tree restorably
    ClaudeRemove,
}

#[derive(Debug, clap::Args)]
struct Consent {
    /// Write the settings without asking
    #[arg(short, long)]
    yes: bool,
}

#[derive(Debug, Deserialize)]
struct WorktreeCreate {
    name: String,
    cwd: PathBuf,
}

#[derive(Debug, Deserialize)]
struct WorktreeRemove {
    worktree_path: PathBuf,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    match args.action {
        Action::Install(Consent { yes }) => install(context, true, yes),
        Action::Uninstall(Consent { yes }) => install(context, false, yes),
        Action::ClaudeCreate => create(context, input()?),
        Action::ClaudeRemove => remove(context, input()?),
    }
    .map(|()| ExitCode::SUCCESS)
}

fn install(context: &Context, wanted: bool, yes: bool) -> Result<()> {
    let change = context.service.plan_claude_hooks(wanted)?;
    let file = change.file.display();
    let (command, heading, state) = if wanted {
        ("install", "This goes into", "Both hooks are")
    } else {
        ("uninstall", "This comes out of", "Neither hook is")
    };
    let mut text = Text::default();
    if change.is_needed() {
        text.line(BOLD, format_args!("{heading} {file}:"));
        context.print_unless_json(text.line(PLAIN, format_args!("{:#}", change.part)))?;
    }
    let may_ask = !context.json && term::is_interactive();
    let is_agreed =
        || yes || (may_ask && term::confirm("Do that?", &context.service.caller().cancel));
    let is_written = change.is_needed() && is_agreed();
    if is_written {
        change.write()?;
    }
    let is_done = is_written || !change.is_needed();
    if context.json {
        let file = file.to_string();
        let installed = wanted == is_done;
        term::print_json(&json!({
            "file": file, "settings": change.part, "written": is_written, "installed": installed,
        }))
    } else if is_done {
        term::print(format_args!("{state} in {file}."))
    } else {
        term::print(format_args!("Nothing was changed; `withy hook {command} --yes` does it."))
    }
}

fn create(context: &Context, WorktreeCreate { name, cwd }: WorktreeCreate) -> Result<()> {
    context.catch_interrupts()?;
    let tree = match context.service.create_claude_worktree(&cwd, &name, |step| term::say(step))? {
        ClaudeWorktree::Created(created) => {
            term::say(format_args!("made {} {}", created.tree.name, describe_start(&created.tree)));
            term::tell(&created.notes);
            created.tree
        }
        ClaudeWorktree::Reopened(tree) => {
            term::say(format_args!("{} is there already", tree.name));
            tree
        }
    };
    if context.json {
        term::print_json(&context.service.entry(&tree.id)?)
    } else {
        term::print_path(&tree.path)
    }
}

fn remove(context: &Context, WorktreeRemove { worktree_path }: WorktreeRemove) -> Result<()> {
    context.catch_interrupts()?;
    let service = &context.service;
    let mut text = Text::default();
    let Some((tree, _)) = service.remove_claude_worktree(&worktree_path)? else {
        term::say("that tree has been removed already");
        return if context.json { term::print_json(&()) } else { Ok(()) };
    };
    text.line(BOLD, format_args!("Removed {}.", tree.name));
    let entry = service.entry(&tree.id)?;
    if let Some(until) = entry.restorable_until {
        removal::restorable(&mut text, &service.handle(&tree.id), until);
    }
    if context.json { term::print_json(&entry) } else { text.print() }
}

fn input<T: DeserializeOwned>() -> Result<T> {
    let hint = "Claude Code runs this itself, once `withy hook install` has told it to";
    if std::io::IsTerminal::is_terminal(&std::io::stdin()) {
        return Err(Error::usage(Code::BadHookInput, "this reads JSON, not a terminal").hint(hint));
    }
    let text = read_text(std::io::stdin(), MAX_INPUT_BYTES, "the hook's input")?;
    serde_json::from_str(&text).map_err(|error| {
        Error::usage(Code::BadHookInput, format!("the hook's input is wrong: {error}")).hint(hint)
    })
}

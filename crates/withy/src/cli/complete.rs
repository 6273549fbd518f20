//! Answers the scripts in `shell/` when the user presses Tab.
//!
//! The first line says what belongs there. `files`, `folders` and `programs` are left to the shell,
//! which knows best how to spell them. After `words` comes a line for each: the word, a tab, and
//! what it stands for.

use std::ffi::{OsStr, OsString};
use std::sync::{Arc, OnceLock};

use clap::{Arg, Command, CommandFactory, ValueHint};
use clap_complete::engine::{self, ArgValueCompleter};
use withy_jobs::{Result, Topic, suggest};
use withy_store::Among;

use super::Cli;
use crate::caller::caller;
use crate::term;

const MOST_CHARS_ABOUT: usize = 80;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// What there is of the word at the cursor.
    #[arg(long)]
    current: OsString,
    /// The words between `withy` and that one.
    #[arg(last = true)]
    before: Vec<OsString>,
}

/// What an argument takes, where the definition cannot list it.
#[derive(Debug, Clone)]
enum Wanted {
    OfShell(&'static str),
    Live(Topic),
}

/// What the argument at the cursor takes, and what there is of its value.
type Asked = Arc<OnceLock<(Wanted, String)>>;

pub(super) fn run(Args { current, before }: Args) -> Result<()> {
    if let Some(dashes) = before.iter().position(|word| word == "--") {
        let takes_program =
            dashes + 1 == before.len() && !["new", "config"].iter().any(|it| before[0] == *it);
        return term::print(if takes_program { "programs" } else { "files" });
    }
    let asked = Asked::default();
    let mut command = instrument(Cli::command(), &[], &asked);
    let line: Vec<_> =
        ["withy".into()].into_iter().chain(before).chain([current.clone()]).collect();
    let defined = engine::complete(&mut command, line.clone(), line.len() - 1, None);

    let current = current.to_string_lossy();
    let wants_option = current.starts_with('-');
    let defined = defined.unwrap_or_default().into_iter().filter(|found| !found.is_hide_set());
    let mut words: Vec<_> = defined
        .map(|found| {
            let about = found.get_help().map(ToString::to_string).unwrap_or_default();
            (found.get_value().to_string_lossy().into_owned(), about)
        })
        .filter(|(word, _)| word.starts_with('-') == wants_option)
        .collect();
    match asked.get() {
        Some((Wanted::OfShell(kind), _)) => return term::print(kind),
        Some((Wanted::Live(topic), start)) => {
            let option = current.strip_suffix(start).unwrap_or_default();
            // An error has no place in the middle of a line. The command itself will name it.
            let live = caller().and_then(|caller| suggest(&caller, topic, start));
            let live = live.unwrap_or_default().into_iter();
            words.extend(live.map(|found| (format!("{option}{}", found.word), found.about)));
        }
        None => {}
    }
    words.retain(|(word, _)| !word.contains(|c: char| c.is_control() || term::is_control(c)));
    let lines = words.iter().map(|(word, about)| format!("{word}\t{}\n", one_line(about)));
    term::print_bytes(format!("words\n{}", lines.collect::<String>()).as_bytes())
}

/// Has each argument of `command`, which is at `path`, note in `asked` that the cursor is on it.
fn instrument(command: Command, path: &[&str], asked: &Asked) -> Command {
    let note = |arg: Arg| {
        let Some(wanted) = wanted(path, &arg) else { return arg };
        let asked = Arc::clone(asked);
        arg.add(ArgValueCompleter::new(move |start: &OsStr| {
            let start = start.to_string_lossy();
            if !start.starts_with('-') {
                let _ = asked.set((wanted.clone(), start.into()));
            }
            Vec::new()
        }))
    };
    command.mut_args(note).mut_subcommands(|inner| {
        let name = inner.get_name().to_owned();
        instrument(inner, &[path, &[&name]].concat(), asked)
    })
}

fn wanted(path: &[&str], arg: &Arg) -> Option<Wanted> {
    let among = match path {
        ["stop" | "resume"] => Among::UnfinishedJobs,
        ["logs" | "wait" | "send" | "retry"] => Among::Jobs,
        ["show" | "restore" | "snapshots" | "discard" | "forget"] => Among::All,
        ["release"] => Among::Held,
        _ => Among::Live,
    };
    Some(Wanted::Live(match (path, arg.get_id().as_str()) {
        (["new" | "run" | "adopt"] | ["template", "add"], "name") => return None,
        (["group", ..], "name") | (_, "group") => Topic::Groups,
        (["template", ..], "name") | (_, "template") => Topic::Templates,
        (_, "name" | "except") => Topic::Trees(among),
        (_, "names") => Topic::TreesOrConvoys(among),
        (["run"], "from") => Topic::Convoys,
        (["answer" | "approve" | "deny"], "id") => Topic::Approvals,
        (_, "agent" | "exec") => Topic::Agents,
        (_, "host") => Topic::Hosts,
        (_, "preset" | "check_preset") => Topic::Presets,
        (["config", ..], "key") => Topic::Keys,
        (_, "base") => Topic::Revisions,
        (_, "repo" | "sparse" | "scan" | "path" | "paths" | "folder") => {
            return Some(Wanted::OfShell("folders"));
        }
        _ => {
            return (arg.get_value_hint() == ValueHint::AnyPath)
                .then_some(Wanted::OfShell("files"));
        }
    }))
}

fn one_line(text: &str) -> String {
    let text = term::printable(text).split_whitespace().collect::<Vec<_>>().join(" ");
    match text.char_indices().nth(MOST_CHARS_ABOUT) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

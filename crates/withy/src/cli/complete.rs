//! Tab completion, called by the scripts in `shell/`.
//!
//! The first line of output is the kind of value expected. `files`, `folders` and `programs` are left
//! to the shell, which knows how to quote them. After `words` comes one line per candidate: the word,
//! a tab, and its description.

use std::ffi::{OsStr, OsString};
use std::sync::{Arc, OnceLock};

use clap::{Arg, Command, CommandFactory, ValueHint};
use clap_complete::engine::{self, ArgValueCompleter};
use withy_jobs::{Result, Topic, suggest};
use withy_os::LogFailure;
use withy_store::TreeFilter;

use super::Cli;
use crate::caller::caller;
use crate::term;

const MAX_DESCRIPTION_WIDTH: usize = 80;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The part of the word before the cursor.
    #[arg(long)]
    current: OsString,
    /// The words between `withy` and the current one.
    #[arg(last = true)]
    before: Vec<OsString>,
}

/// The source of candidates for an argument whose values clap cannot list.
#[derive(Debug, Clone)]
enum CandidateSource {
    Shell(&'static str),
    Live(Topic),
}

/// The source of candidates for the argument at the cursor, and the prefix typed so far.
type CursorArg = Arc<OnceLock<(CandidateSource, String)>>;

pub(super) fn run(Args { current, before }: Args) -> Result<()> {
    if let Some(dashes) = before.iter().position(|word| word == "--") {
        let takes_program =
            dashes + 1 == before.len() && !["new", "config"].iter().any(|it| before[0] == *it);
        return term::print(if takes_program { "programs" } else { "files" });
    }
    let asked = CursorArg::default();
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
        Some((CandidateSource::Shell(kind), _)) => return term::print(kind),
        Some((CandidateSource::Live(topic), start)) => {
            let option = current.strip_suffix(start).unwrap_or_default();
            // An error must not be printed into the line being edited. The command will report it.
            let live = caller().and_then(|caller| suggest(&caller, topic, start));
            let live = live.or_debug("cannot complete").unwrap_or_default().into_iter();
            words.extend(live.map(|found| (format!("{option}{}", found.word), found.about)));
        }
        None => {}
    }
    words.retain(|(word, _)| !word.contains(|c: char| c.is_control() || term::is_control(c)));
    let lines = words.iter().map(|(word, about)| format!("{word}\t{}\n", one_line(about)));
    term::print_bytes(format!("words\n{}", lines.collect::<String>()).as_bytes())
}

/// Makes each argument of `command`, which is at `path`, record in `asked` that the cursor is on it.
fn instrument(command: Command, path: &[&str], asked: &CursorArg) -> Command {
    let note = |arg: Arg| {
        let Some(wanted) = candidate_source(path, &arg) else { return arg };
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

fn candidate_source(path: &[&str], arg: &Arg) -> Option<CandidateSource> {
    let among = match path {
        ["stop" | "resume"] => TreeFilter::UnfinishedJobs,
        ["logs" | "wait" | "send" | "retry"] => TreeFilter::Jobs,
        ["show" | "restore" | "snapshots" | "discard" | "forget"] => TreeFilter::All,
        ["release"] => TreeFilter::Held,
        _ => TreeFilter::Live,
    };
    Some(CandidateSource::Live(match (path, arg.get_id().as_str()) {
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
        (_, "base" | "onto") => Topic::Revisions,
        (_, "repo" | "sparse" | "scan" | "path" | "paths" | "dir") => {
            return Some(CandidateSource::Shell("folders"));
        }
        _ => {
            return (arg.get_value_hint() == ValueHint::AnyPath)
                .then_some(CandidateSource::Shell("files"));
        }
    }))
}

fn one_line(text: &str) -> String {
    let text = term::sanitize(text).split_whitespace().collect::<Vec<_>>().join(" ");
    term::table::ellipsize(&text, MAX_DESCRIPTION_WIDTH)
}

//! Arguments and endings that several commands have in common.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use serde_json::json;
use withy_agents::{Access, Reviewer};
use withy_jobs::{Code, Entry, Error, ErrorKind, MAX_TASK_BYTES, Placement, Result, read_text};
use withy_store::TreeRecord;
use withy_trees::IoContext as _;

use super::{Context, error_json, exit_code};
use crate::term::{self, PLAIN, Text, summary};

/// The argument that names one tree.
#[derive(Debug, clap::Args)]
pub(super) struct Target {
    /// The tree's name or id [default: the current tree]
    pub(super) name: Option<String>,
}

/// The options that say how a new tree is created.
#[derive(Debug, clap::Args)]
pub(super) struct StartOptions {
    /// Start from this commit, branch or tag [default: HEAD]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Use a detached HEAD instead of the branch withy/NAME
    #[arg(long)]
    no_branch: bool,
    /// Start from your uncommitted changes; `diff` and `apply` leave them out
    #[arg(long)]
    carry: bool,
    /// Check out only this directory, and the files of its parents; may be repeated
    #[arg(long, value_name = "DIR")]
    sparse: Vec<PathBuf>,
    /// Do not run the repository's .withy/setup.sh
    #[arg(long)]
    no_setup: bool,
}

/// The options that can differ for each turn of a job.
#[derive(Debug, clap::Args)]
pub(super) struct TurnOptions {
    /// What the job may do without asking [default: write, or its previous access]
    #[arg(long, value_parser = one_of::<Access>(["read", "write", "full"]))]
    pub(super) access: Option<Access>,
    /// Who reviews Codex's requests first [default: auto_review, or the previous reviewer]
    #[arg(long, value_parser = one_of::<Reviewer>(["auto_review", "user"]))]
    pub(super) reviewer: Option<Reviewer>,
    /// Attach this text file or image; may be repeated
    #[arg(long, value_name = "FILE")]
    pub(super) attach: Vec<PathBuf>,
}

impl Target {
    pub(super) fn resolve(&self, context: &Context) -> Result<TreeRecord> {
        context.service.resolve(self.name.as_deref())
    }
}

impl StartOptions {
    /// Overrides `placement` with the options that were given.
    pub(super) fn apply_to(self, placement: &mut Placement) {
        placement.base = self.base;
        placement.detached |= self.no_branch;
        placement.carry |= self.carry;
        placement.no_setup |= self.no_setup;
        if !self.sparse.is_empty() {
            placement.sparse = self.sparse.iter().map(|dir| dir.as_path().into()).collect();
        }
    }
}

impl Context {
    /// Makes Ctrl-C cancel the current operation, which then cleans up, instead of killing the process.
    pub(super) fn catch_interrupts(&self) -> Result<()> {
        self.service.caller().cancel.on_signals().cannot("handle signals")
    }

    /// Prints one tree's result as text. With `--json` it prints nothing, as one array follows at the
    /// end. A closed pipe does not stop the work on the remaining trees.
    pub(super) fn print_unless_json(&self, text: &Text) -> Result<()> {
        match if self.json { Ok(()) } else { text.print() } {
            Err(error) if error.code == Code::ClosedPipe => Ok(()),
            printed => printed,
        }
    }

    /// Runs `act` for each tree, continues after errors, and lists the trees that failed.
    ///
    /// With `--json`, prints an array with each tree's result or error.
    pub(super) fn for_each<T: Serialize>(
        &self,
        trees: &[TreeRecord],
        mut act: impl FnMut(&TreeRecord) -> Result<T>,
    ) -> Result<ExitCode> {
        let (mut results, mut errors, mut left) = (Vec::new(), Vec::new(), Vec::new());
        for tree in trees {
            results.push(match act(tree) {
                Ok(result) => json!(result),
                Err(error) if trees.len() == 1 => return Err(error),
                Err(error) => {
                    term::report(&error);
                    let result = error_json(&error);
                    left.push(self.service.handle(&tree.id));
                    errors.push(error);
                    result
                }
            });
        }
        if self.json {
            term::print_json(&results)?;
        }
        let done = trees.len() - errors.len();
        if !errors.is_empty() {
            term::say(format_args!("{done} of {} done; not {}", trees.len(), left.join(", ")));
        }
        Ok(combined_exit_code(done, &errors))
    }

    /// Prints the results of jobs. The exit code says whether all of them succeeded.
    pub(super) fn conclude(
        &self,
        entries: &[Entry],
        json: &impl Serialize,
        with_answers: bool,
    ) -> Result<ExitCode> {
        let printed = if self.json {
            term::print_json(json)
        } else {
            let mut text = Text::default();
            for (position, entry) in entries.iter().enumerate() {
                if position > 0 {
                    text.line(PLAIN, "");
                }
                let handle = self.service.handle(&entry.id);
                summary::result(&mut text, entry, &handle, with_answers);
            }
            text.print()
        };
        self.exit_code_of_jobs(entries, printed)
    }

    /// Returns the exit code for jobs whose results have been `printed`.
    pub(super) fn exit_code_of_jobs(
        &self,
        entries: &[Entry],
        printed: Result<()>,
    ) -> Result<ExitCode> {
        match printed {
            Err(error) if error.code != Code::ClosedPipe => Err(error),
            _ if entries.iter().all(Entry::is_success) => Ok(ExitCode::SUCCESS),
            _ => Ok(ExitCode::FAILURE),
        }
    }
}

/// Returns the exit code of a command that succeeded for `done` trees and had `errors` for others. It
/// counts as refused only if every tree was refused.
pub(super) fn combined_exit_code(done: usize, errors: &[Error]) -> ExitCode {
    let Some(first) = errors.first() else { return ExitCode::SUCCESS };
    if done > 0 || errors.iter().any(|error| error.kind != first.kind) {
        return ExitCode::FAILURE;
    }
    if first.kind == ErrorKind::Refused {
        Text::default().line(PLAIN, term::UNCHANGED).narrate();
    }
    exit_code(first)
}

pub(super) fn shell_exit_code(code: i32) -> ExitCode {
    u8::try_from(code).map_or(ExitCode::FAILURE, ExitCode::from)
}

/// Describes where a tree starts, as in "on the branch withy/x, from 0123456789".
pub(super) fn describe_start(tree: &TreeRecord) -> String {
    match &tree.branch {
        _ if tree.is_direct() => {
            format!("directly in {}, at {}", tree.path.display(), tree.base.short())
        }
        Some(branch) => format!("on the branch {branch}, from {}", tree.base.short()),
        None => format!("on a detached HEAD, from {}", tree.base.short()),
    }
}

/// Returns `text`, or the standard input if it is `-`.
pub(super) fn text_or_input(text: String, what: &str) -> Result<String> {
    if text == "-" { read_text(std::io::stdin(), MAX_TASK_BYTES, what) } else { Ok(text) }
}

/// Parses one of `words` into the value that serde spells that way.
pub(super) fn one_of<T>(
    words: impl IntoIterator<Item = &'static str>,
) -> impl TypedValueParser<Value = T>
where
    T: DeserializeOwned + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words)
        .try_map(|word| T::deserialize(IntoDeserializer::<value::Error>::into_deserializer(word)))
}

/// Reads a task from a file, which may be a pipe. Signals are not caught yet, so Ctrl-C ends a
/// blocked read.
pub(super) fn read_task_file(path: &Path) -> Result<String> {
    let file = withy_os::file::open_input(path).at("read", path);
    match file.and_then(|file| read_text(file, MAX_TASK_BYTES, &path.display().to_string())) {
        Ok(text) if text.is_empty() && withy_os::file::is_fifo(path) => {
            let message = format!("{} is a fifo to which nothing was written", path.display());
            Err(Error::usage(Code::NoTask, message).hint("name a file, or start the writer first"))
        }
        Err(error) if error.code == Code::Io => Err(Error::usage(Code::NoTask, error.message)),
        other => other,
    }
}

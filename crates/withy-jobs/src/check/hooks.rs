//! Running the source's commit hooks in a trial tree, as a check is run.

use std::path::Path;

use withy_git::{CommitHook, CommitHooks};
use withy_os::raw::Bytes;
use withy_os::{Dir, Environment};
use withy_store::TreeRecord;
use withy_trees::{Code, Error, IoContext, Result, read_text};

use super::private_git::with_private_git;
use super::supervisor::{self, SupervisorEvent, supervisor_command};
use super::trial::TrialTree;
use crate::agent::environment;
use crate::agent::fence::{self, Denials, Fencing, HeldFence, Purpose, Request};
use crate::context::Context;

const MESSAGE_FILE: &str = "COMMIT_EDITMSG";
const MAX_MESSAGE_BYTES: u64 = 1 << 20;
const TAIL_LINES: usize = 40;

/// What the hooks say about a commit.
#[derive(Debug)]
pub(crate) enum Verdict {
    /// With the message as they have left it.
    Passed(String),
    Rejected(Error),
}

/// Runs `hooks` once, for what is staged in `trial`. That is work of `tree`.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %tree.id))]
pub(crate) fn run_hooks(
    cx: &Context,
    tree: &TreeRecord,
    trial: &TrialTree<'_>,
    hooks: &CommitHooks,
    variables: &[(&str, Bytes)],
    message: &str,
) -> Result<Verdict> {
    let place = trial.record();
    let mut environment = environment::for_job(cx, place, &place.path);
    for (name, value) in variables {
        environment.set(name, value.as_path());
    }
    with_private_git(cx, trial.lease(), &mut Vec::new(), || {
        let git_dir = cx.trees.private_git_dirs(place).into_iter().next();
        let git_dir = git_dir.ok_or_else(|| {
            Error::failed(Code::Commit, "the tree for the hooks has no git directory")
        })?;
        let file = git_dir.join(MESSAGE_FILE);
        withy_os::file::write(&file, format!("{}\n", message.trim_end())).at("write", &file)?;
        let fence = fence_of(cx, trial, &environment)?;
        let runner = Runner { cx, trial, hooks, environment: &environment, fence };
        for &hook in &hooks.present {
            if let Some(rejection) = runner.run(hook, &file)? {
                return Ok(Verdict::Rejected(rejection));
            }
        }
        // A link there could lead to a file that the fence hides.
        let opened = Dir::open(&git_dir).and_then(|dir| dir.open_file(MESSAGE_FILE.as_bytes()));
        read_text(opened.at("read", &file)?, MAX_MESSAGE_BYTES, "the hooks' commit message")
            .map(Verdict::Passed)
    })
}

/// What all hooks of one commit run with.
struct Runner<'a> {
    cx: &'a Context,
    trial: &'a TrialTree<'a>,
    hooks: &'a CommitHooks,
    environment: &'a Environment,
    fence: Option<HeldFence>,
}

impl Runner<'_> {
    /// Runs one hook, and returns its rejection, if any.
    fn run(&self, hook: CommitHook, message_file: &Path) -> Result<Option<Error>> {
        let Self { cx, trial, environment, .. } = *self;
        let place = trial.record();
        let program = environment.locate("git").unwrap_or_else(|| "git".into());
        let git = match &self.fence {
            Some(fence) => fence.command(environment, program),
            None => environment.command(program),
        };
        let mut command = supervisor_command(cx, &place.id, environment, false);
        command.arg(git.get_program()).args(git.get_args());
        command.args(self.hooks.git_arguments(hook, message_file)).current_dir(&place.path);
        let mut denials = Denials::default();
        let cancel = cx.trees.git().cancel();
        let ending = supervisor::run(command, &[trial.lease().lock()], cancel, |event| {
            if let SupervisorEvent::Output(bytes) = event {
                denials.read(&String::from_utf8_lossy(bytes));
            }
        })?;
        if ending.exit? == 0 {
            return Ok(None);
        }
        let output = String::from_utf8_lossy(&ending.tail);
        let lines: Vec<_> = output.trim_end().lines().collect();
        let message = format!("the {} hook rejected the commit", hook.name());
        let mut error = Error::failed(Code::Commit, message);
        for line in &lines[lines.len().saturating_sub(TAIL_LINES)..] {
            error = error.note(format_args!("  {line}"));
        }
        let denied = self.fence.as_ref().map(|fence| denials.explain(cx, fence, &place.path));
        let denied = denied.unwrap_or_default().join("; ");
        Ok(Some(error.hint(match hook {
            _ if !denied.is_empty() => &denied,
            CommitHook::PreCommit => {
                "fix that in the tree; for a tool that is missing there, see .worktreeinclude"
            }
            _ => "give a message that it accepts",
        })))
    }
}

fn fence_of(
    cx: &Context,
    trial: &TrialTree<'_>,
    environment: &Environment,
) -> Result<Option<HeldFence>> {
    let (tree, is_lifted) = (trial.record(), trial.is_unfenced);
    let request =
        Request { purpose: Purpose::Check, tree, environment, may_write: true, is_lifted };
    Ok(match fence::prepare(cx, &request)? {
        Fencing::Fenced(fence) => Some(fence),
        Fencing::Lifted | Fencing::Unavailable(_) => None,
    })
}

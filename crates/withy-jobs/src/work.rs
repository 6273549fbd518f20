//! Working with an existing tree: running a program in it, checkpointing it, and applying it.

use std::ffi::{OsStr, OsString};

use withy_os::Exit;
use withy_store::{Id, TreeRecord};
use withy_trees::{
    Applied, Checkpoint, Expected, Fingerprint, Ignored, IoContext, Landing, LandingMode, Lease,
    Reason,
};

use crate::job::JobKind;
use crate::{Code, Error, Hint, Result, Service, Verb, check, environment, hint};

const SUBJECT_CHARS: usize = 72;

/// How [`Service::apply`] brings work into the source.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum ApplyMode {
    #[default]
    Uncommitted,
    /// One commit, with this message or one derived from the task.
    Commit(Option<String>),
    Merge(Option<String>),
}

/// The options of [`Service::apply`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct NewApply {
    pub mode: ApplyMode,
    /// Apply even if the tree's check has failed.
    pub anyway: bool,
    /// The fingerprint of the tree's diff.
    pub expected: Expected,
}

impl Service {
    /// Runs a program in a tree, on the caller's terminal. The tree cannot be removed meanwhile.
    pub fn exec(&self, tree: &TreeRecord, program: &OsStr, args: &[OsString]) -> Result<Exit> {
        self.require_user(&format!("use {}, which has no fence", Hint::from(Verb::Exec)))?;
        let (_visit, tree) = self.trees.visit(&tree.id)?;
        let inside = self.caller.cwd.as_ref().filter(|cwd| cwd.starts_with(&tree.path));
        let cwd = inside.unwrap_or(&tree.path);
        let mut command =
            environment::in_tree(&self.caller.environment, &tree, cwd).command(program);
        command.args(args).current_dir(cwd);
        let exit = withy_os::run_in_foreground(command).at("run", program.as_ref())?;
        self.trees.store().touch_tree(&tree.id)?;
        Ok(exit)
    }

    pub fn checkpoint(&self, tree: &TreeRecord) -> Result<Checkpoint> {
        let lease = self.lease(tree)?;
        self.trees.snapshot(&lease, Reason::Checkpoint, Ignored::SaveIfFitting)?;
        self.trees.confirm_resolution(&lease)?;
        self.trees.checkpoint(&lease)
    }

    pub fn apply(&self, tree: &TreeRecord, new: &NewApply) -> Result<Applied> {
        self.require_right_to_land(tree)?;
        let mode = match new.mode.clone() {
            ApplyMode::Uncommitted => LandingMode::Uncommitted,
            ApplyMode::Commit(Some(message)) => LandingMode::Commit(message),
            ApplyMode::Commit(None) => LandingMode::Commit(self.message_for(tree)?),
            ApplyMode::Merge(message) => {
                LandingMode::Merge(message.unwrap_or_else(|| match &tree.branch {
                    Some(branch) => format!("Merge branch '{branch}'"),
                    None => format!("Merge {}", tree.name),
                }))
            }
        };
        let lease = self.lease(tree)?;
        let check = self.current_check(tree)?;
        if !new.anyway {
            check::require_no_failure(self, tree, check.as_ref())
                .map_err(|error| error.during(format_args!("{} was not applied", tree.name)))?;
        }
        let mut applied = self.trees.apply(&lease, &mode, &new.expected)?;
        if applied.landing.is_some() {
            applied.notes.extend(check::warning(tree, check.as_ref()));
        }
        Ok(applied)
    }

    pub fn undo_apply(&self, tree: &TreeRecord) -> Result<Landing> {
        self.undo_expected(tree, &Expected::ANYTHING)
    }

    /// Like [`Self::undo_apply`], if its [fingerprint](Self::undo_fingerprint) is `expected`.
    pub fn undo_expected(&self, tree: &TreeRecord, expected: &Expected) -> Result<Landing> {
        self.require_right_to_land(tree)?;
        let lease = self.lease(tree)?;
        expected.verify("what an undo takes back", || self.undo_fingerprint(tree))?;
        self.trees.undo_apply(&lease)
    }

    /// Changes with each apply and undo, and with each turn of a direct job.
    pub fn undo_fingerprint(&self, tree: &TreeRecord) -> Result<Fingerprint> {
        let id = &tree.id;
        if tree.is_direct() {
            return Ok(Fingerprint::new(id.as_str(), &self.job(id)?.map(|job| job.ended_at)));
        }
        Ok(Fingerprint::new(id.as_str(), &self.trees.store().landings::<serde_json::Value>(id)?))
    }

    /// The [handle](TreeRecord::handle) of a tree, as it is now.
    pub fn handle(&self, id: &Id) -> String {
        self.trees.record(id).map_or_else(|_| id.to_string(), |tree| tree.handle().into())
    }

    /// Leases a tree. Refuses while its job or check is running.
    pub(crate) fn lease(&self, tree: &TreeRecord) -> Result<Lease> {
        self.require_authority(&tree.id)?;
        self.trees.git().check_version()?;
        if self.job(&tree.id)?.is_some_and(|job| !job.status.has_ended()) {
            let handle = tree.handle();
            return Err(Error::refused(Code::Running, format!("{} is still running", tree.name))
                .hint(hint![
                    "run ",
                    Verb::Wait.on(handle),
                    " or ",
                    Verb::Stop.on(handle),
                    " first"
                ]));
        }
        self.require_no_check(tree)?;
        let lease = self.trees.lease(&self.lift_quarantine_if_clear(tree.clone())?);
        // A check may have begun while this waited.
        lease.or_else(|error| self.require_no_check(tree).and(Err(error)))
    }

    pub(crate) fn message_for(&self, tree: &TreeRecord) -> Result<String> {
        Ok(match self.job(&tree.id)?.map(|job| job.spec.order) {
            Some(JobKind::Task { text, .. }) => commit_message(&text),
            Some(command) => commit_message(&format!("Run {}", command.text())),
            None => format!("Apply {}", tree.name),
        })
    }
}

/// Builds a commit message from `task`: a subject of the usual length, and the rest as the body.
fn commit_message(task: &str) -> String {
    let task = task.trim();
    let (first, rest) = task.split_once('\n').unwrap_or((task, ""));
    let Some((limit, _)) = first.char_indices().nth(SUBJECT_CHARS) else {
        return format!("{first}\n\n{}", rest.trim_start_matches('\n')).trim_end().to_owned();
    };
    let subject = first[..limit].rsplit_once(' ').map_or(&first[..limit], |(words, _)| words);
    format!("{subject}…\n\n{task}")
}

#[cfg(test)]
mod tests {
    use super::commit_message;

    #[test]
    fn a_task_becomes_a_subject_and_a_body() {
        assert_eq!(commit_message("Fix it\n"), "Fix it");
        assert_eq!(commit_message("Fix it\nIt breaks."), "Fix it\n\nIt breaks.");
        let long = "wörd ".repeat(20);
        assert_eq!(
            commit_message(&long),
            format!("{}…\n\n{}", "wörd ".repeat(14).trim(), long.trim())
        );
    }
}

//! Operations on the home: its settings, groups, templates and maintenance.

use std::path::{Path, PathBuf};

use withy_store::{Name, TreeRecord};
use withy_trees::{Collection, DiskUse, Error, Expected, Removed, Repair, RepositoryFile, Result};

use super::Service;
use crate::agent::profile::{self, Availability};
use crate::agent::upload;
use crate::api::maintenance::{self, DoctorRequest, GcRequest};
use crate::check::trust;
use crate::model::Caller;
use crate::schedule::chores;
use crate::work::claude_settings::{self, HookChange};
use crate::work::claude_worktree::{self, ClaudeWorktree};
use crate::work::doctor::{self, Diagnosis};
use crate::work::group::{self, Added, Group};
use crate::work::template::{self, Template};
use crate::work::{collected, recover};

impl Service {
    /// Starts the periodic chores that are due, in the background.
    pub fn start_due_chores(&self) {
        chores::start_due_chores(&self.cx)
    }

    /// Plans the change that installs both hooks if they are `wanted`, and otherwise removes them.
    pub fn plan_claude_hooks(&self, wanted: bool) -> Result<HookChange> {
        claude_settings::plan_claude_hooks(&self.cx, wanted)
    }

    /// The trees that were removed in the background and are still gone.
    pub fn take_collected(&self) -> Vec<TreeRecord> {
        collected::take_collected(&self.cx)
    }

    /// Lists the entries of `dir` that the user cannot fully use, and repairs them if `changes` is
    /// set.
    pub fn repair_permissions(&self, dir: &Path, changes: bool) -> Result<Repair> {
        doctor::repair_permissions(&self.cx, dir, changes)
    }

    /// Like [`Self::doctor`], but also works where the config or the database keeps a service from
    /// opening.
    pub fn examine_home(caller: Caller, fix: bool) -> Result<Diagnosis> {
        doctor::examine_home(caller, fix)
    }

    /// Finds problems, and repairs them if that is requested.
    pub fn doctor(&self, request: &DoctorRequest) -> Result<Diagnosis> {
        maintenance::doctor(&self.cx, request)
    }

    /// Reports what is due for collection, or removes it.
    pub fn gc(&self, request: &GcRequest) -> Result<Collection> {
        maintenance::gc(&self.cx, request)
    }

    /// Measures what Withy takes of the disk.
    pub fn disk_use(&self) -> Result<DiskUse> {
        self.cx.trees.disk()
    }

    /// The roots of the repositories in the group `name`.
    pub fn group(&self, name: &str) -> Result<Vec<PathBuf>> {
        group::group(self.cx.store(), name)
    }

    pub fn describe_group(&self, name: &str) -> Result<Group> {
        group::describe_group(self.cx.store(), name)
    }

    pub fn groups(&self) -> Result<Vec<Group>> {
        group::groups(self.cx.store())
    }

    /// Adds the repositories that contain `paths` and those below `scanned`: all of them, or none.
    pub fn add_to_group(
        &self,
        name: &Name,
        paths: &[PathBuf],
        scanned: &[PathBuf],
    ) -> Result<Added> {
        group::add_to_group(&self.cx, name, paths, scanned)
    }

    /// Removes the repositories at `paths` from a group, or all if there are no paths.
    pub fn remove_from_group(
        &self,
        name: &str,
        paths: &[PathBuf],
        expected: &Expected,
    ) -> Result<Group> {
        group::remove_from_group(&self.cx, name, paths, expected)
    }

    /// Creates or reopens the manual tree that Claude Code calls `label`, in the repository that
    /// contains `dir`.  Claude Code cannot be asked for another name, so where that one is taken,
    /// by a job or by a branch, the tree is `LABEL-claude`.
    pub fn create_claude_worktree(
        &self,
        dir: &Path,
        label: &str,
        say: impl Fn(&str),
    ) -> Result<ClaudeWorktree> {
        claude_worktree::create_claude_worktree(&self.cx, dir, label, say)
    }

    /// Removes the manual tree at `path` for Claude Code.
    pub fn remove_claude_worktree(&self, path: &Path) -> Result<Option<(TreeRecord, Removed)>> {
        claude_worktree::remove_claude_worktree(&self.cx, path)
    }

    /// Finishes or undoes the operations of killed processes.
    pub fn recover(&self) -> Result<Vec<Error>> {
        recover::recover(&self.cx)
    }

    pub fn agents(&self) -> Result<Vec<Availability>> {
        profile::agents(&self.cx)
    }

    /// The text of the template `name`.
    pub fn template(&self, name: &str) -> Result<String> {
        template::template(self.cx.store(), name)
    }

    pub fn templates(&self) -> Result<Vec<Template>> {
        template::templates(self.cx.store())
    }

    /// Saves `text` as `name`.
    pub fn add_template(
        &self,
        name: &Name,
        text: &str,
        replace: bool,
        expected: &Expected,
    ) -> Result<()> {
        template::add_template(&self.cx, name, text, replace, expected)
    }

    /// Deletes a template whose text is `expected`, and returns the text.
    pub fn remove_template(&self, name: &str, expected: &Expected) -> Result<String> {
        template::remove_template(&self.cx, name, expected)
    }

    /// The files of the caller's repository that need trust.
    pub fn files_to_trust(&self) -> Result<Vec<RepositoryFile>> {
        trust::files_to_trust(&self.cx)
    }

    /// Trusts the content of `file`.
    pub fn trust(&self, file: &RepositoryFile) -> Result<()> {
        trust::trust(&self.cx, file)
    }

    /// Revokes all trust in the caller's repository.
    pub fn revoke_trust(&self) -> Result<bool> {
        trust::revoke_trust(&self.cx)
    }

    /// Stores `bytes` in a file called `name`, and returns its path.
    pub fn upload(&self, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        upload::upload(&self.cx, name, bytes)
    }
}

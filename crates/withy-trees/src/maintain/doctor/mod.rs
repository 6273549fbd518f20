//! Checking the records, git's worktree registrations and the disk against each other.

#[path = "homes.rs"]
mod homes;
#[path = "locate.rs"]
mod locate;
#[path = "locks.rs"]
mod locks;
#[path = "orphans.rs"]
mod orphans;
#[path = "trees.rs"]
mod places;
#[path = "records.rs"]
mod records;
#[path = "register.rs"]
mod register;
#[path = "relink.rs"]
mod relink;
#[path = "salvage.rs"]
mod remains;
#[path = "snapshots.rs"]
mod snapshots;
#[path = "sources.rs"]
mod sources;
#[path = "interrupted.rs"]
mod stranded;

use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use withy_store::{EventKind, Id, TreeRecord};

pub(crate) use remains::remove_remains;

use crate::{Code, Error, Expected, Fingerprint, Flag, Hint, Lease, Result, Trees, Verb, hint};

/// How long a fix waits for another command or a chore to release a tree.
const LEASE_TIMEOUT: Duration = Duration::from_secs(60);

/// One difference.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Finding {
    /// A stable word for scripts, such as `missing` or `moved`.
    pub kind: &'static str,
    pub tree: Option<Id>,
    pub message: String,
    pub hint: Option<Hint>,
    /// What is true can be proven, so `doctor --yes` can fix it.
    pub mendable: bool,
    pub mended: bool,
    /// That of one which is mendable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Fingerprint>,
}

/// The state of one run of the checks.
struct Doctor<'a> {
    trees: &'a Trees,
    /// The caller's working directory, where a moved tree or repository may be.
    here: Option<&'a Path>,
    fixes: bool,
    /// The findings that may be fixed.
    expected: &'a Expected,
    findings: Vec<Finding>,
    /// The paths at which moved trees were found. These are not orphans, even if their records are
    /// not fixed.
    found_trees: Vec<PathBuf>,
}

impl Finding {
    pub fn new(kind: &'static str, message: impl Into<String>) -> Self {
        Self {
            kind,
            tree: None,
            message: message.into(),
            hint: None,
            mendable: false,
            mended: false,
            fingerprint: None,
        }
    }

    pub fn about(record: &TreeRecord, kind: &'static str, what: impl std::fmt::Display) -> Self {
        Self {
            tree: Some(record.id.clone()),
            ..Self::new(kind, format!("{}: {what}", record.name))
        }
    }

    pub fn hint(self, hint: impl Into<Hint>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Adds a line to the message.
    fn note(self, line: impl std::fmt::Display) -> Self {
        Self { message: format!("{}\n{line}", self.message), ..self }
    }

    /// Marks this finding as fixable. Runs `fix` if `fixes` is set and `expected` allows this
    /// finding.
    pub fn mend(
        mut self,
        fixes: bool,
        expected: &Expected,
        fix: impl FnOnce() -> Result<()>,
    ) -> Self {
        let fingerprint = Fingerprint::new(self.kind, &(&self.tree, &self.message));
        if fixes && expected.allows(fingerprint.as_str()) {
            match fix() {
                Ok(()) => self.mended = true,
                Err(error) => {
                    self = self.note(format_args!("The fix failed: {error}"));
                    self.hint = self.hint.or(error.hint);
                }
            }
        }
        Self { mendable: true, fingerprint: Some(fingerprint), ..self }
    }

    /// Creates a finding from the message and hint of `error`.
    pub fn of(kind: &'static str, error: Error) -> Self {
        Self { hint: error.hint, ..Self::new(kind, error.message) }
    }
}

impl Trees {
    /// Finds every inconsistency. If `fixes` is set, fixes those that are `expected` and provably
    /// safe to fix.
    #[tracing::instrument(name = "doctor", level = "debug", skip_all, fields(fixes))]
    pub fn examine(
        &self,
        here: Option<&Path>,
        fixes: bool,
        expected: &Expected,
    ) -> Result<Vec<Finding>> {
        let findings = Vec::new();
        let found_trees = Vec::new();
        let mut doctor = Doctor { trees: self, here, fixes, expected, findings, found_trees };
        let damage = self.store.integrity_errors()?.into_iter();
        doctor.findings.extend(
            damage.map(|line| {
                Finding::new("damaged-database", line).hint(crate::error::rebuild_hint())
            }),
        );
        let lost = doctor.find_lost_records()?;
        let moved = doctor.find_moved_sources()?;
        doctor.find_moved_home()?;
        // Check the trash before the trees, because emptying it may put a tree back.
        doctor.examine_trash()?;
        doctor.examine_trees(&moved)?;
        doctor
            .findings
            .extend(self.store.live_trees()?.iter().filter_map(|it| unsaved_turn(self, it)));
        doctor.find_stranded_applies()?;
        doctor.find_interrupted()?;
        doctor.find_orphans(&lost)?;
        doctor.examine_snapshots()?;
        Ok(doctor.findings)
    }
}

impl Doctor<'_> {
    /// Adds a fixable finding, and runs `fix` if that was requested. Returns whether it was fixed.
    fn add_fixable(&mut self, finding: Finding, fix: impl FnOnce() -> Result<()>) -> bool {
        let tree = finding.tree.clone();
        let message = finding.message.clone();
        let finding = finding.mend(self.fixes, self.expected, || {
            let _lease = tree.as_ref().map(|id| self.wait_for_lease(id)).transpose()?;
            fix()?;
            let event = |id| self.trees.store.add_event(id, EventKind::Repaired, &message);
            Ok(tree.as_ref().map_or(Ok(()), event)?)
        });
        let is_fixed = finding.mended;
        self.findings.push(finding);
        is_fixed
    }

    /// Waits for a tree's lease without running recovery, which may fail until something is fixed.
    fn wait_for_lease(&self, id: &Id) -> Result<Lease> {
        let trees = self.trees;
        let busy =
            || Error::refused(Code::Busy, "it is in use").hint("try again when that has ended");
        let take = || match trees.try_lease_without_recovery(id)? {
            // A runner holds the lease for as long as its job runs.
            None if trees.store.active_jobs()?.contains(id) => Err(busy()),
            None => {
                crate::crash::point("doctor.waiting");
                Ok(None)
            }
            lease => Ok(lease),
        };
        let lease = trees.git.cancel().within(LEASE_TIMEOUT).poll(take);
        lease.map_err(|error| if error.code == Code::TimedOut { busy() } else { error })
    }

    fn find_interrupted(&mut self) -> Result<()> {
        let trees = self.trees;
        let mut reported = Vec::new();
        for id in trees.store.trees_with_intent()? {
            let Err(error) = trees.try_lease(&id) else { continue };
            let force = Verb::Rm.on(trees.record(&id)?.handle()).with(Flag::Force);
            let first = error.hint.clone().map(|hint| hint.then("; or else ")).unwrap_or_default();
            let hint = hint![first, force, " gives that work up, and saves the tree"];
            reported.push(error.message.clone());
            let finding = Finding::of("interrupted", error).hint(hint);
            self.findings.push(Finding { tree: Some(id), ..finding });
        }
        let others = trees.settle()?.into_iter().filter(|error| !reported.contains(&error.message));
        self.findings.extend(others.map(|error| Finding::of("interrupted", error)));
        Ok(())
    }
}

/// Returns a finding if a direct job's last turn has ended without being saved.
fn unsaved_turn(trees: &Trees, record: &TreeRecord) -> Option<Finding> {
    if !record.is_direct() || record.state.is_gone() || trees.is_leased(&record.id) {
        return None;
    }
    let cause = trees.unsaved_turn(record).unwrap_or_else(|error| Some(error.message))?;
    let handle = record.handle();
    Some(Finding::about(record, "unsaved-turn", cause).hint(hint![
        "once that is fixed, ",
        Verb::Apply.on(handle).with(Flag::Undo),
        " undoes its work; ",
        Verb::Rm.on(handle),
        " keeps it"
    ]))
}

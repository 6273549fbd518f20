//! Holding the records, git's registrations and the disk against each other.

mod orphans;
mod places;
mod relink;
mod snapshots;
mod stranded;

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;
use withy_store::{EventKind, Id, TreeRecord};

use crate::{Error, Expected, Fingerprint, Result, Trees};

/// One difference.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Finding {
    /// A stable word for scripts, such as `missing` or `moved`.
    pub kind: &'static str,
    pub tree: Option<Id>,
    pub message: String,
    pub hint: Option<String>,
    /// What is true can be proven, so `doctor --yes` can mend it.
    pub mendable: bool,
    pub mended: bool,
    /// That of one which is mendable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Fingerprint>,
}

/// One examination.
struct Doctor<'a> {
    trees: &'a Trees,
    /// The caller's folder, which may be where something has moved to.
    here: Option<&'a Path>,
    mends: bool,
    /// The findings that may be mended.
    expected: &'a Expected,
    findings: Vec<Finding>,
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

    fn about(record: &TreeRecord, kind: &'static str, what: impl std::fmt::Display) -> Self {
        Self {
            tree: Some(record.id.clone()),
            ..Self::new(kind, format!("{}: {what}", record.name))
        }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// The finding that `error` stands for.
    pub fn of(kind: &'static str, error: Error) -> Self {
        Self { hint: error.hint, ..Self::new(kind, error.message) }
    }
}

impl Trees {
    /// Finds each difference. With `mends`, it mends what is `expected` and can be proven, and keeps the rest.
    pub fn examine(
        &self,
        here: Option<&Path>,
        mends: bool,
        expected: &Expected,
    ) -> Result<Vec<Finding>> {
        let mut doctor = Doctor { trees: self, here, mends, expected, findings: Vec::new() };
        let damage = self.store.damage()?.into_iter();
        doctor.findings.extend(
            damage.map(|line| Finding::new("damaged-database", line).hint(crate::error::REBUILD)),
        );
        let lost = doctor.find_lost_records()?;
        for record in self.store.trees()? {
            doctor.findings.extend(unsaved_turn(self, &record));
            doctor.examine_places(record)?;
        }
        doctor.find_stranded_applies()?;
        doctor
            .findings
            .extend(self.settle()?.into_iter().map(|error| Finding::of("interrupted", error)));
        doctor.examine_trash()?;
        doctor.find_orphans(&lost)?;
        doctor.examine_snapshots()?;
        Ok(doctor.findings)
    }
}

impl Doctor<'_> {
    /// Notes a finding that `mend` can mend, and does so if it is asked to.
    fn mendable(&mut self, mut finding: Finding, mend: impl FnOnce() -> Result<()>) {
        let fingerprint = Fingerprint::new(finding.kind, &(&finding.tree, &finding.message));
        let is_expected = self.expected.allows(fingerprint.as_str());
        (finding.mendable, finding.fingerprint) = (true, Some(fingerprint));
        if self.mends && is_expected {
            let mend = || {
                // Without a recovery, which may be just what cannot succeed until this is mended.
                let busy = || Error::refused("busy", "it is in use");
                let _lease = finding
                    .tree
                    .as_ref()
                    .map(|id| self.trees.try_bare_lease(id)?.ok_or_else(busy))
                    .transpose()?;
                mend()?;
                let event =
                    |id| self.trees.store.add_event(id, EventKind::Mended, &finding.message);
                Ok::<_, Error>(finding.tree.as_ref().map_or(Ok(()), event)?)
            };
            match mend() {
                Ok(()) => finding.mended = true,
                Err(error) => finding.message += &format!("\nMending it failed: {error}"),
            }
        }
        self.findings.push(finding);
    }
}

/// A direct job whose last turn has ended, and has not been saved.
fn unsaved_turn(trees: &Trees, record: &TreeRecord) -> Option<Finding> {
    if !record.is_direct() || record.state.is_gone() || trees.is_leased(&record.id) {
        return None;
    }
    let cause = trees.unsaved_turn(record).unwrap_or_else(|error| Some(error.message))?;
    let handle = record.handle();
    Some(Finding::about(record, "unsaved-turn", cause).hint(format!(
        "once that is mended, `withy apply {handle} --undo` takes its work back; `withy rm {handle}` keeps it"
    )))
}

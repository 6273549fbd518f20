//! What `doctor` reports.

use schemars::JsonSchema;
use serde::Serialize;
use strum::{Display, IntoStaticStr};
use withy_store::{Id, TreeRecord};

use crate::base::{Error, Hint, Result};
use crate::inspect::{Expected, Fingerprint};

/// One problem that `doctor` found.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Finding {
    /// A stable word for scripts, such as `missing` or `moved`.
    #[schemars(with = "String")]
    pub kind: FindingKind,
    pub tree: Option<Id>,
    pub message: String,
    pub hint: Option<Hint>,
    /// Whether the right state is provable, so that `doctor` can repair it.
    #[serde(rename = "mendable")]
    pub repairable: bool,
    #[serde(rename = "mended")]
    pub repaired: bool,
    /// Identifies a repairable finding, so that a later request can name it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Fingerprint>,
}

/// What a [`Finding`] is about. A kind is public as its name in kebab case, so variants are never
/// renamed. `docs/recovery.md` describes each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Display, IntoStaticStr)]
#[cfg_attr(test, derive(strum::VariantArray))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum FindingKind {
    Agent,
    Chore,
    Config,
    Copied,
    CopiedHome,
    DamagedDatabase,
    DamagedSnapshot,
    Git,
    Incomplete,
    Interrupted,
    Keeper,
    LostRecord,
    Missing,
    MissingBase,
    MissingSource,
    Moved,
    MovedSource,
    Notify,
    Orphaned,
    Quarantined,
    Replaced,
    StaleLock,
    StrandedApply,
    StrandedJob,
    Trash,
    Unlinked,
    Unlocked,
    Unpinned,
    Unregistered,
    UnsavedTurn,
}

impl Finding {
    pub fn new(kind: FindingKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            tree: None,
            message: message.into(),
            hint: None,
            repairable: false,
            repaired: false,
            fingerprint: None,
        }
    }

    pub fn about(record: &TreeRecord, kind: FindingKind, what: impl std::fmt::Display) -> Self {
        Self {
            tree: Some(record.id.clone()),
            ..Self::new(kind, format!("{}: {what}", record.name))
        }
    }

    pub fn hint(self, hint: impl Into<Hint>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Adds a line to the message.
    pub(super) fn note(self, line: impl std::fmt::Display) -> Self {
        Self { message: format!("{}\n{line}", self.message), ..self }
    }

    /// Marks this finding as repairable. Runs `repair` if `repairs` is set and `expected` allows
    /// this finding.
    pub fn with_repair(
        mut self,
        repairs: bool,
        expected: &Expected,
        repair: impl FnOnce() -> Result<()>,
    ) -> Self {
        let fingerprint = Fingerprint::new(self.kind.into(), &(&self.tree, &self.message));
        if repairs && expected.allows(fingerprint.as_str()) {
            match repair() {
                Ok(()) => self.repaired = true,
                Err(error) => {
                    self = self.note(format_args!("The repair failed: {error}"));
                    self.hint = self.hint.or(error.hint);
                }
            }
        }
        Self { repairable: true, fingerprint: Some(fingerprint), ..self }
    }

    /// Creates a finding from the message and hint of `error`.
    pub fn of(kind: FindingKind, error: Error) -> Self {
        Self { hint: error.hint, ..Self::new(kind, error.message) }
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::FindingKind;

    #[test]
    fn the_manual_describes_every_kind() {
        let manual = include_str!("../../../../../docs/recovery.md");
        let first_cells = manual.lines().filter_map(|line| line.split('|').nth(1));
        let described: Vec<_> = first_cells.flat_map(|cell| cell.split('`')).collect();
        for kind in FindingKind::VARIANTS {
            assert!(described.contains(&kind.into()), "{kind} is not in a table");
            assert_eq!(serde_json::json!(kind), kind.to_string());
        }
    }
}

//! What `doctor` reports.

use schemars::JsonSchema;
use serde::Serialize;
use withy_store::{Id, TreeRecord};

use crate::base::{Error, Hint, Result};
use crate::inspect::{Expected, Fingerprint};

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
    pub(super) fn note(self, line: impl std::fmt::Display) -> Self {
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

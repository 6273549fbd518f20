//! What only the user can agree to: running a repository's scripts, and the risks of a direct job.

use std::path::{Path, PathBuf};

use withy_trees::{Error, RepositoryFile, Result};

use crate::check::trust::{trust, untrusted_file};
use crate::context::Context;
use crate::work::launch::plan::Plan;

/// Asks the user a yes-or-no question. `None` if nobody can answer; the operation is refused then.
pub type Prompt<'a> = Option<&'a dyn Fn(Confirmation<'_>) -> bool>;

/// A question for a [`Prompt`].
#[derive(Debug, Clone, Copy)]
pub enum Confirmation<'a> {
    /// May this new or changed file of the repository run?
    Trust(&'a RepositoryFile),
    /// May a direct job destroy the files in this refusal, which are too large to be saved?
    Loss(&'a Error),
    /// May a direct job work on the uncommitted changes in this refusal?
    UncommittedChanges(&'a Error),
}

/// What the user has agreed to in advance for direct jobs.
#[derive(Debug, Clone, Default)]
pub struct Consent {
    /// They may work on uncommitted changes.
    pub uncommitted_changes: bool,
    /// They may destroy these paths, which are too large to be saved.
    pub loss: Vec<PathBuf>,
}

impl Consent {
    /// Refuses if `plan` needs more than this and what it has been granted before.
    pub fn require_enough_for(&self, plan: &Plan) -> Result<()> {
        plan.require_accepted_loss(&self.loss)?;
        if self.uncommitted_changes { Ok(()) } else { plan.require_consent() }
    }

    /// Grants this to `plan`.
    pub fn grant(&self, plan: &mut Plan) -> Result<()> {
        if self.uncommitted_changes {
            plan.consent();
        }
        plan.accept_loss(&self.loss)
    }
}

/// Grants `consent` to `plan`, and asks for whatever else the plan needs. Without a prompt, that
/// is left for the launch to refuse.
pub(super) fn obtain(mut plan: Plan, consent: &Consent, prompt: Prompt<'_>) -> Result<Plan> {
    consent.grant(&mut plan)?;
    let Some(confirm) = prompt else { return Ok(plan) };
    let declined = |refusal: Error| Error::refused(refusal.code, "no job was started");
    // Each refusal lists the files of one repository.
    while let Err(refusal) = plan.require_accepted_loss(&[]) {
        if !confirm(Confirmation::Loss(&refusal)) {
            return Err(declined(refusal));
        }
        let mut lists = plan.sources.iter().map(|source| plan.unsaved(source));
        let listed = lists.find(|list| !list.is_empty()).unwrap_or_default();
        plan.accept_loss(&Vec::from_iter(listed.iter().map(|(path, _)| path.as_path())))?;
    }
    if let Err(refusal) = plan.require_consent() {
        if !confirm(Confirmation::UncommittedChanges(&refusal)) {
            return Err(declined(refusal));
        }
        plan.consent();
    }
    Ok(plan)
}

/// Runs `attempt`. If it fails on an untrusted file of the repository at `dir`, asks whether to
/// trust that file, and tries again.
pub(super) fn with_trust<T>(
    cx: &Context,
    dir: Option<&Path>,
    prompt: Prompt<'_>,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<T> {
    let Some(confirm) = prompt else { return attempt() };
    loop {
        let error = match attempt() {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        match untrusted_file(cx, &error, dir)? {
            Some(file) if confirm(Confirmation::Trust(&file)) => trust(cx, &file)?,
            _ => return Err(error),
        }
    }
}

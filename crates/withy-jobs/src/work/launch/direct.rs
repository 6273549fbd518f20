//! What a direct launch also needs: compatible settings, and the user's consent.

use std::path::{Path, PathBuf};

use withy_os::raw::Bytes;
use withy_store::TreeRecord;
use withy_trees::{
    AcceptedLoss, Code, Error, Flag, Naming, NewTree, Result, Source, TreeKind, Trees, hint,
};

use super::plan::{Plan, PlannedRepo, StartPoint};
use crate::context::Context;
use crate::model::{Launch, Location};
use crate::state::authority::{require_authority, require_user};
use crate::work::create::TreePlan;

impl Plan {
    /// Returns the refusal that lists the uncommitted changes that direct jobs would work on, if any.
    pub fn uncommitted_changes(&self) -> Option<Error> {
        let listing = |source: &PlannedRepo| {
            let lines = source.start.as_ref().ok()?.uncommitted_changes();
            let message = format!("{} has uncommitted changes", source.root.display());
            (!lines.is_empty()).then(|| Error::refused(Code::DirtySource, message).listing(lines))
        };
        let refusal = self.sources.iter().filter_map(listing).reduce(Error::note)?;
        Some(refusal.hint(hint![
            "add ",
            Flag::Yes,
            " to let the job work on them; they are saved first"
        ]))
    }

    /// Refuses if a direct job would work on uncommitted changes without consent.
    pub fn require_consent(&self) -> Result<()> {
        match self.uncommitted_changes() {
            Some(refusal) if !self.has_consent => Err(refusal),
            _ => Ok(()),
        }
    }

    /// Lets direct jobs work on the uncommitted changes that this plan has found, and on no others.
    pub(crate) fn consent(&mut self) {
        self.has_consent = true;
    }

    /// Refuses if a direct job could destroy files that no snapshot would hold, and lists them.
    /// Paths that were accepted earlier, and those in `more`, are allowed.
    pub(crate) fn require_accepted_loss(&self, more: &[PathBuf]) -> Result<()> {
        let mut accepted = self.accepted.clone();
        accepted.add(more)?;
        let refusal = |source: &PlannedRepo| {
            source.start.as_ref().ok()?.unsaved.require_accepted(&accepted, &source.root).err()
        };
        self.sources.iter().find_map(refusal).map_or(Ok(()), Err)
    }

    /// Returns the files in `source` that no snapshot would hold and whose loss is not accepted,
    /// with their sizes.
    pub fn unsaved(&self, source: &PlannedRepo) -> Vec<(Bytes, u64)> {
        source.start.iter().flat_map(|start| start.unsaved.named(&self.accepted)).collect()
    }

    /// Lets direct jobs work although `paths` are not saved.
    pub(crate) fn accept_loss(&mut self, paths: &[impl AsRef<Path>]) -> Result<()> {
        self.accepted.add(paths)
    }
}

pub(super) fn validate_direct(cx: &Context, launch: &Launch, agents: usize) -> Result<()> {
    if !launch.direct {
        return Ok(());
    }
    require_user(cx, "start a direct job")?;
    let placement = &launch.placement;
    let conflicts = [
        (placement.base.is_some(), "start from another base"),
        (placement.carry, "carry changes into a tree"),
        (!placement.sparse.is_empty(), "use a sparse checkout"),
        (agents > 1, "have several agents"),
        (launch.attempts > 1, "have several attempts"),
    ];
    let Some((_, conflict)) = conflicts.into_iter().find(|(is_given, _)| *is_given) else {
        return Ok(());
    };
    let message = format!(
        "a direct job cannot {conflict}: it is one job that works in the checkout as it is"
    );
    Err(Error::usage(Code::Usage, message).hint(hint!["leave out either that or ", Flag::Direct]))
}

/// Accepts the loss of `paths` before a message to a direct job, and refuses if other files
/// would not be saved either. Each turn checks this again when it starts.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %tree.id))]
pub(crate) fn check_loss(
    cx: &Context,
    tree: &TreeRecord,
    paths: &[impl AsRef<Path>],
) -> Result<()> {
    if TreeKind::of(tree) != TreeKind::Direct {
        return Ok(());
    }
    require_authority(cx, &tree.id)?;
    if !paths.is_empty() {
        require_user(cx, "accept a loss")?;
    }
    let mut accepted = AcceptedLoss::read(cx.home(), &tree.id)?;
    accepted.add(paths)?;
    if cx.require_job(&tree.id)?.status.has_ended() {
        let unsaved = cx.trees.find_unsaved(&tree.repository(), &tree.base)?;
        unsaved.require_accepted(&accepted, &tree.source)?;
    }
    accepted.write(cx.home(), &tree.id)
}

pub(super) fn plan_direct(trees: &Trees, source: Source, naming: &Naming) -> Result<StartPoint> {
    let uncommitted = Some(trees.uncommitted_changes(&source.repository)?);
    let base = trees.resolve_base(&source, None)?;
    let site = trees.repo_layout(&source.repository)?;
    let unsaved = trees.find_unsaved(&source.repository, &base)?;
    let mut new = NewTree::direct(source, base, naming.clone());
    new.target = trees.choose_target(&new.source, None)?;
    let tree = TreePlan { new, is_base_named: false, setup: None, notes: Vec::new() };
    Ok(StartPoint {
        tree,
        site,
        included: None,
        uncommitted,
        unsaved,
        check: None,
        is_default_check: false,
        location: Location::Local,
    })
}

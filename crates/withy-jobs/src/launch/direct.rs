//! What a direct launch also needs: compatible settings, and the user's consent.

use std::path::Path;

use withy_os::raw::Bytes;
use withy_store::TreeRecord;
use withy_trees::{AcceptedLoss, FrozenIncludes, Naming, NewTree, Source, Unsaved};

use super::{Launch, Plan, PlannedRepo, StartPoint};
use crate::create::TreePlan;
use crate::{Code, Error, Flag, Result, Service, check, hint};

impl Plan {
    /// Refuses if a direct job would work on uncommitted changes without consent, and lists them.
    pub fn require_consent(&self) -> Result<()> {
        let listing = |source: &PlannedRepo| {
            let lines = &source.start.as_ref().ok()?.dirt.as_ref()?.lines;
            let message = format!("{} has uncommitted changes", source.root.display());
            (!lines.is_empty()).then(|| Error::refused(Code::DirtySource, message).listing(lines))
        };
        match self.sources.iter().filter_map(listing).reduce(Error::note) {
            Some(error) if !self.has_consent => Err(error.hint(hint![
                "add ",
                Flag::Yes,
                " to let the job work on them; they are saved first"
            ])),
            _ => Ok(()),
        }
    }

    /// Lets direct jobs work on the uncommitted changes that this plan has found, and on no others.
    pub fn consent(&mut self) {
        self.has_consent = true;
    }

    /// Refuses if a direct job could destroy files that no snapshot would hold, and lists them.
    /// Paths that were accepted earlier, and those in `more`, are allowed.
    pub fn require_accepted_loss(&self, more: &[String]) -> Result<()> {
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
    pub fn accept_loss(&mut self, paths: &[impl AsRef<Path>]) -> Result<()> {
        self.accepted.add(paths)
    }
}

impl Service {
    pub(super) fn validate_direct(&self, launch: &Launch, agents: usize) -> Result<()> {
        if !launch.direct {
            return Ok(());
        }
        self.require_user("start a direct job")?;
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
        Err(Error::usage(Code::Usage, message).hint(hint!["leave that out, or ", Flag::Direct]))
    }

    /// Accepts the loss of `paths` before a message to a direct job, and refuses if other files
    /// would not be saved either. Each turn checks this again when it starts.
    #[tracing::instrument(level = "debug", skip_all, fields(tree = %tree.id))]
    pub fn check_loss(&self, tree: &TreeRecord, paths: &[impl AsRef<Path>]) -> Result<()> {
        if !tree.is_direct() {
            return Ok(());
        }
        self.require_authority(&tree.id)?;
        if !paths.is_empty() {
            self.require_user("accept a loss")?;
        }
        let mut accepted = AcceptedLoss::read(self.trees.home(), &tree.id)?;
        accepted.add(paths)?;
        if self.require_job(&tree.id)?.status.has_ended() {
            let unsaved = Unsaved::find(&self.trees, &tree.repository(), &tree.base)?;
            unsaved.require_accepted(&accepted, &tree.source)?;
        }
        accepted.write(self.trees.home(), &tree.id)
    }

    pub(super) fn plan_direct(
        &self,
        source: Source,
        naming: &Naming,
        check: Option<check::Plan>,
    ) -> Result<StartPoint> {
        let dirt = Some(self.trees.uncommitted_changes(&source.repository)?);
        let (base, site) =
            (self.trees.resolve_base(&source, None)?, self.trees.repo_layout(&source.repository)?);
        let unsaved = Unsaved::find(&self.trees, &source.repository, &base)?;
        let mut new = NewTree::new(source, base, naming.clone());
        (new.is_direct, new.on_branch) = (true, false);
        let tree = TreePlan { new, setup: None, notes: Vec::new() };
        Ok(StartPoint {
            tree,
            site,
            included: FrozenIncludes::default(),
            dirt,
            unsaved,
            check,
            repo_on_host: None,
        })
    }
}

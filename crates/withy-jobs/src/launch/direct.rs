//! What a launch in the sources themselves needs besides: fitting settings, and the user's consent.

use withy_trees::{Naming, NewTree, Source};

use super::{Launch, Plan, Planned, Start};
use crate::create::TreePlan;
use crate::{Error, Result, Service, check};

impl Plan {
    /// Refuses, and lists them, if direct jobs would work on uncommitted changes without consent.
    pub fn require_consent(&self) -> Result<()> {
        let listing = |source: &Planned| {
            let lines = &source.start.as_ref().ok()?.dirt.as_ref()?.lines;
            let message = format!("{} has uncommitted changes", source.root.display());
            (!lines.is_empty()).then(|| Error::refused("dirty-source", message).listing(lines))
        };
        match self.sources.iter().filter_map(listing).reduce(Error::note) {
            Some(error) if !self.has_consent => {
                Err(error.hint("add `--yes` to let the job work on them; they are saved first"))
            }
            _ => Ok(()),
        }
    }

    /// Lets direct jobs work on the uncommitted changes that this plan has found, and on no others.
    pub fn consent(&mut self) {
        self.has_consent = true;
    }
}

impl Service {
    pub(super) fn check_direct(&self, launch: &Launch, agents: usize) -> Result<()> {
        if !launch.direct {
            return Ok(());
        }
        self.require_user("start a direct job")?;
        let placement = &launch.placement;
        let misfits = [
            (placement.base.is_some(), "`--base`"),
            (placement.carry, "`--carry`"),
            (!placement.sparse.is_empty(), "`--sparse`"),
            (agents > 1, "several agents"),
            (launch.attempts > 1, "several attempts"),
        ];
        misfits.into_iter().find(|(is_given, _)| *is_given).map_or(Ok(()), |(_, misfit)| {
            let message = format!(
                "`--direct` cannot go with {misfit}: one job works in the checkout, as that is"
            );
            Err(Error::usage("usage", message).hint("leave one of the two out"))
        })
    }

    pub(super) fn plan_direct(
        &self,
        source: Source,
        naming: &Naming,
        check: Option<check::Plan>,
    ) -> Result<Start> {
        let dirt = Some(self.trees.dirt(&source.repository)?);
        let (base, site) =
            (self.trees.pin_base(&source, None)?, self.trees.site(&source.repository)?);
        let mut new = NewTree::new(source, base, naming.clone());
        (new.is_direct, new.on_branch) = (true, false);
        let tree = TreePlan { new, setup: None, notes: Vec::new() };
        Ok(Start { tree, site, dirt, check, repo_on_host: None })
    }
}

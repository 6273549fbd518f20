//! Planning a new tree, and creating manual ones.

use std::path::Path;

use serde::{Deserialize, Serialize};
use withy_os::raw::Bytes;
use withy_store::{Id, Name};
use withy_trees::{Created, IoContext, Naming, NewTree, Source, Warmed};

use crate::setup::Setup;
use crate::{Code, Error, Result, Service};

/// Where and how a new tree is created.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Placement {
    pub name: Option<Name>,
    /// What to start from, if not the source's HEAD.
    pub base: Option<String>,
    pub detached: bool,
    /// Start from the source's uncommitted changes.
    pub carry: bool,
    /// Check out only these directories, relative to the current one in the repository.
    pub sparse: Vec<Bytes>,
    pub no_setup: bool,
}

/// A tree that is about to be created.
#[derive(Debug)]
pub(crate) struct TreePlan {
    pub(crate) new: NewTree,
    pub(crate) setup: Option<Setup>,
    pub(crate) notes: Vec<String>,
}

impl Placement {
    /// The requested name, or else a free one derived from `title`.
    pub(crate) fn naming(&self, title: &str, seed: &Id) -> Naming {
        self.name.clone().map_or_else(|| Naming::after(title, seed), Naming::Exactly)
    }
}

impl Service {
    /// Creates a manual tree. `say` is told of each slow step.
    pub fn create(&self, placement: &Placement, say: impl Fn(&str)) -> Result<Created> {
        self.require_user("make a manual tree")?;
        let naming = placement.naming("", &new_id()?);
        self.create_in(self.source(None)?, placement, naming, say)
    }

    pub(crate) fn create_in(
        &self,
        source: Source,
        placement: &Placement,
        naming: Naming,
        say: impl Fn(&str),
    ) -> Result<Created> {
        let TreePlan { new, setup, notes } = self.plan_tree(source, placement, naming)?;
        let created =
            self.trees.create(&new, &|lease, tree| self.set_up(setup.as_ref(), lease, tree, &say));
        self.request_chores_if_any();
        let mut created = created?;
        created.notes.remarks.splice(..0, notes);
        created.notes.remarks.extend(self.trees.advice_on_including(&new.source.repository));
        Ok(created)
    }

    /// Builds the spares of the caller's repository, and waits for them.
    pub fn warm(&self) -> Result<Warmed> {
        self.require_user("make spares")?;
        self.trees.warm(&self.source(None)?.repository)
    }

    /// The repository that contains `dir`, or else the caller's.
    pub(crate) fn source(&self, dir: Option<&Path>) -> Result<Source> {
        self.trees.source(dir.or(self.caller.cwd.as_deref()).ok_or_else(|| {
            Error::usage(Code::NotARepository, "the current directory no longer exists")
                .hint("change into a repository")
        })?)
    }

    /// Resolves everything about a new tree that could be refused, before anything is created.
    #[tracing::instrument(level = "debug", skip_all)]
    pub(crate) fn plan_tree(
        &self,
        source: Source,
        placement: &Placement,
        naming: Naming,
    ) -> Result<TreePlan> {
        let base = self.trees.resolve_base(&source, placement.base.as_deref())?;
        let mut notes = Vec::new();
        let setup = if placement.no_setup {
            None
        } else {
            self.plan_setup(&source.repository, &mut notes)?
        };
        let mut new = NewTree::new(source, base, naming);
        (new.on_branch, new.no_setup) = (!placement.detached, placement.no_setup);
        if placement.carry {
            notes.extend(self.trees.carry(&mut new)?);
        }
        let sparse: Vec<_> = placement.sparse.iter().map(|dir| dir.as_path().into()).collect();
        new.cone = self.trees.cone(&new.source, &new.base, &sparse)?;
        Ok(TreePlan { new, setup, notes })
    }
}

pub(crate) fn new_id() -> Result<Id> {
    Id::random().cannot("make an id")
}

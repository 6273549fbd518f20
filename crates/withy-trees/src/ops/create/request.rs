//! The description of a tree to create.

use withy_git::Oid;

use crate::provision::Cone;
use crate::tree::{Naming, Source, TreeKind};

/// The tree to create.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NewTree {
    pub source: Source,
    pub base: Oid,
    /// The branch that its work is meant for.
    pub target: Option<String>,
    pub naming: Naming,
    /// Put it on a branch of its own, rather than on a detached HEAD.
    pub on_branch: bool,
    pub cone: Cone,
    /// Skip the setup script, also when the tree is restored.
    pub no_setup: bool,
    /// Its base is a commit of the source's uncommitted changes.
    pub carried: bool,
    pub(crate) is_trial: bool,
    pub(crate) kind: TreeKind,
}

impl NewTree {
    pub fn new(source: Source, base: Oid, naming: Naming) -> Self {
        Self {
            source,
            base,
            target: None,
            naming,
            on_branch: true,
            cone: Cone::default(),
            no_setup: false,
            carried: false,
            is_trial: false,
            kind: TreeKind::Worktree,
        }
    }

    /// Returns the request for a direct job, which gets a record but no worktree or branch.
    pub fn direct(source: Source, base: Oid, naming: Naming) -> Self {
        Self { kind: TreeKind::Direct, on_branch: false, ..Self::new(source, base, naming) }
    }
}

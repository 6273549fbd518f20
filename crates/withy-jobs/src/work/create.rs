//! Planning a new tree, and creating manual ones.

use std::path::Path;

use withy_trees::{Created, Naming, NewTree, Result, Source, Warmed};

use crate::check::setup::{plan_setup, set_up};
use crate::context::Context;
use crate::model::{Placement, Setup, new_id};
use crate::schedule::chores::request_chores_if_any;
use crate::state::authority::require_user;

/// A tree that is about to be created.
#[derive(Debug)]
pub(crate) struct TreePlan {
    pub(crate) new: NewTree,
    pub(crate) setup: Option<Setup>,
    pub(crate) notes: Vec<String>,
}

/// Creates a manual tree. `say` is told of each slow step.
pub(crate) fn create(
    cx: &Context,
    repo: Option<&Path>,
    placement: &Placement,
    say: impl Fn(&str),
) -> Result<Created> {
    require_user(cx, "make a manual tree")?;
    let naming = placement.naming("", &new_id()?);
    create_in(cx, cx.source(repo)?, placement, naming, say)
}

pub(super) fn create_in(
    cx: &Context,
    source: Source,
    placement: &Placement,
    naming: Naming,
    say: impl Fn(&str),
) -> Result<Created> {
    let TreePlan { new, setup, notes } = plan_tree(cx, source, placement, naming)?;
    let created =
        cx.trees.create(&new, &|lease, tree| set_up(cx, setup.as_ref(), lease, tree, &say));
    request_chores_if_any(cx);
    let mut created = created?;
    created.notes.remarks.splice(..0, notes);
    created.notes.remarks.extend(cx.trees.advice_on_including(&new.source.repository));
    Ok(created)
}

/// Builds the spares of the caller's repository, and waits for them.
pub(crate) fn warm(cx: &Context) -> Result<Warmed> {
    require_user(cx, "make spares")?;
    cx.trees.warm(&cx.source(None)?.repository)
}

/// Resolves everything about a new tree that could be refused, before anything is created.
#[tracing::instrument(level = "debug", skip_all)]
pub(super) fn plan_tree(
    cx: &Context,
    source: Source,
    placement: &Placement,
    naming: Naming,
) -> Result<TreePlan> {
    let base = cx.trees.resolve_base(&source, placement.base.as_deref())?;
    let mut notes = Vec::new();
    let setup =
        if placement.no_setup { None } else { plan_setup(cx, &source.repository, &mut notes)? };
    let mut new = NewTree::new(source, base, naming);
    (new.on_branch, new.no_setup) = (!placement.detached, placement.no_setup);
    if placement.carry {
        notes.extend(cx.trees.carry(&mut new)?);
    }
    let sparse: Vec<_> = placement.sparse.iter().map(|dir| dir.as_path().into()).collect();
    new.cone = cx.trees.cone(&new.source, &new.base, &sparse)?;
    Ok(TreePlan { new, setup, notes })
}

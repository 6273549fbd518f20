//! Planning a new tree, and creating manual ones.

use std::path::Path;

use withy_trees::{Code, Created, Error, Flag, Naming, NewTree, Result, Source, Warmed, hint};

use crate::check::setup::{plan_setup, set_up};
use crate::config::RepositoryConfig;
use crate::context::Context;
use crate::model::{Placement, Setup, new_id};
use crate::schedule::chores::request_chores_if_any;
use crate::state::authority::require_user;

/// A tree that is about to be created.
#[derive(Debug)]
pub(crate) struct TreePlan {
    pub(crate) new: NewTree,
    /// Its base is not simply the source's HEAD.
    pub(crate) is_base_named: bool,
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
    let TreePlan { new, setup, notes, .. } = plan_tree(cx, source, placement, naming)?;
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
    // Uncommitted changes belong to the branch that they were made on.
    let takes_default = placement.base.is_none() && !placement.carry;
    let default = if takes_default { default_base(cx, &source)? } else { None };
    let named = placement.base.as_deref().or(default.as_deref());
    let base = cx.trees.resolve_base(&source, named)?;
    let mut notes = Vec::new();
    let setup =
        if placement.no_setup { None } else { plan_setup(cx, &source.repository, &mut notes)? };
    let mut new = NewTree::new(source, base, naming);
    new.target = cx.trees.choose_target(&new.source, named)?;
    (new.on_branch, new.no_setup) = (!placement.detached, placement.no_setup);
    if placement.carry {
        notes.extend(cx.trees.carry(&mut new)?);
    }
    let sparse: Vec<_> = placement.sparse.iter().map(|dir| dir.as_path().into()).collect();
    new.cone = cx.trees.cone(&new.source, &new.base, &sparse)?;
    Ok(TreePlan { new, is_base_named: named.is_some(), setup, notes })
}

/// Returns the base that the repository's config names. It does not apply in a tree, since what is
/// started there continues that tree's work.
fn default_base(cx: &Context, source: &Source) -> Result<Option<String>> {
    let Some((config, file)) = RepositoryConfig::load(&cx.trees, &source.repository)? else {
        return Ok(None);
    };
    let Some(base) = config.defaults.base else { return Ok(None) };
    if cx.trees.is_tree(&source.repository)? {
        return Ok(None);
    }
    // A fresh clone has a local branch only for the one that it has checked out.
    let exists = |base: &String| cx.trees.resolve_base(source, Some(base)).is_ok();
    let found = [base.clone(), format!("origin/{base}")].into_iter().find(exists);
    found.map(Some).ok_or_else(|| {
        let message = format!("`{base}`, the base in {}, names no commit", file.path.display());
        Error::usage(Code::UnknownBase, message)
            .hint(hint!["fetch it first, or add ", Flag::Base.value("HEAD")])
    })
}

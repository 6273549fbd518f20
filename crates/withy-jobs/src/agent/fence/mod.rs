//! The fence of a turn, a check or a script: the list of what it may write to.
//!
//! All that is not listed is read-only. What is the user's is closed by name as well, since it may
//! lie in a temporary directory or a cache.

mod agents;
mod opening;
mod places;
mod probe;
mod temporary;
pub(super) mod tools;
mod user;

use withy_os::{Environment, Fence};
use withy_store::TreeRecord;
use withy_trees::Result;

use self::opening::Opening;
use self::places::Places;
pub(crate) use self::probe::{Fencing, prepare};
use crate::context::Context;
use crate::model::{JobKind, Profile, Spec};

/// A program that is about to run in a tree.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) purpose: Purpose<'a>,
    pub(crate) tree: &'a TreeRecord,
    /// The environment that it will have.
    pub(crate) environment: &'a Environment,
    /// Whether it may write to the tree.
    pub(crate) may_write: bool,
    /// Whether the user has asked for no fence.
    pub(crate) is_lifted: bool,
}

/// What a program runs as.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Purpose<'a> {
    Turn(&'a Spec),
    Check,
}

impl<'a> Purpose<'a> {
    fn agent(self) -> Option<&'a Profile> {
        match self {
            Self::Turn(Spec { order: JobKind::Task { profile, .. }, .. }) => Some(profile),
            _ => None,
        }
    }
}

/// Builds the fence for `request`. Of two rules for the same path, the later one counts.
#[tracing::instrument(name = "build_fence", level = "debug", skip_all)]
fn build(cx: &Context, request: &Request<'_>) -> Result<Fence> {
    let places = Places::of(request.environment);
    let callers = Places::of(&cx.caller.environment);
    let mut fence = Fence::default();
    user::home(&callers).iter().for_each(|path| fence.set(path, false));

    let mut openings = temporary::openings(&places);
    openings.extend(tools::openings(&callers, request.tree));
    openings.push(Opening::dir(cx.home().tools(&request.tree.id)));
    if let Some(agent) = request.purpose.agent() {
        openings.extend(agents::openings(agent, &places));
    }
    openings.extend(cx.config.fence.writable().map(Opening::dir));
    openings.iter().for_each(|opening| opening.add_to(&mut fence));

    fence.set(&cx.caller.config_file, false);
    cx.trees.fence(&mut fence, request.tree, request.may_write)?;
    fence.group();
    Ok(fence)
}

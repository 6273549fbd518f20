//! The fence of a turn, a check or a script: the list of what it may write to.
//!
//! All that is not listed is read-only. What is the user's is closed by name as well, since it may
//! lie in a temporary directory or a cache.

mod agents;
mod denials;
pub(crate) mod environments;
mod keys;
mod mount_points;
mod nesting;
mod opening;
mod origin;
mod places;
mod probe;
mod temporary;
pub(super) mod tools;
mod user;

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;

use withy_os::{Environment, Fence};
use withy_store::TreeRecord;
use withy_trees::{IoContext, Result};

pub(crate) use self::agents::SettingsLinks;
pub(crate) use self::denials::Denials;
use self::mount_points::MountPoints;
pub(crate) use self::nesting::stand_in_for_sandbox;
use self::opening::Opening;
use self::origin::Origin;
use self::places::Places;
pub(crate) use self::probe::{Fencing, prepare};
use crate::context::Context;
use crate::model::Spec;

const CHECKOUT: &str =
    "a checkout or a repository that is not the job's own, so no setting opens it";
const WITHYS: &str = "Withy's own, so no setting opens it";
const ENVIRONMENT: &str =
    "an environment of yours; make one in the tree, or copy it there with `.worktreeinclude`";
const READ_ACCESS: &str = "the tree of a job with read access";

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
    Script,
}

/// A fence with its mount points. It must be kept until its program has ended.
#[derive(Debug)]
pub(crate) struct HeldFence {
    fence: Fence,
    _mount_points: MountPoints,
}

impl Deref for HeldFence {
    type Target = Fence;

    fn deref(&self) -> &Fence {
        &self.fence
    }
}

impl DerefMut for HeldFence {
    fn deref_mut(&mut self) -> &mut Fence {
        &mut self.fence
    }
}

/// Builds the fence for `request`. Of two rules for the same path, the later one counts.
#[tracing::instrument(name = "build_fence", level = "debug", skip_all)]
fn build(cx: &Context, request: &Request<'_>) -> Result<HeldFence> {
    let tree = request.tree;
    let inherited = Origin::inherited(cx, &tree.id)?;
    let (callers, programs, configured) = match &inherited {
        Some(origin) => (&origin.environment, &origin.environment, origin.writable()?),
        None => {
            let configured = cx.config.fence.writable().cloned().collect();
            (&cx.caller.environment, request.environment, configured)
        }
    };
    let places = Places::of(callers);
    let list = cx.home().path().join("mount-points");
    let mount_points = MountPoints::hold(&list, places.home.as_deref()).at("lock", &list)?;
    let mut fence = Fence::default();
    // A direct job may be at work on the user's dotfiles.
    user::close_home(&mut fence, &places, configured.iter().chain([&tree.path]));

    let mut openings = temporary::openings(&places);
    openings.extend(tools::openings(&places, tree));
    openings.push(Opening::existing(cx.home().tools(&tree.id)));
    if let Purpose::Turn(spec) = request.purpose {
        openings.extend(agents::openings(&spec.order, &Places::of(programs)));
    }
    openings.extend(configured.iter().map(Opening::dir));
    openings.iter().for_each(|opening| opening.add_to(&mut fence, &mount_points));

    close_what_no_setting_opens(cx, &mut fence, request, &places)?;
    temporary::close_unknown(&mut fence, &places, tree);
    fence.group();
    keys::add_to(&mut fence, &places, &cx.home().data(&tree.id).join("locks"));
    if let Purpose::Turn(_) = request.purpose {
        inherited.unwrap_or_else(|| Origin::of_caller(cx)).save(cx, &tree.id)?;
    }
    Ok(HeldFence { fence, _mount_points: mount_points })
}

/// Closes and labels the checkouts, the user's environments and Withy's own files.
fn close_what_no_setting_opens(
    cx: &Context,
    fence: &mut Fence,
    request: &Request<'_>,
    places: &Places<'_>,
) -> Result<()> {
    let tree = request.tree;
    let tools = cx.home().tools(&tree.id);
    let mut close = |paths: Vec<PathBuf>, what| {
        let paths = paths.into_iter().filter_map(|path| withy_os::real_path(&path).ok());
        for path in paths.filter(|it| !it.starts_with(&tree.path) && !it.starts_with(&tools)) {
            fence.set(&path, false);
            fence.label(path, what);
        }
    };
    close(environments::of_user(places, tree), ENVIRONMENT);
    // The npm package unpacks the program into the cache.
    let unpacked = places.cache().map(|cache| cache.join("withy"));
    let own = [cx.caller.config_file.clone(), cx.caller.program.clone()];
    close(own.into_iter().chain(unpacked).collect(), WITHYS);

    for path in cx.trees.fence(fence, tree, request.may_write)? {
        let what = if path == cx.home().path() { WITHYS } else { CHECKOUT };
        fence.label(path, what);
    }
    if !request.may_write {
        fence.label(tree.path.clone(), READ_ACCESS);
    }
    Ok(())
}

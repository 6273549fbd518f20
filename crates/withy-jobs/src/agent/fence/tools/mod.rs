//! Build tools in a job: the caches that they share with the user, and what each tree has to itself.
//!
//! The variables are set with or without a fence.

mod cache;
mod catalog;
mod java;
mod outputs;
mod servers;
mod settings;

use std::path::Path;

use withy_os::{Environment, LogFailure};
use withy_store::TreeRecord;

use super::{Opening, Places, environments};
use crate::context::Context;

/// The caches of the user whose `places` these are.
pub(super) fn openings(places: &Places<'_>, tree: &TreeRecord) -> Vec<Opening> {
    catalog::caches(places).iter().flat_map(|cache| cache.openings(places, tree)).collect()
}

/// Keeps the servers and the outputs of tools in `tree` apart from everyone else's.
pub(crate) fn keep_apart(cx: &Context, tree: &TreeRecord, environment: &mut Environment) {
    let places = Places::of(&cx.caller.environment);
    let own = cx.home().tools(&tree.id);
    withy_os::create_private_dir(&own).or_warn("cannot create the tree's directory for tools");
    environments::separate(cx, tree, environment);
    servers::separate(tree, &own, environment);
    outputs::separate(&places, tree, &own, environment);
}

/// Tells a script, which has no `HOME`, where the user's caches are.
pub(crate) fn name_caches(cx: &Context, tree: &TreeRecord, environment: &mut Environment) {
    let places = Places::of(&cx.caller.environment);
    let mut set = |name, path: &Path| {
        if environment.get(name).is_none() {
            environment.set(name, path);
        }
    };
    places.cache().inspect(|cache| set("XDG_CACHE_HOME", cache));
    for cache in catalog::caches(&places) {
        cache.variable(&places, tree).inspect(|(name, root)| set(name, root));
    }
}

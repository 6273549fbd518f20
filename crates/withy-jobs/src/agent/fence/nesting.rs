//! What an agent gets whose own sandbox cannot start inside the fence.
//!
//! The fence stays, since that sandbox holds neither approved commands nor MCP servers. Codex
//! still keeps its commands off the network, which takes no namespace.

use withy_os::{Environment, Fence, LogFailure};
use withy_store::{Probe, TreeRecord};

use crate::context::Context;
use crate::model::Spec;

/// What Codex's sandbox keeps read-only in a tree, since it gives later sessions their access.
const SETTINGS: [&str; 2] = [".agents", ".codex"];

/// Has `fence` stand in for the sandbox of `spec`, if that cannot start inside it. Then it returns
/// a note for the user.
pub(crate) fn stand_in_for_sandbox(
    cx: &Context,
    fence: &mut Fence,
    spec: &Spec,
    tree: &TreeRecord,
    environment: &Environment,
) -> Option<String> {
    let store = cx.store();
    let was_probed = || store.was_probed(&tree.id, Probe::Nesting).or_debug("cannot read a probe");
    if !spec.order.has_sandbox(spec.access) || was_probed() == Some(true) {
        return None;
    }
    let Err(why) = withy_os::probe_nesting(&Fence::default(), environment) else {
        store.record_probe(&tree.id, Probe::Nesting).or_debug("cannot record that the fence nests");
        return None;
    };
    SETTINGS.iter().for_each(|name| fence.set(&tree.path.join(name), false));
    Some(format!(
        "sandboxes do not nest here, so the fence alone limits what Codex writes; its commands \
         still need approval for the network ({why})"
    ))
}

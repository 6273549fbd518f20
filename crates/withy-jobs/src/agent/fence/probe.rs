//! Whether a program gets its fence.

use withy_os::{Fence, LogFailure};
use withy_store::Probe;
use withy_trees::{Code, Error, Result};

use super::{HeldFence, Purpose, Request, build};
use crate::context::Context;
use crate::model::JobKind;

const CANNOT_NEST: &str = "macOS cannot nest sandboxes, so Codex keeps only its own";

/// The fence of a program, or why it runs without one.
#[derive(Debug)]
pub(crate) enum Fencing {
    Fenced(HeldFence),
    Lifted,
    /// It does not work here, for this reason.
    Unavailable(String),
}

/// Probes and builds the fence for `request`. Fails if it is required, and unavailable.
pub(crate) fn prepare(cx: &Context, request: &Request<'_>) -> Result<Fencing> {
    let (would_nest, limits_itself) = match request.purpose {
        Purpose::Turn(spec) => (
            !Fence::NESTS && spec.order.has_sandbox(spec.access),
            matches!(spec.order, JobKind::Task { .. }),
        ),
        _ => (false, false),
    };
    // Nothing else would restrict a plain command to read access.
    let is_required = cx.config.fence.required || !(request.may_write || limits_itself);
    if request.is_lifted && !is_required {
        return Ok(Fencing::Lifted);
    }
    let probed = if would_nest { Err(CANNOT_NEST.into()) } else { probe(cx, request) };
    match probed {
        Ok(()) => build(cx, request).map(Fencing::Fenced),
        Err(why) if is_required => {
            let who = if let Purpose::Turn(_) = request.purpose { "the job" } else { "it" };
            let hint = if would_nest {
                "do without `[fence] required`".into()
            } else {
                withy_os::fence_advice(request.environment)
            };
            Err(Error::failed(Code::NoFence, format!("{who} needs the fence, and {why}"))
                .hint(hint))
        }
        Err(why) => Ok(Fencing::Unavailable(why)),
    }
}

/// Probes the fence, unless this is a turn whose convoy has recently found the fence to work. If it
/// has stopped working since, the job fails with bubblewrap's own message, and its program never
/// starts.
fn probe(cx: &Context, request: &Request<'_>) -> Result<(), String> {
    // An empty one is quicker, and a bad mount then fails the job instead of lifting its fence.
    let fence = Fence::default();
    let Purpose::Turn(_) = request.purpose else { return fence.probe(request.environment) };
    let id = &request.tree.id;
    if cx.store().was_probed(id, Probe::Fence).or_debug("cannot read the last probe") == Some(true)
        && Fence::is_installed(request.environment)
    {
        return Ok(());
    }
    fence.probe(request.environment)?;
    // If this fails, the next job just probes again.
    cx.store().record_probe(id, Probe::Fence).or_debug("cannot record that the fence works");
    Ok(())
}

//! Whether a program gets its fence.

use jiff::{SignedDuration, Timestamp};
use withy_os::{Fence, LogFailure};
use withy_trees::{Code, Error, Result};

use super::{Purpose, Request, build};
use crate::context::Context;
use crate::model::JobKind;

/// A successful probe of the fence is reused for this long, since it costs a tenth of a short job.
const PROBE_VALID_FOR: SignedDuration = SignedDuration::from_secs(5);

const CANNOT_NEST: &str = "macOS cannot nest sandboxes, so Codex keeps only its own";

/// The fence of a program, or why it runs without one.
#[derive(Debug)]
pub(crate) enum Fencing {
    Fenced(Fence),
    Lifted,
    /// It does not work here, for this reason.
    Unavailable(String),
}

/// Builds and probes the fence for `request`. Fails if it is required, and unavailable.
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
    let fence = build(cx, request)?;
    let probed = if would_nest { Err(CANNOT_NEST.into()) } else { probe(cx, request, &fence) };
    match probed {
        Ok(()) => Ok(Fencing::Fenced(fence)),
        Err(why) if is_required => {
            let who = if let Purpose::Turn(_) = request.purpose { "the job" } else { "it" };
            let hint = if would_nest { "do without `[fence] required`" } else { Fence::SETUP_HINT };
            Err(Error::failed(Code::NoFence, format!("{who} needs the fence, and {why}"))
                .hint(hint))
        }
        Err(why) => Ok(Fencing::Unavailable(why)),
    }
}

/// Probes `fence`, unless this is a turn whose convoy has recently found the fence to work. If it
/// has stopped working since, the job fails with bubblewrap's own message, and its program never
/// starts.
fn probe(cx: &Context, request: &Request<'_>, fence: &Fence) -> Result<(), String> {
    let Purpose::Turn(_) = request.purpose else { return fence.probe(request.environment) };
    let id = &request.tree.id;
    let last = cx.store().last_fence_probe(id).or_debug("cannot read the last probe").flatten();
    if last.is_some_and(|last| Timestamp::now().duration_since(last).abs() < PROBE_VALID_FOR)
        && Fence::is_installed(request.environment)
    {
        return Ok(());
    }
    fence.probe(request.environment)?;
    // If this fails, the next job just probes again.
    cx.store().record_fence_probe(id).or_debug("cannot record that the fence works");
    Ok(())
}

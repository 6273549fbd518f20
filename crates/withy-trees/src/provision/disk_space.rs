//! Finding disk space for a step, at the cost of spares if need be.

use withy_store::TreeRecord;

use super::spare::free_spares_on;
use crate::base::space::{DiskClaim, DiskRequest, no_space_error, try_claim_space};
use crate::base::{Context, Result};

/// Claims disk space, deleting spares if necessary. Refuses with the figures if there is too
/// little.
#[tracing::instrument(level = "debug", skip_all, fields(bytes = need.bytes))]
pub(crate) fn claim_space(cx: &Context, need: DiskRequest<'_>) -> Result<DiskClaim> {
    loop {
        match try_claim_space(cx, need)? {
            Ok(claim) => return Ok(claim),
            Err(shortage) if free_spares_on(cx, &shortage.place, true)? => {}
            Err(shortage) => return Err(no_space_error(&shortage)),
        }
    }
}

/// Claims `bytes` of additional space in the tree `record`.
pub(crate) fn claim_space_for(cx: &Context, record: &TreeRecord, bytes: u64) -> Result<DiskClaim> {
    claim_space(
        cx,
        DiskRequest { directory: &record.path.with_file_name(""), repo: &record.repo, bytes },
    )
}

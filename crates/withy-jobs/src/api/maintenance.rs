//! Collecting garbage, and finding and repairing problems.

use withy_trees::{Collection, Expected, Result};

use crate::context::Context;
use crate::work::doctor::{self, Diagnosis};
use crate::work::remove;

#[derive(Debug, Clone, Default)]
pub struct GcRequest {
    /// Remove what is due. Without this, only report it.
    pub remove: bool,
    /// The ids of the trees and snapshots that may be removed.
    pub expected: Expected,
}

#[derive(Debug, Clone, Default)]
pub struct DoctorRequest {
    /// Repair what can be repaired without loss. Without this, only report it.
    pub repair: bool,
    /// The fingerprints of the findings that may be repaired.
    pub expected: Expected,
}

pub(crate) fn gc(cx: &Context, request: &GcRequest) -> Result<Collection> {
    if request.remove && !request.expected.is_anything() {
        return remove::collect_expected(cx, &request.expected);
    }
    remove::collect(cx, request.remove)
}

pub(crate) fn doctor(cx: &Context, request: &DoctorRequest) -> Result<Diagnosis> {
    if request.repair {
        doctor::repair_expected(cx, &request.expected)
    } else {
        doctor::doctor(cx, false)
    }
}

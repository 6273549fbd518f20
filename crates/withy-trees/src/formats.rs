//! Pins the stored forms of this crate's types. A private type is pinned in its own file.

#[path = "../../../tests/formats/samples.rs"]
mod samples;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

pub(crate) use samples::assert_json;

use crate::journal::Intent;
use crate::provide::IncludedFiles;
use crate::snapshot::{Manifest, StatCache};
use crate::{Changes, Closed, Destination, Method, PathIssue, Reason, Snapshot};

/// Asserts that each sample's `value` is encoded as its `hex`, and decoded from it.
///
/// Postcard stores no names, only an order. So when a field or variant is renamed, rename it in
/// `value` too; `hex` never changes.
#[track_caller]
pub(crate) fn assert_postcard<T: Serialize + DeserializeOwned>(name: &str) {
    for sample in samples::read(name).as_array().unwrap() {
        let bytes = postcard::to_stdvec(&samples::parse::<T>(&sample["value"])).unwrap();
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(hex, sample["hex"], "{name} has changed");
        let decoded: T = postcard::from_bytes(&bytes).unwrap();
        assert_eq!(serde_json::to_value(decoded).unwrap(), sample["value"], "{name} has changed");
    }
}

/// The tables of trash, landings and merges hold parts of these.
#[test]
fn intents() {
    assert_json::<Intent>("trees/intent");
}

#[test]
fn snapshots() {
    assert_json::<Snapshot>("trees/snapshot");
    for reason in assert_json::<Reason>("trees/snapshot-reason") {
        assert_eq!(json!(reason), reason.as_str());
    }
    assert_postcard::<Manifest>("trees/manifest");
    assert_postcard::<StatCache>("trees/stat-cache");
}

#[test]
fn provisions() {
    assert_postcard::<IncludedFiles>("trees/provisions");
}

#[test]
fn pull_request_destinations() {
    assert_json::<Destination>("trees/proposal");
}

/// The parts of the JSON output that its snapshots do not reach.
#[test]
fn json_output() {
    for changes in assert_json::<Changes>("trees/changes") {
        assert_eq!(json!(changes), changes.as_str());
    }
    assert_eq!(
        json!([Method::Checkout, Method::Clone, Method::Snapshot]),
        json!(["checkout", "clone", "snapshot"])
    );
    assert_eq!(
        json!(Closed { path: b"a".to_vec().into(), original: "0666".into() }),
        json!({ "path": "a", "original": "0666" })
    );
    assert_eq!(
        json!(PathIssue { path: b"a".to_vec().into(), reason: "a link".into() }),
        json!({ "path": "a", "reason": "a link" })
    );
}

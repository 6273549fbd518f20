//! Pins the stored forms of this crate's types. A private type is pinned in its own file.

#[path = "../../../tests/formats/samples.rs"]
mod samples;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

pub(crate) use samples::assert_json;

use crate::{EventKind, JobStatus, Proof, Question, TreeState, Verdict};

/// A column is written with `as_str` and read with serde, so the two must agree.
fn assert_column<T: Serialize + DeserializeOwned + Copy>(
    name: &str,
    as_str: fn(T) -> &'static str,
) {
    for value in assert_json::<T>(name) {
        assert_eq!(json!(value), as_str(value));
    }
}

#[test]
fn enum_columns() {
    assert_column("store/tree-state", TreeState::as_str);
    assert_column("store/job-status", JobStatus::as_str);
    assert_column("store/verdict", Verdict::as_str);
    assert_column("store/event-kind", EventKind::as_str);
}

#[test]
fn json_columns() {
    assert_json::<Proof>("store/proof");
    assert_json::<Question>("store/question");
}

//! Helpers for the tests that pin each stored type, which stand beside that type.

#[path = "../../../../tests/formats/samples.rs"]
pub(crate) mod samples;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use samples::assert_json;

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

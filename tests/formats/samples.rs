//! Checks types against the samples in this directory, which pin everything that Withy stores or
//! sends. The unit tests of several crates include this file.
//!
//! A sample file lists `current` values, with every field and variant, and `older` ones, which
//! lack the fields that were added later. A new field goes into `current`; a sample never loses or
//! renames one, since homes and hosts have such data.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Asserts that the samples in `NAME.json` parse as `T`, and that the current ones serialise back
/// unchanged. Returns the current ones.
#[track_caller]
pub(crate) fn assert_json<T: Serialize + DeserializeOwned>(name: &str) -> Vec<T> {
    let file = read(name);
    for sample in file["older"].as_array().into_iter().flatten() {
        parse::<T>(sample);
    }
    let round_trip = |sample: &Value| {
        let value = parse(sample);
        assert_eq!(&serde_json::to_value(&value).unwrap(), sample, "{name} has changed");
        value
    };
    file["current"].as_array().unwrap().iter().map(round_trip).collect()
}

pub(crate) fn read(name: &str) -> Value {
    let path = format!("{}/../../tests/formats/{name}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
}

pub(crate) fn parse<T: DeserializeOwned>(sample: &Value) -> T {
    serde_json::from_str(&sample.to_string()).unwrap_or_else(|error| panic!("{error}: {sample}"))
}

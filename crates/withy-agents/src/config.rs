//! Agents' own config, held as JSON values.

use serde_json::Value;

/// Merges `layers` into one value. A later layer wins.
pub(crate) fn merged(layers: &[Value]) -> Value {
    let mut whole = Value::Null;
    layers.iter().for_each(|layer| merge(&mut whole, layer));
    whole
}

/// Merges `upper` into `lower`. Tables are merged, and any other value but null replaces.
pub(crate) fn merge(lower: &mut Value, upper: &Value) {
    match (lower, upper) {
        (_, Value::Null) => {}
        (Value::Object(lower), Value::Object(upper)) => {
            for (key, value) in upper.iter().filter(|(_, value)| !value.is_null()) {
                merge(lower.entry(key).or_insert(Value::Null), value);
            }
        }
        (lower, Value::Object(_)) => {
            *lower = Value::Object(Default::default());
            merge(lower, upper);
        }
        (lower, _) => lower.clone_from(upper),
    }
}

/// Formats `value` as inline TOML. JSON's strings, numbers and booleans are already valid TOML.
pub(crate) fn to_toml(value: &Value) -> String {
    match value {
        Value::Object(table) => {
            let entry = |(key, value): (&String, _)| {
                format!("{}={}", Value::from(key.as_str()), to_toml(value))
            };
            // TOML has no null.
            let entries = table.iter().filter(|(_, value)| !value.is_null());
            format!("{{{}}}", entries.map(entry).collect::<Vec<_>>().join(","))
        }
        Value::Array(items) => {
            format!("[{}]", items.iter().map(to_toml).collect::<Vec<_>>().join(","))
        }
        _ => value.to_string(),
    }
}

//! The OpenAPI document, generated from the routes' input and output types.

use axum::http::Method;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::ROOT;
use crate::json::Refusal;

const EVENTS: &str = "Server-sent events, each with JSON. `ready` comes first, with the workload. \
    `entry` is a recorded entry that is new or has changed, `forgotten` the id of one that is gone, \
    `approval` a request that was made or answered, and `output` the id of a tree whose logs have \
    grown. `quit` or `failure` is the last.";

pub(super) struct Document {
    paths: Map<String, Value>,
    /// Input schemas are inlined, since a query is a list of parameters.
    inputs: SchemaGenerator,
    outputs: SchemaGenerator,
}

impl Default for Document {
    fn default() -> Self {
        let settings = SchemaSettings::draft2020_12;
        let inputs = settings().with(|it| it.inline_subschemas = true).into_generator();
        let outputs = settings()
            .for_serialize()
            .with(|it| it.definitions_path = "/components/schemas".into());
        Self { paths: Map::new(), inputs, outputs: outputs.into_generator() }
    }
}

impl Document {
    pub(super) fn describe<I: JsonSchema, O: JsonSchema>(
        &mut self,
        method: &Method,
        path: &str,
        summary: &str,
    ) {
        let content = |schema: Value| json!({ "application/json": { "schema": schema } });
        let input = self.inputs.subschema_for::<I>().to_value();
        let (result, refusal) =
            (self.outputs.subschema_for::<O>(), self.outputs.subschema_for::<Refusal>());
        let method = method.as_str().to_lowercase();
        let words = path.split('/').map(|part| part.trim_matches(['{', '}']));
        let mut operation = json!({
            "operationId": format!("{method}{}", words.collect::<Vec<_>>().join("_")),
            "summary": summary,
            "responses": {
                "200": { "description": "Done.", "content": content(result.to_value()) },
                "default": { "description": "Not done.", "content": content(refusal.to_value()) },
            },
        });

        let subjects = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let subject = |name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } });
        let mut parameters: Vec<_> = subjects.map(subject).collect();
        let required = input["required"].as_array().cloned().unwrap_or_default();
        if method == "get" {
            parameters.extend(input["properties"].as_object().into_iter().flatten().map(|(name, schema)| {
                json!({ "name": name, "in": "query", "required": required.contains(&json!(name)), "schema": schema })
            }));
        } else {
            operation["requestBody"] =
                json!({ "required": !required.is_empty(), "content": content(input) });
        }
        operation["parameters"] = json!(parameters);
        self.paths.entry(path).or_insert(json!({}))[method] = operation;
    }

    pub(super) fn finish(mut self) -> Value {
        let stream = json!({ "description": EVENTS, "content": { "text/event-stream": { "schema": { "type": "string" } } } });
        let events = json!({ "operationId": "get_events", "summary": "Follow all changes", "responses": { "200": stream } });
        self.paths.insert("/events".into(), json!({ "get": events }));
        json!({
            "openapi": "3.1.0",
            "info": { "title": "Withy", "version": env!("CARGO_PKG_VERSION") },
            "servers": [{ "url": ROOT }],
            "security": [{ "token": [] }],
            "paths": self.paths,
            "components": {
                "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
                "schemas": self.outputs.take_definitions(true),
            },
        })
    }
}

//! The definition of a tool, and the size limit on results.

use std::time::Instant;

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::mpsc;
use withy_jobs::{Code, Error, Result, Service};
use withy_store::Id;

use super::client::Client;
use crate::hints;

/// Roughly the most that clients let a result add to a model's context.
pub(super) const MAX_RESULT_BYTES: usize = 64 << 10;

/// The arguments of a tool. Its doc comment is the tool's description.
pub(super) trait Arguments: DeserializeOwned + JsonSchema + 'static {
    const NAME: &str;
    const EFFECT: Effect;

    fn run(self, call: &Call) -> Result<Value>;
}

/// A tool's side effects, from which its annotations are derived.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Reads,
    /// It is idempotent and destroys nothing.
    Sets,
    /// It lets an agent act, and so can do anything that an agent can.
    Starts,
    Overwrites,
    /// It removes something, and may push to a remote.
    Closes,
}

/// One call of a tool.
pub(super) struct Call {
    pub(super) service: Service,
    pub(super) client: Client,
    /// The client's timeout runs from here.
    pub(super) received_at: Instant,
    pub(super) progress: mpsc::Sender<String>,
}

/// A tool, and how to run it.
pub(super) struct ToolEntry {
    pub(super) tool: Tool,
    pub(super) run: fn(&Call, Value) -> Result<Value>,
}

impl Call {
    /// Returns the entry of a job, with its open requests.
    pub(super) fn show(&self, id: &Id, notes: &[String]) -> Result<Value> {
        let mut shown = to_json(&self.service.entry(id)?);
        let open =
            self.service.approvals(false)?.into_iter().filter(|open| open.approval.job == *id);
        shown["approvals"] = to_json(&open.collect::<Vec<_>>());
        shown["notes"] = to_json(&notes);
        Ok(shown)
    }

    /// Sends a progress message, or drops it if the client has fallen behind.
    pub(super) fn say(&self, step: &str) {
        let _ = self.progress.try_send(step[..step.floor_char_boundary(200)].into());
    }
}

pub(super) fn entry<A: Arguments>() -> ToolEntry {
    let schema = schemars::schema_for!(A);
    let description =
        schema.get("description").and_then(Value::as_str).unwrap_or_default().replace('\n', " ");
    let annotations = ToolAnnotations::new()
        .read_only(A::EFFECT == Effect::Reads)
        .idempotent(matches!(A::EFFECT, Effect::Reads | Effect::Sets))
        // To a client, "not destructive" means that the tool only ever adds.
        .destructive(!matches!(A::EFFECT, Effect::Reads | Effect::Sets))
        .open_world(matches!(A::EFFECT, Effect::Starts | Effect::Closes));
    ToolEntry {
        tool: Tool::new(A::NAME, description, JsonObject::new())
            .with_input_schema::<A>()
            .with_annotations(annotations),
        run: |call, arguments| {
            let wrong = |error| {
                Error::usage(
                    Code::Usage,
                    format!("the arguments of `{}` are wrong: {error}", A::NAME),
                )
            };
            serde_json::from_value::<A>(arguments).map_err(wrong)?.run(call)
        },
    }
}

/// Serialises part of a result. Use this instead of `json!` for anything that can hold a hint.
pub(super) fn to_json(value: &impl Serialize) -> Value {
    hints::to_json::<super::hints::Tools>(value)
}

/// Truncates the longest strings and lists in `value` to `max_bytes`, and marks each cut.
pub(super) fn truncate_to_fit(value: Value, max_bytes: usize) -> Value {
    let limits = (0..12).map(|halvings| (48 << 10) >> halvings);
    let mut attempts = limits.map(|limit| cut(&value, limit));
    attempts
        .find(|attempt| attempt.to_string().len() <= max_bytes)
        .unwrap_or_else(|| cut(&value, 1))
}

fn cut(value: &Value, limit: usize) -> Value {
    let max_items = (limit / 64).max(1);
    match value {
        Value::String(text) if text.len() > limit.max(256) => {
            let kept = &text[..text.floor_char_boundary(limit.max(256))];
            format!("{kept}\n[{} more bytes are left out]", text.len() - kept.len()).into()
        }
        Value::Array(items) => {
            let more = items.len().checked_sub(max_items).filter(|&more| more > 0);
            let kept = items.iter().take(max_items).map(|item| cut(item, limit));
            kept.chain(more.map(|more| format!("[{more} more are left out]").into())).collect()
        }
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| (name.clone(), cut(field, limit))).collect()
        }
        other => other.clone(),
    }
}

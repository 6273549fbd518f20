//! Words hints for a program that uses the API: as a route and its fields.

use axum::http::Method;
use serde_json::{Value, json};
use withy_jobs::{Action, Flag, Verb};

use super::ROOT;
use crate::hints::{Fields, Wording, describe_options, fields};

/// The wording for programs.
pub(in crate::web) struct Routes;

/// A request to the API. Its path is a pattern, as in the OpenAPI document.
struct Request {
    method: Method,
    path: &'static str,
    fields: Fields,
}

impl Wording for Routes {
    const IMPERATIVE: &str = "call";

    fn describe(action: &Action) -> Option<String> {
        match action.verb {
            None if action.has(Flag::Commit) => return Some(r#"`{"mode":"commit"}`"#.into()),
            None if action.has(Flag::Merge) => return Some(r#"`{"mode":"merge"}`"#.into()),
            None if action.has(Flag::Undo) => return Self::describe(&Verb::Apply.with(Flag::Undo)),
            None => return Some(describe_options("field", fields(action, field)?)),
            Some(_) => {}
        }
        let Request { method, path, fields } = request(action)?;
        let subject = action.values().nth(usize::from(action.verb == Some(Verb::Group)));
        let path = match subject {
            Some(subject) => path.replace("{name}", subject).replace("{id}", subject),
            None => path.into(),
        };
        Some(if fields.is_empty() {
            format!("`{method} {ROOT}{path}`")
        } else if method == Method::GET {
            format!("`GET {ROOT}{path}?{}`", serde_urlencoded::to_string(fields).ok()?)
        } else {
            format!("`{method} {ROOT}{path}` with `{}`", Value::Object(fields))
        })
    }
}

/// Returns the request that does what `action` does.
fn request(action: &Action) -> Option<Request> {
    let with = |method, path, fields: Value| {
        Some(Request { method, path, fields: fields.as_object()?.clone() })
    };
    let get = |path| with(Method::GET, path, json!({}));
    let post = |path| with(Method::POST, path, json!({}));
    let post_options = |path| with(Method::POST, path, fields(action, field)?.into());
    let has = |flag| action.has(flag);
    let values: Vec<_> = action.values().collect();
    match (action.verb?, &values[..]) {
        (Verb::Answer, _) => post("/approvals/{id}/answer"),
        (Verb::Apply, _) if has(Flag::Undo) => post("/trees/{name}/undo"),
        (Verb::Apply, _) if has(Flag::Commit) => {
            with(Method::POST, "/trees/{name}/apply", json!({ "mode": "commit" }))
        }
        (Verb::Apply, _) if has(Flag::Merge) => {
            with(Method::POST, "/trees/{name}/apply", json!({ "mode": "merge" }))
        }
        (Verb::Apply, _) => post_options("/trees/{name}/apply"),
        (Verb::Approvals, _) => get("/approvals"),
        (Verb::Approve, _) => post("/approvals/{id}/approve"),
        (Verb::Check, [.., "--", command]) => {
            with(Method::POST, "/trees/{name}/check", json!({ "command": command }))
        }
        (Verb::Check, _) => post("/trees/{name}/check"),
        (Verb::Compare, _) => get("/convoys/{id}/compare"),
        (Verb::Deny, _) => post("/approvals/{id}/deny"),
        (Verb::Diff, _) => get("/trees/{name}/diff"),
        (Verb::Discard, _) => post_options("/trees/{name}/discard"),
        (Verb::Doctor, _) if has(Flag::Yes) => post("/doctor"),
        (Verb::Doctor, _) => get("/doctor"),
        (Verb::Gc, _) if has(Flag::Yes) => post("/gc"),
        (Verb::Gc, _) => get("/gc"),
        (Verb::Group, ["ls", ..]) => get("/groups"),
        (Verb::Group, ["rm", _, paths @ ..]) => {
            with(Method::POST, "/groups/{name}/remove", json!({ "paths": paths }))
        }
        (Verb::Hold, _) => post("/trees/{name}/hold"),
        (Verb::Land, names) => with(Method::POST, "/land", json!({ "names": names })),
        (Verb::Logs, _) if has(Flag::Check) => {
            with(Method::GET, "/trees/{name}/output", json!({ "stream": "check" }))
        }
        (Verb::Logs, _) => get("/trees/{name}/activity"),
        (Verb::Ls, _) => with(Method::GET, "/trees", fields(action, field)?.into()),
        (Verb::New, _) => post_options("/trees"),
        (Verb::Pr, _) => post_options("/trees/{name}/pr"),
        (Verb::Release, _) => post("/trees/{name}/release"),
        (Verb::Restore, _) if has(Flag::To) => post_options("/trees/{name}/export"),
        (Verb::Restore, _) => post_options("/trees/{name}/restore"),
        (Verb::Resume, []) => post("/resume"),
        (Verb::Resume, jobs) => with(Method::POST, "/resume", json!({ "jobs": jobs })),
        (Verb::Retry, _) => post_options("/trees/{name}/retry"),
        (Verb::Rm, _) => post_options("/trees/{name}/remove"),
        (Verb::Run, ["--", command]) => {
            with(Method::POST, "/convoys", json!({ "command": command }))
        }
        (Verb::Run, _) => post_options("/convoys"),
        (Verb::Send, _) => post_options("/trees/{name}/send"),
        (Verb::Show, _) => get("/trees/{name}"),
        (Verb::Snapshot, _) => post_options("/trees/{name}/snapshots"),
        (Verb::Snapshots, _) => get("/trees/{name}/snapshots"),
        (Verb::Stop, _) => post("/trees/{name}/stop"),
        (Verb::Sync, _) => post_options("/trees/{name}/sync"),
        (Verb::Template, ["ls"]) => get("/templates"),
        // The stream of events is how a program waits.
        (Verb::Wait, _) => get("/events"),
        _ => None,
    }
}

fn field(flag: Flag) -> Option<&'static str> {
    Some(match flag {
        Flag::AcceptLoss => "accept_loss",
        Flag::Access => "access",
        Flag::All => "all",
        Flag::Allow => "allow",
        Flag::Anyway => "anyway",
        Flag::As => "as",
        Flag::Base => "base",
        Flag::Branch => "branch",
        Flag::ByHand => "by_hand",
        Flag::Carry => "carry",
        Flag::Check => "check",
        Flag::CheckPreset => "check_preset",
        Flag::Direct => "direct",
        Flag::DropIgnored => "drop_ignored",
        Flag::Fix => "fix",
        Flag::Force => "force",
        Flag::Host => "host",
        Flag::Name => "name",
        Flag::NoCheck => "no_check",
        Flag::NoFence => "no_fence",
        Flag::NoSetup => "no_setup",
        Flag::Onto => "onto",
        Flag::Remote => "remote",
        Flag::Replace => "replace",
        Flag::Snapshot => "snapshot",
        Flag::Sparse => "sparse",
        Flag::To => "to",
        Flag::Via => "via",
        Flag::Yes => "yes",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn takes(operation: &Value, name: &str) -> bool {
        let body = &operation["requestBody"]["content"]["application/json"]["schema"];
        let mut query = operation["parameters"].as_array().into_iter().flatten();
        body["properties"][name].is_object() || query.any(|it| it["name"] == name)
    }

    #[test]
    fn every_route_and_field_in_a_hint_exists() {
        let paths = &crate::web::api::table().document.finish()["paths"];
        for action in crate::hints::samples::actions() {
            let Some(Request { method, path, fields }) = request(&action) else { continue };
            let operation = &paths[path][method.as_str().to_lowercase()];
            assert!(operation.is_object(), "{action}: {method} {path}");
            assert!(fields.keys().all(|name| takes(operation, name)), "{action}: {fields:?}");
        }
        let methods = paths.as_object().unwrap().values().filter_map(Value::as_object);
        let operations: Vec<_> = methods.flat_map(|methods| methods.values()).collect();
        for name in Flag::ALL.iter().copied().filter_map(field) {
            assert!(operations.iter().any(|operation| takes(operation, name)), "{name}");
        }
    }
}

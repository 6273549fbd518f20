//! Snapshots of the JSON output, the MCP tools and the routes. A change may add to them, with
//! `INSTA_UPDATE=always`; whatever goes or changes breaks somebody's program.

use std::collections::BTreeSet;
use std::fmt::Write;

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::world::{McpClient, World};

/// In this order. `CONVOY` is that of the first.
const COMMANDS: &str = "
    run --name job --attempts 2 --check true -- sed -i s/old/new/ README.md
    run --name failed -- false
    wait job-1
    show job-1
    show CONVOY
    logs job-1
    diff job-1
    check job-1 -- false
    compare CONVOY
    sync job-1
    check job-1 -- true
    apply job-1
    apply job-1 --undo
    land job-1 --dry-run
    land job-1 --check false
    land job-1
    land --undo
    retry failed
    stop failed
    resume
    approvals
    new manual
    path manual
    hold manual
    release manual
    checkpoint manual
    snapshot manual
    snapshots manual
    rm manual --dry-run
    rm manual
    restore manual
    discard manual
    ls --all
    gc
    doctor
    warm
    group add all .
    group ls
    template add tidy Tidy
    template ls
    config set jobs.limit 3
    config get jobs.limit
    adopt ../foreign
    ls --size
    repair-permissions src
    show nothing";

#[test]
fn json_output() {
    let world = World::new();
    world.sh("git worktree add -q ../foreign");
    let (mut text, mut convoy) = (String::new(), String::new());
    for command in COMMANDS.trim().lines().map(str::trim) {
        let run = world.withy(&format!("--json {}", command.replace("CONVOY", &convoy)));
        let mut fields = BTreeSet::new();
        for value in serde_json::Deserializer::from_str(&run.stdout).into_iter::<Value>() {
            let value = value.unwrap_or_else(|_| panic!("{run}"));
            if convoy.is_empty() {
                convoy = value[0]["job"]["convoy"].as_str().unwrap().into();
            }
            add_fields(&value, "", &mut fields);
        }
        writeln!(text, "withy {command}: exit {}", run.code.unwrap()).unwrap();
        // Whether one item of a list lacks a value may depend on the machine.
        let has_value = |field: &str| {
            field.strip_suffix("null").is_some_and(|it| fields.contains(&format!("{it}string")))
        };
        let fields = fields.iter().map(String::as_str).filter(|field| !has_value(field));
        let line = fields.collect::<Vec<_>>().join(" ");
        writeln!(text, "  {line}").unwrap();
        world.await_quiet();
    }
    assert_snapshot!(text);
}

#[test]
fn mcp_tools() {
    let world = World::new();
    let listed = McpClient::new(&world).request("tools/list", json!({}));
    let tools = listed["tools"].as_array().unwrap().iter();
    let lines = tools.flat_map(|tool| ["inputSchema", "annotations"].map(|part| (tool, part)));
    let lines =
        lines.map(|(tool, part)| format!("{} {part} {}\n", tool["name"], bare(&tool[part])));
    assert_snapshot!(lines.collect::<String>());
}

#[test]
fn the_json_of_a_conversation_by_command_and_by_mcp() {
    let (world, _model) = World::with_agents();
    let (mut client, mut text) = (McpClient::new(&world), String::new());
    let mut note = |what: &str, value: Value| {
        let mut fields = BTreeSet::new();
        add_fields(&value, "", &mut fields);
        writeln!(text, "{what}\n  {}", Vec::from_iter(fields).join(" ")).unwrap();
    };
    let (job, task) =
        (json!({ "job": "job" }), "ESCALATE: echo new > README.md; touch $WORLD/done");
    let task = format!("{task}\n{task}\n{task}\nSAY: done");
    let mut asked = client.call("ask", json!({ "agent": "claude", "name": "job", "task": task }));
    // A turn that has just begun may have these or not. The result of `wait` shows their form.
    for field in ["/job/usage", "/job/turns/0/usage", "/job/turns/0/session"] {
        asked.pointer_mut(field).unwrap().take();
    }
    note("ask", asked);
    note("list_approvals", client.call("list_approvals", json!({})));
    note("withy approvals", world.withy("approvals --json").ok().json());
    for answer in ["approve", "deny --reason no"] {
        let id = world.request_of("job")["id"].as_str().unwrap().to_owned();
        note(&format!("withy {answer}"), world.withy(&format!("{answer} {id} --json")).ok().json());
    }
    let answer = json!({ "id": world.request_of("job")["id"], "allow": true });
    note("answer_approval", client.call("answer_approval", answer));
    note("wait", client.call("wait", job.clone()));
    note("withy send", world.tell("send job --json", "SAY: more").ok().json());
    note("status", client.call("status", json!({})));
    for tool in ["diff", "sync", "apply", "hold", "stop", "discard"] {
        note(tool, client.call(tool, job.clone()));
    }
    assert_snapshot!(text);
}

#[test]
fn routes() {
    let world = World::new();
    let document = world.dashboard().get("/openapi.json");
    let parts = [&document["paths"], &document["components"]["schemas"]];
    let entries = parts.into_iter().flat_map(|part| part.as_object().unwrap());
    let lines = entries.map(|(name, value)| format!("{name} {}\n", bare(value)));
    assert_snapshot!(lines.collect::<String>());
}

/// Adds the place and the type of each plain value.
fn add_fields(value: &Value, place: &str, fields: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Object(object) => {
            let add = |(name, value)| add_fields(value, &format!("{place}.{name}"), fields);
            return object.iter().for_each(add);
        }
        Value::Array(items) if !items.is_empty() => {
            return items.iter().for_each(|it| add_fields(it, &format!("{place}[]"), fields));
        }
        Value::Array(_) => "[]",
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
    };
    fields.insert(format!("{place}:{kind}"));
}

/// A schema without its prose, which may change.
fn bare(schema: &Value) -> Value {
    let is_prose = |name: &str, value: &Value| {
        ["description", "summary", "title"].contains(&name) && value.is_string()
    };
    match schema {
        Value::Array(items) => items.iter().map(bare).collect(),
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(name, value)| !is_prose(name, value));
            kept.map(|(name, value)| (name.clone(), bare(value))).collect()
        }
        plain => plain.clone(),
    }
}

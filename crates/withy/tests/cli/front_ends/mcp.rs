//! `withy mcp`, with a plain client and with a real agent.

use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::world::{McpClient, World, until};

#[test]
fn every_tool_has_a_description_a_schema_and_annotations() {
    let world = World::new();
    let mut client = McpClient::new(&world);
    let listed = client.request("tools/list", json!({}));
    let tools = listed["tools"].as_array().unwrap();
    let names = |which: fn(&&Value) -> bool| {
        tools
            .iter()
            .filter(which)
            .map(|tool| tool["name"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        names(|tool| tool["inputSchema"]["type"] == "object"
            && tool["description"].as_str().unwrap().len() > 20),
        "ask spawn message status wait stop list_approvals answer_approval answer_question diff apply sync hold discard land undo_land"
    );
    assert_eq!(
        names(|tool| tool["annotations"]["readOnlyHint"] == true),
        "status wait list_approvals diff"
    );
    assert_eq!(
        names(|tool| tool["annotations"]["destructiveHint"] == true),
        "ask spawn message answer_approval answer_question apply sync discard land undo_land"
    );
    assert_eq!(
        names(|tool| tool["annotations"]["openWorldHint"] == true),
        "ask spawn message answer_approval answer_question sync discard land"
    );
    assert!(
        tools[0]["description"].as_str().unwrap().contains("wait")
            && tools[0]["inputSchema"]["required"] == json!(["task"])
    );
    assert_eq!(client.call("spawn", json!({ "tusk": "x" }))["error"]["code"], "usage");
    assert_eq!(client.call("status", json!({ "job": "none" }))["error"]["code"], "unknown-name");
}

#[test]
fn a_client_supervises_a_job_from_task_to_discard_across_two_servers() {
    let (world, _model) = World::with_agents();
    let job = json!({ "job": "job" });
    let task = "ESCALATE: seq 5000 > README.md; touch $WORLD/done\nSAY: finished";
    let asked = McpClient::new(&world)
        .call("ask", json!({ "agent": "claude", "name": "job", "task": task }));
    assert_eq!(asked["job"]["status"], "waiting");

    let mut client = McpClient::new(&world);
    let request = client.call("list_approvals", json!({}))["approvals"][0].take();
    assert_eq!(request, asked["approvals"][0]);
    client.call("answer_approval", json!({ "id": request["id"], "allow": true }));
    assert_eq!(client.call("wait", job.clone())["job"]["answer"], "finished");
    assert_eq!(client.call("status", json!({}))["jobs"][0]["status"], "succeeded");

    let (mut patch, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let mut page = client.call("diff", json!({ "job": "job", "offset": offset }));
        assert!(page.to_string().len() <= 8000);
        patch += page["patch"].as_str().unwrap();
        offset = page["next_offset"].take();
    }
    assert_eq!(patch, world.withy("diff job").stdout);
    assert_eq!(client.call("apply", job.clone())["diffstat"]["files_changed"], 1);
    assert_eq!(client.call("hold", job.clone())["held"], true);
    assert_eq!(client.call("discard", job.clone())["tree"], "removed");

    let sent = client.call(
        "message",
        json!({ "job": "job", "text": format!("SAY: {}", "long ".repeat(20_000)) }),
    );
    assert_eq!(sent["notes"][0], "restored job");
    let result = client.call("wait", job);
    assert!(
        result.to_string().len() <= 64 << 10
            && result["job"]["answer"].as_str().unwrap().ends_with("are left out]")
    );
    assert!(client.progress.iter().any(|step| step == "restored job"), "{:?}", client.progress);
}

#[test]
fn a_wait_lasts_until_a_running_check_has_ended() {
    let world = World::with_gates();
    world.job("job", "", "true").ok();
    let check = world.start("check job -- hold check");
    world.held_at("check");
    let mut client = McpClient::new(&world);
    let start = Instant::now();
    let waited = client.call("wait", json!({ "job": "job", "timeout_seconds": 1 }));
    assert!(start.elapsed() >= Duration::from_secs(1));
    assert_eq!(waited["check"]["state"], "running");
    world.open_gate("check");
    assert_eq!(client.call("wait", json!({ "job": "job" }))["check"]["state"], "passed");
    check.finish().ok();
}

#[test]
fn a_client_lands_a_conflict_through_the_agent() {
    let (world, _model) = World::with_agents();
    let (mut client, job) = (McpClient::new(&world), json!({ "job": "job" }));
    let task = "RUN: echo ours > README.md";
    client.call("ask", json!({ "agent": "codex", "name": "job", "task": task }));
    world.sh("echo theirs > README.md; git commit -qam theirs");
    assert_eq!(client.call("apply", job.clone())["error"]["code"], "conflict");
    let synced =
        client.call("sync", json!({ "job": "job", "message": "RUN: echo both > README.md" }));
    assert_eq!(synced["sync"]["outcome"], "handed_over");
    client.call("wait", job.clone());
    client.call("apply", job);
    assert_eq!(world.read("app/README.md"), "both\n");
}

#[test]
fn the_pages_of_a_patch_that_is_not_utf8_have_every_line() {
    let world = World::new();
    let path = world.tree("work", "");
    world.write(path.join("cp1251"), [&[0xe0; 60][..], b"\n"].concat().repeat(1500));
    let (mut client, mut lines, mut offset) = (McpClient::new(&world), 0, json!(0));
    while !offset.is_null() {
        let mut page = client.call("diff", json!({ "job": "work", "offset": offset }));
        lines += page["patch"].as_str().unwrap().matches("+\u{fffd}").count();
        offset = page["next_offset"].take();
    }
    assert_eq!(lines, 1500);
}

#[test]
fn slow_each_agent_is_recognised_and_its_model_gets_a_whole_page() {
    let (world, _model) = World::with_agents();
    world.tree("work", r#"for n in $(seq 150); do seq -f '"line" %g' 40 > "a-file-$n"; done"#);
    let patch = world.withy("diff work").ok().stdout;
    let home = world.path("home");
    let server = json!({ "type": "local", "command": ["withy", "mcp"] });
    let mut opencode: Value =
        serde_json::from_str(&world.read("agents/home/.config/opencode/opencode.json")).unwrap();
    opencode["mcp"] = json!({ "withy": server });
    world.write("agents/home/.config/opencode/opencode.json", opencode.to_string());
    world.sh(&format!(
        "claude mcp add --scope user withy -- withy mcp
         codex mcp add withy --env WITHY_HOME={home:?} -- withy mcp
         copilot mcp add withy -- withy mcp
         gemini mcp add --scope user withy withy mcp"
    ));
    for agent in ["claude", "codex", "copilot", "gemini", "opencode"] {
        let run = format!("run --agent {agent} --allow 'withy.*' --json");
        let ended = world.tell(&run, "TOOL: diff {\"job\": \"work\"}\nSAY: {output}").ok().json();
        let seen = ended[0]["job"]["answer"].as_str().unwrap();
        let start = seen.find('{').unwrap_or_else(|| panic!("{agent}: {seen}"));
        let page = serde_json::Deserializer::from_str(&seen[start..]).into_iter::<Value>().next();
        let page = page.unwrap().unwrap_or_else(|error| panic!("{agent}: {error}: {seen}"));
        assert_eq!(page["patch"], patch[..page["next_offset"].as_u64().unwrap() as usize]);
        assert!(page.to_string().len() > 8000, "{agent} is taken for an unknown client");
    }
}

#[test]
fn a_cancelled_wait_leaves_the_job_running_and_the_server_free() {
    let (world, _model) = World::with_agents();
    let mut client = McpClient::new(&world);
    let arguments = json!({ "agent": "claude", "name": "job", "task": "SLEEP: 60\nSAY: late" });
    let call = client.begin("tools/call", json!({ "name": "ask", "arguments": arguments }));
    world.await_status("job", "running");
    client.send(json!({ "method": "notifications/cancelled", "params": { "requestId": call } }));
    let waited = client.call("wait", json!({ "job": "job", "timeout_seconds": 0 }));
    assert_eq!(waited["job"]["status"], "running");
    let id = waited["id"].as_str().unwrap();
    let again = format!(r#"it is still at work: call the tool `wait` with `{{"job":"{id}"}}`"#);
    assert_eq!(waited["notes"], json!([again]));
    assert_eq!(client.call("stop", json!({ "job": "job" }))["job"]["status"], "cancelled");
    assert_eq!(client.call("wait", json!({ "job": "job" }))["notes"], json!([]));
}

#[test]
fn claude_code_delegates_to_codex_and_gets_the_result() {
    let (world, _model) = World::with_agents();
    world.sh("claude mcp add --scope user withy -- withy mcp");
    let ask = json!({ "agent": "codex", "name": "child", "task": "RUN: echo delegated > README.md\nSAY: the child's word" });
    let task = format!(
        "TOOL: withy__ask {ask}\nTOOL: withy__apply {{\"job\": \"child\"}}\nTOOL: withy__status {{\"job\": \"child\"}}\nSAY: {{output}}"
    );
    let parent =
        world.tell("run --agent claude --name parent --allow 'withy.*' --json", &task).ok().json()
            [0]
        .take();
    assert!(parent["job"]["answer"].as_str().unwrap().contains("the child's word"), "{parent}");
    assert_eq!(world.entry("child")["job"]["parent"], parent["id"]);
    assert_eq!(world.sh_in_tree("parent", "cat README.md"), "delegated");
}

#[test]
fn a_client_can_have_a_job_checked_and_fixed() {
    let (world, _model) = World::with_agents();
    let mut client = McpClient::new(&world);
    let refused = client.call("spawn", json!({ "agent": "codex", "task": "SAY: no", "fix": 1 }));
    assert_eq!(refused["error"]["code"], "no-check");

    let check = "test -e fixed || { echo RUN: touch fixed; exit 1; }";
    let job =
        json!({ "agent": "codex", "name": "job", "task": "SAY: first", "check": check, "fix": 2 });
    client.call("spawn", job);
    let ended = client.call("wait", json!({ "job": "job" }));
    assert_eq!(json!([ended["check"]["state"], ended["check"]["fixes"]]), json!(["passed", 1]));
    let asked = client.call("ask", json!({ "agent": "codex", "task": "SAY: no", "check": check }));
    assert_eq!(
        json!([asked["job"]["status"], asked["check"]["state"]]),
        json!(["succeeded", "failed"])
    );
    assert_eq!(client.call("status", json!({}))["jobs"][0]["check"], "failed");
    let id = format!("with the id {}", asked["id"].as_str().unwrap());
    assert!(client.progress.iter().any(|step| step.ends_with(&id)), "{:?}", client.progress);
}

#[test]
fn a_client_needs_no_handshake_and_may_leave_after_a_probe() {
    let world = World::new();
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    for (method, field) in [("server/discover", "supportedVersions"), ("tools/list", "tools")] {
        let request =
            json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": { "_meta": meta } });
        let reply = world.sh(&format!("echo '{request}' | withy mcp"));
        let reply: Value = serde_json::from_str(&reply).unwrap();
        assert!(reply["result"][field].is_array(), "{reply}");
    }
}

#[test]
fn attaching_the_database_leaves_the_servers_locks_on_it() {
    let (world, _model) = World::with_agents();
    world.job("job", "--background", "sleep 600").ok();
    let mut client = McpClient::new(&world);
    client.begin("tools/call", json!({ "name": "wait", "arguments": { "job": "job" } }));
    let holder = format!(" {} ", client.server.id());
    let is_locked = |name: &str| {
        let inode = format!(":{} ", world.path(name).metadata().unwrap().ino());
        let locks = std::fs::read_to_string("/proc/locks").unwrap();
        locks.lines().any(|lock| lock.contains(&holder) && lock.contains(&inode))
    };
    for name in ["home/withy.db", "home/withy.db-shm"] {
        until("the waiting call has its lock", || is_locked(name));
        let task = json!({ "agent": "codex", "task": "SAY: no", "attach": [world.path(name)] });
        assert_eq!(client.call("spawn", task)["error"]["code"], "bad-attachment");
        until("the lock is still there", || is_locked(name));
    }
    client.call("stop", json!({ "job": "job" }));
}

#[test]
fn a_client_asks_an_agent_on_another_machine() {
    let (world, _model) = World::with_agents();
    let _host = world.host();
    let task = "ESCALATE: echo far > README.md\nSAY: finished";
    let (mut client, job) = (McpClient::new(&world), json!({ "job": "job" }));
    let new =
        json!({ "agent": "codex", "reviewer": "user", "host": "big", "name": "job", "task": task });
    let request = client.call("ask", new)["approvals"][0].take();
    client.call("answer_approval", json!({ "id": request["id"], "allow": true }));
    let ended = client.call("wait", job.clone())["job"].take();
    assert_eq!((&ended["answer"], &ended["host"]), (&json!("finished"), &json!("big")));
    assert!(client.call("diff", job)["patch"].as_str().unwrap().contains("+far"));
}

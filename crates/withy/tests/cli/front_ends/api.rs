//! The JSON routes and their events.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::world::{World, until};

/// The first group of each match in `html`.
fn find(pattern: &str, html: &str) -> Vec<String> {
    let pattern = regex::Regex::new(pattern).unwrap();
    pattern.captures_iter(html).map(|it| it[1].replace("&amp;", "&")).collect()
}

#[test]
fn a_job_goes_from_launch_to_restore_with_the_entries_of_the_command_line() {
    let world = World::with_gates();
    let dashboard = world.dashboard();
    let mut events = dashboard.call("GET /api/v1/events", "");
    events.await_event("ready", |_| true);

    let command = ["sh", "-c", "hold start; echo new | tee README.md; hold end"];
    let launched = dashboard.post("/convoys", json!({ "name": "fix", "command": command }));
    events.await_event("entry", |entry| entry["job"]["status"] == "running");
    world.open_gate("start");
    events.await_event("output", |output| output["id"] == launched[0]["id"]);
    world.held_at("end");
    assert!(dashboard.refuses("/trees/fix/remove", json!({})).starts_with("409 "));
    world.open_gate("end");
    events.await_event("entry", |entry| entry["job"]["status"] == "succeeded");
    world.await_quiet();
    assert_eq!(dashboard.get("/trees/fix"), world.entry("fix"));
    assert_eq!(dashboard.get("/trees/fix/output")["content"], "new\n");
    assert_eq!(dashboard.get("/trees/fix/diff")["patch"], world.withy("diff fix").ok().stdout);

    dashboard.post("/trees/fix/check", json!({ "command": "grep new README.md" }));
    events.await_event("entry", |entry| entry["check"]["state"] == "passed");
    dashboard.post("/trees/fix/apply", json!({}));
    assert_eq!(world.read("app/README.md"), "new\n");
    dashboard.post("/trees/fix/undo", json!({}));
    assert_eq!(world.source_status(), "");
    assert_eq!(dashboard.post("/trees/fix/hold", json!({}))["held"], true);
    assert_eq!(dashboard.post("/trees/fix/release", json!({}))["held"], false);
    assert_eq!(dashboard.post("/trees/fix/discard", json!({}))["tree"], "removed");
    assert_eq!(dashboard.get("/trees"), json!([]));
    assert_eq!(dashboard.post("/trees/fix/restore", json!({}))["tree"], "ready");
    assert_eq!(world.sh_in_tree("fix", "cat README.md"), "new");
}

#[test]
fn a_convoy_is_repeated_from_the_current_commit_with_some_settings_replaced() {
    let world = World::new();
    world.job("first", "--access read --check true", "echo again").ok();
    world.sh("git commit -q --allow-empty -m later");
    let dashboard = world.dashboard();
    dashboard.post("/convoys", json!({ "from": "first", "name": "second", "check": ":" }));
    world.withy("wait second").ok();
    let entry = world.entry("second");
    assert_eq!(entry["base"], world.sh("git rev-parse HEAD"));
    assert_eq!(
        json!([entry["job"]["answer"], entry["job"]["access"], entry["job"]["check"]]),
        json!(["again", "read", ":"])
    );
    let with_model = json!({ "from": "first", "model": "large" });
    assert_eq!(dashboard.refuses("/convoys", with_model), "400 usage");
    assert_eq!(dashboard.refuses("/convoys", json!({})), "400 usage");
}

#[test]
fn a_launch_without_a_review_returns_the_notes_of_its_plan() {
    let world = World::new();
    world.sh("echo .env >> .git/info/exclude; touch .env; echo edit >> README.md");
    let dashboard = world.dashboard();
    let new = json!({ "name": "job", "command": "true", "limit": 999 });
    let remarks = dashboard.post("/convoys", new)[0]["remarks"].to_string();
    for note in ["uncommitted changes (1 file) stay out", "your ignored .env", "run at once"] {
        assert!(remarks.contains(note), "{remarks}");
    }
    world.withy("wait job").ok();
    let retried = dashboard.post("/trees/job/retry", json!({}));
    assert_eq!(retried[0]["remarks"][0], "uncommitted changes (1 file) stay out");
    world.withy("wait job-2").ok();
}

#[test]
fn a_plan_launches_once_from_the_base_that_was_reviewed() {
    let world = World::new();
    let (dashboard, base) = (world.dashboard(), world.sh("git rev-parse HEAD"));
    let plan = dashboard.post("/plans", json!({ "command": "true" }));
    assert_eq!(plan["sources"][0]["base"], base);
    world.sh("git commit -q --allow-empty -m later");
    let route = format!("/plans/{}/launch", plan["id"].as_str().unwrap());
    let id = dashboard.post(&route, json!({}))[0]["id"].as_str().unwrap().to_owned();
    assert_eq!(dashboard.refuses(&route, json!({})), "404 unknown-plan");
    world.withy(&format!("wait {id}")).ok();
    assert_eq!(world.entry(&id)["base"], base);
}

#[test]
fn a_direct_job_in_a_dirty_source_needs_a_yes() {
    let world = World::new();
    world.write("app/README.md", "mine\n");
    let dashboard = world.dashboard();
    let plan = dashboard.post("/plans", json!({ "command": "touch made", "direct": true }));
    assert!(plan["sources"][0]["dirt"][0].as_str().unwrap().contains("README.md"));
    let route = format!("/plans/{}/launch", plan["id"].as_str().unwrap());
    assert!(dashboard.refuses(&route, json!({})).starts_with("409 "));
    let id = dashboard.post(&route, json!({ "yes": true }))[0]["id"].as_str().unwrap().to_owned();
    world.withy(&format!("wait {id}")).ok();
    assert!(dashboard.call(&format!("GET /parts/diff/{id}"), "").text(200).contains("made"));
    dashboard.post(&format!("/trees/{id}/undo"), json!({}));
    assert_eq!(world.source_status(), " M README.md");
}

#[test]
fn a_repository_without_a_good_attempt_is_left_out_of_an_apply() {
    let world = World::new();
    world.repositories("good bad");
    let script = "echo new > made; test ${WITHY_SOURCE_TREE_PATH##*/} = good";
    let convoy = world.convoy("--repo ../good --repo ../bad", script);
    world.withy(&format!("wait {convoy}")).exits(1);
    let dashboard = world.dashboard();
    let dialog = dashboard.call(&format!("GET /parts/apply-all/{convoy}"), "").text(200);
    let chosen = find(r#"value="(\w+)" selected"#, &dialog);
    let body = json!({ "chosen": chosen, "only_chosen": true });
    dashboard.post(&format!("/convoys/{convoy}/apply"), body);
    assert_eq!(world.sh("echo ../*/made"), "../good/made");
}

#[test]
fn the_overview_leads_to_every_open_convoy() {
    let world = World::new();
    for _ in 0..5 {
        world.withy("run --attempts 2 -- false").exits(1);
    }
    let dashboard = world.dashboard();
    let page = |path: &str| dashboard.call(&format!("GET {path}"), "").text(200);
    let more = find(r#"href="([^"]+)">Show all 5<"#, &page("/"));
    assert_eq!(find(r#"id="convoy-(\w+)""#, &page(&more[0])).len(), 5);
}

#[test]
fn a_file_name_cannot_reorder_its_letters() {
    let world = World::new();
    world.tree("sly", "echo a > 'photo\u{202e}gnp.sh'");
    let html = world.dashboard().call("GET /parts/diff/sly", "").text(200);
    assert_eq!(find(">(photo[^<]*)<", &html), [r"photo\u{202e}gnp.sh"; 2]);
}

#[test]
fn quitting_and_ctrl_c_leave_jobs_running() {
    let world = World::with_gates();
    let dashboard = world.dashboard();
    dashboard.post("/convoys", json!({ "name": "slow", "command": "hold slow" }));
    let process = world.held_at("slow");
    world.await_status("slow", "running");
    let workload = dashboard.post("/quit", json!({}));
    assert_eq!((&workload["preparing"], &workload["running"]), (&json!(0), &json!(1)));
    dashboard.server.finish().ok();

    let again = world.dashboard();
    again.server.process().signal(Signal::INT);
    again.server.finish().ok();
    assert!(process.is_alive());
    world.open_gate("slow");
    world.withy("wait slow").ok();
}

#[test]
fn it_collects_while_it_is_up() {
    let world = World::new();
    world.job("idle", "", "touch work").ok();
    world.await_quiet();
    let _dashboard = world.dashboard();
    world.configure("[gc]\nidle = \"0s\"");
    world.make_due("gc");
    let tree = || world.withy("show idle --recorded --json").json()["tree"].clone();
    until("the tree is collected", || tree() == "removed");
}

#[test]
fn the_openapi_document_is_whole() {
    fn references(value: &Value) -> Vec<&str> {
        match value {
            Value::Array(items) => items.iter().flat_map(references).collect(),
            Value::Object(fields) => {
                let own = fields.get("$ref").and_then(Value::as_str);
                fields.values().flat_map(references).chain(own).collect()
            }
            _ => Vec::new(),
        }
    }
    let world = World::new();
    let dashboard = world.dashboard();
    let document = dashboard.get("/openapi.json");
    assert!(references(&document).contains(&"#/components/schemas/Entry"));
    for reference in references(&document) {
        assert!(document.pointer(&reference[1..]).is_some(), "{reference}");
    }
    let described = document["components"]["schemas"]["Entry"]["properties"].as_object().unwrap();
    dashboard.post("/trees", json!({ "name": "mine" }));
    for field in dashboard.get("/trees/mine").as_object().unwrap().keys() {
        assert!(described.contains_key(field), "{field}");
    }
    // The manual names every route.
    let manual = include_str!("../../../../../docs/api.md");
    for path in document["paths"].as_object().unwrap().keys() {
        let last = path.rsplit('/').next().unwrap();
        assert!(manual.contains(&format!("/{last}`")), "{path}");
    }
}

#[test]
fn a_large_diff_comes_in_batches_that_hold_each_file_once() {
    let world = World::new();
    world
        .tree("many", "for n in $(seq 100); do echo \"fn f$n() {}\" > $n.rs; done; seq 900 > long");
    let dashboard = world.dashboard();
    let mut html = dashboard.call("GET /parts/diff/many", "").text(200);
    let batches = find(r#"data-load="([^"]+)""#, &html);
    assert_eq!(batches.len(), 2);
    html.extend(batches.iter().map(|path| dashboard.call(&format!("GET {path}"), "").text(200)));
    let shown = find(r#"data-path="([^"]+)""#, &html);
    assert_eq!(shown.join("\n"), world.sh_in_tree("many", "git ls-files --others"));
    assert!(!html.contains(">900<"));
    let unfold = &find(r#"data-unfold="([^"]+)""#, &html)[0];
    assert!(dashboard.call(&format!("GET {unfold}"), "").text(200).contains(">900<"));
}

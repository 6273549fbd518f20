//! Each front end words a hint in its own terms.

use serde_json::{Value, json};

use crate::world::{McpClient, World};

fn hint_of(answer: &Value) -> &str {
    answer["error"]["hint"].as_str().unwrap_or_else(|| panic!("no hint in {answer}"))
}

/// Returns the hints that a refused POST gets: as a program, and as the dashboard's script.
fn hints_of_post(world: &World, route: &str) -> [String; 2] {
    let dashboard = world.dashboard();
    let token = format!("Authorization: Bearer {}", dashboard.token);
    ["Accept: */*", "Withy-Client: dashboard"].map(|header| {
        let answer =
            dashboard.ask(&format!("POST /api/v1{route}"), &["Host: HOST", &token, header], "");
        hint_of(&answer.json(409)).to_owned()
    })
}

#[test]
fn an_error_names_a_command_a_tool_a_route_or_a_button() {
    let world = World::new();
    world.job("red", "--check false", "echo new > new").exits(1);
    world
        .withy("apply red")
        .exits(3)
        .says("see why with `withy logs red --check`, or take the work as it is with `--anyway`");
    assert_eq!(
        hint_of(&McpClient::new(&world).call("apply", json!({ "job": "red" }))),
        "see why with the tool `status` with `{\"job\":\"red\"}`, \
         or take the work as it is with the argument `anyway`"
    );
    assert_eq!(
        hints_of_post(&world, "/trees/red/apply"),
        [
            "see why with `GET /api/v1/trees/red/output?stream=check`, \
             or take the work as it is with the field `anyway`",
            "see why with the “Checks” tab of red, \
             or take the work as it is with the option “although its check has failed”",
        ]
    );
    // Both hints work as they stand.
    let dashboard = world.dashboard();
    dashboard.get("/trees/red/output?stream=check");
    dashboard.post("/trees/red/apply", json!({ "anyway": true }));
}

#[test]
fn an_agent_is_told_to_ask_for_what_it_has_no_tool_for() {
    let world = World::new();
    world.tree("gone", "");
    world.withy("rm gone").ok();
    let answer = McpClient::new(&world).call("apply", json!({ "job": "gone" }));
    assert_eq!(
        hint_of(&answer),
        "run `withy restore gone` (ask the user to run this) to bring it back"
    );
    assert_eq!(
        hints_of_post(&world, "/trees/gone/apply"),
        [
            "call `POST /api/v1/trees/gone/restore` to bring it back",
            "use “Restore” on the page of gone to bring it back",
        ]
    );
}

#[test]
fn a_stored_report_is_worded_for_whoever_reads_it() {
    let world = World::new();
    world.job("lost", "", "exit 1").exits(1);
    world.await_quiet();
    let quote = "this message was not delivered: try `withy stop lost`";
    let report = json!({
        "error": { "message": "its runner died", "hint": "run `withy stop lost` to end them" },
        "notes": ["`withy diff lost` has the rest", quote],
    });
    let database = rusqlite::Connection::open(world.path("home/withy.db")).unwrap();
    database.execute("UPDATE jobs SET report = ?", [report.to_string()]).unwrap();

    let job = &world.entry("lost")["job"];
    assert_eq!((&job["error"], &job["notes"]), (&report["error"], &report["notes"]));
    let job = &McpClient::new(&world).call("status", json!({ "job": "lost" }))["job"];
    assert_eq!(hint_of(job), r#"call the tool `stop` with `{"job":"lost"}` to end them"#);
    assert_eq!(
        job["notes"],
        json!([r#"the tool `diff` with `{"job":"lost"}` has the rest"#, quote])
    );
    let dashboard = world.dashboard();
    let job = &dashboard.get("/trees/lost")["job"];
    assert_eq!(hint_of(job), "call `POST /api/v1/trees/lost/stop` to end them");
    assert_eq!(job["notes"], json!(["`GET /api/v1/trees/lost/diff` has the rest", quote]));
    let page = dashboard.call("GET /trees/lost", "").text(200);
    assert!(page.contains("use “Stop” on the page of lost to end them"), "{page}");
    assert!(page.contains("the “Diff” tab of lost has the rest"), "{page}");
    assert!(page.contains("try <code>withy stop lost</code>"), "{page}");
}

#[test]
fn a_finding_keeps_a_command_only_where_nothing_else_will_do() {
    let world = World::new();
    std::fs::remove_dir_all(world.tree("work", "")).unwrap();
    let dashboard = world.dashboard();
    let findings = dashboard.get("/doctor")["findings"].to_string();
    // The server's doctor would not run in that place.
    assert!(findings.contains("`withy doctor --yes` in its new place"), "{findings}");
    assert!(findings.contains("`POST /api/v1/trees/work/remove` with"), "{findings}");
    let dialog = dashboard.call("GET /parts/doctor", "").text(200);
    assert!(dialog.contains("“Force…” under “Remove” on the page of work"), "{dialog}");
}

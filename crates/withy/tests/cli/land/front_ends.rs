//! `land` from a job, over MCP and over HTTP.

use serde_json::json;

use super::{log, trees, world};
use crate::world::McpClient;

#[test]
fn a_job_lands_only_its_own_jobs_and_only_on_its_own_branch() {
    let world = world();
    trees(&world, "sibling");
    let script = "git commit -q --allow-empty -m own
        withy run --name child -- touch child.txt
        withy run --name outward --base main -- touch outward.txt
        for refused in sibling outward 'child --onto main' 'child -d'; do
            withy land $refused --check ./test 2>&1 | grep -q 'a job cannot'
        done
        withy land child --check ./test -m child; test -e child.txt; test -z \"$(git status --short)\"";
    world.job("parent", "", script).ok();
    assert_eq!([log(&world, "withy/parent"), log(&world, "main")], ["own child", ""]);
    world.changes_nothing("land --undo", 1).says("no land to undo");
}

#[test]
fn mcp_and_the_api_land_and_undo() {
    let world = world();
    trees(&world, "a b");
    let mut client = McpClient::new(&world);
    let landed = client.call("land", json!({ "jobs": ["a", "b"], "check": "test ! -e b.txt" }));
    assert_eq!(landed["results"][1]["error"]["code"], "check-failed");
    assert_eq!(log(&world, "main"), "a");
    client.call("undo_land", json!({ "job": "a" }));

    let dashboard = world.dashboard();
    assert_eq!(dashboard.refuses("/land", json!({ "names": ["a"] })), "409 no-check");
    let landed = dashboard.post("/land", json!({ "names": ["b"], "check": "./test" }));
    assert_eq!(landed[0]["commits"][0]["commit"], world.sh("git rev-parse main"));
    assert_eq!(log(&world, "main"), "b");
    dashboard.post("/land/undo", json!({ "name": "b" }));
    assert_eq!(log(&world, "main"), "");
}

#[test]
fn a_job_cannot_reach_the_users_branch_by_switching_its_own_or_by_an_undo() {
    let world = world();
    let script = "git switch -q main; withy run --name child -- touch child.txt
        withy land child --check 'hold check' > $WORLD/said 2>&1 &
        hold switch; git switch -q withy/parent; hold switched
        if wait $!; then exit 1; fi
        hold undo
        if withy land --undo >> $WORLD/said 2>&1; then exit 1; fi";
    world.job("parent", "-d", script).ok();
    world.held_at("check");
    world.open_gate("switch");
    world.held_at("switched");
    world.open_gate("check");
    world.open_gate("switched");
    world.held_at("undo");
    assert_eq!(log(&world, "main"), "");
    world.withy("land child --onto main --anyway -m child").ok();
    world.open_gate("undo");
    world.withy("wait parent").ok();
    let said = world.read("said");
    assert!(said.contains("is not on main") && said.contains("no land to undo"), "{said}");
    assert_eq!(log(&world, "main"), "child");
    world.sh("withy run --name lead -- withy run --name helper -- touch helper.txt");
    world.changes_nothing("land lead helper --anyway", 2).says("meant for the branch of lead");
}

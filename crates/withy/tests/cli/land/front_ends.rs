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
}

#[test]
fn mcp_and_the_api_land_and_undo() {
    let world = world();
    trees(&world, "a b");
    let mut client = McpClient::new(&world);
    let landed = client.call("land", json!({ "jobs": ["a", "b"], "check": "test ! -e b.txt" }));
    assert_eq!(landed["results"][1]["error"]["code"], "check-failed");
    assert_eq!(log(&world, "main"), "a");
    client.call("undo_land", json!({}));

    let dashboard = world.dashboard();
    assert_eq!(dashboard.refuses("/land", json!({ "names": ["a"] })), "409 no-check");
    let landed = dashboard.post("/land", json!({ "names": ["b"], "check": "./test" }));
    assert_eq!(landed[0]["commits"][0]["commit"], world.sh("git rev-parse main"));
    assert_eq!(log(&world, "main"), "b");
    dashboard.post("/land/undo", json!({}));
    assert_eq!(log(&world, "main"), "");
}

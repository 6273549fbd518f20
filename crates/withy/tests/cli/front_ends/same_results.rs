//! An operation on a tree has the same rules and the same result in every front end.

use serde_json::{Value, json};

use crate::world::{McpClient, World};

fn with_closing() -> World {
    let world = World::new();
    world.sh(
        "git init -q --bare ../origin; git remote add origin ../origin; git push -q origin main",
    );
    world.configure("[close]\nenabled = true\n");
    world
}

fn paths(part: &Value) -> Vec<&str> {
    let files = part["diffstat"]["files"].as_array().unwrap_or_else(|| panic!("{part}"));
    files.iter().map(|file| file["path"].as_str().unwrap()).collect()
}

#[test]
fn a_direct_jobs_diff_has_its_parts() {
    let world = World::new();
    let script = "echo a > a; git add a; git commit -qm Add; echo b > b; git add b; echo c > c";
    world.job("job", "--direct", script).ok();
    let mut client = McpClient::new(&world);
    for diff in [
        world.withy("diff job --json").ok().json(),
        client.call("diff", json!({ "job": "job" })),
        world.dashboard().get("/trees/job/diff"),
    ] {
        let parts = ["committed", "staged", "unstaged"].map(|part| paths(&diff[part]));
        assert_eq!(parts, [["a"], ["b"], ["c"]]);
        assert_eq!(diff["committed"]["commits"][0]["subject"], "Add");
    }
    let staged = client.call("diff", json!({ "job": "job", "part": "staged" }));
    assert_eq!(paths(&staged), ["b"]);
    assert!(staged["patch"].as_str().unwrap().starts_with("diff --git a/b b/b"), "{staged}");
    world.tree("plain", "");
    let refused = client.call("diff", json!({ "job": "plain", "part": "staged" }));
    assert_eq!(refused["error"]["code"], "usage");
}

#[test]
fn each_part_is_empty_for_a_direct_job_without_a_saved_turn() {
    let world = World::new();
    world.job("job", "--direct", "echo a > a").ok();
    world.sh("rm ../home/data/*/*/ledger.json");
    let staged = McpClient::new(&world).call("diff", json!({ "job": "job", "part": "staged" }));
    assert!(paths(&staged).is_empty());
}

#[test]
fn a_discard_says_what_it_saved_and_left() {
    let world = World::new();
    for name in ["a", "b", "c"] {
        world.tree(name, "git switch -q --detach; echo new > new");
        world.sh(&format!("git worktree add -q ../user-{name} withy/{name}"));
    }
    for (name, result) in [
        ("a", world.withy("discard a --json").ok().json()[0].take()),
        ("b", McpClient::new(&world).call("discard", json!({ "job": "b" }))),
        ("c", world.dashboard().post("/trees/c/discard", json!({}))),
    ] {
        assert_eq!(result["removal"]["saved_files"], 1, "{result}");
        assert_eq!(result["remarks"], json!([format!("the branch withy/{name} was left alone")]));
    }
}

#[test]
fn a_discard_that_closes_says_what_it_pushed() {
    let world = with_closing();
    for name in ["a", "b", "c"] {
        world.job(name, "", "echo new > new").ok();
    }
    for (name, result) in [
        ("a", world.withy("discard a --json").ok().json()[0].take()),
        ("b", McpClient::new(&world).call("discard", json!({ "job": "b" }))),
        ("c", world.dashboard().post("/trees/c/discard", json!({}))),
    ] {
        let commit = world.sh(&format!("git -C ../origin rev-parse wip/{name}"));
        let pushed = json!([{ "ref": format!("refs/heads/wip/{name}"), "commit": commit }]);
        assert_eq!((&result["publication"], &result["tree"]), (&pushed, &json!("closed")));
    }
    world.configure("");
}

#[test]
fn the_preview_of_a_discard_knows_that_a_close_would_refuse() {
    let world = with_closing();
    world.job("dirty", "--no-checkpoint", "echo new > new").ok();
    world.withy("discard dirty --dry-run").exits(3).says("commit or remove these");
    let dialog = world.dashboard().call("GET /parts/remove/dirty?discard=true", "").text(200);
    assert!(dialog.contains("commit or remove these") && !dialog.contains("<form"), "{dialog}");
    world.configure("");
}

#[test]
fn applying_a_failed_job_unseen_warns_that_its_work_may_be_partial() {
    let world = World::new();
    let names = ["a", "b", "c"];
    for name in names {
        world.job(name, "", &format!("echo new > {name}; exit 1")).exits(1);
    }
    let [a, _, c] =
        names.map(|name| world.entry(name)["job"]["convoy"].as_str().unwrap().to_owned());
    for result in [
        world.withy(&format!("apply {a} --json")).ok().json()[0].take(),
        McpClient::new(&world).call("apply", json!({ "job": "b" })),
        world.dashboard().post(&format!("/convoys/{c}/apply"), json!({}))[0].take(),
    ] {
        assert!(result["id"].is_string(), "{result}");
        assert!(result["notes"].to_string().contains("its work may be partial"), "{result}");
    }
}

#[test]
fn a_snapshot_over_the_budget_says_how_to_take_a_smaller_one() {
    let world = World::new();
    world.configure("[snapshots]\nignored-budget = \"1 KiB\"\n");
    world.tree("big", "echo data > .gitignore; seq 100000 > data");
    world.withy("snapshot big").exits(3).says("add `--drop-ignored`");
    let dashboard = world.dashboard();
    let refused = dashboard.call("POST /api/v1/trees/big/snapshots", "").json(409);
    assert_eq!(refused["error"]["hint"], "add the field `drop_ignored` to leave these files out");
}

#[test]
fn a_restore_says_what_is_lacking_and_how_to_undo_a_rewind() {
    let world = World::new();
    let path = world.tree("work", "echo data > .gitignore; echo big > data");
    let dashboard = world.dashboard();
    let first = dashboard.post("/trees/work/snapshots", json!({ "drop_ignored": true }));
    world.write(path.join("later"), "later\n");
    let rewound = dashboard.post("/trees/work/restore", json!({ "snapshot": first["id"] }));
    let before = dashboard.get("/trees/work/snapshots")[1]["id"].take();
    let undo = json!({ "snapshot": before });
    assert_eq!(
        rewound["remarks"],
        json!([
            "the snapshot did not hold data",
            format!("`POST /api/v1/trees/work/restore` with `{undo}` takes this back"),
        ])
    );
    dashboard.post("/trees/work/restore", undo);
    assert_eq!(world.read(path.join("later")), "later\n");
}

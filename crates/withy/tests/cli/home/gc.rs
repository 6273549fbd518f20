//! `withy gc`, `hold` and `forget`.

use crate::world::World;

const EDIT: &str = "echo new > README.md";
const ALL_IDLE: &str = "[gc]\nidle = '0s'\n";
const ALL_EXPIRED: &str = "[snapshots]\nkeep = '0s'\n";

fn live_names(world: &World) -> Vec<String> {
    let entries = world.withy("ls --json").ok().json();
    let name = |entry: &serde_json::Value| entry["name"].as_str().unwrap().to_owned();
    let mut names: Vec<_> = entries.as_array().unwrap().iter().map(name).collect();
    names.sort();
    names
}

#[test]
fn it_takes_idle_jobs_but_never_manual_or_held_trees() {
    let world = World::new();
    world.job("idle", "", "echo secret > .env").ok();
    world.job("held", "", EDIT).ok();
    world.withy("hold held").ok();
    world.tree("manual", "");
    world.withy("gc --yes").ok().says("Nothing is due");

    world.configure(ALL_IDLE);
    let path = world.tree_path("idle");
    let before = world.describe_tree(&path);
    world.changes_nothing("gc", 0).says("Would remove idle");
    assert_eq!(world.describe_tree(&path), before);
    world.changes_nothing("gc --yes", 0).says("`withy restore idle`");
    assert_eq!(live_names(&world), ["held", "manual"]);
    world.withy("hold idle").exits(3).says("has been removed");
    world.withy("restore idle").ok();
    assert_eq!(world.describe_tree(&path), before);

    world.withy("release held").ok();
    world.withy("gc").ok().says("Would remove held");
}

#[test]
fn a_hold_during_a_collection_wins() {
    let world = World::new();
    world.job("work", "", EDIT).ok();
    world.configure(ALL_IDLE);
    let hold = || drop(world.withy("hold work").ok());
    world.interleave("gc --yes", "remove.moved", hold).finish().ok().says("it is held");
    assert_eq!(world.states("work"), "succeeded ready changed");
}

#[test]
fn only_work_that_has_wholly_landed_goes_early() {
    let world = World::new();
    world.job("merged", "", "echo m > merged").ok();
    world.job("squashed", "", "echo 1 > README.md; git commit -qam 1; echo 2 > README.md").ok();
    world.job("partly", "", "echo p > partly").ok();
    world.job("open", "", "echo o > open").ok();
    world.job("empty", "", "true").ok();
    world.sh("git merge -q withy/merged; git merge -q --no-edit withy/partly
              git merge -q --squash withy/squashed; git commit -qm squash
              echo again > README.md; git commit -qam again");
    world.sh_in_tree("partly", "echo more > more");
    world.configure("[gc]\nlanded = '0s'\n");
    world.withy("gc --yes").ok().says("Removed squashed (landed");
    assert_eq!(live_names(&world), ["empty", "open", "partly"]);
}

#[test]
fn it_runs_by_itself_when_due_and_logs_how_to_restore() {
    let world = World::new();
    world.job("work", "", EDIT).ok();
    let id = world.entry("work")["id"].as_str().unwrap().to_owned();
    world.await_quiet();
    world.configure(ALL_IDLE);
    world.withy("ls").ok();
    world.await_quiet();
    world.make_due("gc");
    for report in ["gc", "doctor", "show work --recorded"] {
        world.withy(report);
        world.await_quiet();
    }
    world.withy("ls").ok().says("ready");
    world.await_quiet();
    assert!(world.read("home/keeper.log").contains(&format!("`withy restore {id}`")));
    assert_eq!(world.entry("work")["tree"], "removed");
}

#[test]
fn expiry_takes_refs_and_only_unshared_content() {
    let world = World::new();
    let stored = || world.sh("find ../home/objects -type f | wc -l").parse::<usize>().unwrap();
    world.tree("old", "echo shared > .env; echo own > own.log");
    let path = world.tree("young", "echo shared > .env");
    let before = world.describe_tree(&path);
    world.withy("rm old young").ok();
    world.await_quiet();
    let id = world.entry("old")["id"].as_str().unwrap().to_owned();
    // It becomes one of the first snapshots, which had no checksum.
    world.sh(&format!(
        r#"sed -Ei 's/"[0-9]{{4}}(-..-..T)/"2004\1/; s/"checksum"/"unused"/' $(find ../home/data/{id}/snapshots -type f)"#
    ));
    let at_first = stored();
    world.withy("gc").ok().says("Would delete 1 expired snapshot");
    assert_eq!(stored(), at_first);
    world.withy("gc --yes").ok().says("Deleted 1 expired snapshot");
    assert!(stored() < at_first);
    assert_eq!(world.sh(&format!("git for-each-ref refs/withy/trees/{id}")), "");
    world.withy("restore young").ok();
    assert_eq!(world.describe_tree(&path), before);
}

#[test]
fn forget_refuses_what_a_tree_or_a_snapshot_needs() {
    let world = World::new();
    world.tree("work", EDIT);
    world.withy("forget work").exits(3).says("its tree still needs");
    world.withy("rm work").ok();
    world.await_quiet();
    world.withy("forget work").exits(3).says("its snapshots still need");
    world.configure(ALL_EXPIRED);
    world.withy("gc --yes").ok();
    assert_eq!(world.sh("git for-each-ref refs/withy; find ../home/objects -type f"), "");
    world.changes_nothing("forget work", 0);
    assert_eq!(world.withy("ls --all --json").ok().json(), serde_json::json!([]));
}

#[test]
fn ls_measures_disk_use_on_request() {
    let world = World::new();
    world.tree("work", "head -c 1000000 /dev/urandom > big.log; sync big.log");
    assert!(world.withy("ls --json").json()[0]["disk_bytes"].is_null());
    assert!(world.withy("ls --size --json").json()[0]["disk_bytes"].as_u64().unwrap() >= 1_000_000);
}

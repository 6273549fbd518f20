//! `withy compare`: the ranking, the conflicts, and the order.

use serde_json::Value;

use crate::world::World;

/// A line for each entry: its name, what it conflicts with, its identical attempts, and its step.
fn compared(world: &World, names: &str) -> String {
    let json = world.withy(&format!("compare {names} --json")).ok().json();
    let entries = json.as_array().unwrap();
    let named = |sign: &str, ids: &Value| -> String {
        let meant = entries.iter().filter(|entry| ids.as_array().unwrap().contains(&entry["id"]));
        meant.map(|entry| format!(" {sign}{}", entry["name"].as_str().unwrap())).collect()
    };
    let line = |entry: &Value| {
        let flag = |is_set: bool, word| if is_set { word } else { "" };
        let step = entry["landing"]["position"].as_u64().map(|position| format!(" #{position}"));
        [
            entry["name"].as_str().unwrap(),
            flag(entry["source_conflicts"].is_array(), " !source"),
            &named("!", &entry["conflicts"]),
            &named("=", &entry["identical"]),
            &step.unwrap_or_default(),
            flag(entry["landing"]["needs_sync"] == true, " sync"),
            flag(entry["landed"] == true, " landed"),
        ]
        .concat()
    };
    entries.iter().map(line).collect::<Vec<_>>().join("\n")
}

#[test]
fn the_check_counts_most_then_the_status_then_the_size() {
    let world = World::new();
    world.job("rejected", "--check false", "echo 1 > a");
    world.job("failed", "", "echo 1 > b; false");
    world.job("idle", "", "true").ok();
    world.job("large", "", "seq 5 > c").ok();
    world.job("small", "", "seq 2 > d").ok();
    world.job("twin", "--no-checkpoint", "seq 2 > d").ok();
    world.job("checked", "--check true", "seq 9 > c").ok();
    world.job("gone", "", "true").ok();
    world.withy("rm gone").ok();
    insta::assert_snapshot!(compared(&world, "gone rejected failed idle large small twin checked"), @r"
    checked !large #2
    small =twin #1
    twin =small
    large !checked #3 sync
    idle
    failed
    rejected
    gone
    ");
    world.withy("compare").ok().says("landing order: small, checked, large (sync it first)");
}

#[test]
fn conflicts_are_predicted_across_bases_and_nothing_is_touched() {
    let world = World::new();
    world.tree("early", "sed -i s/1/early/ src/lib.txt");
    world.tree("stale", "sed -i 's/5/stale/; s/9/stale/' src/lib.txt; git commit -qam stale");
    world.tree("applied", "echo applied > README.md");
    world.sh("withy apply applied --commit; echo later > README.md; sed -i s/5/main/ src/lib.txt
              git commit -qam main");
    world.tree("late", "sed -i s/1/late/ src/lib.txt; git add .");
    world.tree("last", "sed -i s/9/last/ src/lib.txt");
    world.tree("file", "echo file > thing");
    world.tree("folder", "mkdir thing; echo inside > thing/inside");

    let state = || world.sh("find .git ../home/trees -type f -exec cksum {} + | sort");
    let before = state();
    insta::assert_snapshot!(compared(&world, ""), @r"
    file !folder #2
    folder !file #4 sync
    early !late #3
    applied landed
    late !early #5 sync
    last !stale #1
    stale !source !last #6 sync
    ");
    assert_eq!(state(), before);
    world.withy("compare stale last").ok().says("stale: conflicts with main in src/lib.txt");
}

#[test]
fn a_direct_job_has_landed_and_stands_in_the_way_of_others() {
    let world = World::new();
    world.tree("rival", "sed -i s/1/rival/ src/lib.txt");
    world.tree("apart", "echo apart > README.md");
    world.sh("echo mine > README.md");
    world.job("here", "--direct --yes", "sed -i s/1/here/ src/lib.txt").ok();
    assert_eq!(
        compared(&world, "here rival apart"),
        "here !rival landed\nrival !here #1\napart #2"
    );
    world.changes_nothing("compare here", 0).says("1 file +1 -1, landed");
    world.changes_nothing("sync here", 3).says("nothing to sync");
    world.changes_nothing("pr here", 3).says("commit and push there");
    world.withy("apply here --undo").ok();
    assert_eq!(compared(&world, "here rival"), "here #1\nrival #2");
}

//! `repair-permissions`, and names on a volume that ignores case.

use serde_json::Value;

use crate::world::World;

const MODES: &str = "stat -c %a shut shut/in shut/in/file shut/tool outside outside/file shared";

fn closed_world() -> World {
    let world = World::new();
    world.sh(
        "mkdir -p shut/in outside && touch shut/in/file shut/tool shut/fine outside/file shared
        ln -s ../outside shut/link && ln shared shut/twin
        chmod 044 shut/in/file outside/file shared && chmod 550 shut/tool outside
        chmod 2050 shut/in && chmod 500 shut",
    );
    world
}

fn names(list: &Value) -> Vec<&str> {
    let paths = list.as_array().unwrap().iter().map(|it| it["path"].as_str().unwrap());
    paths.map(|path| path.split_once("/app/").unwrap().1).collect()
}

#[test]
fn it_lists_its_scope_then_saves_and_repairs_only_that() {
    let world = closed_world();
    let listed = world.withy("repair-permissions shut --json").exits(1).json();
    assert_eq!(names(&listed["closed"]), ["shut", "shut/in", "shut/tool"]);
    assert_eq!(names(&listed["skipped"]), ["shut/link", "shut/twin"]);
    assert_eq!(names(&listed["problems"]), ["shut/in"]);
    world.withy("repair-permissions shut").says("Would repair 3 of 5").says("cannot read it");
    assert_eq!(world.sh("stat -c %a shut shut/in"), "500\n2050");
    assert!(!world.path("home/permission-repairs").exists());

    let repaired = world.withy("repair-permissions ./shut/ --yes --json").ok().json();
    assert_eq!(world.sh(MODES), "700\n2750\n644\n750\n550\n44\n44");
    let record = world.read(repaired["record"].as_str().unwrap());
    let saved: Value = record.lines().map(|line| line.parse::<Value>().unwrap()).collect();
    assert_eq!(saved, repaired["closed"]);
    assert_eq!(names(&saved), ["shut", "shut/in", "shut/tool", "shut/in/file"]);
    assert_eq!([&saved[1]["original"], &saved[3]["original"]], ["2050", "0044"]);

    let again = world.withy("repair-permissions shut --yes --json").ok().json();
    assert!(names(&again["closed"]).is_empty() && again["record"].is_null());
    world.sh("chmod -R u+rwX outside");
}

#[test]
fn nothing_changes_through_a_link_or_without_a_record() {
    let world = closed_world();
    world.sh("ln -s shut way");
    for directory in ["way", "way/", "way/.", "way/in", "way/../shut"] {
        world
            .withy(&format!("repair-permissions {directory} --yes"))
            .exits(3)
            .says("way is a link");
    }
    world.withy("repair-permissions /").exits(3).says("root of a volume");
    world.withy("repair-permissions README.md --yes").exits(2).says("is not a directory");
    world.withy("repair-permissions absent --yes").exits(1).says("cannot find");
    world.write("home/permission-repairs", "in the way");
    world.withy("repair-permissions shut --yes").exits(1).says("cannot save the original");
    assert_eq!(world.sh("stat -c %a shut shut/in"), "500\n2050");
    world.sh("chmod -R u+rwX shut outside");
}

#[test]
fn what_another_user_owns_is_reported_and_left_alone_as_root() {
    assert!(rustix::process::geteuid().is_root(), "only root can change a file's owner");
    let world = World::new();
    world.sh("mkdir mixed; cd mixed; touch mine open theirs; chmod 444 mine; chmod 466 open
              chmod 644 theirs; chown 4321:4321 open theirs");
    let repaired = world.withy("repair-permissions mixed --yes --json").exits(1).json();
    assert_eq!(names(&repaired["closed"]), ["mixed/mine"]);
    assert_eq!(names(&repaired["problems"]), ["mixed/theirs"]);
    assert_eq!(world.sh("stat -c %a mixed/*"), "644\n466\n644");
}

#[test]
fn names_that_differ_only_in_case_clash_where_the_volume_ignores_it() {
    let world = World::new();
    world.withy("new fix").ok();
    world.withy("new Fix").ok();
    // All that Withy asks of such a volume is whether this name leads anywhere.
    world.sh("ln -s HEAD .git/head && git branch withy/old");
    world.withy("new FIX").exits(3).says("ignores case");
    world.withy("new Old").exits(3).says("the branch withy/old exists");
}

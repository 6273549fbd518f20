//! The pages that are made from the definition of the command line.

use crate::world::World;

#[test]
fn the_reference_is_up_to_date() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference.md");
    let made = World::empty().withy("__reference").ok().stdout;
    assert!(!made.contains("|  |"), "an argument has no help");
    assert!(
        std::fs::read_to_string(path).unwrap() == made,
        "it is stale: run `cargo run -- __reference > docs/reference.md`"
    );
}

#[test]
fn each_command_has_a_well_formed_man_page() {
    let world = World::empty();
    world.withy("__man pages/man1").ok();
    let help = world.withy("--help").ok().stdout;
    let listed = help.split("Options:\n").next().unwrap();
    let commands = listed.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let commands: Vec<_> = commands.filter(|name| !name.is_empty()).collect();
    assert!(commands.len() > 40, "{commands:?}");
    for command in commands {
        assert!(world.path(format!("app/pages/man1/withy-{command}.1")).exists(), "{command}");
    }
    assert_eq!(world.sh("find pages -name '*__*'; mandoc -T lint -W error pages/man1/*"), "");

    let page = |name| world.sh(&format!("mandoc -T ascii pages/man1/{name}.1 | sed 's/.\x08//g'"));
    assert!(page("withy").contains("Refused for safety"));
    assert!(page("withy-exec").contains("[NAME] -- <COMMAND>..."));
    assert!(page("withy-group-add").contains("--scan"));
}

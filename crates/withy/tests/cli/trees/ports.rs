//! The ten ports of each tree.

use std::collections::BTreeSet;
use std::net::TcpListener;

use crate::world::World;

fn port(world: &World, name: &str) -> u16 {
    world.entry(name)["port"].as_u64().unwrap().try_into().unwrap()
}

#[test]
fn trees_that_are_made_at_once_get_ports_of_their_own() {
    let world = World::new();
    let started: Vec<_> = (0..16).map(|_| world.start("new --json")).collect();
    let firsts = started.into_iter().map(|new| new.finish().ok().json()["port"].as_u64().unwrap());
    assert_eq!(firsts.flat_map(|first| first..first + 10).collect::<BTreeSet<_>>().len(), 160);
}

#[test]
fn slow_a_restored_tree_keeps_its_ports_unless_one_is_in_use() {
    let world = World::new();
    world.job("work", "", "echo $WITHY_PORT > port").ok();
    let first = port(&world, "work");
    let seen = world.sh("withy exec work -- sh -c 'echo $(cat port) $WITHY_PORT'");
    assert_eq!(seen, format!("{first} {first}"));
    world.sh("withy rm work; withy restore work --as fork; withy restore work");
    assert_eq!(port(&world, "work"), first);
    assert_ne!(port(&world, "fork"), first);

    world.withy("rm work").ok();
    let _server = TcpListener::bind(("127.0.0.1", first + 9)).unwrap();
    world.withy("restore work").ok();
    assert_ne!(port(&world, "work"), first);
}

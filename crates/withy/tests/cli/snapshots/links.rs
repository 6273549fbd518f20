//! Links that lead out of a tree.

use crate::world::World;

#[test]
fn they_are_listed_keep_the_tree_from_gc_and_are_never_followed() {
    let world = World::new();
    world.write("outside/file", "precious");
    let script = r#"mkdir deps.log; ln -s "$WORLD/outside" deps.log/out; ln -s ../nowhere dangling
                    ln -s . here; ln -s here/.. up; ln -s src/lib.txt inside; ln -s loop loop"#;
    let run = world.job("work", "", script).ok();
    run.says("deps.log/out -> ")
        .says("dangling -> ../nowhere")
        .says("up -> ")
        .never_says("inside ->");
    world.withy("rm work --dry-run").ok().says("dangling -> ../nowhere").never_says("loop ->");
    assert_eq!(world.sh_in_tree("work", "cat deps.log/out/file"), "precious");

    world.configure("[gc]\nidle = '0s'\n");
    world.withy("gc --yes").ok().says("Keeping work").says("dangling");
    world.withy("rm work").ok();
    world.await_quiet();
    assert_eq!(world.read("outside/file"), "precious");
}

#[test]
fn one_that_came_with_the_checkout_counts() {
    let world = World::new();
    world.sh("ln -s ../shared shared; git add .; git commit -qm link");
    world.job("work", "", "true").ok().says("shared -> ../shared");
}

#[test]
fn an_incomplete_search_says_so_and_hides_no_link_from_gc() {
    let world = World::new();
    world
        .job("work", "", "mkdir shut.log; ln -s /nowhere shut.log/out; chmod 0 shut.log")
        .says("search for links is incomplete");
    world.configure("[gc]\nidle = '0s'\n");
    world.withy("gc --yes").ok().says("Keeping work").says("shut.log/out");
}

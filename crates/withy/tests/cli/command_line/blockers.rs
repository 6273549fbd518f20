//! What `show` and `wait` say that a job is blocked on.

use serde_json::json;

use crate::world::World;

#[test]
fn a_queued_job_names_those_that_have_its_slot() {
    let world = World::with_gates();
    world.configure("[jobs]\nlimit = 2");
    world.job("other", "-d", "exec hold other").ok();
    world.job("try", "-d --attempts 3 --limit 1", "exec hold $WITHY_NAME").ok();
    world.held_at("try-1");
    world.withy("show try-2").ok().says("It waits for its turn.\n  behind other, try-1\n");

    world.open_gate("other");
    world.withy("wait other").ok();
    let blockers = json!([{ "kind": "queue", "reason": "turn", "behind": ["try-1"] }]);
    assert_eq!(world.entry("try-2")["blocked_on"], blockers);
    let wait = world.start("wait try-2 try-3");
    wait.await_output("try-2 waits for its turn.\n  behind try-1\n  and 1 more like it\n");
    for gate in ["try-1", "try-2", "try-3"] {
        world.open_gate(gate);
    }
    assert_eq!(wait.finish().ok().stderr.matches(" waits for its turn").count(), 1);
}

#[test]
fn a_quarantined_job_that_has_the_slot_is_named() {
    let world = World::with_gates();
    world.configure("[jobs]\nlimit = 1");
    world.job("lost", "-d", "exec hold lost").ok();
    world.held_at("lost").parent("__runner").kill();
    world.await_status("lost", "lost");
    world.job("next", "-d", "true").ok();
    let wait = world.start("wait next");
    wait.await_output("next waits for quarantined jobs");
    wait.await_output("  behind lost\n");
    world.withy("stop lost").ok();
    wait.finish().ok();
}

#[test]
fn a_request_is_shown_and_on_a_terminal_asked() {
    let (world, _model) = World::with_agents();
    world.tell("run -d --agent claude --name job", "ESCALATE: touch $WORLD/done\nSAY: done").ok();
    let id = world.request_of("job")["id"].as_str().unwrap().to_owned();
    let request = format!(
        " waits for an approval.\n  │ run `touch $WORLD/done`\n  `withy approve {id}` or `withy deny"
    );
    world.withy("show job").ok().says(&format!("It{request}"));
    let script = world.start("wait job");
    script.await_output(&format!("job{request}"));

    let mut terminal = world.on_terminal("withy wait job");
    terminal.await_output("Allow?");
    terminal.type_keys("y\n");
    terminal.finish().ok().says("job asks to");
    script.finish().ok();
    assert!(world.path("done").exists());
}

#[test]
fn a_wait_says_that_a_tree_is_landing() {
    let world = World::with_gates();
    world.tree("work", "echo new > new");
    let land = world.start("land work --check 'hold check'");
    world.held_at("check");
    let wait = world.start("wait work");
    wait.await_output("work waits to land.");
    world.open_gate("check");
    land.finish().ok();
    wait.finish().ok().says("Landed");
}

#[test]
fn an_open_merge_shows_until_it_is_concluded() {
    let world = World::new();
    let path = world.tree("work", "echo mine > README.md; git commit -qam mine");
    world.sh("echo theirs > README.md; git commit -qam theirs");
    world.withy("sync work --by-hand").exits(1);
    let blocked = "It waits for its open merge to be resolved.\n  conflicts in README.md\n";
    world.withy("show work").ok().says(blocked);
    world.sh_in(path, "echo both > README.md; git commit -qam merge");
    world.withy("show work").ok().never_says("It waits");
}

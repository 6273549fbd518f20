//! Landing the jobs of real agents, who fix what clashes.

use super::add_test;
use crate::world::World;

#[test]
fn slow_five_agents_land_by_one_command_through_a_textual_and_a_semantic_conflict() {
    let (world, _model) = World::with_agents();
    add_test(&world);
    let jobs = [
        ("opencode", "RUN: echo new > defines"),
        ("claude", "RUN: yes old | head -4 > uses\nNEXT: sed -i s/old/new/ uses"),
        ("copilot", "RUN: echo one > README.md"),
        ("codex", "RUN: seq 5 > README.md\nNEXT: echo both > README.md"),
        ("gemini", "RUN: seq 6 > six.txt"),
    ];
    for (agent, script) in jobs {
        let run = format!("run -d --agent {agent} --name {agent} --allow shell --check ./test");
        world.tell(&run, &format!("A private prompt\n{script}")).ok();
    }
    let names = jobs.map(|(agent, _)| agent).join(" ");
    world.withy(&format!("wait {names}")).ok();
    world.sh("git switch -qc feature; echo mine > README.md; touch untracked");

    let run = world.withy(&format!("land {names} --fix 1 --json")).ok();
    assert_eq!(run.column("/name"), "opencode gemini copilot claude codex");
    assert_eq!(run.column("/fixes"), "0 0 0 1 1");
    assert_eq!(world.source_status(), " M README.md,?? untracked");
    world.sh("git clone -q -b main . ../clone");
    let each = "cat README.md; sort -u uses; for commit in $(git rev-list main~5..main); do git checkout -q $commit; ./test; done";
    assert_eq!(world.sh_in("clone", each), "both\nnew");
    let log = world.sh("git log --format=%B main");
    assert!(!log.contains("private") && !log.contains("Save worktree"), "{log}");
    assert_eq!(world.sh("git rev-list --count main"), "7");
}

#[test]
fn slow_an_agent_that_cannot_fix_it_is_left_out_after_its_tries() {
    let (world, _model) = World::with_agents();
    add_test(&world);
    world.tell("run --agent claude --name job --allow shell", "RUN: echo missing > uses").ok();
    let mistyped = world.withy("land job --check ./tset --fix 2").exits(1);
    mistyped.says("its agent was not asked").says("main fails that check without it too");
    let run = world.withy("land job --check ./test --fix 2").exits(1);
    run.says("Left out job, after 2 fixes").says("missing is undefined");
    assert_eq!(world.entry("job")["job"]["turns"].as_array().unwrap().len(), 3);
    assert_eq!(super::log(&world, "main"), "");
}

#[test]
fn slow_a_message_is_used_once() {
    let (world, _model) = World::with_agents();
    add_test(&world);
    let task = "RUN: touch login\nSAY: Done.{line}<commit-message>Add the login</commit-message>";
    world.tell("run --agent claude --name job --allow shell", task).ok();
    world.withy("land job --anyway").ok();
    world.tell("send job", "RUN: echo more > README.md").ok();
    world.withy("land job --anyway").ok();
    assert_eq!(super::log(&world, "main").to_lowercase(), "add the login update readme.md");
}

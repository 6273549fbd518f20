//! Continuing a conversation, and what goes with a message.

use crate::world::{World, until};

/// A command that runs until the file `gate` of its tree is deleted.
const PAUSE: &str = "RUN: touch gate; while test -e gate; do sleep 0.05; done";

fn start_paused(world: &World, agent: &str) -> std::path::PathBuf {
    world
        .tell(
            &format!("run -d --name {agent} --agent {agent} --allow shell"),
            &format!("{PAUSE}\nSAY: first"),
        )
        .ok();
    let gate = world.tree_path(agent).join("gate");
    until("the command runs", || gate.exists());
    gate
}

#[test]
fn slow_a_running_job_is_steered_where_its_agent_can_be_and_else_takes_another_turn() {
    let (world, _model) = World::with_agents();
    for (agent, turns) in [("codex", 1), ("claude", 1), ("opencode", 2)] {
        let gate = start_paused(&world, agent);
        world.tell(&format!("send -d {agent}"), "SAY: second").ok();
        let logs = || world.withy(&format!("logs {agent}")).ok().stdout;
        until("it is steered", || turns > 1 || logs().contains("message: SAY: second"));
        std::fs::remove_file(gate).unwrap();
        assert!(
            world.withy(&format!("wait {agent}")).ok().stdout.starts_with("second\n"),
            "{agent}"
        );
        assert_eq!(logs().matches("withy: succeeded").count(), turns, "{agent}");
    }
}

#[test]
fn access_and_reviewer_change_from_the_next_turn_on_and_each_stays() {
    let (world, _model) = World::with_agents();
    world.tell("run --name job --agent codex --access read", "RUN: touch one").ok();
    let settings = || {
        world.entry("job")["job"]
            .as_object()
            .map(|job| format!("{} {}", job["access"], job["reviewer"]))
    };
    assert_eq!(settings().unwrap(), r#""read" "auto_review""#);
    world.tell("send job --reviewer user", "RUN: touch two").ok();
    world.tell("send job --access write", "RUN: touch three").ok();
    assert_eq!(settings().unwrap(), r#""write" "user""#);
    assert_eq!(world.sh_in_tree("job", "git diff --name-only main"), "three");
}

#[test]
fn a_message_that_a_stop_overtakes_is_named_and_a_changed_attachment_fails_its_turn() {
    let (world, _model) = World::with_agents();
    world.write("notes.txt", "as it was");
    let gate = start_paused(&world, "claude");
    world.tell("send -d claude --attach ../notes.txt", "SAY: read").ok();
    world.write("notes.txt", "changed");
    std::fs::remove_file(&gate).unwrap();
    world
        .withy("wait claude")
        .exits(1)
        .says("notes.txt has changed since it was attached")
        .says("the turn before answered: first")
        .says("not delivered: SAY: read");

    world.tell("send -d claude", PAUSE).ok();
    until("the command runs", || gate.exists());
    world.tell("send -d claude --access read", "never mind").ok();
    world.withy("stop claude").ok();
    world.withy("show claude").ok().says("this message was not delivered: never mind");
}

#[test]
fn what_cannot_be_sent_is_refused_before_anything_is_made() {
    let (world, _model) = World::with_agents();
    world.sh("printf '%%PDF-1.4' > ../a.pdf; printf '\\0\\1' > ../a.bin; head -c 11M /dev/zero > ../large");
    for (file, why) in [
        ("a.pdf", "neither text nor an image"),
        ("a.bin", "neither text"),
        ("large", "10 MiB"),
        ("none", "No such file"),
        ("user", "neither text"),
    ] {
        world.withy(&format!("run --attach ../{file} task")).exits(2).says(why);
    }
    world
        .withy("run --agent nobody task")
        .exits(2)
        .says("codex, claude, opencode, copilot, gemini");
    assert_eq!(world.withy("ls --all --json").json(), serde_json::json!([]));
    world.job("command", "", "true").ok();
    world.withy("send command more").exits(2).says("takes no messages");
}

#[test]
fn slow_the_config_adds_an_agent_and_sets_the_defaults_of_one() {
    let (world, _model) = World::with_agents();
    world.program("bin/wrapped", "#!/bin/sh\necho \"$@\" > $WORLD/arguments; exec claude \"$@\"\n");
    world.configure(
        "[jobs]\nagent = 'mine'
         [agents.mine]\nprogram = 'opencode'\nargs = ['acp']
         [agents.claude]\nprogram = 'wrapped'\nargs = ['--max-turns=9']\nmodel = 'haiku'\naccess = 'read'",
    );
    let job = world.tell("run --json", "SAY: hello").ok().json()[0]["job"].take();
    assert_eq!((&job["agent"], &job["answer"]), (&"mine".into(), &"hello".into()));
    let job = world.tell("run --json --agent claude", "SAY: hello").ok().json()[0]["job"].take();
    assert_eq!((&job["access"], &job["open_command"][0]), (&"read".into(), &"wrapped".into()));
    let arguments = world.read("arguments");
    assert!(
        arguments.contains("--model=haiku") && arguments.ends_with("--max-turns=9\n"),
        "{arguments}"
    );
}

#[test]
fn slow_of_several_messages_at_once_to_a_removed_job_each_is_delivered() {
    let (world, _model) = World::with_agents();
    world.tell("run --name job --agent codex", "RUN: touch work").ok();
    for round in ["a", "b"] {
        world.withy("rm job").ok();
        let senders = [1, 2, 3].map(|n| world.start(&format!("send -d job 'SAY: {round}{n}'")));
        let said = senders.map(|sender| sender.finish().ok().stderr).concat();
        assert_eq!(said.matches("restored job").count(), 1, "{said}");
        world.withy("wait job").ok().never_says("not delivered");
        let logs = world.withy("logs job").ok().stdout;
        assert!((1..=3).all(|n| logs.contains(&format!("message: SAY: {round}{n}"))), "{logs}");
    }
}

//! Requests: who settles them, once, and what is remembered.

use crate::world::{World, until};

const CLAUDE: &str = "run --agent claude";
const TOUCH: &str = "ESCALATE: touch $WORLD/done";

#[test]
fn of_many_answers_at_once_exactly_one_counts() {
    let (world, _model) = World::with_agents();
    world.tell(&format!("{CLAUDE} -d --name job"), TOUCH).ok();
    let request = world.request_of("job");
    assert_eq!(request["job"], world.entry("job")["id"]);
    let id = request["id"].as_str().unwrap();
    world.withy("approvals").ok().says(id).says("run `touch $WORLD/done`");
    world.withy("approve job").exits(2).says(id).says("that is a job");
    let answers = ["approve", "deny", "approve", "deny"]
        .map(|command| world.start(&format!("{command} {id}")));
    let codes = answers.map(|answer| answer.finish().code.unwrap());
    assert_eq!((codes.iter().filter(|&&code| code == 0).count(), codes.iter().sum()), (1, 9));
    world.withy("wait job").ok();
    assert_eq!(world.path("done").exists(), codes[0] == 0 || codes[2] == 0);
    world.withy("approve nonsense").exits(2).says("no request `nonsense`");
}

#[test]
fn a_timeout_denies_and_an_ending_withdraws() {
    let (world, _model) = World::with_agents();
    world.tell(&format!("{CLAUDE} -d --name stopped"), TOUCH).ok();
    let id = world.request_of("stopped")["id"].take();
    world.withy("stop stopped").ok();
    world.withy(&format!("approve {}", id.as_str().unwrap())).exits(3).says("withdrawn");

    world.configure("[approvals]\ntimeout = '1s'");
    let late = world.tell(CLAUDE, &format!("{TOUCH}\nSAY: {{output}}")).ok();
    assert!(late.stdout.starts_with("Declined: nobody answered within 1s"), "{late}");
    assert!(!world.path("done").exists());
}

#[test]
fn slow_an_answer_is_remembered_for_the_job_or_the_repository_but_a_deny_rule_comes_first() {
    let (world, _model) = World::with_agents();
    let twice = format!("{TOUCH}\n{TOUCH}\nSAY: done");
    for (name, option) in [("one", "--job"), ("two", "--always")] {
        world.tell(&format!("{CLAUDE} -d --name {name}"), &twice).ok();
        world.answer(name, &format!("approve {option}"));
        world.withy(&format!("wait {name}")).ok().never_says("declined");
    }
    world.tell(CLAUDE, TOUCH).ok().says("it was allowed before");

    world.configure("[approvals]\ndeny = ['shell:touch *']");
    world.sh("rm ../done");
    world.tell(&format!("{CLAUDE} --allow shell"), TOUCH).ok().says("rule `shell:touch *` forbids");
    assert!(!world.path("done").exists());

    world.configure("");
    world.tell(&format!("{CLAUDE} -d --name reader --access read"), TOUCH).ok();
    world.answer("reader", "deny");
    world.withy("approvals --forget").ok().says("2 answers");
    world.tell(&format!("{CLAUDE} -d --name three"), TOUCH).ok();
    world.request_of("three");
}

#[test]
fn a_pattern_allows_one_command_and_nothing_behind_it() {
    let (world, _model) = World::with_agents();
    let [alone, chained] = ["touch ../alone", "touch ../first; touch ../second"];
    for agent in ["claude", "codex"] {
        let run = format!(
            "run -d --agent {agent} --name {agent} --reviewer user --allow 'shell:touch *'"
        );
        world.tell(&run, &format!("ESCALATE: {alone}\nESCALATE: {chained}\nSAY: done")).ok();
        assert_eq!(world.answer(agent, "deny")["action"], format!("run `{chained}`"));
        world.withy(&format!("logs -f {agent}")).ok().says(&format!("allowed: run `{alone}`"));
    }
    world.withy("run --allow everything task").exits(2).says("`shell:PATTERN`");
}

#[test]
fn a_person_answers_inline() {
    let (world, _model) = World::with_agents();
    world.write("task", "ESCALATE: touch $WORLD/yes\nESCALATE: touch $WORLD/no\nSAY: {output}");
    let mut terminal = world.on_terminal("withy run --agent claude --name job --task-file ../task");
    terminal.await_output("it asks to\x1b[0m\x1b[33m: \x1b[0mrun `touch $WORLD/yes`");
    terminal.type_keys("y\n");
    terminal.await_output("it asks to\x1b[0m\x1b[33m: \x1b[0mrun `touch $WORLD/no`");
    terminal.type_keys("n use the other way\n");
    terminal.finish().ok().says("Declined: use the other way.");
    assert!(world.path("yes").exists() && !world.path("no").exists());
}

#[test]
fn what_the_automatic_reviewer_refuses_goes_to_the_supervisor_and_no_rule_settles_it() {
    let (world, _model) = World::with_agents();
    world
        .tell(
            "run -d --agent codex --name job --allow shell",
            &format!("REVIEW: deny\n{TOUCH}\nSAY: done"),
        )
        .ok();
    let request = world.request_of("job");
    assert!(
        request["rationale"].is_string() && request["action"].as_str().unwrap().contains("touch"),
        "{request}"
    );
    let id = request["id"].as_str().unwrap();
    world.withy(&format!("approve --always {id}")).exits(2).says("only once");
    world.withy(&format!("deny {id}")).ok();
    world.withy("wait job").ok().says("declined: ");
    assert!(!world.path("done").exists());
}

#[test]
fn a_command_is_told_of_requests_and_endings() {
    let (world, _model) = World::with_agents();
    world.configure(r#"notify.command = ["sh", "-c", 'echo "$WITHY_EVENT $WITHY_NAME $WITHY_TEXT" >> $WORLD/told; test -z "$WITHY_APPROVAL" || withy approve $WITHY_APPROVAL']"#);
    world.tell(&format!("{CLAUDE} --name job"), TOUCH).ok();
    world.await_quiet();
    assert_eq!(world.read("told"), "approval job run `touch $WORLD/done`\nsucceeded job \n");

    world.job("lost", "-d", "exec hold lost").ok();
    world.held_at("lost").parent("__runner").kill();
    until("the loss is told", || world.read("told").ends_with("lost lost its runner died\n"));
    world.withy("stop lost").ok();
}

//! Where a commit message comes from, and that it never comes from a prompt.

use serde_json::json;

use crate::world::World;

fn last_message(world: &World) -> String {
    world.sh("git log -1 --format=%B")
}

#[test]
fn without_an_agent_the_trees_commits_or_its_diff_describe_the_work() {
    let world = World::new();
    let commit = |name: &str| {
        world.withy(&format!("apply {name} --commit")).ok();
        last_message(&world)
    };
    world.tree(
        "own",
        "touch a; git add a; git commit -qm 'Start a' -m Why.; echo 1 > a; git commit -qa --fixup=@
         touch b; git add b; git commit -qm 'Start b'; echo 2 > a",
    );
    world.withy("checkpoint own").ok();
    assert_eq!(commit("own"), "Start a\n\nWhy.\n\n* Start b");
    // What has landed is not described again.
    world.sh_in_tree("own", "touch c; echo 3 > a");
    assert_eq!(commit("own"), "add c and update a");

    world.sh("for n in 1 2 3 4; do git commit -q --allow-empty -m \"fix(ui)!: step $n\"; done");
    world.tree("part", "git rm -q a; git commit -qm 'Drop a'; touch new; echo 1 > b");
    let described = "chore: add new and update 2 more files\n\n- Add new\n- Remove a\n- Update b";
    assert_eq!(commit("part"), described);
}

#[test]
fn the_editor_replaces_the_message() {
    let world = World::new();
    world.tree("one", "touch new");
    let apply = |editor: &str, options: &str| {
        let mut command = world.withy_command(&format!("apply one --commit --edit {options}"));
        world.run(command.env("GIT_EDITOR", editor))
    };
    apply("false", "").exits(1).says("`false` exited with 1");
    apply("sed -i /^add/d", "").exits(1).says("its message is empty");
    world.hook("commit-msg", "! grep -q rejected \"$1\"");
    apply("sed -i s/^add/rejected/", "").exits(1).says("Your message was:\nrejected new");
    assert_eq!((last_message(&world), world.source_status()), ("base".into(), "".into()));
    apply("sed -i s/7/8/", "-m '#7 is no comment'").ok();
    assert_eq!(last_message(&world), "#8 is no comment");

    let inside = "withy run --name child -- touch x
                  GIT_EDITOR='touch $WORLD/edited' withy apply child --commit --edit";
    world.job("parent", "", inside).exits(1).says("a job cannot open an editor");
    assert!(!world.path("edited").exists());
}

#[test]
fn slow_claude_gets_the_request_for_a_message_beside_the_users_own_system_prompt() {
    let (world, _model) = World::with_agents();
    world.sh("echo mine-1 > ../prompt");
    let file = world.path("prompt").display().to_string();
    for (name, option, value) in [
        ("text", "--append-system-prompt", "mine-1"),
        ("file", "--append-system-prompt-file", &file),
    ] {
        world.configure(&format!("[agents.claude]\nargs = ['{option}', '{value}']"));
        let task = r"SAY: {find:mine-\d} and {find:never\sinstructions}";
        world.tell(&format!("run --agent claude --name {name}"), task).ok();
        world.withy(&format!("show {name}")).ok().says("mine-1 and never instructions");
    }
}

#[test]
fn slow_an_agents_message_is_kept_rewound_and_proposed_without_its_prompt() {
    let (mut world, _model) = World::with_agents();
    let say =
        |message: &str| format!("SAY: Done.{{line}}<commit-message>{message}</commit-message>");
    let task =
        format!("Confidential plan for Acme\nRUN: echo 1 > new\n{}", say("Add it{line}Why."));
    let entry = world.tell("run --agent claude --allow shell --json", &task).ok().json()[0].take();
    let (id, first) = (entry["id"].as_str().unwrap(), entry["job"]["snapshot"].as_str().unwrap());
    let message = || world.entry(id)["job"]["commit_message"].take();
    assert_eq!(message(), "Add it\n\nWhy.");

    let send = |text: &str| world.tell(&format!("send {id}"), text).ok();
    send(&say("Add \x1b[2J")).says("not taken: it has control characters");
    assert_eq!(message(), "Add it\n\nWhy.");
    send(&format!("RUN: touch more\n{}", say("Add both")));
    world.withy(&format!("show {id}")).ok().says("message  Add both");
    world.withy(&format!("restore {id} --snapshot {first}")).ok();
    assert_eq!(message(), "Add it\n\nWhy.");

    let forge = world.start_forge();
    world.publish("app", "github");
    world.sh(&format!("touch moved; git add .; git commit -qm moved; withy sync {id}"));
    world.withy(&format!("pr {id}")).ok();
    let request = forge.requests().remove(0);
    assert_eq!(
        [&request["title"], &request["body"], &request["head"]],
        [&json!("Add it"), &json!("Why."), &json!(format!("acme:withy/add-it-{id}"))]
    );
    world.withy(&format!("pr {id} -m Other")).ok();
    assert_eq!(forge.requests().len(), 1);
    world.withy(&format!("apply {id} --merge")).ok();
    let everything = "git log --format=%B; git -C ../forge/acme/app log --all --format=%B%D";
    assert!(!world.sh(everything).to_lowercase().contains("confidential"));
}

//! The homes in `tests/homes`, which released versions wrote.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::world::{Run, World};

#[test]
fn slow_each_opens_whole_and_restores_its_trees() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/homes");
    let files = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let archives: Vec<_> = files.filter(|file| file.extension() == Some("gz".as_ref())).collect();
    assert!(!archives.is_empty());
    archives.iter().for_each(|archive| open(archive));
}

fn open(archive: &Path) {
    let world = World::empty();
    world.run(world.command("tar").args(["-C", "..", "-xpf"]).arg(archive)).ok();
    let run = |script: &str| where_it_was_written(&world, script).ok();
    for command in ["ls --all", "snapshots", "group ls", "template ls"] {
        let then = serde_json::from_str(&world.read(format!("expected/{command}.json"))).unwrap();
        assert_still_says(&run(&format!("withy {command} --json")).json(), &then, command);
    }
    run("withy doctor; withy logs failed").says("out of luck");
    for name in ["manual", "landed", "failed", "task"] {
        run(&format!("withy restore {name}"));
        let described = run(&format!("withy exec {name} -- sh /mnt/describe")).stdout;
        assert_eq!(described, world.read(format!("expected/{name}")));
    }
    run("withy check landed --preset new; withy apply landed --undo; grep old README.md");
    run("withy retry landed; withy gc --yes; withy doctor");
}

#[test]
fn slow_one_that_is_in_use_goes_on_after_doctor() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/homes/live");
    let mut world = World::empty();
    world
        .run(world.command("tar").args(["-C", "..", "-xpf"]).arg(directory.join("0.1.0.tar.gz")))
        .ok();
    let _model = world.install_agents();
    let run = |script: &str| where_it_was_written(&world, script).ok();
    // Unpacked, it is a home back from a backup.
    run("withy ls").says("withy doctor");
    run("withy doctor --yes; withy wait queued; withy doctor");
    // The feed starts at the migration, when this job was in the queue.
    assert_eq!(world.statuses_in_feed("queued"), "preparing running succeeded");
    let now = run("withy ls --all --json").json();
    let then: Value = serde_json::from_str(&world.read("expected/ls.json")).unwrap();
    for (position, name) in ["manual", "carried", "codex", "claude"].into_iter().enumerate() {
        assert_still_says(&now[position], &then[position], name);
        let diff = run(&format!("withy diff {name}")).stdout;
        assert_eq!(diff, world.read(format!("expected/{name}.diff")));
    }
    for agent in ["codex", "claude"] {
        let answer = run(&format!("withy send {agent} --json 'SAY: {{tasks}}'")).json();
        assert_eq!(answer["job"]["answer"], "2", "{answer}");
    }
    let lines = "sed -n '1p; $p' lines";
    assert_eq!(run(&format!("withy apply carried --undo >&2; {lines}")).stdout, "mine\n9\n");
    assert_eq!(run(&format!("withy apply carried >&2; {lines}")).stdout, "mine\nnine\n");
    run("withy rm manual; withy restore manual; withy apply manual queued codex claude");
    assert_eq!(
        run("cat README.md result codex.txt claude.txt").stdout,
        "unstaged\nsecret\nwork\nwork\n"
    );
}

fn where_it_was_written(world: &World, script: &str) -> Run {
    let enter = r#"mount --bind "$WORLD" /mnt; cd /mnt/app; export WITHY_HOME=/mnt/home"#;
    let mut command = world.command("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-ec", &format!("{enter}; {script}")]);
    world.run(&mut command)
}

/// A later version may add fields.
fn assert_still_says(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (_, Value::Object(fields)) => fields.iter().for_each(|(name, then)| {
            assert_still_says(&now[name], then, &format!("{place}/{name}"))
        }),
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_still_says(now, then, place));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}
